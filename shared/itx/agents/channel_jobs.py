"""An agent's work in its channel: reading what arrives, delivering, and showing a status."""

import logging
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar

from itx.agents import events as e
from itx.agents.agent_lease import AT_ONCE, NO_TIME, AgentLease, LeaseLost, NextLook
from itx.agents.agents import input_audit, input_drafts
from itx.agents.channel import (
    Activity,
    Channel,
    ClearsUp,
    Conversation,
    Reading,
    ReplyDraft,
    ShowsDrafts,
    ShowsProgress,
    TryLater,
)
from itx.agents.progress import ShowProgress, final_card
from itx.agents.seeding import Ready
from itx.agents.state import Delivery, Route
from itx.agents.thread import Summary, Thread
from itx.executions.events import ExecutionRequested
from itx.executions.executions import Executions, Prepared
from itx.executions.journal import latest_calls
from itx.executions.pausing import read_pause
from itx.platform.actors import RUNTIME
from itx.platform.backend import Backend
from itx.platform.clock import epoch_seconds, iso_time
from itx.platform.errors import ItxError
from itx.platform.ids import new_id
from itx.platform.jsontext import Json
from itx.platform.outcomes import Failure
from itx.streams.events import Draft, Event
from itx.streams.streams import Streams
from itx.streams.wakes import send_wake

logger = logging.getLogger(__name__)


T = TypeVar("T")

Channels = Mapping[str, Callable[[], Channel[Any]]]
"""The channels by kind. Each is built when it is first needed."""

_JOB_SECONDS = 120
_GIVE_UP_SECONDS = 24 * 3600
_GIVE_UP_ON_BUG_SECONDS = 600
_MAX_RETRY_SECONDS = 600


def conversation_of(thread: Thread) -> Conversation[Json]:
    state = thread.state
    address = state.route.address if state.route else None
    head = thread.head
    return Conversation(thread.project, thread.name, head.incarnation, address, state, head.taint)


def _addressed(conversation: Conversation[Json], channel: Channel[T]) -> Conversation[T]:
    """The same conversation, with its stored address in the channel's own type."""
    return replace(conversation, address=channel.parse_address(conversation.address))


def briefing_of(thread: Thread, channels: Channels) -> str | None:
    route = thread.state.route
    if route is None or route.kind not in channels:
        return None
    channel = channels[route.kind]()
    return channel.briefing(_addressed(conversation_of(thread), channel))


def draft_shower(thread: Thread, channels: Channels) -> Callable[[ReplyDraft], None] | None:
    """What shows a draft in the thread's channel, if it has one. That never raises."""
    route, conversation = thread.state.route, conversation_of(thread)
    if route is None or route.kind not in channels:
        return None

    def show(draft: ReplyDraft) -> None:
        try:
            channel = channels[route.kind]()
            if isinstance(channel, ShowsDrafts):
                channel.show_draft(_addressed(conversation, channel), draft)
        except Exception:
            logger.info("Could not show the draft of %s", conversation.agent, exc_info=True)

    return show


def progress_shower(thread: Thread, channels: Channels) -> ShowProgress | None:
    """What shows a turn's card in the thread's channel, if that has a place for one."""
    route = thread.state.route
    if route is None or route.kind not in channels:
        return None
    channel = channels[route.kind]()
    if not isinstance(channel, ShowsProgress):
        return None
    try:
        conversation = _addressed(conversation_of(thread), channel)
    except ItxError:  # The address is malformed, which a delivery reports.
        return None
    has_room = channel.has_room_for_progress(conversation)
    return partial(channel.show_progress, conversation) if has_room else None


