"""What the frames of one attempt share: the journal, the threads, the limits and the watch."""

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
from itx.approvals.trail import Trail
from itx.connections.gate import ConnectionGate, ConnectionGates
from itx.contexts.registry import Registry
from itx.executions.attempt import Attempt, Cancelled, Superseded
from itx.executions.journal import History, Journal, JournalEntry
from itx.executions.pausing import read_pause
from itx.platform.backend import Backend
from itx.platform.errors import ItxError
from itx.platform.settings import readable_size
from itx.platform.table import Put
from itx.runner.call_threads import CallThreads
from itx.runner.dispatch import Dispatcher
from itx.sandbox.guest import Guest
from itx.sandbox.pool import SandboxPool
from itx.streams.wakes import LONGEST_HOLD_SECONDS, WorkDeadline

logger = logging.getLogger(__name__)

T = TypeVar("T")

HANDOVER_SECONDS = 150
"""How long before its deadline a runner stops starting calls, so that those open can end."""

_MOST_IDLE_SECONDS = 3
"""How much of an attempt may go on waits that are each too short to park for."""

# Processes at each depth of capabilities calling capabilities. Each depth has its own, so that
# callers can never use up those which their callees need. With the script's own, at most 12.
_PROCESSES_AT_DEPTH_ONE = 4


def _write(backend: Backend, attempt: Attempt, row: Put) -> None:
    """A method of Run would make a cycle, and keep the journal in memory after the attempt."""
    attempt.fenced(lambda fence: backend.store.write(fence, row))


class Run:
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
    ) -> None:
        self._backend = backend
        self._sandboxes = sandboxes
        self._attempt = attempt
        self._deadline = deadline
        self._idle_seconds = 0.0
        self._call_ids = set(history.latest)
        self._guests: set[Guest] = set()
        self._interruption: BaseException | None = None
        self._ended = threading.Event()
        self._is_paused = False
        self._threads = CallThreads()
        self._slots = [
            threading.Semaphore(_PROCESSES_AT_DEPTH_ONE if depth == 1 else 1)
            for depth in range(backend.limits.max_depth + 1)
        ]
        self.clock, self.limits = backend.clock, backend.limits
        self.execution_id = attempt.execution.id
        self.round_id = attempt.execution.round_id
        self.journal = Journal(
            attempt.execution.journal_start, history, partial(_write, backend, attempt)
        )
        execution = attempt.execution
        trail = Trail(
            backend.store,
            backend.clock,
            execution.project,
            execution.root_agent,
            execution.id,
            execution.cause,
        )
        checkpoint = Checkpoint(guard, trail, backend.clock)
        self.gate = ApprovalGate(
            backend, approvals, checkpoint, guard.panels, attempt, self.journal
        )
        connecting = ConnectionGate(connection_gates, attempt, self.journal, self.gate.held_time)
        self.dispatcher = Dispatcher(
            backend, registry, self.gate, connecting, checkpoint, attempt, self.journal, deadline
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
            self.check()
            return call()

        return self._threads.start(make)

    @contextmanager
    def sandbox(self, depth: int) -> Iterator[Guest]:
        with self._slots[depth]:
            self.check()
            with self._sandboxes.open() as guest:
                self._guests.add(guest)
                try:
                    self.check()
                    yield guest
                finally:
                    self._guests.discard(guest)

    @property
    def signals(self) -> int:
        return self._attempt.execution.signals

    @property
    def draining(self) -> bool:
        """The script starts no more calls, and parks once those that are open have ended."""
        return self._is_paused or not self._deadline.has_room(self.clock, HANDOVER_SECONDS)

    @property
    def is_leaving(self) -> bool:
        """It is draining or giving way. One that only gives way still has its timers fire."""
        return self.draining or self._deadline.give_way.is_set()

    def may_hold(self, until: float) -> bool:
        """Whether to wait in the process, rather than park."""
        is_brief = until - self.clock.now() <= LONGEST_HOLD_SECONDS
        return is_brief and self._idle_seconds < _MOST_IDLE_SECONDS and not self.is_leaving

    def hold(self, seconds: float) -> None:
        self._idle_seconds += seconds
        self.clock.sleep(seconds)

    def check(self) -> None:
        if self._interruption:
            raise self._interruption

    def interrupt(self, reason: BaseException) -> None:
        """End every frame. The first reason is the one that they all raise."""
        self._interruption = self._interruption or reason
        for guest in list(self._guests):
            guest.kill()

    def count(self, call_id: str) -> None:
        self._call_ids.add(call_id)
        if len(self._call_ids) > self.limits.max_calls:
            self._exceed(f"{self.limits.max_calls:,} calls", "max_calls")

    def record(self, entries: list[JournalEntry]) -> None:
        if not entries:
            return
        self.check()
        self._attempt.take_in(entry.outcome for entry in entries)
        self.journal.append(entries)
        if self.journal.size > self.limits.max_journal_bytes:
            size = readable_size(self.limits.max_journal_bytes)
            self._exceed(f"{size} of arguments and results", "max_journal_bytes")

    def _exceed(self, what: str, field: str) -> None:
        message = (
            f"The script went over the limit of {what} ({self.limits.variable(field)}). One that "
            "repeats can end each round with `return ctx.startAfresh(vars)`."
        )
        self.interrupt(ItxError("LIMIT_EXCEEDED", message))
        self.check()

    def _watch(self) -> None:
        while not self._ended.wait(self._backend.timing.poll_seconds):
            try:
                self._attempt.poll()
                project = self._attempt.execution.project
                self._is_paused |= read_pause(self._backend.store, project).paused
            except Superseded as reason:
                return self.interrupt(reason)
            except Exception:
                # A server that is stopping closes the storage under a runner that outstays it.
                trace = not self._deadline.stopping.is_set()
                logger.warning("Could not renew the lease of %s", self.execution_id, exc_info=trace)
            if self._attempt.execution.cancelled_by:
                self.interrupt(Cancelled())
        return None
