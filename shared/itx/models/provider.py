"""What a provider's adapter does: send one request, once, and report plainly what came of it."""

import socket
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING, Any, Literal, Protocol

from itx.models.growing_reply import GrowingReply
from itx.models.model import ModelError, ModelRequest
from itx.models.settings import Endpoint

if TYPE_CHECKING:
    import httpx2

CONNECT_SECONDS = 4

NO_KEY = "no-key"
"""This stands in where a server needs no key, since the SDKs send no request without one."""

Streaming = Literal["with_usage", "plain", "off"]
"""How much a server takes. Only OpenAI's format has to ask for a stream's usage."""

_current: ContextVar["AttemptSockets"] = ContextVar("sockets")


class AttemptSockets:
    """The sockets of one attempt. Hanging up on them makes the server stop generating."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._closers: list[Callable[[], None]] = []
        self.hung_up = False

    @contextmanager
    def in_use(self) -> Iterator[None]:
        """Collect the sockets that a client with `watch_connections` opens in this block."""
        token = _current.set(self)
        try:
            yield
        finally:
            _current.reset(token)

    def hang_up(self) -> None:
        with self._lock:
            self.hung_up = True
            closers, self._closers = self._closers, []
        for close in closers:
            close()

    def on_hang_up(self, close: Callable[[], None]) -> None:
        with self._lock:
            self._closers.append(close)
        if self.hung_up:
            self.hang_up()

    def trace(self, event: str, info: dict[str, Any]) -> None:
        if event.endswith(".connect_tcp.complete"):
            # This keeps a duplicate, because starting TLS detaches the original.
            connection = info["return_value"].get_extra_info("socket").dup()
            self.on_hang_up(partial(_shut_down, connection))


def _shut_down(connection: socket.socket) -> None:
    # Closing alone would not wake a thread that is blocked in a read.
    with connection, suppress(OSError):
        connection.shutdown(socket.SHUT_RDWR)


def watch_connections(request: "httpx2.Request") -> None:
    """A request hook. Its client must not keep connections alive: a reused one is not traced."""
    request.extensions["trace"] = _current.get().trace


class Provider(Protocol):
    def underlying_id(self) -> str:
        """The id that tells the model's family and price."""

    def send(
        self,
        request: ModelRequest,
        streaming: Streaming,
        reply: GrowingReply,
        sockets: AttemptSockets,
    ) -> None:
        """Put what arrives into `reply`, streamed or not. Raise AttemptFailed, or ModelError."""


class AttemptFailed(Exception):
    pass


@dataclass
class Rejected(AttemptFailed):
    """The server answered with an error. `code` is its own name for it, if it gave one."""

    status: int
    code: str
    message: str
    headers: Mapping[str, str] = field(default_factory=dict)
    body: str = field(default="", repr=False)


class Unreachable(AttemptFailed):
    """No connection was made, or it broke."""


class TimedOut(AttemptFailed):
    """The server took the request and did not answer in time."""


class Malformed(AttemptFailed):
    """The server reported success, but not in the provider's format."""


class Stalled(AttemptFailed):
    """The reply began, and then nothing more came."""


@dataclass
class BrokenOff(AttemptFailed):
    """The reply ended for a `reason` that is not known to leave a whole answer, or with none."""

    reason: str | None


def missing_key(endpoint: Endpoint) -> ModelError:
    return ModelError(
        "BAD_REQUEST",
        f"There is no API key for the model {endpoint.name}. Set {endpoint.key_variable}, "
        f"or set {endpoint.url_variable} to a server that needs none.",
    )
