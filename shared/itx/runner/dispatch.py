"""Making one call: find its capability, hold it if it must wait, record its intent, run it."""

import threading
from contextlib import suppress

from pydantic_core import PydanticSerializationError, to_json

from itx.approvals.checkpoint import Checkpoint
from itx.approvals.gate import ApprovalGate
from itx.approvals.judging import Case
from itx.connections.gate import ConnectionGate
from itx.connections.records import NotConnected
from itx.contexts.calls import Effect, Pending, Plan, RunSource, Sleep, TryLater, answers_key
from itx.contexts.reach import WITHIN
from itx.executions.attempt import replay_if_store_is_busy
from itx.executions.issued import CallResult, Dropped, IssuedCall
from itx.executions.journal import Journal, JournalEntry
from itx.executions.writes import RESULT_OF_A_WRITE
from itx.platform.backend import Backend
from itx.platform.errors import ItxError
from itx.platform.jsontext import Json, check_depth, dump_json, most_depth
from itx.platform.outcomes import Outcome
from itx.platform.resuming import forget_answers
from itx.platform.room import StorageUnavailable
from itx.runner.call_planner import CallPlanner, Planned, harmless_bug, logged_bug
from itx.streams.wakes import WorkDeadline

_LONGEST_BACKOFF_SECONDS = 30


