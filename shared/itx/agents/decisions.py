"""What an agent's worker should do next. Pure: a function of the state and the time."""

from collections.abc import Iterator
from dataclasses import dataclass

from itx.agents.events import RECEIVED_SUFFIX, Ask
from itx.agents.state import (
    AgentState,
    Delivery,
    OpenRequest,
    PendingRequest,
    PendingResult,
    TypedQuestion,
)
from itx.streams.events import Event

_LONGEST_BURST_IN_DEBOUNCES = 10


@dataclass(frozen=True)
class Await:
    """Record how the open request ends: with a reply, cancelled, or lost with another worker."""

    request: OpenRequest


@dataclass(frozen=True)
class Report:
    """Turn a script's outcome into input for the model."""

    result: PendingResult


@dataclass(frozen=True)
class FollowUp:
    """Carry out a stop, an archive or an unarchive on scripts, sub-agents and schedules."""

    event: Event


@dataclass(frozen=True)
class Read:
    """Have the channel turn something that it received into input."""

    event: Event


@dataclass(frozen=True)
class Deliver:
    delivery: Delivery


@dataclass(frozen=True)
class Request:
    pending: PendingRequest


@dataclass(frozen=True)
class Answer:
    """Give the outcome of the turn to the scripts that asked this agent."""

    asks: list[Ask]


@dataclass(frozen=True)
class FailTyped:
    """The turn has ended without the typed answer that it was for."""

    question: TypedQuestion


@dataclass(frozen=True)
class Take:
    """Begin the turn of a message that has waited for one."""

    event: Event


@dataclass(frozen=True)
class Retry:
    """Every model failed on unattended input, and the wait before the next try is over."""


@dataclass(frozen=True)
class Archive:
    """The turn that a deferred archive waited for has ended."""


@dataclass(frozen=True)
class GiveUpArchive:
    """A deferred archive has waited too long for the turn to end."""


Task = (
    Await
    | Report
    | FollowUp
    | Read
    | Deliver
    | Request
    | Answer
    | FailTyped
    | Take
    | Retry
    | Archive
    | GiveUpArchive
)


def decide(state: AgentState, now: float) -> Iterator[Task]:
    """The tasks that are due, most urgent first. Each kind goes oldest first, and one at a time."""
    unread, results = state.unread, state.results_to_report
    follow_ups = [event for event in state.follow_ups if not event.type.endswith(RECEIVED_SUFFIX)]
    if state.request:
        yield Await(state.request)
    if follow_ups:
        yield FollowUp(follow_ups[0])
    if results:
        yield Report(results[0])
    if unread:
        yield Read(unread[0])
    if state.outbox:
        yield Deliver(state.outbox[0])
    # Whatever is about to become input goes into the same request.
    more_is_coming = state.expects_input or results
    if state.pending_request and state.wants_request and not state.request and not more_is_coming:
        yield Request(state.pending_request)
    if abandoned := state.abandoned_questions:
        yield FailTyped(abandoned[0])
    if state.asks and (state.archived or state.asks_have_ended):
        yield Answer(state.asks)
    elif state.waiting and _turn_has_come(state, now):
        yield Take(state.waiting[0])
    if state.retry_at is not None and now >= state.retry_at:
        yield Retry()
    if state.archive_by is not None and now >= state.archive_by:
        yield GiveUpArchive()
    elif state.archive_by is not None and not state.in_turn:
        yield Archive()


def _turn_has_come(state: AgentState, now: float) -> bool:
    """A message waits only briefly for scripts, since they may be parked for days."""
    first = state.waiting[0]
    if state.asks or (state.retry_at is not None and state.retry_at <= first.at):
        return False
    if now >= (state.scripts_awaited_until or 0):
        state = state.replace(executions=[])
    return not state.model_is_busy


def request_time(pending: PendingRequest, debounce_seconds: float) -> float:
    """A burst becomes one request once it pauses, but a trickle cannot put it off for ever."""
    if not pending.debounced:
        return pending.first_at
    latest = pending.first_at + _LONGEST_BURST_IN_DEBOUNCES * debounce_seconds
    return min(pending.last_at + debounce_seconds, latest)
