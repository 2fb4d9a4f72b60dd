"""What people have yet to be told about an execution's approvals, and what they have answered.

Each notice is a row with a timer of its own, written with the change that it is about, and deleted
by the notifier once it has been dealt with.
"""

import math
from typing import Literal, Self

from itx.platform.backend import Backend
from itx.platform.ids import new_id
from itx.platform.jsontext import Json
from itx.platform.records import Record
from itx.platform.store import put
from itx.platform.table import Action, Delete, Key
from itx.streams.announcements import Topic
from itx.streams.timers import move_timer
from itx.streams.wakes import GRACE_SECONDS, Wake, send_wake

WAKE_KIND = "notices"

NoticeKind = Literal["answer", "change", "reminder", "expiry"]


class Notice(Record):
    project: str
    execution_id: str
    kind: NoticeKind
    due_at: float
    name: str = ""
    """Tells apart, and orders, the notices of one kind that are due at the same time."""
    approval_id: str | None = None
    is_first: bool = False
    """The change is that the approval has been asked for."""
    topic: Topic | None = None
    """What the change is announced as, until that has been done."""
    messenger: str | None = None
    answer: Json = None
    """What someone did with a card, which only the messenger that received it understands."""

    @classmethod
    def of_change(cls, project: str, execution_id: str, approval_id: str, now: float) -> Self:
        """Each has a name of its own, so that none is deleted with one that is being dealt with."""
        return cls(
            project=project,
            execution_id=execution_id,
            kind="change",
            due_at=now,
            name=new_id("notice"),
            approval_id=approval_id,
        )

    @property
    def key(self) -> Key:
        sort = f"{self.kind}#{math.ceil(self.due_at * 1000):015d}#{self.name}"
        return Key(notices_partition(self.project, self.execution_id), sort)

    @property
    def wake(self) -> Wake:
        return Wake(kind=WAKE_KIND, project=self.project, target=self.execution_id)

    def added(self) -> list[Action]:
        return [put(self.key, self), *self._timer(None, self.due_at + GRACE_SECONDS)]

    def removed(self) -> list[Action]:
        return [Delete(self.key), *self._timer(self.due_at + GRACE_SECONDS, None)]

    def send(self, backend: Backend) -> None:
        backend.store.write(*self.added())
        send_wake(backend, self.wake)

    def _timer(self, old: float | None, new: float | None) -> list[Action]:
        return move_timer(f"{self.key.partition}#{self.key.sort}", self.wake, old, new)


def notices_partition(project: str, execution_id: str) -> str:
    return f"notices#{project}#{execution_id}"
