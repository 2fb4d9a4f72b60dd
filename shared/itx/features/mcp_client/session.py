"""One connection to a server over HTTP: connect, do one thing, and close whatever happens.

A session that a script keeps outlives its connections, each of which takes it up again by its id.
"""

import threading
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from typing import TypeVar

import anyio
import httpx2
from mcp import Client
from mcp.client import Transport
from mcp.client.streamable_http import MCP_SESSION_ID, streamable_http_client
from mcp.shared.inbound import MCP_PROTOCOL_VERSION_HEADER

from itx.features.mcp_client import operations
from itx.features.mcp_client.failures import SessionFailure
from itx.features.mcp_client.forms import CANCEL
from itx.features.mcp_client.remote import AskNow, Remote, Session, SessionLost
from itx.features.mcp_client.requests import Request
from itx.features.mcp_client.server_transport import (
    NOTIFICATION_SECONDS,
    ServerTransport,
    with_unique_ids,
)
from itx.features.mcp_client.tools import Tool
from itx.features.mcp_client.transport import Bearer, EgressTransport
from itx.platform.errors import ItxError
from itx.platform.ids import new_id
from itx.platform.jsontext import Json

T = TypeVar("T")

LISTING_SECONDS = 20
"""`describe` must answer within API Gateway's 30 s."""
CALL_SECONDS = 90
ASKING_SECONDS = 140
"""A call that waits for a person gets this long, since a runner leaves open calls 150 s."""
_SECONDS_AFTER_ANSWER = 15
_ANSWER_POLL_SECONDS = 0.25
_WATCH_SECONDS = 0.1
_NO_SUCH_SESSION = (400, 404)
"""The specification says 404, but many servers answer 400."""


def list_tools(remote: Remote) -> list[Tool]:
    # Other calls may be waiting for this list, so no one caller can abandon it.
    return _Connection(remote, LISTING_SECONDS).run(operations.list_tools)


def send(
    remote: Remote, request: Request, abandoned: threading.Event, ask: AskNow | None = None
) -> dict[str, Json]:
    connection = _Connection(remote, CALL_SECONDS, abandoned, ask)

    async def perform(client: Client) -> dict[str, Json]:
        await connection.to_server.until_listening()
        connection.calling, connection.is_sending = request.tool, True
        return await operations.perform(client, request.method, request.params)

    return connection.run(perform)


def open_session(remote: Remote) -> Session | None:
    """Begin a session and leave it open. None if the server has no sessions."""
    connection = _Connection(remote, LISTING_SECONDS, keeps_session=True)

    async def session_of(client: Client) -> Session | None:
        await connection.to_server.initialized.wait()
        id = connection.to_server.session_id
        return Session(id=id, protocol_version=client.protocol_version) if id else None

    try:
        return connection.run(session_of)
    except ItxError:
        if connection.error and operations.refuses_handshake(connection.error):
            return None
        raise


def close_session(remote: Remote) -> bool:
    """False if it is worth trying again."""
    status = anyio.run(_status_in_session, remote, "DELETE", None)
    return status is not None and status < 500 and status != 429


def _has_ended(remote: Remote) -> bool:
    """A 400 or a 404 may be about the request alone, but not if a ping gets one too."""
    ping = {"jsonrpc": "2.0", "id": new_id("ping"), "method": "ping"}
    return anyio.run(_status_in_session, remote, "POST", ping) in _NO_SUCH_SESSION


async def _status_in_session(remote: Remote, method: str, body: Json) -> int | None:
    assert remote.session is not None
    headers = {
        "accept": "application/json, text/event-stream",
        MCP_SESSION_ID: remote.session.id,
        MCP_PROTOCOL_VERSION_HEADER: remote.session.protocol_version,
    }
    transport = EgressTransport(
        remote.egress, remote.requester, NOTIFICATION_SECONDS, remote.spec.headers or {}
    )
    auth = Bearer(remote.access).auth if remote.access else None
    with suppress(Exception):  # Whatever went wrong, the transport knows if an answer came.
        async with httpx2.AsyncClient(transport=transport, auth=auth, trust_env=False) as http:
            await http.request(method, remote.spec.url, headers=headers, json=body)
    return transport.last.status


class _Connection:
    def __init__(
        self,
        remote: Remote,
        seconds: float,
        abandoned: threading.Event | None = None,
        ask: AskNow | None = None,
        *,
        keeps_session: bool = False,
    ) -> None:
        self._remote = remote
        self._seconds = seconds
        self._abandoned = abandoned or threading.Event()
        self._ask = ask
        self._keeps_session = keeps_session or remote.session is not None
        self.to_server = ServerTransport(
            remote.egress,
            remote.requester,
            ASKING_SECONDS if ask else seconds,
            remote.spec.headers or {},
            url=remote.spec.url,
            resumed=remote.session,
            listens=ask is not None,
        )
        self.calling: Tool | None = None
        self.is_sending = False
        self.error: Exception | None = None
        """The SDK's own error, which may quote the server and so is never raised."""

    def run(self, work: Callable[[Client], Awaitable[T]]) -> T:
        results: list[T] = []

        async def keep_result(client: Client) -> None:
            results.append(await work(client))

        remote = self._remote
        bearer = Bearer(remote.access) if remote.access else None
        try:
            anyio.run(self._watched, bearer.auth if bearer else None, keep_result)
        except Exception as error:
            if not results:  # Otherwise only the closing failed, and the result stands.
                last, self.error = self.to_server.last, error
                if remote.session and last.status in _NO_SUCH_SESSION and _has_ended(remote):
                    raise SessionLost(remote.name) from None
                no_token = bearer.failure if bearer else None
                failure = SessionFailure(remote, last, no_token, self.calling, self.is_sending)
                raise failure.explain(error) from None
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
            with anyio.fail_after(self._seconds) as limit:
                elicit = partial(self._elicit, limit, anyio.current_time() + ASKING_SECONDS)
                await self._connected(auth, elicit, work)
            tasks.cancel_scope.cancel()

    async def _connected(
        self,
        auth: httpx2.Auth | None,
        elicit: operations.Elicit,
        work: Callable[[Client], Awaitable[None]],
    ) -> None:
        async with httpx2.AsyncClient(transport=self.to_server, auth=auth, trust_env=False) as http:
            streams: Transport = streamable_http_client(
                self._remote.spec.url,
                http_client=http,
                terminate_on_close=not self._keeps_session,
                max_sse_event_size=None,  # Egress limits the whole body.
                keep_open_on_network_error=True,
            )
            if self._remote.session:
                streams = with_unique_ids(streams)
            async with operations.client_of(
                streams, elicit, handshake=self._keeps_session
            ) as client:
                await work(client)

    async def _elicit(
        self, limit: anyio.CancelScope, latest: float, params: dict[str, Json]
    ) -> dict[str, Json]:
        """The result will come on the open request, so the script cannot park meanwhile."""
        if self._ask is None:
            return CANCEL
        limit.deadline = latest
        while (left := latest - _SECONDS_AFTER_ANSWER - anyio.current_time()) > 0:
            if response := await anyio.to_thread.run_sync(self._ask, params, left):
                return response
            await anyio.sleep(_ANSWER_POLL_SECONDS)
        return CANCEL
