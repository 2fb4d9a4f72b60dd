"""Storage that has run out of room, and the writes that may go on because they make some."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_making_room = ContextVar("making_room", default=False)


class StorageUnavailable(Exception):
    """The storage is sound but cannot be used now, because it is full or closed.

    It is no ItxError, which a worker would record as the outcome of work that must be tried again.
    """


@contextmanager
def making_room() -> Iterator[None]:
    """Let this thread use the room that storage keeps back, since a deletion has to write too."""
    token = _making_room.set(True)
    try:
        yield
    finally:
        _making_room.reset(token)


def is_making_room() -> bool:
    return _making_room.get()
