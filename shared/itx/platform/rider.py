"""Rows that commit with a change which other code makes, such as the audit entry of a setting."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field

from itx.platform.jsontext import Json
from itx.platform.table import Put

MAX_RIDING_ROWS = 10
"""A write that may carry a rider leaves room for this many more actions."""


@dataclass
class Rider:
    """Its rows join the first write that `Store` commits, and no later one."""

    rows: Callable[[dict[str, Json]], Sequence[Put]]
    """It is given `facts` as they are at the time of the write."""
    facts: dict[str, Json] = field(default_factory=dict)
    written: Sequence[Put] = ()


_rider: ContextVar[Rider | None] = ContextVar("rider", default=None)


@contextmanager
def carrying(rider: Rider | None) -> Iterator[None]:
    token = _rider.set(rider)
    try:
        yield
    finally:
        _rider.reset(token)


@contextmanager
def preparing() -> Iterator[None]:
    """These writes only lead up to the change, which may yet be refused, so they carry nothing."""
    with carrying(None):
        yield


def waiting_rider() -> Rider | None:
    rider = _rider.get()
    return None if rider is None or rider.written else rider


def tell_rider(**facts: Json) -> None:
    """Add facts to the rider's rows that were not among the arguments, such as a new id."""
    if rider := waiting_rider():
        rider.facts.update(facts)
