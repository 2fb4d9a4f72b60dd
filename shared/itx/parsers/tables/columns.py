"""What the cells of one column mean. A column is read in one way throughout, or left as text.

Another column is never taken as evidence, since a version such as 1.10 would mislead.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date, datetime
from typing import TypeVar

from itx.parsers.tables import dates, numbers
from itx.parsers.tables.grid import MISSING, Cell, plain, written
from itx.parsers.tasks import Ambiguity, TableOptions
from itx.platform.jsontext import Json

T = TypeVar("T")

_BOOLEANS = {"true": True, "false": False}
_SETTLE_NUMBERS = 'Give { decimal: "." } or { decimal: "," } to read this column as numbers.'
_SETTLE_DATES = 'Give { dates: "dmy" } or { dates: "mdy" } to read this column as dates.'


@dataclass
class Column:
    name: str
    values: list[Json] = field(default_factory=list)
    """A workbook's dates are left for pydantic to write, which is faster."""
    ambiguity: Ambiguity | None = None
    unit: str | None = None
    notes: list[str] = field(default_factory=list)


def read_column(name: str, cells: Sequence[Cell], options: TableOptions, typed: bool) -> Column:
    """With `typed`, the file has a type for each cell, so text in it was saved as text."""
    column = Column(name)
    if name in options.text:
        column.values = [written(cell) or None for cell in cells]
        return column
    kinds = set(map(type, cells))
    if float in kinds and _has_long_numbers(cells, kinds):
        column.notes.append(
            f"The column {name!r} has numbers of over 15 digits. A workbook keeps only the first "
            "15 of a number, so if they are ids, their ends were lost when it was saved."
        )
    if kinds <= {float, int, bool, date, datetime}:
        column.values = list(cells)
        return column
    # An error's text, such as #DIV/0!, is then judged with the rest.
    values: list[Json] = list(map(str.strip if kinds == {str} else plain, cells))
    texts = dict.fromkeys(values if kinds == {str} else (v for v in values if isinstance(v, str)))
    reader = _Reader(column, list(filter(None, texts)), options, typed)
    meanings = reader.meanings(values, has_numbers=bool(kinds & {float, int}))
    if "" in texts:
        meanings[""] = None
    column.values = list(map(meanings.get, values, values)) if meanings else values
    return column


def _has_long_numbers(cells: Sequence[Cell], kinds: set[type]) -> bool:
    floats = cells if kinds == {float} else [cell for cell in cells if type(cell) is float]
    return bool(max(floats) >= numbers.FIRST_TOO_LONG)


@dataclass
class _Reader:
    """It reads each distinct text once, and records on the column whatever a person should know."""

    column: Column
    texts: list[str]
    options: TableOptions
    typed: bool

    def meanings(self, values: list[Json], has_numbers: bool) -> dict[Json, Json]:
        texts = self.texts
        if not texts:
            return {}
        if not self.typed and self._are_plain_numbers():
            return {text: float(text) if "." in text else int(text) for text in texts}
        if len(texts) <= 6 and not self.typed and all(t.lower() in _BOOLEANS for t in texts):
            return {text: _BOOLEANS[text.lower()] for text in texts}
        missing = set(filter(MISSING.fullmatch, texts))
        like_numbers = set(filter(numbers.NUMBER.fullmatch, texts))
        like_dates = set(filter(dates.DATE.fullmatch, texts))
        like_numbers -= like_dates
        if not (has_numbers or like_numbers or like_dates):
            return {}
        filled = len(values) - sum(map({"", *missing}.__contains__, values))
        stored = sum(not isinstance(each, str) for each in values) if has_numbers else 0
        if 2 * (stored + sum(map(like_numbers.__contains__, values))) >= filled:
            found, kind = self._numbers([t for t in texts if t in like_numbers], stored), "numbers"
        elif 2 * sum(map(like_dates.__contains__, values)) >= filled:
            found, kind = self._dates([t for t in texts if t in like_dates]), "dates"
        else:
            return {}
        if found is None:
            return {}
        self._note_the_rest(
            kind, missing, [t for t in texts if t not in found and t not in missing]
        )
        return {**found, **dict.fromkeys(missing)}

    def _are_plain_numbers(self) -> bool:
        """Most columns of numbers are like this, and need no closer look."""
        if not all(map(numbers.PLAIN.fullmatch, self.texts)):
            return False
        pointed = [text for text in self.texts if "." in text]
        return not pointed or not all(map(numbers.GROUP_OR_FRACTION.fullmatch, pointed))

    def _numbers(self, texts: list[str], stored: int) -> Mapping[str, Json] | None:
        if any(map(numbers.IDENTIFIER.fullmatch, texts)):
            return {} if stored else None
        read = {text: number for text in texts if (number := numbers.read_number(text))}
        if not read:
            return {} if stored else None
        if self.typed and not stored and not self.options.decimal:
            self._ambiguous(next(iter(read)), f"The cells are saved as text. {_SETTLE_NUMBERS}")
            return None
        units = sorted({number.unit for number in read.values()} - {""})
        if len(units) > 1:
            self._note(f"has several units ({', '.join(units)}), so it is left as text.")
            return None
        readings = {text: number.readings for text, number in read.items()}
        found = self._settled(readings, self.options.decimal, _SETTLE_NUMBERS)
        if found is None:
            return None
        if units == ["%"]:
            self._note("has percentages, which are given as fractions: 12% is 0.12.")
        elif units:
            self.column.unit = units[0]
        return found

    def _dates(self, texts: list[str]) -> Mapping[str, Json] | None:
        readings = {text: found for text in texts if (found := dates.read_date(text))}
        order = self.options.dates or ("dmy" if all(map(dates.is_dotted, readings)) else None)
        return self._settled(readings, order, _SETTLE_DATES) if readings else None

    def _settled(
        self, readings: dict[str, dict[str, T]], given: str | None, advice: str
    ) -> dict[str, T] | None:
        """Read every text in the one way that fits them all, or else in the way that was given."""
        fitting = set.intersection(*map(set, {tuple(each) for each in readings.values()}))
        way = next(iter(fitting)) if len(fitting) == 1 else given
        if way is None:
            doubtful = next((t for t, each in readings.items() if len({*each.values()}) > 1), None)
            if doubtful or not fitting:
                mixed = "" if fitting else "The cells are not all written in one way. "
                self._ambiguous(doubtful or next(iter(readings)), mixed + advice)
                return None
            way = min(fitting)
        return {text: each[way] for text, each in readings.items() if way in each}

    def _note_the_rest(self, kind: str, missing: Collection[str], others: list[str]) -> None:
        if missing:
            self._note(f"has cells that are given as null: {_examples(sorted(missing))}.")
        if others:
            self._note(f"has cells that are not {kind}, and stay text: {_examples(others)}.")

    def _note(self, what: str) -> None:
        self.column.notes.append(f"The column {self.column.name!r} {what}")

    def _ambiguous(self, example: str, advice: str) -> None:
        self.column.ambiguity = Ambiguity(column=self.column.name, example=example, settle=advice)


def _examples(texts: list[str]) -> str:
    shown = ", ".join(repr(text[:40]) for text in texts[:3])
    return f"{shown} and {len(texts) - 3:,} more" if len(texts) > 3 else shown
