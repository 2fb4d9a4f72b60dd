"""A worker's hold on one agent: the lease, the commits that keep it, and the slow jobs under it."""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from math import inf
from typing import TypeVar

from itx.agents.announcing import announcements
from itx.agents.decisions import decide
from itx.agents.state import AgentState
from itx.agents.thread import Summary, Thread
from itx.agents.turn_spans import TurnSpans
from itx.platform.backend import Backend
from itx.platform.fair_lock import current_owner
from itx.platform.ids import new_id
from itx.platform.jsontext import Json
from itx.platform.table import Action
from itx.platform.tracing import ActiveSpan, Span
from itx.streams.announcements import Listeners
from itx.streams.events import Draft, Event
from itx.streams.leases import Lease
from itx.streams.wakes import GRACE_SECONDS, LONGEST_HOLD_SECONDS, WorkDeadline, send_wake

T = TypeVar("T")

NextLook = float
"""The time at which a step of the worker wants to be looked at again."""
AT_ONCE: NextLook = -inf
"""The step has changed the state, so the tasks must be decided again."""
NO_TIME: NextLook = inf
"""The step needs no timer. If it waits for a job, the end of the job wakes the worker."""


class LeaseLost(Exception):
    """Another worker holds the agent, or it has been deleted. This one must do nothing more."""


class AgentLease:
    def __init__(self, backend: Backend, thread: Thread, deadline: WorkDeadline) -> None:
        self._thread = thread
        self._deadline = deadline
        self._backend = backend
        self._closed = threading.Event()
        self._id = new_id("worker")
        self._jobs: set[Future[object]] = set()
        self._spans = TurnSpans(backend.tracer, backend.clock, thread) if backend.tracer else None
        self.listeners = Listeners()
        """Who wants announcements. The worker updates this whenever it reads the settings."""

    @property
    def is_stopping(self) -> bool:
        return self._deadline.stopping.is_set()

    @property
    def turn_span(self) -> ActiveSpan | None:
        """The span of the turn that the open model request is for."""
        return self._spans.of_request() if self._spans else None

    def check(self) -> None:
        """Raise LeaseLost unless this worker may act on the state as it was last read."""
        lease = self._thread.head.lease
        if self._holds_lease and self._thread.cursor.exists:
            return
        if self._jobs or not self._thread.cursor.exists or (lease and lease.is_live(self._backend)):
            raise LeaseLost

    def check_held(self) -> None:
        """Raise LeaseLost if another worker may have taken over. A job calls it before it acts."""
        lease = self._thread.head.lease
        if self._closed.is_set() or not (
            lease and self._holds_lease and lease.is_live(self._backend)
        ):
            raise LeaseLost

    def commit(
        self,
        drafts: Sequence[Draft],
        actions: Sequence[Action] = (),
        *,
        starting: bool = False,
        ending: Future[T] | None = None,
    ) -> None:
        """Commit with the lease while any job is open, and with a timer while any task is left."""
        jobs = self._jobs - {ending}
        lease = Lease.grant(self._backend, self._id) if starting or jobs else None
        now = self._backend.clock.now()
        events, state = self._thread.cursor.preview([*self._thread.staged, *drafts])
        news = announcements(self._thread, events, self.listeners)
        actions = [*actions, *(action for each in news for action in each.added())]
        task = next(decide(state, now), None)
        due_at = lease.expires_at if lease else now + GRACE_SECONDS if task else state.due_at
        open_spans, ended = self._spans_after(events, state)
        self._thread.commit(drafts, actions, due_at, lease, open_spans)
        self._record(ended)
        self._jobs = jobs
        for each in news:
            send_wake(self._backend, each.wake)

    def start(self, job: Callable[[], T]) -> Future[T]:
        """Run slow work beside the worker, after a commit with `starting` has taken the lease."""
        future: Future[T] = Future()

        def run() -> None:
            current_owner.set(self._thread.project)
            try:
                future.set_result(job())
            except BaseException as error:
                future.set_exception(error)

        self._jobs.add(future)  # type: ignore[arg-type]
        threading.Thread(target=run, name="agent-job", daemon=True).start()
        return future

    def wait(self, next_look: NextLook) -> bool:
        """Wait a little for a job or a time that is near. False if there is neither."""
        timing, now = self._backend.timing, self._backend.clock.now()
        delay = max(next_look - now, 0)
        seconds = min(delay, timing.poll_seconds)
        if self._jobs:
            lease = self._thread.head.lease
            if lease and lease.needs_renewal(self._backend):
                self.commit([])
            if wait(self._jobs, seconds, FIRST_COMPLETED).done:
                return True  # The job's commit fails if any event has come meanwhile.
        elif delay <= LONGEST_HOLD_SECONDS and self.has_room(delay):
            self._backend.clock.sleep(seconds)
            if seconds == delay:
                return True  # The commit of the task that is now due fails in that case too.
        else:
            return False
        self._thread.cursor.refresh()
        return True

    def has_room(self, seconds: float) -> bool:
        return self._deadline.may_start(self._backend.clock, seconds)

    def leave(self, next_look: NextLook) -> None:
        """Set the timer for the next look, and bring the list's summary up to date."""
        thread, head = self._thread, self._thread.head
        earliest = min(next_look, thread.state.due_at or NO_TIME)
        due_at = None if earliest == NO_TIME else earliest
        is_stale = Summary.stored_in(head) != Summary.of(thread.state)
        open_spans, ended = self._spans_after([], thread.state)
        if head.due_at != due_at or head.lease or is_stale or ended:
            thread.commit([], [], due_at, None, open_spans)
            self._record(ended)

    def close(self) -> None:
        """The worker has gone, so a job that outlives it may not act any more."""
        self._closed.set()

    def _spans_after(
        self, events: Sequence[Event], state: AgentState
    ) -> tuple[list[Json], list[Span]]:
        return self._spans.after(events, state) if self._spans else ([], [])

    def _record(self, spans: Sequence[Span]) -> None:
        if self._spans:
            self._spans.record(spans)

    @property
    def _holds_lease(self) -> bool:
        lease = self._thread.head.lease
        return lease is not None and lease.holder == self._id
