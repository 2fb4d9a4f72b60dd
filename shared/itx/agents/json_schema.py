"""Reading a model's reply as JSON that fits a schema.

The schema comes from a script or a sender, and is used outside the sandbox. So it can fetch
nothing, its patterns run in linear time, and the references that it may follow are counted.
"""

from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import count, islice
from typing import Any

import jsonschema
from jsonschema.validators import extend
from pydantic_core import SchemaError, SchemaValidator, core_schema
from referencing import Registry
from referencing.exceptions import Unresolvable
from referencing.jsonschema import DRAFT202012

from itx.agents.reply_markdown import after_leading_thoughts, split_reply
from itx.agents.reply_schema import Mismatch
from itx.platform.errors import ItxError
from itx.platform.jsontext import Json, dump_json, parse_json
from itx.platform.texts import clip, packaged_text

_MAX_SCHEMA_CHARS = 50_000
_MAX_REFERENCES_FOLLOWED = 50_000
_REFERENCES = ("$ref", "$dynamicRef", "$recursiveRef")


class Schema:
    def __init__(self, schema: dict[str, Json]) -> None:

        text = dump_json(schema)
        if len(text) > _MAX_SCHEMA_CHARS:
            raise ItxError(
                "TOO_LARGE", f"The schema is over the limit of {_MAX_SCHEMA_CHARS:,} characters."
            )
        self.instructions = packaged_text("itx.agents", "prompts/json_only.txt").format(text)
        self._draft: Any = jsonschema.Draft202012Validator
        if isinstance(schema.get("$schema"), str):
            self._draft = jsonschema.validators.validator_for(schema, self._draft)
        try:
            self._draft.check_schema(schema)
        except jsonschema.SchemaError as error:
            raise _unusable(f"at {error.json_path}, {clip(error.message, 300)}") from None
        self._schema = _checked_copy(schema)
        _check_references(self._schema)
        self._problems(None)  # This finds references that go round in a circle at the top.

    def read(self, reply: str) -> Json | Mismatch:
        """Models wrap JSON in fences, prose and reasoning, so each likely part is tried."""
        mismatch = None
        for text in _candidates(reply):
            try:
                value = parse_json(text)
            except ItxError:
                continue
            problems = self._problems(value)
            if not problems:
                return value
            mismatch = mismatch or Mismatch(problems)
        return mismatch or Mismatch(["The reply is not valid JSON."])

    def _problems(self, value: Json) -> list[str]:

        followed = count()
        keywords = {
            name: _counted(follow, followed)
            for name, follow in self._draft.VALIDATORS.items()
            if name in _REFERENCES
        }
        kind = extend(self._draft, {**keywords, "pattern": _pattern})  # type: ignore[no-untyped-call]
        try:
            errors = islice(kind(self._schema, registry=Registry()).iter_errors(value), 5)
            return [f"At {error.json_path}: {clip(error.message, 300)}." for error in errors]
        except Unresolvable:
            raise _unusable("a $ref points at nothing") from None
        except RecursionError:
            raise _unusable("its references go round in a circle") from None


def _candidates(reply: str) -> Iterator[str]:
    yield after_leading_thoughts(reply)
    parts = split_reply(reply)
    yield from (fence.code for fence in parts.fences[:5])
    visible = parts.written
    for opening, closing in ("{}", "[]"):
        with suppress(ValueError):
            yield visible[visible.index(opening) : visible.rindex(closing) + 1]


def _checked_copy(node: Json) -> Json:
    """A copy without `$schema`, at which jsonschema would go back to its own keywords."""
    if isinstance(node, list):
        return [_checked_copy(each) for each in node]
    if not isinstance(node, dict):
        return node
    for name in _REFERENCES:
        if isinstance(node.get(name), str) and not node[name].startswith("#"):
            raise _unusable(f"{name} may point only within the schema, as in #/$defs/item")
    if "patternProperties" in node:
        raise _unusable("use propertyNames and additionalProperties in place of patternProperties")
    if isinstance(node.get("pattern"), str):
        _matcher(node["pattern"])
    return {
        key: _checked_copy(value)
        for key, value in node.items()
        if not (key == "$schema" and isinstance(value, str))
    }


def _check_references(schema: Json) -> None:
    """A reference is otherwise followed only once a reply has the field that it describes."""
    root = DRAFT202012.create_resource(schema)
    resolver, resources = Registry().resolver_with_root(root), [root]
    while resources:
        resource = resources.pop()
        # Below an `$id` of its own, a reference is relative to that.
        resources += [each for each in resource.subresources() if _is_in_scope(each.contents)]
        if isinstance(resource.contents, dict) and "$ref" in resource.contents:
            try:
                resolver.lookup(resource.contents["$ref"])
            except Unresolvable:
                raise _unusable("a $ref points at nothing") from None


def _is_in_scope(node: Json) -> bool:
    return isinstance(node, dict) and "$id" not in node


def _matcher(pattern: str) -> SchemaValidator:
    try:
        return SchemaValidator(core_schema.str_schema(pattern=pattern, regex_engine="rust-regex"))
    except SchemaError:
        raise _unusable(
            f"the pattern {pattern[:100]!r} is too large, or has a look-around or a back-reference"
        ) from None


def _pattern(_validator: object, pattern: str, value: Json, _schema: Json) -> Iterator[Exception]:

    if isinstance(value, str) and not _matcher(pattern).isinstance_python(value):
        yield jsonschema.ValidationError(f"{value!r} does not match {pattern!r}")


def _counted(follow: Callable[..., Json], followed: Iterator[int]) -> Callable[..., Json]:
    def keyword(*arguments: object) -> Json:
        if next(followed) > _MAX_REFERENCES_FOLLOWED:
            raise _unusable(f"checking it follows over {_MAX_REFERENCES_FOLLOWED:,} references")
        return follow(*arguments)

    return keyword


def _unusable(why: str) -> ItxError:
    return ItxError("BAD_REQUEST", f"The schema cannot be used: {why}.")
