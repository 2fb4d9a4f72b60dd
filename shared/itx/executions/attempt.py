"""One runner's hold on an execution: its lease, and the fence on everything that it writes."""

import threading
from collections.abc import Callable, Iterable
from contextlib import ContextDecorator

from itx.executions.executions import Executions
from itx.executions.journal import journal_length
from itx.executions.records import Execution, Output, Script, transition
from itx.executions.rounds import in_next_round
from itx.platform.backend import Backend
from itx.platform.errors import ItxError
from itx.platform.outcomes import Outcome
from itx.platform.store import Stored, put, retry_on_conflict
from itx.platform.table import Action, Check, ConditionFailed
from itx.streams.leases import Lease
from itx.streams.wakes import GRACE_SECONDS, send_wake, send_wake_at


class Superseded(Exception):
    """Another attempt has taken the execution over, or it has been completed or deleted."""


class Cancelled(Exception):
    """The execution has been cancelled, so its script may write nothing more."""


class InfrastructureError(Exception):
    """The storage or the sandbox failed under the script. Like a crash, it leads to a replay."""


class _ReplayIfBusy(ContextDecorator):
    """Every call passes through several of these, and a generator would cost more."""

    def __enter__(self) -> None:
        pass

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        if isinstance(error, ItxError) and error.code in ("RATE_LIMITED", "CONFLICT"):
            raise InfrastructureError(error.message) from error


def replay_if_store_is_busy() -> _ReplayIfBusy:
    """Wrap the runner's own use of the store, so that a busy store does not fail the script."""
    return _ReplayIfBusy()


class Attempt:
    def __init__(
        self,
        backend: Backend,
        executions: Executions,
        stored: Stored[Execution],
        took_over: bool = False,
    ) -> None:
        """`took_over`: the attempt before this one died, perhaps with calls under way."""
        self.took_over = took_over
        self._backend = backend
        self._executions = executions
        self._stored = stored
        self._number = stored.value.attempt
        self._lock = threading.RLock()
        self._sealed = False

    @classmethod
    def claim(
        cls, backend: Backend, executions: Executions, stored: Stored[Execution]
    ) -> "Attempt":
        """Raises ConditionFailed if the record has changed since it was read."""
        old = stored.value
        length = journal_length(backend.store, old) if old.attempt else 0
        died_in_place = old.status == "running" and length == old.journal_length
        lease = Lease.grant(backend, str(old.attempt + 1))
        parked = max(backend.clock.now() - old.parked_at, 0) if old.parked_at else 0
        claimed, actions = transition(
            stored,
            old.replace(
                status="running",
                attempt=old.attempt + 1,
                lease=lease,
                due_at=lease.expires_at,
                started_at=old.started_at or backend.clock.now(),
                crashes=old.crashes + 1 if died_in_place else 0,
                journal_length=length,
                parked_at=None,
                round=old.round.replace(parked_seconds=old.round.parked_seconds + parked),
            ),
        )
        backend.store.write(*actions)
        return cls(backend, executions, claimed, took_over=old.status == "running")

    @property
    def execution(self) -> Execution:
        return self._stored.value

    def fenced(self, write: Callable[[Action], object]) -> None:
        """Run a write, which must include the given check, if this is still the attempt."""

        def checked(stored: Stored[Execution]) -> None:
            if self._sealed:
                raise Superseded
            if stored.value.cancelled_by:
                raise Cancelled
            write(Check(stored.key, stored.tag))

        with replay_if_store_is_busy():
            self.on_record(checked)

    def take_in(self, outcomes: Iterable[Outcome | None]) -> None:
        """Commit the first taint among some outcomes, before anyone is shown them."""
        taint = next((each.taint for each in outcomes if each and each.taint), None)

        def write(stored: Stored[Execution]) -> None:
            if taint and not stored.value.taint:
                self._stored = self._executions.taint(stored, taint)

        if taint and not self.execution.taint:
            with replay_if_store_is_busy():
                self.on_record(write)

    def seal(self) -> None:
        """Refuse fenced writes from now on: the threads of abandoned calls outlive the script."""
        with self._lock:
            self._sealed = True

    def poll(self) -> None:
        """Learn of signals, a cancellation or a takeover, and keep the lease alive."""
        with self._lock:
            self._reload()
            if self.execution.lease and self.execution.lease.needs_renewal(self._backend):
                lease = Lease.grant(self._backend, str(self._number))
                self._change(lambda old: old.replace(lease=lease, due_at=lease.expires_at))

    def release(
        self, until: float, signals_seen: int, logs: list[str], calls: list[str], *also: Action
    ) -> None:
        """Park until a time or a signal. If either has come, queue for the next runner at once."""

        def released(old: Execution) -> Execution:
            now = self._backend.clock.now()
            old = old.replace(lease=None)
            if until <= now or old.signals != signals_seen or old.cancelled_by:
                return old.replace(status="queued", due_at=now + GRACE_SECONDS)
            return old.replace(status="waiting", due_at=until, parked_at=now)

        output = put(self.execution.output_key, Output(logs=logs))
        self._change(released, output, *self.execution.audit(calls=calls), *also)
        if self.execution.status == "queued":
            send_wake(self._backend, self.execution.wake)
        else:
            send_wake_at(self._backend, self.execution.wake, until)

    def start_afresh(
        self, script: Script, at: float, logs: list[str], calls: list[str], *also: Action
    ) -> None:
        """End this round and queue the next in one write, so that it begins exactly once."""
        due_at = self._backend.clock.now() + GRACE_SECONDS

        def write(stored: Stored[Execution]) -> None:
            self._executions.stream_waits.end_all(stored)
            following = in_next_round(stored.value, at, calls).replace(
                status="queued", due_at=due_at, lease=None, has_stream_waits=False
            )
            self._backend.store.write(
                *transition(stored, following)[1],
                put(following.script_key, script),
                put(following.output_key, Output(logs=logs)),
                *following.audit(calls=[]),
                *also,
            )

        self.on_record(write)
        send_wake(self._backend, self.execution.wake)

    def on_record(self, write: Callable[[Stored[Execution]], object]) -> None:
        """Run a write that is conditional on the record, again if only a signal changed it."""
        with self._lock:
            for _ in retry_on_conflict(f"the execution {self.execution.id}"):
                try:
                    write(self._stored)
                    return
                except ConditionFailed as failure:
                    if self._stored.key not in failure.keys:
                        raise
                    self._reload()

    def _change(self, change: Callable[[Execution], Execution], *also: Action) -> None:
        def write(stored: Stored[Execution]) -> None:
            changed, actions = transition(stored, change(stored.value))
            self._backend.store.write(*actions, *also)
            self._stored = changed

        self.on_record(write)

    def _reload(self) -> None:
        found = self._executions.get(self.execution.project, self.execution.id)
        if found is None or found.value.attempt != self._number or found.value.status != "running":
            raise Superseded
        self._stored = found
