"""A service with accounts, on a loopback WebServer: its authorization server, and its API.

service = OAuthService(web)
service.set_up(world)
service.connect(world, "ann", token)
"""

import base64
import hashlib
import json
import re
import secrets
import threading
from urllib.parse import parse_qsl, urlencode, urlsplit

import httpx

from tests.support.web_server import Reply

CLIENT = {"clientId": "the-client", "clientSecret": "the-clients-secret"}


class OAuthService:
    """Its refresh tokens work once. `GET /me` and `POST /me` answer with the account."""

    def __init__(self, web):
        self.web, self.expires_in, self.gives_refresh_tokens = web, 3600, True
        self.access_tokens, self.refresh_tokens, self._codes = {}, {}, {}
        self.issued, self.writes = [], []
        self._lock = threading.Lock()
        self.oauth = {**CLIENT, "tokenUrl": web.url("/token"), "authorizeUrl": web.url("/auth")}
        web.route("/token", self.answer_for_token)
        web.route("/me", self._me)

    def set_up(self, world, key="SVC", oauth=None, **fields):
        body = {"hosts": [self.web.host], "per": "person", "oauth": self.oauth | (oauth or {})}
        return world.ok("PUT", f"/connections/{key}", body | fields)

    def call(self, method="GET", key="SVC"):
        init = {"method": method, "headers": {"Authorization": f'Bearer getSecret("{key}")'}}
        return f'(await fetch("{self.web.url("/me")}", {json.dumps(init)})).text()'

    def connect(self, world, account, token, key="SVC"):
        link = world.ok("POST", f"/connections/{key}/connect", token=token)["url"]
        code = self.follow(world, link, account)
        return world.ok("POST", f"/connections/{key}/confirm", {"code": code}, token=token)

    def follow(self, world, link, account):
        """Sign in with a link, and give the code on the last page."""
        return code_on(visit(world, self.answer_to(world, link, account)))

    def answer_to(self, world, link, account, **more):
        """The URL to which the service sends the browser back."""
        asked = asked_by(world, link)
        self._codes[code := secrets.token_hex(8)] = asked, account
        answer = {"code": code, "state": asked["state"], **more}
        return f"{asked['redirect_uri']}?{urlencode(answer)}"

    def revoke(self):
        self.access_tokens.clear()
        self.refresh_tokens.clear()

    def answer_for_token(self, request):
        is_json = "json" in request.headers["content-type"]
        form = request.json() if is_json else dict(parse_qsl(request.body.decode()))
        basic = base64.b64decode(request.headers.get("authorization", "").removeprefix("Basic "))
        client = basic.decode().split(":") if basic else [form["client_id"], form["client_secret"]]
        if client != [*CLIENT.values()]:
            return Reply(401, json={"error": "invalid_client"})
        with self._lock:
            if (account := self._spend(form)) is None:
                return Reply(400, json={"error": "invalid_grant"})
            access, refresh = secrets.token_hex(16), secrets.token_hex(16)
            self.access_tokens[access] = self.refresh_tokens[refresh] = account
            self.issued += [access, refresh]
        tokens = {"access_token": access, "token_type": "bearer", "expires_in": self.expires_in}
        return Reply(
            json=tokens | ({"refresh_token": refresh} if self.gives_refresh_tokens else {})
        )

    def _spend(self, form):
        if form["grant_type"] == "client_credentials":
            return "robot"
        if form["grant_type"] == "refresh_token":
            return self.refresh_tokens.pop(form["refresh_token"], None)
        asked, account = self._codes.pop(form["code"], ({}, None))
        digest = hashlib.sha256(form["code_verifier"].encode()).digest()
        proof = base64.urlsafe_b64encode(digest).decode().rstrip("="), form["redirect_uri"]
        return (
            account if proof == (asked.get("code_challenge"), asked.get("redirect_uri")) else None
        )

    def _me(self, request):
        token = request.headers.get("authorization", "").removeprefix("Bearer ")
        if token not in self.access_tokens:
            return Reply(401, "Who are you?")
        if request.method == "POST":
            self.writes.append(self.access_tokens[token])
        return Reply(body=self.access_tokens[token])


def visit(world, url):
    parts = urlsplit(url)
    return world.http("GET", f"/{parts.path}", token=None, **dict(parse_qsl(parts.query)))


def browse(world, link):
    """Follow a link through a service that consents at once, and give the last page."""
    there = visit(world, link).headers["location"]
    return visit(world, httpx.get(there, trust_env=False).headers["location"])


def sign_in(world, token, key):
    """Connect the account for which a script waits, and let the script go on."""
    code = code_on(browse(world, link_of(world, token, key)))
    world.ok("POST", f"/connections/{key}/confirm", {"code": code}, token=token)
    world.settle()


def asked_by(world, link):
    """The query with which a link sends the browser to the service."""
    return dict(parse_qsl(urlsplit(visit(world, link).headers["location"]).query))


def code_on(page):
    assert page.status == 200, page.body
    return re.search(r"ITX-\w{4}-\w{4}", page.body.decode())[0]


def run_as(world, token, code, **fields):
    """Run a script as far as it goes, and give its execution."""
    started = world.ok("POST", "/executions", {"code": code, **fields}, token=token)
    world.settle()
    return world.execution(started["executionId"])


def link_of(world, token, key="SVC"):
    """The link that a waiting script has had made for the holder of a token."""
    listed = world.ok("GET", "/connections", token=token)["connections"]
    link = next(each["link"] for each in listed if each["key"] == key)
    return link and link["url"]
