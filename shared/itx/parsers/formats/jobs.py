"""Doing one job: find what kind of file it has, and give that to its library."""

import re
from collections.abc import Callable
from functools import partial

from PIL.Image import Image
from pydantic_core import from_json, to_json

from itx.parsers import tasks
from itx.parsers.formats import charts, documents, images, pdf, writing
from itx.parsers.formats.delimited import read_delimited
from itx.parsers.formats.kinds import Kind, kind_of
from itx.parsers.formats.plain import declared_encoding, read_plain
from itx.parsers.formats.workbooks import read_workbook
from itx.parsers.tables.columns import Column
from itx.parsers.tables.grid import plain
from itx.parsers.tables.table import table_of
from itx.parsers.tasks import BLOCK_ROWS, Answer, Job, TableOptions, TableOutline, unreadable
from itx.platform.errors import ItxError
from itx.platform.jsontext import dump_json
from itx.platform.records import Record

_CHARSET = re.compile(r"""charset\s*=\s*["']?([\w-]+)""", re.IGNORECASE)
_META = re.compile(rb"<meta[^>]*charset[^>]*>", re.IGNORECASE)
_PREVIEW_ROWS, _PREVIEW_PAGES = 5, 3


def answer(job: Job, data: bytes) -> bytes:
    try:
        result, body = _do(job, data)
        return tasks.packed(Answer(result=result and result.to_json()), body)
    except ItxError as error:
        failure = error
    except MemoryError:
        failure = tasks.over_memory(job)
    # A panic in a Rust library is not an Exception.
    except BaseException as error:
        why = str(error)[:200].rstrip(".") or type(error).__name__
        failure = unreadable(job.name, f"is damaged, and cannot be read: {why}.")
    return tasks.packed(Answer(code=failure.code, problem=failure.message), b"")


def warm_up() -> None:
    """Have the libraries load what they load on first use, so that no job has to."""
    task = tasks.ReadTable(options=TableOptions())
    job = Job(name="a", task=task, limits=tasks.ParserLimits())
    for data in ("a;b\né;1,5".encode("cp1252"), writing.workbook([["a"], [1]])):
        answer(Job.model_validate_json(job.model_dump_json()), data)


def _do(job: Job, data: bytes) -> tuple[Record | None, bytes]:
    match task := job.task:
        case tasks.ReadTable():
            outline, columns = _table(job.name, kind_of(job, data), data, task.options)
            starts = range(0, outline.total, BLOCK_ROWS)
            blocks = (each.values[at : at + BLOCK_ROWS] for at in starts for each in columns)
            return outline, b"\n".join(to_json(each, inf_nan_mode="null") for each in blocks)
        case tasks.ReadText():
            return None, _text(job.name, kind_of(job, data), data, task).encode(errors="replace")
        case tasks.Preview():
            text = _preview(job.name, kind_of(job, data), data)
            cut = text if len(text) <= task.chars else f"{text[: task.chars - 1]}…"
            return None, cut.encode(errors="replace")
        case tasks.DrawPictures():
            return _pictures(job.name, kind_of(job, data), data, task)
        case tasks.DrawChart():
            return None, charts.chart_png(from_json(data))
        case tasks.WriteTable(format="xlsx"):
            return None, writing.workbook(from_json(data))
        case tasks.WriteTable():
            return None, writing.delimited(from_json(data), "," if task.format == "csv" else "\t")


def _table(
    name: str, kind: Kind, data: bytes, options: TableOptions
) -> tuple[TableOutline, list[Column]]:
    if kind is Kind.WORKBOOK:
        return table_of(read_workbook(name, data, options.sheet), options)
    if kind in (Kind.DELIMITED, Kind.TEXT):
        return table_of(read_delimited(name, data, options), options)
    raise unreadable(name, f"is {kind.value}, not a CSV, TSV, XLSX, XLS or ODS file.")


def _text(name: str, kind: Kind, data: bytes, how: tasks.ReadText) -> str:
    match kind:
        case Kind.PDF:
            return pdf.pdf_text(pdf.open_pdf(name, data))
        case Kind.WORD:
            return documents.word_text(data) or "[This document has no text.]"
        case Kind.SLIDES:
            return documents.slides_text(data)
        case Kind.MAIL:
            return documents.mail_text(name, data)
        case Kind.HTML:
            meta = found[0].decode("latin-1") if (found := _META.search(data, 0, 4096)) else ""
            html = read_plain(name, data, _encoding(how, meta), "replace").text
            empty = "[This page has no text. It may need JavaScript to show any.]"
            return documents.html_text(html, how.url) or empty
        case Kind.WORKBOOK:
            raise unreadable(name, "is a workbook. Read it as a table.")
        case Kind.IMAGE:
            raise unreadable(name, "is an image, which has no text to read.")
    return read_plain(name, data, _encoding(how)).text


def _encoding(how: tasks.ReadText, meta: str = "") -> str | None:
    declared = _CHARSET.search(f"{how.content_type} {meta}")
    return how.encoding or declared_encoding(declared[1] if declared else None)


def _preview(name: str, kind: Kind, data: bytes) -> str:
    match kind:
        case Kind.WORKBOOK | Kind.DELIMITED:
            outline, columns = _table(name, kind, data, TableOptions())
            rows = zip(*(each.values[:_PREVIEW_ROWS] for each in columns), strict=True)
            shown = ([cell if cell is None else plain(cell) for cell in row] for row in rows)
            sheets = f" in the first of the sheets {dump_json(outline.sheets)}"
            head = f"{outline.total:,} rows{sheets if len(outline.sheets) > 1 else ''}:"
            return "\n".join([head, *map(dump_json, [outline.columns, *shown])])
        case Kind.IMAGE:
            return "An image of {} by {} pixels.".format(*images.open_image(name, data).size)
        case Kind.PDF:
            document = pdf.open_pdf(name, data)
            return f"{len(document):,} page(s):\n{pdf.pdf_text(document, _PREVIEW_PAGES)}"
    return _text(name, kind, data, tasks.ReadText())


def _pictures(name: str, kind: Kind, data: bytes, task: tasks.DrawPictures) -> tuple[Record, bytes]:
    page: Callable[[int], Image]
    if kind is Kind.PDF:
        document = pdf.open_pdf(name, data)
        pages, page = len(document), partial(pdf.page_image, document, max_side=task.max_side)
    elif kind is Kind.IMAGE:
        image = images.open_image(name, data)
        pages, page = images.pages_in(image), partial(images.frame, image)
    else:
        raise unreadable(name, f"is {kind.value}, not an image or a PDF.")
    if task.first_page > pages:
        raise unreadable(name, f"has only {pages:,} page(s).")
    wanted = range(task.first_page - 1, pages)[: task.max_pages]
    sizes, bodies = zip(*(images.picture_of(page(at), task) for at in wanted), strict=True)
    return tasks.PictureSizes(pictures=list(sizes), pages=pages), b"".join(bodies)