def clear_up_channel(streams: Streams, thread: Thread, channels: Channels) -> None:
    """A deleted thread delivers nothing more, so its channel is told directly. Best effort."""
    route = _last_route(streams, thread)
    if route is None or route.kind not in channels:
        return

    @contextmanager
    def best_effort() -> Iterator[None]:
        try:
            yield
        except Exception:
            logger.info("Could not clear up after %s", thread.name, exc_info=True)

    with best_effort():
        channel = channels[route.kind]()
        conversation = _addressed(replace(conversation_of(thread), address=route.address), channel)
        if isinstance(channel, ClearsUp):
            with best_effort():
                channel.clear_up(conversation)
        if isinstance(channel, ShowsProgress) and (card := final_card(streams.backend, thread)):
            with best_effort():
                channel.show_progress(conversation, card)
        channel.show(conversation, None)


def _last_route(streams: Streams, thread: Thread) -> Route | None:
    """A deleted thread is not folded, so its route is found among its events."""
    readership = Summary.stored_in(thread.head).readership
    route = None
    for event in streams.events(thread.head) if readership and readership.places else ():
        if event.type.endswith(e.ROUTE_SUFFIX) and event.payload:
            route = Route(kind=event.type.removesuffix(e.ROUTE_SUFFIX), address=event.payload)
    return route


class ChannelJobs:
    def __init__(
        self,
        backend: Backend,
        thread: Thread,
        lease: AgentLease,
        channels: Channels,
        executions: Executions,
        ready: Callable[[], Ready],
    ) -> None:
        self._backend = backend
        self._thread = thread
        self._lease = lease
        self._channels = channels
        self._executions = executions
        self._ready = ready
        self._jobs: dict[int, Future[Reading | None]] = {}

    def read(self, event: Event) -> NextLook:
        conversation = conversation_of(self._thread)
        return self._advance(
            event, [], lambda channel: channel.read(_addressed(conversation, channel), event)
        )

    def deliver(self, delivery: Delivery) -> NextLook:
        event, conversation = delivery.event, conversation_of(self._thread)
        intent = [] if delivery.started else [e.DeliveryStarted(offset=event.offset).draft()]

        def post(channel: Channel[Any]) -> None:
            addressed = _addressed(conversation, channel)
            channel.deliver(addressed, event, delivery.started, self._lease.check_held)

        return self._advance(event, intent, post)

    def _advance(
        self, event: Event, intent: list[Draft], job: Callable[[Channel[Any]], Reading | None]
    ) -> NextLook:
        """Start the job for an event, or record its end."""
        now = self._backend.clock.now()
        if future := self._jobs.get(event.offset):
            if not future.done():
                return NO_TIME
            self._finish(event, future)
            del self._jobs[event.offset]
            return AT_ONCE
        later = self._thread.state.postponed.get(event.offset, 0)
        if now < later < now + _GIVE_UP_SECONDS:  # A later time is from a clock that was ahead.
            return later
        if not self._lease.has_room(_JOB_SECONDS):
            return now + _JOB_SECONDS
        self._lease.commit(intent, starting=True)
        kind = route.kind if (route := self._thread.state.route) else None
        self._jobs[event.offset] = self._lease.start(lambda: job(self._channel(kind)))
        return AT_ONCE

    def _channel(self, kind: str | None) -> Channel[Any]:
        if kind is None or kind not in self._channels:
            raise ItxError("OFFLINE", f"This release has no channel of the kind {kind}.")
        return self._channels[kind]()

    def _finish(self, event: Event, future: Future[Reading | None]) -> None:
        done = e.FollowedUp(offset=event.offset)
        age = self._backend.clock.now() - event.at
        try:
            reading = future.result()
        except TryLater as delay:
            if age < _GIVE_UP_SECONDS:
                return self._postpone(event, future, delay.seconds)
            error = ItxError("OFFLINE", "The channel could not be reached for a day.")
        except ItxError as final:
            if final.code == "RATE_LIMITED" and age < _GIVE_UP_SECONDS:  # Storage is throttled.
                return self._postpone(event, future, 0)
            error = final
        except LeaseLost:
            raise
        except Exception:
            # Storage may have had a bad moment. If it is a bug, the thread must get past the event.
            logger.exception(
                "The channel failed on event %s of %s", event.offset, self._thread.name
            )
            if age < _GIVE_UP_ON_BUG_SECONDS:
                return self._postpone(event, future, 0)
            error = ItxError("INTERNAL", "The channel failed. The server's log says why.")
        else:
            return self._record(done, reading or Reading(), future)
        logger.error("Gave up on event %s of %s: %s", event.offset, self._thread.name, error.code)
        drafts = [done.replace(error=Failure.of(error)).draft(), *_of_lost_files(event, error)]
        return self._lease.commit(drafts, ending=future)

    def _postpone(self, event: Event, future: Future[Reading | None], seconds: float) -> None:
        """The time goes on the stream, so that every later worker keeps to a Retry-After too."""
        now = self._backend.clock.now()
        backoff = min(max((now - event.at) / 2, 1), _MAX_RETRY_SECONDS)
        postponed = e.Postponed(offset=event.offset, until=iso_time(now + max(seconds, backoff)))
        self._lease.commit([postponed.draft()], ending=future)

    def _record(self, done: e.FollowedUp, reading: Reading, future: Future[Reading | None]) -> None:
        thread = self._thread
        notice, prepared = reading.notice, None
        try:
            prepared = self._prepare(reading)
        except ItxError as error:
            notice = error.message
        now = self._backend.clock.now()
        waking = (each for each in reading.inputs if each.policy != "dont-trigger-request")
        audits = [row for it in waking for row in input_audit(thread.project, thread.name, it, now)]
        drafts = [done.draft(), *input_drafts(thread.state, reading.inputs)]
        drafts += [each.draft() for each in reading.asides]
        if reading.stopped_by:
            drafts.append(e.Stopped(actor=reading.stopped_by).draft())
        if notice:
            drafts.append(e.MessageSent(text=notice, kind="notice").draft())
        if prepared:
            drafts.append(prepared.draft)
        actions = [*reading.actions, *audits, *(prepared.actions if prepared else [])]
        self._lease.commit(drafts, actions, ending=future)
        if prepared:
            send_wake(self._backend, prepared.wake)

    def _prepare(self, reading: Reading) -> Prepared | None:
        if reading.command is None:
            return None
        asked = ExecutionRequested(
            execution_id=new_id("exe"),
            code=reading.command.code,
            actor=reading.command.actor,
            person=reading.command.person,
            enqueued=True,
            announce="always",
            guarded=reading.command.guarded,
            taint=self._thread.head.taint if reading.command.guarded else None,
        )
        self._thread.check_room_for_script()
        scope = self._ready().scope
        asked = asked.replace(turn=self._thread.turn_here(asked.its_turn, scope.lineage))
        return self._executions.prepare(scope, asked, new_id("cause"), self._thread.head.offset)


