"""Setting, changing and removing schedules, each with its timer and its place in the count."""

from collections.abc import Callable, Iterator, Sequence

from itx.agents.claims import Claim
from itx.approvals.explanations import Ungranted
from itx.contexts.calls import Call
from itx.contexts.causes import descending_from, origin_of
from itx.contexts.contexts import Context
from itx.contexts.scope import Scope
from itx.features.schedules.leftovers import Leftovers
from itx.features.schedules.records import (
    CAUSE_PREFIX,
    Author,
    Schedule,
    ScheduleLimits,
    ScheduleSpec,
    schedule_key,
    schedules_partition,
)
from itx.platform.actors import PersonRef
from itx.platform.backend import Backend
from itx.platform.clock import is_ahead
from itx.platform.errors import ItxError
from itx.platform.expectations import Conditional
from itx.platform.ids import digest, new_id
from itx.platform.records import Record
from itx.platform.store import Stored, put, retry_on_conflict, unchanged
from itx.platform.table import Action, ConditionFailed, Delete, Key
from itx.platform.taint import OLDER
from itx.streams.timers import move_timer
from itx.streams.wakes import longest_delay, send_wake_at

ONE_OFF_RETRY_SECONDS = 60


class _Count(Record):
    schedules: int


class Schedules:
    def __init__(self, backend: Backend, limits: ScheduleLimits, leftovers: Leftovers) -> None:
        self.limits = limits
        self.leftovers = leftovers
        self._backend = backend
        self._store = backend.store

    def get(self, key: Key) -> Stored[Schedule] | None:
        return self._store.get(key, Schedule)

    def require(self, project: str, context: str, key: str) -> Schedule:
        stored = self.get(schedule_key(project, context, key))
        if stored is None:
            raise ItxError(
                "NOT_FOUND",
                f"There is no schedule {key} in the context {context}. Each belongs to the agent "
                "or context that set it, which the list shows.",
            )
        return stored.value

    def check(self, spec: ScheduleSpec, *, has_agent: bool) -> None:
        """Raise unless this could be set. It reads and writes nothing."""
        spec.check_task(self._backend.limits, has_agent=has_agent)
        spec.check_times(self._backend.clock.now(), self.limits.min_schedule_seconds)

    def of_project(
        self, project: str, context: str | None = None, after: str | None = None
    ) -> Iterator[Stored[Schedule]]:
        """The schedules of a project or of one context, ordered by context and key."""
        prefix = f"{context}#" if context else ""
        return self._store.query(schedules_partition(project), Schedule, prefix=prefix, after=after)

    def claims(self, project: str) -> Iterator[Claim]:
        for stored in self.of_project(project):
            schedule = stored.value
            if schedule.spec.managed:
                contexts = (schedule.context, *schedule.ancestors)
                yield Claim(f"the schedule {schedule.spec.key}", schedule.agent, contexts)

    def ungranted(self, project: str) -> Iterator[Ungranted]:
        for stored in self.of_project(project):
            schedule = stored.value
            if schedule.author.taint == OLDER and schedule.next_at is not None:
                text = "code" if schedule.spec.code else "message"
                yield Ungranted(
                    subject=f"The schedule {schedule.spec.key} of {schedule.agent}",
                    effect="may be a model's from before the guard, so its runs are tainted.",
                    step=f"If it is yours, give its {text} again: `itx schedules set "
                    f"{schedule.spec.key} --agent {schedule.agent} --{text} …`.",
                )

    def set(
        self,
        scope: Scope,
        spec: ScheduleSpec,
        author: Author,
        call: Call | None = None,
        actions: Sequence[Action] = (),
        condition: Conditional | None = None,
    ) -> None:
        """Set a schedule for an operator or a `call`. If its times stay, so does its next run."""
        now = self._backend.clock.now()
        self.check(spec, has_agent=scope.agent is not None)
        fresh = self._fresh(scope, spec, author, call, now)

        def change(old: Schedule | None) -> Schedule:
            if condition:
                condition.check_against("schedule", spec.key, old and old.spec)
            if old and call:
                check_unmanaged(old)
            elif old:
                old = self.unpaused(old, author)
            if old and spec.has_times_of(old.spec):
                return old.replace(spec=spec, author=author)
            # A call that waited for approval is judged as of the time when the script made it.
            spec.check_not_past(call.issued_at if call else now)
            if old is None:
                return fresh
            return fresh.replace(
                last_run=old.last_run, starting=old.starting, missed=old.missed, paused=old.paused
            )

        self.update(fresh.key, change, actions)

    def take_over(
        self, key: Key, spec: ScheduleSpec, author: Author, call: Call, actions: Sequence[Action]
    ) -> None:
        """Move another thread's schedule to the caller's context, with a new spec, in one write."""
        now, scope = self._backend.clock.now(), call.scope
        self.check(spec, has_agent=True)
        for _ in retry_on_conflict("the project's schedules"):
            stored = self.get(key)
            if stored is None:
                self.set(scope, spec, author, call, actions)
                return
            old, new = stored.value, self._fresh(scope, spec, author, call, now)
            check_unmanaged(old)
            if old.starting and old.due_at is not None and old.due_at <= now:
                raise ItxError("CONFLICT", "A run of the schedule is just starting. Try again.")
            if spec.has_times_of(old.spec):
                new = new.replace(next_at=old.next_at, cause=old.cause)
            else:
                spec.check_not_past(call.issued_at)
            new = new.replace(last_run=old.last_run, missed=old.missed, paused=old.paused)
            if self.get(new.key):  # The caller has a finished one-off of that key.
                self.update(new.key, lambda own: own if own and not own.is_disposable else None)
            (replaced,) = self._store.table.get([key])
            try:
                self._store.write(
                    Delete(key, stored.tag),
                    *move_timer(":".join(key), old.wake, old.due_at, None),
                    self._store.fit(put(new.key, new, unchanged(None))),
                    *move_timer(":".join(new.key), new.wake, None, new.due_at),
                    *actions,
                )
            except ConditionFailed as failure:
                if failure.keys & {action.key for action in actions}:
                    raise
                continue
            if replaced:
                self._store.release(replaced)
            self.update(new.key, lambda moved: moved)  # This wakes it if it is due.
            return

    def change(
        self, key: Key, change: Callable[[Schedule], Schedule | None], actions: Sequence[Action]
    ) -> None:
        """Change or remove a schedule for a script."""

        def checked(old: Schedule | None) -> Schedule | None:
            if old is None:
                raise ItxError("NOT_FOUND", "The schedule has just been removed.")
            check_unmanaged(old)
            return change(old)

        self.update(key, checked, actions)

    def unpaused(self, schedule: Schedule, by: Author) -> Schedule:
        """The times that went by are dropped, but a one-off that is overdue runs at once."""
        if not schedule.paused:
            return schedule
        now, due = self._backend.clock.now(), schedule.next_at
        if due is not None and due <= now and schedule.spec.at is None:
            due = schedule.spec.following(due, now)
        return schedule.replace(paused=False, next_at=due, author=schedule.author.joined_by(by))

    def agents_in_use(self, project: str) -> Iterator[str | None]:
        """The agent in which each schedule that will run again lives, or keeps its state."""
        for schedule in (each.value for each in self.of_project(project)):
            if not schedule.is_disposable:
                yield schedule.agent
                yield schedule.last_run.agent if schedule.last_run and schedule.spec.code else None

    def forget(self, context: Context) -> None:
        for stored in list(self.of_project(context.project, context.id)):
            self.update(stored.key, lambda _: None)

    def forget_person(self, project: str, person: PersonRef) -> None:
        def unless_theirs(schedule: Schedule | None) -> Schedule | None:
            owner = schedule.author.turn.person if schedule else None
            return None if owner and owner.account == person.account else schedule

        for stored in list(self.of_project(project)):
            if unless_theirs(stored.value) is None:
                self.update(stored.key, unless_theirs)

    def resume(self, context: Context) -> None:
        """Resume the resting schedules at or below a context. A missed run is due at once."""
        for stored in self.of_project(context.project):
            schedule = stored.value
            if schedule.resting and context.id in (schedule.context, *schedule.ancestors):
                self.update(stored.key, lambda old: old and old.replace(resting=False))

    def update(
        self,
        key: Key,
        change: Callable[[Schedule | None], Schedule | None],
        actions: Sequence[Action] = (),
    ) -> None:
        """Change a schedule, retrying after a conflict. None stands for no schedule."""
        for _ in retry_on_conflict("the project's schedules"):
            old = self.get(key)
            new = change(old.value if old else None)
            new = new and self.by_present_time(new)
            try:
                self.commit(old, new, actions)
            except ConditionFailed as failure:
                if failure.keys & {action.key for action in actions}:
                    raise
                continue
            if new:
                self.wake_if_near(new)
            return

    def commit(
        self, old: Stored[Schedule] | None, new: Schedule | None, actions: Sequence[Action] = ()
    ) -> None:
        """Raises ConditionFailed unless the schedule is still `old`."""
        schedule = old.value if old else new
        if schedule is None:
            self._store.write(*actions)
            return
        key, when = schedule.key, unchanged(old)
        write = self._store.fit(put(key, new, when)) if new else None
        due = (old.value.due_at if old else None, new.due_at if new else None)
        timer = move_timer(":".join(key), schedule.wake, *due)
        count = [] if old and new else [self._counted(schedule.project, 1 if new else -1)]
        left = [] if new else self.leftovers.left_by(schedule)
        (replaced,) = self._store.table.get([key])
        self._store.write(write or Delete(key, when), *timer, *count, *left, *actions)
        if replaced and not (write and write.data == replaced.data):
            self._store.release(replaced)

    def by_present_time(self, schedule: Schedule) -> Schedule:
        """Bring the next run forward if it was set by a clock that has since gone back."""
        spec, next_at, now = schedule.spec, schedule.next_at, self._backend.clock.now()
        if next_at is None:
            return schedule
        if spec.at is None:
            latest = spec.following(next_at, now)
        else:
            put_off = max(self.limits.min_schedule_seconds, ONE_OFF_RETRY_SECONDS)
            latest = max(spec.first(now), now + put_off)
        if latest is None or not is_ahead(next_at, latest):
            return schedule
        # The times that the wrong clock skipped were never missed.
        return schedule.replace(next_at=latest, missed=0)

    def wake_if_near(self, schedule: Schedule) -> None:
        """Wake a schedule that is due, or a one-off that the next tick would be late for."""
        if schedule.due_at is None:
            return
        left = schedule.due_at - self._backend.clock.now()
        is_one_off = schedule.spec.at is not None and schedule.next_at is not None
        if left <= 0 or (is_one_off and left < longest_delay(self._backend)):
            send_wake_at(self._backend, schedule.wake, schedule.due_at)

    def _fresh(
        self, scope: Scope, spec: ScheduleSpec, author: Author, call: Call | None, now: float
    ) -> Schedule:
        next_at, cause = spec.first(now), None
        earliest = now + self.limits.min_schedule_seconds
        if call and spec.at is not None and next_at < earliest:
            if call.cause.startswith(CAUSE_PREFIX):
                next_at = earliest  # Otherwise one-offs that set one-offs could loop at full speed.
            else:
                cause = shared_cause(call)
        return Schedule(
            project=scope.project,
            context=scope.context.id,
            ancestors=scope.context.ancestors,
            agent=scope.agent,
            spec=spec,
            author=author,
            epoch=new_id("sch"),
            next_at=next_at,
            cause=cause,
        )

    def _counted(self, project: str, change: int) -> Action:
        """Every creation and removal rewrites one row on a condition, so the limit is exact."""
        limit = self.limits.max_schedules
        key = Key(f"config#{project}", "schedule-count")
        while True:
            stored = self._store.get(key, _Count)
            count = (stored.value.schedules if stored else 0) + change
            if change < 0 or count <= limit:
                return put(key, _Count(schedules=count), unchanged(stored))
            finished = next((s for s in self.of_project(project) if s.value.is_disposable), None)
            if finished:
                self.commit(finished, None)
            elif self._store.get(key, _Count) == stored:
                raise ItxError(
                    "LIMIT_EXCEEDED",
                    f"The project has {limit:,} schedules, which is the limit "
                    "(ITX_MAX_SCHEDULES). Cancel one first.",
                    {"limit": limit},
                )


def shared_cause(call: Call) -> str:
    """All the runs that one input starts at short notice have this cause, and share its limits."""
    return descending_from(CAUSE_PREFIX + digest(call.cause), origin_of(call.cause))


def author_of(call: Call) -> Author:
    origin = origin_of(call.cause) if call.taint else None
    return Author(
        guarded=call.guarded,
        by_member=call.scope.by_member,
        taint=call.taint,
        origin=origin,
        turn=call.turn,
    )


def check_unmanaged(schedule: Schedule) -> None:
    if schedule.spec.managed:
        raise ItxError(
            "FORBIDDEN",
            f"The schedule {schedule.spec.key} was set up by `itx apply`. Change its file and "
            "apply it again.",
        )
