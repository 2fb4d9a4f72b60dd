"""What a project tells the outside: an outbox whose rows are written with what they announce.

Whoever might announce something reads the project's `Listeners` together with a row that it needs
anyway. So a project with no listeners pays nothing.
"""

from typing import Literal, Self

from itx.platform.ids import new_id
from itx.platform.jsontext import Json, dump_json
from itx.platform.records import Record
from itx.platform.store import Store, put
from itx.platform.table import Action, Delete, Key, Row
from itx.streams.timers import move_timer
from itx.streams.wakes import GRACE_SECONDS, Wake

WAKE_KIND = "announcement"

Topic = Literal[
    "agent.answered",
    "agent.failed",
    "approval.requested",
    "approval.decided",
    "execution.failed",
    "question.asked",
    "question.closed",
]

_MAX_FIELD_BYTES = 100_000
"""This keeps a row out of a blob, which would outlive the row's expiry."""


class Listeners(Record):
    topics: list[str] = []

    @classmethod
    def in_row(cls, store: Store, row: Row | None) -> Self:
        return store.decode(row, cls).value if row else cls()


def listeners_key(project: str) -> Key:
    return Key(f"config#{project}", "listeners")


class Announcement(Record):
    id: str
    project: str
    topic: str
    at: float
    agent: str | None
    cause: str | None
    """The allowance of any work that it starts, should it come back to this installation."""
    data: dict[str, Json]
    is_shared: bool = False
    """Its thread was known to be shared at the time. Otherwise the sender has to find out."""

    @classmethod
    def of(
        cls,
        project: str,
        topic: Topic | Literal["test"],
        at: float,
        data: dict[str, Json],
        agent: str | None = None,
        cause: str | None = None,
    ) -> Self:
        """A field of `data` that is too large is left out, and named in `omitted`."""
        omitted = [k for k, it in data.items() if len(dump_json(it).encode()) > _MAX_FIELD_BYTES]
        kept = {name: value for name, value in data.items() if name not in omitted}
        data = {**kept, "omitted": omitted} if omitted else kept
        return cls(
            id=new_id("msg"),
            project=project,
            topic=topic,
            at=at,
            agent=agent,
            cause=cause,
            data=data,
        )

    @property
    def wake(self) -> Wake:
        return Wake(kind=WAKE_KIND, project=self.project, target=self.id)

    def added(self) -> list[Action]:
        timer = move_timer(self.id, self.wake, None, self.at + GRACE_SECONDS)
        return [put(announcement_key(self.project, self.id), self), *timer]

    def removed(self, tag: str) -> list[Action]:
        timer = move_timer(self.id, self.wake, self.at + GRACE_SECONDS, None)
        return [Delete(announcement_key(self.project, self.id), tag), *timer]


def announcement_key(project: str, id: str) -> Key:
    return Key(f"announcements#{project}", id)
