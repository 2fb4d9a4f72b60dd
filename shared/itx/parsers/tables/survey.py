"""What a column holds, counted a block at a time."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import date, datetime

from itx.parsers.tables import dates, numbers
from itx.parsers.tables.blocks import BETWEEN, Block, joined, shapes_of
from itx.parsers.tables.grid import MISSING, TOTAL, written

STORED = {float, int, bool, date, datetime}
"""A workbook's cells of these types need no reading."""

_NUMERIC = {float, int}
FEW_WORDS = 7


@dataclass
class Survey:
    texts: list[str] = field(default_factory=list)
    """The joined text cells of each block."""
    filled: int = 0
    stored_numbers: int = 0
    stored_dates: int = 0
    has_long_numbers: bool = False
    numbers: Counter[str] = field(default_factory=Counter)
    """The shapes of the texts that look like numbers."""
    dates: Counter[str] = field(default_factory=Counter)
    missing: set[str] = field(default_factory=set)
    words: set[str] = field(default_factory=set)
    """The first few shapes of the other texts."""
    total_label: str | None = None

    def add(self, block: Block) -> None:
        if isinstance(block, str):
            self._add_texts(block)
            return
        kinds = Counter(map(type, block))
        self.stored_numbers += (count := kinds[float] + kinds[int])
        self.stored_dates += kinds[date] + kinds[datetime]
        stored = block if count == len(block) else [c for c in block if type(c) in _NUMERIC]
        self.has_long_numbers |= max(stored, default=0) >= numbers.FIRST_TOO_LONG
        # An error's text, such as #DIV/0!, is judged with the rest.
        texts = [] if set(kinds) <= STORED else [written(c) for c in block if type(c) not in STORED]
        self.filled += len(block) - len(texts)
        if texts:
            self._add_texts(joined(texts))

    def _add_texts(self, texts: str) -> None:
        self.texts.append(texts)
        counts = Counter(filter(None, shapes_of(texts)))
        self.missing.update(_taken(counts, filter(MISSING.fullmatch, counts)))
        self.filled += counts.total()
        self.dates.update(_taken(counts, filter(dates.DATE.fullmatch, counts)))
        self.numbers.update(_taken(counts, filter(numbers.NUMBER.fullmatch, counts)))
        if len(self.words) < FEW_WORDS:
            self.words.update(list(counts)[:FEW_WORDS])
        if not self.total_label and (shape := next(filter(TOTAL.fullmatch, counts), None)):
            self.total_label = self.example_of(shape, texts)

    def example_of(self, shape: str, texts: str | None = None) -> str:
        """The first text that has this shape."""
        blocks = ((each, shapes_of(each)) for each in ([texts] if texts else self.texts))
        return next(each.split(BETWEEN)[has.index(shape)] for each, has in blocks if shape in has)


def _taken(counts: Counter[str], shapes: Iterable[str]) -> dict[str, int]:
    return {shape: counts.pop(shape) for shape in list(shapes)}
