"""Answering with a file's bytes, in a way that no browser runs."""

from collections.abc import Callable
from pathlib import PurePosixPath
from typing import Self
from urllib.parse import quote

from pydantic import Field

from itx.agents.file_names import safe_name
from itx.contexts.files import StoredFile
from itx.platform.gateway import Response
from itx.platform.records import Record

BYTES = "application/octet-stream"

_MAX_DIRECT_BYTES = 4_000_000
"""This many bytes fit Lambda's limit on a response, even in base64."""
# No type is listed that a browser would run, such as HTML, SVG, XML or JavaScript.
_TYPES = {
    ".csv": "text/csv",
    ".gif": "image/gif",
    ".jpeg": "image/jpeg",
    ".jpg": "image/jpeg",
    ".pdf": "application/pdf",
    ".png": "image/png",
    ".txt": "text/plain",
    ".webp": "image/webp",
    ".xlsx": "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet",
}
_INERT = {
    "cache-control": "no-store",
    "content-security-policy": "default-src 'none'; sandbox",
    "x-content-type-options": "nosniff",
}


class Download(Record):
    """A procedure that returns this has its route end in a path, which may hold slashes."""

    name: str
    content: bytes = Field(b"", exclude=True)
    link: str | None = None

    @classmethod
    def of(cls, file: StoredFile, link: Callable[[str, str], str | None]) -> Self:
        """`link` takes a content type and a disposition, and gives a URL if the storage has any."""
        name = safe_name(file.path)
        if file.size > _MAX_DIRECT_BYTES and (url := link(_type_of(name), _disposition(name))):
            return cls(name=name, link=url)
        return cls(name=name, content=file.content())

    def response(self) -> Response:
        if self.link:
            return Response(302, headers={**_INERT, "location": self.link})
        about = {
            "content-type": _type_of(self.name),
            "content-disposition": _disposition(self.name),
        }
        return Response(200, self.content, _INERT | about, is_file=True)


def _type_of(name: str) -> str:
    return _TYPES.get(PurePosixPath(name).suffix.lower(), BYTES)


def _disposition(name: str) -> str:
    plain = "".join(it if it.isascii() and (it.isalnum() or it in ".- ") else "_" for it in name)
    return f"attachment; filename=\"{plain}\"; filename*=UTF-8''{quote(name, safe='')}"
