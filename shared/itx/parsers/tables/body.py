"""The rows below a header that hold data."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import chain, islice
from operator import itemgetter

from itx.parsers.tables.grid import TOTAL, Row, count_filled, has_cells, is_filled, quoted, written
from itx.parsers.tasks import BLOCK_ROWS

_MAX_FOOTER_ROWS = 10
_REMARK = re.compile(r"[*(©].*|.*:.*|\S+ .*[\d.].*|\d+ .+|\S+ \S+ .+", re.DOTALL)
"""Two plain words are more likely a name whose other cells are empty."""


@dataclass
class Body:
    """The rows can be iterated once, and `notes` is complete only after that."""

    header: Row
    rows: Iterator[Row]
    notes: list[str] = field(default_factory=list)
    _repeats: int = 0

    def __iter__(self) -> Iterator[Row]:
        return chain.from_iterable(map(self._data_in, self._parts()))

    def _parts(self) -> Iterator[list[Row]]:
        held: list[Row] = []
        while part := list(islice(self.rows, BLOCK_ROWS)):
            # The last rows with cells are held back, since they may be remarks.
            if has_cells(part):
                yield held[: -2 * _MAX_FOOTER_ROWS]
                held = held[-2 * _MAX_FOOTER_ROWS :] + part
        while held and not count_filled(held[-1]):
            held.pop()
        if count_filled(self.header) > 1 and (footer := _footer(held)):
            self.notes.append(f"What is below the table is left out: {quoted(held[-footer:])}.")
            del held[-footer:]
        yield held
        if self._repeats:
            self.notes.append(
                f"The header is repeated {self._repeats:,} time(s), which is left out."
            )

    def _data_in(self, part: list[Row]) -> list[Row]:
        """Drop empty rows and repeated headers. The first cell rules out most rows quickly."""
        part = list(filter(None, part))
        firsts = set(map(itemgetter(0), part))
        firsts.update([first.strip() for first in firsts if type(first) is str])
        label = self.header[0] if self.header else ""
        doubtful = {"", label, written(label), f"\ufeff{label}"}
        if firsts.isdisjoint(doubtful):
            return part
        labels = _labels(self.header)
        return [row for row in part if self._is_data(row, labels)]

    def _is_data(self, row: Row, labels: list[str]) -> bool:
        for cell in row:
            if cell != "" and is_filled(cell):
                text = cell if isinstance(cell, str) else written(cell)
                is_repeat = bool(labels) and labels[0] in text and _labels(row) == labels
                self._repeats += is_repeat
                return not is_repeat
        return False


def _labels(row: Row) -> list[str]:
    return [written(cell).lstrip("\ufeff") for cell in row if is_filled(cell)]


def _footer(rows: list[Row]) -> int:
    """How many rows at the end are remarks, which an empty row or a total sets apart."""
    found = 0
    for below, row in enumerate(reversed(rows[-_MAX_FOOTER_ROWS:])):
        if not count_filled(row):
            found = below + 1 if below + 1 < len(rows) else found
        elif TOTAL.fullmatch(_labels(row)[0]) and count_filled(row) > 1:
            return below if has_cells(rows[len(rows) - below :]) else 0
        elif not _is_remark(row):
            break
    return found


def _is_remark(row: Row) -> bool:
    """A lone sentence, or a fact such as `Exported:;01.05.2026`."""
    if not isinstance(row[0], str) or " " not in row[0].strip().replace(":", " "):
        return False
    if count_filled(row) == 1:
        return bool(_REMARK.fullmatch(written(row[0])))
    return count_filled(row) == 2 and written(row[0]).endswith(":")
