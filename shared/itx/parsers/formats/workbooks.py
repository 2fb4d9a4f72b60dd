"""XLSX, XLS and ODS, to a grid of cells."""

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
from itx.parsers.tables.grid import Grid
from itx.parsers.tasks import unreadable
from itx.platform.errors import ItxError


def read_workbook(name: str, data: bytes, wanted: str | int | None) -> Grid:
    try:
        book = CalamineWorkbook.from_filelike(BytesIO(data))
    except PasswordError:
        raise unreadable(name, ENCRYPTED) from None
    names = [each.name for each in book.sheets_metadata if each.typ == SheetTypeEnum.WorkSheet]
    try:
        if wanted is None:
            sheet = _first_with_cells(book, names)
        else:
            sheet = book.get_sheet_by_name(_name_of(wanted, names, name))
    except CalamineError as error:
        if "limit exceeded" not in str(error):
            raise
        raise ItxError("TOO_LARGE", f"{name} has a sheet that is too large: {error}.") from None
    top = sheet.start[0] if sheet.start else 0
    rows = sheet.to_python(preserve_errors=True)
    return Grid(rows, first_row=top + 1, sheet=sheet.name, sheets=names)


def _first_with_cells(book: CalamineWorkbook, names: list[str]) -> CalamineSheet:
    shown = {each.name for each in book.sheets_metadata if each.visible == SheetVisibleEnum.Visible}
    sheets = (book.get_sheet_by_name(name) for name in names if name in shown)
    return next((each for each in sheets if each.start), None) or book.get_sheet_by_name(names[0])


def _name_of(wanted: str | int, names: list[str], file: str) -> str:
    if isinstance(wanted, int) and wanted < len(names):
        return names[wanted]
    for name in names:
        if name.strip().casefold() == str(wanted).strip().casefold():
            return name
    raise ItxError("NOT_FOUND", f"{file} has no sheet {wanted!r}. It has: {', '.join(names)}.")
