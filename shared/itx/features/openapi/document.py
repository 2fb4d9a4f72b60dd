"""Reading a document, and keeping only what calls and their types need."""

import re
from urllib.parse import unquote

from itx.platform.decoding import without_bom
from itx.platform.errors import ItxError
from itx.platform.ids import digest
from itx.platform.jsontext import Json, check_depth, dump_json, parse_json
from itx.platform.settings import MB, readable_size

Document = dict[str, Json]

MAX_BYTES = 25 * MB
_MAX_DEPTH = 100
_MAX_DESCRIPTION_CHARS = 2_000
_UNUSED = {"example", "examples", "externalDocs", "webhooks", "callbacks", "links", "xml"}
_NAMED = {
    *("paths", "pathItems", "schemas", "definitions", "$defs", "properties", "patternProperties"),
    *("parameters", "requestBodies", "responses", "content", "encoding", "headers", "variables"),
    *("securitySchemes", "securityDefinitions"),
}
"""The keys within these are names that the author chose, so one may well be `example`."""
_VALUES = {"enum", "const", "default", "security"}
_INTO_AN_EXTENSION = re.compile(r'"\$ref":"#([^"]*/x-[^"]*)"')


def read_document(given: Json) -> Document:
    """given: the text of JSON or YAML, or its value."""
    document = _parsed(given) if isinstance(given, str) else given
    check_depth(document, _MAX_DEPTH)
    _check_version(document)
    pointers = _INTO_AN_EXTENSION.findall(dump_json(document))
    referred = {unquote(part) for each in pointers for part in each.split("/")}
    trimmed: Document = _trimmed(document, referred)
    return {"paths": {}, **trimmed} if "webhooks" in document else trimmed


def digest_of(document: Json) -> str:
    """Key order counts, since it decides which of two operations with one id keeps that name."""
    return digest(dump_json(document))


def check_size(size: int) -> None:
    if size > MAX_BYTES:
        message = f"The document is over the limit of {readable_size(MAX_BYTES)}."
        raise ItxError("TOO_LARGE", message, {"limit": MAX_BYTES})


def _parsed(text: str) -> Json:
    from itx.features.openapi.yaml_text import parse_yaml

    check_size(len(text))
    text = without_bom(text)
    match text.lstrip()[:1]:
        case "{":
            return parse_json(text, _MAX_DEPTH)
        case "<":
            raise ItxError(
                "BAD_REQUEST",
                "This is a web page, not an OpenAPI document. Give the JSON or YAML that the page "
                "shows, often at /openapi.json.",
            )
    return parse_yaml(text, MAX_BYTES, _MAX_DEPTH)


def _check_version(document: Json) -> None:
    fields = document if isinstance(document, dict) else {}
    version = fields.get("openapi", fields.get("swagger"))
    if version is None:
        raise ItxError(
            "BAD_REQUEST", "This is not an OpenAPI document: it has no field openapi or swagger."
        )
    if str(version).partition(".")[0] != ("3" if "openapi" in fields else "2"):
        raise ItxError(
            "BAD_REQUEST",
            f"The document is of version {str(version)[:20]}. OpenAPI 3 and Swagger 2.0 are read.",
        )


def _trimmed(value: Json, referred: set[str], holds_names: bool = False) -> Json:
    if isinstance(value, list):
        return [_trimmed(each, referred) for each in value]
    if not isinstance(value, dict):
        return value
    if holds_names:
        return {name: _trimmed(each, referred) for name, each in value.items()}
    kept = {}
    for key, each in value.items():
        if key in _UNUSED or (key.startswith("x-") and key not in referred):
            continue
        if key == "description" and isinstance(each, str):
            kept[key] = each[:_MAX_DESCRIPTION_CHARS]
        else:
            is_named = key in _NAMED or key.startswith("x-")
            kept[key] = each if key in _VALUES else _trimmed(each, referred, is_named)
    return kept
