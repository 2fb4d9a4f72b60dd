"""One of a forecast's two dry runs: a parked script carries on, with a stand-in for each result."""

from collections.abc import Callable, Iterable
from concurrent.futures import Future
from dataclasses import dataclass
from typing import Any, TypeVar

from itx.approvals.approvals import Approval, approval_id_of
from itx.approvals.checkpoint import Checkpoint
from itx.approvals.drafting import Drafter, terms_digest
from itx.approvals.judging import Guard
from itx.approvals.plan_matching import STRUCK_OUT
from itx.approvals.rules import RuleSet
from itx.approvals.trail import DryTrail
from itx.contexts.calls import Effect
from itx.executions.issued import CallResult, Dropped, IssuedCall
from itx.executions.journal import History, JournalEntry
from itx.platform.errors import ItxError
from itx.platform.outcomes import Outcome
from itx.runner.call_planner import CallPlanner
from itx.runner.dry_run import UNANSWERED, DryRun
from itx.runner.opening import Opening
from itx.sandbox.pool import SandboxPool
from itx.sandbox.protocol import StandIn

T = TypeVar("T")

MAX_FORECAST_CALLS = 2_000
_MOST_SECONDS = 20

THREW = "The script failed when it was given stand-ins for its results."
MET_BOUNDS = "The script goes on for longer than a plan can show."
READ = "The script reads something on the way, and may act on what it finds."
UNPLANNED = "One of its calls cannot be worked out before the earlier ones are made."


@dataclass(frozen=True)
class Variant:
    """All that differs between the two runs. A call that depends on any of it is not certain."""

    stand_in: StandIn
    seconds_later: float
    last_first: bool


VARIANTS = (
    Variant(StandIn(text="NOT-KNOWN-YET", number=1, items=1), 0, last_first=False),
    # A day, an hour, a minute and a second, so that each of those reads otherwise.
    Variant(StandIn(text="not_yet_known_at_all", number=1_000, items=2), 90_061.5, last_first=True),
)


@dataclass(frozen=True)
class Step:
    """A call that is held or that writes, and so one that later calls may have waited for."""

    call_id: str
    path: str
    began: int
    approval: Approval | None = None
    terms: str = ""


@dataclass(frozen=True)
class Setting:
    """What both runs start from."""

    planner: CallPlanner
    guard: Guard
    drafter: Drafter
    rules: RuleSet
    sandboxes: SandboxPool
    opening: Opening
    asked: dict[str, Approval]
    """The execution's approvals, by their ids."""
    struck: set[str]


