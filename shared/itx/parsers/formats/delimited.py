"""CSV and TSV, to a grid of cells."""

import csv
import re
from collections import Counter, deque
from collections.abc import Iterator
from contextlib import suppress
from io import StringIO
from itertools import islice

from itx.parsers.formats.plain import read_plain
from itx.parsers.tables.grid import MISSING, Grid
from itx.parsers.tables.numbers import read_number
from itx.parsers.tasks import TableOptions, unreadable
from itx.platform.saved_text import ASSUMED

# Of two that fit equally, the earlier is taken, since it is less often part of a value.
_DELIMITERS = "\t;,|"
_DECLARED = re.compile(r'"?sep=(.)"?\r?\n', re.IGNORECASE)
_OPENING_FENCE = re.compile(r'(?:[^"\n]*\n){0,10}?(```+ ?\w*) *\r?\n')
"""After a quote, a fence could be part of a cell."""
_NO_DELIMITER = "\x1f"
_TIGHT_COMMA = re.compile(r",(?! )")
_MAY_BE_NUMBERS = 'If the commas are decimal marks in one column, give { delimiter: ";" }.'
_SAMPLE_CHARS, _SAMPLE_ROWS = 200_000, 200
_GUARDED = re.compile(r"""'('*[=+\-@\t\r].*)|="([^"]*)\"""", re.DOTALL)
"""The two ways of making a spreadsheet take a cell for text: `'=1+1` and `="007"`."""
_ANY_GUARDED = re.compile(r"""'[=+\-@\t\r]|=\"""")

csv.field_size_limit(2**31 - 1)


def read_delimited(name: str, data: bytes, options: TableOptions) -> Grid:
    if options.sheet not in (None, 0):
        raise unreadable(name, "is not a workbook, so it has no sheets.")
    saved = read_plain(name, data, options.encoding)
    declared = _DECLARED.match(saved.text)
    text = _unfenced(saved.text[declared.end() if declared else 0 :].removesuffix("\x1a"))
    delimiter = options.delimiter or (declared[1] if declared else _delimiter_of(text))
    rows = _rows(name, text, delimiter)
    if ("'" in text or '="' in text) and _ANY_GUARDED.search(text):
        rows = ([_unguarded(cell) if cell[:1] in "'=" else cell for cell in row] for row in rows)
    notes = [f"The file {ASSUMED}. {saved.doubt}"] if saved.is_assumed else []
    if delimiter == "," and not (options.delimiter or declared) and _may_be_numbers(text):
        notes.append(_MAY_BE_NUMBERS)
    height = max(text.count("\n"), text.count("\r")) + (not text.endswith(("\n", "\r")))
    return Grid(rows, height, notes=notes)


def _unfenced(text: str) -> str:
    """Empty the lines of a Markdown fence around the table, so that rows keep their numbers."""
    if not (opening := _OPENING_FENCE.match(text[:_SAMPLE_CHARS])):
        return text
    table, closing, after = text[opening.end(1) :].rpartition("\n```")
    return f"{text[: opening.start(1)]}{table}\n{after.lstrip('`')}" if closing else text


def _rows(name: str, text: str, delimiter: str) -> Iterator[list[str]]:
    # Many programs write TSV with no quoting, so that a quote is an ordinary character.
    if delimiter == "\t" and not _is_well_quoted(text):
        yield from csv.reader(StringIO(text, newline=""), "excel-tab", quoting=csv.QUOTE_NONE)
        return
    try:
        yield from _reader(text, delimiter, strict=True)
    except csv.Error:
        why = f"has a quote in row {_bad_row(text, delimiter):,} that does not close"
        raise unreadable(name, f"{why} at the end of its cell.") from None


def _is_well_quoted(text: str) -> bool:
    return '"' not in text or not _bad_row(text, "\t")


def _bad_row(text: str, delimiter: str) -> int | None:
    last: deque[tuple[int, list[str]]] = deque([(0, [])], maxlen=1)
    try:
        last.extend(enumerate(_reader(text, delimiter, strict=True), 1))
    except csv.Error:
        return last[0][0] + 1
    return None


def _reader(text: str, delimiter: str, strict: bool = False) -> Iterator[list[str]]:
    lines = StringIO(text, newline="")
    return csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=strict)


def _delimiter_of(text: str) -> str:
    """The one that splits the most rows evenly. `csv.Sniffer` fails on titles and on `1,5;2,5`."""
    sample = text.lstrip("\r\n")[:_SAMPLE_CHARS]
    best = max(_DELIMITERS, key=lambda each: _even_rows(sample, each))
    first, *rest = _first_lines(sample)
    is_one_column = not _even_rows(sample, best) or (
        best == "," and "," not in first and (_are_numbers(rest) or _are_phrases(rest))
    )
    return _NO_DELIMITER if is_one_column else best


def _first_lines(text: str) -> list[str]:
    lines = text[:_SAMPLE_CHARS].splitlines()[:_SAMPLE_ROWS]
    return list(filter(None, map(str.strip, lines))) or [""]


def _are_numbers(lines: list[str]) -> bool:
    return all(read_number(line) or MISSING.fullmatch(line) for line in lines)


def _are_phrases(lines: list[str]) -> bool:
    """As in `Smith, John`, a space follows each comma and no number does."""
    parts = (part for line in lines for part in line.split(", ")[1:])
    return not any(map(_TIGHT_COMMA.search, lines)) and not any(map(read_number, parts))


def _may_be_numbers(text: str) -> bool:
    first, *rest = _first_lines(text)
    return bool(rest) and (", " in first or _are_numbers([first])) and _are_numbers(rest)


def _even_rows(sample: str, delimiter: str) -> int:
    widths: Counter[int] = Counter()
    with suppress(csv.Error):
        widths.update(map(len, islice(filter(None, _reader(sample, delimiter)), _SAMPLE_ROWS)))
    most = max((count for width, count in widths.items() if width > 1), default=0)
    # One stray delimiter in a column of sentences does not make two columns.
    return 0 if most == 1 and widths[1] > 1 else most


def _unguarded(cell: str) -> str:
    found = _GUARDED.fullmatch(cell)
    return found[1] or found[2] if found else cell
