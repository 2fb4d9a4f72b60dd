"""The routes by which an MCP client signs in as a person. The console draws the consent page."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING
from urllib.parse import parse_qsl, urlencode

from pydantic import Field

from itx.access.tokens import Principal, Tokens
from itx.mcp_server import discovery as paths
from itx.mcp_server.clients import Clients
from itx.mcp_server.discovery import Discovery
from itx.platform.backend import Backend
from itx.platform.clock import epoch_seconds
from itx.platform.errors import ItxError
from itx.platform.gateway import Request, Response
from itx.platform.jsontext import parse_json
from itx.platform.records import Input

if TYPE_CHECKING:
    from itx.mcp_server.authorization import Authorizer

_MAX_FORM_CHARS = 8_000
_FRESH_SECONDS = 900
"""An editor's session outlasts the console's, so only a recent sign-in may consent to one."""


class _Consent(Input):
    query: str
    """The client's request, as it came to the authorization endpoint."""
    allow: bool | None = Field(None, strict=True)
    """With None, the request is only described."""


@dataclass(frozen=True)
class OAuthPages:
    backend: Backend
    discovery: Discovery
    tokens: Tokens
    clients: Clients
    load_authorizer: Callable[[], "Authorizer"]

    def answer(self, request: Request) -> Response | None:
        if not request.path.startswith(("/oauth/", "/.well-known/")):
            return None
        if not self.discovery.is_offered:
            return None
        match request.method, request.path.removesuffix(paths.ENDPOINT):
            case "GET", paths.RESOURCE_METADATA:
                return Response.json(self.discovery.resource_metadata(request.headers.get("host")))
            case "GET", paths.SERVER_METADATA:
                return Response.json(self.discovery.server_metadata())
            case "GET", paths.AUTHORIZE:
                query = urlencode(_fields(request.query_string))
                page = f"{self.discovery.issuer}/#authorize?{query}"
                return Response(303, b"", {"location": page, "cache-control": "no-store"})
            case "POST", paths.CONSENT:
                return self._consent(request)
            case "POST", paths.REGISTER:
                return _in_oauths_terms(self._register, request, "invalid_client_metadata")
            case "POST", paths.TOKEN:
                return _in_oauths_terms(self._exchange, request, "invalid_request")
            case "POST", paths.REVOKE:
                return _in_oauths_terms(self._revoke, request, "invalid_request")
        return None

    def _consent(self, request: Request) -> Response:
        """Nothing is fetched or stored for a client until a person has signed in to look at it."""
        who = self.tokens.authenticate(request.bearer_token)
        self._check_may_consent(who)
        args = _Consent.parse(parse_json(request.body, self.backend.limits.max_json_depth))
        return Response.json(self.load_authorizer().consent(who, _fields(args.query), args.allow))

    def _check_may_consent(self, who: Principal) -> None:
        if who.person is None or who.agent or who.capabilities is not None:
            raise ItxError(
                "FORBIDDEN",
                "An editor signs in as a person, and this token is not all of one. Sign in as "
                "yourself, or give the editor a token from `itx mcp config`.",
            )
        now = self.backend.clock.now()
        if who.session and now - epoch_seconds(who.session.created_at) > _FRESH_SECONDS:
            raise ItxError("UNAUTHORIZED", "Sign in again to let an editor in.")

    def _register(self, request: Request) -> Response:
        metadata = parse_json(request.body, self.backend.limits.max_json_depth)
        return Response.json(self.clients.register(metadata), 201)

    def _exchange(self, request: Request) -> Response:
        return self.load_authorizer().exchange(_fields(request.body.decode(errors="replace")))

    def _revoke(self, request: Request) -> Response:
        fields = _fields(request.body.decode(errors="replace"))
        if "token" not in fields:
            raise ItxError("BAD_REQUEST", "The form has no token.")
        self.load_authorizer().revoke(fields)
        return Response.json({})


def _in_oauths_terms(
    answer: Callable[[Request], Response], request: Request, error_name: str
) -> Response:
    try:
        return answer(request)
    except ItxError as error:
        if error.code not in ("BAD_REQUEST", "TOO_LARGE"):
            raise
        return Response.json({"error": error_name, "error_description": error.message}, 400)


def _fields(form: str) -> dict[str, str]:
    if len(form) > _MAX_FORM_CHARS:
        message = f"The request's parameters are over the limit of {_MAX_FORM_CHARS:,} characters."
        raise ItxError("BAD_REQUEST", message)
    pairs = parse_qsl(form)
    if len(dict(pairs)) < len(pairs):
        raise ItxError("BAD_REQUEST", "The request repeats a parameter. Give each one once.")
    return dict(pairs)
