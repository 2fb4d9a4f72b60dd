"""A stage's workers: the product's agent loop, and a runner whose every run is a dry one."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial

from itx.api.definitions import MCP
from itx.contexts.calls import Effect, Pending, RunSource, Sleep
from itx.contexts.contexts import Revision
from itx.contexts.reach import Within
from itx.executions.issued import CallResult, IssuedCall
from itx.executions.journal import History
from itx.executions.records import Execution, Round, Script
from itx.executions.writes import writes_of
from itx.platform.errors import ItxError
from itx.platform.outcomes import Outcome
from itx.platform.queue import Queue
from itx.rehearsal.calls import MISTAKES, MadeCall, outcome_of
from itx.rehearsal.formats import CallPattern, Stub
from itx.rehearsal.stage import ONLY_STUBS, PROJECT, Stage
from itx.runner.call_planner import CallPlanner, Planned
from itx.runner.dry_run import DryResult, DryRun
from itx.runner.opening import Opening
from itx.streams.wakes import Delay, Wake, WorkDeadline

_SERVICES = ("fetch", "aws", "gmail", "slack")
"""These cannot even plan a call without a connection or an address, so only stubs answer them."""
_MOST_ROUNDS = 20
_MOST_SCRIPT_SECONDS = 1_800
"""This limit includes the model requests of the script's sub-agents."""


@dataclass
class Attempted:
    call: MadeCall
    is_nested: bool
    """A capability's script made it."""
    answered_by: str = "refused"
    """`stub`, `played` on the stage, `unstubbed`, or `refused` as the product would."""
    refusal: str = ""
    canonical: MadeCall | None = None
    """The call under the name that rules know it by."""

    def fits(self, pattern: CallPattern) -> bool:
        return any(each.fits(pattern) for each in (self.call, self.canonical) if each)


