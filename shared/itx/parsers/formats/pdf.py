"""A PDF's text, and its pages as images."""

from typing import Any

import pypdfium2
from PIL.Image import Image

from itx.parsers.formats.kinds import ENCRYPTED
from itx.parsers.tasks import unreadable

_MAX_SCALE = 200 / 72
"""More than 200 dots an inch makes no page easier to read."""


def open_pdf(name: str, data: bytes) -> Any:
    try:
        document = pypdfium2.PdfDocument(data)
    except pypdfium2.PdfiumError as error:
        if error.err_code in (pypdfium2.raw.FPDF_ERR_PASSWORD, pypdfium2.raw.FPDF_ERR_SECURITY):
            raise unreadable(name, ENCRYPTED) from None
        raise
    document.init_forms()
    return document


def pdf_text(document: Any, max_pages: int | None = None) -> str:
    texts = [_page_text(document[at]) for at in range(len(document))[:max_pages]]
    if not any(texts) and len(texts) == len(document):
        return f"[This PDF has no text in its {len(texts):,} page(s). It is probably a scan.]"
    return "\n\n".join(
        f"[Page {number}]\n{text}" if text else f"[Page {number} has no text. It may be a scan.]"
        for number, text in enumerate(texts, 1)
    )


def _page_text(page: Any) -> str:
    text: str = page.get_textpage().get_text_bounded()
    page.close()
    # PDFium gives a hyphen that ends a line as U+0002.
    return text.replace("\r\n", "\n").replace("\x02", "-").strip()


def page_image(document: Any, index: int, max_side: int) -> Image:
    page = document[index]
    image: Image = page.render(scale=min(max_side / max(page.get_size()), _MAX_SCALE)).to_pil()
    return image
