"""Taking in a message's files: storing each, and finding what its model is to be shown of it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from itx.agents.attachments import Attachments, Staged
from itx.agents.events import AttachedFile
from itx.agents.file_names import safe_name
from itx.models.model import MAX_IMAGE_BYTES, MAX_IMAGE_SIDE
from itx.parsers.parsers import Parsers, Picture
from itx.parsers.signatures import IMAGE
from itx.platform.clock import Clock
from itx.platform.errors import ItxError
from itx.platform.saved_text import ASSUMED, SavedText, saved_text
from itx.platform.settings import KB
from itx.platform.table import Put
from itx.platform.taint import Taint
from itx.streams.events import Event
from itx.streams.heads import Head, StreamId

MAX_MESSAGE_FILES = 20

_MAX_INLINE_BYTES = 100 * KB
_MAX_INLINE_ROWS = 2_000
"""A model cannot add up more than a few rows, so a longer table is left to its scripts."""
_INLINE_CHARS_A_MESSAGE = 200 * KB
_PREVIEW_SECONDS = 15
"""This is for all of a message's files, since API Gateway waits only 30 seconds."""
_TABLES = (".csv", ".tsv")
_NOT_TEXT = (
    *(".pdf", ".docx", ".pptx", ".xlsx", ".xls", ".ods", ".eml"),
    *(".png", ".jpg", ".jpeg", ".gif", ".webp"),
)
_NO_TIME = "There was no time to preview it. Try ctx.files.table, .text or .view."
_ASSUMED = (
    f"It {ASSUMED}, which may have garbled it. A script reads it with ctx.files.table or .text, "
    'and { encoding: "windows-1252" } or the right one.'
)


@dataclass(frozen=True)
class Incoming:
    key: str
    """A file is stored once for each key, however often it is received."""
    name: str
    size: int
    content: Callable[[], bytes]
    sender: str
    check: Callable[[], None] = lambda: None
    """This raises if `content` would, and fetches nothing."""


@dataclass(frozen=True)
class Arrivals:
    attachments: Attachments
    parsers: Parsers
    clock: Clock

    def check_size(self, name: str, size: int) -> None:
        self.parsers.limits.check_file(name, size)

    def receive(
        self,
        project: str,
        agent: str,
        files: Sequence[Incoming],
        head: Head,
        append: Callable[[list[AttachedFile], list[Put]], Event],
    ) -> Event:
        """Store all of a message's files or none. `append` writes their rows with the message."""
        new = [each for each in files if not self.attachments.added(head, each.key)]
        for each in new:
            each.check()
        self.attachments.check_room(head, len(new), sum(each.size for each in new))
        stream, until = StreamId.of_agent(project, agent), self.clock.monotonic() + _PREVIEW_SECONDS
        staged = [self._staged(stream, head, each, until) for each in files]
        return self.attachments.commit(
            stream, head, staged, lambda placed, rows: append(within_bound(placed), rows)
        )

    def store(self, stream: StreamId, head: Head, file: Incoming, until: float) -> AttachedFile:
        """`until` is the monotonic time after which a file gets no preview."""
        return self.attachments.add_all(stream, head, [self._staged(stream, head, file, until)])[0]

    def _staged(self, stream: StreamId, head: Head, file: Incoming, until: float) -> Staged:
        if first := self.attachments.added(head, file.key):
            return Staged(file.key, first)
        name = safe_name(file.name)
        self.check_size(name, file.size)
        self.attachments.check_room(head, 1, file.size)
        data = file.content()
        described, pictures = self._described(stream.project, name, data, until)
        taint = Taint.of("file", file.sender, self.clock.now())
        return self.attachments.stage(head, file.key, described, pictures, (data, taint))

    def _described(
        self, project: str, name: str, data: bytes, until: float
    ) -> tuple[AttachedFile, list[Picture]]:
        file = AttachedFile(name=name, size=len(data))
        if small := _small_text(name, data):
            text, note = small.text.replace("\r\n", "\n"), _ASSUMED if small.is_assumed else None
            return file.replace(text=text, is_whole=True, note=note), []
        if (seconds := until - self.clock.monotonic()) < 1:
            return file.replace(note=_NO_TIME), []
        limits = self.parsers.limits
        limits = limits.replace(max_parser_seconds=min(seconds, limits.max_parser_seconds))
        parsers = replace(self.parsers.of(project), limits=limits)
        try:
            if not IMAGE.match(data):
                return file.replace(text=parsers.preview(name, data)), []
            drawn = parsers.pictures(
                name, data, max_side=MAX_IMAGE_SIDE, max_bytes=MAX_IMAGE_BYTES, max_pages=1
            )
            return file.replace(pages=drawn.pages), drawn.pictures
        except ItxError as error:
            if error.code == "TIMEOUT" and seconds < self.parsers.limits.max_parser_seconds:
                return file.replace(note=_NO_TIME), []
            return file.replace(problem=error.message), []


def within_bound(files: Sequence[AttachedFile]) -> list[AttachedFile]:
    """Once a message has enough text inline, its later text files are only previewed."""
    room, bounded = _INLINE_CHARS_A_MESSAGE, []
    for file in files:
        fits = not file.is_whole or len(file.text or "") <= room
        bounded.append(file if fits else file.as_preview())
        room -= len(bounded[-1].text or "")
    return bounded


def _small_text(name: str, data: bytes) -> SavedText | None:
    if len(data) > _MAX_INLINE_BYTES or not (saved := plain_text(name, data)):
        return None
    is_table = name.lower().endswith(_TABLES)
    return None if is_table and len(saved.text.splitlines()) > _MAX_INLINE_ROWS else saved


def plain_text(name: str, data: bytes) -> SavedText | None:
    """An attached file's text, if it is text. Decoding needs no parser, so this is done here."""
    if name.lower().endswith(_NOT_TEXT) or IMAGE.match(data) or data.startswith(b"%PDF-"):
        return None
    try:
        saved = saved_text(data)
    except UnicodeError:
        return None
    return None if "\0" in saved.text else saved