class Dispatcher:
    def __init__(
        self,
        backend: Backend,
        planner: CallPlanner,
        gate: ApprovalGate,
        connection_gate: ConnectionGate,
        checkpoint: Checkpoint,
        journal: Journal,
        deadline: WorkDeadline,
    ) -> None:
        self._deadline = deadline
        self._backend = backend
        self._planner = planner
        self._gate = gate
        self._connection_gate = connection_gate
        self._checkpoint = checkpoint
        self._journal = journal
        self._lock = threading.Lock()
        self._writes: dict[str, JournalEntry] = {}
        self._closed = False

    def close(self) -> dict[str, JournalEntry]:
        """Begin no more writes, and return what is known of those that this attempt began.

        The journal knows less: it has no keyed write until that settles, and it takes nothing
        once the execution has been cancelled.
        """
        with self._lock:
            self._closed = True
            return dict(self._writes)

    def dispatch(self, issued: IssuedCall) -> CallResult:
        result = self._dispatch(issued)
        if issued.entry.put_off_at is not None and isinstance(result, Outcome):
            execution = self._planner.execution
            key = answers_key(execution.project, execution.id, issued.entry.call_id)
            with suppress(ItxError):  # A busy store must not hide the call's outcome.
                forget_answers(self._backend.store, key)
        return result

    def _dispatch(self, issued: IssuedCall) -> CallResult:
        begun = self._journal.latest(issued.entry.call_id)
        if begun and begun.intent:
            return Outcome.failed(_unknown(issued.entry, "the runner stopped while it was open"))
        try:
            planned = self._planner.plan(issued)
            case = self._case(planned)
            if not (issued.entry.is_sleep or case.plan.inert):
                issued.entry = issued.entry.replace(traits=case.traits)
            is_slow = case.plan.reach != WITHIN and not case.plan.inert
            if is_slow and not self._deadline.allows_slow_work():
                return Pending(self._backend.clock.now())
            self._gate.settle_loan(issued, case)
            planned, case = self._with_loan(planned, case)
            if waiting := self._gate.hold(issued, case):
                return waiting
            planned, case = self._with_loan(planned, case)
            self._connection_gate.check(issued, case)
        except NotConnected as missing:
            return self._connection_gate.wait(issued, missing)
        except ItxError as error:
            return Outcome.failed(error)
        if issued.abandoned.is_set():
            return Dropped()
        if case.plan.give_up and issued.closing.is_set():
            with replay_if_store_is_busy():
                case.plan.give_up()
            return Dropped()
        self._checkpoint.before(issued, case)
        make = self._run if case.plan.effect is Effect.READ else self._write
        try:
            result = make(issued, case)
        except NotConnected as missing:
            with self._lock:
                self._writes.pop(case.call.id, None)
            return self._connection_gate.wait(issued, missing)
        if isinstance(result, RunSource):
            if self._journal.latest(case.call.id) is None:
                self._record(issued)
            return planned.invoke(result)
        return result

    def _case(self, planned: Planned) -> Case:
        return self._gate.case(planned.issued, planned.call, planned.plan, planned.revision)

    def _with_loan(self, planned: Planned, case: Case) -> tuple[Planned, Case]:
        lent = self._planner.with_loan(planned)
        return lent, case if lent is planned else self._case(lent)

    def _write(
        self, issued: IssuedCall, case: Case
    ) -> Outcome | Pending | Sleep | RunSource | Dropped:
        issued.entry = issued.entry.replace(writes=True, intent=case.plan.effect is Effect.UNSAFE)
        if issued.entry.intent:
            self._record(issued)
        with self._lock:
            if self._closed:
                return Dropped()
            self._writes[issued.entry.call_id] = issued.entry
        result = self._run(issued, case)
        if isinstance(result, Outcome):
            with self._lock:
                self._writes[issued.entry.call_id] = issued.entry.replace(
                    outcome=issued.marked(result)
                )
        elif isinstance(result, Pending) and issued.entry.intent:
            issued.entry = issued.entry.replace(intent=False)
            self._record(issued)
        return result

    def _run(self, issued: IssuedCall, case: Case) -> Outcome | Pending | Sleep | RunSource:
        result = self._carry_out(issued, case.plan)
        self._checkpoint.after(issued, case, result if isinstance(result, Outcome) else None)
        return result

    def _carry_out(self, issued: IssuedCall, plan: Plan) -> Outcome | Pending | Sleep | RunSource:
        limits = self._backend.limits
        try:
            result = plan.run()
            if isinstance(result, (Pending, Sleep, RunSource)):
                return result
            outcome = result if isinstance(result, Outcome) else Outcome(value=result)
            what = "The call's result" if plan.effect is Effect.READ else RESULT_OF_A_WRITE
            text = _as_json(outcome.value)
            limits.check_size(what, text, "max_value_bytes")
            if isinstance(text, str) or most_depth(text) > limits.max_json_depth:
                check_depth(outcome.value, limits.max_json_depth)
            return outcome
        except ItxError as error:
            is_undone = plan.effect is not Effect.UNSAFE or plan.is_one_request
            if isinstance(error, NotConnected) and is_undone:
                raise
            return Outcome.failed(error)
        except TryLater as later:
            return self._put_off(issued, later)
        except StorageUnavailable:
            raise  # The attempt ends as in a crash, and a replay deals with the call.
        except Exception as error:
            call_id = issued.entry.call_id
            if plan.effect is Effect.READ:
                return Outcome.failed(harmless_bug(call_id, error))
            return Outcome.failed(_unknown(issued.entry, logged_bug(call_id, error)))

    def _put_off(self, issued: IssuedCall, later: TryLater) -> Outcome | Pending:
        """Take back the call's intent. The waits grow, since each try adds to the journal."""
        now = self._backend.clock.now()
        first = min(issued.entry.put_off_at or now, now)
        issued.entry = issued.entry.replace(put_off_at=first)
        if now + later.seconds > first + later.patience:
            return Outcome.failed(later.error)
        issued.entry = issued.entry.replace(intent=False, writes=False)
        with self._lock:
            self._writes.pop(issued.entry.call_id, None)
        self._record(issued)
        wait = max(later.seconds, min(now - first, _LONGEST_BACKOFF_SECONDS))
        return Pending(min(now + wait, first + later.patience))

    def _record(self, issued: IssuedCall) -> None:
        self._journal.append([issued.entry.replace(at=self._backend.clock.now())])


def _as_json(value: Json) -> str | bytes:
    """pydantic is the faster by far, but refuses very deep nesting, and does not refuse NaN."""
    try:
        text = to_json(value)
    except PydanticSerializationError:
        return dump_json(value)
    return dump_json(value) if b"NaN" in text or b"Infinity" in text else text


def _unknown(entry: JournalEntry, why: str) -> ItxError:
    return ItxError(
        "OUTCOME_UNKNOWN",
        f"ctx.{'.'.join(entry.path)} may have taken effect, or may yet: {why}. It was not "
        "repeated. Check what happened before calling it again.",
        {"callId": entry.call_id, "path": entry.path},
    )
