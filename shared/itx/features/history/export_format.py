"""Reading an exported thread: JSON Lines that arrive a piece at a time. Pure."""

import re
from collections.abc import Sequence
from datetime import UTC, datetime

from pydantic import ValidationError

from itx.agents import events as e
from itx.agents.fold import PAYLOADS, fold
from itx.agents.state import AgentState
from itx.platform.clock import iso_time
from itx.platform.decoding import without_bom
from itx.platform.errors import ItxError
from itx.platform.jsontext import Json, parse_json
from itx.platform.records import Record, bad_request
from itx.platform.settings import Limits, readable_size
from itx.sandbox.protocol import MAX_LOG_CHARS
from itx.streams.events import Event
from itx.streams.retired import read_event_forward, read_source_forward

_CONVERSATION = (e.InputAdded.type, e.OutputAdded.type)
_OWN_TYPES = ("agent/", "itx/")
_ENVELOPE_DEPTH = 5
"""An event may be nested this much deeper than the script's value that it holds."""
_EPOCH = re.compile(r"[0-9]{10}(?P<milliseconds>[0-9]{3})?(\.[0-9]+)?")
"""Since 2001, a Unix time has ten digits in seconds and thirteen in milliseconds."""
_NOT_IMPORTED = "The file itself was not imported with this history."
_MAX_WARNINGS = 20
_MAX_LABEL_CHARS = 200


class Progress(Record):
    """What has been read from the text so far."""

    at: str
    """The time of the latest event, which an event with no time of its own is given."""
    lines: int = 0
    unfinished_line: str = ""
    has_header: bool = False
    is_recognised: bool = False
    """The text has had an export's own first line, or an event of a type that itx writes."""
    header_source: str | None = None
    source_in_events: str | None = None
    events: int = 0
    last_offset: int | None = None
    """The latest event's offset, as the file numbers it."""
    shifts: list[tuple[int, int]] = []
    """Pairs of an offset in the file and the amount added from there on to close its gaps."""
    warnings: list[str] = []
    state: AgentState = AgentState()

    @property
    def source(self) -> str:
        """The header has the source's current name, and the events may have an older one."""
        recorded = self.source_in_events
        if recorded and self.header_source in (None, read_source_forward(recorded)[0]):
            return recorded
        return self.header_source or "api"


def read_piece(
    progress: Progress, text: str, is_last: bool, limits: Limits, channel_kinds: Sequence[str] = ()
) -> tuple[Progress, list[Event]]:
    """The events that this piece completes. Raises an error that names the first bad line."""
    # Not `splitlines`: U+2028 and similar characters may be unescaped in a JSON string.
    whole = progress.unfinished_line + text
    held = "\r" if whole.endswith("\r") and not is_last else ""  # Perhaps half of a CRLF.
    *lines, rest = whole.removesuffix(held).replace("\r\n", "\n").replace("\r", "\n").split("\n")
    events = []
    try:
        for line in [*lines, rest] if is_last else lines:
            _check_length(line, limits)
            if line := without_bom(line).strip(" \t\xa0\x1a"):
                progress, event = _read_line(progress, _json(line, limits), channel_kinds)
                events += [event] if event else []
            progress = progress.replace(lines=progress.lines + 1)
        _check_length(rest, limits)
    except ItxError as error:
        number = progress.lines + 1
        message = f"Nothing was imported, because of line {number}. {error.message}"
        raise ItxError(error.code, message, {"line": number}) from None
    return progress.replace(unfinished_line="" if is_last else rest + held), events


def _check_length(line: str, limits: Limits) -> None:
    # An execution's event holds its logs beside its result, and JSON may spell a character in six.
    logs = 6 * limits.max_log_lines * MAX_LOG_CHARS
    longest = 3 * max(limits.max_value_bytes, limits.max_body_bytes) + logs
    if len(line) > longest:
        raise ItxError("TOO_LARGE", f"It is over the limit of {readable_size(longest)} a line.")


def _json(line: str, limits: Limits) -> dict[str, Json]:
    try:
        value = parse_json(line, limits.max_json_depth + _ENVELOPE_DEPTH)
    except ItxError as error:
        # The parser counts lines too, and has seen only this one.
        problem = error.message.replace(": line 1 column", " at column")
        raise _bad(f"{problem} Each line must hold one whole event.") from None
    if not isinstance(value, dict):
        raise _bad("It is not a JSON object. Each line must hold one event.")
    return value


