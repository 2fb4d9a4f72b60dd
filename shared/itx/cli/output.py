"""What commands print: answers on standard output, and remarks on standard error.

All of it passes through `plain`, so nothing that a user or a model wrote can drive the terminal.
"""

import os
import re
import sys
from collections.abc import Iterable, Mapping
from itertools import islice
from typing import Any, TextIO

import typer

from itx.platform.jsontext import json_text

# This matches control characters other than tab and newline, and those that reorder text.
_CONTROL_CHARACTERS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
_CELL_CHARS = 100


def plain(text: str) -> str:
    """The text, with whatever a terminal would obey spelt out, as in `\\x1b`."""
    return _CONTROL_CHARACTERS.sub(lambda match: ascii(match[0])[1:-1], text.replace("\r\n", "\n"))


def say(text: str, style: str | None = None) -> None:
    _write(sys.stdout, text, style)


def note(text: str, style: str | None = "dim") -> None:
    _write(sys.stderr, text, style)


def has_colour(stream: TextIO) -> bool:
    return stream.isatty() and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"


def as_text(value: Any, indent: int | None = 2) -> str:
    """Text as it is, and any other value as JSON."""
    return value if isinstance(value, str) else json_text(value, indent)


def one_line(value: Any, max_chars: int = _CELL_CHARS) -> str:
    text = plain(" ".join(as_text(value, None).split()))
    return text if len(text) <= max_chars else text[: max_chars - 1] + "…"


def confirm_done(answer: Any, as_json: bool, sentence: str) -> None:
    say(as_text(answer) if as_json else sentence)


def show(record: Mapping[str, Any], as_json: bool) -> None:
    """One thing: a line for each field that has a value."""
    if as_json:
        say(as_text(record))
        return
    width = max(map(len, record), default=0) + 2
    for name, value in record.items():
        if value not in (None, [], {}):
            say(name.ljust(width) + as_text(value, None).replace("\n", "\n" + " " * width))


def table(
    rows: Iterable[Mapping[str, Any]],
    as_json: bool,
    columns: str,
    empty: str,
    limit: int | None = None,
) -> None:
    """Many things. `columns` names their fields, and a dot reaches into one."""
    rest = iter(rows)
    found, names = list(islice(rest, limit)), columns.split()
    if as_json:
        say(as_text(found))
    elif not found:
        note(empty)
    else:
        heading = [re.sub(r"\.|(?=[A-Z])", " ", name).upper() for name in names]
        lines = [heading, *([_cell(row, name) for name in names] for row in found)]
        widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
        for line in lines:
            text = "  ".join(map(str.ljust, line, widths)).rstrip()
            say(text, "bold" if line is heading else None)
    if next(rest, None) is not None:
        note(f"These are the first {len(found):,}. There are more: raise --limit.")


def name_of(record: Mapping[str, Any], actor: Any) -> Any:
    """The display name of an actor that a record mentions."""
    return record.get("names", {}).get(actor, actor) if isinstance(actor, str) else actor


def dollars(micros: int | None) -> str | None:
    return None if micros is None else f"${micros / 1e6:,.4f}"


def _cell(value: Any, name: str) -> str:
    row = value
    for part in name.split("."):
        value = value.get(part) if value else None
    value = name_of(row, value)
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, list) and all(isinstance(each, str) for each in value):
        value = ("." if name == "path" else ", ").join(value)
    return "-" if value in (None, "", {}) else one_line(value)


def _write(stream: TextIO, text: str, style: str | None) -> None:
    text = plain(text)
    if style and has_colour(stream):
        colour = None if style in ("bold", "dim") else style
        text = typer.style(text, fg=colour, bold=style == "bold", dim=style == "dim" or None)
    print(text, file=stream, flush=True)
