"""Reports on the past: usage by day, the audit trail, and executions."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache
from itertools import groupby, islice

from pydantic import Field

from itx.access.people import People
from itx.agents.budgets import Budgets
from itx.agents.usage import DailyUsage, Holder, Holders, Item, by_agent, by_holder
from itx.api.caller import Caller
from itx.api.paging import MAX_PAGE, Limit, Paged, page
from itx.api.procedure import procedure
from itx.api.times import parse_since, parse_until
from itx.contexts.contexts import context_key
from itx.executions.executions import Executions
from itx.executions.records import EXECUTION_RAN, Ending, Execution, Script
from itx.platform.actors import Actor, Named, PersonRef
from itx.platform.clock import Clock, iso_time
from itx.platform.ids import NAME
from itx.platform.outcomes import Failure
from itx.platform.records import Record
from itx.platform.store import Store
from itx.platform.taint import Taint
from itx.platform.term_index import AnyOf
from itx.platform.texts import clip
from itx.streams.audit import AuditEntry, audit_index, read_audit

_DELETED = Taint(kind="deleted", source="an execution whose record has gone")
_END_OF_DAY = "$"
"""After a date, this sorts behind all of that day's rows."""
_MAX_ADDED_UP = 2_000
_MIN_READ = 100
_ERROR_CHARS = 300
_MAX_SCANNED = 10_000
"""A request reads only this many entries, so a rare match gives a short page, not a timeout."""


_AgentTest = Callable[[str | None], bool]


def _agent_tests(caller: Caller) -> tuple[_AgentTest, _AgentTest]:
    """Whether a row of some agent, or of none, is within reach, and whether it may be seen."""

    def spans(agent: str | None) -> bool:
        return caller.spans_agent(agent) if agent else caller.reaches_all or not caller.sees_all

    return cache(spans), cache(caller.sees_context)


class ReadUsage(Paged):
    since: str = Field("30d", description="Such as 7d or 2027-01-31.")
    by: Holder | None = Field(None, description="A row for each of these, in place of each agent.")
    limit: Limit = MAX_PAGE


class UsagePage(Record):
    usage: list[DailyUsage]
    next: str | None


class Filter(Paged):
    since: str | None = Field(None, description="Such as 24h, 7d, yesterday or 2027-01-31T09:00Z.")
    until: str | None = Field(None, description="Before this time, or up to the end of this day.")
    actor: str | None = Field(None, description="Such as `admin`, or `KIND:NAME` or either half.")
    agent: str | None = None
    call: str | None = Field(None, description="A dotted path that was called, or its start.")

    @property
    def call_path(self) -> str:
        return (self.call or "").removeprefix("ctx.").rstrip(".*")

    def matches(self, entry: AuditEntry) -> bool:
        call = self.call_path
        called = (f"{path}." for path in entry.details.get("calls", []))
        return (
            self.actor in (None, entry.actor, entry.actor.kind, entry.actor.name)
            and self.agent in (None, entry.agent)
            and (not call or any(path.startswith(f"{call}.") for path in called))
        )


class ListExecutions(Filter):
    outcome: Ending | None = Field(None, description="Only those that have ended in this way.")


class ReadAudit(Filter):
    action: str = Field("", description="Such as `approval.approved`, or its start.")

    def conditions(self, caller: Caller) -> list[AnyOf]:
        """The index lookups that find every visible match, and possibly a few other entries."""
        project, found = caller.project, []
        if self.call_path:
            found.append(AnyOf(audit_index(project, "call"), prefixes=[f"{self.call_path}."]))
        if self.agent:
            found.append(AnyOf(audit_index(project, "agent"), terms=[self.agent]))
        elif (prefixes := caller.agent_prefixes) is not None:
            own = [caller.own_agent] if caller.own_agent else []
            found.append(AnyOf(audit_index(project, "agent"), own, prefixes))
        if self.actor:
            # The text may be a whole actor, or a name that has a colon of its own.
            terms = {self.actor, Actor(self.actor).name or Actor(self.actor).kind}
            found.append(AnyOf(audit_index(project, "actor"), terms))
        if self.action == EXECUTION_RAN:
            found.append(AnyOf(audit_index(project, "action"), terms=[self.action]))
        elif self.action:
            found.append(AnyOf(audit_index(project, "action"), prefixes=[self.action]))
        return found


