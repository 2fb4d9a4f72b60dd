"""The sweep: one bounded pass over a project's oldest data, for each time that its timer fires.

A pass has several walks, and takes one step of each in turn. A walk goes through rows that are
sorted by time. It remembers how far it got and stops at the first row that is too young, so a pass
reads little more than it removes.
"""

import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import chain, islice, zip_longest
from typing import Protocol

from itx.agents.directory import Directory
from itx.agents.thread import listing_partition
from itx.executions.pausing import Pause, pause_key
from itx.features.retention.entries import OldEntries, put_off_partition, put_off_sort
from itx.features.retention.records import AUDIT_WALK, DAY, Retention, Sweep, sweep_key, transition
from itx.features.retention.threads import OldThreads
from itx.platform.backend import Backend
from itx.platform.clock import iso_time
from itx.platform.errors import ItxError
from itx.platform.room import making_room
from itx.platform.store import Stored
from itx.platform.table import ConditionFailed, Row
from itx.streams.audit import entry_partitions
from itx.streams.wakes import Wake, WorkDeadline

logger = logging.getLogger(__name__)

STEPS_A_PASS = 500
_PASS_SECONDS = 20
_STEP_SECONDS = 30
"""A step begins only if the worker has at least this much time left."""
_CLAIM_SECONDS = 120
_REST_SECONDS = 600
_THREADS = "threads"


class DatedRows(Protocol):
    """Another feature's data, listed in rows whose sort keys start with an ISO time."""

    def partition(self, project: str) -> str: ...

    def remove(self, project: str, row: Row) -> None:
        """Delete the data that the row lists, and the row."""


@dataclass(frozen=True)
class _Walk:
    name: str | None
    """The name under which its progress is saved. None if it deletes every row that it passes."""
    partition: str
    before: str
    step: Callable[[Row], None]


@dataclass(frozen=True)
class Sweeper:
    backend: Backend
    directory: Directory
    entries: OldEntries
    threads: OldThreads
    others: Sequence[DatedRows]

    @making_room()
    def work(self, wake: Wake, deadline: WorkDeadline) -> None:
        project, clock = wake.project, self.backend.clock
        stored, now = self.backend.store.get(sweep_key(project), Sweep), clock.now()
        due_at = stored.value.due_at if stored else None
        # A pass that is due later than any rest could explain means that the clock has gone back.
        if stored is None or due_at is None or now < due_at <= now + _REST_SECONDS:
            return
        sweep = _rewound(stored.value, now)
        with suppress(ConditionFailed):  # Another worker has it, or the retention has changed.
            claim = self._save(project, stored, sweep.replace(due_at=now + _CLAIM_SECONDS))
            places, is_done = self._pass(project, claim, deadline)
            now = clock.now()
            rest = {"due_at": now + _REST_SECONDS, "swept_at": now} if is_done else {"due_at": now}
            self._save(project, claim, sweep.replace(places=places, **rest))

    def _pass(
        self, project: str, claim: Stored[Sweep], deadline: WorkDeadline
    ) -> tuple[dict[str, str], bool]:
        """Return how far each walk got, and whether nothing is left to remove."""
        clock, places = self.backend.clock, dict(claim.value.places)
        ends_at = clock.monotonic() + _PASS_SECONDS
        if claim.value.retention.days:
            self.directory.list_older_agents(project)
        walks = [self._rows(each, places) for each in self._walks(project, claim.value.retention)]
        stuck: set[_Walk] = set()
        steps = filter(None, chain.from_iterable(zip_longest(*walks)))
        for walk, row in islice(steps, STEPS_A_PASS):
            has_time = clock.monotonic() < ends_at and deadline.may_start(clock, _STEP_SECONDS)
            if not (has_time and self._is_still_wanted(project, claim)):
                return places, False
            if walk not in stuck and not _take_step(walk, row, places):
                stuck.add(walk)
        return places, next(steps, None) is None and not stuck

    def _is_still_wanted(self, project: str, claim: Stored[Sweep]) -> bool:
        """An operator who has just paused, or lengthened the retention, must lose nothing more."""
        latest, pause = self.backend.table.get([claim.key, pause_key(project)])
        is_paused = pause is not None and self.backend.store.decode(pause, Pause).value.paused
        return latest is not None and latest.tag == claim.tag and not is_paused

    def _rows(self, walk: _Walk, places: dict[str, str]) -> Iterator[tuple[_Walk, Row]]:
        # The retention may have grown, or the clock gone back.
        if walk.name and walk.name in places:
            places[walk.name] = min(places[walk.name], walk.before)
        after = places.get(walk.name or "")
        rows = self.backend.table.query(
            walk.partition, after=after, before=walk.before, limit=STEPS_A_PASS + 1
        )
        return ((walk, row) for row in rows)

    def _walks(self, project: str, retention: Retention) -> Iterator[_Walk]:
        now = self.backend.clock.now()
        look_at = partial(self.entries.look_at, project, retention)
        look_again = partial(self.entries.look_again, project, retention)
        yield _Walk(None, put_off_partition(project), put_off_sort(now + 1), look_again)
        for name, days in (("executions", retention.days), (AUDIT_WALK, retention.audit_days)):
            for partition in entry_partitions(project) if days else ():
                yield _Walk(f"{name} {partition}", partition, _ago(now, days), look_at)
        if retention.days:
            since, before = now - retention.days * DAY, _ago(now, retention.days)

            def remove(row: Row) -> None:
                self.threads.remove_if_idle(project, row.key.sort.rpartition("#")[2], since)

            for archived in (False, True):
                partition = listing_partition(project, "recent", archived)
                yield _Walk(f"{_THREADS} {partition}", partition, before, remove)
            for each in self.others:
                yield _Walk(None, each.partition(project), before, partial(each.remove, project))

    def _save(self, project: str, old: Stored[Sweep], new: Sweep) -> Stored[Sweep]:
        stored, actions = transition(project, old, new)
        self.backend.store.write(*actions)
        return stored


def _take_step(walk: _Walk, row: Row, places: dict[str, str]) -> bool:
    """A step that fails is tried again by the next pass, and holds up only its own walk."""
    try:
        walk.step(row)
    except (ItxError, ValueError) as error:
        logger.error("Retention could not get past %s: %s", row.key, type(error).__name__)
        return False
    if walk.name:
        places[walk.name] = row.key.sort
    return True


def _ago(now: float, days: int | None) -> str:
    return iso_time(max(now - (days or 0) * DAY, 0))


def _rewound(sweep: Sweep, now: float) -> Sweep:
    """The old threads that were kept get another look each day, once the walks have ended."""
    has_ended = sweep.swept_at is not None and sweep.swept_at >= sweep.threads_begun_at
    if sweep.threads_begun_at and (abs(now - sweep.threads_begun_at) < DAY or not has_ended):
        return sweep
    places = {name: at for name, at in sweep.places.items() if not name.startswith(_THREADS)}
    return sweep.replace(places=places, threads_begun_at=now)
