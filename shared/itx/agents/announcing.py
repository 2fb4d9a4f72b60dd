"""Which of a worker's new events are an answer or a failure to announce."""

from collections.abc import Iterator, Sequence

from itx.agents import events as e
from itx.agents.thread import Thread
from itx.platform.jsontext import Json
from itx.platform.outcomes import Failure
from itx.streams.announcements import Announcement, Listeners, Topic
from itx.streams.events import Event


def announcements(
    thread: Thread, events: Sequence[Event], listeners: Listeners
) -> list[Announcement]:
    """`events` are yet to be committed. A sub-agent answers only to the script that asked it."""
    state = thread.state
    if not listeners.topics or state.created.parent:
        return []
    return [
        Announcement.of(
            thread.project,
            topic,
            event.at,
            {"agent": thread.name, "offset": event.offset, **data},
            thread.name,
            state.cause,
        ).replace(is_shared=not (state.readership.owner or state.readership.places))
        for event in events
        for topic, data in _news(thread, event)
        if topic in listeners.topics
    ]


def _news(thread: Thread, event: Event) -> Iterator[tuple[Topic, dict[str, Json]]]:
    state = thread.state
    in_reply_to = state.typed.offset if state.typed else None

    def failed(error: Failure, retry_at: str | None = None) -> tuple[Topic, dict[str, Json]]:
        data = {"error": error.to_json(), "retryAt": retry_at, "inReplyTo": in_reply_to}
        return "agent.failed", data

    match event.type:
        case e.MessageSent.type:
            sent = e.MessageSent.model_validate(event.payload)
            if sent.kind == "answer":
                data = {"text": sent.text, "data": sent.data, "inReplyTo": sent.in_reply_to}
                yield "agent.answered", data
        case e.InputAdded.type:
            if text := _last_word(thread, e.InputAdded.model_validate(event.payload)):
                yield "agent.answered", {"text": text, "data": None, "inReplyTo": None}
        case e.RequestCompleted.type if state.request and state.request.purpose == "reply":
            done = e.RequestCompleted.model_validate(event.payload)
            if done.error and not (done.falls_back or done.retry_below_tokens):
                yield failed(done.error, done.retry_at)
        case e.Paused.type:
            reason = e.Paused.model_validate(event.payload).reason
            yield failed(Failure(code="LIMIT_EXCEEDED", message=reason))


def _last_word(thread: Thread, report: e.InputAdded) -> str | None:
    """If the turn ends on a script of the model's, the last message that the script sent."""
    scripts = (each.execution for each in thread.state.pending_results)
    script = next((each for each in scripts if each.id == report.execution_id), None)
    if not (script and script.spoke and report.policy == "dont-trigger-request"):
        return None
    if script.enqueued or script.stopped:
        return None
    last = None
    for event in thread.events_after(script.offset):
        if event.type == e.MessageSent.type and event.payload.get("executionId") == script.id:
            last = event.payload["text"]
    return last
