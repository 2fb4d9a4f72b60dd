"""The text of documents, as Markdown where they have headings, lists and tables."""

import codecs
import email.policy
from collections.abc import Iterable, Iterator
from email.message import EmailMessage
from io import BytesIO
from typing import Any

import html_to_markdown
import mammoth
import pptx
from pptx.shapes.autoshape import Shape
from pptx.shapes.base import BaseShape
from pptx.shapes.graphfrm import GraphicFrame
from pptx.shapes.group import GroupShape

from itx.parsers.formats.plain import declared_encoding, read_plain

_MAIL_HEADERS = ("From", "To", "Cc", "Date", "Subject")


def html_text(html: str, url: str | None = None) -> str:
    options = html_to_markdown.ConversionOptions(
        extract_metadata=False,
        skip_images=True,
        compact_tables=True,
        base_url=url,
        # Some frameworks put the whole page inside one form.
        preprocessing=html_to_markdown.PreprocessingOptions(remove_forms=False),
    )
    return (html_to_markdown.convert(html, options).content or "").strip()


def word_text(data: bytes) -> str:
    no_images = mammoth.images.img_element(lambda _: {})
    return html_text(mammoth.convert_to_html(BytesIO(data), convert_image=no_images).value)


def slides_text(data: bytes) -> str:
    parts = []
    for number, slide in enumerate(pptx.Presentation(BytesIO(data)).slides, 1):
        texts = [f"[Slide {number}]", *_texts_of(slide.shapes)]
        notes = slide.notes_slide.notes_text_frame if slide.has_notes_slide else None
        if notes and notes.text.strip():
            texts.append(f"Notes: {notes.text}")
        parts.append("\n".join(filter(str.strip, texts)).replace("\v", "\n"))
    return "\n\n".join(parts)


def _texts_of(shapes: Iterable[BaseShape]) -> Iterator[str]:
    for shape in shapes:
        if isinstance(shape, GroupShape):
            yield from _texts_of(shape.shapes)
        elif isinstance(shape, Shape):
            yield shape.text_frame.text
        elif isinstance(shape, GraphicFrame) and shape.has_table:
            rows: Any = shape.table.rows
            yield from (" | ".join(cell.text for cell in row.cells) for row in rows)


def mail_text(name: str, data: bytes) -> str:
    unmarked = data.removeprefix(codecs.BOM_UTF8)
    return _message_text(name, email.message_from_bytes(unmarked, policy=email.policy.default))


def _message_text(name: str, message: EmailMessage) -> str:
    parts = ["\n".join(f"{each}: {message[each]}" for each in _MAIL_HEADERS if each in message)]
    if body := message.get_body(("plain", "html")):
        content: Any = body.get_payload(decode=True)
        encoding = declared_encoding(body.get_content_charset())
        text = read_plain(name, content, encoding, "replace").text
        parts.append(html_text(text) if body.get_content_subtype() == "html" else text.strip())
    for attachment in message.iter_attachments():
        if attachment.get_content_type() == "message/rfc822":
            parts.append(f"[Attached message]\n{_message_text(name, attachment.get_content())}")
        else:
            label = attachment.get_filename() or attachment.get_content_type()
            parts.append(f"[Attachment, not read: {label}]")
    return "\n\n".join(filter(None, parts)).replace("\r\n", "\n")
