"""A letter as MIME. Pure.

This uses the older classes of `email`, which write a header as it is given. The newer ones decode
any `=?…?=` in it first, so a subject could come to hold a line break, or other text than was shown.
"""

import email.policy
import mimetypes
import re
from collections.abc import Sequence
from dataclasses import dataclass
from email.charset import QP, Charset
from email.encoders import encode_base64
from email.header import Header
from email.mime.base import MIMEBase
from email.mime.multipart import MIMEMultipart
from email.mime.text import MIMEText
from email.utils import formataddr

from itx.features.gmail.addresses import Mailbox
from itx.features.gmail.arguments import Letter
from itx.platform.decoding import text_or_base64

_MESSAGE_ID = re.compile(r"<[!-;=?-~]{1,900}>")
_MAX_REFERENCES = 20
_BYTES = "application/octet-stream"
_POLICY = email.policy.compat32.clone(linesep="\r\n")


@dataclass(frozen=True)
class Enclosure:
    name: str
    content: bytes


@dataclass(frozen=True)
class Original:
    """The message that a letter answers. Its sender wrote all but the thread's id."""

    thread_id: str
    subject: str
    message_id: str
    references: str


def compose(letter: Letter, files: Sequence[Enclosure], original: Original | None) -> bytes:
    """Gmail adds Date and Message-ID, and From unless the letter has one."""
    message: MIMEBase = _text_part(letter.text, "plain")
    if letter.html is not None:
        message = MIMEMultipart("alternative", None, [message, _text_part(letter.html, "html")])
    if files:
        message = MIMEMultipart("mixed", None, [message, *map(_file_part, files)])
    people = {
        "From": letter.sender,
        "To": letter.to,
        "Cc": letter.cc,
        "Bcc": letter.bcc,
        "Reply-To": letter.reply_to,
    }
    for name, mailboxes in people.items():
        if mailboxes:
            message[name] = ",\n ".join(map(_written, mailboxes))
    subject = letter.subject or ""
    if original and letter.subject is None:
        subject = _reply_subject(original)
    encoded = Header(subject, "utf-8", header_name="Subject").encode()
    message["Subject"] = subject if _is_plain(subject) else encoded
    if original and (own := _MESSAGE_ID.findall(original.message_id)[:1]):
        earlier = _MESSAGE_ID.findall(original.references)
        # A long chain keeps its first message and its latest ones.
        chain = [*earlier[:1], *earlier[1:][-_MAX_REFERENCES:], *own]
        message["In-Reply-To"], message["References"] = own[0], " ".join(chain)
    return message.as_bytes(policy=_POLICY)


def _reply_subject(original: Original) -> str:
    subject = " ".join(original.subject.split())[:900]
    return subject if subject.lower().startswith("re:") else f"Re: {subject}"


def _is_plain(text: str) -> bool:
    return text.isascii() and text.isprintable() and "=?" not in text


def _written(mailbox: Mailbox) -> str:
    if _is_plain(mailbox.name):
        return formataddr((mailbox.name, mailbox.address))
    return f"{Charset('utf-8').header_encode(mailbox.name)} <{mailbox.address}>"


def _text_part(text: str, subtype: str) -> MIMEText:
    charset = Charset("utf-8")
    charset.body_encoding = QP
    part = MIMEText("", subtype, "utf-8")
    del part["Content-Transfer-Encoding"]
    part.set_payload(text, charset)
    return part


def _file_part(file: Enclosure) -> MIMEBase:
    type, compression = mimetypes.guess_type(file.name)
    # A part that is itself a message may not be in base64, and so goes as plain bytes.
    if not type or compression or type.startswith(("message/", "multipart/")):
        type = _BYTES
    maintype, _, subtype = type.partition("/")
    part = MIMEBase(maintype, subtype)
    if maintype == "text" and _is_utf8(file.content):
        part.set_param("charset", "utf-8")
    part.set_payload(file.content)
    encode_base64(part)
    name = file.name if _is_plain(file.name) else ("utf-8", "", file.name)
    part.add_header("Content-Disposition", "attachment", filename=name)
    return part


def _is_utf8(content: bytes) -> bool:
    return not text_or_base64(content)[1]