def _read_line(
    progress: Progress, fields: dict[str, Json], channel_kinds: Sequence[str]
) -> tuple[Progress, Event | None]:
    is_first = not (progress.events or progress.has_header)
    if is_first and fields.keys() & {"name", "source"} and not fields.keys() & {"type", "payload"}:
        source = None if fields.get("source") is None else _label(fields, "source")
        is_own = fields.keys() == {"name", "source"}
        return progress.replace(has_header=True, header_source=source, is_recognised=is_own), None
    progress = _numbered(progress, fields.get("offset"))
    event = Event(
        offset=progress.events,
        type=_label(fields, "type"),
        payload=fields.get("payload"),
        created_at=_time(fields.get("createdAt")) or progress.at,
    )
    current = read_event_forward(event)
    if current.type in PAYLOADS or current.type.startswith(_OWN_TYPES):
        progress = progress.replace(is_recognised=True)
    if problem := _problem(current):
        if current.type not in _CONVERSATION:
            progress = _warned(progress, f"is kept but has no effect. {problem.message}")
            return progress.replace(at=event.created_at), event
        # What was said matters more than who said it, or under which policy.
        invalid = {each["field"] for each in problem.details["problems"]}
        if invalid & {"", "content"}:
            raise problem
        event = event.replace(payload=_without(event.payload, invalid))
        current = read_event_forward(event)
        progress = _warned(progress, f"is kept without the fields named here. {problem.message}")
    if changes := _changes(progress, current):
        event = event.replace(payload={**event.payload, **changes})
    if current.type in (e.AgentCreated.type, e.AgentImported.type) and current.payload:
        progress = progress.replace(source_in_events=current.payload.get("source"))
    try:
        state = fold(progress.state, read_event_forward(event), channel_kinds)
    except (ValueError, OverflowError) as error:
        raise _bad(f"Its payload cannot be read: {str(error)[:200]}.") from None
    return progress.replace(at=event.created_at, state=state), event


def _numbered(progress: Progress, given: Json) -> Progress:
    """Count one more event. The file's own offsets may start anywhere and have gaps."""
    progress = progress.replace(events=progress.events + 1)
    if given is None:
        return progress
    if not (digits := re.fullmatch(r"([0-9]{1,18})(\.0)?", str(given))):
        raise _bad("Its offset is not a whole number.")
    offset, last = int(digits[1]), progress.last_offset
    if last is not None and offset <= last:
        raise _bad(f"Its offset, {offset}, is not after {last}: it is repeated or out of order.")
    shifts, shift = progress.shifts, progress.events - offset
    if shift != (shifts[-1][1] if shifts else 0):
        shifts = [*shifts, (offset, shift)]
    return progress.replace(last_offset=offset, shifts=shifts)


def _problem(event: Event) -> ItxError | None:
    try:
        if event.type in PAYLOADS:
            PAYLOADS[event.type].model_validate(event.payload or {})
    except ValidationError as error:
        return bad_request(error, f"The payload does not fit {event.type}: ")
    return None


def _warned(progress: Progress, what: str) -> Progress:
    warning = f"Line {progress.lines + 1} {what}"
    if len(progress.warnings) >= _MAX_WARNINGS:
        warning = f"More lines have warnings that are not shown, up to line {progress.lines + 1}."
    return progress.replace(warnings=[*progress.warnings[:_MAX_WARNINGS], warning])


def _without(payload: dict[str, Json], fields: set[str]) -> dict[str, Json]:
    """For a dotted field, such as `a.b`, all of `a` is removed."""
    outermost = {field.partition(".")[0] for field in fields}
    return {key: value for key, value in payload.items() if key not in outermost}


def _changes(progress: Progress, event: Event) -> dict[str, Json]:
    """New values for the references in a payload that the import would make wrong."""

    def renumbered(offset: int) -> int:
        return offset + next((by for start, by in reversed(progress.shifts) if start <= offset), 0)

    if event.type == e.Compacted.type:
        return {"through": renumbered(e.Compacted.model_validate(event.payload).through)}
    if event.type == e.RequestStarted.type and event.payload.get("taken"):
        taken = e.RequestStarted.model_validate(event.payload).taken or []
        return {"taken": [renumbered(offset) for offset in taken]}
    if event.type == e.InputAdded.type:
        # Deleting this copy must not fail a call that awaits the original, and no worker will
        # read its backlog or take what waits.
        cleared = {"ask": None, "queued": False, "waits": False}
        changes = {field: value for field, value in cleared.items() if event.payload.get(field)}
        return changes | _files_left_behind(e.InputAdded.model_validate(event.payload).files)
    if event.type == e.MessageSent.type:
        return _files_left_behind(e.MessageSent.model_validate(event.payload).files)
    return {}


def _files_left_behind(files: list[e.AttachedFile]) -> dict[str, Json]:
    """An export has no file's bytes. A path that was kept would find nothing, or a later file."""
    kept = [
        file.replace(path=None, pictures=[], problem=_NOT_IMPORTED)
        if file.path or file.pictures
        else file
        for file in files
    ]
    return {"files": [file.to_json() for file in kept]} if files else {}


def _label(fields: dict[str, Json], name: str) -> str:
    value = fields.get(name)
    if not isinstance(value, str) or not 0 < len(value.strip()) <= _MAX_LABEL_CHARS:
        raise _bad(f'It needs a "{name}": text of up to {_MAX_LABEL_CHARS} characters.')
    return value.strip()


def _time(given: Json) -> str | None:
    if given in (None, ""):
        return None
    if epoch := _EPOCH.fullmatch(str(given)):
        return iso_time(float(epoch[0]) / (1000 if epoch["milliseconds"] else 1))
    try:
        moment = datetime.fromisoformat(given.strip())
        return iso_time(moment.replace(tzinfo=moment.tzinfo or UTC).timestamp())
    except (AttributeError, ValueError, OverflowError):
        shown = str(given)[:50]
        raise _bad(f"Its createdAt, {shown!r}, is not a time like 2027-01-31T09:00:00Z.") from None


def _bad(message: str) -> ItxError:
    return ItxError("BAD_REQUEST", message)
