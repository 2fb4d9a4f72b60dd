"""What the cells of one column mean. A column is read in one way throughout, or left as text.

Another column is never taken as evidence, since a version such as 1.10 would mislead.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from pydantic_core import to_json

from itx.parsers.tables import dates, numbers
from itx.parsers.tables.blocks import BETWEEN, Block, cells_of, joined, shapes_of
from itx.parsers.tables.grid import plain, written
from itx.parsers.tables.survey import FEW_WORDS, STORED, Survey
from itx.parsers.tasks import Ambiguity, TableOptions
from itx.platform.jsontext import Json

Reader = Callable[[str], Json]
"""It gives the value of any text of one shape, or None if the text has none."""

_BOOLEANS = {"true": True, "false": False}
_SETTLE_NUMBERS = 'Give { decimal: "." } or { decimal: "," } to read this column as numbers.'
_SETTLE_DATES = 'Give { dates: "dmy" }, "mdy" or "ymd" to read this column as dates.'
_EXAMPLES = 3


@dataclass
class Column:
    name: str
    lines: list[bytes] = field(default_factory=list)
    """Each block's values, as a JSON array."""
    ambiguity: Ambiguity | None = None
    unit: str | None = None
    total_label: str | None = None
    notes: list[str] = field(default_factory=list)


def read_column(name: str, blocks: list[Block], options: TableOptions, typed: bool) -> Column:
    """With `typed`, the file has a type for each cell, so text in it was saved as text."""
    if name in options.text:
        texts = ([written(cell) or None for cell in cells_of(block)] for block in blocks)
        return Column(name, list(map(to_json, texts)))
    survey = Survey()
    for block in blocks:
        survey.add(block)
    reading = _Reading(Column(name, total_label=survey.total_label), survey, options, typed)
    return reading.of(blocks)


