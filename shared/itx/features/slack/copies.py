"""Where the copies of each approval's card are, or are about to be."""

from dataclasses import dataclass

from itx.contexts.calls import execution_partition
from itx.platform.clock import Clock
from itx.platform.records import Record
from itx.platform.store import Store, put
from itx.platform.table import Key

_KEPT_SECONDS = 32 * 24 * 3600
"""An approval waits for at most 30 days."""


class Copy(Record):
    channel: str
    """A user's id stands for their direct messages, until Slack has named that conversation."""
    thread_ts: str | None = None
    readers: list[str] = []
    """The approvers whom it is meant to reach."""
    is_discreet: bool = False
    """Outsiders can read it, so it says only that an approval was asked for."""
    waiting: int = 1
    """How many of the script's approvals were open here when it was posted, with this one."""
    started: bool = False
    """It may be in Slack already."""
    refused: bool = False
    ts: str | None = None
    shown: str | None = None
    """A digest of what it says."""

    @property
    def place(self) -> tuple[str, str | None]:
        return self.channel, self.thread_ts


class Copies(Record):
    approval_id: str
    copies: list[Copy] = []

    def has_card(self, channel: str, ts: str) -> bool:
        """A copy whose post got no answer has no `ts` yet, and someone may press it meanwhile."""
        cards = (each for each in self.copies if each.started and not each.refused)
        return any(
            each.channel == channel and each.ts == ts
            if each.ts
            else each.channel == channel or each.channel[0] in "UW"
            for each in cards
        )

    def card_in(self, channel: str) -> Copy | None:
        posted = (each for each in self.copies if each.ts and not each.is_discreet)
        return next((each for each in posted if each.channel == channel), None)


class _OnlyCopy(Record):
    """The first release posted one card, in the thread, and kept this with the execution."""

    approval_id: str
    channel: str
    ts: str

    def read_forward(self) -> Copies:
        copy = Copy(channel=self.channel, ts=self.ts, started=True)
        return Copies(approval_id=self.approval_id, copies=[copy])


class _Said(Record):
    done: bool


@dataclass(frozen=True)
class CopyStore:
    """The rows outlast a deleted thread, so that its cards elsewhere can still be closed."""

    store: Store
    clock: Clock
    project: str
    execution_id: str

    def get(self, approval_id: str) -> Copies | None:
        if stored := self.store.get(Key(self._partition, f"card#{approval_id}"), Copies):
            return stored.value
        old = self.store.get(Key(self._old_partition, f"slack-shown#{approval_id}"), _OnlyCopy)
        return old.value.read_forward() if old else None

    def all(self) -> dict[str, Copies]:
        old = self.store.query(self._old_partition, _OnlyCopy, prefix="slack-shown#")
        found = [row.value.read_forward() for row in old]
        found += (row.value for row in self.store.query(self._partition, Copies, prefix="card#"))
        return {each.approval_id: each for each in found}

    def save(self, copies: Copies) -> None:
        key = Key(self._partition, f"card#{copies.approval_id}")
        self.store.write(put(key, copies, expires_at=self.clock.now() + _KEPT_SECONDS))

    def said(self, what: str, channel: str) -> bool | None:
        """Whether a reminder or a report was posted: None if never tried, and False if in doubt."""
        stored = self.store.get(Key(self._partition, f"said#{what}#{channel}"), _Said)
        return stored.value.done if stored else None

    def note_said(self, what: str, channel: str, *, done: bool) -> None:
        key = Key(self._partition, f"said#{what}#{channel}")
        self.store.write(put(key, _Said(done=done), expires_at=self.clock.now() + _KEPT_SECONDS))

    @property
    def _partition(self) -> str:
        return f"slack-cards#{self.project}#{self.execution_id}"

    @property
    def _old_partition(self) -> str:
        return execution_partition(self.project, self.execution_id)
