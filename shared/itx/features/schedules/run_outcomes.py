"""A scheduled run's outcome, read from its execution and from its agent's events.

The agent may have other work too, so the run's own events have to be picked out.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace

from itx.agents import events as e
from itx.agents.agents import Agents
from itx.agents.state import AgentState
from itx.agents.thread import Thread
from itx.executions.events import ExecutionRequested
from itx.executions.executions import Executions
from itx.executions.records import Execution, Status
from itx.platform.clock import iso_time
from itx.platform.jsontext import Json, dump_json
from itx.platform.outcomes import Failure, Outcome
from itx.platform.records import Record
from itx.platform.taint import Taint
from itx.platform.texts import clip
from itx.streams.events import Event
from itx.streams.streams import Streams
from itx.triggers.records import Run

_SHOWN_CHARS = 1_000
_EVENTS_READ = 2_000
"""This is several times the length of a turn that makes the default limit of requests."""


class RunInfo(Record):
    at: str
    status: Status = "completed"
    ok: bool | None = None
    """Null until it has completed and posted, and once its thread has been deleted."""
    result: Json = None
    """The script's result or the agent's answer, cut if it is long."""
    error: Failure | None = None
    execution_id: str | None = None
    agent: str | None = None
    missed: int = 0
    """How many runs were dropped between the one before and this one."""
    tainted: Taint | None = None
    """Set if its result or its error may hold untrusted text."""


@dataclass(frozen=True)
class _Progress:
    status: Status = "completed"
    """The status of the run's work, which ends before its last message is posted."""
    outcome: Outcome | None = None
    refusal: Failure | None = None
    """Why its channel did not take one of its posts."""
    is_posting: bool = False
    taint: Taint | None = None


@dataclass
class _Posts:
    """A run's messages, and whether its channel posted them."""

    pending: set[int] = field(default_factory=set)
    """The offsets of the messages that have been neither posted nor given up."""
    refusal: Failure | None = None

    def note(self, event: Event) -> None:
        """Take in an event from the time of the run."""
        if event.type == e.MessageSent.type:
            self.pending.add(event.offset)
        self._settle(event)

    def follow(self, later: Iterator[Event]) -> None:
        """Read past the run's end, until its last message is posted or given up."""
        while self.pending and (event := next(later, None)):
            self._settle(event)

    def _settle(self, event: Event) -> None:
        if event.type != e.FollowedUp.type:
            return
        done = e.FollowedUp.model_validate(event.payload)
        if done.offset in self.pending and done.error and not self.refusal:
            message = f"It ran, but what it said was not posted. {done.error.message}"
            self.refusal = done.error.replace(message=message)
        self.pending.discard(done.offset)


def _posts_of_script(events: Iterator[Event], execution_id: str) -> _Posts:
    """`events` begins at the script's request. The post of its result follows its report."""
    posts, is_reported = _Posts(), False
    for event in events:
        posts.note(event)
        if is_reported:
            break
        is_reported = event.type == e.InputAdded.type and _added(event).execution_id == execution_id
    posts.follow(events)
    return posts


@dataclass
class _Turn:
    """The turn that a message began. It lasts while its scripts do, whoever else speaks."""

    offset: int
    outcome: Outcome | None = None
    """None while no event shows that the turn has ended."""
    posts: _Posts = field(default_factory=_Posts)
    setback: Failure | None = None
    """Why every model failed, until a later try succeeds."""
    _waits: bool = False
    """The message waits for another's turn to end."""
    _is_read: bool = False
    """The model has been sent the message. A request that was already open does not count."""
    _awaits_model: bool = True
    _scripts: set[str] = field(default_factory=set)

    def read(self, events: Iterable[Event], *, has_channel: bool) -> None:
        """Take in the message and the events that follow it."""
        rest = iter(events)
        while self.outcome is None and (event := next(rest, None)):
            self.outcome = self._ended_by(event)
            if self._is_read:
                self.posts.note(event)
        if has_channel:
            self.posts.follow(rest)

    def _ended_by(self, event: Event) -> Outcome | None:
        payload = event.payload
        if not (self._awaits_model or self._scripts) and _begins_other_work(event):
            return Outcome()  # The model had chosen silence.
        match event.type:
            case e.InputAdded.type if event.offset == self.offset:
                self._waits = _added(event).waits
            case e.InputTaken.type if payload["offset"] == self.offset:
                self._waits = False
            case e.Stopped.type | e.Archived.type:
                return Outcome(error=Failure(code="CANCELLED", message="The turn was cut short."))
            case _ if self._waits:
                pass
            case e.Paused.type:
                return Outcome(error=Failure(code="LIMIT_EXCEEDED", message=payload["reason"]))
            case e.RequestStarted.type:
                self._is_read, self._awaits_model = payload["purpose"] == "reply", True
            case _ if not self._is_read:
                pass
            case e.RequestCompleted.type:
                done = e.RequestCompleted.model_validate(payload)
                self._awaits_model = bool(
                    done.retry_below_tokens or done.falls_back or done.retry_at
                )
                self.setback = done.error if done.retry_at else None
                if done.error and not (self._awaits_model or self._scripts):
                    return Outcome(error=done.error)
            case ExecutionRequested.type if not payload.get("enqueued"):
                self._scripts.add(payload["executionId"])
            case e.InputAdded.type if not (added := _added(event)).is_outside:
                self._scripts -= {added.execution_id}
                self._awaits_model |= added.policy != "dont-trigger-request"
            case e.MessageSent.type if payload["kind"] == "answer" and not self._scripts:
                return Outcome(value=payload["text"])
        return None


