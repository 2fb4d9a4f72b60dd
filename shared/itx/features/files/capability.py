"""`ctx.files`: what is in a context's files, and making sheets and charts."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import PurePosixPath
from typing import Literal

from itx.access.egress import EgressRequest, EgressResponse
from itx.capabilities.builtin import Builtin
from itx.capabilities.fetch import Fetch
from itx.contexts.calls import Call, Effect, Plan
from itx.contexts.files import ContextFiles, StoredFile
from itx.contexts.methods import method
from itx.contexts.reach import WITHIN
from itx.features.files.arguments import Pages, TableQuery, TextQuery
from itx.features.files.paging import page_of_table, page_of_text
from itx.features.files.viewing import Viewer
from itx.parsers.parsers import Parsers, Table
from itx.parsers.tasks import ReadText
from itx.platform.errors import ItxError
from itx.platform.jsontext import Json
from itx.platform.outcomes import Outcome
from itx.platform.parsed_cache import ParsedCache
from itx.platform.settings import Limits

_READ, _WRITE = ["workspace", "readFile"], ["workspace", "writeFile"]
_URL = re.compile(r"https?://", re.IGNORECASE)
_FORMATS: dict[str, Literal["csv", "tsv", "xlsx"]] = {".csv": "csv", ".tsv": "tsv", ".xlsx": "xlsx"}
_MAX_CELLS = 2_000_000
_TABLE = """(path: string, options?: { sheet?: string | number; columns?: string[]; \
offset?: number; limit?: number; decimal?: "." | ","; dates?: "dmy" | "mdy" | "ymd"; \
text?: string[]; header?: number; delimiter?: string; encoding?: string }): \
Promise<{ columns: string[]; \
rows: Record<string, string | number | boolean | null>[]; total: number; sheet?: string; \
sheets?: string[]; ambiguous: { column: string; example: string; settle: string }[]; \
units: Record<string, string>; notes: string[] }>"""


@dataclass(eq=False)
class Files(Builtin):
    name = "files"
    reach = WITHIN
    sends_requests = True
    yields_name = True

    files: ContextFiles
    parsers: Parsers
    fetch: Fetch
    limits: Limits
    viewer: Viewer
    _tables: ParsedCache[Table] = field(default_factory=lambda: ParsedCache(lambda it: it.size))
    _texts: ParsedCache[bytes] = field(default_factory=lambda: ParsedCache(len))

    @method(None, signature=_TABLE)
    def table(self, call: Call, path: str, options: TableQuery | None = None) -> Plan:
        """A CSV, TSV, XLSX, XLS or ODS file's rows, with numbers as numbers and dates as ISO text.

        An ambiguous column stays text until `decimal` or `dates` settles it. `text` names columns
        to leave as text. `header` is its row from 1, or 0 for none. `total` counts all the rows.
        """
        query, parsers = options or TableQuery(), self.parsers.of(call.project)

        def page(file: StoredFile) -> Json:
            table = self._tables.get(
                (file.version, query.options.model_dump_json()),
                lambda: parsers.table(file.path, self._content(file), query.options),
            )
            return page_of_table(file.path, table, query, self.limits)

        return Plan(Effect.READ, lambda: self.files.read(call, path, page), alias_of=_READ)

    @method(
        None,
        signature="(pathOrUrl: string, options?: { offset?: number; limit?: number; "
        "encoding?: string }): Promise<string>",
    )
    def text(self, call: Call, path: str, options: TextQuery | None = None) -> Plan:
        """The text of a PDF, DOCX, PPTX, HTML, email or text file, or of one that a URL gives."""
        query = options or TextQuery()
        how = ReadText(encoding=query.encoding)
        if _URL.match(path):
            return self._fetched_text(call, path, query, how)

        def page(file: StoredFile) -> str:
            text = self._texts.get(
                (file.version, file.path, query.encoding),
                lambda: self._text(call, file.path, self._content(file), how),
            )
            return page_of_text(file.path, text, query, self.limits)

        return Plan(Effect.READ, lambda: self.files.read(call, path, page), alias_of=_READ)

    @method(
        None,
        signature="(path: string, options?: { page?: number; count?: number }): "
        "Promise<{ path: string; pages: number; shown: number[] }>",
    )
    def view(self, call: Call, path: str, options: Pages | None = None) -> Plan:
        """See an image, or five pages of a PDF from `page`. They come with the script's result."""

        def show(file: StoredFile) -> Json:
            return self.viewer.show(call, file, options or Pages()).to_json()

        return Plan(Effect.READ, lambda: self.files.read(call, path, show), alias_of=_READ)

    @method(None, signature="(path: string, rows: object[] | unknown[][]): Promise<void>")
    def write_table(
        self, call: Call, path: str, rows: list[dict[str, Json]] | list[list[Json]]
    ) -> Plan:
        """Write a .csv, .tsv or .xlsx file from objects, or from arrays with the header first."""
        format = _FORMATS.get(PurePosixPath(path).suffix.lower())
        if format is None:
            raise ItxError("BAD_REQUEST", "A table's path ends in .csv, .tsv or .xlsx.")
        return self._writing(
            call, path, lambda: self.parsers.of(call.project).write_table(path, _grid(rows), format)
        )

    @method(None, signature="(path: string, spec: object): Promise<void>")
    def chart(self, call: Call, path: str, spec: dict[str, Json]) -> Plan:
        """Draw a Vega-Lite chart as a .png file. Its data is inline: { data: { values: rows } }."""
        if not path.lower().endswith(".png"):
            raise ItxError("BAD_REQUEST", "A chart's path ends in .png.")
        return self._writing(call, path, lambda: self.parsers.of(call.project).chart(path, spec))

    def _writing(self, call: Call, path: str, content: Callable[[], bytes]) -> Plan:
        def run() -> Outcome:
            self.files.write(call, path, content)
            return Outcome(void=True)

        return Plan(Effect.KEYED, run, alias_of=_WRITE)

    def _fetched_text(self, call: Call, url: str, query: TextQuery, how: ReadText) -> Plan:
        if not call.lexical.admits(self.fetch.name):
            raise ItxError(
                "FORBIDDEN", "This context has not been given fetch, so it reads no URL."
            )

        def page(response: EgressResponse) -> str:
            if not 200 <= response.status < 300:
                problem = f"{response.url} answered {response.status} {response.reason}".strip()
                raise ItxError("UPSTREAM", f"{problem}.", {"status": response.status})
            content_type = dict(response.headers).get("content-type")
            fetched = how.replace(content_type=content_type, url=response.url)
            text = self._text(call, response.url, response.body, fetched)
            return page_of_text(response.url, text, query, self.limits)

        request = EgressRequest("GET", url, max_bytes=self.parsers.limits.max_file_bytes)
        return replace(self.fetch.planned(call, request, page), alias_of=[self.fetch.name])

    def _content(self, file: StoredFile) -> bytes:
        self.parsers.limits.check_file(file.path, file.size)
        return file.content()

    def _text(self, call: Call, name: str, data: bytes, how: ReadText) -> bytes:
        return self.parsers.of(call.project).text(name, data, how).encode("utf-16-be")


def _grid(rows: list[dict[str, Json]] | list[list[Json]]) -> list[list[Json]]:
    """Objects get a header of every key that any of them has."""
    objects = [row for row in rows if isinstance(row, dict)]
    if not objects:
        return [list(row) for row in rows]
    header = list(dict.fromkeys(key for row in objects for key in row))
    if len(header) * len(objects) > _MAX_CELLS:
        raise ItxError(
            "TOO_LARGE",
            f"{len(objects):,} rows with {len(header):,} different keys are over the limit of "
            f"{_MAX_CELLS:,} cells.",
        )
    return [header, *([row.get(key) for key in header] for row in objects)]
