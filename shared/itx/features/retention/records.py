"""A project's retention as it is given, and as it is stored with the progress of its sweep."""

from typing import Annotated

from pydantic import BeforeValidator, Field

from itx.platform.records import Input, Record
from itx.platform.store import Stored, put, unchanged
from itx.platform.table import Action, Key
from itx.streams.timers import move_timer
from itx.streams.wakes import Wake

WAKE_KIND = "retention"

DAY = 24 * 3600

AUDIT_WALK = "audit"


def _not_a_switch(given: object) -> object:
    """`true` would be read as one day."""
    if isinstance(given, bool):
        raise ValueError("should be a number of days, such as 90, or null")
    return given


Days = Annotated[int, Field(ge=1, le=36_500), BeforeValidator(_not_a_switch)]


class Retention(Input):
    days: Days | None = Field(
        None, description="How long finished executions and idle threads stay. Null is for ever."
    )
    audit_days: Days | None = Field(
        None, description="How long the audit trail's entries stay. Null is for ever."
    )

    @property
    def is_on(self) -> bool:
        return bool(self.days or self.audit_days)


class Sweep(Record):
    retention: Retention = Retention()
    due_at: float | None = None
    """When the next pass is due. A worker moves this ahead to keep others out while it sweeps."""
    places: dict[str, str] = {}
    """The last key that each walk has passed."""
    threads_begun_at: float = 0
    """When the walks through the threads last began from the oldest."""
    swept_at: float | None = None
    """When a sweep last found nothing more to remove."""

    def places_under(self, retention: Retention) -> dict[str, str]:
        """A new `audit_days` restarts the audit trail's walks, since passed entries may be due."""
        if retention.audit_days == self.retention.audit_days:
            return self.places
        return {name: at for name, at in self.places.items() if not name.startswith(AUDIT_WALK)}


def sweep_key(project: str) -> Key:
    return Key(f"config#{project}", "retention")


def sweep_wake(project: str) -> Wake:
    return Wake(kind=WAKE_KIND, project=project, target=project)


def transition(
    project: str, old: Stored[Sweep] | None, new: Sweep
) -> tuple[Stored[Sweep], list[Action]]:
    """The row as it will be, and the actions that write it and move its timer."""
    row = put(sweep_key(project), new, unchanged(old))
    was_due = old.value.due_at if old else None
    timer = move_timer(":".join(row.key), sweep_wake(project), was_due, new.due_at)
    return Stored(row.key, new, row.tag), [row, *timer]
