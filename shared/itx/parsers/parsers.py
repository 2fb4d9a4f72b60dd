"""The server's side of the parsers. Each method raises an ItxError that names the file."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from io import BytesIO
from itertools import repeat
from typing import Literal, NamedTuple

from pydantic_core import from_json, to_json

from itx.parsers import tasks
from itx.parsers.tasks import BLOCK_ROWS, ParserLimits, TableOutline
from itx.platform.errors import ItxError
from itx.platform.function import Died, Function
from itx.platform.jsontext import Json

logger = logging.getLogger(__name__)


class Picture(NamedTuple):
    media_type: str
    width: int
    height: int
    data: bytes


class Pictures(NamedTuple):
    pictures: list[Picture]
    pages: int
    """How many the file has in all."""


@dataclass(frozen=True)
class Table:
    """A whole table, kept as JSON so that a page costs only its own rows and columns."""

    outline: TableOutline
    lines: list[bytes]

    @property
    def size(self) -> int:
        return sum(map(len, self.lines))

    def rows(self, columns: Sequence[str], start: int, stop: int) -> list[dict[str, Json]]:
        rows: list[dict[str, Json]] = []
        for lines, part in self._blocks(columns, start, stop):
            values = zip(*(from_json(line)[part] for line in lines), strict=True)
            rows += map(dict, map(zip, repeat(columns), values))
        return rows

    def size_of(self, columns: Sequence[str], start: int, stop: int) -> int:
        """About how many bytes those rows are as JSON."""
        size = (len(to_json(list(columns))) + 1) * max(stop - start, 0)
        for index, (lines, part) in enumerate(self._blocks(columns, start, stop)):
            held = min(BLOCK_ROWS, self.outline.total - (start // BLOCK_ROWS + index) * BLOCK_ROWS)
            size += sum(map(len, lines)) * (part.stop - part.start) // held
        return size

    def _blocks(
        self, columns: Sequence[str], start: int, stop: int
    ) -> Iterator[tuple[list[bytes], slice]]:
        places = {name: place for place, name in enumerate(self.outline.columns)}
        for first in range(start - start % BLOCK_ROWS, stop if stop > start else 0, BLOCK_ROWS):
            at = first // BLOCK_ROWS * len(places)
            part = slice(max(start - first, 0), min(stop - first, BLOCK_ROWS))
            yield [self.lines[at + places[name]] for name in columns], part


@dataclass(frozen=True)
class Parsers:
    function: Function
    limits: ParserLimits
    project: str = ""

    def of(self, project: str) -> "Parsers":
        """The same parsers, whose jobs count towards that project's share of them."""
        return replace(self, project=project)

    def table(self, name: str, data: bytes, options: tasks.TableOptions) -> Table:
        outline, body = self._run(name, tasks.ReadTable(options=options), data)
        return Table(TableOutline.model_validate(outline), body.split(b"\n"))

    def text(self, name: str, data: bytes, how: tasks.ReadText) -> str:
        return self._run(name, how, data)[1].decode()

    def mail(self, name: str, data: bytes) -> tuple[tasks.MailOutline, list[bytes]]:
        """A message in MIME form, and the content of each of its attachments."""
        result, body = self._run(name, tasks.ReadMail(), data)
        outline, rest = tasks.MailOutline.model_validate(result), BytesIO(body)
        return outline, [rest.read(each.size) for each in outline.attachments]

    def preview(self, name: str, data: bytes, chars: int = 1_500) -> str:
        """A table's columns and first rows, a document's first words, or an image's size."""
        return self._run(name, tasks.Preview(chars=chars), data)[1].decode()

    def pictures(
        self,
        name: str,
        data: bytes,
        *,
        max_side: int = 1_568,
        max_bytes: int = 3_500_000,
        first_page: int = 1,
        max_pages: int = 5,
    ) -> Pictures:
        """An image, or some pages of a PDF or a TIFF: upright, and each within the two limits."""
        task = tasks.DrawPictures(
            max_side=max_side, max_bytes=max_bytes, first_page=first_page, max_pages=max_pages
        )
        result, body = self._run(name, task, data)
        sizes, rest = tasks.PictureSizes.model_validate(result), BytesIO(body)
        drawn = [
            Picture(p.media_type, p.width, p.height, rest.read(p.size)) for p in sizes.pictures
        ]
        return Pictures(drawn, sizes.pages)

    def write_table(
        self, name: str, rows: list[list[Json]], format: Literal["csv", "tsv", "xlsx"]
    ) -> bytes:
        return self._run(name, tasks.WriteTable(format=format), to_json(rows))[1]

    def chart(self, name: str, spec: dict[str, Json]) -> bytes:
        return self._run(name, tasks.DrawChart(), to_json(spec))[1]

    def _run(self, name: str, task: tasks.Task, data: bytes) -> tuple[Json, bytes]:
        limits = self.limits
        seconds = limits.max_parser_seconds
        limits.check_file(name, len(data))
        job = tasks.Job(name=name, task=task, limits=limits)
        try:
            answered = self.function.call(tasks.packed(job, data), seconds, self.project)
            head, body = tasks.unpacked(answered)
        except TimeoutError:
            raise ItxError(
                "TIMEOUT",
                f"{name} took longer than the limit of {seconds:g} seconds "
                f"({limits.variable('max_parser_seconds')}).",
            ) from None
        except Died as death:
            logger.warning("A parser died on a task of kind %s: %s", task.kind, death)
            raise tasks.over_memory(job) from None
        answer = tasks.Answer.model_validate_json(head)
        if answer.code:
            raise ItxError(answer.code, answer.problem)
        return answer.result, body