class ForecastRun(DryRun):
    """The run follows one branch of a script's parallel work to its end before the next.

    The two runs take the branches in opposite orders. So a call comes after another in both only
    if it waited for it.
    """

    def __init__(self, setting: Setting, history: History, variant: Variant) -> None:
        backend, execution = setting.drafter.backend, setting.planner.execution
        limits = backend.limits.model_copy(update={"max_calls_in_flight": backend.limits.max_calls})
        now = backend.clock.now() + variant.seconds_later
        super().__init__(limits, setting.sandboxes, execution.round_id, history, self._answer, now)
        self._setting, self._variant = setting, variant
        trail = DryTrail.of(backend.store, backend.clock, execution)
        self._checkpoint = Checkpoint(setting.guard, trail, backend.clock)
        self._ready: list[list[Any]] = [[]]
        """For each frame, outermost first, a stack of the calls that it could make."""
        self._answered = 0
        self.steps: dict[str, Step] = {}
        self.settled: dict[str, int] = {}
        self.gaps: list[str] = []

    def carry_on(self) -> None:
        opening = self._setting.opening
        program = opening.program.replace(stand_in=self._variant.stand_in)
        outcome = self.play(Opening(opening.site, program, opening.taint), _MOST_SECONDS).outcome
        error = outcome and outcome.error
        if error and error.code == "REPLAY_DIVERGED":
            raise ItxError("REPLAY_DIVERGED", error.message)
        if outcome is None or (error and error.code in ("TIMEOUT", "LIMIT_EXCEEDED")):
            self.gaps.append(MET_BOUNDS)
        elif error:
            self.gaps.append(THREW)

    def in_order(self, calls: Iterable[T]) -> Iterable[T]:
        ready, new = self._ready[-1], list(calls)
        ready += new if self._variant.last_first else reversed(new)
        return [ready.pop()] if ready else []

    def start(self, call: Callable[[], T]) -> Future[T]:
        """A source capability's frame runs within this, and has a stack of its own."""
        self._ready.append([])
        try:
            return super().start(call)
        finally:
            self._ready.pop()

    def _append(self, entries: list[JournalEntry]) -> None:
        super()._append(entries)
        for entry in entries:
            if entry.outcome:
                self.settled[entry.call_id] = len(self.settled)

    def _answer(self, issued: IssuedCall) -> CallResult:
        self._answered += 1
        if self._answered > MAX_FORECAST_CALLS:
            self.interrupt(ItxError("LIMIT_EXCEEDED", MET_BOUNDS))
            return UNANSWERED
        if issued.abandoned.is_set():
            return Dropped()
        if issued.entry.path == ["startAfresh"]:  # The next round's calls have other ids.
            return UNANSWERED
        if self._is_refused(issued):
            raise ItxError("DENIED", STRUCK_OUT)
        try:
            return self._judged(issued)
        except ItxError:
            # It may fail only for want of a real result, or of a file that was never written.
            self.gaps.append(UNPLANNED)
            self._note(issued)
            return self._stand_in

    def _is_refused(self, issued: IssuedCall) -> bool:
        asked = self._asked(issued)
        is_closed = asked is not None and asked.status not in ("pending", "approved")
        return is_closed or issued.entry.call_id in self._setting.struck

    def _asked(self, issued: IssuedCall) -> Approval | None:
        execution = self._setting.planner.execution
        return self._setting.asked.get(approval_id_of(execution.id, issued.entry.call_id))

    def _judged(self, issued: IssuedCall) -> CallResult:
        setting, checkpoint = self._setting, self._checkpoint
        planned = setting.planner.plan(issued)
        if issued.entry.is_sleep:
            return planned.without_the_world() or UNANSWERED
        case = checkpoint.case(issued, planned.call, planned.plan, planned.revision, setting.rules)
        if loan := not issued.entry.loan and checkpoint.settled_loan(case):
            issued.entry = issued.entry.replace(loan=loan)
            planned = setting.planner.with_loan(planned)
            case = checkpoint.case(
                issued, planned.call, planned.plan, planned.revision, setting.rules
            )
        plan, approval = planned.plan, self._asked(issued)
        judgement = checkpoint.judge(case)
        if judgement.error:
            raise judgement.error
        if approval is None and judgement.ruling.outcome == "asks" and not plan.inert:
            if issued.is_unwanted:
                return Dropped()
            approval = setting.drafter.draft(issued.entry, case, judgement)
        issued.is_permitted = bool(approval or judgement.permits)
        if approval and approval.status == "pending":
            self._note(issued, approval, terms_digest(case, judgement))
        elif plan.effect is not Effect.READ:
            self._note(issued)
        checkpoint.before(issued, case)
        result = planned.without_the_world()
        checkpoint.after(issued, case, None if result else self._stand_in)
        if result is None and (plan.effect is Effect.READ or plan.give_up):
            self.gaps.append(READ)
        return result or self._stand_in

    def _note(self, issued: IssuedCall, approval: Approval | None = None, terms: str = "") -> None:
        entry = issued.entry
        step = Step(entry.call_id, ".".join(entry.path), len(self.settled), approval, terms)
        self.steps.setdefault(entry.call_id, step)

    @property
    def _stand_in(self) -> Outcome:
        return Outcome(value=self._variant.stand_in.text)
