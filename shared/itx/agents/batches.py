"""Which of the input that awaits a reply the next request carries. Pure."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import accumulate

from itx.agents import transcript
from itx.agents.events import BacklogRead, InputAdded, TranscriptEntry
from itx.agents.prompt import tokens_of
from itx.agents.state import AgentState
from itx.streams.events import Event

_MAX_INBOX_ENTRIES = 2_000


@dataclass(frozen=True)
class Batch:
    entries: list[TranscriptEntry]
    left: int = 0
    """How many entries wait for a later request."""
    reply_follows: bool = False
    """One of those asks for a reply."""
    is_background: bool = False
    """None of its own entries asks for a reply and a later one does, so a summary will serve."""

    @classmethod
    def next(cls, state: AgentState, room_tokens: int) -> "Batch":
        """Take everything if it fits, and else a third of the room, which a compaction keeps."""
        waiting, backlog = transcript.unanswered(state), state.backlog
        entries = waiting
        if sum(map(tokens_of, waiting)) > room_tokens * 4 // 5:
            # The model finishes with one batch, through its scripts' results, before the next.
            ahead = (each for each in waiting if each.is_inside or each.interrupts)
            own = list(filter(state.asks_for_reply, ahead))
            sizes = accumulate(map(tokens_of, own or waiting))
            entries = (own or waiting)[: max(sum(size <= room_tokens // 3 for size in sizes), 1)]
        taken = {each.offset for each in entries}
        rest = [each for each in waiting if each.offset not in taken]
        reply_follows = any(map(state.asks_for_reply, rest)) or bool(
            backlog and backlog.last_trigger > max(backlog.after, state.stopped_at)
        )
        return cls(
            entries,
            left=len(rest) + (backlog.count if backlog else 0),
            reply_follows=reply_follows,
            is_background=reply_follows and not any(map(state.asks_for_reply, entries)),
        )

    @property
    def taken(self) -> list[int] | None:
        return [each.offset for each in self.entries] if self.left else None


def inbox_has_room(state: AgentState, room_tokens: int) -> bool:
    waiting = transcript.unanswered(state)
    return len(waiting) < _MAX_INBOX_ENTRIES and sum(map(tokens_of, waiting)) <= room_tokens


def read_backlog(state: AgentState, events: Iterable[Event], room_tokens: int) -> BacklogRead:
    """Take queued input from the events after `Backlog.after`, until the inbox has no room."""
    assert state.backlog
    waiting = transcript.unanswered(state)
    most = min(state.backlog.count, _MAX_INBOX_ENTRIES - len(waiting))
    room_tokens -= sum(map(tokens_of, waiting))
    entries: list[TranscriptEntry] = []
    for event in events:
        if event.type == InputAdded.type and event.payload.get("queued"):
            entries.append(transcript.entry_of(InputAdded.model_validate(event.payload), event))
            room_tokens -= tokens_of(entries[-1])
            if len(entries) == most or room_tokens < 0:
                break
    return BacklogRead(entries=entries)
