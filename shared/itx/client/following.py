"""Waiting for what runs on the server: an execution, a turn, or a thread's next events."""

import math
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import chain
from typing import Any

from itx.client.json_client import JsonClient
from itx.platform.errors import ItxError

_LONGEST_WAIT_SECONDS = 20
_POLL_SECONDS = 1
"""A change of status is not an event, so it is noticed only between waits."""
_ENDS_OF_REQUESTS = ("agent/llm-request-completed", "agent/llm-request-cancelled")


class Deadline:
    def __init__(self, seconds: float | None) -> None:
        self._at = math.inf if seconds is None else time.monotonic() + seconds

    def wait(self, at_most: float = _LONGEST_WAIT_SECONDS) -> float:
        return round(max(min(at_most, self._at - time.monotonic()), 0), 3)

    def check(self, what: str, details: Any) -> None:
        if not self.wait():
            raise ItxError("TIMEOUT", f"{what} has not ended in time. It goes on.", details)


def follow_execution(
    client: JsonClient,
    execution: Any,
    deadline: Deadline,
    poll_seconds: float = _LONGEST_WAIT_SECONDS,
) -> Iterator[Any]:
    """The execution as it is at each poll, until it has completed."""
    yield execution
    which = {"executionId": execution["executionId"]}
    while execution["status"] != "completed":
        deadline.check(f"The execution {which['executionId']}", which)
        execution = client.call("executions.get", wait=deadline.wait(poll_seconds), **which)
        yield execution


def follow_pages(client: JsonClient, agent: str, after: int) -> Iterator[list[Any]]:
    """The new events at each poll, which may be none. It never ends."""
    reader = ThreadReader(client, agent, after)
    while True:
        yield reader.read(_LONGEST_WAIT_SECONDS)


def follow_events(client: JsonClient, agent: str, after: int) -> Iterator[Any]:
    """Every event after an offset, as it comes. It never ends."""
    return chain.from_iterable(follow_pages(client, agent, after))


@dataclass
class ThreadReader:
    """A thread's events after an offset, and the draft that goes with them."""

    client: JsonClient
    agent: str
    offset: int
    is_at_head: bool = False
    draft: str = ""
    request_id: str | None = None
    """The request whose draft it is."""

    def read(self, wait: float, *, with_draft: bool = False) -> list[Any]:
        """Wait for new events or, `with_draft`, for those or a change of the draft."""
        if with_draft:
            found = self.client.call(
                "agents.draft",
                agent=self.agent,
                after=len(self.draft),
                request_id=self.request_id,
                head=self.offset,
                wait=wait,
            )
            self.draft, self.request_id, wait = found["text"], found["requestId"], 0
            if found["head"] == self.offset:
                return []
        else:
            self.draft, self.request_id = "", None
        page = self.client.call("agents.events", agent=self.agent, after=self.offset, wait=wait)
        if page["head"] < self.offset:
            why = f"The thread of {self.agent} ends before offset {self.offset}."
            raise ItxError("CONFLICT", why)
        events: list[Any] = page["events"]
        self.offset = events[-1]["offset"] if events else self.offset
        self.is_at_head = self.offset == page["head"]
        if any(event["type"] in _ENDS_OF_REQUESTS for event in events):
            self.draft, self.request_id = "", None
        return events


@dataclass
class Turn:
    """All that an agent does from an offset until it is at rest, whoever asked for it."""

    client: JsonClient
    agent: str
    offset: int
    status: str = "working"
    shows_drafts: bool = False
    draft: str = ""
    failure: ItxError | None = None
    scripts: set[str] = field(default_factory=set)
    """The model's own executions that are open."""

    def follow(self, deadline: Deadline) -> Iterator[list[Any]]:
        """The new events at each poll, about one a second if there are none, until it ends."""
        reader = ThreadReader(self.client, self.agent, self.offset)
        while True:
            # The status is read first, so the events that led to it are all in the pages after.
            self.status = self.client.call("agents.get", agent=self.agent)["status"]
            at_rest = self.status in ("idle", "paused")
            wait = 0 if at_rest else deadline.wait(_POLL_SECONDS)
            events = reader.read(wait, with_draft=self.shows_drafts and self.status == "working")
            self.draft = reader.draft
            for event in events:
                self._note(event)
            yield events
            # Somebody else's parked script keeps an agent waiting, and is no part of this turn.
            others_wait = self.status == "waiting" and not self.scripts and not events
            if (at_rest or others_wait) and reader.is_at_head:
                return
            deadline.check(f"The turn of {self.agent}", {"offset": self.offset})

    def _note(self, event: Any) -> None:
        self.offset, payload = event["offset"], event["payload"]
        match event["type"]:
            case "agent/message-sent" if error := payload.get("error"):
                self.failure = ItxError(error["code"], error["message"], error["details"])
            case "itx/execution-requested" if not payload["enqueued"]:
                self.scripts.add(payload["executionId"])
            case "itx/execution-completed":
                self.scripts.discard(payload["executionId"])
            case "agent/llm-request-completed":
                error = payload["error"]
                self.failure = error and ItxError(error["code"], error["message"], error["details"])
            case "agent/paused":
                self.failure = ItxError("LIMIT_EXCEEDED", payload["reason"])
            case "agent/stopped":
                who = event.get("names", {}).get(payload["actor"], payload["actor"])
                self.failure = ItxError("CANCELLED", f"{who} stopped the turn.")