@dataclass
class _Reading:
    """It records on the column whatever a person should know."""

    column: Column
    survey: Survey
    options: TableOptions
    typed: bool
    readers: Mapping[str, Reader] | None = None
    """By shape. It is None if the column's texts stay as they are."""
    mark: str = "."
    simple: set[str] = field(default_factory=set)
    """The shapes of the numbers that can be read a whole block at a time."""
    misfits: dict[str, None] = field(default_factory=dict)

    def of(self, blocks: list[Block]) -> Column:
        survey, kind = self.survey, "numbers"
        self._note_stored_numbers()
        numeric = survey.stored_numbers + survey.numbers.total()
        dated = survey.dates.total() + survey.stored_dates
        if numeric and 2 * numeric >= survey.filled:
            self.readers = self._numbers()
        elif dated and 2 * dated >= survey.filled:
            self.readers, kind = self._dates(), "dates"
        elif self._is_boolean():
            self.readers = dict.fromkeys(survey.words, lambda text: _BOOLEANS[text.lower()])
        self.column.lines = list(map(self._line, blocks))
        if self.readers is not None and survey.missing:
            missing = [survey.example_of(shape) for shape in sorted(survey.missing)[:_EXAMPLES]]
            self._note(f"has cells that are given as null: {_examples(missing)}.")
        if self.misfits:
            self._note(
                f"has cells that are not {kind}, and stay text: {_examples([*self.misfits])}."
            )
        return self.column

    def _is_boolean(self) -> bool:
        survey = self.survey
        if self.typed or survey.numbers or survey.dates or not 0 < len(survey.words) < FEW_WORDS:
            return False
        return all(word.lower() in _BOOLEANS for word in survey.words)

    def _line(self, block: Block) -> bytes:
        if isinstance(block, str) and (not block.strip(BETWEEN) or self._is_simple(block)):
            return _json_array(numbers.as_json(block, self.mark))
        return to_json(self._values(block), inf_nan_mode="null")

    def _is_simple(self, block: str) -> bool:
        if not self.simple:
            return False
        survey = self.survey
        has_others = survey.words or survey.missing or survey.dates
        if not has_others and len(self.simple) == len(survey.numbers):
            return True
        return self.simple.issuperset(filter(None, shapes_of(block)))

    def _values(self, block: Block) -> Json:
        if isinstance(block, str):
            values = cells_of(block)
            if self.readers is None:
                return values if all(values) else [text or None for text in values]
            texts = list(dict.fromkeys(values))
        elif set(map(type, block)) <= STORED:
            return block
        else:
            values = [cell if type(cell) in STORED else plain(cell) for cell in block]
            texts = [text for text in dict.fromkeys(values) if isinstance(text, str)]
        return list(map(self._meanings(texts).get, values, values))

    def _meanings(self, texts: list[str]) -> dict[Json, Json]:
        meanings: dict[Json, Json] = {"": None}
        if self.readers is None or not texts:
            return meanings
        for text, shape in zip(texts, shapes_of(joined(texts)), strict=True):
            if (read := self.readers.get(shape)) and (value := read(text)) is not None:
                meanings[text] = value
            elif shape in self.survey.missing:
                meanings[text] = None
            elif text and len(self.misfits) <= _EXAMPLES:
                self.misfits[text] = None
        return meanings

    def _numbers(self) -> Mapping[str, Reader] | None:
        shapes, stored, given = (
            self.survey.numbers,
            self.survey.stored_numbers,
            self.options.decimal,
        )
        read = {shape: number for shape in shapes if (number := numbers.read_number(shape))}
        if not read or any(map(numbers.IDENTIFIER.fullmatch, shapes)):
            return {} if stored else None
        example = self.survey.example_of
        may_be_addresses = all(map(numbers.LIKE_AN_ADDRESS.fullmatch, read))
        if not stored and not given and (self.typed or may_be_addresses):
            why = "The cells are saved as text." if self.typed else "They may be IP addresses."
            self._ambiguous(example(next(iter(read))), f"{why} {_SETTLE_NUMBERS}")
            return None
        units = sorted({number.unit for number in read.values()} - {""})
        if len(units) > 1:
            self._note(f"has several units ({', '.join(units)}), so it is left as text.")
            return None
        readings = {shape: number.readings for shape, number in read.items()}
        if not (mark := self._way(readings, given, _SETTLE_NUMBERS, example)):
            return None
        if units == ["%"]:
            self._note_percentages(read)
        elif units:
            self.column.unit = units[0]
        if stored and (marked := next((each for each in read if mark in each), None)):
            self._note_half_converted("numbers", example(marked), "misread the decimal mark")
        if rounded := next(filter(numbers.ROUNDED_BY_EXCEL.fullmatch, read), None):
            self._note(f"has numbers such as {example(rounded)}. If they are ids, digits are lost.")
        fitting = [shape for shape in read if mark in readings[shape]]
        self.mark, self.simple = mark, {each for each in fitting if numbers.is_simple(each, mark)}
        return {shape: numbers.reader(shape, mark) for shape in fitting}

    def _dates(self) -> Mapping[str, Reader] | None:
        given = self.options.dates
        readings = {day: found for day in self._days() if (found := dates.read_day(day, given))}
        if not readings:
            return {} if self.survey.stored_dates else None
        # Dates with dots come from another source than those with slashes, so neither is evidence
        # of the other's order.
        dotted = {day: readings.pop(day) for day in list(filter(dates.is_dotted, readings))}
        unordered = next(filter(dates.has_no_usual_order, readings), None)
        days: dict[str, str] = {}
        for group, way in ((readings, given), (dotted, "dmy" if unordered else given or "dmy")):
            if not group:
                continue
            if not (order := self._way(group, way, _SETTLE_DATES, str)):
                return None
            days |= {day: found[order] for day, found in group.items() if order in found}
        if short := next(filter(dates.has_short_year, days), None):
            self._note(f"has years of two digits: {short!r} is read as {days[short]}.")
        if self.survey.stored_dates and unordered:
            self._note_half_converted("dates", unordered, "swapped the day and the month")
        return {shape: dates.reader(shape, days) for shape in self.survey.dates}

    def _days(self) -> dict[str, None]:
        """The distinct texts that could be dates. Without their times there are few of them."""
        days: dict[str, None] = {}
        for texts in self.survey.texts:
            timeless = dates.CLOCK.sub("", texts) if ":" in texts else texts
            different = dict.fromkeys(cells_of(timeless))
            days |= {t: None for t in different if t not in days and dates.DATE.fullmatch(t)}
        return days

    def _way(
        self,
        readings: Mapping[str, Mapping[str, object]],
        given: str | None,
        advice: str,
        example: Callable[[str], str],
    ) -> str | None:
        """The one way of reading that fits every text, or else the way that was given."""
        fitting = set.intersection(*map(set, {tuple(each) for each in readings.values()}))
        if len(fitting) == 1:
            return fitting.pop()
        if given:
            return given
        doubtful = next((t for t, each in readings.items() if len({*each.values()}) > 1), None)
        if fitting and not doubtful:
            return min(fitting)
        mixed = "" if fitting else "The cells are not all written in one way. "
        self._ambiguous(example(doubtful or next(iter(readings))), mixed + advice)
        return None

    def _note_stored_numbers(self) -> None:
        if self.survey.has_long_numbers:
            self._note(
                "has numbers of over 15 digits. A workbook keeps only the first 15 of a number, "
                "so if they are ids, their ends were lost when it was saved."
            )
        if self.survey.stored_numbers and self.survey.stored_dates:
            self._note("has both dates and numbers, as when some cells have the wrong format.")

    def _note_percentages(self, read: Mapping[str, numbers.Number]) -> None:
        self._note("has percentages, which are given as fractions: 12% is 0.12.")
        bare = (shape for shape, each in read.items() if not each.unit and shape != "0")
        if shape := next(bare, None):
            example = self.survey.example_of(shape)
            self._note(f"also has numbers with no %, such as {example}, which are not divided.")

    def _note_half_converted(self, kind: str, example: str, harm: str) -> None:
        """A spreadsheet that opens a foreign CSV converts the cells that it can, in its own way."""
        self._note(
            f"has {kind} that are saved as text, such as {example!r}, among real ones. If a "
            f"spreadsheet of another country converted the real ones, it may have {harm}."
        )

    def _note(self, what: str) -> None:
        self.column.notes.append(f"The column {self.column.name!r} {what}")

    def _ambiguous(self, example: str, advice: str) -> None:
        self.column.ambiguity = Ambiguity(column=self.column.name, example=example, settle=advice)


def _json_array(texts: str) -> bytes:
    """It replaces twice, since empty cells in a run share their commas."""
    line = f",{texts},".replace(BETWEEN, ",").replace(",,", ",null,").replace(",,", ",null,")
    return f"[{line[1:-1]}]".encode()


def _examples(texts: list[str]) -> str:
    shown = ", ".join(repr(text[:40]) for text in texts[:_EXAMPLES])
    return f"{shown} and more" if len(texts) > _EXAMPLES else shown
