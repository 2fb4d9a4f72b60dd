"""Firing a schedule.

A run is named by its schedule and its due time, and begins in three steps: the schedule is marked
as starting it, it is started, and the schedule moves on. The mark blocks every other run. After a
crash between the steps, or with two workers at once, the second start finds the first and does
nothing.
"""

import logging
from contextlib import suppress
from dataclasses import dataclass, replace

from itx.access.people import People
from itx.agents.agents import Agents
from itx.contexts.causes import descending_from
from itx.contexts.registry import Registry
from itx.contexts.scope import Scope
from itx.contexts.threads import urls_in
from itx.features.schedules.records import CAUSE_PREFIX, KIND, Schedule, Start, schedules_partition
from itx.features.schedules.run_outcomes import RunOutcomes
from itx.features.schedules.schedules import ONE_OFF_RETRY_SECONDS, Schedules
from itx.platform.clock import Clock
from itx.platform.errors import ItxError, unless_gone
from itx.platform.ids import digest
from itx.platform.outcomes import Failure
from itx.platform.settings import Limits
from itx.platform.store import Stored, retry_on_conflict, unchanged
from itx.platform.table import Check, ConditionFailed, Key
from itx.streams.wakes import Wake, WorkDeadline
from itx.triggers.records import Run
from itx.triggers.trigger import Trigger, Triggers

logger = logging.getLogger(__name__)

_START_SECONDS = 60
"""A start that has taken longer than this has crashed, and no longer blocks other runs."""
_FINAL_ERRORS = ("BAD_REQUEST", "NOT_FOUND", "TOO_LARGE", "FORBIDDEN")
"""These errors fail a run. After any other, the timer tries the run again."""


