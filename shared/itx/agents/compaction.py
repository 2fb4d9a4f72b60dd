"""Keeping a conversation within the model's window: summaries, and shorter retries. Pure."""

from dataclasses import dataclass
from typing import NamedTuple

from itx.agents import transcript
from itx.agents.events import Compacted, TranscriptEntry
from itx.agents.prompt import SUMMARY, fitted, render, tokens_of, typed_instructions
from itx.agents.quoting import labelled
from itx.agents.shown_files import with_latest_pictures
from itx.agents.state import AgentState
from itx.models.model import Message, ModelRequest, PromptTooLong, estimate_tokens
from itx.platform.errors import ItxError
from itx.platform.texts import clip, packaged_text

MAX_PROMPT_TOKENS = 150_000
"""This holds however large the window is, because each request pays for the whole prompt."""
_MIN_ROOM_TOKENS = 500
_MAX_SUMMARY_CHARS = 12_000
_EXCERPTS = "Excerpts, which give only the start of each message and none of the results:"


def conversation_room(state: AgentState, system: str, window_tokens: int) -> int:
    """The tokens that the transcript may take, leaving a quarter of the window for the reply."""
    ceiling = min(window_tokens * 3 // 4, MAX_PROMPT_TOKENS, state.prompt_ceiling or window_tokens)
    fixed = system + (state.summary or "") + typed_instructions(state)
    return max(ceiling - estimate_tokens(fixed), _MIN_ROOM_TOKENS)


@dataclass(frozen=True)
class Compaction:
    earlier_summary: str | None
    entries: list[TranscriptEntry]
    room_tokens: int

    @classmethod
    def needed(cls, state: AgentState, room_tokens: int) -> "Compaction | None":
        """A compaction keeps the latest third of the room, and every entry that awaits a reply."""
        entries = state.transcript + state.inbox
        if sum(map(tokens_of, entries)) <= room_tokens:
            return None
        cut = transcript.answered_count(state)
        if cut and entries[cut:] and entries[cut].is_inside:
            cut -= 1  # A result makes no sense without its script.
        kept = sum(map(tokens_of, entries[cut:]))
        while cut and kept + tokens_of(entries[cut - 1]) <= room_tokens // 3:
            cut -= 1
            kept += tokens_of(entries[cut])
        # If the newest input alone is what overflows, a summary of next to nothing is no help.
        if sum(map(tokens_of, entries[:cut])) < room_tokens // 10:
            return None
        return cls(state.summary, entries[:cut], room_tokens)

    @classmethod
    def of_background(cls, state: AgentState, room_tokens: int) -> "Compaction":
        """Summarise the whole transcript, or first its answered part if both will not fit."""
        entries, answered = state.transcript, transcript.answered_count(state)
        if answered and sum(map(tokens_of, entries)) > room_tokens:
            entries = entries[:answered]
        return cls(state.summary, entries, room_tokens)

    def request(self) -> ModelRequest:
        shown = fitted(with_latest_pictures(self.entries, 0), self.room_tokens)
        parts = [labelled(SUMMARY, self.earlier_summary)] if self.earlier_summary else []
        if missing := len(self.entries) - len(shown):
            parts.append(f"({missing} older entries are left out here.)")
        for entry in shown:
            said = entry.origin == "model"
            parts.append(labelled("The agent replied", entry.text) if said else render(entry).text)
        return ModelRequest(
            system=packaged_text("itx.agents", "prompts/compaction.md"),
            messages=[Message.of("user", "\n".join(parts))],
        )

    def result(self, summary: str) -> Compacted:
        max_chars = min(_MAX_SUMMARY_CHARS, max(self.room_tokens, 1_000))
        return Compacted(summary=clip(summary.strip(), max_chars), through=self.entries[-1].offset)

    def excerpts(self) -> Compacted:
        """What stands in for a summary that the model has not written."""
        said = (each for each in self.entries if each.origin != "script")
        lines = [f"{each.actor or 'you'}: {' '.join(each.text[:200].split())}" for each in said]
        return self.result("\n".join(filter(None, [self.earlier_summary, _EXCERPTS, *lines])))

    def with_excerpts(self, state: AgentState) -> AgentState:
        """The state with excerpts for its older turns. It serves one request, and is not stored."""
        excerpts = self.excerpts()
        state = transcript.with_inbox_read(state)
        return transcript.compacted(state, excerpts.summary, excerpts.through)


MAX_RETRIES = 6
_MAX_RETRIES_OF_A_SUMMARY = 2
"""The other retries are left for the reply, which can do without a summary."""
_SHORT_CONVERSATION_TOKENS = 1_000
"""A shorter conversation fits any window, so its refusal has some other cause."""


class Retry(NamedTuple):
    below_tokens: int
    is_guess: bool


def retry_shorter(
    state: AgentState, sent: ModelRequest, error: ItxError, is_summary: bool
) -> Retry | None:
    """Whether a request that was refused is made again with a shorter prompt.

    Every provider words an overflow in its own way, so any refusal of a long prompt may be one. The
    way to find out is to send less.
    """
    if state.retries >= (_MAX_RETRIES_OF_A_SUMMARY if is_summary else MAX_RETRIES):
        return None
    system = estimate_tokens(sent.system)
    conversation = sum(each.estimated_tokens for each in sent.messages)
    if isinstance(error, PromptTooLong):
        return Retry((system + conversation) * 3 // 5, is_guess=False)
    if error.code != "BAD_REQUEST" or conversation < _SHORT_CONVERSATION_TOKENS:
        return None
    # A model that refuses every summary would otherwise lower the ceiling in every turn.
    if is_summary and state.ceiling_is_guess:
        return None
    return Retry(system + conversation // 2, is_guess=True)
