"""The runner: takes a lane's executions in order, and runs each until it ends or parks."""

import logging
from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

from itx.access.people import People
from itx.approvals.approvals import Approvals
from itx.approvals.forecasts import stale_plans
from itx.approvals.judging import Guard
from itx.approvals.rules import RuleSet, rules_key
from itx.connections.gate import ConnectionGates
from itx.contexts.calls import Pending
from itx.contexts.registry import Registry
from itx.contexts.scope import Scope
from itx.executions import rounds
from itx.executions.attempt import Attempt, Cancelled, Superseded, replay_if_store_is_busy
from itx.executions.cancelling import cancelled
from itx.executions.executions import Executions, in_lane_order
from itx.executions.journal import History, read_journal
from itx.executions.pausing import Pause, pause_key, read_pause
from itx.executions.questions import Questions
from itx.executions.records import Execution, Script
from itx.executions.spans import record_round
from itx.executions.writes import JOURNAL_UNREAD, RUNNER_LOST, writes_of
from itx.platform.actors import PERSON
from itx.platform.backend import Backend
from itx.platform.clock import is_ahead
from itx.platform.errors import ItxError
from itx.platform.metrics import Metric, measure
from itx.platform.outcomes import Outcome
from itx.platform.store import Stored, retry_on_conflict
from itx.platform.table import ConditionFailed, Key
from itx.runner.forecaster import ForecastRequest
from itx.runner.frame import Frame
from itx.runner.live_run import HANDOVER_SECONDS, LiveRun
from itx.runner.opening import Opening
from itx.sandbox.pool import SandboxPool
from itx.streams.wakes import Wake, WorkDeadline, send_wake

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Runner:
    backend: Backend
    registry: Registry
    executions: Executions
    approvals: Approvals
    questions: Questions
    guard: Guard
    connection_gates: ConnectionGates
    sandboxes: SandboxPool
    people: People
    apply_settings: Callable[[Scope], Scope]
    """Gives a scope under its agents' present settings."""
    settings_key: Callable[[str], Key]
    """Gives the key of the row that holds a project's presets."""
    unattended_actors: Collection[str] = ()
    """The kinds of actor whose failures are logged as errors, since nobody waits for them."""

    def work(self, wake: Wake, deadline: WorkDeadline) -> None:
        # A wake-up that finds the lane held does nothing, so the holder looks again before it goes.
        with suppress(Superseded):
            while self._pass_through(wake, deadline) and wake.kind == "lane":
                pass

    def _pass_through(self, wake: Wake, deadline: WorkDeadline) -> bool:
        """Attempt each execution that is due. False if there was none, or no time is left."""
        project, store, ids = wake.project, self.backend.store, [wake.target]
        if wake.kind == "lane":
            due_by = None if wake.clock_went_back else self.backend.clock.now()
            ids = self.executions.lane_ids(project, wake.target, due_by)
        if not ids:
            return False
        lane, (row,) = self.executions.get_many_with(project, ids, [pause_key(project)])
        pause = Pause.in_row(store, row)
        if any(self._is_held(stored.value) for stored in lane):
            return False
        due = [stored for stored in in_lane_order(lane) if self._is_due(stored.value)]
        for index, stored in enumerate(due):
            if index > 0:  # The project may have been paused while the last script ran.
                pause = read_pause(store, project)
            # The execution keeps its timer, by which the end of the pause finds it.
            if pause.paused and not stored.value.cancelled_by:
                due = []
                continue
            if not deadline.may_start(self.backend.clock, 2 * HANDOVER_SECONDS):
                send_wake(self.backend, wake)
                return False
            if attempt := self._claim(stored):
                self._attempt(attempt, deadline)
        return bool(due)

    def _is_held(self, execution: Execution) -> bool:
        return execution.lease is not None and execution.lease.is_live(self.backend)

    def _is_due(self, execution: Execution) -> bool:
        if execution.status == "waiting":
            now = self.backend.clock.now()
            return (execution.due_at or 0) <= now or is_ahead(execution.parked_at or 0, now)
        return execution.status != "completed"

    def _claim(self, stored: Stored[Execution]) -> Attempt | None:
        """None if it is no longer due. Superseded if another runner has it, and so the lane."""
        for _ in retry_on_conflict(f"the execution {stored.value.id}"):
            try:
                return Attempt.claim(self.backend, self.executions, stored)
            except ConditionFailed:
                found = self.executions.get(stored.value.project, stored.value.id)
            if found and self._is_held(found.value):
                raise Superseded
            if found is None or not self._is_due(found.value):
                break
            stored = found
        return None

    def _attempt(self, attempt: Attempt, deadline: WorkDeadline) -> None:
        execution = attempt.execution
        run = LiveRun(
            self.backend,
            self.registry,
            self.approvals,
            self.guard,
            self.connection_gates,
            self.sandboxes.of(execution.project),
            attempt,
            self._history(execution),
            deadline,
            lambda: self._refusal_of_person(execution) is not None,
        )
        frame = None
        gap = RUNNER_LOST if attempt.took_over else None
        with run.watched():
            try:
                with replay_if_store_is_busy():
                    frame = self._frame(run, execution)
                result = frame.run()
                gap = None  # Whatever a lost runner had under way has been made again.
            except Cancelled:
                result = cancelled(attempt.execution)
            except ItxError as error:
                result = Outcome.failed(error)
            run.end()
            begun = run.dispatcher.close()
            history = run.journal.snapshot()
            left_open = any(it.outcome is None for it in (begun | history.latest).values())
            if not isinstance(result, Pending) and (left_open or execution.crashes):
                attempt.poll()  # A stale attempt must not withdraw what its successor asks for.
                self.approvals.withdraw_all(execution)
                self.questions.withdraw_all(attempt.execution)
        logs = self._capped(frame.logs) if frame else self.executions.logs_so_far(execution)
        if frame and isinstance(result, Pending):
            now = int(self.backend.clock.now())
            request = ForecastRequest(execution.project, execution.id, execution.attempt, now)
            timer = request.added() if run.wants_forecast else []
            attempt.release(result.until, frame.signals_seen, logs, history.paths, *timer)
            if timer:
                send_wake(self.backend, request.wake)
            return
        assert isinstance(result, Outcome), "only a frame with a caller is dropped"
        if frame and result.starts_afresh:
            refusal = rounds.refusal(attempt.execution, self.backend.limits)
            if refusal is None:
                self._start_afresh(attempt, result, frame.now, logs, history)
                record_round(self.backend, execution, result, run.calls_without_spans())
                return
            result = Outcome.failed(refusal)
        writes = None
        if result.error or result.value is None:
            gap = JOURNAL_UNREAD if self._must_skip_journal(execution) else gap
            # The list quotes the errors of writes, even of those that were never journalled.
            attempt.take_in(entry.outcome for entry in begun.values())
            writes = writes_of(history.latest | begun, gap)
        attempt.on_record(
            partial(
                self.executions.complete,
                outcome=result,
                logs=logs,
                calls=history.paths,
                writes=writes,
                unsettled=run.calls_without_spans(),
            )
        )
        logger.info("Execution %s completed, ok: %s", execution.id, result.error is None)
        measure(Metric.EXECUTIONS)
        measure(Metric.FAILED_EXECUTIONS, int(result.error is not None))
        if result.error and execution.actor.kind in self.unattended_actors:
            logger.error("Execution %s of %s failed", execution.id, execution.actor)

    def _start_afresh(
        self, attempt: Attempt, ending: Outcome, at: float, logs: list[str], history: History
    ) -> None:
        store, execution = self.backend.store, attempt.execution
        script = store.read(execution.script_key, Script)
        if script is None:
            raise Superseded
        has_asked = any(each.held_at for each in history.latest.values())
        stale = stale_plans(store, execution.project, execution.id) if has_asked else []
        attempt.start_afresh(script.replace(vars=ending.value), at, logs, history.paths, *stale)

    def _history(self, execution: Execution) -> History:
        """Read the journal after the claim, since until then the last attempt could add to it."""
        if execution.attempt == 1 or self._must_skip_journal(execution):
            return History()
        return read_journal(self.backend.store, execution)

    def _must_skip_journal(self, execution: Execution) -> bool:
        """Past the limit, even the attempt to give up has died, perhaps of reading the journal."""
        return execution.crashes > self.backend.limits.max_crashes

    def _frame(self, run: LiveRun, execution: Execution) -> Frame:
        limits = self.backend.limits
        if execution.cancelled_by:
            raise Cancelled
        if execution.crashes >= limits.max_crashes:
            raise ItxError(
                "LIMIT_EXCEEDED",
                f"The runner died {execution.crashes} times in a row during this script without "
                f"getting any further, which is the limit ({limits.variable('max_crashes')}). "
                "Its calls show what it had done.",
            )
        if refusal := self._refusal_of_person(execution):
            raise refusal
        project = execution.project
        scope, (row, rules, settings) = self.registry.scope_with(
            project,
            execution.context,
            [execution.script_key, rules_key(project), self.settings_key(project)],
        )
        if row is None:
            raise Superseded
        run.use_rules(self.backend.store.decode(rules, RuleSet).value if rules else RuleSet())
        script = self.backend.store.decode(row, Script).value
        # A grant may have been withdrawn while the script was being written, queued or parked.
        if execution.attempt > 1 or execution.settings_tag != (settings.tag if settings else None):
            scope = self.apply_settings(scope)
        opening = Opening.of(execution, script, scope)
        return Frame(run, opening.site, opening.program, opening.taint)

    def _refusal_of_person(self, execution: Execution) -> ItxError | None:
        """A script must not keep the authority that its person has lost since it began."""
        if execution.person is None:
            return None
        person = self.people.of_account(execution.project, execution.person.account)
        # A member can start unguarded code that is not their own, such as an operator's page.
        is_own = execution.actor.kind in (PERSON, *self.unattended_actors)
        needs_admin = is_own and not execution.guarded
        if person is None or person.role == "viewer" or (needs_admin and person.role == "member"):
            now = f"is now a {person.role}" if person else "has been deleted"
            return ItxError(
                "FORBIDDEN",
                f"This script acts for {execution.person.id}, who {now}, so it went no further. "
                "Its calls show what it had done.",
            )
        return None

    def _capped(self, logs: list[str]) -> list[str]:
        """The guest caps its own output; this covers lines from the capabilities it called."""
        limit = self.backend.limits.max_log_lines
        if len(logs) <= limit:
            return logs
        return [*logs[: limit - 1], f"… more output was cut at the limit of {limit} lines"]
