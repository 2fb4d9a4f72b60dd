"""XLSX, XLS and ODS, to a grid of cells."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from datetime import date
from functools import partial
from io import BytesIO

from python_calamine import (
    CalamineError,
    CalamineSheet,
    CalamineWorkbook,
    PasswordError,
    SheetTypeEnum,
    SheetVisibleEnum,
)

from itx.parsers.formats.kinds import ENCRYPTED
from itx.parsers.formats.xlsx_markup import marks_of
from itx.parsers.tables.grid import Cell, Grid, Row
from itx.parsers.tables.numbers import read_number
from itx.parsers.tasks import unreadable
from itx.platform.errors import ItxError

_UNCOMPUTED = (
    "The workbook has formulas that were never computed, so their cells are null or 0. To compute "
    "them, someone must open it in a spreadsheet and save it."
)


def read_workbook(name: str, data: bytes, wanted: str | int | None) -> Grid:
    try:
        book = CalamineWorkbook.from_filelike(BytesIO(data))
    except PasswordError:
        raise unreadable(name, ENCRYPTED) from None
    names = [each.name for each in book.sheets_metadata if each.typ == SheetTypeEnum.WorkSheet]
    marks = marks_of(data)
    load = partial(book.get_sheet_by_name, load_merged_cells=marks.may_have_merges)
    try:
        if wanted is None:
            sheet = _first_with_cells(book, names, load)
        else:
            sheet = load(_name_of(wanted, names, name))
    except CalamineError as error:
        if "limit exceeded" not in str(error):
            raise
        raise ItxError("TOO_LARGE", f"{name} has a sheet that is too large: {error}.") from None
    height = sheet.end[0] + 1 if sheet.end else 0
    rows: Iterator[Row] = sheet.iter_rows(preserve_errors=True) if sheet.start else iter([])
    if marks.may_have_merges and sheet.start:
        tall = [(top, end[0]) for top, end in sheet.merged_cell_ranges if end[0] > top[0]]
        rows = _filled_down(rows, tall, sheet.start[1])
    notes = [_UNCOMPUTED] if marks.has_uncomputed_formulas else []
    return Grid(rows, height, sheet=sheet.name, sheets=names, notes=notes)


def _filled_down(
    rows: Iterator[Row], merged: list[tuple[tuple[int, int], int]], left: int
) -> Iterator[Row]:
    """A label that spans rows belongs to each. A number does not, or a sum would count it twice."""
    starting = defaultdict(list)
    for (top, column), bottom in merged:
        starting[top].append((column - left, bottom))
    spanning: dict[int, tuple[str | date, int]] = {}
    for at, row in enumerate(rows):
        spanning = {column: span for column, span in spanning.items() if at <= span[1]}
        for column, (label, _) in spanning.items():
            row[column] = label
        for column, bottom in starting.get(at, ()):
            if 0 <= column < len(row) and _is_label(row[column]):
                spanning[column] = row[column], bottom
        yield row


def _is_label(cell: Cell) -> bool:
    return isinstance(cell, date) or (isinstance(cell, str) and not read_number(cell.strip()))


def _first_with_cells(
    book: CalamineWorkbook, names: list[str], load: Callable[[str], CalamineSheet]
) -> CalamineSheet:
    shown = {each.name for each in book.sheets_metadata if each.visible == SheetVisibleEnum.Visible}
    sheets = (load(name) for name in names if name in shown)
    return next((each for each in sheets if each.start), None) or load(names[0])


def _name_of(wanted: str | int, names: list[str], file: str) -> str:
    if isinstance(wanted, int) and wanted < len(names):
        return names[wanted]
    for name in names:
        if name.strip().casefold() == str(wanted).strip().casefold():
            return name
    raise ItxError("NOT_FOUND", f"{file} has no sheet {wanted!r}. It has: {', '.join(names)}.")
