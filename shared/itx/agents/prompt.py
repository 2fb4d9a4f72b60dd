"""The request that a model is sent for an agent's state. Pure."""

from collections.abc import Mapping, Sequence

from itx.access.secrets import SecretInfo
from itx.agents.events import TranscriptEntry
from itx.agents.quoting import fenced, labelled
from itx.agents.shown_files import LoadPicture, parts_of, tokens_of_file, with_latest_pictures
from itx.agents.state import AgentState, OpenExecution
from itx.models.model import (
    IMAGE_TOKENS,
    MAX_IMAGES,
    Message,
    ModelRequest,
    TextPart,
    estimate_tokens,
)
from itx.platform.jsontext import dump_json
from itx.platform.texts import clip, packaged_text

SUMMARY = "Summary of the conversation so far"
_NOTICE = "Notice from the runtime: "
_MIN_ENTRY_CHARS = 400
_SHOWN_SECRETS = 50
_SHOWN_HOSTS = 10
_MAX_NAME_CHARS = 50


def system_prompt(
    state: AgentState, instructions: str | None, secrets: Sequence[SecretInfo], briefing: str | None
) -> str:
    """It stays the same from one request to the next, so that providers can cache it."""
    # Its later lines are indented, so that one note cannot pass for another.
    notes = "\n".join(
        f"{name}: " + "\n  ".join(note.instructions.splitlines())
        for name, note in sorted(state.notes.items())
        if note.instructions is not None
    )
    template = packaged_text("itx.agents", "prompts/system.md")
    parts = [
        template.replace("{capabilities}", fenced(notes, "text")),
        _secrets(secrets) if secrets else None,
        briefing,
        f"Your instructions:\n\n{instructions}" if instructions else None,
    ]
    return "\n\n".join(filter(None, parts))


def _secrets(secrets: Sequence[SecretInfo]) -> str:
    lines = [
        f"{each.key}: {', '.join(_first(each.hosts, _SHOWN_HOSTS))}"
        + (f" (fields: {', '.join(_first(each.fields, _SHOWN_HOSTS))})" if each.fields else "")
        + (
            " (acts as the person who asks, who may have to confirm)"
            if each.per == "person"
            else ""
        )
        for each in secrets
    ]
    listed = fenced("\n".join(_first(lines, _SHOWN_SECRETS)), "text")
    parts = [packaged_text("itx.agents", "prompts/secrets.md"), listed]
    if keys := [each.key for each in secrets[:_SHOWN_SECRETS] if each.is_connection]:
        note = packaged_text("itx.agents", "prompts/connections.md")
        parts.append(note.replace("{keys}", ", ".join(keys)))
    return "\n\n".join(parts)


def _first(items: list[str], most: int) -> list[str]:
    return items if len(items) <= most else [*items[:most], f"and {len(items) - most} more"]


def reply_request(
    state: AgentState,
    system: str,
    room_tokens: int,
    max_output_tokens: int | None,
    waits: Mapping[str, list[str]],
    left: int = 0,
    load: LoadPicture = lambda _: None,
) -> ModelRequest:
    """`room_tokens` is for the conversation. Compaction makes all but oversized entries fit.

    `waits` says, by execution, what each of the model's open scripts is waiting for. `left` is
    how many entries are kept for a later request.
    """
    whole = state.transcript + state.inbox
    entries = fitted(whole, room_tokens)
    messages = [render(entry, load) for entry in entries]
    if missing := len(whole) - len(entries):
        messages.insert(0, _notice(f"{missing} older entries did not fit, and are left out here."))
    if state.summary:
        messages.insert(0, Message.of("user", labelled(SUMMARY, state.summary)))
    if left:
        messages.append(_notice(f"{left} more messages are waiting, and follow after your reply."))
    scripts = [_open_script(e, waits[e.id]) for e in state.executions if e.id in waits]
    # These have ended, but their outcomes are kept out of this turn.
    scripts += [_open_script(each.execution, []) for each in state.pending_results]
    if scripts:
        heading = "These scripts have not finished. Do not repeat them: results will follow."
        messages.append(_notice("\n".join([heading, *scripts])))
    if not left and (asked := typed_instructions(state)):
        messages.append(_notice(asked))
    return ModelRequest(system=system, messages=messages, max_output_tokens=max_output_tokens)


def typed_instructions(state: AgentState) -> str:
    if state.typed is None:
        return ""
    template = packaged_text("itx.agents", "prompts/typed_answer.txt")
    return template.format(dump_json(state.typed.json_schema))


def _open_script(execution: OpenExecution, waits: list[str]) -> str:
    doing = labelled("It is waiting for", "\n".join(waits)) if waits else "It is running."
    return f"{fenced(execution.excerpt, 'js')}\n{doing}"


def _notice(text: str) -> Message:
    return Message.of("user", _NOTICE + text)


def render(entry: TranscriptEntry, load: LoadPicture = lambda _: None) -> Message:
    match entry.origin:
        case "model":
            return Message.of("assistant", entry.text)
        case "script":
            # Its report is fenced already.
            content = f"Result of a script:\n{entry.text}"
        case "runtime":
            content = _NOTICE + entry.text
        case _:
            via = "" if entry.origin == "person" else f" ({entry.origin})"
            label = f"Message{via} from {entry.actor}{_named(entry)}, {entry.at[:16]}Z"
            content = labelled(label, entry.text)
    return Message(role="user", content=[TextPart(text=content), *parts_of(entry.files, load)])


def _named(entry: TranscriptEntry) -> str:
    """People choose their own names, so a name is quoted, and too short to be cut with its line."""
    if entry.name is None:
        return ""
    name = "".join(each for each in entry.name if each.isprintable() and each not in '"\\')
    return f' ({"" if entry.origin == "person" else "for "}"{name[:_MAX_NAME_CHARS]}")'


def tokens_of(entry: TranscriptEntry) -> int:
    return estimate_tokens(entry.text) + sum(map(tokens_of_file, entry.files)) + 20


def fitted(entries: Sequence[TranscriptEntry], room_tokens: int) -> list[TranscriptEntry]:
    """Leave out older pictures, cut the longest texts, then drop the oldest, until the rest fit."""
    most_pictures = min(room_tokens * 2 // 3 // IMAGE_TOKENS, MAX_IMAGES)
    entries = kept = with_latest_pictures(entries, most_pictures)
    longest = max((entry.chars for entry in kept), default=0)
    while sum(map(tokens_of, kept)) > room_tokens and len(kept) + longest > _MIN_ENTRY_CHARS + 1:
        if longest > _MIN_ENTRY_CHARS:
            longest = max(longest * 2 // 3, _MIN_ENTRY_CHARS)
            kept = [_clipped(entry, longest) for entry in entries]
        else:
            kept = kept[max(len(kept) // 8, 1) :]
    return kept


def _clipped(entry: TranscriptEntry, chars: int) -> TranscriptEntry:
    files = [file.as_preview(chars) for file in entry.files]
    return entry.replace(text=clip(entry.text, chars), files=files)
