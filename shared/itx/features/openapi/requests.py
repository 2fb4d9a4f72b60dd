"""The HTTP request that a call stands for."""

import re
from dataclasses import dataclass
from urllib.parse import quote, unquote

from pydantic import Field

from itx.access.outgoing import check_method
from itx.contexts.arguments import Arguments
from itx.contexts.reach import secrets_in
from itx.features.openapi import styles
from itx.features.openapi.bodies import BodyWriter
from itx.features.openapi.operations import BODY, TEMPLATE, Operation, Parameter, is_json
from itx.features.openapi.security import Supplied
from itx.platform.errors import ItxError
from itx.platform.jsontext import Json
from itx.platform.schema_values import alternatives
from itx.platform.spelling import suggestion

_PLACEHOLDER = re.compile(r"getSecret\(")


class Options(Arguments):
    """A call's second argument."""

    full: bool = Field(False, description="Give { status, headers, body }.")
    accept: str | None = None
    content_type: str | None = None


@dataclass(frozen=True)
class Request:
    """A request before the definition's headers and credentials are added to it."""

    url: str
    path: str
    """The part of the URL that follows the base, without the query."""
    headers: dict[str, str]
    cookies: list[str]
    body: bytes | None
    has_own_headers: bool
    """Its script chose the value of a header or a cookie."""


def build_request(
    base: str,
    operation: Operation,
    given: dict[str, Json],
    options: Options,
    supplied: Supplied,
    writer: BodyWriter,
) -> Request:
    values, body = _sorted_out(operation, given, supplied)
    placed = {each.name: styles.in_path(each, it) for each, it in values if each.place == "path"}
    path, _, fixed_query = operation.path.partition("#")[0].partition("?")
    query = [_filled(fixed_query, placed)] if fixed_query else []
    headers: dict[str, str] = {}
    cookies: list[str] = []
    for parameter, value in values:
        if parameter.place == "header":
            headers[parameter.name.lower()] = styles.in_header(parameter, value)
        elif parameter.place != "path":
            pairs = styles.in_query(parameter, value)
            # The fields of an object become parameters, and could stand in for a credential.
            names = (unquote(each.partition("=")[0]) for each in pairs)
            if taken := next((it for it in names if supplied.has(parameter.place, it)), None):
                raise ItxError("BAD_REQUEST", f"The definition sets {taken}, so a call cannot.")
            (query if parameter.place == "query" else cookies).extend(pairs)
    has_own_headers = bool(headers or cookies or options.accept or options.content_type)
    if accept := options.accept or headers.get("accept") or _usual_accept(operation):
        headers["accept"] = accept
    content = None
    if operation.body and body is not None:
        headers["content-type"], content = writer.write(operation.body, body, options.content_type)
    check_method(operation.method, content)
    path = _checked_path(_filled("/" + path.removeprefix("/"), placed))
    url = base + path + (f"?{'&'.join(query)}" if query else "")
    _refuse_secrets(unquote(url), list(headers.values()))
    return Request(url, path, headers, cookies, content, has_own_headers)


def default_of(operation: Operation, parameter: Parameter) -> Json:
    """The server knows the default of an optional parameter, so only a required one's is sent."""
    schemas = alternatives([parameter.schema], operation.document) if parameter.required else []
    defaults = (each["default"] for each in schemas if "default" in each)
    return None if parameter.place == "path" else next(defaults, None)


def _sorted_out(
    operation: Operation, given: dict[str, Json], supplied: Supplied
) -> tuple[list[tuple[Parameter, Json]], Json]:
    """Each parameter that has a value, and the body."""
    declared = operation.body
    offered = {
        key: it for key, it in operation.parameters.items() if not supplied.has(it.place, it.name)
    }
    given = {key: value for key, value in given.items() if value is not None}
    loose = {key: given[key] for key in given if key not in offered}
    body = loose.pop(BODY, None) if declared else None
    if declared and (fields := {key: loose.pop(key) for key in declared.fields if key in loose}):
        body = {**fields, **body} if isinstance(body, dict) else fields
    for key in loose:
        if key in operation.parameters:
            raise ItxError("BAD_REQUEST", f"The definition sets {key[:100]}, so a call cannot.")
        advice = suggestion(key, offered) or (" A body's fields go in `body`." if declared else "")
        raise ItxError("BAD_REQUEST", f"There is no parameter {key[:100]}.{advice}")
    values, missing = [], []
    for key, parameter in offered.items():
        value = given[key] if key in given else default_of(operation, parameter)
        is_in_path = parameter.place == "path"
        if value is not None and not (is_in_path and _is_blank(value)):
            values.append((parameter, value))
        elif parameter.required or is_in_path:
            missing.append(key[:100])
    missing += [BODY] if declared and declared.required and body is None else []
    if missing:
        raise ItxError("BAD_REQUEST", f"It needs {', '.join(missing[:20])}.")
    return values, body


def _is_blank(value: Json) -> bool:
    """With a blank id, `/orders/{id}` would address the whole collection."""
    items = value if isinstance(value, list) else [value]
    return value == {} or not any(styles.as_text(each).strip("/") for each in items)


def _filled(template: str, values: dict[str, str]) -> str:
    pieces = TEMPLATE.split(template)
    return "".join(
        values[piece] if index % 2 else quote(piece, safe="/%:@!$&'()*+,;=")
        for index, piece in enumerate(pieces)
    )


def _checked_path(path: str) -> str:
    """Some servers decode a path before they resolve it, so an escaped `../` counts too."""
    if any(each.partition(";")[0] in (".", "..") for each in re.split(r"[/\\]", unquote(path))):
        raise ItxError("BAD_REQUEST", "Its path would hold . or .., which leads to another.")
    return path


def _usual_accept(operation: Operation) -> str | None:
    """JSON is asked for where it is on offer, since many servers would otherwise send XML."""
    offered = (media_type for content in operation.results for media_type in content)
    wanted = next((each for each in offered if is_json(each) and "*" not in each), None)
    return wanted and f"{wanted}, */*;q=0.5"


def _refuse_secrets(url: str, headers: list[str]) -> None:
    """Neither a script nor a document may choose which secret goes, or where in the request."""
    if secrets_in([url, *headers]) or any(map(_PLACEHOLDER.search, headers)):
        raise ItxError(
            "BAD_REQUEST",
            "getSecret works only in the `headers` of the API's definition, not in a call's "
            "arguments or in the document. Nothing was sent.",
        )
