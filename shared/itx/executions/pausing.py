"""Pausing a project: its scripts and model requests wait, with their timers, until it resumes."""

from dataclasses import dataclass
from typing import Self

from itx.platform.actors import Actor, Named
from itx.platform.backend import Backend
from itx.platform.clock import iso_time
from itx.platform.ids import new_id
from itx.platform.room import making_room
from itx.platform.store import Store, put, retry_on_conflict, unchanged
from itx.platform.table import ConditionFailed, Key, Row
from itx.streams.audit import AuditEntry
from itx.streams.timers import wake_project


class Pause(Named):
    paused: bool = False
    by: Actor | None = None
    """Who last paused or resumed the project."""
    at: str | None = None
    reason: str | None = None

    @classmethod
    def in_row(cls, store: Store, row: Row | None) -> Self:
        return store.decode(row, cls).value if row else cls()


def read_pause(store: Store, project: str) -> Pause:
    stored = store.get(pause_key(project), Pause)
    return stored.value if stored else Pause()


def recheck_seconds(backend: Backend) -> float:
    """How far off paused work sets its timer: too far for a delayed wake-up."""
    return backend.timing.tick_seconds + 60


@dataclass(frozen=True)
class Pauses:
    backend: Backend

    @making_room()  # A full disk may be the very reason for it.
    def set(
        self,
        project: str,
        paused: bool,
        actor: Actor,
        reason: str | None = None,
        asked_at: float | None = None,
    ) -> Pause:
        """asked_at: a request that is acted on late, or again, must not undo a later one."""
        store, now = self.backend.store, self.backend.clock.now()
        at = iso_time(asked_at or now)
        pause = Pause(paused=paused, by=actor, at=at, reason=reason)
        action = "project.paused" if paused else "project.resumed"
        audit = AuditEntry(id=new_id("aud"), at=iso_time(now), actor=actor, action=action)
        for _ in retry_on_conflict("the project's pause"):
            stored = store.get(pause_key(project), Pause)
            old = stored.value if stored else Pause()
            if old.paused == paused or (asked_at and (old.at or "") > at):
                pause = old
                break
            try:
                store.write(put(pause_key(project), pause, unchanged(stored)), *audit.rows(project))
                break
            except ConditionFailed:
                continue
        if not pause.paused:
            wake_project(self.backend, project, now + recheck_seconds(self.backend))
        return pause


def pause_key(project: str) -> Key:
    return Key(f"config#{project}", "pause")
