"""A grid, read as a table."""

from itertools import count, zip_longest

from itx.parsers.tables.blocks import Block, cells_of, columns_of, without_last_cell
from itx.parsers.tables.body import Body
from itx.parsers.tables.columns import Column, read_column
from itx.parsers.tables.grid import Grid, Row, is_filled, quoted, written
from itx.parsers.tables.layout import layout_of
from itx.parsers.tables.totals import could_be_total, is_total
from itx.parsers.tasks import TableOptions, TableOutline
from itx.platform.errors import ItxError

_MAX_NOTES = 50
_LABEL_COLUMNS = 3


def table_of(grid: Grid, options: TableOptions) -> tuple[TableOutline, list[Column]]:
    layout = layout_of(grid, options.header)
    body = Body(layout.header, layout.rows)
    blocks, total = columns_of(body, len(layout.header))
    notes = [*grid.notes, *layout.notes, *body.notes]
    named = _named_columns(layout.header, blocks, notes)
    if unknown := [name for name in options.text if name not in named]:
        raise ItxError("BAD_REQUEST", f"There is no column {unknown[0]!r} to leave as text.")

    def read(cells: dict[str, list[Block]]) -> list[Column]:
        typed = grid.sheet is not None
        return [read_column(name, each, options, typed) for name, each in cells.items()]

    last = [cells_of(each[-1])[-1] for each in named.values()] if total > 2 else []
    if could_be_total(last) and is_total(
        last, columns := read({name: without_last_cell(each) for name, each in named.items()})
    ):
        notes.append(f"The last row sums the others, and is left out: {quoted([last])}.")
        total -= 1
    else:
        columns = read(named)
    if label := next(filter(None, (each.total_label for each in columns[:_LABEL_COLUMNS])), None):
        notes.append(f"A row is labelled {label!r}. If it sums others, leave it out of a sum.")
    notes += [note for column in columns for note in column.notes]
    if len(notes) > _MAX_NOTES:
        notes[_MAX_NOTES:] = [f"{len(notes) - _MAX_NOTES:,} more notes are left out."]
    outline = TableOutline(
        columns=list(named),
        total=total,
        sheet=grid.sheet,
        sheets=grid.sheets,
        ambiguous=[column.ambiguity for column in columns if column.ambiguity],
        units={column.name: column.unit for column in columns if column.unit},
        notes=notes,
    )
    return outline, columns


def _named_columns(
    header: Row, columns: list[list[Block]], notes: list[str]
) -> dict[str, list[Block]]:
    """Each column that has a label or a value, under a name of its own."""
    labels = [" ".join(written(cell).split()) for cell in header]
    taken, named = set(labels), dict[str, list[Block]]()
    for at, (label, blocks) in enumerate(zip_longest(labels, columns)):
        first = None if label else _first_filled(blocks)
        if not label and not first:
            continue
        name = label or f"column{at + 1}"
        if name in named or (not label and name in taken):
            name = next(each for n in count(2) if (each := f"{name}_{n}") not in taken)
        taken.add(name)
        named[name] = blocks
        if first and labels and at == len(labels):
            row = [cells_of(each[first[0]])[first[1]] for each in columns]
            notes.append(
                "Some rows have more cells than the header, so their values may be in the wrong "
                f"columns. The first is {quoted([row])}."
            )
    return named


def _first_filled(blocks: list[Block]) -> tuple[int, int] | None:
    """The block that has the first filled cell, and the cell's position in that block."""
    for index, cells in enumerate(map(cells_of, blocks)):
        if cells.count("") < len(cells):
            return index, next(at for at, cell in enumerate(cells) if is_filled(cell))
    return None
