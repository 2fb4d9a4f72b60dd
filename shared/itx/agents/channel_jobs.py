"""An agent's work in its channel: reading what arrives, and delivering what the agent says."""

import logging
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Future
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar

from itx.agents import events as e
from itx.agents.agent_lease import AT_ONCE, NO_TIME, AgentLease, LeaseLost, NextLook
from itx.agents.agents import input_audit, input_drafts
from itx.agents.channel import (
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
from itx.platform.actors import RUNTIME
from itx.platform.backend import Backend
from itx.platform.clock import iso_time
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


def addressed(conversation: Conversation[Json], channel: Channel[T]) -> Conversation[T]:
    """The same conversation, with its stored address in the channel's own type."""
    return replace(conversation, address=channel.parse_address(conversation.address))


def briefing_of(thread: Thread, channels: Channels) -> str | None:
    route = thread.state.route
    if route is None or route.kind not in channels:
        return None
    channel = channels[route.kind]()
    return channel.briefing(addressed(conversation_of(thread), channel))


def draft_shower(thread: Thread, channels: Channels) -> Callable[[ReplyDraft], None] | None:
    """A function that shows a draft in the thread's channel, if any. The function never raises."""
    route, conversation = thread.state.route, conversation_of(thread)
    if route is None or route.kind not in channels:
        return None

    def show(draft: ReplyDraft) -> None:
        try:
            channel = channels[route.kind]()
            if isinstance(channel, ShowsDrafts):
                channel.show_draft(addressed(conversation, channel), draft)
        except Exception:
            logger.info("Could not show the draft of %s", conversation.agent, exc_info=True)

    return show


def progress_shower(thread: Thread, channels: Channels) -> ShowProgress | None:
    """A function that shows a turn's progress card, if the thread's channel can show cards."""
    route = thread.state.route
    if route is None or route.kind not in channels:
        return None
    channel = channels[route.kind]()
    if not isinstance(channel, ShowsProgress):
        return None
    try:
        conversation = addressed(conversation_of(thread), channel)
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
        conversation = addressed(replace(conversation_of(thread), address=route.address), channel)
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
            event, [], lambda channel: channel.read(addressed(conversation, channel), event)
        )

    def deliver(self, delivery: Delivery) -> NextLook:
        event, conversation = delivery.event, conversation_of(self._thread)
        intent = [] if delivery.started else [e.DeliveryStarted(offset=event.offset).draft()]

        def post(channel: Channel[Any]) -> None:
            here = addressed(conversation, channel)
            channel.deliver(here, event, delivery.started, self._lease.check_held)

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
        drafts = [done.replace(error=Failure.of(error)).draft(), *_note_of_lost_files(event, error)]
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
        ready, thread = self._ready(), self._thread
        asked = asked.replace(turn=thread.turn_here(asked.its_turn, ready.scope.lineage))
        return self._executions.prepare(
            ready.scope, asked, new_id("cause"), thread.head.offset, ready.settings_tag
        )


def _note_of_lost_files(event: Event, error: ItxError) -> list[Draft]:
    """Tell the model of files that were not delivered, since its call reported success."""
    if event.type != e.MessageSent.type or not e.MessageSent.parse(event.payload).files:
        return []
    content = f"Not all the files that you sent reached the user. {error.message}"
    note = e.InputAdded(
        content=content, policy="dont-trigger-request", actor=RUNTIME, origin="runtime"
    )
    return [note.draft()]
