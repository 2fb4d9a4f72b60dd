"""A note, and the one row that sums up a place's notes for the prompt."""

import unicodedata
from typing import Annotated

from pydantic import AfterValidator, PositiveInt

from itx.contexts.turns import Speakers
from itx.platform.actors import Actor, PersonRef
from itx.platform.ids import digest
from itx.platform.records import Record
from itx.platform.settings import Settings
from itx.platform.table import Key
from itx.platform.taint import Taint

PROJECT = "project"
"""The place of the notes that people have shared."""
MAX_NOTE_CHARS = 1_000
NOBODY = ""
"""The author of a note that more than one person may have influenced."""
OPERATORS = "*"
"""The author of a note that an operator has shared. It counts as instructions, not as speech."""

_JOINERS = "\u200c\u200d"
_SELECTORS = range(0xE0100, 0xE01F0)


class MemoryLimits(Settings):
    max_place_notes: PositiveInt = 20_000
    max_notes: PositiveInt = 1_000_000


def _is_visible(character: str) -> bool:
    is_control = unicodedata.category(character) in ("Cc", "Cf", "Cs")
    return character in f"\n\t{_JOINERS}" or not (is_control or ord(character) in _SELECTORS)


def _as_seen(text: str) -> str:
    """A person confirms what they can see, so characters that only a model reads are dropped."""
    if len(text) > MAX_NOTE_CHARS:
        raise ValueError(f"a note is limited to {MAX_NOTE_CHARS:,} characters, so split this one")
    if seen := "".join(filter(_is_visible, text)).strip():
        return seen
    raise ValueError("a note cannot be empty")


NoteText = Annotated[str, AfterValidator(_as_seen)]


class Note(Record):
    id: str
    place: str
    text: str
    by: Actor
    person: PersonRef | None = None
    author: str = NOBODY
    """The account of the one person whose words it holds."""
    at: str
    agent: str | None = None
    taint: Taint | None = None
    confirmed_by: Actor | None = None
    shared_by: Actor | None = None
    order: int = 0
    """When it last changed, in microseconds."""

    @property
    def version(self) -> str:
        return digest(self.id, self.text)[:12]

    @property
    def who(self) -> str:
        return self.person.id if self.person else self.by


class Overview(Record):
    """Every change to a place's notes rewrites this, so a turn reads one row of bounded size."""

    latest: list[Note] = []
    """The newest that are not tainted, newest first."""
    authors: dict[str, int] = {}
    """How many notes each author has here."""
    order: int = 0

    @property
    def count(self) -> int:
        return sum(self.authors.values())

    @property
    def speakers(self) -> Speakers:
        authors = [each for each in self.authors if each != OPERATORS]
        has_others = len(authors) > 1 or NOBODY in authors
        return Speakers(first=next(filter(None, authors), None), has_others=has_others)


def notes_partition(project: str) -> str:
    return f"notes#{project}"


def overview_key(project: str, place: str) -> Key:
    return Key(f"note-overview#{project}#{place}", "overview")
