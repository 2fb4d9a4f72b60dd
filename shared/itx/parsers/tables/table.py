"""A grid, read as a table."""

import math
import re
from collections.abc import Sequence
from itertools import count, zip_longest

from itx.parsers.tables.columns import Column, read_column
from itx.parsers.tables.grid import Cell, Grid, is_filled, written
from itx.parsers.tables.layout import Layout, layout_of, quoted
from itx.parsers.tasks import TableOptions, TableOutline
from itx.platform.errors import ItxError

_TOTAL = re.compile(
    r"(grand |sub-?)?(totals?|totaal|totale|sum|summe|summa|somme|suma|gesamt(summe|ergebnis)?):?",
    re.IGNORECASE,
)
_MAX_NOTES = 50


def table_of(grid: Grid, options: TableOptions) -> tuple[TableOutline, list[Column]]:
    layout = layout_of(grid, options.header)
    notes = [*grid.notes, *layout.notes]
    named = _named_columns(layout, notes)
    if unknown := [name for name in options.text if name not in named]:
        raise ItxError("BAD_REQUEST", f"There is no column {unknown[0]!r} to leave as text.")

    def read(stop: int | None) -> list[Column]:
        typed = grid.sheet is not None
        return [read_column(name, cells[:stop], options, typed) for name, cells in named.items()]

    columns = read(None)
    if _ends_in_a_total(columns):
        notes.append(f"The last row sums the others, and is left out: {quoted(layout.rows[-1:])}.")
        columns = read(-1)
    if columns and (label := _total_among(columns[0])):
        notes.append(f"A row is labelled {label!r}. If it sums others, leave it out of a sum.")
    notes += [note for column in columns for note in column.notes]
    if len(notes) > _MAX_NOTES:
        notes[_MAX_NOTES:] = [f"{len(notes) - _MAX_NOTES:,} more notes are left out."]
    outline = TableOutline(
        columns=list(named),
        total=len(columns[0].values) if columns else 0,
        sheet=grid.sheet,
        sheets=grid.sheets,
        ambiguous=[column.ambiguity for column in columns if column.ambiguity],
        units={column.name: column.unit for column in columns if column.unit},
        notes=notes,
    )
    return outline, columns


def _named_columns(layout: Layout, notes: list[str]) -> dict[str, Sequence[Cell]]:
    """Each column that has a label or a value, under a name of its own."""
    labels = [" ".join(written(cell).split()) for cell in layout.header]
    taken, named = set(labels), dict[str, Sequence[Cell]]()
    columns = zip_longest(*layout.rows, fillvalue="")
    for at, (label, cells) in enumerate(zip_longest(labels, columns)):
        cells = cells or ("",) * len(layout.rows)
        if not label and not any(map(is_filled, cells)):
            continue
        name = label or f"column{at + 1}"
        if name in named or (not label and name in taken):
            name = next(each for n in count(2) if (each := f"{name}_{n}") not in taken)
        taken.add(name)
        named[name] = cells
        if labels and at == len(labels):
            row = next(row for row in layout.rows if len(row) > at and is_filled(row[at]))
            notes.append(
                "Some rows have more cells than the header, so their values may be in the wrong "
                f"columns. The first is {quoted([row])}."
            )
    return named


def _total_among(column: Column) -> str | None:
    texts = (value for value in column.values if type(value) is str)
    return next(filter(_TOTAL.fullmatch, texts), None)


def _ends_in_a_total(columns: list[Column]) -> bool:
    """The label alone does not prove it, since Total is also the name of a company."""
    if not columns or len(columns[0].values) < 3:
        return False
    if not any(_TOTAL.fullmatch(str(column.values[-1])) for column in columns):
        return False
    for *above, last in (column.values for column in columns):
        numbers = [value for value in above if type(value) in (int, float)]
        if type(last) in (int, float) and last and math.isclose(sum(numbers), last, abs_tol=0.011):
            return True
    return False
