"""Schedules, as operators see and change them."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import islice
from typing import Literal

from pydantic import Field

from itx.agents.agents import Agents, Opening
from itx.agents.events import AgentCreated
from itx.agents.thread import check_agent_name
from itx.api.caller import Caller
from itx.api.paging import Paged, page
from itx.api.procedure import Done, procedure
from itx.contexts.turns import Turn
from itx.features.schedules.records import Author, Schedule, ScheduleKey, ScheduleSpec, schedule_key
from itx.features.schedules.recurrence import Recurrence
from itx.features.schedules.run_outcomes import RunInfo, RunOutcomes
from itx.features.schedules.schedules import Schedules
from itx.features.schedules.worker import ScheduleWorker
from itx.platform.actors import PersonRef
from itx.platform.clock import Clock, iso_time
from itx.platform.errors import ItxError
from itx.platform.expectations import Conditional
from itx.platform.records import Input, Record
from itx.platform.store import Store
from itx.platform.taint import Taint
from itx.triggers.trigger import Triggers, require_preset

_PREVIEWED_RUNS = 5


class ScheduleInfo(ScheduleSpec):
    in_words: str
    agent: str | None
    context: str
    status: Literal["scheduled", "paused", "resting", "finished"]
    next_at: str | None
    held_up_by: str | None = Field(description="The limit that keeps a due run from starting.")
    last_run: RunInfo | None
    missed: int = Field(description="How many runs have been skipped since `lastRun` began.")
    guarded: bool = Field(description="It is not an operator's, so the guard judges its runs.")
    tainted: Taint | None = Field(description="What the code that set it had taken in.")
    person: PersonRef | None = Field(None, description="Whom its runs act for.")

    @classmethod
    def of(cls, schedule: Schedule, outcomes: RunOutcomes) -> "ScheduleInfo":
        run = schedule.last_run
        return cls(
            **dict(schedule.spec),
            in_words=schedule.spec.worded(),
            agent=schedule.agent,
            context=schedule.context,
            status=schedule.status,
            next_at=None if schedule.next_at is None else iso_time(schedule.next_at),
            held_up_by=schedule.held_up_by if schedule.status == "scheduled" else None,
            last_run=outcomes.describe(schedule.project, run) if run else None,
            missed=schedule.missed,
            guarded=schedule.author.guarded,
            tainted=schedule.author.taint,
            person=schedule.author.turn.person,
        )


class Owner(Input):
    agent: str | None = Field(None, description="This agent's, not the project's.")
    context: str | None = Field(None, description="This context's, not the project's.")


class ListSchedules(Paged, Owner):
    pass


class SchedulePage(Record):
    schedules: list[ScheduleInfo]
    next: str | None


class PutSchedule(ScheduleSpec, Owner):
    pass


class UpdateSchedule(Conditional, PutSchedule):
    pass


class ScheduleTimes(Record):
    in_words: str
    times: list[str]


class OneSchedule(Owner):
    key: ScheduleKey


@dataclass(frozen=True)
class ScheduleProcedures:
    schedules: Schedules
    outcomes: RunOutcomes
    worker: ScheduleWorker
    triggers: Triggers
    agents: Agents
    store: Store
    clock: Clock
    check_syntax: Callable[[str], None]

    @procedure("schedules.list", "GET /schedules")
    def list(self, caller: Caller, args: ListSchedules) -> SchedulePage:
        """The schedules of every context, or of one, each with its next time and last outcome."""
        context = self._context_id(caller, args) if args.agent or args.context else None
        found = self.schedules.of_project(caller.project, context, args.after)
        infos = ((each.key.sort, ScheduleInfo.of(each.value, self.outcomes)) for each in found)
        schedules, following = page(infos, args.limit)
        return SchedulePage(schedules=schedules, next=following)

    @procedure("schedules.preview", "GET /schedule-times")
    def preview(self, caller: Caller, args: Recurrence) -> ScheduleTimes:
        """Some times in words, and the first five runs of a schedule that was given them now."""
        now = self.clock.now()
        args.check_times(now, self.schedules.limits.min_schedule_seconds)
        args.check_not_past(now)
        times = islice(args.upcoming(now), _PREVIEWED_RUNS)
        return ScheduleTimes(in_words=args.worded(), times=[iso_time(each) for each in times])

    @procedure("schedules.put", "PUT /schedules/{key}", audit="key")
    def put(self, caller: Caller, args: PutSchedule) -> ScheduleInfo:
        """Create or replace a schedule. If its times are the same, its next run does not move."""
        return self._save(caller, args, _author(caller))

    def _save(
        self,
        caller: Caller,
        args: PutSchedule,
        author: Author,
        condition: Conditional | None = None,
    ) -> ScheduleInfo:
        project = caller.project
        self._check_fields(args)
        self._check_agent(caller, args)
        self._check_new_code(caller, args)
        require_preset(self.store, project, args.preset)
        if args.agent is not None and args.context is None:
            opening = Opening(AgentCreated(source=caller.source, preset=args.preset))
            self.agents.ready(project, caller.agent_name(args.agent), opening)
        scope = caller.context(self._context_id(caller, args))
        self.triggers.check(args, scope.agent)
        spec = ScheduleSpec(**args.model_dump(exclude={"agent", "context"}))
        # A set-up's schedule is the project's, and must outlast whoever applied it.
        author = author.replace(turn=Turn()) if spec.managed else author
        self.schedules.set(scope, spec, author, condition=condition)
        schedule = self.schedules.require(project, scope.context.id, args.key)
        return ScheduleInfo.of(schedule, self.outcomes)

    @procedure("schedules.update", "PATCH /schedules/{key}", audit="key")
    def update(self, caller: Caller, given: UpdateSchedule) -> ScheduleInfo:
        """Change some of a schedule's fields, creating it if need be."""
        args = given.only(PutSchedule)
        old = self._stored(caller, args)
        # The write checks again. This check reports a deleted schedule as that, not as bad input.
        given.check_against("schedule", args.key, old and old.spec)
        # An operator vouches only for text that they give, not for what they leave as it is.
        author = _author(caller)
        if old and not (args.code or args.message):
            author = old.author.joined_by(author)
        args = args.keeping(old and old.spec, ("at", "every", "cron"), ("code", "message"))
        return self._save(caller, args, author, given)

    @procedure("schedules.delete", "DELETE /schedules/{key}", audit="key")
    def delete(self, caller: Caller, args: OneSchedule) -> Done:
        """Delete a schedule. A run that has started goes on."""
        self.schedules.update(self._require(caller, args).key, lambda _: None)
        return Done()

    @procedure("schedules.run", "POST /schedules/{key}/run", keyed=True, status=202, audit="key")
    def run(self, caller: Caller, args: OneSchedule) -> ScheduleInfo:
        """Start an extra run, which becomes `lastRun`. While a run is open, this is a 409."""
        schedule = self._require(caller, args)
        author = schedule.author.joined_by(_author(caller))
        self.worker.run_now(schedule.replace(author=author), caller.new_id("exe"))
        return ScheduleInfo.of(self._require(caller, args), self.outcomes)

    def check(self, caller: Caller, args: PutSchedule) -> None:
        """Refuse what `put` would, and change nothing. Its preset need not exist yet."""
        self._check_fields(args)
        if args.agent is not None:
            check_agent_name(args.agent)
        self._check_agent(caller, args)
        old = self._stored(caller, args)
        if not (old and args.has_times_of(old.spec)):
            args.check_not_past(self.clock.now())

    def _check_fields(self, args: PutSchedule) -> None:
        self.schedules.check(args, has_agent=bool(args.agent or args.context))
        self.triggers.check(args, args.agent)

    def _check_new_code(self, caller: Caller, args: PutSchedule) -> None:
        """Stored code is not checked again, so that a broken schedule can still be changed."""
        old = self._stored(caller, args) if args.code else None
        if args.code and not (old and old.spec.code == args.code):
            self.check_syntax(args.code)

    def _check_agent(self, caller: Caller, args: PutSchedule) -> None:
        """A managed schedule must not run in an agent that a script made first."""
        if args.managed and args.context is None:
            self.triggers.check_agent(caller.project, args.agent)

    def _stored(self, caller: Caller, args: PutSchedule) -> Schedule | None:
        project, context = caller.project, args.context
        if args.agent is not None:
            context = context or self.agents.thread(project, args.agent).state.context_id
        else:
            context = context or project
        stored = self.schedules.get(schedule_key(project, context, args.key)) if context else None
        return stored.value if stored else None

    def _require(self, caller: Caller, args: OneSchedule) -> Schedule:
        return self.schedules.require(caller.project, self._context_id(caller, args), args.key)

    def _context_id(self, caller: Caller, owner: Owner) -> str:
        if owner.context is not None:
            scope = caller.context(owner.context)
            if owner.agent not in (None, scope.agent):
                message = f"The agent {owner.agent} has no context {owner.context}."
                raise ItxError("NOT_FOUND", message)
            return scope.context.id
        if owner.agent is None:
            return caller.project
        return self.agents.ready(caller.project, owner.agent).scope.context.id


def _author(caller: Caller) -> Author:
    return Author(turn=Turn.of(caller.person, id=""))