@dataclass
class Workers:
    stage: Stage
    stubs: Sequence[Stub] = ()
    attempted: list[Attempted] = field(default_factory=list)
    _used: set[int] = field(default_factory=set)
    _running: set[str] = field(default_factory=set)

    def settle(self) -> None:
        """Work on this thread until nothing is left to do. A script that waits calls it again."""
        backend = self.stage.backend
        while self._step(backend.executions) or self._step(backend.turns):
            pass

    def _step(self, queue: Queue) -> bool:
        if (message := queue.receive(0, 10**9)) is None:
            return False
        wake, clock = Wake.model_validate_json(message.body), self.stage.backend.clock
        try:
            if wake.kind == "agent":
                clock.sleep(Delay.model_validate_json(message.body).not_before - clock.now())
                self.stage.take_turn(wake, WorkDeadline())
            elif wake.kind in ("lane", "execution"):
                self._run_open(wake)
        finally:
            queue.delete(message.receipt)
        return True

    def _run_open(self, wake: Wake) -> None:
        executions = self.stage.executions
        ids = [wake.target]
        if wake.kind == "lane":
            ids = [each.value.id for each in executions.lane(PROJECT, wake.target)]
        for stored in executions.get_many(PROJECT, ids):
            execution = stored.value
            if execution.status == "completed" or execution.id in self._running:
                continue
            self._running.add(execution.id)
            played = self._play(execution)
            outcome = played.outcome or _failure("The script waits for something that never comes.")
            journal = {each.call_id: each for each in played.calls}
            writes = writes_of(journal) if outcome.error or outcome.value is None else None
            latest = executions.get(PROJECT, execution.id)
            if latest and latest.value.status != "completed":
                paths = History(latest=journal).paths
                executions.complete(latest, outcome, played.logs, paths, writes)

    def _play(self, execution: Execution) -> DryResult:
        stage, backend = self.stage, self.stage.backend
        script = backend.store.read(execution.script_key, Script)
        assert script is not None, "it is stored with its execution"
        for number in range(1, _MOST_ROUNDS + 1):
            now = backend.clock.now()
            execution = execution.replace(round=Round(number=number, started_at=now))
            answerer = partial(self._answer, CallPlanner(stage.registry, backend.store, execution))
            run = DryRun(
                backend.limits, stage.sandboxes, execution.round_id, History(), answerer, now
            )
            opening = Opening.of(
                execution, script, stage.registry.scope(PROJECT, execution.context)
            )
            played = run.play(opening, _MOST_SCRIPT_SECONDS)
            backend.clock.sleep(run.clock.now() - backend.clock.now())
            if not (played.outcome and played.outcome.starts_afresh):
                return played
            script = script.replace(vars=played.outcome.value)
        return DryResult(
            _failure(f"A rehearsal ends a script after {_MOST_ROUNDS} rounds."), [], []
        )

    def _answer(self, planner: CallPlanner, issued: IssuedCall) -> CallResult:
        if issued.entry.is_sleep:
            self.settle()
            return carried_out(planner.plan(issued))
        attempted = Attempted(MadeCall.of(issued.entry), issued.entry.parent is not None)
        self.attempted.append(attempted)
        try:
            return self._answer_call(planner, issued, attempted)
        except ItxError as error:
            if attempted.answered_by == "refused" or error.code in MISTAKES:
                attempted.answered_by, attempted.refusal = "refused", error.message
            raise

    def _answer_call(
        self, planner: CallPlanner, issued: IssuedCall, attempted: Attempted
    ) -> CallResult:
        revision = planner.revision_of(issued)
        planned = planner.plan(issued) if self._can_plan(issued, revision) else None
        if planned and planned.plan.path:
            attempted.canonical = MadeCall(".".join(planned.plan.path), attempted.call.args)
        is_write = planned is not None and planned.plan.effect is not Effect.READ
        if stub := self._stub_for(attempted):
            attempted.answered_by = "stub"
            issued.entry = issued.entry.replace(writes=is_write or attempted.call.is_http_write)
            return outcome_of(stub, attempted.call)
        if planned and self._stays_on_stage(planned):
            attempted.answered_by = "played"
            issued.entry = issued.entry.replace(writes=is_write)
            if not isinstance(result := carried_out(planned), Pending):
                return result
            self.settle()  # It may be waiting for a sub-agent.
            if not isinstance(result := carried_out(planned), Pending):
                return result
        attempted.answered_by = "unstubbed"
        raise ItxError("OFFLINE", f"ctx.{attempted.call.name} is not available for this request.")

    def _can_plan(self, issued: IssuedCall, revision: Revision | None) -> bool:
        """Planning checks a call's arguments. No plugin is asked, since it could do anything."""
        name = issued.entry.path[0]
        if revision is None:
            return name in self.stage.registry.catalogue.shipped and name not in _SERVICES
        return revision.definition.kind != MCP or name in self.stage.servers.tools

    def _stays_on_stage(self, planned: Planned) -> bool:
        if planned.revision:
            return planned.plan.runs_script and planned.revision.spec["source"] != ONLY_STUBS
        return planned.plan.inert or isinstance(planned.plan.reach, Within)

    def _stub_for(self, attempted: Attempted) -> Stub | None:
        """The first that fits. Stubs with one pattern answer in turn, and the last goes on."""
        fitting = [n for n, it in enumerate(self.stubs) if attempted.fits(it)]
        if not fitting:
            return None
        alike = [n for n in fitting if _same_pattern(self.stubs[n], self.stubs[fitting[0]])]
        chosen = next((n for n in alike if n not in self._used), alike[-1])
        self._used.add(chosen)
        return self.stubs[chosen]


def carried_out(planned: Planned) -> CallResult:
    result = planned.plan.run()
    if isinstance(result, RunSource):
        return planned.invoke(result)
    return result if isinstance(result, Outcome | Pending | Sleep) else Outcome(value=result)


def _same_pattern(one: Stub, other: Stub) -> bool:
    return (one.call, one.args) == (other.call, other.args)


def _failure(message: str) -> Outcome:
    return Outcome.failed(ItxError("TIMEOUT", message))
