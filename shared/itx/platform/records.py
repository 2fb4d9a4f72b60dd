"""The base of every typed value that is stored or crosses a boundary."""

from collections.abc import Collection
from functools import cache
from typing import TYPE_CHECKING, Annotated, Any, Self

from pydantic import (
    BaseModel,
    ConfigDict,
    GetCoreSchemaHandler,
    GetPydanticSchema,
    TypeAdapter,
    ValidationError,
    model_validator,
)
from pydantic.alias_generators import to_camel

from itx.platform.errors import ItxError
from itx.platform.jsontext import Json, dump_json

if TYPE_CHECKING:
    from pydantic_core import CoreSchema

_COLLECTIONS = ("list", "tuple", "set", "frozenset", "dict")
_NOT_SCHEMAS = ("default", "metadata", "serialization")
_MAX_FIELDS = 200


def _failing_fast(source: Any, handler: GetCoreSchemaHandler) -> "CoreSchema":
    """Have each list and dict stop at its first wrong item. An error takes over a kilobyte."""
    schema = handler(source)
    nodes: list[Any] = [handler.resolve_ref_schema(schema)]
    while nodes:
        node = nodes.pop()
        if isinstance(node, list | tuple):
            nodes += node
        elif isinstance(node, dict):
            if node.get("type") in _COLLECTIONS:
                node["fail_fast"] = True
            is_schema = isinstance(node.get("type"), str)
            nodes += (it for key, it in node.items() if not (is_schema and key in _NOT_SCHEMAS))
    return schema


def adapter_of(hint: Any) -> TypeAdapter[Any]:
    """A validator for a value from outside that is not a Record."""
    return TypeAdapter(Annotated[hint, GetPydanticSchema(_failing_fast)])


class Record(BaseModel):
    """A frozen value, snake_case in Python and camelCase in JSON. Unknown fields are ignored."""

    model_config = ConfigDict(
        frozen=True,
        alias_generator=cache(to_camel),
        validate_by_name=True,
        serialize_by_alias=True,
        # A cold start pays only for the schemas that it uses.
        defer_build=True,
    )

    @classmethod
    def __get_pydantic_core_schema__(
        cls, source: Any, handler: GetCoreSchemaHandler
    ) -> "CoreSchema":
        return _failing_fast(source, handler)

    def to_json(self) -> dict[str, Json]:
        return self.model_dump(mode="json")

    def to_text(self) -> str:
        return dump_json(self.to_json())

    def replace(self, **changes: Any) -> Self:
        return self.model_copy(update=changes)

    @classmethod
    def parse(cls, value: Json) -> Self:
        """Validate a value from outside, or raise BAD_REQUEST naming each wrong field."""
        try:
            return cls.model_validate(value)
        except ValidationError as error:
            raise bad_request(error) from None


class Input(Record):
    """What a person or a script sends: a misspelt field is an error, not ignored."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _has_few_fields(cls, given: Json) -> Json:
        """Each unknown field would get an error of its own."""
        if isinstance(given, dict) and len(given) > _MAX_FIELDS:
            raise ValueError(f"an object with {len(given):,} fields, most of which are unknown")
        return given

    def keeping(self, old: Record | None, *alternatives: Collection[str]) -> Self:
        """A copy in which each field that was left out is taken from `old`. A null is kept.

        alternatives: groups of fields of which only one may be set. Giving one drops the others.
        """
        if old is None:
            return self
        given = {name for name in self.model_fields_set if getattr(self, name) is not None}
        dropped = {name for group in alternatives if given.intersection(group) for name in group}
        kept = {}
        for name in (type(self).model_fields.keys() & type(old).model_fields.keys()) - dropped:
            own, was = getattr(self, name), getattr(old, name)
            if name not in self.model_fields_set:
                kept[name] = was
            elif isinstance(own, Input):
                kept[name] = own.keeping(was)
        return self.replace(**kept)

    def requiring(self, *names: str) -> Self:
        """Refuse a change that lacks fields which only an existing thing could have supplied."""
        if missing := [to_camel(name) for name in names if name not in self.model_fields_set]:
            raise ItxError(
                "BAD_REQUEST", f"{', '.join(missing)}: required, since there is none to keep."
            )
        return self


def bad_request(error: ValidationError, prefix: str = "") -> ItxError:
    problems = [
        {
            "field": ".".join(str(part)[:100] for part in problem["loc"]),
            "problem": _PLAIN_WORDS.get(problem["type"])
            or problem["msg"].removeprefix("Value error, "),
        }
        for problem in error.errors()[:10]
    ]
    text = "; ".join(": ".join(filter(None, problem.values())) for problem in problems)
    return ItxError("BAD_REQUEST", f"{prefix}{text.rstrip('.')}.", {"problems": problems})


_PLAIN_WORDS = {
    "missing": "required",
    "extra_forbidden": "unknown field",
    "model_type": "should be an object",
}
