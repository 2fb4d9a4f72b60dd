"""A column's cells, a few thousand at a time.

An object for each cell would take over twenty times the file's size, so text is held joined.
"""

import re
from collections.abc import Iterable, Sequence
from itertools import islice, zip_longest

from itx.parsers.tables.grid import Cell, Row, checked_width
from itx.parsers.tasks import BLOCK_ROWS

BETWEEN = "\0"
"""It separates joined cells. A file that has one is not text."""

Block = str | Sequence[Cell]
"""It is joined if all its cells are text."""

_LEADING_ZERO = re.compile(rb"0(?<![0-9]0)")
_TO_SHAPE = bytes.maketrans(b"023456789\xff", b"1111111110")


def columns_of(rows: Iterable[Row], width: int) -> tuple[list[list[Block]], int]:
    """The blocks of at least `width` columns, and the number of rows."""
    columns: list[list[Block]] = [[] for _ in range(width)]
    rest, total = iter(rows), 0
    while part := list(islice(rest, BLOCK_ROWS)):
        width = max(width, checked_width(part))
        while len(columns) < width:
            columns.append([BETWEEN * (BLOCK_ROWS - 1)] * (total // BLOCK_ROWS))
        transposed = zip_longest(*part, fillvalue="")
        for column in columns:
            column.append(_packed(next(transposed, ()) or [""] * len(part)))
        total += len(part)
    return columns, total


def _packed(cells: Sequence[Cell]) -> Block:
    if cells[0] == "" and cells.count("") == len(cells):
        return BETWEEN * (len(cells) - 1)
    try:
        return joined(cells)
    except TypeError:
        return cells


def joined(texts: Sequence[str]) -> str:
    """The texts without the space around them."""
    block = BETWEEN.join(map(str.strip, texts))
    if block.count(BETWEEN) >= len(texts) > 0:
        return joined([text.replace(BETWEEN, "\ufffd") for text in texts])
    return block


def cells_of(block: Block) -> Sequence[Cell]:
    return block.split(BETWEEN) if isinstance(block, str) else block


def shapes_of(texts: str) -> list[str]:
    """Joined texts with each digit as 1, but for a leading zero: `01.234,50` is `01.111,11`.

    How a number is written shows in its shape, and a million numbers have only a few shapes.
    """
    # UTF-8 never has this byte, so it can stand for the zeros that stay.
    marked = _LEADING_ZERO.sub(b"\xff", texts.encode())
    return marked.translate(_TO_SHAPE).decode().split(BETWEEN)


def without_last_cell(blocks: list[Block]) -> list[Block]:
    cells = cells_of(blocks[-1])[:-1]
    return [*blocks[:-1], _packed(cells)] if cells else blocks[:-1]
