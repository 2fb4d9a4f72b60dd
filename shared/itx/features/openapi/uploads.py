"""What a script gives where an operation takes a file's content."""

import base64
import mimetypes
from dataclasses import dataclass, field
from pathlib import PurePosixPath
from typing import NamedTuple

from itx.contexts.calls import Call
from itx.contexts.files import ContextFiles, StoredFile
from itx.platform.errors import ItxError
from itx.platform.jsontext import Json
from itx.platform.settings import MB, readable_size

TYPE = "Upload"
DECLARATION = (
    "Upload is text, a Uint8Array, { file: PATH } for a file of the workspace, or { text } or "
    "{ base64 }. The objects also take `name` and `type`."
)
OCTETS = "application/octet-stream"

_SOURCES = {"file", "text", "base64"}
_MAX_BYTES = 50 * MB
_TYPES = mimetypes.types_map


class Upload(NamedTuple):
    content: bytes
    name: str | None = None
    media_type: str | None = None


def is_upload(value: Json) -> bool:
    """Whether it is one of the objects. Text and lists are uploads only where a schema says so."""
    return (
        isinstance(value, dict)
        and len(value.keys() & _SOURCES) == 1
        and value.keys() <= {*_SOURCES, "name", "type"}
        and all(isinstance(each, str) for each in value.values())
    )


@dataclass
class Uploads:
    """Reads the uploads of one call."""

    files: ContextFiles
    call: Call
    pinned: dict[str, str] = field(default_factory=dict)
    """The version of each workspace file, so that an approval lapses if the file changes."""
    alias_of: list[str] | None = None
    _size: int = 0

    def read(self, value: Json, where: str) -> Upload:
        if isinstance(value, str):
            return Upload(value.encode())
        try:
            if isinstance(value, list):
                return Upload(bytes(value))
            if is_upload(value):
                return self._described(value)
        except (TypeError, ValueError):
            pass
        raise ItxError("BAD_REQUEST", f"{where} is not a file's content. {DECLARATION}")

    def _described(self, value: dict[str, str]) -> Upload:
        name = value.get("name") or PurePosixPath(value.get("file", "")).name or None
        media_type = value.get("type") or _TYPES.get(PurePosixPath(name or "").suffix.lower())
        if "file" in value:
            self.alias_of = self.files.authorise_reading(self.call)
            content = self.files.read(self.call, value["file"], self._content)
        elif "text" in value:
            content = value["text"].encode()
        else:
            content = base64.b64decode("".join(value["base64"].split()), validate=True)
        return Upload(content, name, media_type)

    def _content(self, file: StoredFile) -> bytes:
        self._size += file.size
        if self._size > _MAX_BYTES:
            message = f"The call's files are over the limit of {readable_size(_MAX_BYTES)}."
            raise ItxError("TOO_LARGE", message, {"limit": _MAX_BYTES})
        self.pinned[f"file {file.path}"] = f"{file.size:,} bytes, version {file.version}"
        return file.content()
