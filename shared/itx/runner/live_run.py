"""One attempt's run, whose calls are made in the world: its threads, its gates and its watch."""

import logging
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from functools import partial
from typing import TypeVar

from itx.approvals.approvals import Approvals
from itx.approvals.checkpoint import Checkpoint
from itx.approvals.gate import ApprovalGate
from itx.approvals.judging import Guard
from itx.approvals.rules import RuleSet
from itx.approvals.trail import Trail
from itx.connections.gate import ConnectionGate, ConnectionGates
from itx.contexts.calls import HttpTarget
from itx.contexts.registry import Registry
from itx.executions.attempt import Attempt, Cancelled, Superseded
from itx.executions.issued import CallResult, IssuedCall
from itx.executions.journal import History, Journal, JournalEntry
from itx.executions.pausing import read_pause
from itx.platform.backend import Backend
from itx.platform.fair_lock import current_owner
from itx.platform.table import Put
from itx.runner.call_planner import CallPlanner
from itx.runner.call_spans import CallSpans
from itx.runner.call_threads import CallThreads
from itx.runner.dispatch import Dispatcher
from itx.runner.run import POLL_SECONDS, Run
from itx.sandbox.pool import SandboxPool
from itx.streams.wakes import LONGEST_HOLD_SECONDS, WorkDeadline

logger = logging.getLogger(__name__)

T = TypeVar("T")

HANDOVER_SECONDS = 150
"""How long before its deadline a runner stops starting calls, so that those open can end."""

_MOST_IDLE_SECONDS = 3
"""How much of an attempt may go on waits that are each too short to park for."""


def _write(backend: Backend, attempt: Attempt, row: Put) -> None:
    """A method of the run would make a cycle, and keep the journal in memory after the attempt."""
    attempt.fenced(lambda fence: backend.store.write(fence, row))


class LiveRun(Run):
    def __init__(
        self,
        backend: Backend,
        registry: Registry,
        approvals: Approvals,
        guard: Guard,
        connection_gates: ConnectionGates,
        sandboxes: SandboxPool,
        attempt: Attempt,
        history: History,
        deadline: WorkDeadline,
        has_lost_authority: Callable[[], bool],
    ) -> None:
        execution = attempt.execution
        journal = Journal(execution.journal_start, history, partial(_write, backend, attempt))
        super().__init__(backend.clock, backend.limits, sandboxes, execution.round_id, journal)
        self._backend = backend
        self._attempt = attempt
        self._deadline = deadline
        self._idle_seconds = 0.0
        self._ended = threading.Event()
        self._has_lost_authority = has_lost_authority
        self._must_park = False
        self._threads = CallThreads()
        tracer = backend.tracer
        self._spans = CallSpans(tracer, backend.clock, execution, journal) if tracer else None
        trail = Trail.of(backend.store, backend.clock, execution)
        checkpoint = Checkpoint(guard, trail, backend.clock)
        self._gate = gate = ApprovalGate(
            backend, approvals, checkpoint, guard.panels, attempt, journal, self.held_time
        )
        connecting = ConnectionGate(connection_gates, attempt, journal, self.held_time)
        planner = CallPlanner(
            registry,
            backend.store,
            execution,
            lambda issued, method, url: gate.check_redirect(issued, HttpTarget(method, url)),
            checkpoint.saw_page,
        )
        self.dispatcher = Dispatcher(
            backend, planner, gate, connecting, checkpoint, journal, deadline
        )

    @contextmanager
    def watched(self) -> Iterator[None]:
        """Keep the lease, and learn of signals and cancellation, while the script runs."""
        watcher = threading.Thread(target=self._watch, name="watch", daemon=True)
        watcher.start()
        try:
            yield
        finally:
            self._ended.set()
            self.end()
            watcher.join()

    def end(self) -> None:
        """Once the script has ended or parked, nothing that it left behind may write."""
        self._attempt.seal()
        self.interrupt(Superseded())
        self._threads.close()

    def start(self, call: Callable[[], T]) -> Future[T]:
        def make() -> T:
            current_owner.set(self._attempt.execution.project)
            self.check()
            return call()

        return self._threads.start(make)

    def make(self, issued: IssuedCall) -> CallResult:
        if self._spans is None:
            return self.dispatcher.dispatch(issued)
        with self._spans.making(issued.entry):
            return self.dispatcher.dispatch(issued)

    def calls_without_spans(self) -> list[JournalEntry]:
        return self._spans.unsettled() if self._spans else []

    def use_rules(self, just_read: RuleSet) -> None:
        self._gate.use_rules(just_read)

    def abandon(self, issued: IssuedCall) -> None:
        self._gate.abandon(issued)

    @property
    def wants_forecast(self) -> bool:
        return self._gate.wants_forecast

    @property
    def signals(self) -> int:
        return self._attempt.execution.signals

    @property
    def draining(self) -> bool:
        return self._must_park or not self._deadline.has_room(self.clock, HANDOVER_SECONDS)

    @property
    def is_leaving(self) -> bool:
        return self.draining or self._deadline.give_way.is_set()

    def may_hold(self, until: float) -> bool:
        is_brief = until - self.clock.now() <= LONGEST_HOLD_SECONDS
        return is_brief and self._idle_seconds < _MOST_IDLE_SECONDS and not self.is_leaving

    def hold(self, until: float) -> None:
        seconds = max(0, min(until - self.clock.now(), POLL_SECONDS))
        self._idle_seconds += seconds
        self.clock.sleep(seconds)

    def _append(self, entries: list[JournalEntry]) -> None:
        self._attempt.take_in(entry.outcome for entry in entries)
        super()._append(entries)
        if self._spans:
            self._spans.journalled(entries)

    def _watch(self) -> None:
        while not self._ended.wait(self._backend.timing.poll_seconds):
            try:
                self._attempt.poll()
                project = self._attempt.execution.project
                self._must_park |= read_pause(self._backend.store, project).paused
                self._must_park |= self._has_lost_authority()  # Its next attempt is refused.
            except Superseded as reason:
                return self.interrupt(reason)
            except Exception:
                # A server that is stopping closes the storage under a runner that outstays it.
                trace = not self._deadline.stopping.is_set()
                execution_id = self._attempt.execution.id
                logger.warning("Could not renew the lease of %s", execution_id, exc_info=trace)
            if self._attempt.execution.cancelled_by:
                self.interrupt(Cancelled())
        return None
