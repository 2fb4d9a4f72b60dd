"""CSV and TSV, to a grid of cells."""

import csv
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from io import StringIO
from itertools import islice

from itx.parsers.formats.plain import read_plain
from itx.parsers.tables.grid import Grid
from itx.parsers.tasks import TableOptions, unreadable

# Of two that fit equally, the earlier is taken, since it is less often part of a value.
_DELIMITERS = "\t;,|"
_DECLARED = re.compile(r'"?sep=(.)"?\r?\n', re.IGNORECASE)
_NUMBER_WITH_COMMA = re.compile(r"[-+]?[\d.]+(,\d+)*(\.\d+)?( ?[€%])?")
_SAMPLE_CHARS, _SAMPLE_ROWS = 200_000, 200
_GUARDED = re.compile(r"""'('*[=+\-@\t\r].*)|="([^"]*)\"""", re.DOTALL)
"""The two ways of making a spreadsheet take a cell for text: `'=1+1` and `="007"`."""
_ANY_GUARDED = re.compile(r"""'[=+\-@\t\r]|=\"""")

csv.field_size_limit(2**31 - 1)


def read_delimited(name: str, data: bytes, options: TableOptions) -> Grid:
    if options.sheet not in (None, 0):
        raise unreadable(name, "is not a workbook, so it has no sheets.")
    text, is_assumed = read_plain(name, data, options.encoding)
    declared = _DECLARED.match(text)
    text = text[declared.end() if declared else 0 :].removesuffix("\x1a")
    delimiter = options.delimiter or (declared[1] if declared else _delimiter_of(text))
    rows = _rows(name, text, delimiter)
    if _ANY_GUARDED.search(text):
        rows = [[_unguarded(cell) for cell in row] for row in rows]
    note = "The file is not Unicode, and was read as Windows-1252. If not, give { encoding }."
    return Grid(rows, notes=[note] if is_assumed else [])


def _rows(name: str, text: str, delimiter: str) -> list[list[str]]:
    rows: list[list[str]] = []
    try:
        rows.extend(_reader(text, delimiter, strict=True))
    except csv.Error:
        # Many programs write TSV with no quoting, so that a quote is an ordinary character.
        if delimiter == "\t":
            return list(csv.reader(StringIO(text, newline=""), "excel-tab", quoting=csv.QUOTE_NONE))
        why = f"has a quote in row {len(rows) + 1:,} that does not close at the end of its cell."
        raise unreadable(name, why) from None
    return rows


def _reader(text: str, delimiter: str, strict: bool = False) -> Iterator[list[str]]:
    lines = StringIO(text, newline="")
    return csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=strict)


def _delimiter_of(text: str) -> str:
    """The one that splits the most rows evenly. `csv.Sniffer` fails on titles and on `1,5;2,5`."""
    sample = text[:_SAMPLE_CHARS]
    best = max(_DELIMITERS, key=lambda each: _even_rows(sample, each))
    first, *rest = [line for line in sample.splitlines()[:_SAMPLE_ROWS] if line.strip()] or [""]
    is_one_column = not _even_rows(sample, best) or (
        best == "," and "," not in first and all(map(_NUMBER_WITH_COMMA.fullmatch, rest))
    )
    return ";" if is_one_column else best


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
