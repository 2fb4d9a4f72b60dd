"""An OpenID provider on loopback, which says what a test tells it to, right or wrong."""

import base64
import secrets
from urllib.parse import parse_qsl, urlencode, urlsplit

from authlib.oauth2.rfc7636 import create_s256_code_challenge
from joserfc import jwt
from joserfc.jwk import ECKey

from tests.support.web_server import Reply

CLIENT_ID, CLIENT_SECRET = "itx-console", "the-client-secret"


class OpenIdServer:
    def __init__(self, web, clock):
        self.clock, self.issuer = clock, web.url("/idp")
        self.env = {
            "ITX_OIDC_ISSUER": self.issuer,
            "ITX_OIDC_CLIENT_ID": CLIENT_ID,
            "ITX_OIDC_CLIENT_SECRET": CLIENT_SECRET,
        }
        self.metadata = {
            "issuer": self.issuer,
            "authorization_endpoint": f"{self.issuer}/authorize",
            "token_endpoint": f"{self.issuer}/token",
            "jwks_uri": f"{self.issuer}/keys",
            "userinfo_endpoint": f"{self.issuer}/me",
            "authorization_response_iss_parameter_supported": True,
        }
        self.userinfo, self._codes = {}, {}
        self.rotate_key()
        web.route("/idp/.well-known/openid-configuration", lambda _: Reply(json=self.metadata))
        web.route("/idp/keys", lambda _: Reply(json={"keys": [self.published.as_dict()]}))
        web.route("/idp/me", lambda _: Reply(json=self.userinfo))
        web.route("/idp/token", self._redeem)

    def rotate_key(self):
        self.key = self.published = ECKey.generate_key("P-256", auto_kid=True)

    def answer(self, url, **claims):
        """The query with which it sends back a browser that came to this URL."""
        asked, code = dict(parse_qsl(urlsplit(url).query)), secrets.token_hex()
        now = int(self.clock.now())
        usual = {"iss": self.issuer, "aud": CLIENT_ID, "iat": now, "exp": now + 300}
        self._codes[code] = (asked["code_challenge"], {**usual, "nonce": asked["nonce"], **claims})
        return {"code": code, "state": asked["state"], "iss": self.issuer}

    def _redeem(self, request):
        """Unlike a real provider, it redeems a code any number of times."""
        pair = base64.b64encode(f"{CLIENT_ID}:{CLIENT_SECRET}".encode()).decode()
        if request.headers.get("authorization") != f"Basic {pair}":
            return Reply(401, json={"error": "invalid_client"})
        form = dict(parse_qsl(request.body.decode()))
        challenge, claims = self._codes.get(form["code"], (None, None))
        if challenge != create_s256_code_challenge(form["code_verifier"]):
            return Reply(400, json={"error": "invalid_grant"})
        id_token = jwt.encode({"alg": "ES256", "kid": self.key.kid}, claims, self.key)
        return Reply(json={"access_token": "a", "token_type": "Bearer", "id_token": id_token})


class Tab:
    """What the console does in one tab, from pressing the button to the provider's answer."""

    def __init__(self, world, provider, project=None, **claims):
        self.world = world
        self.begun = world.ok("POST", "//console/sign-in", {"project": project}, token=None)
        self.answer = provider.answer(self.begun["url"], **claims)

    def finish(self, **changes):
        answer = {name: text for name, text in (self.answer | changes).items() if text}
        body = {"ticket": self.begun["ticket"], "query": urlencode(answer)}
        return self.world.http("POST", "//console/callback", body, token=None)
