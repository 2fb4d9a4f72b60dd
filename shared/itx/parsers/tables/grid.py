"""Cells as a file holds them."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import date, time, timedelta
from typing import Any

from itx.platform.errors import ItxError

_MAX_COLUMNS = 16_384
MISSING = re.compile(
    r"[$€£¥]\s*-|-\s*[$€£¥]|[-–—?]|n/?a|null|none|nan|#[A-Z/0]+[!?]?", re.IGNORECASE
)
"""What people and spreadsheets write where there is no number. `$ -` is the accounting format's."""
TOTAL = re.compile(
    r"(sub-?|\w++ )?(totals?|totaal|totale|sum|summe|summa|somme|suma|gesamt(summe|ergebnis)?)"
    r"([: ].{0,30})?",
    re.IGNORECASE,
)

Cell = Any
"""Text, or in a workbook also a number, a boolean, a date, a time, a duration or an error."""
Row = list[Cell]


@dataclass(frozen=True)
class Grid:
    rows: Iterable[Row]
    """From the file's first row. An empty cell is empty text, and rows may differ in length."""
    height: int
    """About how many rows there are, which is known before they are read."""
    sheet: str | None = None
    sheets: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def checked_width(rows: list[Row]) -> int:
    """The length of the longest row. One stray row would otherwise lengthen all the others."""
    if (width := max(map(len, rows), default=0)) > _MAX_COLUMNS:
        raise ItxError(
            "TOO_LARGE", f"A row has {width:,} cells, over a table's limit of {_MAX_COLUMNS:,}."
        )
    return width


def is_filled(cell: Cell) -> bool:
    return not isinstance(cell, str) or bool(cell.strip())


def count_filled(row: Row) -> int:
    return sum(map(is_filled, row))


def has_cells(rows: list[Row]) -> bool:
    """A sheet whose whole columns were formatted is saved with a million empty rows."""
    return any(row.count("") < len(row) and count_filled(row) for row in rows)


def is_missing(cell: Cell) -> bool:
    return bool(MISSING.fullmatch(written(cell)))


def plain(cell: Cell) -> str | float | bool:
    """A cell as JSON can hold it."""
    match cell:
        case str():
            return cell.strip()
        case float():
            return int(cell) if cell.is_integer() and abs(cell) < 2**53 else cell
        case int():
            return cell
        case date() | time():
            return cell.isoformat()
        case timedelta():
            minutes, seconds = divmod(round(abs(cell).total_seconds()), 60)
            sign = "-" if cell < timedelta() else ""
            return f"{sign}{minutes // 60:02}:{minutes % 60:02}:{seconds:02}"
    return str(cell.value)


def written(cell: Cell) -> str:
    return str(plain(cell))


def quoted(rows: list[Row]) -> str:
    filled = filter(count_filled, rows[:20])
    text = " / ".join(" | ".join(map(written, filter(is_filled, row))) for row in filled)
    return repr(text if len(text) <= 300 else f"{text[:300]}…")
