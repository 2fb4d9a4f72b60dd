"""What passes between the SDK and one server, with what a short-lived client must change in it."""

import json
import secrets
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field

import anyio
import httpx2
from mcp import types
from mcp.client import Transport
from mcp.client.streamable_http import MCP_SESSION_ID
from mcp.shared.message import SessionMessage

from itx.features.mcp_client.remote import Session
from itx.features.mcp_client.transport import EgressTransport, Exchange
from itx.platform.jsontext import Json

NOTIFICATION_SECONDS = 5
"""This also bounds the closing of a session."""
_LISTEN_SECONDS = 0.3
"""Some servers hold back a stream's headers until its first event."""


@dataclass(kw_only=True)
class ServerTransport(EgressTransport):
    """`last` follows the session's own requests, and not the traffic beside them."""

    url: str
    resumed: Session | None = None
    """The SDK begins with a handshake, which is answered here if the session has had its own."""
    listens: bool = False
    """Whether to open the stream on which a server may send requests of its own."""
    session_id: str | None = None
    _listening: anyio.Event = field(default_factory=anyio.Event)
    initialized: anyio.Event = field(default_factory=anyio.Event)
    """The handshake's last message has gone. The SDK only queues it, and drops it on closing."""

    async def until_listening(self) -> None:
        """A server drops a request for input if no stream is open for it."""
        if self.listens and self.session_id:
            with anyio.move_on_after(_LISTEN_SECONDS):
                await self._listening.wait()

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        # The SDK would follow a redirect from http to https, to a port that no rule has judged.
        if request.url.scheme != httpx2.URL(self.url).scheme:
            raise httpx2.UnsupportedProtocol("The redirect was not followed.")
        if request.method == "GET" and "last-event-id" not in request.headers:
            return await self._listen(request)
        if request.method == "GET":  # It resumes an answer whose stream broke off.
            return await self.send(request, Exchange(), self.seconds)
        message = json.loads(await request.aread()) if request.method == "POST" else {}
        if message.get("method") == "notifications/initialized":
            return await self._end_handshake(request)
        if not {"id", "method"} <= message.keys():
            return await self.send(request, Exchange(), NOTIFICATION_SECONDS)
        if message["method"] != "initialize":
            return await super().handle_async_request(request)
        if self.resumed:
            response = _handshake_of(self.resumed, message["id"])
        else:
            response = await super().handle_async_request(request)
        self.session_id = response.headers.get(MCP_SESSION_ID)
        return response

    async def _end_handshake(self, request: httpx2.Request) -> httpx2.Response:
        try:
            if self.resumed:
                return httpx2.Response(202)
            return await self.send(request, Exchange(), NOTIFICATION_SECONDS)
        finally:
            self.initialized.set()

    async def _listen(self, request: httpx2.Request) -> httpx2.Response:
        """The stream is optional, so no refusal of it may fail a call or discredit a token."""
        try:
            with suppress(httpx2.NetworkError):
                if self.listens:
                    response = await self.send(request, Exchange(), self.seconds)
                    if response.status_code == 200:
                        return response
                    await response.aclose()
            return httpx2.Response(405)
        finally:
            self._listening.set()


def _handshake_of(session: Session, request_id: Json) -> httpx2.Response:
    result = {
        "protocolVersion": session.protocol_version,
        "capabilities": {},
        "serverInfo": {"name": "resumed", "version": ""},
    }
    body = {"jsonrpc": "2.0", "id": request_id, "result": result}
    return httpx2.Response(200, json=body, headers={MCP_SESSION_ID: session.id})


def with_unique_ids(transport: Transport) -> Transport:
    """Each of the SDK's connections counts from 1, but an id may be used only once in a session.

    A server would give one call the result of another that was open with the same id.
    """
    return _renumbered(transport, secrets.randbelow(2**32) * 10_000)


@asynccontextmanager
async def _renumbered(transport: Transport, base: int) -> AsyncIterator[Json]:
    to_client, incoming = anyio.create_memory_object_stream[SessionMessage | Exception]()
    outgoing, from_client = anyio.create_memory_object_stream[SessionMessage]()

    async def send_on() -> None:
        with suppress(anyio.BrokenResourceError, anyio.ClosedResourceError):
            async for each in from_client:
                match each.message:
                    case types.JSONRPCRequest(id=int(id)):
                        each.message.id = id + base
                    case types.JSONRPCNotification(params={"requestId": int(id)}):
                        each.message.params = (each.message.params or {}) | {"requestId": id + base}
                await write.send(each)

    async def pass_back() -> None:
        with to_client, suppress(anyio.BrokenResourceError, anyio.ClosedResourceError):
            async for each in read:
                message = None if isinstance(each, Exception) else each.message
                match message:
                    case types.JSONRPCResponse(id=int(id)) | types.JSONRPCError(id=int(id)):
                        message.id = id - base
                await to_client.send(each)

    with to_client, incoming, outgoing, from_client:
        async with transport as (read, write), anyio.create_task_group() as tasks:
            tasks.start_soon(send_on)
            tasks.start_soon(pass_back)
            yield incoming, outgoing
            tasks.cancel_scope.cancel()
