"""Trying other approval rules on the calls that were recently made."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal, NamedTuple

from pydantic import Field

from itx.approvals.approvals import Approval, approval_id_of, held_in
from itx.approvals.conditions import Conditions
from itx.approvals.guard import OWN_USE
from itx.approvals.rules import Rule, RuleSet, Undecided
from itx.contexts.calls import HttpTarget
from itx.executions.executions import Executions
from itx.executions.journal import CallTraits, JournalEntry, read_journal
from itx.executions.records import EXECUTION_RAN, Execution
from itx.platform.backend import Backend
from itx.platform.clock import iso_time
from itx.platform.records import Record
from itx.platform.term_index import AnyOf
from itx.streams.audit import audit_index, read_audit

RuleEffect = Literal["held", "freed", "reassigned", "guarded"]

MAX_EXECUTIONS = 2_000
_MOST_SECONDS = 15
_MAX_LISTED = 50
_SHOWN_CHARS = 200
_NOT_THE_GUARDS = frozenset({"rule", "held-by-default", OWN_USE})
_TERMS = {"approvers", "self_approval", "quorum"}


class AffectedCall(Record):
    effect: RuleEffect = Field(
        description="`reassigned` has other approvers. `guarded` no longer skips the guard."
    )
    execution_id: str
    call_id: str
    agent: str | None
    issued_at: str
    call: str = Field(description="Its path and the start of its arguments.")
    rule: str | None = Field(description="The rule that would decide it, if any.")
    error: str | None = Field(description="Why a condition could not be judged.")


class RulePreview(Record):
    since: str
    is_complete: bool = Field(description="False if it had to stop short of the days asked for.")
    calls_judged: int
    totals: dict[str, int] = Field(description="How many calls each effect has.")
    calls: list[AffectedCall] = Field(description=f"The latest {_MAX_LISTED} of each effect.")


class _Standing(NamedTuple):
    rule: Rule | None
    is_held: bool
    """A rule or its capability holds it, whatever the guard says."""
    is_exempt: bool

    @property
    def terms(self) -> object:
        holding = self.rule if self.rule and self.rule.hold else Rule(path="*")
        return holding.model_dump(include=_TERMS)


@dataclass(frozen=True)
class RulePreviews:
    backend: Backend
    executions: Executions
    conditions: Conditions

    def preview(self, project: str, stored: RuleSet, proposed: RuleSet, days: int) -> RulePreview:
        """The preview reads only the journals, so it contacts no capability or server."""
        clock = self.backend.clock
        since, deadline = clock.now() - days * 86_400, clock.monotonic() + _MOST_SECONDS
        reached, is_complete, judged = iso_time(since), True, 0
        totals: Counter[str] = Counter()
        listed = []
        for number, execution in enumerate(self._recent(project, since), 1):
            for affected in self._of_execution(execution, stored, proposed):
                judged += 1
                if affected:
                    totals[affected.effect] += 1
                    listed += [affected] if totals[affected.effect] <= _MAX_LISTED else []
                if clock.monotonic() > deadline:
                    break
            if number == MAX_EXECUTIONS or clock.monotonic() > deadline:
                reached, is_complete = execution.created_at, False
                break
        return RulePreview(
            since=reached, is_complete=is_complete, calls_judged=judged, totals=totals, calls=listed
        )

    def _recent(self, project: str, since: float) -> Iterator[Execution]:
        ran = AnyOf(audit_index(project, "action"), terms=[EXECUTION_RAN])
        for _, entry in read_audit(self.backend.store, project, [ran], since):
            is_execution = entry and entry.action == EXECUTION_RAN
            if entry and is_execution and (found := self.executions.get(project, entry.id)):
                yield found.value

    def _of_execution(
        self, execution: Execution, stored: RuleSet, proposed: RuleSet
    ) -> Iterator[AffectedCall | None]:
        """Yields the change, or None, for each call that a rule could hold, latest first."""
        store = self.backend.store
        entries = read_journal(store, execution).latest
        was_held = any(each.held_at for each in entries.values())
        held = held_in(store, execution.project, execution.id) if was_held else []
        approvals = {each.approval_id: each for each in held}
        for entry in reversed(entries.values()):
            if (traits := _traits(execution, entry)) is None:
                continue
            callers = _operators_callers(entries, entry)
            before, after = (
                self._standing(rules, execution, entry, traits, callers)
                for rules in (stored, proposed)
            )
            approval = approvals.get(approval_id_of(execution.id, entry.call_id))
            effect = _effect(before, after, traits, approval)
            yield _affected(effect, execution, entry, after.rule) if effect else None

    def _standing(
        self,
        rules: RuleSet,
        execution: Execution,
        entry: JournalEntry,
        traits: CallTraits,
        callers: list[JournalEntry],
    ) -> _Standing:
        person = entry.loan.person if entry.loan else execution.person
        subject = self.conditions.subject(execution.project, entry.args, person, traits.tainted)
        rule = rules.deciding(entry.ruled_path, traits, subject)
        exemption = rules.exemption(rule, ((it.ruled_path, it.args) for it in callers), subject)
        return _Standing(rule, rule.hold if rule else traits.held_by_default, bool(exemption))


def _traits(execution: Execution, entry: JournalEntry) -> CallTraits | None:
    """Format 1 recorded none, so there only a `fetch` is known to be a request."""
    if entry.traits or execution.indexed or entry.is_sleep:
        return entry.traits
    target = None
    match entry.path, entry.args:
        case ["fetch"], [str(url), dict(init)]:
            target = HttpTarget(str(init.get("method", "GET")), url)
    return CallTraits(target=target, guarded=execution.guarded, tainted=True)


def _operators_callers(entries: dict[str, JournalEntry], entry: JournalEntry) -> list[JournalEntry]:
    caller = entries.get(entry.parent or "")
    if caller is None or (caller.traits and caller.traits.is_guarded_definition):
        return []
    return [*_operators_callers(entries, caller), caller]


def _effect(
    before: _Standing, after: _Standing, traits: CallTraits, approval: Approval | None
) -> RuleEffect | None:
    """The guard is not asked again. Its decision at the time of the call stands."""
    guard_asked = (
        any(it.code not in _NOT_THE_GUARDS for it in approval.reasons) if approval else False
    )
    waited, waits = (
        each.is_held or (guard_asked and not each.is_exempt) for each in (before, after)
    )
    if waited != waits:
        return "held" if waits else "freed"
    if waits:
        return "reassigned" if before.terms != after.terms else None
    return "guarded" if traits.guarded and before.is_exempt and not after.is_exempt else None


def _affected(
    effect: RuleEffect, execution: Execution, entry: JournalEntry, rule: Rule | None
) -> AffectedCall:
    error = rule.failure if isinstance(rule, Undecided) else None
    return AffectedCall(
        effect=effect,
        execution_id=execution.id,
        call_id=entry.call_id,
        agent=execution.agent,
        issued_at=iso_time(entry.issued_at),
        call=entry.as_written(_SHOWN_CHARS),
        rule=rule.label if rule and not error else None,
        error=error,
    )
