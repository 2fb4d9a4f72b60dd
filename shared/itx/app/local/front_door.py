"""The ASGI application: it decides what a request may hold, and gives it to the gateway.

Every request has an owner: the project of its token, the admin, or the kind of route if it needs
no token. Owners have threads of their own, so that none waits behind another.
"""

import asyncio
import math
from collections import defaultdict
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar

import anyio

from itx.access.sessions import SessionKind
from itx.access.tokens import Principal
from itx.agents.file_uploads import FileUpload, check_length
from itx.api.cors import Cors
from itx.api.exposure import PATH_PREFIX
from itx.app.local.connections import ConnectionSettings
from itx.app.local.gateway import is_upload
from itx.app.local.long_polls import LongPoll, Places
from itx.app.local.uploads import Upload, Uploads, no_room_for_body
from itx.platform.errors import ItxError
from itx.platform.fair_lock import current_owner
from itx.platform.gateway import Request, Response, failure_response
from itx.platform.ids import new_id
from itx.platform.settings import MB, Limits
from itx.platform.waiting import current_waiter

T = TypeVar("T")
Message = dict[str, Any]
Receive = Callable[[], Awaitable[Message]]

_WORKING_AT_ONCE = 32
_CHECKING_AT_ONCE = 8
_CALLERS_BODY_BYTES = 128 * MB
_STRANGERS_BODY_BYTES = 16 * MB

# Slack and webhooks sign the body, so it has to be read before anyone knows who sent it.
_OPEN_ROUTES = ("/slack/", "/webhooks/", PATH_PREFIX, "/healthz")
_PROJECT = "project "
_OTHER_ROUTES = "/"


