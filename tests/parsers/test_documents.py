from email.message import EmailMessage
from io import BytesIO

import pptx
import pytest

from itx.parsers.tasks import ReadText
from tests.support.refusals import refused
from tests.support.sample_files import docx, pdf, xlsx


@pytest.fixture
def text(parsers):
    return lambda name, data, **how: parsers.text(name, data, ReadText(**how))


def test_a_pdf_is_read_by_page_and_a_scan_says_that_it_has_no_text(text):
    assert text("a.pdf", pdf("Müller", "")) == (
        "[Page 1]\nMüller\n\n[Page 2 has no text. It may be a scan.]"
    )
    assert "no text in its 2 page(s)" in text("a.pdf", pdf("", ""))


def test_a_word_document_has_its_tables_and_not_what_was_deleted(text):
    def run(words):
        return f"<w:r><w:t>{words}</w:t></w:r>"

    cells = "".join(f"<w:tc><w:p>{run(each)}</w:p></w:tc>" for each in ("Müller", "12 €"))
    changed = f"<w:del><w:r><w:delText>Old</w:delText></w:r></w:del><w:ins>{run('New')}</w:ins>"
    found = text("a.docx", docx(f"<w:p>{changed}</w:p><w:tbl><w:tr>{cells}</w:tr></w:tbl>"))
    assert found.startswith("New\n") and "| Müller | 12 € |" in found


def test_slides_have_their_groups_tables_and_notes(text):
    deck, saved = pptx.Presentation(), BytesIO()
    slide = deck.slides.add_slide(deck.slide_layouts[5])
    slide.shapes.title.text = "Plan"
    slide.shapes.add_group_shape().shapes.add_textbox(0, 0, 9, 9).text = "Grouped"
    table = slide.shapes.add_table(1, 2, 0, 0, 9, 9).table
    table.cell(0, 0).text, table.cell(0, 1).text = "a", "b"
    slide.notes_slide.notes_text_frame.text = "Smile"
    deck.save(saved)
    assert text("a.pptx", saved.getvalue()) == "[Slide 1]\nPlan\nGrouped\na | b\nNotes: Smile"


def test_a_page_loses_its_markup_and_keeps_its_links(text):
    page = (
        "<html><head><meta charset=windows-1251><style>p{}</style><script>track()</script></head>"
        "<form><h1>Имя</h1><p>See <a href='/b?x=1&amp;y=2'>this</a><img src='data:,'></form>"
    )
    found = text("page", page.encode("cp1251"), url="https://example.com/a")
    assert found == "# Имя\n\nSee [this](https://example.com/b?x=1&y=2)"
    assert "no text" in text("a.html", b"<div id=app></div>")


@pytest.mark.parametrize(
    ("head", "words", "encoding"),
    [
        ("", "Müller zahlt 12 €", "cp1252"),
        ("<meta charset=utf-16>", "Müller zahlt 12 €", "utf-8"),
        ("<meta charset=windows-1252>", "Müller zahlt 12 €", "utf-8-sig"),
        ("<!-- <meta charset=koi8-r> --><meta charset=utf-8>", "Müller zahlt 12 €", "utf-8"),
        ("<meta charset=Shift_JIS>", "①東京", "cp932"),
        ("<meta charset=gb2312>", "朱镕基", "gbk"),
    ],
)
def test_a_page_is_intact_though_its_markup_misnames_its_encoding(text, head, words, encoding):
    assert text("a.html", f"<html>{head}<p>{words}</p>".encode(encoding)) == words


def test_the_encoding_that_a_server_names_is_used(text):
    named = 'text/html; Charset="KOI8-R"'
    assert text("page", "<p>Имя</p>".encode("koi8-r"), content_type=named) == "Имя"


def test_a_mail_that_was_saved_with_a_byte_order_mark_keeps_its_headers(text):
    saved = "X-Mailer: x\nSubject: Grüße\n\nHello".encode("utf-8-sig")
    assert text("a.eml", saved) == "Subject: Grüße\n\nHello"


def test_a_mail_has_its_headers_its_body_and_the_names_of_its_attachments(text):
    mail, inner = EmailMessage(), EmailMessage()
    mail["From"], mail["Subject"], inner["Subject"] = "Müller <m@example.com>", "Grüße", "Before"
    mail.set_content("<p>12 <b>€</b></p>", subtype="html", charset="cp1252", cte="base64")
    inner.set_content("Earlier words.")
    mail.add_attachment(b"%PDF", maintype="application", subtype="pdf", filename="bill.pdf")
    mail.add_attachment(inner)
    assert text("a.eml", bytes(mail)) == (
        "From: Müller <m@example.com>\nSubject: Grüße\n\n12 **€**\n\n"
        "[Attachment, not read: bill.pdf]\n\n[Attached message]\nSubject: Before\n\nEarlier words."
    )


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_text_file_is_intact_in_each_encoding(text, encoding):
    assert text("a.csv", "Müller;12 €".encode(encoding)) == "Müller;12 €"


@pytest.mark.parametrize(
    ("words", "encoding", "shown"), [("Müller", "cp1252", "Müller"), ("Иван", "cp1251", "Èâàí")]
)
def test_text_in_a_legacy_encoding_is_refused_until_that_is_named(text, words, encoding, shown):
    data = f"Name\r\n{words}\r\nIto".encode(encoding)
    with refused("BAD_REQUEST", f"line 2 has '{shown}'", '{ encoding: "windows-1252" }'):
        text("a.txt", data)
    assert words in text("a.txt", data, encoding=encoding)


@pytest.mark.parametrize(
    ("words", "encoding"), [("Müller", "ISO-8859-1"), ("Иван", "windows-1251"), ("表", "Shift_JIS")]
)
def test_xml_is_read_in_the_encoding_that_it_declares(text, words, encoding):
    xml = f'<?xml version="1.0" encoding="{encoding}"?>\n<name>{words}</name>'
    assert text("a.xml", xml.encode(encoding)) == text("a.xml", xml.encode()) == xml


def test_a_server_that_says_latin_1_has_named_the_encoding(text):
    named = "text/plain; charset=ISO-8859-1"
    assert text("a", "12 €".encode("cp1252"), content_type=named) == "12 €"


@pytest.mark.parametrize(
    ("name", "written"),
    [
        ("a.csv", "Name\nИван"),
        ("a.txt", "Name\nИван"),
        ("a.eml", "Subject: Name\n\nИван"),
        ("a.eml", "Subject: Иван\n\nName"),
        ("a.eml", "Content-Type: text/plain; charset=unknown-8bit\n\nИван"),
    ],
)
def test_a_preview_or_a_mail_says_when_its_encoding_was_assumed(parsers, name, written):
    assert "read as Windows-1252" in parsers.preview(name, written.encode("cp1251"))
    assert "Windows-1252" not in parsers.preview(name, written.encode())


def test_a_preview_is_short_and_says_how_much_there_is(parsers):
    book = xlsx([["n"], *([n] for n in range(100))])
    assert parsers.preview("a.xlsx", book) == '100 rows:\n["n"]\n[0]\n[1]\n[2]\n[3]\n[4]'
    assert parsers.preview("a.pdf", pdf(*["Words"] * 9), 24) == "9 page(s):\n[Page 1]\nWor…"
