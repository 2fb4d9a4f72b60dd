"""The SDK's HTTP, sent through egress, with the access token of the server's connection."""

import threading
from collections.abc import AsyncIterator, Callable, Iterator, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, field
from typing import NoReturn, TypeVar

import anyio
import httpx2
from mcp.client import oauth

from itx.access.egress import Egress, EgressRequest
from itx.access.placeholders import substitute
from itx.access.secrets import Requester, Revocable
from itx.platform.errors import ItxError

T = TypeVar("T")


@dataclass
class Exchange:
    """How one request went, which the SDK's errors do not say."""

    status: int | None = None
    location: str | None = None
    failure: ItxError | None = None


@dataclass
class EgressTransport(httpx2.AsyncBaseTransport):
    egress: Egress
    requester: Requester
    seconds: float
    """The time limit of each request."""
    headers: Mapping[str, str] = field(default_factory=dict)
    """These come from the definition, and are the only headers in which `getSecret` is replaced."""
    last: Exchange = field(default_factory=Exchange)

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        self.last = Exchange()
        return await self.send(request, self.last, self.seconds)

    async def send(
        self, request: httpx2.Request, exchange: Exchange, seconds: float
    ) -> httpx2.Response:
        content, body = await request.aread(), _Body(exchange)
        headers = dict(request.headers)
        bearer = (
            {"authorization": headers.pop("authorization")} if "authorization" in headers else {}
        )

        def begin() -> httpx2.Response:
            # A tool's arguments and the server's session id are mirrored into these.
            for text in headers.values():
                substitute(text.encode(), _refuse_secret)
            own = {name.lower(): text for name, text in self.headers.items()}
            outgoing = EgressRequest(
                request.method, str(request.url), headers | own, content, "manual", seconds
            )
            opening = self.egress.open(
                self.requester, outgoing, credentials=bearer, cancelled=body.cancelled
            )
            got = body.sockets.enter_context(opening)
            exchange.status, exchange.location = got.status, got.header("location")
            body.chunks = got.chunks
            pairs = [(name.encode(), text.encode("latin-1")) for name, text in got.headers]
            return httpx2.Response(got.status, headers=pairs, stream=body)

        return await body.in_thread(begin)


class _Body(httpx2.AsyncByteStream):
    def __init__(self, exchange: Exchange) -> None:
        self._exchange = exchange
        self._busy = threading.Lock()
        self.cancelled = threading.Event()
        self.sockets = ExitStack()
        self.chunks: Iterator[bytes] = iter(())

    async def __aiter__(self) -> AsyncIterator[bytes]:
        while (chunk := await self.in_thread(lambda: next(self.chunks, None))) is not None:
            yield chunk

    async def aclose(self) -> None:
        self.cancelled.set()
        with self._busy:  # Egress notices a cancellation within a tenth of a second.
            self.sockets.close()

    async def in_thread(self, work: Callable[[], T]) -> T:
        def locked() -> T:
            with self._busy:
                return work()

        try:
            return await anyio.to_thread.run_sync(locked, abandon_on_cancel=True)
        except BaseException as error:
            await self.aclose()
            if isinstance(error, ItxError):
                self._exchange.failure = error
                raise httpx2.NetworkError(error.code) from None
            raise


def _refuse_secret(key: str) -> NoReturn:
    raise ItxError(
        "BAD_REQUEST",
        "getSecret works only in the `headers` of an MCP server's definition, not in a tool's "
        "arguments. Nothing was sent.",
    )


@dataclass
class Bearer:
    """The access token of a server's connection, as the SDK asks for it."""

    access: Callable[[], Revocable]
    failure: ItxError | None = None
    """Why there was none, which the SDK's errors do not say."""
    _latest: Revocable | None = None

    @property
    def auth(self) -> httpx2.Auth:
        return oauth.BearerAuth(self._token, on_unauthorized=self._note_refusal)

    async def _token(self) -> str:
        if self._latest is None:
            try:
                self._latest = await anyio.to_thread.run_sync(self.access)
            except ItxError as error:
                self.failure = error
                raise
        return self._latest.value

    async def _note_refusal(self, token: str) -> None:
        if self._latest and self._latest.value == token:
            refused, self._latest = self._latest, None
            await anyio.to_thread.run_sync(refused.note_refusal)
