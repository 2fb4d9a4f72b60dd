"""A last row that sums the others, which would double any sum that a script takes."""

import math
from itertools import chain

from pydantic_core import from_json

from itx.parsers.tables.columns import Column
from itx.parsers.tables.grid import TOTAL, Cell, Row, is_filled, written
from itx.parsers.tables.numbers import read_number

_ROUNDING = 0.011


def could_be_total(row: Row) -> bool:
    """Its first words say so, or it has only numbers and none in the first column."""
    label = next((written(cell) for cell in row if is_filled(cell) and not _readings(cell)), None)
    return bool(TOTAL.fullmatch(label)) if label else len(row) > 1 and not is_filled(row[0])


def is_total(row: Row, columns: list[Column]) -> bool:
    """The label alone does not prove it, since Total is also the name of a company.

    One number must be its column's sum. Each other must be a sum or could be an average.
    """
    has_label = any(is_filled(cell) and not _readings(cell) for cell in row)
    has_sum = False
    for cell, column in zip(row, columns, strict=True):
        if not (readings := _readings(cell)):
            continue
        values = chain.from_iterable(map(from_json, column.lines))
        if not (above := [value for value in values if type(value) in (int, float)]):
            continue
        total = math.fsum(above)
        if any(math.isclose(total, each, abs_tol=_ROUNDING) for each in readings):
            has_sum |= bool(total) and (has_label or len(above) > 1)
        elif not (has_label and any(min(above) <= each <= max(above) for each in readings)):
            return False
    return has_sum


def _readings(cell: Cell) -> list[float]:
    if type(cell) in (int, float):
        return [cell]
    number = read_number(written(cell))
    return list(number.readings.values()) if number else []
