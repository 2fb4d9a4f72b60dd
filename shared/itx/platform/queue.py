"""The queue port: FIFO within a group, and one message of a group in flight at a time."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Protocol

Choose = Callable[[Collection[str]], str | None]
"""Picks one of the projects that have a message waiting, or none. The next in turn is first."""


@dataclass(frozen=True, slots=True)
class Message:
    group: str
    body: str
    receipt: str
    sent_at: float | None = None
    """When it was sent, if the queue says."""
    receives: int = 1


def project_of(group: str) -> str:
    return group.partition("/")[0]


class Queue(Protocol):
    def send(self, group: str, body: str) -> None:
        """Messages are never deduplicated. A group is any text, with its project before a slash."""

    def receive(
        self, wait_seconds: float, visibility_seconds: float, choose: Choose | None = None
    ) -> Message | None:
        """A queue that cannot pick its next message ignores `choose`."""

    def extend(self, receipt: str, visibility_seconds: float) -> None:
        """Make a message in flight visible again that long from now. A stale receipt is ignored."""

    def put_off(self, receipt: str, seconds: float) -> bool:
        """Hide a message in flight for at most this long. False if the queue cannot be so brief."""

    def delete(self, receipt: str) -> None: ...

    def is_waiting(self, body: str) -> bool:
        """Whether this message is queued and only needs a free worker. False if unknown."""
