"""Deadlines and a cap for connections, which uvicorn would let stall for ever."""

import asyncio
import resource
from contextlib import suppress

import h11
from pydantic import PositiveFloat, PositiveInt
from uvicorn.protocols.http.h11_impl import H11Protocol

from itx.platform.settings import Settings

_WANTED_FILES = 10_240


class ConnectionSettings(Settings):
    header_seconds: PositiveFloat = 10
    body_seconds: PositiveFloat = 60
    max_http_connections: PositiveInt = 2048


def bounded_protocol(settings: ConnectionSettings) -> type[asyncio.Protocol]:
    """The protocol for one server. It leaves half of the process's files for the work itself."""
    most = min(settings.max_http_connections, _raise_file_limit() // 2)
    # These connections are idle or still sending a request. The longest waiting comes first.
    unserved: dict[H11Protocol, None] = {}

    class Bounded(H11Protocol):
        _head_timer: asyncio.TimerHandle | None = None
        _write_timer: asyncio.TimerHandle | None = None

        def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
            super().connection_made(transport)
            unserved[self] = None
            self._expect_head()
            if len(self.connections) > most:
                oldest = next(iter(unserved))
                del unserved[oldest]
                self.connections.discard(oldest)
                oldest.transport.abort()

        def handle_events(self) -> None:
            super().handle_events()
            if self.cycle is None or self.cycle.response_complete:
                # The rest of a refused body is read and thrown away under this deadline too.
                if self.timeout_keep_alive_task is None:
                    self._expect_head()
                return
            _cancel(self._head_timer)
            self._head_timer = None
            if self.conn.their_state is not h11.SEND_BODY:
                unserved.pop(self, None)

        def on_response_complete(self) -> None:
            self.cycle.body = bytearray()
            unserved.pop(self, None)
            unserved[self] = None
            super().on_response_complete()

        def pause_writing(self) -> None:
            super().pause_writing()
            self._write_timer = self.loop.call_later(settings.body_seconds, self.transport.abort)

        def resume_writing(self) -> None:
            super().resume_writing()
            _cancel(self._write_timer)

        def connection_lost(self, exc: Exception | None) -> None:
            super().connection_lost(exc)
            unserved.pop(self, None)
            for timer in (self._head_timer, self._write_timer, self.timeout_keep_alive_task):
                _cancel(timer)

        def _expect_head(self) -> None:
            if self._head_timer is None:
                seconds = settings.header_seconds
                self._head_timer = self.loop.call_later(seconds, self.transport.abort)

    return Bounded


def _cancel(timer: asyncio.TimerHandle | None) -> None:
    if timer:
        timer.cancel()


def _raise_file_limit() -> int:
    """Returns how many files may be open. A shell often allows 1,024 or fewer until asked."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if soft == resource.RLIM_INFINITY:
        return _WANTED_FILES
    wanted = _WANTED_FILES if hard == resource.RLIM_INFINITY else min(_WANTED_FILES, hard)
    with suppress(OSError, ValueError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, wanted), hard))
    return resource.getrlimit(resource.RLIMIT_NOFILE)[0]
