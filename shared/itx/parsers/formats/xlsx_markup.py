"""What calamine does slowly or not at all, done on the XML inside an XLSX file."""

import re
import zipfile
from collections.abc import Iterator
from io import BytesIO
from typing import NamedTuple

from itx.platform.settings import KB, MB

_INDEX = "xl/workbook.xml"
_NEVER_COMPUTED = b'fullCalcOnLoad="1"'
"""Libraries that write formulas without computing them leave this request to Excel."""
_NO_RESULT = re.compile(rb"</f>(<v ?/>|<v>0?</v>|</c>)")
_OVERLAP_BYTES = 20
_SHEETS = "xl/worksheets/"
_LONG_SHEET_BYTES, _KEPT_BYTES = 10 * MB, MB


class Marks(NamedTuple):
    may_have_merges: bool
    """To list them, calamine reads an XLSX sheet a second time."""
    has_uncomputed_formulas: bool = False


def marks_of(data: bytes) -> Marks:
    if not data.startswith(b"PK"):
        return Marks(may_have_merges=True)
    with zipfile.ZipFile(BytesIO(data)) as archive:
        if _INDEX not in archive.namelist():
            # calamine cannot list the merges of an ODS file.
            return Marks(may_have_merges="mimetype" not in archive.namelist())
        never_computed = _NEVER_COMPUTED in archive.read(_INDEX)
        merges = formulas = False
        for chunk in _chunks_of_sheets(archive):
            merges = merges or b"mergeCell" in chunk
            formulas = formulas or (never_computed and bool(_NO_RESULT.search(chunk)))
    return Marks(merges, formulas)


def shortened(data: bytes) -> bytes | None:
    """The workbook with only the first rows of its long sheets, if it has any."""
    if not data.startswith(b"PK"):
        return None
    output = BytesIO()
    with zipfile.ZipFile(BytesIO(data)) as whole, zipfile.ZipFile(output, "w") as short:
        parts = [each for each in whole.infolist() if each.filename.endswith((".xml", ".rels"))]
        sheets = (each for each in parts if each.filename.startswith(_SHEETS))
        if not (long := {each for each in sheets if each.file_size > _LONG_SHEET_BYTES}):
            return None
        for part in parts:
            with whole.open(part) as file:
                xml = file.read(_KEPT_BYTES if part in long else -1)
            if part in long:
                rows, end, _ = xml.rpartition(b"</row>")
                if not end:
                    return None
                xml = rows + b"</row></sheetData></worksheet>"
            short.writestr(part.filename, xml)
    return output.getvalue()


def _chunks_of_sheets(archive: zipfile.ZipFile) -> Iterator[bytes]:
    for name in archive.namelist():
        if name.startswith(_SHEETS):
            with archive.open(name) as sheet:
                chunk = b""
                while more := sheet.read(64 * KB):
                    yield (chunk := chunk[-_OVERLAP_BYTES:] + more)
