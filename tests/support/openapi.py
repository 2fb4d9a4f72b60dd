"""Small OpenAPI documents, and defining them."""

from tests.support.defining import DEFINE

TEXT, INTEGER = {"type": "string"}, {"type": "integer"}
BEARER = {"Authorization": 'Bearer getSecret("KEY")'}


def document(paths, server=None, **fields):
    servers = {"servers": [{"url": server}]} if server else {}
    info = {"title": "Shop", "version": "1"}
    return {"openapi": "3.1.0", "info": info, **servers, "paths": paths, **fields}


def parameter(name, place="query", schema=TEXT, **fields):
    return {"name": name, "in": place, "schema": schema, **fields}


def content(schema, media_type="application/json", **fields):
    return {"content": {media_type: {"schema": schema, **fields}}}


def shop(server=None, **fields):
    order = {"$ref": "#/components/schemas/Order"}
    properties = {
        "id": {**INTEGER, "readOnly": True},
        "cents": {**INTEGER, "description": "The total."},
        "customer": INTEGER,
        "replaces": order,
    }
    paths = {
        "/orders": {
            "get": {"operationId": "orders/list", "parameters": [parameter("source")]},
            "post": {
                "operationId": "createOrder",
                "summary": "Place an order",
                "requestBody": {"required": True, **content(order)},
                "responses": {"201": content(order)},
            },
        },
        "/orders/{id}": {
            "parameters": [parameter("id", "path", required=True)],
            "get": {"operationId": "getOrder", "parameters": [parameter("X-Trace", "header")]},
            "delete": {"summary": "Cancel a purchase"},
        },
    }
    schemas = {"Order": {"properties": properties, "required": ["cents"]}}
    components = {"schemas": schemas, **fields.pop("components", {})}
    return document(paths, server, components=components, **fields)


def define(world, name="shop", agent=None, **openapi):
    return world.result(DEFINE, vars={"name": name, "openapi": openapi}, agent=agent)


def put(world, name="shop", **openapi):
    """As an operator does, with no script."""
    return world.http("PUT", f"/caps/{name}", {"openapi": openapi})


def store_key(world, *hosts, key="KEY", value="s3cr3t-value-123", **fields):
    world.ok("PUT", f"/secrets/{key}", {"value": value, "hosts": [*hosts], **fields})