@dataclass(frozen=True)
class ScheduleWorker:
    schedules: Schedules
    outcomes: RunOutcomes
    triggers: Triggers
    registry: Registry
    agents: Agents
    clock: Clock
    limits: Limits
    people: People

    def work(self, wake: Wake, deadline: WorkDeadline) -> None:
        key = Key(schedules_partition(wake.project), wake.target)
        for _ in retry_on_conflict("the schedule"):
            with suppress(ConditionFailed):
                if stored := self._if_due(key):
                    self._fire(stored)
                return

    def run_now(self, schedule: Schedule, run_id: str, cause: str | None = None) -> None:
        """Start an extra run, which leaves the next one where it is."""
        scope = self.registry.scope(schedule.project, schedule.context)
        if self._archived(scope):
            raise ItxError("CONFLICT", "The schedule's thread is archived. Unarchive it first.")
        start = self._mark_extra_start(schedule.key, run_id)
        if start is None:
            return

        def ended(old: Schedule | None, **changes: Run | int) -> Schedule | None:
            return old.replace(starting=None, **changes) if old and old.starting == start else old

        try:
            run = self._start(_trigger(schedule, scope, run_id, cause), schedule, start)
        except ItxError:
            self.schedules.update(schedule.key, ended)
            raise
        self.schedules.update(schedule.key, lambda old: ended(old, last_run=run, missed=0))
        self._record_if_deleted(schedule, run)

    def _mark_extra_start(self, key: Key, run_id: str) -> Start | None:
        """None if this run has been made already, or if the schedule is gone."""
        for _ in retry_on_conflict("the schedule"):
            stored = self.schedules.get(key)
            if stored is None or (stored.value.last_run and stored.value.last_run.id == run_id):
                break
            schedule = stored.value
            if start := _start_of(schedule, run_id):
                return start
            if why := self._why_busy(schedule):
                raise ItxError("CONFLICT", f"The schedule {schedule.spec.key} was not run: {why}")
            start = Start(run_id=run_id, at=self.clock.now(), missed=schedule.missed)
            with suppress(ConditionFailed):
                self.schedules.commit(stored, schedule.replace(starting=start))
                return start
        return None

    def _if_due(self, key: Key) -> Stored[Schedule] | None:
        stored, now = self.schedules.get(key), self.clock.now()
        if stored is None or stored.value.due_at is None:
            return None
        if stored.value.due_at <= now:
            return stored
        schedule = self.schedules.by_present_time(stored.value)
        if schedule != stored.value:
            self.schedules.commit(stored, schedule)
        self.schedules.wake_if_near(schedule)
        return None

    def _fire(self, stored: Stored[Schedule]) -> None:
        schedule, due = stored.value, stored.value.next_at
        scope = self._scope(schedule)
        if due is None or scope is None:
            self.schedules.commit(stored, None)
            return
        if still_archived := self._archived(scope):
            self.schedules.commit(stored, schedule.replace(resting=True), [still_archived])
            return
        run_id = f"exe_{digest(schedule.epoch, repr(due))}"
        start = _start_of(schedule, run_id)
        if start is None:
            now = self.clock.now()
            if self._why_busy(schedule):
                self.schedules.commit(stored, _skipped(schedule, due, now))
                logger.warning("Run %s did not start, since an earlier one is open", run_id)
                return
            missed = schedule.missed + schedule.spec.times_passed(due, now)
            start = Start(run_id=run_id, at=now, missed=missed)
            self.schedules.commit(stored, schedule.replace(starting=start))
        trigger = _trigger(schedule, scope, run_id, schedule.cause)
        try:
            run = self._start(trigger, schedule, start)
        except ItxError as error:
            if error.code == "LIMIT_EXCEEDED":  # The schedule is still due, so its timer retries.
                logger.warning("Run %s is waiting for room. %s", run_id, error.message)
                if not schedule.held_up_by:
                    self._note_hold_up(schedule.key, start, error.message)
                return
            if error.code not in _FINAL_ERRORS:
                raise
            self.triggers.report(trigger, error)
            run = Run(at=self.clock.now(), missed=start.missed, error=Failure.of(error))

        def move_on(old: Schedule | None) -> Schedule | None:
            if old is None or old.starting != start:
                return old
            ran = old.replace(last_run=run, starting=None, missed=0, held_up_by=None)
            if old.epoch != schedule.epoch:  # It has been given other times meanwhile.
                return ran
            spec, now = old.spec, self.clock.now()
            # If a crash delayed the start, more of the schedule's times have passed since.
            missed = spec.times_passed(due, now) - spec.times_passed(due, start.at)
            return ran.replace(next_at=spec.following(due, now), missed=missed)

        self.schedules.update(schedule.key, move_on)
        self._record_if_deleted(schedule, run)

    def _record_if_deleted(self, schedule: Schedule, run: Run) -> None:
        """The schedule may have been deleted, and even made again, while its run was starting."""
        latest = self.schedules.get(schedule.key)
        if latest is None or latest.value.last_run is None:
            self.schedules.leftovers.record(schedule, run)

    def _note_hold_up(self, key: Key, start: Start, why: str) -> None:
        self.schedules.update(
            key, lambda old: old.replace(held_up_by=why) if old and old.starting == start else old
        )

    def _why_busy(self, schedule: Schedule) -> str | None:
        left = self.schedules.leftovers.before(schedule)
        start, run = schedule.starting or left.starting, schedule.last_run or left.last_run
        if start and abs(self.clock.now() - start.at) < _START_SECONDS:
            return "another run is just starting."
        if run is None or not self.outcomes.is_open(schedule.project, run):
            return None
        execution = run.execution_id
        how = f"cancel the execution {execution}" if execution else f"stop {run.agent}"
        return (
            f"its last run is still open. Wait for it, decide the approvals that it needs, "
            f"or {how}."
        )

    def _scope(self, schedule: Schedule) -> Scope | None:
        """None for a schedule that a script set while its context was being deleted."""
        with unless_gone():
            return self.registry.scope(schedule.project, schedule.context)
        return None

    def _archived(self, scope: Scope) -> Check | None:
        """A condition that the thread is still archived, so that no `resume` is missed.

        None if the thread is not archived.
        """
        for name in scope.lineage:
            thread = self.agents.thread(scope.project, name)
            if thread.state.archived:
                return Check(thread.cursor.stream.head_key, unchanged(thread.cursor.stored))
        return None

    def _start(self, trigger: Trigger, schedule: Schedule, start: Start) -> Run:
        spec, missed = schedule.spec, start.missed
        trigger = self._for_person_now(trigger, schedule)
        if spec.code:
            run = self.triggers.run_script(
                trigger, spec.code, {"missed": missed} if missed else None
            )
        else:
            note = f"\n\n(Runs of this schedule missed since the last: {missed:,}.)"
            text = f"{spec.message}{note if missed else ''}"
            fits = len(text.encode()) <= self.limits.max_message_bytes
            typed = [] if trigger.guarded or trigger.taint else urls_in(text)
            run = self.triggers.send_message(trigger, text if fits else spec.message or "", typed)
        return run.replace(id=start.run_id, missed=missed)

    def _for_person_now(self, trigger: Trigger, schedule: Schedule) -> Trigger:
        """The trigger with its person's present role. Raise if they may no longer run it."""
        turn = schedule.author.turn
        if turn.person is None:
            return replace(trigger, turn=turn)
        person = self.people.of_account(schedule.project, turn.person.account)
        if (
            person is None
            or person.role == "viewer"
            or (person.role != "admin" and not schedule.agent)
        ):
            now = f"is now a {person.role}" if person else "is gone"
            raise ItxError(
                "FORBIDDEN",
                f"It acts for {turn.person.id}, who {now}. "
                "Someone else can set it again, or cancel it.",
            )
        if person.role == "member" and not trigger.guarded:  # They were an admin when they set it.
            trigger = replace(trigger, guarded=True, by_member=True)
        return replace(trigger, turn=turn.replace(askers=[person.ref], payer=person.ref))


def _start_of(schedule: Schedule, run_id: str) -> Start | None:
    return schedule.starting if schedule.starting and schedule.starting.run_id == run_id else None


def _skipped(schedule: Schedule, due: float, now: float) -> Schedule:
    """A repeating schedule skips the run. A one-off has no later run to make up, so it waits."""
    spec = schedule.spec
    if spec.at is not None:
        return schedule.replace(next_at=now + ONE_OFF_RETRY_SECONDS)
    missed = schedule.missed + 1 + spec.times_passed(due, now)
    return schedule.replace(next_at=spec.following(due, now), missed=missed)


def _trigger(schedule: Schedule, scope: Scope, run_id: str, cause: str | None) -> Trigger:
    author, own = schedule.author, CAUSE_PREFIX + run_id
    return Trigger(
        schedule.project,
        kind=KIND,
        name=schedule.spec.key,
        destination=schedule.spec,
        run_id=run_id,
        cause=cause or (descending_from(own, author.origin) if author.origin else own),
        agent=scope.agent,
        scope=scope,
        guarded=author.guarded,
        by_member=author.by_member,
        taint=author.taint,
        limiting_preset=author.limiting_preset,
    )
