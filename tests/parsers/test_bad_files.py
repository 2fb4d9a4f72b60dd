"""A bad file gets a clear error, and the next file is read as usual."""

import struct
import zlib
from dataclasses import replace
from io import BytesIO

import psutil
import pytest
import xlsxwriter

from itx import ItxError
from itx.parsers.processes import ChildProcesses
from itx.parsers.tasks import ParserLimits, TableOptions
from tests.support.sample_files import docx, pdf, xls, xlsx, zipped

OLE = b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1"
LOCK = f"/Encrypt<</Filter/Standard/V 1/R 2/P -4/O({'o' * 32})/U({'u' * 32})>>/ID[(a)(a)]"


def png_of(side):
    def chunk(data):
        return struct.pack("!I", len(data) - 4) + data + struct.pack("!I", zlib.crc32(data))

    head = chunk(b"IHDR" + struct.pack("!IIBBBBB", side, side, 8, 2, 0, 0, 0))
    return b"\x89PNG\r\n\x1a\n" + head + chunk(b"IDAT")


def two_far_cells():
    output = BytesIO()
    with xlsxwriter.Workbook(output, {"in_memory": True}) as book:
        sheet = book.add_worksheet()
        sheet.write("A1", 1)
        sheet.write("XFD1048576", 2)
    return output.getvalue()


BAD = {
    "cut.xlsx": (lambda: xlsx([["a"]])[:900], "BAD_REQUEST", "is damaged"),
    "cut.xls": (lambda: xls([["a"]])[:700], "BAD_REQUEST", "is damaged"),
    "cut.pdf": (lambda: b"%PDF-1.7\nnothing", "BAD_REQUEST", "is damaged"),
    "cut.docx": (lambda: docx("<w:p>"), "BAD_REQUEST", "is damaged"),
    "page.pdf": (lambda: b"<html>Sign in", "BAD_REQUEST", "not what its name says"),
    "empty.xlsx": (lambda: b"", "BAD_REQUEST", "is empty"),
    "program.csv": (lambda: b"\x7fELF" + bytes(range(256)) + bytes(99), "BAD_REQUEST", "not text"),
    "locked.pdf": (lambda: pdf("a", trailer=LOCK), "BAD_REQUEST", "is encrypted"),
    "locked.xlsx": (
        lambda: OLE + "EncryptedPackage".encode("utf-16-le"),
        "BAD_REQUEST",
        "encrypted",
    ),
    "other.zip": (lambda: zipped({"a": "b"}), "BAD_REQUEST", "ZIP archive"),
    "packed.docx": (lambda: docx(" " * 22_000_000), "TOO_LARGE", "too highly compressed"),
    "wide.png": (lambda: png_of(100_000), "TOO_LARGE", "too many pixels"),
    "sparse.xlsx": (two_far_cells, "TOO_LARGE", "too large"),
}


def still_reads(parsers):
    return parsers.table("a.csv", b"a\n1", TableOptions()).rows(["a"], 0, 1) == [{"a": 1}]


@pytest.mark.parametrize("name", BAD)
def test_a_bad_file_is_named_with_its_fault(parsers, name):
    make, code, words = BAD[name]
    with pytest.raises(ItxError, match=f"^{name} .*{words}") as caught:
        parsers.preview(name, make())
    assert caught.value.code == code and still_reads(parsers)


@pytest.mark.parametrize(
    ("limit", "code"),
    [
        ({"max_file_bytes": 1_000}, "TOO_LARGE"),
        ({"max_parser_memory_mb": 1}, "TOO_LARGE"),
        ({"max_parser_seconds": 1e-6}, "TIMEOUT"),
    ],
)
def test_each_limit_is_named_when_it_is_met(parsers, limit, code):
    with pytest.raises(ItxError, match=ParserLimits.variable(*limit)) as caught:
        replace(parsers, limits=ParserLimits(**limit)).preview("a.csv", b"ab,12\n" * 200_000)
    assert caught.value.code == code and still_reads(parsers)


def test_a_parser_inherits_no_setting_and_is_replaced_if_it_dies(parsers, monkeypatch):
    monkeypatch.setenv("ITX_ADMIN_TOKEN", "secret")
    own, before = replace(parsers, function=ChildProcesses()), set(psutil.Process().children())
    assert still_reads(own)
    (child,) = set(psutil.Process().children()) - before
    assert child.environ().keys() == {"PYTHONPATH", "LD_LIBRARY_PATH", "TZ"}
    child.kill()
    child.wait()
    assert still_reads(own)
