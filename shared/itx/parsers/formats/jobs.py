"""Doing one job: find what kind of file it has, and give that to its library."""

from collections.abc import Callable
from dataclasses import replace
from email.message import Message
from functools import partial
from itertools import chain, islice

from PIL.Image import Image
from pydantic_core import from_json

from itx.parsers import tasks
from itx.parsers.formats import charts, documents, images, mail, pdf, writing
from itx.parsers.formats.delimited import read_delimited
from itx.parsers.formats.kinds import Kind, kind_of
from itx.parsers.formats.plain import certain_text, read_plain
from itx.parsers.formats.workbooks import read_workbook
from itx.parsers.formats.xlsx_markup import shortened
from itx.parsers.tables.grid import Grid, plain
from itx.parsers.tables.table import table_of
from itx.parsers.tasks import BLOCK_ROWS, Answer, Job, TableOptions, unreadable
from itx.platform.charsets import declared_encoding, widest_encoding
from itx.platform.errors import ItxError
from itx.platform.jsontext import dump_json
from itx.platform.records import Record
from itx.platform.saved_text import ASSUMED, page_encoding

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
            grid = _grid(job.name, kind_of(job, data), data, task.options)
            outline, columns = table_of(grid, task.options)
            blocks = zip(*(each.lines for each in columns), strict=True)
            return outline, b"\n".join(chain.from_iterable(blocks))
        case tasks.ReadText():
            return None, _text(job.name, kind_of(job, data), data, task).encode(errors="replace")
        case tasks.ReadMail():
            return mail.read_mail(data)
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


def _grid(name: str, kind: Kind, data: bytes, options: TableOptions) -> Grid:
    if kind is Kind.WORKBOOK:
        return read_workbook(name, data, options.sheet)
    if kind in (Kind.DELIMITED, Kind.TEXT):
        return read_delimited(name, data, options)
    advice = "" if kind is Kind.IMAGE else " Read it as text."
    raise unreadable(name, f"is {kind.value}, not a CSV, TSV, XLSX, XLS or ODS file.{advice}")


def _text(name: str, kind: Kind, data: bytes, how: tasks.ReadText) -> str:
    match kind:
        case Kind.PDF:
            return pdf.pdf_text(pdf.open_pdf(name, data))
        case Kind.WORD:
            return documents.word_text(data) or "[This document has no text.]"
        case Kind.SLIDES:
            return documents.slides_text(data)
        case Kind.MAIL:
            return mail.mail_text(data)
        case Kind.HTML:
            html = read_plain(name, data, _encoding(how) or page_encoding(data), "replace").text
            empty = "[This page has no text. It may need JavaScript to show any.]"
            return documents.html_text(html, how.url) or empty
        case Kind.WORKBOOK:
            raise unreadable(name, "is a workbook. Read it as a table.")
        case Kind.IMAGE:
            raise unreadable(name, "is an image, which has no text to read.")
    saved = read_plain(name, data, _encoding(how))
    # A server that says Latin-1 has named the encoding, although UTF-8 was tried first.
    is_named = widest_encoding(_charset(how) or "ascii") == "cp1252"
    return saved.text if is_named else certain_text(name, saved)


def _encoding(how: tasks.ReadText) -> str | None:
    return how.encoding or declared_encoding(_charset(how))


def _charset(how: tasks.ReadText) -> str | None:
    headers = Message()
    headers["Content-Type"] = how.content_type or ""
    return headers.get_content_charset()


def _preview(name: str, kind: Kind, data: bytes) -> str:
    match kind:
        case Kind.WORKBOOK | Kind.DELIMITED:
            short = shortened(data) if kind is Kind.WORKBOOK else None
            return _table_preview(_grid(name, kind, short or data, TableOptions()), bool(short))
        case Kind.IMAGE:
            return "An image of {} by {} pixels.".format(*images.open_image(name, data).size)
        case Kind.PDF:
            document = pdf.open_pdf(name, data)
            return f"{len(document):,} page(s):\n{pdf.pdf_text(document, _PREVIEW_PAGES)}"
        case Kind.TEXT | Kind.XML:
            saved = read_plain(name, data, None)
            note = f"[The file {ASSUMED}. {saved.doubt}]\n" if saved.is_assumed else ""
            return note + saved.text
    return _text(name, kind, data, tasks.ReadText())


def _table_preview(grid: Grid, is_shortened: bool) -> str:
    """Only the first rows are read, and the others are counted as lines."""
    rest = iter(grid.rows)
    first = list(islice(rest, BLOCK_ROWS))
    outline, columns = table_of(replace(grid, rows=first), TableOptions())
    values = (from_json(line)[:_PREVIEW_ROWS] for each in columns for line in each.lines)
    rows = zip(*values, strict=True)
    shown = ([cell if cell is None else plain(cell) for cell in row] for row in rows)
    is_whole = next(rest, None) is None
    total = outline.total if is_whole else outline.total + grid.height - len(first)
    sheets = f" in the first of the sheets {dump_json(outline.sheets)}"
    roughly = "At least " if is_shortened else "" if is_whole else "About "
    head = f"{roughly}{total:,} rows{sheets * (len(outline.sheets) > 1)}:"
    notes = (f"[{note}]" for note in grid.notes)
    return "\n".join([*notes, head, *map(dump_json, [outline.columns, *shown])])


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
