"""The checker of JSON Schemas, for the functions that take a schema or read a reply by one."""

from itx.agents.reply_schema import ReplySchema
from itx.platform.jsontext import Json


def reply_schema(schema: dict[str, Json]) -> ReplySchema:
    from itx.agents.json_schema import Schema

    return Schema(schema)
