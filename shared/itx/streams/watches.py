"""How a write to a stream for which scripts wait comes to wake them.

The write sets one timer, however many are waiting, and a worker then tells each of them. A stream
that nobody waits for has no watch in its head, so its writes do nothing more.
"""

from typing import NamedTuple, Self

from itx.platform.table import Action
from itx.streams.heads import StreamId
from itx.streams.timers import move_timer
from itx.streams.wakes import Wake

WAKE_KIND = "waiters"

_AT_ONCE = 0
"""The timer's time is fixed, so that it can be found after its stream has been erased."""


class Watched(NamedTuple):
    """One incarnation of a stream."""

    stream: StreamId
    incarnation: str

    @classmethod
    def woken_by(cls, wake: Wake) -> Self:
        incarnation, _, path = wake.target.partition(":")
        return cls(StreamId(wake.project, path), incarnation)

    @property
    def partition(self) -> str:
        """It has a row for each call that waits."""
        return f"waiters#{self.incarnation}"

    @property
    def wake(self) -> Wake:
        target = f"{self.incarnation}:{self.stream.path}"
        return Wake(kind=WAKE_KIND, project=self.stream.project, target=target)

    def set_timer(self) -> list[Action]:
        return move_timer(self.partition, self.wake, None, _AT_ONCE)

    def clear_timer(self) -> list[Action]:
        return move_timer(self.partition, self.wake, _AT_ONCE, None)
