"""Timers: the durable record that work is waiting, and `tick`, which wakes it when it is due.

A timer's owner keeps the due time in its own row, and moves or deletes the timer in the same
transaction as that row. So a timer exists exactly as long as its owner says.
"""

import math
from contextlib import suppress

from itx.platform.backend import Backend
from itx.platform.ids import digest
from itx.platform.records import Record
from itx.platform.store import put
from itx.platform.table import Action, ConditionFailed, Delete, Key
from itx.streams.wakes import Wake, send_wake

_PARTITIONS = 16
_MAX_BACKOFF_SECONDS = 300


class Timer(Record):
    wake: Wake
    fired: int = 0
    not_before: float = 0


def move_timer(owner: str, wake: Wake, old: float | None, new: float | None) -> list[Action]:
    """The actions that take an owner's timer from one due time to another. None is no timer."""
    old_key, new_key = (None if due is None else _key(owner, due) for due in (old, new))
    if old_key == new_key:
        return []
    actions: list[Action] = [Delete(old_key)] if old_key else []
    return [*actions, put(new_key, Timer(wake=wake))] if new_key else actions


def tick(backend: Backend, *, restarted: bool = False) -> int:
    """Wake what is due, and return how many wake-ups that took.

    After a restart of the only process, wake-ups in flight and leases have died with it, so all
    that would have been due within a lease's time is due now.
    """
    now = backend.clock.now()
    horizon = now + backend.timing.lease_seconds + 1 if restarted else now
    woken: set[Wake] = set()
    not_due = f"{math.floor(horizon * 1000) + 1:015d}"
    for partition in range(_PARTITIONS):
        for row in backend.store.query(f"timers#{partition}", Timer, before=not_due):
            timer = row.value
            if timer.not_before > now and not restarted:
                continue
            if timer.wake not in woken:
                woken.add(timer.wake)
                # The lane's own group may be stuck behind the message of a worker that died.
                send_wake(backend, timer.wake, fresh_group=not restarted)
            if not restarted:
                delay = min(2 ** (timer.fired + 1), _MAX_BACKOFF_SECONDS)
                later = timer.replace(fired=min(timer.fired + 1, 16), not_before=now + delay)
                with suppress(ConditionFailed):  # Its owner has moved it meanwhile.
                    backend.store.write(put(row.key, later, when=row.tag))
    return len(woken)


def wake_project(backend: Backend, project: str, due_by: float) -> None:
    """Wake a project's work at once, however far `tick` has backed off from it."""
    not_due = f"{math.floor(due_by * 1000) + 2:015d}"
    partitions = (f"timers#{number}" for number in range(_PARTITIONS))
    rows = (row for each in partitions for row in backend.store.query(each, Timer, before=not_due))
    for wake in dict.fromkeys(row.value.wake for row in rows):
        if wake.project == project:
            send_wake(backend, wake)


def _key(owner: str, due: float) -> Key:
    name = digest(owner)
    # Rounded up, so that a timer never fires before its owner considers the work due.
    return Key(f"timers#{int(name, 16) % _PARTITIONS}", f"{math.ceil(due * 1000):015d}#{name}")
