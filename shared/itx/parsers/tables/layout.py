"""Where the table is in a grid: its header, and the rows that hold data."""

import re
from dataclasses import dataclass
from datetime import date
from itertools import islice, pairwise, zip_longest

from itx.parsers.tables.dates import read_date
from itx.parsers.tables.grid import Cell, Grid, is_filled, is_missing, written
from itx.parsers.tables.numbers import read_number
from itx.platform.errors import ItxError

_SAMPLE_ROWS = 100
_MAX_FACT_ROWS = 5
_MAX_FOOTER_ROWS = 10
_YEAR = re.compile(r"(19|20)\d\d")

Row = list[Cell]


@dataclass(frozen=True)
class Layout:
    header: Row
    """It is empty if the table has none."""
    rows: list[Row]
    notes: list[str]


def layout_of(grid: Grid, header_row: int | None) -> Layout:
    rows, notes = grid.rows, []
    if header_row is None:
        start, has_header = _start(rows)
    else:
        start, has_header = header_row - grid.first_row if header_row else 0, header_row > 0
        if has_header and not (0 <= start < len(rows) and _count(rows[start])):
            raise ItxError("BAD_REQUEST", f"Row {header_row:,} is empty, so it is not the header.")
    if above := [row for row in rows[:start] if _count(row)]:
        notes.append(f"What is above row {start + grid.first_row} is left out: {quoted(above)}.")
    if not has_header and header_row is None and any(map(_count, rows)):
        first = start + grid.first_row
        notes.append(
            f"Row {first} was read as data. If it is the header, give {{ header: {first} }}."
        )
    header = rows[start] if has_header else []
    body = rows[start + has_header :]
    if header_row != 0 and (footer := _footer(body, header)):
        notes.append(f"What is below the table is left out: {quoted(body[-footer:])}.")
        body = body[:-footer]
    # Most rows begin with a value, which spares a look at the others.
    body = [row for row in body if (row and is_filled(row[0])) or any(map(is_filled, row))]
    if header and (repeats := _repeats(header, body)):
        notes.append(f"The header is repeated {len(repeats):,} time(s), which is left out.")
        body = [row for row in body if id(row) not in repeats]
    return Layout(header, body, notes)


def quoted(rows: list[Row]) -> str:
    text = " / ".join(
        " | ".join(written(c) for c in row if is_filled(c)) for row in rows[:20] if _count(row)
    )
    return repr(text if len(text) <= 300 else f"{text[:300]}…")


def _count(row: Row) -> int:
    return sum(map(is_filled, row))


def _start(rows: list[Row]) -> tuple[int, bool]:
    """The first row after any titles, and whether it is a header."""
    sample = list(islice((at for at, row in enumerate(rows) if _count(row)), _SAMPLE_ROWS))
    if not sample:
        return 0, False
    counts = sorted(_count(rows[at]) for at in sample)
    # The fullest row may be a stray, and a title may be all that is above a lone header.
    width = counts[-2] if len(counts) > 2 else counts[-1]
    full = next(at for at in sample if _count(rows[at]) >= width)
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
    following = [rows[at] for at in sample if at > start]
    return start, _is_header(rows[start], following)


def _header_after_facts(rows: list[Row], sample: list[int], width: int) -> int | None:
    """A narrow table's header, below lines such as `Account;Savings` that are as wide as it."""
    for index, (at, below) in enumerate(pairwise(sample[: _MAX_FACT_ROWS + 2])):
        if _count(rows[at]) < width or not _is_labels(rows[at]):
            continue
        # A first row of data can be all words too, if it has `n/a` for its numbers.
        if "number" in map(_kind, rows[below]) and not any(map(is_missing, rows[at])):
            above = [rows[each] for each in sample[:index]]
            follows_a_header = at - 1 in sample and any(
                _could_head(row, rows[at]) and _is_labels(row) for row in above
            )
            has_data_above = any("number" in map(_kind, row) for row in above)
            return None if follows_a_header or has_data_above else at
    return None


def _could_head(row: Row, below: Row) -> bool:
    """It has labels over most of the columns, or over all but the first."""
    is_wide = 2 * _count(row) > _count(below) or (len(row) > 1 and not is_filled(row[0]))
    return is_wide and not {*map(_kind, row)} & {"number"}


def _is_labels(row: Row) -> bool:
    return {*map(_kind, row)} <= {"text", "empty"}


def _is_header(row: Row, following: list[Row]) -> bool:
    """A header may hold years or dates, but not above more of the same."""
    if _is_labels(row):
        return True
    if not following:
        return False
    pairs = {(_kind(a), _kind(b)) for a, b in zip_longest(row, following[0], fillvalue="")}
    labels_values = any(a in ("text", "year") and b in ("number", "date") for a, b in pairs)
    return labels_values or not any(a == b and a in ("number", "date", "year") for a, b in pairs)


def _kind(cell: Cell) -> str:
    text = written(cell)
    if not text:
        return "empty"
    if isinstance(cell, date) or read_date(text):
        return "date"
    if _YEAR.fullmatch(text):
        return "year"
    return "number" if read_number(text) or text.isdigit() else "text"


def _footer(body: list[Row], header: Row) -> int:
    """How many rows at the end are remarks: lone sentences that an empty row sets apart."""
    found, has_remark = 0, False
    if _count(header) < 2:
        return 0
    for count, row in enumerate(reversed(body[-_MAX_FOOTER_ROWS:]), 1):
        if not _count(row):
            found = count if has_remark and count < len(body) else found
        elif _count(row) == 1 and _is_labels(row) and " " in written(row[0]):
            has_remark = True
        else:
            break
    return found


def _repeats(header: Row, body: list[Row]) -> set[int]:
    """The ids of the rows that repeat the header, as when files are joined or pages are printed."""
    at = next(at for at, cell in enumerate(header) if is_filled(cell))
    label, labels = header[at], _labels(header)
    firsts = (label, f"\ufeff{label}")
    alike = [row for row in body if len(row) > at and row[at] in firsts]
    return {id(row) for row in alike if _labels(row) == labels}


def _labels(row: Row) -> list[str]:
    return [written(cell).lstrip("\ufeff") for cell in row if is_filled(cell)]
