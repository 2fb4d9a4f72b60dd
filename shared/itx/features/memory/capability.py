"""`ctx.memory`: the notes of the place where a script's thread lives."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import islice
from typing import Annotated

from pydantic import Field

from itx.agents.home import Home
from itx.capabilities.builtin import Builtin
from itx.capabilities.whole_lists import all_items
from itx.contexts.arguments import Arguments
from itx.contexts.calls import Call, Effect, Plan
from itx.contexts.contexts import Context
from itx.contexts.methods import method
from itx.contexts.reach import WITHIN
from itx.contexts.scope import Scope
from itx.features.memory.index import position
from itx.features.memory.places import Places
from itx.features.memory.records import MAX_NOTE_CHARS, NOBODY, PROJECT, Note, NoteText
from itx.features.memory.store import Notes, no_such_note
from itx.platform.actors import AGENT, Actor
from itx.platform.clock import iso_time
from itx.platform.errors import ItxError
from itx.platform.ids import digest
from itx.platform.jsontext import Json
from itx.platform.outcomes import Outcome
from itx.platform.records import Record

NoteId = Annotated[str, Field(min_length=1, max_length=100)]

_UNCONFIRMED = (
    "This thread has read untrusted text, so the note stays out of later prompts until a person "
    "confirms it, with `!memory` in a chat or on the console's Memory page. Tell them."
)


class Wording(Arguments):
    text: NoteText


class Matches(Arguments):
    limit: int = Field(10, ge=1, le=100)


class Page(Arguments):
    after: NoteId | None = Field(None, description="The last id of the page before.")
    limit: int | None = Field(None, ge=1, le=1_000_000)


class Recalled(Record):
    id: str
    text: str
    by: str
    at: str
    agent: str | None
    confirmed: bool
    shared: bool

    @classmethod
    def of(cls, note: Note) -> "Recalled":
        shared = note.place == PROJECT
        return cls(
            id=note.id,
            text=note.text,
            by=note.who,
            at=note.at,
            agent=None if shared else note.agent,  # That thread may be private.
            confirmed=note.taint is None,
            shared=shared,
        )


class Saved(Recalled):
    notice: str | None = Field(None, exclude_if=lambda notice: notice is None)

    @classmethod
    def of(cls, note: Note) -> "Saved":
        return cls(**dict(Recalled.of(note)), notice=_UNCONFIRMED if note.taint else None)


@dataclass(eq=False)
class Memory(Builtin):
    name = "memory"
    reach = WITHIN
    yields_name = True

    notes: Notes
    places: Places

    def offered(self, scope: Scope) -> bool:
        return scope.agent is not None

    @method(Effect.KEYED)
    def save(self, call: Call, note: Wording) -> Saved:
        """Keep a note of up to 1,000 characters for the later threads of this place."""
        new = self._written(call, f"note_{digest(call.project, call.id)[:16]}", note.text)
        call.once(partial(self.notes.add, call.project, new))
        return Saved.of(new)

    @method(Effect.READ)
    def search(
        self,
        call: Call,
        words: Annotated[str, Field(max_length=MAX_NOTE_CHARS)],
        options: Matches | None = None,
    ) -> list[Recalled]:
        """The notes that have any of these words, best first."""
        places, limit = self.places.readable(self._home(call)), (options or Matches()).limit
        return list(_taken_in(call, self.notes.index(call.project).best(places, words, limit)))

    @method(Effect.READ, path="list")
    def list_notes(self, call: Call, page: Page | None = None) -> list[Recalled]:
        """All the notes, newest first. `page` gives a part."""
        places, page = self.places.readable(self._home(call)), page or Page()
        last = self.notes.get(call.project, page.after) if page.after else None
        if page.after and not (last and last.place in places):
            raise no_such_note(page.after)
        before = position(last) if last else None
        notes = self.notes.index(call.project).newest(places, before=before)
        advice = "Search, or read it in pages: ctx.memory.list({ limit: 100, after: lastId })."
        found = _taken_in(call, islice(notes, page.limit))
        return all_items(found, self.notes.backend.limits, advice)

    @method(None, signature="(id: string, note: { text: string }): Promise<{ id: string }>")
    def correct(self, call: Call, id: NoteId, note: Wording) -> Plan:
        """Replace a note's text."""
        new = self._written(call, id, note.text)
        return self._replacing(call, id, new, Saved.of(new).to_json)

    @method(None, path="forget", signature="(id: string): Promise<void>")
    def forget_note(self, call: Call, id: NoteId) -> Plan:
        """Delete a note."""
        return self._replacing(call, id, None, lambda: Outcome(void=True))

    def forget(self, context: Context) -> None:
        if context.agent:
            self.notes.forget_place(context.project, f"agent:{context.agent}")

    def _replacing(
        self, call: Call, id: str, new: Note | None, result: Callable[[], Json | Outcome]
    ) -> Plan:
        """Untrusted text must not erase what people rely on, such as "ask the DBA first"."""
        home, planned = self._home(call), self.notes.get(call.project, id)
        may_be_steered = bool(call.taint and call.guarded and call.scope.guard)
        is_trusted = planned and planned.place == home.place and planned.taint is None
        pinned = {"The note": planned.text} if planned and is_trusted and may_be_steered else {}

        def replace(old: Note) -> Note | None:
            if old.place not in self.places.readable(home):
                raise no_such_note(id)
            if old.place == PROJECT:
                raise ItxError("FORBIDDEN", "Only a person can change a note that is shared.")
            if may_be_steered and old.taint is None and old != planned:
                raise ItxError("CONFLICT", "That note has just changed. Read it again.")
            return new

        def run() -> Json | Outcome:
            call.once(partial(self.notes.change, call.project, id, replace))
            return result()

        return Plan(Effect.KEYED, run, guarded=bool(pinned), pinned=pinned)

    def _home(self, call: Call) -> Home:
        if call.scope.root_agent is None:
            raise ItxError("BAD_REQUEST", "ctx.memory works only in an agent's thread.")
        return self.places.home(call.project, call.scope.root_agent)

    def _written(self, call: Call, id: str, text: str) -> Note:
        person, turn = call.person, call.turn
        by = person.actor if person else next(reversed(turn.senders), call.actor)
        return Note(
            id=id,
            place=self._home(call).place,
            text=text,
            by=Actor(AGENT) if by.kind == AGENT else by,  # A private thread's name is private.
            person=person,
            author=person.account if person and not turn.others_spoke else NOBODY,
            at=iso_time(call.issued_at),
            agent=call.scope.root_agent,
            taint=call.taint,
        )


def _taken_in(call: Call, notes: Iterable[Note]) -> Iterator[Recalled]:
    for note in notes:
        call.take_in(note.taint)
        yield Recalled.of(note)
