"""The OpenAPI document, derived from the procedures."""

from collections.abc import Collection

from pydantic.json_schema import models_json_schema

from itx.api.downloads import BYTES, Download
from itx.api.procedure import Procedure
from itx.platform.jsontext import Json
from itx.platform.records import Record

_REFERENCE = "#/components/schemas/{model}"
_FILE: Json = {"description": "The bytes.", "content": {BYTES: {}}}


class Problem(Record):
    code: str
    message: str
    details: Json = None


class ErrorAnswer(Record):
    error: Problem


def route_of(procedure: Procedure) -> str:
    base = "/v1" if procedure.access in ("admin", "anyone") else "/v1/projects/{project}"
    return base + procedure.path


def openapi_document(procedures: Collection[Procedure], url: str) -> dict[str, Json]:
    references, schemas = models_json_schema(
        [
            *((each.input_type, "validation") for each in procedures),
            *(
                (each.output_type, "serialization")
                for each in procedures
                if each.output_type is not Download
            ),
            (ErrorAnswer, "serialization"),
        ],
        ref_template=_REFERENCE,
    )
    paths: dict[str, dict[str, Json]] = {}
    for each in procedures:
        name = references[each.input_type, "validation"]["$ref"].rpartition("/")[2]
        paths.setdefault(route_of(each), {})[each.method.lower()] = {
            "operationId": each.name,
            "summary": each.summary,
            "tags": [each.name.partition(".")[0]],
            **_request(each, schemas["$defs"][name]),
            "responses": {
                str(each.status): _FILE
                if each.output_type is Download
                else _body("Done.", references[each.output_type, "serialization"]),
                "default": _body("An error.", references[ErrorAnswer, "serialization"]),
            },
        }
    return {
        "openapi": "3.1.0",
        "info": {"title": "itx", "version": "1"},
        "servers": [{"url": url}],
        "security": [{"token": []}],
        "paths": paths,
        "components": {
            "schemas": schemas["$defs"],
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
        },
    }


def _request(procedure: Procedure, schema: dict[str, Json]) -> dict[str, Json]:
    """Split a procedure's arguments between the path, the query and the body."""
    route, required = route_of(procedure), schema.get("required", [])
    has_body = procedure.method in ("POST", "PUT", "PATCH")
    parameters, fields = [], {}
    for name, field in {"project": {"type": "string"}, **schema["properties"]}.items():
        if f"{{{name}}}" in route:
            parameters.append({"name": name, "in": "path", "required": True, "schema": field})
        elif name == "project":
            continue
        elif has_body and name != "wait":
            fields[name] = field
        else:
            parameters.append(
                {"name": name, "in": "query", "required": name in required, "schema": field}
            )
    if procedure.method == "POST":
        parameters.append({"name": "Idempotency-Key", "in": "header", "schema": {"type": "string"}})
    if not fields:
        return {"parameters": parameters}
    body = {
        **schema,
        "properties": fields,
        "required": [name for name in required if name in fields],
    }
    return {"parameters": parameters, "requestBody": _body("The arguments.", body)}


def _body(description: str, schema: Json) -> dict[str, Json]:
    return {"description": description, "content": {"application/json": {"schema": schema}}}