def _begins_other_work(event: Event) -> bool:
    if event.type == e.InputAdded.type:
        return _added(event).is_outside
    if event.type == ExecutionRequested.type:
        return bool(event.payload.get("enqueued"))
    return event.type in (e.RequestStarted.type, e.Stopped.type, e.Archived.type)


def _added(event: Event) -> e.InputAdded:
    return e.InputAdded.model_validate(event.payload)


@dataclass(frozen=True)
class RunOutcomes:
    agents: Agents
    executions: Executions
    streams: Streams

    def is_open(self, project: str, run: Run) -> bool:
        """Whether the script or the turn is still going. Unsent posts do not count."""
        if run.execution_id:
            return self.executions.is_open(project, run.execution_id)
        return self._progress(project, run).status != "completed"

    def describe(self, project: str, run: Run) -> RunInfo:
        progress = self._progress(project, run)
        info = RunInfo(
            at=iso_time(run.at),
            status=progress.status,
            execution_id=run.execution_id,
            agent=run.agent,
            missed=run.missed,
        )
        if progress.outcome is None:
            return info
        info = info.replace(tainted=progress.taint)
        value = progress.outcome.value
        text = value if isinstance(value, str) else dump_json(value)
        info = info.replace(result=value if len(text) <= _SHOWN_CHARS else clip(text, _SHOWN_CHARS))
        if error := progress.outcome.error or progress.refusal:
            message = clip(error.message, _SHOWN_CHARS)
            brief = Failure(name=error.name, code=error.code, message=message)
            return info.replace(ok=False, error=brief)
        return info.replace(status="running") if progress.is_posting else info.replace(ok=True)

    def _progress(self, project: str, run: Run) -> _Progress:
        if run.execution_id:
            stored = self.executions.get(project, run.execution_id)
            if stored is None:
                return _Progress()
            return replace(self._of_script(stored.value), taint=stored.value.taint)
        if run.agent and run.offset:
            thread = self.agents.thread(project, run.agent)
            return replace(self._of_message(thread, run.offset), taint=thread.head.taint)
        return _Progress(outcome=Outcome(error=run.error))

    def _of_script(self, execution: Execution) -> _Progress:
        project, execution_id = execution.project, execution.id
        # A record that was read before the end may lack the taint of the outcome.
        done = self.executions.completion(execution) if execution.status == "completed" else None
        if done is None:
            return _Progress(execution.status)
        outcome = Outcome(value=done.result, error=done.error)
        thread = self.agents.thread(project, execution.agent) if execution.agent else None
        if thread is None or thread.state.route is None:
            return _Progress(outcome=outcome)
        if any(each.execution.id == execution_id for each in thread.state.pending_results):
            return _Progress(outcome=outcome, is_posting=True)
        events = self.streams.events(thread.head, execution.position, _EVENTS_READ)
        return _with_posts(outcome, _posts_of_script(events, execution_id), thread.state)

    def _of_message(self, thread: Thread, offset: int) -> _Progress:
        if not thread.cursor.exists:
            return _Progress()
        state, turn = thread.state, _Turn(offset)
        events = self.streams.events(thread.head, offset - 1, _EVENTS_READ)
        turn.read(events, has_channel=state.route is not None)
        if turn.outcome is None and (status := self._status_of_turn(thread)):
            return _Progress(status)
        return _with_posts(turn.outcome or Outcome(error=turn.setback), turn.posts, state)

    def _status_of_turn(self, thread: Thread) -> Status | None:
        """None if the model has nothing open. Scripts that others enqueued do not count."""
        state = thread.state
        results = [each for each in state.pending_results if not each.execution.enqueued]
        if state.wants_request or state.request or results:
            return "running"
        own = [each.id for each in state.executions if not each.enqueued]
        if not own:
            return "running" if state.waiting else None
        records = self.executions.get_many(thread.project, own)
        return "waiting" if all(each.value.status == "waiting" for each in records) else "running"


def _with_posts(outcome: Outcome, posts: _Posts, state: AgentState) -> _Progress:
    is_posting = any(each.event.offset in posts.pending for each in state.outbox)
    return _Progress(outcome=outcome, refusal=posts.refusal, is_posting=is_posting)
