"""One session with a server: connect, do one thing, and close whatever happens."""

import json
import logging
import threading
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from importlib.metadata import version
from typing import Literal, TypeVar

import anyio
import httpx2
from mcp import Client, types
from mcp.client import ClientSession, MCPMessage, SendNext
from mcp.client.streamable_http import streamable_http_client
from mcp.types.version import MODERN_PROTOCOL_VERSIONS
from pydantic import BaseModel, Field, ValidationError

from itx.features.mcp_client.failures import SessionFailure
from itx.features.mcp_client.remote import Remote
from itx.features.mcp_client.tools import Tool
from itx.features.mcp_client.transport import Bearer, EgressTransport, Exchange
from itx.platform.errors import ItxError
from itx.platform.jsontext import Json, dump_json, parse_json
from itx.platform.texts import clip

T = TypeVar("T")

LISTING_SECONDS = 20
"""`describe` must answer within API Gateway's 30 s."""
CALL_SECONDS = 90
_NOTIFICATION_SECONDS = 5
"""This also bounds the closing of the session."""
_WATCH_SECONDS = 0.1
_MAX_PAGES = 1_000
_MAX_TOOLS = 5_000
_MAX_MESSAGE_CHARS = 2_000
_MAX_EXACT_INTEGER = 2**53

_ITX = types.Implementation(name="itx", version=version("itx-agents"))

# The SDK logs what a server sent when it cannot read it, and logs must carry ids only.
logging.getLogger("mcp.client").setLevel(logging.CRITICAL)


def list_tools(remote: Remote) -> list[Tool]:
    async def pages(client: Client) -> list[Tool]:
        tools: list[Tool] = []
        cursor: str | None = None
        seen: set[str] = set()
        for _ in range(_MAX_PAGES):
            page = await client.list_tools(cursor=cursor)
            tools += [
                Tool.parse(each.model_dump(by_alias=True, mode="json")) for each in page.tools
            ]
            if len(tools) > _MAX_TOOLS:
                break
            if not (cursor := page.next_cursor):
                return tools
            if cursor in seen:
                why = f"The tool list of {remote.name} never ends: the server repeats a cursor."
                raise ItxError("UPSTREAM", why)
            seen.add(cursor)
        raise ItxError(
            "LIMIT_EXCEEDED",
            f"The tool list of {remote.name} is over the limit of {_MAX_TOOLS:,} tools or "
            f"{_MAX_PAGES:,} pages.",
        )

    # Other calls may be waiting for this list, so no one caller can abandon it.
    return _Session(remote, LISTING_SECONDS, threading.Event()).run(pages)


def call_tool(
    remote: Remote, tool: Tool, arguments: dict[str, Json], abandoned: threading.Event
) -> Json:
    session = _Session(remote, CALL_SECONDS, abandoned)

    async def call(client: Client) -> types.CallToolResult:
        session.calling = tool
        return await client.call_tool(tool.name, arguments)

    return _value_of(session.run(call), remote.name, tool.name)


class _Session:
    def __init__(self, remote: Remote, seconds: float, abandoned: threading.Event) -> None:
        egress, requester = remote.egress, remote.requester
        self._remote = remote
        self._seconds = seconds
        self._abandoned = abandoned
        self._to_server = _ServerTransport(
            egress, requester, seconds, remote.spec.headers or {}, url=remote.spec.url
        )
        self.calling: Tool | None = None

    def run(self, work: Callable[[Client], Awaitable[T]]) -> T:
        results: list[T] = []

        async def keep_result(client: Client) -> None:
            results.append(await work(client))

        bearer = Bearer(self._remote.access) if self._remote.access else None
        try:
            anyio.run(self._watched, bearer.auth if bearer else None, keep_result)
        except Exception as error:
            if not results:  # Otherwise only the closing failed, and the result stands.
                sent = self._to_server.last, bearer.failure if bearer else None
                raise SessionFailure(self._remote, *sent, self.calling).explain(error) from None
        if not results:
            raise ItxError("CANCELLED", "The call was cancelled.")
        return results[0]

    async def _watched(
        self, auth: httpx2.Auth | None, work: Callable[[Client], Awaitable[None]]
    ) -> None:
        async def cancel_once_abandoned() -> None:
            while not self._abandoned.is_set():
                await anyio.sleep(_WATCH_SECONDS)
            tasks.cancel_scope.cancel()

        async with anyio.create_task_group() as tasks:
            tasks.start_soon(cancel_once_abandoned)
            with anyio.fail_after(self._seconds):
                await self._connected(auth, work)
            tasks.cancel_scope.cancel()

    async def _connected(
        self, auth: httpx2.Auth | None, work: Callable[[Client], Awaitable[None]]
    ) -> None:
        async with httpx2.AsyncClient(
            transport=self._to_server, auth=auth, trust_env=False
        ) as http:
            streams = streamable_http_client(
                self._remote.spec.url,
                http_client=http,
                max_sse_event_size=None,  # Egress limits the whole body.
                keep_open_on_network_error=True,
            )
            # Checking a result against its schema would only discard the answer to a write.
            async with Client(
                streams,
                client_info=_ITX,
                cache=None,
                validate_tool_results=False,
                middleware=[_repair_schemas],
            ) as client:
                await work(client)


@dataclass(kw_only=True)
class _ServerTransport(EgressTransport):
    """`last` follows the session's own requests, and not the traffic beside them."""

    url: str

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        # The SDK would follow a redirect from http to https, to a port that no rule has judged.
        if request.url.scheme != httpx2.URL(self.url).scheme:
            raise httpx2.UnsupportedProtocol("The redirect was not followed.")
        if request.method == "GET" and "last-event-id" not in request.headers:
            return httpx2.Response(405)  # So short a session needs no stream of notifications.
        if request.method == "GET":  # It resumes an answer whose stream broke off.
            return await self.send(request, Exchange(), self.seconds)
        if (
            request.method == "POST"
            and {"id", "method"} <= json.loads(await request.aread()).keys()
        ):
            return await super().handle_async_request(request)
        return await self.send(request, Exchange(), _NOTIFICATION_SECONDS)


def _value_of(result: types.CallToolResult, server: str, tool: str) -> Json:
    """A script gets structured content, else JSON, else text, or all blocks if one is no text."""
    texts = [block.text for block in result.content if isinstance(block, types.TextContent)]
    if result.is_error:
        said = clip("\n".join(texts), _MAX_MESSAGE_CHARS) or "it gave no reason."
        details = {"tool": tool, "content": _blocks(result), "data": result.structured_content}
        raise ItxError("UPSTREAM", f"The tool {tool} of {server} failed: {said}", details)
    if result.structured_content is not None:
        return result.structured_content
    if len(texts) < len(result.content):
        return _blocks(result)
    if len(texts) < 2:
        return _decoded(texts[0]) if texts else None
    # Some servers send a list as one block for each item.
    values = [_decoded(text) for text in texts]
    return values if all(isinstance(each, (dict, list)) for each in values) else "\n".join(texts)


def _blocks(result: types.CallToolResult) -> Json:
    return [
        each.model_dump(mode="json", by_alias=True, exclude_none=True) for each in result.content
    ]


def _decoded(text: str) -> Json:
    try:
        value = parse_json(text)
    except ItxError:
        return text
    # As numbers, the version 1.10, the commit 12e34 and a long id would each become another.
    if isinstance(value, (int, float)) and (
        dump_json(value) != text.strip() or abs(value) >= _MAX_EXACT_INTEGER
    ):
        return text
    return value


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
