"""A loopback authorization server, with PKCE and single-use refresh tokens, for an McpServer."""

import base64
import hashlib
import secrets
import threading
from urllib.parse import parse_qsl, urlencode

from tests.support.web_server import Reply, redirect


class OAuthServer:
    def __init__(self, web, mcp, registration=True, **offers):
        """`offers` adds to its metadata."""
        self.issuer, self._resource = web.url(""), mcp.url
        self.expires_in, self.consents = 3600, True
        self.says_issuer = None
        self.clients = {}
        """Each client's id, with its secret."""
        self.access_tokens, self.refresh_tokens, self.issued = set(), set(), []
        self.refreshes = self.refusals = 0
        self._codes, self._lock = {}, threading.Lock()
        metadata = {
            "issuer": self.issuer,
            "authorization_endpoint": web.url("/authorize"),
            "token_endpoint": web.url("/token"),
            "registration_endpoint": web.url("/register") if registration else None,
            "code_challenge_methods_supported": ["S256"],
            "token_endpoint_auth_methods_supported": ["none", "client_secret_post"],
            **offers,
        }
        resource = {"resource": mcp.url, "authorization_servers": [self.issuer]}
        web.route("/.well-known/oauth-protected-resource*", Reply(json=resource))
        web.route("/.well-known/oauth-authorization-server", Reply(json=metadata))
        web.route("/register", self._register)
        web.route("/authorize", self._authorize)
        web.route("/token", self._token)
        mcp.guard = self._guard

    def _guard(self, request):
        if request.headers.get("authorization", "").removeprefix("Bearer ") in self.access_tokens:
            return None
        return Reply(401, headers={"WWW-Authenticate": 'Bearer error="invalid_token"'})

    def _register(self, request):
        self.clients[client_id := secrets.token_hex(4)] = None
        registered = {"client_id": client_id, "token_endpoint_auth_method": "none"}
        return Reply(201, json=request.json() | registered)

    def _authorize(self, request):
        query = request.query
        self._codes[code := secrets.token_hex(8)] = query
        answer = {"code": code} if self.consents else {"error": "access_denied"}
        answer |= {"iss": self.says_issuer} if self.says_issuer else {}
        return redirect(f"{query['redirect_uri']}?{urlencode(answer | {'state': query['state']})}")

    def _token(self, request):
        form = dict(parse_qsl(request.body.decode()))
        with self._lock:
            if self.clients.get(form.get("client_id"), "") != form.get("client_secret"):
                return Reply(401, json={"error": "invalid_client"})
            if form["resource"] != self._resource or not self._spend(form):
                self.refusals += 1
                return Reply(400, json={"error": "invalid_grant"})
            access, refresh = secrets.token_hex(16), secrets.token_hex(16)
            self.access_tokens.add(access)
            self.refresh_tokens.add(refresh)
            self.issued += [access, refresh]
        tokens = {"access_token": access, "refresh_token": refresh, "token_type": "Bearer"}
        return Reply(json=tokens | {"expires_in": self.expires_in})

    def _spend(self, form):
        if form["grant_type"] == "refresh_token":
            self.refreshes += 1
            known = form["refresh_token"] in self.refresh_tokens
            self.refresh_tokens.discard(form["refresh_token"])
            return known
        digest = hashlib.sha256(form["code_verifier"].encode()).digest()
        challenge = base64.urlsafe_b64encode(digest).decode().rstrip("=")
        return self._codes.pop(form["code"], {}).get("code_challenge") == challenge
