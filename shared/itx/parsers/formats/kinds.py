"""What kind of file some bytes are. The content decides before the name, which is often wrong."""

import re
import zipfile
from enum import Enum
from io import BytesIO
from pathlib import PurePosixPath

from itx.parsers.signatures import IMAGE
from itx.parsers.tasks import Job, ReadText, unreadable
from itx.platform.errors import ItxError
from itx.platform.settings import MB


class Kind(Enum):
    PDF = "a PDF"
    WORD = "a Word document"
    SLIDES = "a presentation"
    WORKBOOK = "a workbook"
    IMAGE = "an image"
    HTML = "a web page"
    MAIL = "an email"
    XML = "XML"
    DELIMITED = "a table"
    TEXT = "text"


_ZIP, _OLE = b"PK\x03\x04", b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1"
_PDF = re.compile(rb"\s*%PDF-")
_HEIC = re.compile(rb"....ftyp(hei[cx]|mif1)", re.DOTALL)
_HTML = re.compile(rb"(\xef\xbb\xbf)?\s*<(!doctype html|html|head|body|table)\b", re.IGNORECASE)
_XML = re.compile(rb"(\xef\xbb\xbf)?\s*<\?xml ")
_IN_ZIP = {
    r"word/document\d*\.xml": Kind.WORD,
    r"ppt/presentation\.xml": Kind.SLIDES,
    r"xl/workbook\.(xml|bin)": Kind.WORKBOOK,
}
_ODS = b"application/vnd.oasis.opendocument.spreadsheet"
_BY_LABEL = {
    **dict.fromkeys((".html", ".htm", ".xhtml", "text/html", "application/xhtml+xml"), Kind.HTML),
    **dict.fromkeys((".eml", ".mht", ".mhtml", "message/rfc822"), Kind.MAIL),
    **dict.fromkeys((".csv", ".tsv", ".tab", ".xls"), Kind.DELIMITED),
}
_NEVER_TEXT = (".pdf", ".docx", ".pptx", ".xlsx", ".ods", ".png", ".jpg", ".jpeg", ".gif", ".webp")
_MAX_COMPRESSION = 200
_HARMLESS_BYTES = 20 * MB

ENCRYPTED = "is encrypted. Ask for a copy that needs no password."


def kind_of(job: Job, data: bytes) -> Kind:
    extension = PurePosixPath(job.name).suffix.lower()
    content_type = job.task.content_type if isinstance(job.task, ReadText) else None
    media_type = (content_type or "").partition(";")[0].strip().lower()
    if data.startswith(_ZIP):
        return _kind_of_zip(job, data)
    if data.startswith(_OLE):
        return _kind_of_compound_file(job.name, data)
    if _PDF.match(data) or (extension == ".pdf" and b"%PDF-" in data[:1024]):
        return Kind.PDF
    if IMAGE.match(data):
        return Kind.IMAGE
    if _HEIC.match(data):
        raise unreadable(job.name, "is a HEIC image, which cannot be read. Ask for a JPEG.")
    if extension in _NEVER_TEXT and not media_type:
        what = "damaged, or is not what its name says" if data else "empty"
        raise unreadable(job.name, f"is {what}.")
    if _HTML.match(data):
        return Kind.HTML
    kind = _BY_LABEL.get(media_type or extension, Kind.TEXT)
    # Many programs export XML and name it .xls.
    return Kind.XML if kind in (Kind.DELIMITED, Kind.TEXT) and _XML.match(data) else kind


def _kind_of_zip(job: Job, data: bytes) -> Kind:
    with zipfile.ZipFile(BytesIO(data)) as archive:
        members, names = archive.infolist(), archive.namelist()
        # An archive that understates its sizes meets the limits on memory and time instead.
        size = sum(each.file_size for each in members)
        most = min(len(data) * _MAX_COMPRESSION, job.limits.max_parser_memory_mb * MB)
        if size > max(most, _HARMLESS_BYTES):
            raise ItxError(
                "TOO_LARGE",
                f"{job.name} is too highly compressed: its {len(data):,} bytes would unpack to "
                f"{size:,}.",
            )
        if any(each.flag_bits & 1 for each in members) or "encrypted-package" in names:
            raise unreadable(job.name, ENCRYPTED)
        for pattern, kind in _IN_ZIP.items():
            if any(re.fullmatch(pattern, name) for name in names):
                return kind
        if "mimetype" in names and archive.read("mimetype").startswith(_ODS):
            return Kind.WORKBOOK
    raise unreadable(job.name, "is a ZIP archive, but not a DOCX, PPTX, XLSX or ODS file.")


def _kind_of_compound_file(name: str, data: bytes) -> Kind:
    """Such a file names its streams in UTF-16."""

    def has(stream: str) -> bool:
        return stream.encode("utf-16-le") in data

    if has("EncryptedPackage"):
        raise unreadable(name, ENCRYPTED)
    if has("__substg1.0_"):
        raise unreadable(name, "is in Outlook's own format. Ask for it as .eml.")
    if name.lower().endswith((".doc", ".ppt")):
        raise unreadable(name, "is in Office's old format. Ask for it as DOCX, PPTX or PDF.")
    return Kind.WORKBOOK
