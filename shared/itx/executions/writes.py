"""Which writes an execution made, so that nobody repeats one after it has failed. Pure."""

from collections import Counter
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from itx.executions.events import Write, Writes, WriteState
from itx.executions.journal import JournalEntry
from itx.platform.jsontext import Json, dump_json
from itx.platform.outcomes import Failure

RESULT_OF_A_WRITE = "The call took effect, but its result"
RUNNER_LOST = (
    "Its runner was lost, so the last calls that are safe to repeat, such as storing a value or "
    "sending a chat message, may have been made without being listed."
)
JOURNAL_UNREAD = "Its journal could not be read, so any of its writes may have been made."

_MAX_LISTED = 100
_ALWAYS_LISTED_LAST = 10
_CALL_CHARS = 400
_TEXT_CHARS = 160
_UNSURE_CODES = ("OUTCOME_UNKNOWN", "TIMEOUT", "CANCELLED", "INTERNAL")
_UNSURE_WORDS = "may have taken effect"
"""An error of any code says this if it came after its request was sent, as on a redirect."""


class _Classified(NamedTuple):
    entry: JournalEntry
    state: WriteState
    detail: str | None = None


def writes_of(entries: Mapping[str, JournalEntry], gap: str | None = None) -> Writes:
    """`entries` has the latest entry of each call. `gap` says why some may be missing."""
    by_call: dict[str, list[_Classified]] = {}
    for entry in entries.values():
        if entry.intent or entry.writes:
            by_call.setdefault(_outermost(entry, entries).call_id, []).append(_classify(entry))
    writes = [_as_one(entries[call_id], found) for call_id, found in by_call.items()]
    listed = _worth_listing(writes)
    cut = f"Only {len(listed)} of the {len(writes):,} writes are listed."
    gaps = [gap, _unclassified(entries), cut if len(listed) < len(writes) else None]
    return Writes(
        counts=dict(Counter(each.state for each in writes)),
        calls=[Write(call=call_text(e.entry), state=e.state, detail=e.detail) for e in listed],
        incomplete=" ".join(filter(None, gaps)) or None,
    )


def _outermost(entry: JournalEntry, entries: Mapping[str, JournalEntry]) -> JournalEntry:
    while entry.parent and entry.parent in entries:
        entry = entries[entry.parent]
    return entry


def _classify(entry: JournalEntry) -> _Classified:
    failure = entry.outcome.error if entry.outcome else None
    if entry.is_question and (entry.outcome is None or (failure and failure.code in _UNSURE_CODES)):
        return _Classified(entry, "made", "It got no answer.")
    if entry.outcome is None:
        return _Classified(entry, "unknown", "It had begun, and no outcome was recorded.")
    if error := entry.outcome.error:
        detail = _shortened(f"{error.code or error.name}: {error.message}", _TEXT_CHARS)
        return _Classified(entry, _state_after(error), detail)
    match entry.outcome.value:
        case {"status": int(status), "headers": _} as response:
            # A server can fail after it has acted, and can act before it redirects.
            refused = status < 500 and not response.get("redirected")
            state: WriteState = "made" if status < 400 else "failed" if refused else "unknown"
            return _Classified(entry, state, f"HTTP {status}")
    return _Classified(entry, "made")


def _state_after(error: Failure) -> WriteState:
    if error.message.startswith(RESULT_OF_A_WRITE):
        return "made"
    return "unknown" if error.code in _UNSURE_CODES or _UNSURE_WORDS in error.message else "failed"


def _as_one(call: JournalEntry, found: list[_Classified]) -> _Classified:
    """Sum up a call's inner writes as counts, since only operators may see the inner calls."""
    if found[0].entry is call:
        return found[0]
    counts = Counter(each.state for each in found)
    returned = call.outcome is not None and call.outcome.error is None
    detail = "Writes inside it: " + ", ".join(f"{n} {state}" for state, n in counts.items()) + "."
    if not returned:
        detail += " Then it failed." if call.outcome else " It did not finish."
    if counts["unknown"]:
        return _Classified(call, "unknown", detail)
    if not counts["made"]:
        return _Classified(call, "failed", detail)
    return _Classified(call, "made" if returned and not counts["failed"] else "partial", detail)


def _worth_listing(writes: list[_Classified]) -> list[_Classified]:
    """The last writes come first, to show how far a loop got; then doubtful, then unsafe ones."""

    def rank(index: int) -> tuple[bool, bool, bool]:
        entry, state, _ = writes[index]
        is_keyed = bool(entry.writes) and not entry.intent
        return index < len(writes) - _ALWAYS_LISTED_LAST, state == "made", is_keyed

    return [writes[index] for index in sorted(sorted(range(len(writes)), key=rank)[:_MAX_LISTED])]


def _unclassified(entries: Mapping[str, JournalEntry]) -> str | None:
    """Journals from before `JournalEntry.writes` mark unsafe writes only."""
    callers = {entry.parent for entry in entries.values()}
    paths = {
        _path(_outermost(entry, entries))
        for entry in entries.values()
        if entry.writes is None and not (entry.intent or entry.is_sleep or entry.call_id in callers)
    }
    if not paths:
        return None
    return (
        "An earlier version of itx began this script, and did not tell reads from writes that are "
        f"safe to repeat. Unlisted calls of these may be either: {_listed(sorted(paths))}."
    )


def _listed(names: Iterable[str]) -> str:
    return _shortened(", ".join(names), _CALL_CHARS)


def _path(entry: JournalEntry) -> str:
    return "ctx." + ".".join(entry.path)


def call_text(entry: JournalEntry) -> str:
    return _shortened(f"{_path(entry)}({dump_json(_brief(entry.args))[1:-1]})", _CALL_CHARS)


def _brief(value: Json) -> Json:
    """One long text must not crowd out the argument that tells this call from the next."""
    match value:
        case str():
            return _shortened(value, _TEXT_CHARS)
        case list():
            return [_brief(each) for each in value[:_CALL_CHARS]]
        case dict():
            return {key: _brief(each) for key, each in value.items()}
    return value


def _shortened(text: str, max_chars: int) -> str:
    half = max_chars // 2
    return text if len(text) <= max_chars else f"{text[:half]}…{text[1 - half :]}"
