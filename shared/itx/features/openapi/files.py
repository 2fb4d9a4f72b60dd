"""A document in a file on the operator's machine."""

from pathlib import Path

from itx.features.openapi.document import Document, check_size, read_document
from itx.platform.decoding import decode_file
from itx.platform.errors import ItxError


def read_file(path: Path) -> Document:
    """It is trimmed here, so that a large document fits into a request."""
    try:
        check_size(path.stat().st_size)
        content = path.read_bytes()
    except OSError as error:
        raise ItxError("BAD_REQUEST", f"Cannot read {path}: {error.strerror}.") from None
    return read_document("".join(decode_file([content], path.name)))
