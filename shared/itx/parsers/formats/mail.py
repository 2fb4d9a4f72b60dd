"""A mail's headers, text and attachments, from its MIME form."""

import email.policy
import mimetypes
from collections.abc import Iterator
from email.message import EmailMessage
from typing import Any

from itx.parsers.formats.documents import html_text
from itx.parsers.formats.plain import declared_encoding, read_plain
from itx.parsers.tasks import MailOutline, MailPart

_HEADERS = ("from", "to", "cc", "bcc", "reply-to", "date", "subject")
_BODY_TYPES = ("text/plain", "text/html")


def read_mail(name: str, data: bytes) -> tuple[MailOutline, bytes]:
    message = email.message_from_bytes(data, policy=email.policy.default)
    files = [(part, _content(part)) for part in _leaves(message) if not _is_body(part)]
    outline = MailOutline(
        headers={each: _header(message, each) for each in _HEADERS if each in message},
        text=_text(name, message),
        attachments=[_described(part, len(content)) for part, content in files],
    )
    return outline, b"".join(content for _, content in files)


def _header(message: EmailMessage, name: str) -> str:
    try:
        return _printable(str(message[name]))
    except (IndexError, AttributeError, ValueError, TypeError):
        # The parser of addresses fails on some malformed ones, which then stay as written.
        written = next(value for key, value in message.raw_items() if key.lower() == name)
        return _printable(written)


def _printable(text: str) -> str:
    """An encoded word can hold a line break, and a raw header bytes that are not UTF-8."""
    return " ".join(text.encode(errors="replace").decode().splitlines())


def _parts(part: EmailMessage) -> list[Any]:
    """An attached message is one file, so its parts are not among these."""
    is_container = part.get_content_maintype() == "multipart" and part.is_multipart()
    return list(part.iter_parts()) if is_container else []


def _leaves(part: EmailMessage) -> Iterator[EmailMessage]:
    if not (parts := _parts(part)):
        yield part
    for each in parts:
        yield from _leaves(each)


def _is_body(part: EmailMessage) -> bool:
    is_text = part.get_content_type() in _BODY_TYPES or part.get_content_maintype() == "multipart"
    return is_text and not (part.is_attachment() or part.get_filename())


def _text(name: str, part: EmailMessage) -> str:
    """Of alternatives, the plainest that says anything. Some clients put text between files."""
    if parts := _parts(part):
        texts = filter(None, (_text(name, each) for each in parts))
        is_choice = part.get_content_subtype() == "alternative"
        return next(texts, "") if is_choice else "\n\n".join(texts)
    if not _is_body(part):
        return ""
    encoding = declared_encoding(part.get_content_charset())
    text = read_plain(name, _content(part), encoding, "replace").text.replace("\r\n", "\n")
    return html_text(text) if part.get_content_subtype() == "html" else text.strip()


def _content(part: EmailMessage) -> bytes:
    inner: Any = part.get_payload() if part.is_multipart() else part.get_payload(decode=True)
    if not isinstance(inner, list):
        return bytes(inner or b"")
    as_written = email.policy.SMTP.clone(refold_source="none")
    return b"".join(each.as_bytes(policy=as_written) for each in inner)


def _described(part: EmailMessage, size: int) -> MailPart:
    type = _printable(part.get_content_type())
    name = part.get_filename() or f"attachment{mimetypes.guess_extension(type) or ''}"
    return MailPart(name=_printable(name), type=type, size=size)
