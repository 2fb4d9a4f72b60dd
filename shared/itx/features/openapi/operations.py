"""One operation of a document, in the same terms whichever version the document is of.

A part is read when it is first needed. So a fault in one operation fails only that one, and
references that share their targets cannot make a definition slow.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property

from itx.features.openapi.document import Document
from itx.platform.errors import ItxError
from itx.platform.jsontext import Json
from itx.platform.pointers import referred

BODY = "body"
JSON, FORM, MULTIPART = (
    "application/json",
    "application/x-www-form-urlencoded",
    "multipart/form-data",
)
TEMPLATE = re.compile(r"\{([^{}]*)\}")

_MAX_HOPS = 20
_MAX_FIELDS = 100
"""No part that OpenAPI defines has so many, and each reference to one copies them."""
_MAX_TEXT_CHARS = 2_000
_USUAL_STYLES = {"path": "simple", "query": "form", "header": "simple", "cookie": "form"}
_SWAGGER_STYLES = {"ssv": "spaceDelimited", "tsv": "tabDelimited", "pipes": "pipeDelimited"}
_SET_BY_THE_BODY = ("content-type", "content-length")
_IN_ANOTHER_FILE = "in another file. Bundle it into one, as `redocly bundle` does"


@dataclass(frozen=True)
class Parameter:
    name: str
    place: str
    """`path`, `query`, `header` or `cookie`."""
    style: str
    explode: bool
    schema: Json = None
    required: bool = False
    description: str = ""
    is_json: bool = False
    """Its value is sent as JSON text, whatever the style."""
    allows_reserved: bool = False


@dataclass(frozen=True)
class Body:
    content: dict[str, dict[str, Json]]
    """The schema and the encoding for each media type, starting with the one that is preferred."""
    required: bool = False
    fields: list[str] = field(default_factory=list)
    """Swagger calls a form's fields parameters, so these may be given beside the others too."""


@dataclass(frozen=True)
class Operation:
    name: str
    method: str
    path: str
    document: Document
    item: dict[str, Json]
    """What all the operations on its path share."""
    own: dict[str, Json]

    @property
    def summary(self) -> str:
        return text_of(self.own.get("summary") or self.item.get("summary"))

    @property
    def description(self) -> str:
        return text_of(self.own.get("description"))

    @cached_property
    def parameters(self) -> dict[str, Parameter]:
        """By the name that a script uses. A second of one name is `query_id` or `header_id`."""
        in_path = dict.fromkeys(TEMPLATE.findall(self.path))
        found = {("path", name): Parameter(name, "path", "simple", False) for name in in_path}
        for (place, name), declared in self._declared.items():
            is_unused = place == "path" and name not in in_path
            is_ours = place == "header" and name.lower() in _SET_BY_THE_BODY
            if place in _USUAL_STYLES and not (is_unused or is_ours):
                found[place, name] = self._parameter(place, name, declared)
        named: dict[str, Parameter] = {}
        for (place, name), parameter in found.items():
            while name in named or (name == BODY and self.body):
                name = f"{place}_{name}"
            named[name] = parameter
        return named

    @cached_property
    def body(self) -> Body | None:
        if self._is_swagger:
            return self._swagger_body()
        declared = followed(self.document, self.own.get("requestBody"))
        content = _by_preference(declared.get("content"))
        return Body(content, declared.get("required") is True) if content else None

    @cached_property
    def results(self) -> list[dict[str, dict[str, Json]]]:
        """The content of each kind of success, which is empty if that has no body."""
        responses = mapping(self.own.get("responses"))
        codes = [code for code in responses if code.startswith("2")] or {"default"} & {*responses}
        return [self._content_of(responses[code]) for code in codes]

    @property
    def security(self) -> list[list[str]] | None:
        """The sets of schemes of which any one will do. None if the document does not say."""
        declared = self.own.get("security", self.document.get("security"))
        return None if declared is None else [list(mapping(each)) for each in listed(declared)]

    @property
    def _is_swagger(self) -> bool:
        return "openapi" not in self.document

    @cached_property
    def _declared(self) -> dict[tuple[str, str], dict[str, Json]]:
        given = [*listed(self.item.get("parameters")), *listed(self.own.get("parameters"))]
        declared = (followed(self.document, each) for each in given)
        return {(str(each.get("in")), str(each.get("name"))): each for each in declared}

    def _parameter(self, place: str, name: str, declared: dict[str, Json]) -> Parameter:
        written = _swagger_style(declared) if self._is_swagger else declared
        style = str(written.get("style") or _USUAL_STYLES[place])
        media_type, media = next(iter(_by_preference(declared.get("content")).items()), ("", {}))
        return Parameter(
            name,
            place,
            style,
            explode=written.get("explode", style == "form") is True,
            schema=_as_schema(declared) if self._is_swagger else (media or declared).get("schema"),
            required=declared.get("required") is True,
            description=text_of(declared.get("description")),
            is_json=is_json(media_type),
            allows_reserved=place == "query" and declared.get("allowReserved") is True,
        )

    def _swagger_body(self) -> Body | None:
        consumes = self._media_types("consumes")
        for (place, _), declared in self._declared.items():
            if place == BODY:
                content = dict.fromkeys(consumes or [JSON], declared)
                return Body(_by_preference(content), declared.get("required") is True)
        fields = {name: it for (place, name), it in self._declared.items() if place == "formData"}
        if not fields:
            return None
        has_file = any(each.get("type") == "file" for each in fields.values())
        is_multipart = has_file or (MULTIPART in consumes and FORM not in consumes)
        required = [name for name, each in fields.items() if each.get("required") is True]
        properties = {name: _as_schema(each) for name, each in fields.items()}
        media = {
            "schema": {"properties": properties, "required": required},
            "encoding": {name: _swagger_style(each) for name, each in fields.items()},
        }
        return Body({MULTIPART if is_multipart else FORM: media}, bool(required), [*fields])

    def _content_of(self, response: Json) -> dict[str, dict[str, Json]]:
        try:
            declared = followed(self.document, response)
        except ItxError:  # The call can be made without knowing what it gives.
            return {"*/*": {}}
        if self._is_swagger and "schema" in declared:
            return _by_preference(dict.fromkeys(self._media_types("produces") or [JSON], declared))
        return _by_preference(declared.get("content"))

    def _media_types(self, key: str) -> list[str]:
        return [str(each) for each in listed(self.own.get(key, self.document.get(key)))]


