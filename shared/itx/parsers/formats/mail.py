"""A mail's headers, text and attachments, from its MIME form."""

import base64
import codecs
import email.policy
import mimetypes
import re
from collections.abc import Iterator
from contextlib import suppress
from email.message import EmailMessage
from typing import Any

from itx.parsers.formats.documents import html_text
from itx.parsers.tasks import MailOutline, MailPart
from itx.platform.charsets import LENIENTLY, declared_encoding, widest_encoding
from itx.platform.mail_headers import READING_POLICY, header_text
from itx.platform.saved_text import ASSUMED, header_encoding, saved_text

_HEADERS = ("from", "to", "cc", "bcc", "reply-to", "date", "subject")
_HEADERS_IN_TEXT = ("From", "To", "Cc", "Date", "Subject")
_BODY_TYPES = ("text/plain", "text/html")
_SOFT_BREAK = re.compile(r"(?<!^--) \n(?![>\n]) ?", re.MULTILINE)
"""The line before a signature, and the breaks before quoted lines, are not soft."""


def read_mail(data: bytes) -> tuple[MailOutline, bytes]:
    message = _parsed(data)
    files = [(part, _content(part)) for part in _leaves(message) if not _is_body(part)]
    outline = MailOutline(
        headers={each: _header(message, each) for each in _HEADERS if each in message},
        text=_noted_text(message),
        attachments=[_described(part, len(content)) for part, content in files],
    )
    return outline, b"".join(content for _, content in files)


def mail_text(data: bytes) -> str:
    """A saved mail as one text."""
    return _whole_text(_parsed(data.removeprefix(codecs.BOM_UTF8)))


def _whole_text(message: EmailMessage) -> str:
    headers = (f"{it}: {_header(message, it.lower())}" for it in _HEADERS_IN_TEXT if it in message)
    texts = ["\n".join(headers), _noted_text(message)]
    for part in _leaves(message):
        if part.get_content_type() == "message/rfc822":
            texts.append(f"[Attached message]\n{mail_text(_content(part))}")
        elif not _is_body(part):
            label = part.get_filename() or part.get_content_type()
            texts.append(f"[Attachment, not read: {_printable(label)}]")
    return "\n\n".join(filter(None, texts))


def _header(message: EmailMessage, name: str) -> str:
    values = [value for key, value in message.raw_items() if key.lower() == name]
    # Some programs write a header for each recipient.
    written = ", ".join(values) if name in ("to", "cc", "bcc") else values[0]
    if not written.isascii():
        written = saved_text(written.encode(errors="surrogateescape"), None, "replace").text
    return header_text(name, written)


def _parsed(data: bytes) -> EmailMessage:
    """The message, with the headers decoded that its sender wrote raw in a regional charset."""
    message = email.message_from_bytes(data, policy=READING_POLICY)
    declared = (declared_encoding(part.get_content_charset()) for part in _bodies(message))
    charset = next(filter(None, declared), None)
    for part in {message, *_leaves(message)}:
        # The last two hold a file's name.
        for name in (*_HEADERS, "content-type", "content-disposition"):
            written = [value for key, value in part.raw_items() if key.lower() == name]
            if (decoded := [_decoded(each, charset) for each in written]) != written:
                del part[name]
                for value in decoded:
                    part.set_raw(name, value)
    return message


def _decoded(header: str, body_charset: str | None) -> str:
    """The header stays as it is if nothing tells its charset."""
    data = header.encode(errors="surrogateescape")
    encoding = header_encoding(data, body_charset)
    return data.decode(encoding, LENIENTLY) if encoding else header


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


def _bodies(message: EmailMessage) -> Iterator[EmailMessage]:
    return filter(_is_body, _leaves(message))


def _names_a_charset(part: EmailMessage) -> bool:
    return widest_encoding(part.get_content_charset() or "ascii") not in (None, "ascii")


def _noted_text(message: EmailMessage) -> str:
    """A mail's reader cannot name an encoding, so text of an unknown one is given with a note."""
    headers = (value for key, value in message.raw_items() if key.lower() in _HEADERS)
    undeclared = [
        *(value.encode(errors="surrogateescape") for value in headers),
        *(_content(it) for it in _bodies(message) if not _names_a_charset(it)),
    ]
    doubtful = (data for data in undeclared if not data.isascii())
    if any(saved_text(data, None, "replace").is_assumed for data in doubtful):
        return f"{_text(message)}\n\n[Part of this mail {ASSUMED}, and may be garbled.]".lstrip()
    return _text(message)


def _text(part: EmailMessage) -> str:
    """Of alternatives, the plainest that says anything. Some clients put text between files."""
    if parts := _parts(part):
        texts = filter(None, (_text(each) for each in parts))
        is_choice = part.get_content_subtype() == "alternative"
        return next(texts, "") if is_choice else "\n\n".join(texts)
    if not _is_body(part):
        return ""
    encoding = declared_encoding(part.get_content_charset())
    text = saved_text(_content(part), encoding, LENIENTLY).text
    text = text.replace("\r\n", "\n").replace("\0", "")
    return html_text(text) if part.get_content_subtype() == "html" else _joined(part, text).strip()


def _joined(part: EmailMessage, text: str) -> str:
    """Flowed text is wrapped for the journey, and with `delsp` even inside a word or a URL."""
    if str(part.get_param("format")).lower() != "flowed":
        return text
    return _SOFT_BREAK.sub("" if str(part.get_param("delsp")).lower() == "yes" else " ", text)


def _content(part: EmailMessage) -> bytes:
    inner: Any = part.get_payload() if part.is_multipart() else part.get_payload(decode=True)
    if not isinstance(inner, list):
        return bytes(inner or b"")
    as_written = email.policy.SMTP.clone(refold_source="none")
    content = b"".join(each.as_bytes(policy=as_written) for each in inner)
    # The standard forbids base64 for an attached message, so the parser has not decoded it.
    if part.get("content-transfer-encoding", "").lower() == "base64":
        with suppress(ValueError):
            return base64.b64decode(content)
    return content


def _described(part: EmailMessage, size: int) -> MailPart:
    type = _printable(part.get_content_type())
    name = part.get_filename() or f"attachment{mimetypes.guess_extension(type) or ''}"
    return MailPart(name=_printable(name), type=type, size=size)
