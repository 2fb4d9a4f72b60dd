"""A place's notes, for the people of its channel."""

from dataclasses import dataclass
from itertools import chain, islice

from itx.agents.notebook import Remembered
from itx.features.memory.places import Places
from itx.features.memory.records import PROJECT, Note
from itx.features.memory.store import Notes, confirmed, no_such_note
from itx.platform.actors import Actor, PersonRef
from itx.platform.clock import iso_time
from itx.platform.ids import new_id
from itx.streams.audit import AuditEntry


@dataclass(frozen=True)
class ChannelNotebook:
    notes: Notes
    places: Places

    def remembered(
        self, project: str, agent: str, words: str, *, for_outsider: bool, limit: int
    ) -> list[Remembered]:
        home, index = self.places.home(project, agent), self.notes.index(project)
        places = [home.place] if for_outsider else self.places.readable(home)
        newest = chain.from_iterable(index.newest(places, confirmed=it) for it in (False, True))
        return [
            Remembered(
                id=note.id,
                version=note.version,
                text=note.text,
                by=note.person.name if note.person else note.by,
                at=note.at,
                confirmed=note.taint is None,
                shared=note.place == PROJECT,
            )
            for note in (index.best(places, words, limit) if words else islice(newest, limit))
        ]

    def confirm_in(
        self, project: str, agent: str, id: str, version: str, by: Actor, person: PersonRef | None
    ) -> None:
        place, backend = self.places.home(project, agent).place, self.notes.backend

        def confirm(note: Note) -> Note:
            if note.place != place:
                raise no_such_note(id)
            return confirmed(note, version, by)

        self.notes.change(project, id, confirm)
        entry = AuditEntry(
            id=new_id("aud"),
            at=iso_time(backend.clock.now()),
            actor=by,
            person=person,
            action="memory.confirm",
            subject=id,
            agent=agent,
        )
        backend.store.write(*entry.rows(project))
