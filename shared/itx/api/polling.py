"""Waiting, within a request, for something to appear."""

from collections.abc import Callable
from typing import Annotated, TypeVar

from pydantic import Field

from itx.platform.backend import Backend

T = TypeVar("T")

Wait = Annotated[float, Field(ge=0, le=25, description="Seconds to wait, at most 25.")]


def poll(backend: Backend, seconds: float, read: Callable[[], T], done: Callable[[T], bool]) -> T:
    """Read until `done` or the time is up, often at first and then at a steady pace."""
    deadline, pause = backend.clock.monotonic() + seconds, 0.005
    while not done(found := read()) and (left := deadline - backend.clock.monotonic()) > 0:
        backend.clock.sleep(min(pause, left))
        pause = min(pause * 1.5, backend.timing.poll_seconds / 2)
    return found
