"""Changing notes, each together with the overviews of the places that it leaves and enters."""

import sys
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import islice

from itx.features.memory.index import NoteIndex, position
from itx.features.memory.records import (
    MemoryLimits,
    Note,
    Overview,
    notes_partition,
    overview_key,
)
from itx.platform.actors import Actor, PersonRef
from itx.platform.backend import Backend
from itx.platform.errors import ItxError, unless_gone
from itx.platform.quota import Quota
from itx.platform.store import put, retry_on_conflict, unchanged
from itx.platform.table import Action, ConditionFailed, Delete, Key, Put

IN_PROMPT = 20
_ADVICE = "Forget some that are out of date."


def no_such_note(note_id: str) -> ItxError:
    return ItxError("NOT_FOUND", f"There is no note {note_id[:100]}.")


def check_version(note: Note, version: str | None) -> None:
    if version not in (None, note.version):
        raise ItxError("CONFLICT", "That note has changed since it was shown. Read it again.")


def confirmed(note: Note, version: str, by: Actor) -> Note:
    check_version(note, version)
    return note.replace(taint=None, confirmed_by=by) if note.taint else note


@dataclass(frozen=True)
class Notes:
    backend: Backend
    limits: MemoryLimits

    def index(self, project: str) -> NoteIndex:
        return NoteIndex(self.backend.store, project)

    def get(self, project: str, note_id: str) -> Note | None:
        return self.backend.store.read(Key(notes_partition(project), note_id), Note)

    def add(self, project: str, note: Note, receipt: Put | None = None) -> None:
        """A note that has this id already is left as it is."""
        Quota(self.backend, notes_partition(project)).admit_row(
            "The project", "notes", "max_notes", _ADVICE, self.limits
        )
        self._write(project, note.id, lambda old: old or note, receipt)

    def change(
        self,
        project: str,
        note_id: str,
        change: Callable[[Note], Note | None],
        receipt: Put | None = None,
    ) -> None:
        """`change` gives None to delete the note. It runs again if another writer came first."""

        def of_existing(old: Note | None) -> Note | None:
            if old is None:
                raise no_such_note(note_id)
            return change(old)

        self._write(project, note_id, of_existing, receipt)

    def forget_place(self, project: str, place: str) -> None:
        for note in self.index(project).newest([place]):
            with unless_gone():
                self.change(project, note.id, lambda now: None if now.place == place else now)

    def forget_person(self, project: str, person: PersonRef) -> None:
        self.forget_place(project, f"direct:{person.account}")

    def hand_over(self, project: str, former: PersonRef, heir: PersonRef) -> None:
        """The heir's place may go over its limit, since no note must be lost."""
        source, target = f"direct:{former.account}", f"direct:{heir.account}"

        def moved(note: Note) -> Note:
            author = heir.account if note.author == former.account else note.author
            return note.replace(place=target, author=author) if note.place == source else note

        no_limit = self.limits.model_copy(update={"max_place_notes": sys.maxsize})
        # Each becomes the newest of its new place, so the oldest goes first.
        for note in reversed(list(self.index(project).newest([source]))):
            with unless_gone():
                replace(self, limits=no_limit).change(project, note.id, moved)

    def _write(
        self,
        project: str,
        note_id: str,
        change: Callable[[Note | None], Note | None],
        receipt: Put | None,
    ) -> None:
        store, index = self.backend.store, self.index(project)
        key, also = Key(notes_partition(project), note_id), [receipt] if receipt else []
        indexed: Note | None = None
        for _ in retry_on_conflict("the notes of this place"):
            stored = store.get(key, Note)
            old = stored.value if stored else None
            new = change(old)
            if new == old:
                return
            if new and not (indexed and _follows(indexed, old, new)):
                indexed = self._indexed(project, old, new)
            new = new and indexed
            row = put(key, new, unchanged(stored)) if new else Delete(key, unchanged(stored))
            places = {each.place for each in (old, new) if each}
            try:
                store.write(row, *(self._overview(project, it, old, new) for it in places), *also)
            except ConditionFailed as failure:
                if receipt and receipt.key in failure.keys:
                    raise
                continue
            if old:
                index.remove(old)
            return

    def _indexed(self, project: str, old: Note | None, new: Note) -> Note:
        """Make the note the newest of its place, write its index rows and return it."""
        overview = self.backend.store.read(overview_key(project, new.place), Overview) or Overview()
        self._check_room(overview, old, new)
        after = max(overview.order, old.order if old else 0)
        note = new.replace(order=max(int(self.backend.clock.now() * 1e6), after + 1))
        self.index(project).add(note)
        return note

    def _check_room(self, overview: Overview, old: Note | None, new: Note) -> None:
        if old is None or old.place != new.place:
            count = overview.count + 1
            self.limits.check_count("This place", count, "notes", "max_place_notes", _ADVICE)

    def _overview(self, project: str, place: str, old: Note | None, new: Note | None) -> Action:
        key = overview_key(project, place)
        stored = self.backend.store.get(key, Overview)
        overview = stored.value if stored else Overview()
        latest, authors, order = overview.latest, Counter(overview.authors), overview.order
        if old and old.place == place:
            authors[old.author] -= 1
            if old in latest:
                trusted = self.index(project).newest([place], confirmed=True)
                latest = list(islice((it for it in trusted if it.id != old.id), IN_PROMPT))
        if new and new.place == place:
            self._check_room(overview, old, new)
            authors[new.author] += 1
            latest, order = latest if new.taint else [new, *latest], max(order, new.order)
        if not +authors:
            return Delete(key, unchanged(stored))
        latest = sorted(latest, key=position, reverse=True)[:IN_PROMPT]
        return put(key, Overview(latest=latest, authors=+authors, order=order), unchanged(stored))


def _follows(indexed: Note, old: Note | None, new: Note) -> bool:
    """Whether the rows that an earlier try put in the index serve this one too."""
    return indexed == new.replace(order=indexed.order) and (not old or old.order < indexed.order)
