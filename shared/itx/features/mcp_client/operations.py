"""Requests through the SDK's client, as plain JSON, over HTTP and over stdio alike."""

import logging
from collections.abc import Awaitable, Callable
from importlib.metadata import version
from typing import Literal

from mcp import Client, MCPError, types
from mcp.client import ClientSession, MCPMessage, SendNext, Transport
from mcp.types.version import MODERN_PROTOCOL_VERSIONS
from pydantic import BaseModel, Field, ValidationError

from itx.features.mcp_client.tools import Tool
from itx.platform.errors import ItxError
from itx.platform.jsontext import Json

Elicit = Callable[[dict[str, Json]], Awaitable[dict[str, Json]]]
"""It answers a request for input that a server makes while a call is open, as before 2026."""

_MAX_PAGES = 1_000
_MAX_ITEMS = 5_000

_ITX = types.Implementation(name="itx", version=version("itx-agents"))

# The SDK logs what a server sent when it cannot read it, and logs must carry ids only.
logging.getLogger("mcp.client").setLevel(logging.CRITICAL)


def client_of(transport: Transport, elicit: Elicit, *, handshake: bool) -> Client:
    """With `handshake` it speaks the protocol as it was before 2026, which has sessions."""

    async def on_elicitation(context: object, params: BaseModel) -> types.ElicitResult:
        return types.ElicitResult.model_validate(await elicit(_as_json(params)))

    # Checking a result against its schema would only discard the answer to a write.
    return Client(
        transport,
        mode="legacy" if handshake else "auto",
        client_info=_ITX,
        cache=None,
        validate_tool_results=False,
        elicitation_callback=on_elicitation,
        middleware=[_repair_schemas, _stop_for_input],
    )


def refuses_handshake(error: BaseException) -> bool:
    """Whether a server has said that it speaks only the protocol of 2026 or later."""
    codes = (types.UNSUPPORTED_PROTOCOL_VERSION, types.METHOD_NOT_FOUND)
    return isinstance(cause := first_cause(error), MCPError) and cause.code in codes


def first_cause(error: BaseException) -> BaseException:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return error


async def list_tools(client: Client) -> list[Tool]:
    return [Tool.parse(each) for each in await _listed(client.list_tools, "tools", "name")]


async def perform(client: Client, method: str, params: dict[str, Json]) -> dict[str, Json]:
    """The result may be one that asks for input. All the pages of a list come as `items`."""
    if method == "resources/list":
        return {"items": await _listed(client.list_resources, "resources", "uri")}
    if method == "resources/templates/list":
        page = client.list_resource_templates
        return {"items": await _listed(page, "resourceTemplates", "uriTemplate")}
    state, responses = params.get("requestState"), params.get("inputResponses")
    answers: types.InputResponses | None = responses and {
        key: types.ElicitResult.model_validate(each) for key, each in responses.items()
    }
    try:
        if method == "resources/read":
            uri = params["uri"]
            return _as_json(
                await client.read_resource(uri, input_responses=answers, request_state=state)
            )
        result = await client.call_tool(
            params["name"], params["arguments"], input_responses=answers, request_state=state
        )
    except _InputRequired as required:
        return _as_json(required.result)
    return _as_json(result)


async def _listed(page: Callable[..., Awaitable[BaseModel]], field: str, key: str) -> list[Json]:
    """Some servers give their last page the cursor that asked for it, and so a repeat ends it."""
    items: dict[str, Json] = {}
    cursor: str | None = None
    seen: set[str] = set()
    for _ in range(_MAX_PAGES):
        try:
            result = _as_json(await page(cursor=cursor))
        except MCPError as error:
            if error.code == types.METHOD_NOT_FOUND and cursor is None:
                return []  # A server need not have tools, resources or templates.
            raise
        items |= {each[key]: each for each in result[field]}
        if len(items) > _MAX_ITEMS:
            break
        if not (cursor := result.get("nextCursor")) or cursor in seen:
            return list(items.values())
        seen.add(cursor)
    raise ItxError(
        "LIMIT_EXCEEDED",
        f"The server's list of {field} is over the limit of {_MAX_ITEMS:,} items or "
        f"{_MAX_PAGES:,} pages.",
    )


def _as_json(model: BaseModel) -> dict[str, Json]:
    return model.model_dump(mode="json", by_alias=True, exclude_none=True)


class _InputRequired(Exception):
    def __init__(self, result: types.InputRequiredResult) -> None:
        self.result = result


async def _stop_for_input(
    message: MCPMessage[ClientSession], call_next: SendNext
) -> dict[str, Json]:
    """The SDK would wait for the answers in this process, but the script can park instead."""
    result = await call_next(message)
    if result.get("resultType") == "input_required":
        raise _InputRequired(types.InputRequiredResult.model_validate(result))
    return result


class _ObjectSchema(BaseModel, strict=True):
    """The part of a schema that the protocol lays down."""

    type: Literal["object"]
    dialect: str | None = Field(None, alias="$schema")
    properties: dict[str, dict[str, Json] | bool] | None = None
    required: list[str] | None = None


async def _repair_schemas(
    message: MCPMessage[ClientSession], call_next: SendNext
) -> dict[str, Json]:
    """The SDK refuses the whole list of tools if one schema is wrong, so this runs before it.

    itx only shows these schemas to a model. It checks neither arguments nor results against them.
    """
    result = await call_next(message)
    if message.method != "tools/list" or not isinstance(result.get("tools"), list):
        return result
    any_output = message.context.protocol_version in MODERN_PROTOCOL_VERSIONS
    return {**result, "tools": [_repaired(tool, any_output) for tool in result["tools"]]}


def _repaired(tool: Json, any_output: bool) -> Json:
    """`any_output` is true from the protocol of 2026 on, in which a result need be no object."""
    if not isinstance(tool, dict):
        return tool
    given, output = tool.get("inputSchema"), tool.get("outputSchema")
    arguments = {**(given if isinstance(given, dict) else {}), "type": "object"}
    repaired = {**tool, "inputSchema": arguments if _is_valid(arguments) else {"type": "object"}}
    if not (_is_valid(output) or (any_output and isinstance(output, dict))):
        repaired.pop("outputSchema", None)
    return repaired


def _is_valid(schema: Json) -> bool:
    try:
        _ObjectSchema.model_validate(schema)
    except ValidationError:
        return False
    return True
