"""Where the table begins in a grid, and whether it has a header."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date
from itertools import chain, islice, pairwise, zip_longest

from itx.parsers.tables.dates import is_date
from itx.parsers.tables.grid import (
    Cell,
    Grid,
    Row,
    checked_width,
    count_filled,
    has_cells,
    is_filled,
    is_missing,
    quoted,
    written,
)
from itx.parsers.tables.numbers import read_number
from itx.parsers.tasks import BLOCK_ROWS
from itx.platform.errors import ItxError

_SAMPLE_ROWS = 100
_MAX_FACT_ROWS = 5
_YEAR = re.compile(r"(19|20)\d\d")


@dataclass(frozen=True)
class Layout:
    header: Row
    """This is empty if the table has no header."""
    rows: Iterator[Row]
    """The rows below the header."""
    notes: list[str]


def layout_of(grid: Grid, header_row: int | None) -> Layout:
    rest, notes, skipped = iter(grid.rows), [], 0
    if header_row is None:
        skipped, rows = _first_rows(rest)
        checked_width(rows)
        start, has_header = _start(rows)
    else:
        rows = list(islice(rest, min(header_row, grid.height + 1)))
        start, has_header = max(header_row - 1, 0), header_row > 0
        if has_header and not (start < len(rows) and count_filled(rows[start])):
            raise ItxError("BAD_REQUEST", f"Row {header_row:,} is empty, so it is not the header.")
    header, number = rows[start] if has_header else [], skipped + start + 1
    if above := list(filter(count_filled, rows[:start])):
        notes.append(f"What is above row {number} is left out: {quoted(above)}.")
    if header_row is None and not has_header and has_cells(rows):
        notes.append(
            f"Row {number} was read as data. If it is the header, give {{ header: {number} }}."
        )
    elif header_row is None and not (_is_labels(header) or _has_years_in_order(header)):
        notes.append(f"Row {number} was read as the header. If it is data, give {{ header: 0 }}.")
    return Layout(header, chain(rows[start + has_header :], rest), notes)


def _first_rows(rest: Iterator[Row]) -> tuple[int, list[Row]]:
    """How many empty rows are passed over, and enough of the next to find a header in."""
    skipped = 0
    while (rows := list(islice(rest, BLOCK_ROWS))) and not has_cells(rows):
        skipped += len(rows)
    return skipped, rows + list(islice(rest, _SAMPLE_ROWS))


def _start(rows: list[Row]) -> tuple[int, bool]:
    """The first row after any titles, and whether it is a header."""
    sample = list(islice((at for at, row in enumerate(rows) if count_filled(row)), _SAMPLE_ROWS))
    if not sample:
        return 0, False
    counts = sorted(count_filled(rows[at]) for at in sample)
    # The fullest row may be a stray, and a title may be all that is above a lone header.
    width = counts[-2] if len(counts) > 2 else counts[-1]
    full = next(at for at in sample if count_filled(rows[at]) >= width)
    if (later := _header_after_facts(rows, sample, width)) is not None:
        return later, True
    start = full
    # A header with a blank cell, as pandas writes, is less full than the rows that are below it.
    if not _is_labels(rows[full]):
        above = [at for at in sample if at < full]
        start = next((at for at in reversed(above) if _could_head(rows[at], rows[full])), full)
        if start == full and above and not any(_is_labels(rows[at]) for at in above):
            start = above[0]
    elif full - 1 in sample and _could_head(rows[full - 1], rows[full]):
        below = (rows[at] for at in sample if at > full)
        start = full - 1 if all(map(_is_labels, below)) else full
    # The first rows of data can be as sparse as the header is.
    while start < full and start - 1 in sample and _is_labels(rows[start - 1]):
        if count_filled(rows[start - 1]) < count_filled(rows[start]):
            break
        start -= 1
    following = [rows[at] for at in sample if at > start]
    return start, _is_header(rows[start], following)


def _header_after_facts(rows: list[Row], sample: list[int], width: int) -> int | None:
    """A narrow table's header, below lines such as `Account;Savings` that are as wide as it."""
    for index, (at, below) in enumerate(pairwise(sample[: _MAX_FACT_ROWS + 2])):
        if count_filled(rows[at]) < width or not _is_labels(rows[at]):
            continue
        # A first row of data can be all words too, if it has `n/a` for its numbers.
        if "number" in map(_kind, rows[below]) and not any(map(is_missing, rows[at])):
            above = [rows[each] for each in sample[:index]]
            heads = [row for row in above if _could_head(row, rows[at]) and _is_labels(row)]
            # A fact is a name and a value, so a longer row is a header even above an empty one.
            is_wide = any(count_filled(row) >= width > 2 for row in heads)
            follows_a_header = is_wide or (heads and at - 1 in sample)
            has_data_above = any("number" in map(_kind, row) for row in above)
            return None if follows_a_header or has_data_above else at
    return None


def _could_head(row: Row, below: Row) -> bool:
    """Whether a row has labels over most of the columns, or over all but the first."""
    is_wide = 2 * count_filled(row) > count_filled(below) or (
        len(row) > 1 and not is_filled(row[0])
    )
    return is_wide and not {*map(_kind, row)} & {"number"}


def _is_labels(row: Row) -> bool:
    return {*map(_kind, row)} <= {"text", "empty"}


def _is_header(row: Row, following: list[Row]) -> bool:
    """A header may hold years or dates, but not above more of the same."""
    below = following[0] if following else []
    over_numbers = [a for a, b in zip(row, below, strict=False) if _kind(b) == "number"]
    if over_numbers and all(map(is_missing, over_numbers)):
        return False
    if _is_labels(row) or (following and _has_years_in_order(row)):
        return True
    if not following:
        return False
    pairs = {(_kind(a), _kind(b)) for a, b in zip_longest(row, below, fillvalue="")}
    labels_values = any(a in ("text", "year") and b in ("number", "date") for a, b in pairs)
    return labels_values or not any(a == b and a in ("number", "date", "year") for a, b in pairs)


def _has_years_in_order(row: Row) -> bool:
    years = [int(written(cell)) for cell in row if _kind(cell) == "year"]
    steps = {b - a for a, b in pairwise(years)}
    return steps in ({1}, {-1}) and "number" not in map(_kind, row)


def _kind(cell: Cell) -> str:
    text = written(cell)
    if not text:
        return "empty"
    if isinstance(cell, date) or is_date(text):
        return "date"
    if _YEAR.fullmatch(text):
        return "year"
    return "number" if read_number(text) or text.isdigit() else "text"
