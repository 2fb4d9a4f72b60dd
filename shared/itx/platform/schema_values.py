"""Fitting a script's values to the JSON Schema that an outside service gives for them."""

from collections.abc import Iterable

from itx.platform.jsontext import Json, long_integer
from itx.platform.pointers import referred

_Schema = dict[str, Json]


def with_integers(arguments: Json, schema: Json, root: Json = None) -> Json:
    """A long id reaches a script as text, and goes back as the number that a schema asks for.

    root: the document that its references point into, if that is not the schema itself.
    """

    def convert(value: Json, given: Iterable[Json]) -> Json:
        schemas = alternatives(given, root or schema)
        if isinstance(value, dict):
            return {
                key: convert(item, (of_field(each, key) for each in schemas))
                for key, item in value.items()
            }
        if isinstance(value, list):
            return [convert(item, (each.get("items") for each in schemas)) for item in value]
        types = [name for each in schemas for name in _as_list(each.get("type"))]
        wants_number = ("integer" in types or "number" in types) and "string" not in types
        return (wants_number and long_integer(value)) or value

    return convert(arguments, [schema])


def alternatives(given: Iterable[Json], root: Json) -> list[_Schema]:
    """The schemas, and those that they refer to or combine. References may form a cycle."""
    found: dict[int, _Schema] = {}
    waiting = list(given)
    while waiting:
        schema = waiting.pop()
        if isinstance(schema, dict) and id(schema) not in found:
            found[id(schema)] = schema
            waiting.append(referred(root, schema.get("$ref")))
            for keyword in ("anyOf", "oneOf", "allOf"):
                waiting += _as_list(schema.get(keyword))
    return list(found.values())


def of_field(schema: _Schema, key: str) -> Json:
    properties = schema.get("properties")
    is_declared = isinstance(properties, dict) and key in properties
    return schema["properties"][key] if is_declared else schema.get("additionalProperties")


def _as_list(value: Json) -> list[Json]:
    return value if isinstance(value, list) else [value]