def followed(document: Document, value: Json) -> dict[str, Json]:
    """What a reference leads to. The fields that stand beside it win."""
    found = mapping(value)
    for _ in range(_MAX_HOPS):
        if not isinstance(found.get("$ref"), str):
            return found
        reference = found["$ref"]
        target = referred(document, reference)
        if not isinstance(target, dict):
            why = "which it lacks" if reference.startswith("#") else _IN_ANOTHER_FILE
            raise ItxError("BAD_REQUEST", f"The document refers to {reference[:200]}, {why}.")
        if len(target) > _MAX_FIELDS:
            message = f"The document refers to {reference[:200]}, which has too many fields."
            raise ItxError("BAD_REQUEST", message)
        found = target | {key: each for key, each in found.items() if key != "$ref"}
    raise ItxError("BAD_REQUEST", f"The document's reference {reference[:200]} leads in a circle.")


def mapping(value: Json) -> dict[str, Json]:
    return value if isinstance(value, dict) else {}


def listed(value: Json) -> list[Json]:
    return value if isinstance(value, list) else []


def text_of(value: Json) -> str:
    return " ".join(value[:_MAX_TEXT_CHARS].split()) if isinstance(value, str) else ""


def essence(media_type: str) -> str:
    return media_type.partition(";")[0].strip().lower()


def is_json(media_type: str) -> bool:
    return essence(media_type).endswith(("/json", "+json"))


def is_text(media_type: str) -> bool:
    kind = essence(media_type)
    return kind.startswith("text/") or kind.endswith(("xml", "yaml", "ndjson", "jsonl"))


def _by_preference(content: Json) -> dict[str, dict[str, Json]]:
    def ranks(media_type: str) -> Iterator[bool]:
        kind = essence(media_type)
        yield from (kind != JSON, not is_json(kind), kind != MULTIPART, kind != FORM, "*" in kind)

    given = mapping(content)
    return {each: mapping(given[each]) for each in sorted(given, key=lambda it: [*ranks(it)])}


def _as_schema(declared: dict[str, Json]) -> Json:
    """A parameter of Swagger is its own schema, though `required` means another thing in it."""
    return {key: each for key, each in declared.items() if key != "required"}


def _swagger_style(declared: dict[str, Json]) -> dict[str, Json]:
    written = str(declared.get("collectionFormat"))
    return {"style": _SWAGGER_STYLES.get(written), "explode": written == "multi"}
