"""Gmail and Google's OAuth endpoints, as routes on a loopback WebServer.

gmail = GmailServer(web)
gmail.receive("Invoice", sender="ann@example.com")
gmail.connect(world, agents=["digest"])
"""

import base64
import email.policy
import hashlib
import json
from email.message import EmailMessage
from urllib.parse import parse_qsl, urlencode

from tests.support.web_server import Reply, redirect

EMAIL = "team@example.com"
CONSENT = {"clientId": "client-id", "clientSecret": "client-secret", "refreshToken": "1//refresh"}
_API = "/gmail/v1/users/me"


class GmailServer:
    def __init__(self, web):
        self.web = web
        self.messages, self.sent = [], []
        self.sent_threads = []
        """The `threadId` that came with each sent message."""
        self.access_tokens = set()
        self.refresh_token = CONSENT["refreshToken"]
        self._authorisation, self._raw = None, {}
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
        self._api("POST", "/messages/send", self._upload, "/upload")
        self._api("GET", "/threads/*", self._thread)

    def connect(self, world, agents=()):
        world.restart(**self.env)
        granted_at = world.clock.now()
        self._grant_age = lambda: world.clock.now() - granted_at
        return world.ok("PUT", "/gmail", {**CONSENT, "agents": list(agents)})

    def receive(self, subject, sender="ann@example.com", snippet=""):
        message = EmailMessage()
        message["Subject"], message["From"] = subject, sender
        message.set_content(snippet)
        return self.receive_raw(message.as_bytes(), snippet=snippet)

    def receive_raw(self, raw, thread=None, snippet="", labels=("INBOX",)):
        written = email.message_from_bytes(raw, policy=email.policy.default).raw_items()
        headers = [
            {"name": name, "value": value.encode(errors="replace").decode()}
            for name, value in written
        ]
        number = f"m{len(self.messages) + 1}"
        self.messages.append(
            {"id": number, "threadId": thread or number, "snippet": snippet, "labelIds": [*labels]}
            | {"payload": {"headers": headers}}
        )
        self._raw[number] = base64.urlsafe_b64encode(raw).decode()
        return number

    def _api(self, method, path, answer, prefix=""):
        def authorised(request):
            token = request.headers.get("authorization", "").removeprefix("Bearer ")
            if token not in self.access_tokens:
                return error(401)
            return (self.failures and self.failures.pop(0)) or answer(request)

        self.web.route(prefix + _API + path, authorised, method)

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
        if found and request.query.get("format") == "raw":
            rest = {name: value for name, value in found[0].items() if name != "payload"}
            return Reply(json=rest | {"raw": self._raw[rest["id"]]})
        return Reply(json=found[0]) if found else error(404, "notFound")

    def _thread(self, request):
        found = [each for each in self.messages if request.path.endswith(f"/{each['threadId']}")]
        return Reply(json={"messages": found}) if found else error(404, "notFound")

    def _send(self, request):
        return self._take(base64.urlsafe_b64decode(request.json()["raw"] + "=="), request.json())

    def _upload(self, request):
        boundary = request.headers["content-type"].partition("boundary=")[2]
        parts = request.body.split(f"--{boundary}".encode())[1:-1]
        fields, raw = (part.partition(b"\r\n\r\n")[2].removesuffix(b"\r\n") for part in parts)
        return self._take(raw, json.loads(fields))

    def _take(self, raw, fields):
        self.sent.append(raw.decode())
        self.sent_threads.append(fields.get("threadId"))
        number = f"s{len(self.sent)}"
        thread = fields.get("threadId", number)
        return Reply(json={"id": number, "threadId": thread, "labelIds": ["SENT"]})


def error(status, reason="authError", headers=()):
    said = {"code": status, "message": "Refused.", "errors": [{"reason": reason}]}
    return Reply(status, json={"error": said}, headers=dict(headers))
