"""Gmail and Google's OAuth endpoints, as routes on a loopback WebServer.

gmail = GmailServer(web)
gmail.receive("Invoice", sender="ann@example.com")
gmail.connect(world, agents=["digest"])
"""

import base64
import hashlib
from urllib.parse import parse_qsl, urlencode

from tests.support.web_server import Reply, redirect

EMAIL = "team@example.com"
CONSENT = {"clientId": "client-id", "clientSecret": "client-secret", "refreshToken": "1//refresh"}
_API = "/gmail/v1/users/me"


class GmailServer:
    def __init__(self, web):
        self.web = web
        self.messages, self.sent = [], []
        self.access_tokens = set()
        self.refresh_token = CONSENT["refreshToken"]
        self._authorisation = None
        self.in_testing = False
        """Whether that is the app's publishing status, in which a grant lasts seven days."""
        self.failures = []
        """The answers to the next requests to the API. None answers one as usual."""
        self._grant_age = lambda: 0
        self.env = {"ITX_GMAIL_API_URL": web.url("/"), "ITX_GMAIL_TOKEN_URL": web.url("/token")}
        self.env["ITX_GMAIL_AUTHORIZE_URL"] = web.url("/auth")
        self.client = {
            "client_id": CONSENT["clientId"],
            "client_secret": CONSENT["clientSecret"],
            "auth_uri": web.url("/auth"),
            "token_uri": web.url("/token"),
        }
        web.route("/auth", self._consent, "GET")
        web.route("/token", self._token, "POST")
        self._api("GET", "/profile", lambda _: Reply(json={"emailAddress": EMAIL}))
        self._api("GET", "/messages", self._list)
        self._api("GET", "/messages/*", self._get)
        self._api("POST", "/messages/send", self._send)

    def connect(self, world, agents=()):
        world.restart(**self.env)
        granted_at = world.clock.now()
        self._grant_age = lambda: world.clock.now() - granted_at
        return world.ok("PUT", "/gmail", {**CONSENT, "agents": list(agents)})

    def receive(self, subject, sender="ann@example.com", snippet=""):
        headers = [{"name": "Subject", "value": subject}, {"name": "From", "value": sender}]
        number = f"m{len(self.messages) + 1}"
        self.messages.append(
            {"id": number, "threadId": number, "snippet": snippet, "payload": {"headers": headers}}
        )

    def _api(self, method, path, answer):
        def authorised(request):
            token = request.headers.get("authorization", "").removeprefix("Bearer ")
            if token not in self.access_tokens:
                return error(401)
            return (self.failures and self.failures.pop(0)) or answer(request)

        self.web.route(_API + path, authorised, method)

    def _consent(self, request):
        asked = self._authorisation = request.query
        answer = urlencode({"code": "4/code", "state": asked["state"]})
        return redirect(f"{asked['redirect_uri']}?{answer}")

    def _token(self, request):
        form = dict(parse_qsl(request.body.decode()))
        if any(form.get(name) != self.client[name] for name in ("client_id", "client_secret")):
            return Reply(401, json={"error": "invalid_client"})
        if form["grant_type"] == "authorization_code" and self._redeems(form):
            return Reply(json={**self._access_token(), "refresh_token": self.refresh_token})
        has_lapsed = self.in_testing and self._grant_age() >= 7 * 86_400
        if form.get("refresh_token") == self.refresh_token and not has_lapsed:
            return Reply(json=self._access_token())
        return Reply(400, json={"error": "invalid_grant"})

    def _access_token(self):
        self.access_tokens.add(token := f"ya29.access-token-{len(self.web.requests)}")
        return {"access_token": token, "expires_in": 3599, "token_type": "Bearer"}

    def _redeems(self, form):
        hashed = hashlib.sha256(form["code_verifier"].encode()).digest()
        return (
            form["code"] == "4/code"
            and form["redirect_uri"] == self._authorisation["redirect_uri"]
            and self._authorisation["code_challenge"]
            == base64.urlsafe_b64encode(hashed).decode().rstrip("=")
        )

    def _list(self, request):
        start = int(request.query.get("pageToken", 0))
        end = start + min(int(request.query.get("maxResults", 100)), 500)
        found = [{"id": m["id"], "threadId": m["threadId"]} for m in self.messages[start:end]]
        page = {"resultSizeEstimate": len(self.messages), **({"messages": found} if found else {})}
        return Reply(json=page | ({"nextPageToken": str(end)} if end < len(self.messages) else {}))

    def _get(self, request):
        found = [each for each in self.messages if request.path.endswith(f"/{each['id']}")]
        return Reply(json=found[0]) if found else error(404, "notFound")

    def _send(self, request):
        self.sent.append(base64.urlsafe_b64decode(request.json()["raw"] + "==").decode())
        return Reply(json={"id": f"s{len(self.sent)}", "labelIds": ["SENT"]})


def error(status, reason="authError", headers=()):
    said = {"code": status, "message": "Refused.", "errors": [{"reason": reason}]}
    return Reply(status, json={"error": said}, headers=dict(headers))
