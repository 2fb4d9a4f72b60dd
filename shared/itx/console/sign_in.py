"""Signing in to the console through an OpenID provider, and signing out.

No cookie is used, since pages that scripts publish are served from the same host. The tab that
begins a sign-in keeps a sealed ticket instead, and only that ticket can finish it.
"""

import hmac
import secrets
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol
from urllib.parse import parse_qsl

from pydantic import Field

from itx.access.projects import PROJECT_ID
from itx.access.sign_on import OpenIdSettings, SignOn, Visitor
from itx.access.tokens import Tokens
from itx.access.urls import parse_url
from itx.access.vault import Vault
from itx.console.assets import assets
from itx.platform.backend import Backend
from itx.platform.clock import Clock
from itx.platform.errors import ItxError
from itx.platform.gateway import Request, Response
from itx.platform.jsontext import Json, parse_json
from itx.platform.records import Input, Record
from itx.platform.settings import Address
from itx.platform.table import ConditionFailed, Expect, Key, Put

_CALLBACK_PATH = "/console/callback"
_ATTEMPT_SECONDS = 900
_TICKET = ("_system", "sign-in ticket")


class Attempt(Record):
    state: str
    nonce: str
    verifier: str = Field(repr=False)
    project: str | None
    expires_at: float


class Provider(Protocol):
    def authorization_url(self, attempt: Attempt) -> str: ...

    def visitor(self, attempt: Attempt, answer: Mapping[str, str]) -> Visitor: ...


class _Begin(Input):
    project: str | None = Field(None, pattern=f"^{PROJECT_ID.pattern}$")


class _Finish(Input):
    ticket: str
    query: str = Field(max_length=20_000)
    """The provider's answer, as it came in the address."""


@dataclass(frozen=True)
class SignInPages:
    backend: Backend
    address: Address
    vault: Vault
    tokens: Tokens
    sign_on: SignOn
    load_provider: Callable[[OpenIdSettings, str, Clock], Provider]

    def answer(self, request: Request) -> Response | None:
        match request.method, request.path:
            case "GET", "/console/sign-in":
                return Response.json(self._offer())
            case "POST", "/console/sign-in":
                return Response.json(self._begin(_Begin.parse(self._body(request))))
            case "GET", path if path == _CALLBACK_PATH:
                return assets()["/"].answer(request)
            case "POST", path if path == _CALLBACK_PATH:
                return Response.json(self._finish(_Finish.parse(self._body(request))))
            case "POST", "/console/sign-out":
                who = self.tokens.authenticate(request.bearer_token)
                if who.project and who.session:
                    self.tokens.sessions.end(who.project, who.session, who.actor)
                return Response.json({"ok": True})
        return None

    @cached_property
    def _settings(self) -> OpenIdSettings:
        return OpenIdSettings.from_env(self.backend.env)

    @cached_property
    def _provider(self) -> Provider:
        redirect_uri = self.address.link(_CALLBACK_PATH)
        return self.load_provider(self._settings, redirect_uri, self.backend.clock)

    def _body(self, request: Request) -> Json:
        return parse_json(request.body, self.backend.limits.max_json_depth)

    def _offer(self) -> Json:
        issuer = self._settings.oidc_issuer
        return {
            "provider": parse_url(issuer).authority if issuer else None,
            "origin": parse_url(self.address.public_url).origin,
        }

    def _begin(self, args: _Begin) -> Json:
        """This stores nothing, since anyone may ask."""
        attempt = Attempt(
            state=secrets.token_urlsafe(24),
            nonce=secrets.token_urlsafe(24),
            verifier=secrets.token_urlsafe(48),
            project=args.project,
            expires_at=self.backend.clock.now() + _ATTEMPT_SECONDS,
        )
        url = self._provider.authorization_url(attempt)
        return {"url": url, "ticket": self.vault.seal(*_TICKET, attempt.model_dump_json())}

    def _finish(self, args: _Finish) -> Json:
        answer = dict(parse_qsl(args.query))
        attempt = self._attempt(args.ticket, answer.get("state", ""))
        visitor = self._provider.visitor(attempt, answer)
        project, person = self.sign_on.admit(visitor, attempt.project)
        # An attempt gives one session, even if the provider would redeem its code twice.
        spent = Put(Key("sign-ins", attempt.state), "{}", "", Expect.ABSENT, attempt.expires_at)
        try:
            session = self.tokens.sessions.begin(project, person, spent)
        except ConditionFailed:
            raise _start_again("has been used already") from None
        return {"token": self.tokens.sessions.token(project, session), "project": project}

    def _attempt(self, ticket: str, state: str) -> Attempt:
        try:
            attempt = Attempt.model_validate_json(self.vault.open(*_TICKET, ticket))
        except ItxError:
            attempt = None
        if attempt is None or not hmac.compare_digest(attempt.state.encode(), state.encode()):
            raise _start_again("was not begun in this tab")
        if self.backend.clock.now() >= attempt.expires_at:
            raise _start_again("took too long")
        return attempt


def _start_again(why: str) -> ItxError:
    return ItxError("UNAUTHORIZED", f"This sign-in {why}. Sign in again.")
