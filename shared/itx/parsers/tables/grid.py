"""Cells as a file holds them."""

import re
from dataclasses import dataclass, field
from datetime import date, time, timedelta
from typing import Any

MISSING = re.compile(r"[-–—?]|n/?a|null|none|nan|#[A-Z/0]+[!?]?", re.IGNORECASE)
"""What people and spreadsheets write where a number is missing."""

Cell = Any
"""Text, or in a workbook also a number, a boolean, a date, a time, a duration or an error."""


@dataclass(frozen=True)
class Grid:
    rows: list[list[Cell]]
    """An empty cell is empty text. The rows of a delimited file may differ in length."""
    first_row: int = 1
    sheet: str | None = None
    sheets: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def is_filled(cell: Cell) -> bool:
    return not isinstance(cell, str) or bool(cell.strip())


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
