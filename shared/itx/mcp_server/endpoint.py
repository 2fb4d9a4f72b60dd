"""`POST /mcp`: the checks that a request passes before the SDK sees it."""

import json
from collections.abc import Callable
from dataclasses import dataclass, replace

from itx.access.projects import DEFAULT_PROJECT
from itx.access.tokens import Tokens
from itx.access.urls import LOOPBACK_HOSTS, Url, parse_url
from itx.api.caller import Caller, Callers
from itx.mcp_server.discovery import Discovery
from itx.mcp_server.tools import Tools
from itx.platform.errors import ItxError
from itx.platform.gateway import Request, Response
from itx.platform.jsontext import Json, dump_json, parse_json
from itx.platform.outcomes import Failure
from itx.platform.settings import Address, Limits

_PARSE_ERROR = -32700
_MAX_ENVELOPE_VALUES = 2_000


@dataclass(frozen=True)
class McpEndpoint:
    tools: Tools
    tokens: Tokens
    callers: Callers
    limits: Limits
    address: Address
    serve: Callable[[Tools, Caller, Request], Response]
    """It hands a request that has passed the checks to the SDK."""

    def answer(self, request: Request) -> Response:
        self._check_host(request)
        if request.method != "POST":
            why = "This MCP server is stateless: it has no stream and no sessions. Use POST."
            refusal = Response.error(ItxError("BAD_REQUEST", why), 405)
            return replace(refusal, headers={**refusal.headers, "allow": "POST"})
        try:
            principal = self.tokens.authenticate(request.bearer_token, sessions="editor")
        except ItxError as error:
            if error.code != "UNAUTHORIZED":
                raise
            challenge = Discovery(self.address).challenge(request.headers.get("host"))
            refusal = Response.error(error)
            return replace(refusal, headers={**refusal.headers, "www-authenticate": challenge})
        project = principal.project or DEFAULT_PROJECT
        caller = self.callers.of_token(principal, project, source="mcp")
        try:
            # The body is parsed here first, so that itx's usual limits and repairs apply.
            message = parse_json(request.body, self.limits.max_json_depth)
            _check_envelope(message)
        except ItxError as error:
            data = Failure.of(error).to_json()
            problem = {"code": _PARSE_ERROR, "message": error.message, "data": data}
            return Response.json({"jsonrpc": "2.0", "id": None, "error": problem}, 400)

        response = self.serve(
            self.tools, caller, replace(request, body=dump_json(message).encode())
        )
        try:
            response.to_result(request.headers.get("accept-encoding"))
        except ItxError as too_large:
            return _without_structure(response, too_large)
        return response

    def _check_host(self, request: Request) -> None:
        """A web page must not reach this server under a name of its own (DNS rebinding)."""
        public = parse_url(self.address.public_url)
        host, origin = request.headers.get("host"), request.headers.get("origin")
        if host is not None and _host_of(f"http://{host}") not in (public.host, *LOOPBACK_HOSTS):
            raise _wrong_host("Host", public)
        if (
            origin is not None
            and origin != public.origin
            and _host_of(origin) not in LOOPBACK_HOSTS
        ):
            raise _wrong_host("Origin", public)


def _check_envelope(message: Json) -> None:
    """The SDK makes an error for each wrong item. It passes a tool's arguments on unread."""
    match message:
        case {"method": "tools/call", "params": {"arguments": dict()} as params}:
            message = {**message, "params": {**params, "arguments": None}}
    values = [message]
    for value in values:
        if isinstance(value, dict | list):
            if len(values) + len(value) > _MAX_ENVELOPE_VALUES:
                raise ItxError(
                    "TOO_LARGE",
                    f"The message is over the limit of {_MAX_ENVELOPE_VALUES:,} JSON values, "
                    "apart from a tool's arguments.",
                )
            values.extend(value.values() if isinstance(value, dict) else value)


def _without_structure(response: Response, too_large: ItxError) -> Response:
    """Drop the structured copy of a tool's result that is too large, and keep its clipped text."""
    message = json.loads(response.body)
    why = (
        f"{too_large.message} The text has its start and its end. Have a script return a part of "
        "it, from ctx.os.executions.get or ctx.os.agents.events, or read it over the HTTP API."
    )
    result, failure = message["result"], Failure(code=too_large.code, message=why)
    result["content"].append({"type": "text", "text": why})
    result |= {"structuredContent": {"error": failure.to_json()}, "isError": True}
    return Response.json(message)


def _host_of(url: str) -> str | None:
    try:
        return parse_url(url).host
    except ItxError:
        return None


def _wrong_host(header: str, public: Url) -> ItxError:
    return ItxError(
        "FORBIDDEN",
        f"The {header} header is neither a loopback name nor {public.authority}. To serve MCP at "
        "another address, set ITX_PUBLIC_URL to it.",
    )
