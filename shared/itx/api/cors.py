"""Letting web pages of the origins that an operator lists call the API."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

from itx.agents.file_uploads import PATH_PREFIX
from itx.platform.errors import ItxError
from itx.platform.gateway import Handler, Response
from itx.platform.settings import Settings, comma_separated

_ORIGIN = re.compile(r"([a-z][a-z0-9+.-]*)://([a-z0-9._-]+|\[[0-9a-f:]+\])(?::([0-9]{1,5}))?/?")
_DEFAULT_PORTS = {"http": "80", "https": "443"}
_PREFLIGHT = {
    "access-control-allow-methods": "GET, POST, PUT, PATCH, DELETE",
    "access-control-allow-headers": "authorization, content-type, idempotency-key, range",
    "access-control-max-age": "7200",
}
_EXPOSED = "content-disposition, content-location, content-range, etag, retry-after"


class CorsSettings(Settings):
    allowed_origins: str = ""


@dataclass(frozen=True)
class Cors:
    """Cookies are never allowed, since the API takes only bearer tokens."""

    origins: frozenset[str]

    @classmethod
    def from_env(cls, env: Mapping[str, str]) -> Self:
        listed = comma_separated(CorsSettings.from_env(env).allowed_origins)
        return cls(frozenset(map(_as_browsers_send_it, listed)))

    def headers(self, path: str, origin: str | None) -> dict[str, str]:
        """The headers to add to a response. The console and exposed pages get none."""
        if not (self.origins and _is_api(path)):
            return {}
        if origin is None or not self.origins & {origin, "*"}:
            return {"vary": "origin"}
        return {
            "vary": "origin",
            "access-control-allow-origin": origin,
            "access-control-expose-headers": _EXPOSED,
        }

    def around(self, inner: Handler) -> Handler:
        """Errors get the headers too, or a page could not read them."""

        def handler(event: dict[str, Any], context: Any) -> Any:
            sent = {name.lower(): text for name, text in (event.get("headers") or {}).items()}
            added = self.headers(event.get("rawPath", ""), sent.get("origin"))
            if not added:
                return inner(event, context)
            # A browser sends no token with its preflight request.
            if event["requestContext"]["http"]["method"] == "OPTIONS" and "origin" in sent:
                result = _preflight("access-control-allow-origin" in added).to_result()
            else:
                result = inner(event, context)
            if vary := result["headers"].get("vary"):
                added["vary"] += f", {vary}"
            return {**result, "headers": {**result["headers"], **added}}

        return handler if self.origins else inner


def _preflight(is_allowed: bool) -> Response:
    if is_allowed:
        return Response(204, headers=_PREFLIGHT)
    return Response.error(ItxError("FORBIDDEN", "This origin is not in ITX_ALLOWED_ORIGINS."))


def _is_api(path: str) -> bool:
    return path.startswith(("/v1/", PATH_PREFIX)) or path in ("/healthz", "/openapi.json")


def _as_browsers_send_it(origin: str) -> str:
    if origin == "*":
        return origin
    match = _ORIGIN.fullmatch(origin.lower())
    if match is None:
        raise ItxError(
            "BAD_REQUEST",
            f"ITX_ALLOWED_ORIGINS is not valid: {origin[:100]!r} is not an origin. Write a scheme "
            "and a host with no path, as in https://app.example.com, or * for all.",
        )
    scheme, host, port = match.groups()
    return f"{scheme}://{host}" + ("" if port in (None, _DEFAULT_PORTS.get(scheme)) else f":{port}")