class AuditPage(Record):
    entries: list[AuditEntry]
    next: str | None


class ExecutionSummary(Named):
    execution_id: str
    created_at: str
    actor: Actor
    person: PersonRef | None = None
    agent: str | None
    status: str
    """This is the execution's status, or `deleted` once its thread has been deleted."""
    ok: bool | None
    outcome: Ending | None = None
    duration_ms: int | None = None
    error: Failure | None = Field(None, description="With only the start of a long message.")
    script: str | None = Field(None, description="How its code begins. No script is shown this.")
    calls: list[str]
    """The distinct paths that it called are known once it has parked or completed."""


class ExecutionPage(Record):
    executions: list[ExecutionSummary]
    next: str | None


@dataclass(frozen=True)
class ReportingProcedures:
    store: Store
    clock: Clock
    budgets: Budgets
    executions: Executions
    people: People

    @procedure("usage.list", "GET /usage", role="viewer", scripts=True)
    def list_usage(self, caller: Caller, args: ReadUsage) -> UsagePage:
        """Tokens, requests and cost by day (UTC), model, and agent or `by`."""
        day = iso_time(parse_since(args.since, self.clock.now()))[:10]
        after = max(day, caller.place(args.after) or "")
        if args.by:
            return self._usage_by(caller, args.by, after, args.limit)
        rows = by_agent(self._items(caller, after))
        spans, sees = _agent_tests(caller)
        mine = ((cursor, r if sees(r.agent) else None) for cursor, r in rows if spans(r.agent))
        usage, following = caller.page(mine, args.limit)
        return UsagePage(usage=usage, next=following)

    def _items(self, caller: Caller, after: str) -> Iterator[Item]:
        """Only admins see a deleted agent's usage, since a new agent may have taken its name."""

        @cache
        def exists(context: str) -> bool:
            return self.store.table.get([context_key(caller.project, context)])[0] is not None

        for used, holders in self.budgets.items(caller.project, after):
            if caller.sees_all or holders.context is None or exists(holders.context):
                yield used, holders

    def _usage_by(self, caller: Caller, holder: Holder, after: str, limit: int) -> UsagePage:
        """A day is added up as a whole, so a page that has read much ends with its day."""
        spans, sees = _agent_tests(caller)
        start = after if after.endswith(_END_OF_DAY) else after[:10]
        days = groupby(self._items(caller, start), lambda item: item[0].day)
        resume_after = None

        @cache
        def name_of(holders: Holders) -> str | None:
            """Someone's id changes when they are first given a role, and their usage follows."""
            if holder == "person" and holders.account:
                person = self.people.of_account(caller.project, holders.account)
                return person.id if person else holders.person
            return holders.name(holder)

        def rows() -> Iterator[tuple[str, DailyUsage]]:
            nonlocal resume_after
            count = 0
            for day, group in days:
                items: list[Item] = list(group)
                visible = (it for it in items if spans(it[0].agent) and sees(it[0].agent))
                yield from (row for row in by_holder(visible, holder, name_of) if row[0] > after)
                if (count := count + len(items)) >= _MAX_ADDED_UP:
                    resume_after = day + _END_OF_DAY
                    return

        usage, following = page(rows(), limit)
        return UsagePage(usage=usage, next=following or resume_after)

    @procedure("audit.list", "GET /audit")
    def list_audit(self, caller: Caller, args: ReadAudit) -> AuditPage:
        """Who sent, ran, approved or configured what, newest first. It outlives deleted threads."""
        return self._search(caller, args)

    def _search(self, caller: Caller, args: ReadAudit, outcome: Ending | None = None) -> AuditPage:
        now = self.clock.now()
        since = None if args.since is None else parse_since(args.since, now)
        until = None if args.until is None else iso_time(parse_until(args.until, now))
        conditions, (spans, sees) = args.conditions(caller), _agent_tests(caller)
        if outcome:
            conditions.append(AnyOf(audit_index(caller.project, "outcome"), terms=[outcome]))
        if args.agent and not (NAME.fullmatch(args.agent) and sees(args.agent)):
            return AuditPage(entries=[], next=None)
        rows = read_audit(
            self.store,
            caller.project,
            conditions,
            since,
            min(filter(None, [caller.place(args.after), until]), default=None),
            max(args.limit + 1, _MIN_READ),
        )
        resume_after = None

        def matching() -> Iterator[tuple[str, AuditEntry | None]]:
            nonlocal resume_after
            for count, (sort, entry) in enumerate(islice(rows, _MAX_SCANNED), 1):
                if (
                    entry
                    and entry.action.startswith(args.action)
                    and args.matches(entry)
                    and spans(entry.agent)
                    and (outcome is None or outcome == self._outcome(caller.project, entry))
                ):
                    yield sort, entry if sees(entry.agent) else None
                resume_after = sort if count == _MAX_SCANNED else None

        entries, following = caller.page(matching(), args.limit)
        return AuditPage(entries=entries, next=following or resume_after)

    @procedure(
        "executions.list",
        "GET /executions",
        role="viewer",
        access="agent",
        capability="scripts",
        scripts=True,
    )
    def list_executions(self, caller: Caller, args: ListExecutions) -> ExecutionPage:
        """Executions, newest first."""
        search = ReadAudit(**args.model_dump(exclude={"outcome"}), action=EXECUTION_RAN)
        found = self._search(caller, search, args.outcome)
        stored = self.executions.get_many(caller.project, [e.id for e in found.entries])
        records = {each.value.id: each.value for each in stored}
        # A deleted thread's name may since have gone to another, with other readers.
        entries = [each for each in found.entries if caller.sees_all or each.id in records]
        executions = [self._summary(caller, each, records.get(each.id)) for each in entries]
        return ExecutionPage(executions=executions, next=found.next)

    def _summary(
        self, caller: Caller, entry: AuditEntry, record: Execution | None
    ) -> ExecutionSummary:
        summary = ExecutionSummary(
            execution_id=entry.id,
            created_at=entry.at,
            actor=entry.actor,
            person=entry.person,
            agent=entry.agent,
            status=record.status if record else "deleted",
            ok=entry.details.get("ok"),
            outcome=self._outcome(caller.project, entry),
            duration_ms=entry.details.get("durationMs"),
            calls=entry.details.get("calls", []),
        )
        # A script chooses the paths that it calls, and the error that it throws.
        caller.take_in(record.taint if record else _DELETED)
        if record is None:
            return summary
        if caller.scope is None:
            summary = summary.replace(script=self._excerpt(record))
        # A result may be large, so it is read only for format 1, whose entries have no duration.
        is_whole = summary.ok is None or (summary.ok and summary.duration_ms is not None)
        if is_whole or (done := self.executions.completion(record)) is None:
            return summary
        error = done.error and done.error.replace(
            message=clip(done.error.message, _ERROR_CHARS), stack=None, details=None
        )
        return summary.replace(duration_ms=done.duration_ms, error=error)

    def _excerpt(self, record: Execution) -> str | None:
        if record.excerpt is not None:
            return record.excerpt
        script = self.store.read(record.script_key, Script)
        return script.excerpt if script else None

    def _outcome(self, project: str, entry: AuditEntry) -> Ending | None:
        """An entry of format 1 says only whether it succeeded, and the record says the rest."""
        ok = entry.details.get("ok")
        if ok is None or "outcome" in entry.details:
            outcome: Ending | None = entry.details.get("outcome")
            return outcome
        if ok:
            return "succeeded"
        stored = self.executions.get(project, entry.id)
        return stored.value.ending(ok) if stored else "failed"
