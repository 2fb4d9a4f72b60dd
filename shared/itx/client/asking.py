"""Following one message to its own answer, whatever else its thread is doing."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from itx.client.following import Deadline, ThreadReader
from itx.client.json_client import JsonClient
from itx.platform.errors import ItxError


@dataclass(frozen=True)
class Draft:
    """The whole reply so far, to be shown in place of the last. Empty text withdraws it."""

    text: str


@dataclass(frozen=True)
class Progress:
    """A message that one of the turn's scripts has sent."""

    text: str
    files: tuple[str, ...] = ()
    """The paths of its files, for `Client.download`."""


@dataclass(frozen=True)
class Question:
    """A script waits for a person. `Client.questions.answer` lets it go on."""

    question_id: str
    text: str
    options: tuple[str, ...] = ()


@dataclass(frozen=True)
class Answer:
    """The end of the turn. It takes the place of the draft."""

    text: str
    data: Any = None


Update = Draft | Progress | Question | Answer


def follow_message(
    client: JsonClient, agent: str, turn: "OwnTurn", deadline: Deadline, *, drafts: bool
) -> Iterator[Update | None]:
    """Yields None after each poll, so that a caller can stop without waiting for an update."""
    reader, shown = ThreadReader(client, agent, turn.offset - 1), ""
    while True:
        events = reader.read(deadline.wait(), with_draft=drafts and turn.request_id is not None)
        progress = [update for event in events for update in turn.note(event)]
        outcome = turn.outcome(is_at_head=reader.is_at_head)
        is_own = turn.request_id is not None and reader.request_id == turn.request_id
        draft = reader.draft if is_own and outcome is None else ""
        if draft != shown and (progress or not isinstance(outcome, Answer)):
            yield Draft(shown := draft)
        yield from progress
        if isinstance(outcome, ItxError):
            raise outcome
        yield outcome
        if outcome:
            return
        deadline.check(f"The turn of {agent}", {"offset": turn.offset})


@dataclass
class OwnTurn:
    """Tracks the model requests that carry one message, and the scripts that they start. Pure."""

    offset: int
    has_schema: bool = False
    agent: str | None = None
    request_id: str | None = None
    """The open model request that works for this message."""
    _inputs: set[int] = field(default_factory=set)
    """The message, or the outcomes and corrections that follow from it, until they have a reply."""
    _scripts: set[str] = field(default_factory=set)
    _replied: str | None = None
    """The request of the thread's latest reply, if that is one of this turn's."""
    _has_begun: bool = False
    _last_message: str = ""
    _paused: str | None = None
    _outcome: Answer | ItxError | None = None

    def outcome(self, *, is_at_head: bool) -> Answer | ItxError | None:
        if self._outcome or self.has_schema:
            return self._outcome
        # A reply and its effect are one commit, which a page of events may cut in two.
        if is_at_head and self._has_begun and not (self._inputs or self._scripts):
            return Answer(self._last_message)
        return None

    def note(self, event: Any) -> Iterator[Progress | Question]:
        kind, payload = event["type"], event["payload"]
        if self._outcome:
            return
        if kind == "agent/message-sent" and payload.get("executionId") in self._scripts:
            self._last_message = payload["text"]
            yield Progress(payload["text"], tuple(it["path"] for it in payload.get("files", [])))
        if kind == "itx/question-asked" and self._has_asked(payload):
            yield Question(payload["questionId"], payload["question"], tuple(payload["options"]))
        self._advance(kind, event["offset"], payload)
        self._outcome = (self._typed_ending if self.has_schema else self._ending)(kind, payload)
        if kind in ("agent/llm-request-completed", "agent/llm-request-cancelled"):
            self.request_id = None

    def _has_asked(self, asked: Any) -> bool:
        """A sub-agent's script is on another stream, and counts while this turn has one open."""
        is_below = asked["agent"] != self.agent
        return asked["executionId"] in self._scripts or (is_below and bool(self._scripts))

    def _advance(self, kind: str, offset: int, payload: Any) -> None:
        match kind:
            case "agent/input-added" if not payload.get("waits"):
                self._input_added(offset, payload)
            case "agent/input-taken":
                self._paused = None
                if payload["offset"] == self.offset:
                    self._begin()
            case "agent/llm-request-started" if payload["purpose"] == "reply":
                taken = payload["taken"]
                is_own = self._inputs if taken is None else self._inputs & set(taken)
                self.request_id = payload["requestId"] if is_own else None
            case "agent/llm-request-completed":
                is_own_reply = payload["ok"] and payload["requestId"] == self.request_id
                self._replied = self.request_id if is_own_reply else None
                if is_own_reply:
                    self._inputs.clear()
            case "itx/execution-requested" if self._replied and not payload["enqueued"]:
                self._scripts.add(payload["executionId"])
            case "agent/paused":
                self._paused = payload["reason"]

    def _begin(self) -> None:
        self._has_begun = True
        self._inputs.add(self.offset)

    def _input_added(self, offset: int, added: Any) -> None:
        is_own = added["executionId"] in self._scripts or (
            added["origin"] == "runtime" and self._replied
        )
        self._scripts.discard(added["executionId"])
        if added["policy"] == "dont-trigger-request":
            return
        if added["origin"] not in ("script", "runtime"):
            self._paused = None
        if offset == self.offset:
            self._begin()
        elif is_own:
            self._inputs.add(offset)

    def _typed_ending(self, kind: str, payload: Any) -> Answer | ItxError | None:
        if kind != "agent/message-sent" or payload["inReplyTo"] != self.offset:
            return None
        error = payload["error"]
        return _error(error) if error else Answer(payload["text"], payload["data"])

    def _ending(self, kind: str, payload: Any) -> Answer | ItxError | None:
        match kind:
            case "agent/message-sent" if self._replied and payload["requestId"] == self._replied:
                return Answer(payload["text"])
            case "agent/llm-request-completed" if payload["requestId"] == self.request_id:
                if payload["error"] and not (payload["fallsBack"] or payload["retryBelowTokens"]):
                    return _error(payload["error"])
            case "agent/llm-request-cancelled" if payload["reason"] == "interrupted":
                if self._inputs:  # The next reply is for the message that interrupted.
                    return ItxError("CANCELLED", "The turn was interrupted.")
            case "agent/stopped":
                return ItxError("CANCELLED", f"{payload['actor']} stopped the turn.")
            case "thread/archived" if self._inputs or self._scripts or not self._has_begun:
                return ItxError("CANCELLED", "The thread was archived before it had answered.")
        return ItxError("LIMIT_EXCEEDED", self._paused) if self._paused and self._inputs else None


def _error(failure: Any) -> ItxError:
    return ItxError(failure["code"], failure["message"], failure["details"])
