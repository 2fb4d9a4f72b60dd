"""The JSON Schema of a set-up's files, made from the records that read them."""

import json

from pydantic.json_schema import models_json_schema

from itx.apply.sections import FROM_FILES, SECRETS, Format, Section
from itx.platform.ids import NAME
from itx.platform.jsontext import Json

_OWN_SECRET = {
    "description": "A key of which each person has their own value.",
    "type": "object",
    "properties": {"key": {"type": "string"}, "per": {"const": "person"}},
    "required": ["key", "per"],
    "additionalProperties": False,
}
_VARIABLE = {"type": "string", "pattern": r"\$\{", "description": "Holds a ${VARIABLE}."}


def schema_text(format: Format) -> str:
    _, schema = models_json_schema(
        [(each.entry, "validation") for each in format.sections.values()]
    )
    definitions = _for_files(schema["$defs"])
    name = {
        "description": "Set-ups of different names never prune each other's things.",
        "type": "string",
        "pattern": NAME.pattern,
    }
    properties = {
        "name": _for_files(name),
        "later": {
            "description": "Capabilities and calls that rules and presets name before they exist.",
            "type": "array",
            "items": {"type": "string"},
        },
    }
    for key, section in format.sections.items():
        entry = _entry(section, definitions.pop(section.entry.__name__))
        if section is SECRETS:
            entry = {"anyOf": [{"type": "string"}, entry, _OWN_SECRET]}
        shape = entry if section.kind.is_single else {"type": "array", "items": entry}
        properties[key] = {**shape, "description": section.summary}
    whole = {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": "A set-up for itx apply",
        "type": "object",
        "properties": properties,
        "patternProperties": {"^x-": {"description": "Not read: a place for YAML anchors."}},
        "additionalProperties": False,
        "$defs": {**definitions, "Variable": _VARIABLE},
    }
    return json.dumps(whole, indent=2)


def _entry(section: Section, schema: Json) -> Json:
    def path_for(field: str) -> Json:
        name = field.removesuffix("File")
        kinds = " or ".join(FROM_FILES[name])
        return {"type": "string", "description": f"In place of {name}: the path of a {kinds} file."}

    own = schema["properties"]
    return {**schema, "properties": {f: own.get(f) or path_for(f) for f in section.fields}}


def _for_files(schema: Json) -> Json:
    """Drop pydantic's titles, and let a variable stand for any value that has a form."""
    if isinstance(schema, list):
        return [_for_files(each) for each in schema]
    if not isinstance(schema, dict):
        return schema
    schema = {key: _for_files(value) for key, value in schema.items() if key != "title"}
    if "pattern" in schema or "enum" in schema or schema.get("type") in ("integer", "boolean"):
        notes = {key: schema.pop(key) for key in ("description", "default") if key in schema}
        return {**notes, "anyOf": [schema, {"$ref": "#/$defs/Variable"}]}
    return schema
