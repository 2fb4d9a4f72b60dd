"""Showing in an agent's channel that it is thinking, using tools or waiting for approval."""

import logging
from concurrent.futures import Future, ThreadPoolExecutor, wait

from itx.agents.agent_lease import NO_TIME, NextLook
from itx.agents.channel import (
    Activity,
    Conversation,
    TryLater,
)
from itx.agents.channel_jobs import Channels, addressed, conversation_of
from itx.agents.thread import Thread
from itx.executions.executions import Executions
from itx.executions.journal import latest_calls
from itx.executions.pausing import read_pause
from itx.platform.backend import Backend
from itx.platform.clock import epoch_seconds
from itx.platform.jsontext import Json

logger = logging.getLogger(__name__)

_RENEW_SECONDS = 45
"""A channel may drop a status after two minutes, and a tick can be a minute late."""
_LONG_WAIT_SECONDS = 15 * 60
_LATEST_CHILDREN = 10
_FLUSH_SECONDS = 2
_RETRY_STATUS_SECONDS = 2 * 3600
"""A channel drops a stale status by itself within about an hour."""


class StatusIndicator:
    """A status is sent on a thread of its own, so a slow or failing channel holds up no work."""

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
            channel.show(addressed(conversation, channel), activity)
        except TryLater as delay:
            return delay.seconds
        except Exception:
            logger.info("Could not show the status of %s", conversation.agent, exc_info=True)
        return None
