"""Rows to CSV, TSV and XLSX. No text becomes a formula."""

import csv
import re
from io import BytesIO, StringIO

import xlsxwriter

from itx.parsers.tables.numbers import FIRST_TOO_LONG, GROUP_OR_FRACTION
from itx.platform.errors import ItxError
from itx.platform.jsontext import Json, dump_json

_LIKE_A_FORMULA = re.compile(r"'*[=+\-@\t\r]")
_DELIMITER = re.compile(r"[\t;,|]")
_MAX_COLUMN_PIXELS = 400


def delimited(rows: list[list[Json]], delimiter: str) -> bytes:
    output = StringIO()
    # A lone column has no delimiter to show that a semicolon in its cells is not one.
    misleads = any(len(row) == 1 and _DELIMITER.search(str(row[0])) for row in rows)
    writer = csv.writer(
        output, delimiter=delimiter, quoting=csv.QUOTE_ALL if misleads else csv.QUOTE_MINIMAL
    )
    writer.writerows(map(_field, row) for row in rows)
    # Without the byte order mark, Excel reads UTF-8 as Windows-1252.
    return output.getvalue().encode("utf-8-sig")


def _field(value: Json) -> str:
    match _scalar(value):
        case None:
            return ""
        case str() as text:
            return f"'{text}" if _LIKE_A_FORMULA.match(text) else text
    text = dump_json(value)
    # Nobody takes 1.2340 for a thousand.
    return f"{text}0" if GROUP_OR_FRACTION.fullmatch(text) else text


def workbook(rows: list[list[Json]]) -> bytes:
    output = BytesIO()
    with xlsxwriter.Workbook(output, {"in_memory": True}) as book:
        sheet, bold = book.add_worksheet(), book.add_format({"bold": True})
        # `write` would take some text for a formula or a link.
        writers = {str: sheet.write_string, bool: sheet.write_boolean}
        for row, values in enumerate(rows):
            for column, value in enumerate(map(_scalar, values)):
                write = writers.get(type(value), sheet.write_number)
                if value is not None and write(row, column, value, None if row else bold):
                    raise ItxError(
                        "TOO_LARGE",
                        f"Row {row + 1:,}, column {column + 1:,} does not fit. A sheet has "
                        "1,048,576 rows and 16,384 columns, and a cell 32,767 characters.",
                    )
        sheet.freeze_panes(1, 0)
        sheet.autofit(_MAX_COLUMN_PIXELS)
    return output.getvalue()


def _scalar(value: Json) -> Json:
    is_long = isinstance(value, int) and abs(value) >= FIRST_TOO_LONG
    return dump_json(value) if is_long or isinstance(value, dict | list) else value