def _of_lost_files(event: Event, error: ItxError) -> list[Draft]:
    """The call that sent them has long succeeded, so the model would go on as if they arrived."""
    if event.type != e.MessageSent.type or not e.MessageSent.parse(event.payload).files:
        return []
    content = f"Not all the files that you sent reached the user. {error.message}"
    note = e.InputAdded(
        content=content, policy="dont-trigger-request", actor=RUNTIME, origin="runtime"
    )
    return [note.draft()]


_RENEW_SECONDS = 45
"""A channel may drop a status after two minutes, and a tick can be a minute late."""
_LONG_WAIT_SECONDS = 15 * 60
_LATEST_CHILDREN = 10
_FLUSH_SECONDS = 2
_RETRY_STATUS_SECONDS = 2 * 3600
"""A channel drops a stale status by itself within about an hour."""


class StatusIndicator:
    """Shows in the channel what the agent is doing. It is best effort, and never holds up work."""

    def __init__(
        self, backend: Backend, thread: Thread, channels: Channels, executions: Executions
    ) -> None:
        self._backend = backend
        self._thread = thread
        self._channels = channels
        self._executions = executions
        self._shown: tuple[Activity | None, int] | None = None
        self._request_id: str | None = None
        self._shown_at = 0.0
        self._sender = ThreadPoolExecutor(1, thread_name_prefix="status")
        self._last: Future[float | None] | None = None
        self._is_flushed = False

    def update(self) -> None:
        thread, now = self._thread, self._backend.clock.now()
        state = thread.state
        if state.route is None or state.route.kind not in self._channels:
            return
        if state.expects_input and not state.request:
            return  # It is not yet known whether there is anything to do.
        activity = self._activity(thread)
        if (
            activity
            and not state.request
            and read_pause(self._backend.store, thread.project).paused
        ):
            activity = None
        # Posting a message clears a status, so a delivery that ends calls for showing it again.
        # So does a request that follows another, since withdrawing a draft clears it too.
        request_id = state.request.id if state.request else None
        is_next_request = bool(request_id and self._request_id not in (None, request_id))
        self._request_id = (request_id or self._request_id) if activity == "thinking" else None
        showing = (activity, len(state.outbox) if activity else 0)
        is_stale = is_next_request or now >= self._shown_at + _RENEW_SECONDS
        if showing != self._shown or (activity and is_stale):
            self._shown, self._shown_at = showing, now
            if self._last:
                self._last.cancel()
            self._is_flushed = False
            self._last = self._sender.submit(
                self._show, state.route.kind, conversation_of(thread), activity
            )

    def renew_at(self) -> NextLook:
        """When a worker should come back to renew what is shown."""
        is_busy = self._shown and self._shown[0] in ("thinking", "using tools")
        return self._shown_at + _RENEW_SECONDS if is_busy else NO_TIME

    def retry_at(self) -> NextLook:
        """When to try again, if the channel put off the last update. A reply may not clear it."""
        self._wait()
        last, since = self._last, self._thread.state.last_input_at
        seconds = last.result() if last and last.done() else None
        now = self._backend.clock.now()
        if seconds is None or not since or now > epoch_seconds(since) + _RETRY_STATUS_SECONDS:
            return NO_TIME
        return now + max(seconds, _RENEW_SECONDS)

    def flush(self) -> None:
        self._wait()
        self._sender.shutdown(wait=False)

    def _wait(self) -> None:
        """Lambda freezes a function once it returns, so give the last update a moment."""
        if self._last and not self._is_flushed:
            self._is_flushed = True
            wait([self._last], _FLUSH_SECONDS)

    def _activity(self, thread: Thread) -> Activity | None:
        state = thread.state
        models_own = (each for each in state.pending_results if not each.execution.enqueued)
        if state.request or state.wants_request or any(models_own):
            return "thinking"
        ids = [execution.id for execution in state.executions]
        if not ids or len(state.questions) >= len(ids):  # It is a person's turn to speak.
            return None
        # Once an approval or a long sleep has parked every script, nobody is using tools.
        later = self._backend.clock.now() + _LONG_WAIT_SECONDS
        records = self._executions.get_many(self._thread.project, ids[-20:])
        if not all((each.value.due_at or 0) > later for each in records):
            return "using tools"
        calls = (call for it in records for call in latest_calls(self._backend.store, it.value))
        if any(call.is_held for call in calls):
            return "waiting for approval"
        # A script that has asked a sub-agent is parked too, while the work goes on there.
        found = {self._activity(each) for each in self._asked_children(thread)}
        if found & {"thinking", "using tools"}:
            return "using tools"
        return "waiting for approval" if "waiting for approval" in found else None

    def _asked_children(self, thread: Thread) -> list[Thread]:
        children = (thread.other(each.name) for each in thread.state.children[-_LATEST_CHILDREN:])
        # The name of a child that was deleted may since have gone to another agent.
        return [it for it in children if it.state.asks and it.state.created.parent == thread.name]

    def _show(
        self, kind: str, conversation: Conversation[Json], activity: Activity | None
    ) -> float | None:
        """The result is the wait that the channel asked for, if it put the update off."""
        try:
            channel = self._channels[kind]()
            channel.show(_addressed(conversation, channel), activity)
        except TryLater as delay:
            return delay.seconds
        except Exception:
            logger.info("Could not show the status of %s", conversation.agent, exc_info=True)
        return None
