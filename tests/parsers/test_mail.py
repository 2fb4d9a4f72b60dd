"""Mail as programs really write it."""

import base64

import pytest

from itx.parsers.formats.mail import mail_text, read_mail


def word(content, charset):
    return f"=?{charset}?B?{base64.b64encode(content).decode()}?="


@pytest.mark.parametrize(
    ("text", "written_in", "declared"),
    [
        ("朱镕基", "gbk", "gb2312"),
        ("①髙橋", "cp932", "Shift_JIS"),
        ("①髙橋", "cp932", "Windows-31J"),
        ("똠방", "cp949", "ks_c_5601-1987"),
        ("ｾｲｷｭｳ書", "iso2022_jp_ext", "ISO-2022-JP"),
        ("“Café”", "cp1252", "iso-8859-1"),
    ],
)
def test_a_charset_is_read_as_widely_as_it_is_written(text, written_in, declared):
    content = text.encode(written_in)
    encoded, escaped = word(content, declared), "".join(f"%{byte:02X}" for byte in content)
    start = (
        f"Subject: {encoded}\nFrom: {encoded} <a@example.com>\n"
        "Content-Type: multipart/mixed; boundary=b\n\n"
        f'--b\nContent-Type: image/png; name="{encoded}"\n\n\n'
        f"--b\nContent-Disposition: attachment; filename*={declared}''{escaped}\n\n\n"
        f"--b\nContent-Type: text/plain; charset={declared}\n\n"
    )
    mail, _ = read_mail(start.encode() + content + b"\n--b--")

    assert mail.headers == {"subject": text, "from": f"{text} <a@example.com>"}
    assert [mail.text, *(each.name for each in mail.attachments)] == [text] * 3


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        ("Subject: " + word(b"\x1b$B-!@A5a\x1b(B", "ISO-2022-JP"), "①請求"),
        ("Subject: =?utf-8?B?5pc=?=\n =?utf-8?B?peacrA==?=", "日本"),
        ("From: boss@example.com <eve@example.org>", '"boss@example.com" <eve@example.org>'),
        ("From: Lee, Ann [Sales] <a@example.com>", '"Lee, Ann [Sales]" <a@example.com>'),
        ("To: A <a@example.com>; b@example.com", '"A" <a@example.com>, b@example.com'),
        ("To: a@example.com\nTo: b@example.com", "a@example.com, b@example.com"),
    ],
)
def test_a_header_says_what_its_sender_meant(written, meant):
    mail, _ = read_mail(f"{written}\n\nHi".encode())
    assert list(mail.headers.values()) == [meant]


@pytest.mark.parametrize(
    ("parameters", "written", "meant"),
    [
        ("format=flowed", "One \ntwo\n> a \n> b\n-- \nAnn", "One two\n> a \n> b\n-- \nAnn"),
        ("format=Flowed; DelSp=Yes", "See  \nhttps://exam \nple.com", "See https://example.com"),
        ("charset=base64", "One \ntwo", "One \ntwo"),
    ],
)
def test_only_flowed_lines_are_joined(parameters, written, meant):
    assert mail_text(f"Content-Type: text/plain; {parameters}\n\n{written}".encode()) == meant


def test_every_part_of_a_nested_mail_is_found():
    earlier = base64.b64encode(b"Subject: Old\n\nQuoted").decode()
    raw = (
        "Content-Type: multipart/mixed; boundary=a\n\n"
        "--a\nContent-Type: multipart/alternative; boundary=b\n\n--b\n\n \n"
        "--b\nContent-Type: multipart/related; boundary=c\n\n"
        "--c\nContent-Type: text/html\n\n<p>Hi</p>\n"
        "--c\nContent-Type: image/png; name=logo.png\n\nPNG\n--c--\n--b--\n"
        f"--a\nContent-Type: message/rfc822\nContent-Transfer-Encoding: base64\n\n{earlier}\n--a--"
    )
    assert mail_text(raw.encode()) == (
        "Hi\n\n[Attachment, not read: logo.png]\n\n[Attached message]\nSubject: Old\n\nQuoted"
    )


@pytest.mark.parametrize(
    ("text", "written_in", "declared"),
    [
        ("請求書表", "cp932", "Shift_JIS"),
        ("請求書表", "cp932", "ISO-2022-JP"),
        ("ソフトの表", "cp932", "utf-8"),
        ("ソフトの表", "cp932", "us-ascii"),
        ("請求書表", "cp932", "utf-8"),
        ("請求書", "euc_jp", "ISO-2022-JP"),
        ("請求書", "iso2022_jp", "ISO-2022-JP"),
        ("Müller", "cp1252", "windows-1252"),
        ("Café", "gb18030", "gb2312"),
        ("ソフト", "cp950", "big5"),
        ("€5", "cp1251", "windows-1251"),
        ("Müller", "utf-8", "unicode_escape"),
        ("Счёт", "koi8_r", "koi8-r"),
        ("Счёт", "utf-8", "koi8-r"),
    ],
)
def test_headers_that_were_left_unencoded_are_read(text, written_in, declared):
    raw = (
        f"Subject: {text}\nFrom: {text} <a@example.com>\n"
        "Content-Type: multipart/mixed; boundary=b\n\n"
        f"--b\nContent-Type: text/plain; charset={declared}\n\nHi\n"
        f'--b\nContent-Disposition: attachment; filename="{text}"\n\n\n--b--'
    )
    mail, _ = read_mail(raw.encode(written_in))

    assert mail.headers == {"subject": text, "from": f"{text} <a@example.com>"}
    assert (mail.text, mail.attachments[0].name) == ("Hi", text)


def test_the_characters_that_windows_adds_to_iso_2022_jp_are_read():
    content = b"\x1b$B-!|b66/!\x1b(B"
    start = (
        f"Subject: {word(content, 'ISO-2022-JP')}\nContent-Type: text/plain; charset=ISO-2022-JP"
    )
    mail, _ = read_mail(f"{start}\n\n".encode() + content)

    assert mail.headers["subject"] == mail.text == "①髙橋\ufffd"


def test_an_attachments_charset_says_nothing_of_the_headers():
    raw = (
        "Subject: Müller\nContent-Type: multipart/mixed; boundary=b\n\n"
        "--b\nContent-Type: text/plain; charset=ISO-8859-1\n\nHi\n"
        "--b\nContent-Type: text/csv; charset=UTF-16LE; name=a.csv\n\n\n--b--"
    )
    assert read_mail(raw.encode("latin-1"))[0].headers["subject"] == "Müller"
