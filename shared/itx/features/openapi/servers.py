"""Where calls go. One definition has one origin, whatever its document says of an operation."""

from urllib.parse import urljoin

from itx.access.urls import parse_url
from itx.api.definitions import OpenApi
from itx.features.openapi.document import Document
from itx.features.openapi.operations import TEMPLATE, Operation, listed, mapping
from itx.platform.errors import ItxError
from itx.platform.jsontext import Json


def base_of(spec: OpenApi, document: Document) -> str:
    """The URL that paths are added to."""
    if spec.base_url:
        return checked_base(spec.base_url)
    if "openapi" in document:
        return _resolved(spec, _first(document.get("servers")) or "/")
    schemes = listed(document.get("schemes"))
    scheme = "http:" if "http" in schemes and "https" not in schemes else "https:"
    host, path = document.get("host"), "/" + str(document.get("basePath") or "").lstrip("/")
    if not host:
        return _resolved(spec, path)
    return _resolved(spec, f"{scheme if schemes or not spec.url else ''}//{host}{path}")


def base_for(spec: OpenApi, base: str, operation: Operation) -> str:
    own = _first(operation.own.get("servers")) or _first(operation.item.get("servers"))
    if spec.base_url or own is None:
        return base
    found = _resolved(spec, urljoin(base, own) if own.startswith("/") else own)
    if (origin := parse_url(found).origin) != parse_url(base).origin:
        raise ItxError(
            "FORBIDDEN",
            f"The document sends {operation.name} to {origin}, which is not this API's server. "
            "To call it there, define the API again under another name, with that baseUrl.",
        )
    return found


def checked_base(text: str) -> str:
    if any(each in text for each in "?#{}"):
        raise ItxError("BAD_REQUEST", "baseUrl must have no query, fragment or {variable}.")
    return str(parse_url(text)).rstrip("/")


def _first(servers: Json) -> str | None:
    """The first server's URL, with the default of each variable."""
    server = mapping(next(iter(listed(servers)), None))
    variables = mapping(server.get("variables"))
    if not isinstance(url := server.get("url"), str):
        return None
    return TEMPLATE.sub(
        lambda found: str(mapping(variables.get(found[1])).get("default", found[0]))[:200],
        url[:2_000],
    )


def _resolved(spec: OpenApi, written: str) -> str:
    try:
        return checked_base(urljoin(spec.url or "", written))
    except (ItxError, ValueError):
        raise ItxError(
            "BAD_REQUEST",
            f"The document gives no full address for its server, only {written[:200]!r}. "
            "Give baseUrl.",
        ) from None
