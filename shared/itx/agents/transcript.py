"""The part of the fold that keeps the conversation, in the order in which the model met it."""

import heapq
from collections.abc import Collection, Sequence
from dataclasses import replace

from itx.agents import acting
from itx.agents.events import AttachedFile, InputAdded, TranscriptEntry
from itx.agents.quoting import fenced
from itx.agents.state import AgentState, Backlog, PendingResult
from itx.platform.actors import EXECUTION, Actor
from itx.platform.jsontext import dump_json
from itx.platform.texts import clip
from itx.streams.events import Draft, Event

# Past either of these, new input is queued, so that the state does not grow with it.
_FULL_INBOX_ENTRIES = 32
_FULL_INBOX_CHARS = 64_000

# Queueing and compaction keep a conversation below these. They bound the state of a history that
# had neither, such as a long import. The stream keeps everything.
_MAX_ENTRY_CHARS = 300_000
_MAX_ENTRIES = 4_000
_MAX_INBOX_CHARS = 3_000_000


def entry_of(added: InputAdded, event: Event) -> TranscriptEntry:
    about = f"[Answers the question {dump_json(added.answers.question)}]\n" if added.answers else ""
    return TranscriptEntry(
        offset=event.offset,
        origin=added.origin,
        actor=added.actor,
        at=event.created_at,
        text=about + clip(added.content, _MAX_ENTRY_CHARS),
        quiet=added.policy == "dont-trigger-request",
        interrupts=added.policy == "interrupt-current-request" and not added.queued,
        cause=added.cause if added.is_outside else None,
        name=added.person.name if added.person else None,
        turn=acting.turn_of_input(added, event),
        files=added.files,
    )


def held_back(state: AgentState, drafts: Sequence[Draft]) -> list[Draft]:
    """Mark the new messages that must wait for a turn of their own."""

    def must_wait(draft: Draft) -> bool:
        if draft.type != InputAdded.type:
            return False
        added = InputAdded.model_validate(draft.payload)
        if not added.is_outside or added.policy == "dont-trigger-request":
            return False
        if added.own_turn and (state.wants_request or state.request or state.pending_results):
            return True
        if state.own_turn is not None and state.model_is_asked:
            return True
        is_taken = state.model_is_busy or state.retry_at is not None
        return bool(state.waiting or state.typed or (added.json_schema is not None and is_taken))

    return [
        replace(each, payload={**each.payload, "waits": True}) if must_wait(each) else each
        for each in drafts
    ]


def queued_if_full(state: AgentState, drafts: Sequence[Draft]) -> Sequence[Draft]:
    """Mark new input for the backlog, unless it is what the model's turn is waiting for.

    An interrupt passes the backlog too, but only one at a time, so the inbox stays bounded.
    """

    def marked(draft: Draft) -> Draft:
        if draft.type != InputAdded.type:
            return draft
        added = InputAdded.model_validate(draft.payload)
        passes = added.policy == "interrupt-current-request" and not any(
            each.interrupts and state.asks_for_reply(each) for each in state.inbox
        )
        if passes or not _may_queue(added):
            return draft
        return replace(draft, payload={**draft.payload, "queued": True})

    is_full = len(state.inbox) >= _FULL_INBOX_ENTRIES or _chars(state.inbox) >= _FULL_INBOX_CHARS
    return [marked(draft) for draft in drafts] if state.backlog or is_full else drafts


def _may_queue(added: InputAdded) -> bool:
    return not added.waits and (added.is_outside or added.policy == "dont-trigger-request")


def _chars(entries: Sequence[TranscriptEntry]) -> int:
    return sum(each.chars for each in entries)


def with_input(state: AgentState, added: InputAdded, event: Event) -> AgentState:
    entry = entry_of(added, event)
    if added.execution_id:
        entry = entry.replace(turn=acting.turn_of_result(state, added, event))
    if added.queued:
        old = state.backlog or Backlog(after=event.offset - 1)
        backlog = Backlog(
            after=old.after,
            count=old.count + 1,
            chars=old.chars + entry.chars,
            last_trigger=old.last_trigger if entry.quiet else event.offset,
        )
        return state.replace(backlog=backlog)
    if not _may_queue(added):
        return state.replace(inbox=[*state.inbox, entry])
    inbox = [*state.inbox[-_MAX_ENTRIES:], entry]
    while entry.chars > 1_000 and _chars(inbox) > _MAX_INBOX_CHARS:
        del inbox[0]
    return state.replace(inbox=inbox)