class FrontDoor:
    def __init__(
        self,
        answer: Callable[[Request], Response],
        authenticate: Callable[[str, SessionKind], Principal],
        limits: Limits,
        settings: ConnectionSettings,
        cors: Cors,
        awaited_upload: Callable[[str], FileUpload],
    ) -> None:
        self._cors, self._awaited_upload = cors, awaited_upload
        self._answer, self._authenticate = answer, authenticate
        self._limits, self._settings = limits, settings
        self._places = Places()
        self._turns: dict[str, asyncio.Semaphore] = defaultdict(
            partial(asyncio.Semaphore, _WORKING_AT_ONCE)
        )
        self._checking = asyncio.Semaphore(_CHECKING_AT_ONCE)
        self._threads = anyio.CapacityLimiter(math.inf)
        two_bodies = 2 * limits.max_body_bytes
        self._callers_uploads = Uploads(max(_CALLERS_BODY_BYTES, two_bodies))
        self._strangers_uploads = {
            route: Uploads(max(_STRANGERS_BODY_BYTES, two_bodies))
            for route in (*_OPEN_ROUTES, _OTHER_ROUTES)
        }
        self._is_closing = False
        self._on_closing: set[Callable[[], object]] = set()

    def close(self) -> None:
        """Have the polls answer with what they have, and refuse what has not begun to work."""
        self._is_closing = True
        for end in self._on_closing:
            end()

    async def __call__(
        self, scope: Message, receive: Receive, send: Callable[[Message], Awaitable[None]]
    ) -> None:
        head = _head_of(scope)
        try:
            response = await self._serve(head, receive)
        except ItxError as error:
            response = _refusal(error)
        except Exception as error:
            response = failure_response(error, new_id("req"))
        # A refusal made here has not passed through the handler that adds these.
        cors = self._cors.headers(head.path, head.headers.get("origin"))
        headers = {**cors, **response.headers, "content-length": str(len(response.body))}
        pairs = [(name.encode(), text.encode()) for name, text in headers.items()]
        await send({"type": "http.response.start", "status": response.status, "headers": pairs})
        await send({"type": "http.response.body", "body": response.body})

    async def _serve(self, head: Request, receive: Receive) -> Response:
        size = int(head.headers.get("content-length", 0))
        if is_upload(head):
            async with self._checking:
                file = await self._on_thread(partial(self._awaited_upload, head.path))
            # With no declared length this refuses, so the body cannot outgrow it.
            check_length(file, size)
            return await self._take_in(f"project {file.project}", head, receive, size)
        self._check_size(size)
        try:
            owner = await self._owner_of(head)
        except ItxError as error:
            if error.code != "UNAUTHORIZED" or not _is_mcp(head):
                raise
            # The endpoint's own refusal says where to sign in. It needs no body for that.
            return await self._work(_OTHER_ROUTES, head, receive)
        return await self._take_in(owner, head, receive)

    async def _take_in(
        self, owner: str, head: Request, receive: Receive, file_bytes: int = 0
    ) -> Response:
        """A file may be over the limit on a body, and has longer in proportion."""
        uploads = self._strangers_uploads.get(owner, self._callers_uploads)
        seconds = self._settings.body_seconds * max(file_bytes / self._limits.max_body_bytes, 1)
        deadline = asyncio.timeout(seconds)
        upload = Upload(owner, partial(_expire, deadline))
        with uploads.holding(upload):
            try:
                async with deadline:
                    with self._when_closing(upload.interrupt):
                        await self._read(uploads, upload, receive, file_bytes)
            except TimeoutError:
                self._check_open()
                if upload.is_dropped:
                    raise no_room_for_body() from None
                return self._too_slow(seconds)
            request = replace(head, body=b"".join(upload.chunks))
            upload.chunks.clear()
            return await self._work(owner, request, receive)

    async def _owner_of(self, head: Request) -> str:
        if not _needs_token(head):
            return next(filter(head.path.startswith, _OPEN_ROUTES), _OTHER_ROUTES)
        token = head.bearer_token
        sessions: SessionKind = "editor" if _is_mcp(head) else "console"
        async with self._checking:
            principal = await self._on_thread(partial(self._authenticate, token, sessions))
        return f"{_PROJECT}{principal.project}" if principal.project else "admin"

    async def _read(
        self, uploads: Uploads, upload: Upload, receive: Receive, file_bytes: int
    ) -> None:
        while not upload.is_whole:
            message = await receive()
            if message["type"] != "http.request":
                raise ItxError("BAD_REQUEST", "The connection closed before the request was whole.")
            chunk = message.get("body", b"")
            if upload.size + len(chunk) > file_bytes:
                self._check_size(upload.size + len(chunk))
            uploads.add(upload, chunk)
            upload.is_whole = not message.get("more_body", False)

    async def _work(self, owner: str, request: Request, receive: Receive) -> Response:
        loop, turns = asyncio.get_running_loop(), self._turns[owner]
        turn_over = loop.create_future()

        def end_turn() -> None:
            if not turn_over.done():
                turn_over.set_result(None)
                turns.release()

        only_reads = request.method == "GET" and _needs_token(request)
        stand_aside = partial(loop.call_soon_threadsafe, end_turn)
        poll = LongPoll(self._places, owner, stand_aside, may_refuse=only_reads)
        # Once the body has been read, the only message left to receive is the disconnection.
        gone = asyncio.ensure_future(receive())
        gone.add_done_callback(lambda _: poll.end())
        await turns.acquire()
        try:
            if only_reads and gone.done():
                raise ItxError("CANCELLED", "The connection closed before the request's turn.")
            with self._when_closing(poll.end):
                current_waiter.set(poll)
                current_owner.set(owner.removeprefix(_PROJECT))
                response = await self._on_thread(partial(self._answer, request))
        finally:
            end_turn()
            gone.cancel()
            poll.close()
        return _to_retry(response) if poll.was_refused else response

    async def _on_thread(self, work: Callable[[], T]) -> T:
        return await anyio.to_thread.run_sync(work, limiter=self._threads)

    @contextmanager
    def _when_closing(self, end: Callable[[], object]) -> Iterator[None]:
        self._check_open()
        self._on_closing.add(end)
        try:
            yield
        finally:
            self._on_closing.remove(end)

    def _check_open(self) -> None:
        if self._is_closing:
            raise ItxError("OFFLINE", "The server is stopping. Try again soon.")

    def _check_size(self, size: int) -> None:
        self._limits.check_bytes("The request body", size, "max_body_bytes")

    def _too_slow(self, seconds: float) -> Response:
        variable = self._settings.variable("body_seconds")
        why = f"The request body did not arrive within the limit of {seconds:g} s ({variable})."
        response = Response.error(ItxError("TIMEOUT", why), 408)
        return replace(response, headers={**response.headers, "connection": "close"})


def _head_of(scope: Message) -> Request:
    headers: dict[str, str] = {}
    for raw_name, raw_text in scope["headers"]:
        name, text = raw_name.decode("latin-1"), raw_text.decode("latin-1")
        headers[name] = f"{headers[name]},{text}" if name in headers else text
    path, query = scope["raw_path"].decode("latin-1"), scope["query_string"].decode("latin-1")
    return Request(scope["method"], path, query, headers)


def _needs_token(head: Request) -> bool:
    if head.method == "OPTIONS":  # A browser's preflight request has none.
        return False
    posted = head.method == "POST" and (_is_mcp(head) or head.path.rstrip("/") == "/console/render")
    return posted or head.path.startswith("/v1/") or head.path == "/console/session"


def _is_mcp(head: Request) -> bool:
    return head.path.rstrip("/") == "/mcp"


def _expire(deadline: asyncio.Timeout) -> None:
    if not deadline.expired():
        deadline.reschedule(0)


def _refusal(error: ItxError) -> Response:
    response = Response.error(error)
    return _to_retry(response) if error.code in ("RATE_LIMITED", "OFFLINE") else response


def _to_retry(response: Response) -> Response:
    """The header tells a client that the request took no effect, and may be sent again."""
    return replace(response, headers={**response.headers, "retry-after": "1"})
