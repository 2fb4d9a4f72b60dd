"""OAuth 2 as authlib speaks it, with every request sent through egress."""

import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any
from urllib.parse import parse_qsl, urlencode

from authlib.oauth2.auth import ClientAuth
from authlib.oauth2.client import OAuth2Client

from itx.access.egress import Egress, EgressRequest, EgressResponse
from itx.access.secrets import Requester
from itx.access.urls import parse_url
from itx.connections.records import OAuthClient, TokenRefusal, Tokens
from itx.platform.clock import Clock
from itx.platform.errors import ItxError
from itx.platform.jsontext import Json, dump_json, parse_json
from itx.platform.settings import KB

_REQUEST_SECONDS = 10
_MAX_ANSWER_BYTES = 64 * KB
_SENDABLE = re.compile(r"[\x20-\x7e]+")
_ERROR_CODE = re.compile(r"[\w.-]{1,60}", re.ASCII)
_METHODS = {"basic": "client_secret_basic", "post": "client_secret_post"}

_Authlib = OAuth2Client[Any, Any]


@dataclass(frozen=True)
class AuthorizationServer:
    egress: Egress
    clock: Clock
    project: str
    client: OAuthClient
    secret: str | None

    def authorization_url(self, redirect_uri: str, state: str, verifier: str) -> str:
        client = self.client
        url, _ = self._authlib("none").create_authorization_url(
            client.authorize_url or "",
            state,
            verifier,
            redirect_uri=redirect_uri,
            scope=self._scope,
            **{**client.authorize_params, **self._resource},
        )
        return url

    def redeem(self, code: str, redirect_uri: str, verifier: str) -> Tokens:
        return self._tokens(
            lambda authlib: authlib.fetch_token(
                self.client.token_url,
                grant_type="authorization_code",
                code=code,
                redirect_uri=redirect_uri,
                code_verifier=verifier,
                **self._resource,
            )
        )

    def renew(self, refresh_token: str | None) -> Tokens:
        """With no refresh token, this is the grant of client credentials."""
        url, extra = self.client.token_url, self._resource
        if refresh_token:
            tokens = self._tokens(lambda it: it.refresh_token(url, refresh_token, **extra))
            return tokens.replace(refresh_token=tokens.refresh_token or refresh_token)
        tokens = self._tokens(
            lambda it: it.fetch_token(
                url, grant_type="client_credentials", scope=self._scope, **extra
            )
        )
        return tokens.replace(refresh_token=None)

    def _tokens(self, ask: Callable[[_Authlib], Mapping[str, Json]]) -> Tokens:
        """A server that refuses the client has not looked at the grant, so it is not spent."""
        chosen = [_METHODS[self.client.auth]] if self.client.auth else [*_METHODS.values()]
        *earlier, last = chosen if self.secret else ["none"]
        now = self.clock.now()
        for method in earlier:
            try:
                return _tokens_in(ask(self._authlib(method)), now)
            except TokenRefusal as refusal:
                if refusal.is_of_grant:
                    raise
        return _tokens_in(ask(self._authlib(last)), now)

    def _authlib(self, method: str) -> _Authlib:
        return OAuth2Client(
            _Session(self), self.client.client_id, self.secret, method, code_challenge_method="S256"
        )

    @property
    def _scope(self) -> str | None:
        return self.client.scope_separator.join(self.client.scopes) or None

    @property
    def _resource(self) -> dict[str, Any]:
        return {"resource": self.client.resource} if self.client.resource else {}


@dataclass(frozen=True)
class _Answer:
    """The part of an HTTP library's response that authlib reads."""

    fields: dict[str, Json]
    status_code: int = 200

    def json(self) -> dict[str, Json]:
        return self.fields


@dataclass(frozen=True)
class _Session:
    """The part of an HTTP library's session that authlib uses."""

    server: AuthorizationServer

    def post(
        self, url: str, data: Mapping[str, Json], headers: Mapping[str, str], auth: ClientAuth
    ) -> _Answer:
        server, host = self.server, parse_url(url).authority
        server.egress.check_encrypted(url, "tokenUrl")
        _, sent, body = auth.prepare("POST", url, dict(headers), urlencode(data, doseq=True))
        sent["Content-Type"] = "application/x-www-form-urlencoded"
        if server.client.json_body:
            sent["Content-Type"], body = "application/json", dump_json(dict(parse_qsl(body)))
        request = EgressRequest(
            "POST", url, sent, body.encode(), "manual", _REQUEST_SECONDS, _MAX_ANSWER_BYTES
        )
        try:
            # It is never cancelled, since its answer may hold the only refresh token that works.
            response = server.egress.send(Requester(server.project), request)
        except ItxError as error:
            if error.code in ("OUTCOME_UNKNOWN", "TIMEOUT", "UPSTREAM"):
                raise _unavailable(host, "it could not be reached") from None
            raise
        return _Answer(_checked(host, response))


def _checked(host: str, response: EgressResponse) -> dict[str, Json]:
    """Only an error's code is passed on. Its description may quote what was sent."""
    fields: Json = None
    with suppress(ItxError):
        fields = parse_json(response.body)
    fields = fields if isinstance(fields, dict) else {}
    token, reason = fields.get("access_token"), fields.get("error")
    if response.status < 300 and isinstance(token, str) and _SENDABLE.fullmatch(token):
        return {name: fields.get(name) for name in ("access_token", "refresh_token", "expires_in")}
    is_named = isinstance(reason, str) and _ERROR_CODE.fullmatch(reason)
    is_busy = reason in ("server_error", "temporarily_unavailable", "slow_down")
    if response.status >= 500 or response.status in (408, 429) or is_busy:
        raise _unavailable(host, f"it answered {response.status}")
    raise TokenRefusal(host, str(reason) if is_named else f"HTTP {response.status}")


def _tokens_in(answer: Mapping[str, Json], now: float) -> Tokens:
    """Some servers give the lifetime as text, and some give 0 for a token that never expires."""
    life, refresh_token = str(answer.get("expires_in")), answer.get("refresh_token")
    seconds = float(life) if re.fullmatch(r"[0-9]{1,12}(\.[0-9]+)?", life) else 0
    return Tokens(
        access_token=answer["access_token"],
        refresh_token=refresh_token if isinstance(refresh_token, str) else None,
        issued_at=now,
        expires_at=now + seconds if seconds else None,
    )


def _unavailable(host: str, why: str) -> ItxError:
    return ItxError(
        "UPSTREAM", f"{host} gave no access token: {why}. Nothing was done. Try again later."
    )
