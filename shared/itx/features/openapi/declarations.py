"""Operations as TypeScript, in as much detail as there is room for."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import islice

from itx.api.definitions import OpenApi
from itx.contexts.capability import Declaration
from itx.contexts.contexts import Definition
from itx.features.openapi import uploads
from itx.features.openapi.api import Api
from itx.features.openapi.operations import (
    BODY,
    FORM,
    Operation,
    essence,
    is_json,
    is_text,
)
from itx.features.openapi.requests import default_of
from itx.features.openapi.security import supplied_for
from itx.platform.errors import ItxError
from itx.platform.jsontext import Json
from itx.platform.typescript import (
    Style,
    doc_comment,
    property_name,
    typescript_of,
    typescript_of_each,
)

_MAX_DESCRIBED_CHARS = 24_000
"""This is under the 30,000 characters of a result that a model sees."""
_MAX_IN_FULL = 100
_BINARY = "{ type: string; base64: string }"
_STYLES = [
    Style(depth=30, levels=levels, comment_chars=comment_chars)
    for levels, comment_chars in ((8, 2_000), (4, 200), (3, 60), (4, 0), (2, 0), (1, 0), (0, 0))
]
"""From the most detailed to the least."""


class Declarations:
    def __init__(self, definition: Definition, spec: OpenApi, api: Api) -> None:
        self._name, self._spec, self._api = definition.name, spec, api
        self._matches = api.declared.setdefault(definition.revision, {})

    def as_match(self, operation: Operation) -> Declaration:
        """A search gives ten of these, so each is short."""
        if operation.name not in self._matches:
            self._matches[operation.name] = self._declare(operation, 1_500, 400, 200)
        return self._matches[operation.name]

    def described(self, operations: list[Operation], base: str) -> list[Declaration]:
        """The more operations there are, the shorter each declaration is."""
        if not operations:
            return [self._overview(base, " This document has no operations to call.")]
        if len(operations) == 1:
            return [self._declare(operations[0], 12_000, 8_000, 2_000), self._overview(base)]
        room = _MAX_DESCRIBED_CHARS // len(operations)
        for declare in (lambda it: self._declare(it, room, room // 2, 500), self.as_match):
            if len(operations) <= _MAX_IN_FULL:
                found = list(_while_there_is_room(map(declare, operations)))
                if len(found) == len(operations):
                    return [self._overview(base), *found]
        shown = list(_while_there_is_room(map(self._without_types, operations)))
        advice = (
            f" Here are {len(shown):,} of {len(operations):,}, without their types. "
            f'ctx.search("words") finds one by what it does, and ctx.describe("{self._name}.NAME") '
            "gives the types of one, or of those whose names start so."
        )
        return [self._overview(base, advice), *shown]

    def _without_types(self, operation: Operation) -> Declaration:
        summary = operation.summary[:100]
        return Declaration(path=self._path(operation), summary=summary, signature="(…)")

    def _overview(self, base: str, advice: str = "") -> Declaration:
        return Declaration(
            path=[self._name, "OPERATION"],
            summary=f"Every operation calls {base}, and takes these options. With `full` it gives "
            f"{{ status, headers, body }}. {uploads.DECLARATION}{advice}",
            signature="(args, options?: { full?: boolean; accept?: string; contentType?: string })",
        )

    def _declare(
        self, operation: Operation, argument_chars: int, result_chars: int, prose_chars: int
    ) -> Declaration:
        said = dict.fromkeys(filter(None, (operation.summary.rstrip("."), operation.description)))
        prose = ". ".join(said)
        prose = prose if len(prose) <= prose_chars else f"{prose[:prose_chars]}…"
        old = "Deprecated. " if operation.own.get("deprecated") is True else ""
        summary = f"{operation.method} {operation.path[:300]} {old}{prose}".strip()
        try:
            arguments = _fitted(lambda it: self._arguments(operation, it), argument_chars)
            result = _fitted(lambda it: _result(operation, it), result_chars)
        except ItxError as error:
            summary += f" It cannot be called. {error.message}"
            arguments, result = "", "never"
        signature = f"({'args: object' if arguments is None else arguments})"
        signature += f": Promise<{result or 'unknown'}>"
        return Declaration(path=self._path(operation), summary=summary, signature=signature)

    def _arguments(self, operation: Operation, style: Style) -> str:
        supplied = supplied_for(self._spec, self._api, operation)
        style = replace(style, without="readOnly")
        members: list[tuple[str, bool, str, str]] = []
        first = islice(operation.parameters.items(), 500)
        offered = {key: it for key, it in first if not supplied.has(it.place, it.name)}
        schemas = [
            {"type": "string"} if it.schema is None else it.schema for it in offered.values()
        ]
        written_types = typescript_of_each(schemas, operation.document, style)
        for (key, each), written in zip(offered.items(), written_types, strict=True):
            is_needed = each.required and default_of(operation, each) is None
            members.append((key, is_needed or each.place == "path", written, each.description))
        if body := operation.body:
            media_type, media = next(iter(body.content.items()))
            types = ", ".join(body.content)
            comment = "" if len(body.content) == 1 else f"As {types}: the first, or `contentType`."
            written = _sent(operation, media_type, media.get("schema"), style)
            members.append((BODY, body.required, written, comment))
        fields = "; ".join(
            f"{doc_comment(comment[: style.comment_chars])} {property_name(key)}"
            f"{'' if is_needed else '?'}: {written}".lstrip()
            for key, is_needed, written, comment in members
        )
        is_optional = not any(is_needed for _, is_needed, _, _ in members)
        return f"args{'?' * is_optional}: {{ {fields} }}" if members else ""

    def _path(self, operation: Operation) -> list[str]:
        return [self._name, *operation.name.split(".")]


def _sent(operation: Operation, media_type: str, schema: Json, style: Style) -> str:
    kind = essence(media_type)
    if is_json(kind) or kind == FORM:
        return typescript_of(schema, operation.document, style)
    if kind.startswith("multipart/") or (kind == "*/*" and schema):
        return typescript_of(schema, operation.document, replace(style, binary=uploads.TYPE))
    return "string" if is_text(kind) else uploads.TYPE


def _result(operation: Operation, style: Style) -> str:
    style = replace(style, without="writeOnly")
    types = []
    for content in operation.results[:10]:
        media_type, media = next(iter(content.items()), ("", {}))
        if is_json(media_type) or "*/*" in media_type:
            types.append(typescript_of(media.get("schema"), operation.document, style))
        elif content:
            types.append("string" if is_text(media_type) else _BINARY)
        else:  # Many a document leaves out a body that its server does send.
            types.append("null" if len(operation.results) > 1 else "unknown")
    return " | ".join(dict.fromkeys(types))


def _fitted(write: Callable[[Style], str], max_chars: int) -> str | None:
    if len(write(_STYLES[-1])) > max_chars:
        return None
    return next((text for text in map(write, _STYLES) if len(text) <= max_chars), None)


def _while_there_is_room(declarations: Iterator[Declaration]) -> Iterator[Declaration]:
    room = _MAX_DESCRIBED_CHARS
    for each in declarations:
        if (room := room - _size(each)) < 0:
            return
        yield each


def _size(declaration: Declaration) -> int:
    return len(" ".join([*declaration.path, declaration.summary, declaration.signature])) + 20