def with_backlog_read(state: AgentState, entries: Sequence[TranscriptEntry]) -> AgentState:
    old = state.backlog
    if old is None:  # An import queues nothing, so these are in the inbox already.
        return state
    rest = None
    if 0 < len(entries) < old.count:
        rest = old.replace(
            after=entries[-1].offset,
            count=old.count - len(entries),
            chars=old.chars - _chars(entries),
        )
    inbox = sorted([*state.inbox, *entries], key=lambda each: each.offset)
    return state.replace(inbox=inbox, backlog=rest)


def unanswered(state: AgentState) -> list[TranscriptEntry]:
    """The inbox, after whatever was carried by requests that gave no reply."""
    return state.transcript[answered_count(state) :] + state.inbox


def answered_count(state: AgentState) -> int:
    """How many entries at the start of the transcript await no reply."""
    for count in range(len(state.transcript), 0, -1):
        entry = state.transcript[count - 1]
        if entry.origin == "model" or entry.offset == state.settled_through:
            return count
    return 0


def with_inbox_read(state: AgentState, taken: Collection[int] | None = None) -> AgentState:
    """`taken` picks from the unanswered entries by offset, and leaves the rest in the inbox."""
    if taken is None:
        return state.replace(transcript=(state.transcript + state.inbox)[-_MAX_ENTRIES:], inbox=[])
    waiting, offsets = unanswered(state), set(taken)
    read = [each for each in waiting if each.offset in offsets]
    return state.replace(
        transcript=(state.transcript[: answered_count(state)] + read)[-_MAX_ENTRIES:],
        inbox=[each for each in waiting if each.offset not in offsets],
    )


def settled(state: AgentState) -> AgentState:
    """Nothing that is now in the transcript awaits a reply."""
    return state.replace(settled_through=state.transcript[-1].offset) if state.transcript else state


def with_output(state: AgentState, content: str, event: Event, answers_inbox: bool) -> AgentState:
    if answers_inbox:
        state = with_inbox_read(state)
    count = answered_count(state)
    answered = [each.replace(turn=None) for each in state.transcript[count:]]
    state = state.replace(transcript=state.transcript[:count] + answered, turn_goes_on=False)
    if not content.strip():
        return settled(state)
    text = clip(content, _MAX_ENTRY_CHARS)
    entry = TranscriptEntry(offset=event.offset, origin="model", at=event.created_at, text=text)
    return state.replace(transcript=[*state.transcript, entry])


def compacted(state: AgentState, summary: str, through: int) -> AgentState:
    offsets = [entry.offset for entry in state.transcript]
    kept = offsets.index(through) + 1 if through in offsets else 0
    return state.replace(summary=summary, transcript=state.transcript[kept:])


_MAX_RESULTS = 200
_MAX_RESULT_CHARS = 10_000
_MAX_NAME_CHARS = 200
_NOT_IMPORTED = "This thread was imported without its files. If you need it, ask for it again."


def conversation_with_results(state: AgentState) -> list[TranscriptEntry]:
    """The whole conversation, with the results that an imported history never turned into input."""
    results = map(_entry, state.pending_results[-_MAX_RESULTS:])
    said = map(_without_stored_files, state.transcript + state.inbox)
    return list(heapq.merge(said, results, key=lambda e: e.offset))


def _without_stored_files(entry: TranscriptEntry) -> TranscriptEntry:
    """An export holds what was said of each file, and neither the file nor its pictures."""
    files = [
        AttachedFile(
            name=clip(file.name, _MAX_NAME_CHARS),
            size=file.size,
            text=file.text,
            is_whole=file.is_whole,
            note=_NOT_IMPORTED,
        ).as_preview(_MAX_ENTRY_CHARS)
        for file in entry.files
    ]
    return entry.replace(files=files) if files else entry


def _entry(result: PendingResult) -> TranscriptEntry:
    # Every function folds streams, and only this rare path should pay for loading PyYAML.
    from itx.agents.truncation import shrunk_yaml

    done = result.completion
    outcome = done.model_dump(include={"ok", "result", "error", "logs"}, exclude_defaults=True)
    return TranscriptEntry(
        offset=result.offset,
        origin="script",
        actor=Actor.of(EXECUTION, done.execution_id),
        at=result.at,
        text=fenced(shrunk_yaml(outcome, _MAX_RESULT_CHARS)[0], "yaml"),
    )
