"""Waiting, within a request, for something to appear."""

from collections.abc import Callable
from contextlib import nullcontext
from typing import Annotated, TypeVar

from pydantic import Field

from itx.platform.backend import Backend
from itx.platform.waiting import current_waiter
from itx.platform.watching import watching

T = TypeVar("T")

_CLOCK_STEP_SECONDS = 1e-6
"""A shorter sleep may be lost in rounding, and leave the deadline as far off as before."""
_UNCHANGED_SECONDS = 2
"""A poll reads this often though nothing was written, since time alone ends a lease."""

Wait = Annotated[float, Field(ge=0, le=25, description="Seconds to wait, at most 25.")]


def poll(backend: Backend, seconds: float, read: Callable[[], T], done: Callable[[T], bool]) -> T:
    """Read until `done` or the time is up: after each change, if the table reports those.

    Otherwise it reads often at first, and then at a steady pace. It also ends when the request's
    caller has gone, or the server is stopping.
    """
    deadline, interval = backend.clock.monotonic() + seconds, 0.005
    waiter = current_waiter.get()
    with watching(waiter.note_change) if waiter else nullcontext() as watch:
        while not done(found := read()):
            if waiter and watch and watch.kept_by:
                left = deadline - backend.clock.monotonic()
                goes_on = left > 0 and waiter.await_change(min(left, _UNCHANGED_SECONDS))
            else:
                goes_on = pause(backend, interval, deadline)
            if not goes_on:
                break
            interval = min(interval * 1.5, backend.timing.poll_seconds / 2)
    return found


def pause(backend: Backend, seconds: float, deadline: float) -> bool:
    """Wait between two reads. False if the answer is due now. `deadline` is a monotonic time."""
    if (left := deadline - backend.clock.monotonic()) < _CLOCK_STEP_SECONDS:
        return False
    if waiter := current_waiter.get():
        return waiter.pause(seconds, left)
    backend.clock.sleep(min(seconds, left))
    return True
