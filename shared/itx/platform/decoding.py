"""Where bytes become text.

A file that a person saved may be UTF-8, UTF-16 or UTF-32, with or without a byte order mark, and
the standard library tells those apart. A legacy encoding is never guessed at, since a wrong guess
would garble a password or a prompt in silence. Only attachments and pages, which nobody can be
asked to save again, go through `saved_text.py` instead.
"""

import base64
import codecs
import json
from collections.abc import Iterable, Iterator
from itertools import chain

from itx.platform.errors import ItxError


def decode(data: bytes, errors: str = "strict") -> str:
    """The text of a whole file, without its byte order mark."""
    return "".join(_decoded([data], errors))


def decode_file(chunks: Iterable[bytes], name: str) -> Iterator[str]:
    """A file's text, a chunk at a time. If it is not text, the error names the line."""
    line = 1
    try:
        for text in _decoded(chunks, "strict"):
            if "\0" in text:
                line += text.partition("\0")[0].count("\n")
                raise _not_text(name, line, "has a NUL, which no text has")
            yield text
            line += text.count("\n")
    except UnicodeDecodeError as error:
        before = error.object[: error.start].decode(error.encoding, "ignore")
        raise _not_text(name, line + before.count("\n"), "is not UTF-8 or UTF-16 text") from None


def text_or_base64(data: bytes) -> tuple[str, bool]:
    """Any bytes in a form that JSON holds without loss, and whether that form is base64."""
    try:
        return data.decode(), False
    except UnicodeDecodeError:
        return base64.b64encode(data).decode(), True


def without_bom(text: str) -> str:
    """Strip the mark from text that another program decoded, or joined from several files."""
    return text.lstrip("\ufeff")


def _decoded(chunks: Iterable[bytes], errors: str) -> Iterator[str]:
    rest = iter(chunks)
    first = next(rest, b"")
    return codecs.iterdecode(chain([first], rest), json.detect_encoding(first), errors)


def _not_text(name: str, line: int, problem: str) -> ItxError:
    message = f"Line {line} of {name} {problem}. Save it as UTF-8."
    return ItxError("BAD_REQUEST", message, {"line": line})
