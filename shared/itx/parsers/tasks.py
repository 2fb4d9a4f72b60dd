"""What the server asks of a parser, and what it is told. Each message has bytes after its JSON."""

from typing import Annotated, Literal

from pydantic import Field, NonNegativeInt, PositiveInt

from itx.platform.errors import ErrorCode, ItxError
from itx.platform.jsontext import Json
from itx.platform.records import Record
from itx.platform.settings import MB, Settings

BLOCK_ROWS = 2_000


class ParserLimits(Settings):
    max_file_bytes: PositiveInt = 50 * MB
    max_parser_memory_mb: PositiveInt = 1024
    # The parser's function on AWS times out after 120 seconds, transfers included.
    max_parser_seconds: float = Field(30, gt=0, le=100)

    def check_file(self, name: str, size: int) -> None:
        self.check_bytes(name, size, "max_file_bytes")


class TableOptions(Record):
    sheet: str | NonNegativeInt | None = Field(None, description="A name, or an index from 0.")
    header: NonNegativeInt | None = Field(None, description="Its row, from 1. 0 if there is none.")
    decimal: Literal[".", ","] | None = Field(None, description="It settles 1.234 and 1,234.")
    dates: Literal["dmy", "mdy", "ymd"] | None = Field(None, description="It settles 03/04/2026.")
    text: list[str] = Field([], description="The columns to leave as they are written.")
    delimiter: str | None = Field(None, pattern=r'^[^"\r\n]$')
    encoding: str | None = Field(None, description='Such as "windows-1250" or "shift_jis".')


class ReadTable(Record):
    """It gives a TableOutline. The bytes have a line of JSON for each column of each block."""

    kind: Literal["table"] = "table"
    options: TableOptions


class Ambiguity(Record):
    column: str
    example: str
    settle: str


class TableOutline(Record):
    columns: list[str]
    total: int
    sheet: str | None = None
    sheets: list[str] = []
    ambiguous: list[Ambiguity] = []
    units: dict[str, str] = {}
    notes: list[str] = []


class ReadText(Record):
    """It gives UTF-8."""

    kind: Literal["text"] = "text"
    encoding: str | None = None
    content_type: str | None = None
    url: str | None = None
    """Where it was fetched from, which makes its links absolute."""


class ReadMail(Record):
    """It gives a MailOutline. The bytes are the attachments, one after another."""

    kind: Literal["mail"] = "mail"


class MailPart(Record):
    name: str
    type: str
    size: int


class MailOutline(Record):
    headers: dict[str, str]
    """Those that people read, decoded, by their names in lower case."""
    text: str
    attachments: list[MailPart]


class Preview(Record):
    """It gives UTF-8."""

    kind: Literal["preview"] = "preview"
    chars: PositiveInt


class WriteTable(Record):
    """It takes a JSON array of rows, each an array, and gives the file."""

    kind: Literal["writeTable"] = "writeTable"
    format: Literal["csv", "tsv", "xlsx"]


class DrawChart(Record):
    """It takes a Vega-Lite specification as JSON, and gives a PNG."""

    kind: Literal["chart"] = "chart"


class DrawPictures(Record):
    """It gives PictureSizes. The bytes are the pictures, one after another."""

    kind: Literal["pictures"] = "pictures"
    max_side: PositiveInt
    max_bytes: PositiveInt
    first_page: PositiveInt
    max_pages: PositiveInt


class PictureSize(Record):
    media_type: Literal["image/png", "image/jpeg"]
    width: int
    height: int
    size: int


class PictureSizes(Record):
    pictures: list[PictureSize]
    pages: int


Task = ReadTable | ReadText | ReadMail | Preview | WriteTable | DrawChart | DrawPictures


class Job(Record):
    name: str
    """The file's path or URL, for its extension and for messages."""
    task: Annotated[Task, Field(discriminator="kind")]
    limits: ParserLimits


class Answer(Record):
    result: Json = None
    code: ErrorCode | None = None
    problem: str = ""


def packed(head: Record, body: bytes) -> bytes:
    return b"%b\n%b" % (head.model_dump_json().encode(), body)


def unpacked(message: bytes) -> tuple[bytes, bytes]:
    head, _, body = message.partition(b"\n")
    return head, body


def unreadable(name: str, why: str) -> ItxError:
    return ItxError("BAD_REQUEST", f"{name} {why}")


def over_memory(job: Job) -> ItxError:
    limit = job.limits.max_parser_memory_mb
    return ItxError(
        "TOO_LARGE",
        f"{job.name} is too large or too damaged to handle within the limit of {limit:,} MB of "
        f"memory ({job.limits.variable('max_parser_memory_mb')}).",
    )
