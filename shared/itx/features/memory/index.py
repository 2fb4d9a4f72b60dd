"""Finding a project's notes by place and by word, newest first.

Each version of a note has its own index rows, which are written before that version and deleted
after it. A crash can therefore leave a stale row, so every match is checked against the note. Words
are hashed, so a stale row holds no text.
"""

import math
from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from itertools import combinations, islice

from itx.features.memory.records import Note, notes_partition
from itx.platform.ids import digest
from itx.platform.rider import preparing
from itx.platform.store import Store
from itx.platform.table import MAX_ACTIONS, Delete, Key, Put
from itx.platform.term_index import AnyOf, TermIndex, batches, search
from itx.platform.words import stem, terms_in, words_in

_ANYWHERE = "anywhere"
_BATCH = 25
_MAX_QUERY_WORDS = 24
_CANDIDATES_A_WORD = 20
_MAX_PAIRED_WORDS = 6


def position(note: Note) -> str:
    return f"{note.order:017d}.{note.id}"


@dataclass(frozen=True)
class NoteIndex:
    store: Store
    project: str

    @preparing()
    def add(self, note: Note) -> None:
        for batch in batches(iter(self._rows(note)), MAX_ACTIONS):
            self.store.write(*batch)

    def remove(self, note: Note) -> None:
        for batch in batches(iter(self._rows(note)), MAX_ACTIONS):
            self.store.write(*(Delete(row.key) for row in batch))

    def newest(
        self,
        places: Collection[str] | None,
        *,
        confirmed: bool | None = None,
        words: Collection[str] = (),
        before: str | None = None,
    ) -> Iterator[Note]:
        """The notes that have all of `words`. With None for `places`, search the whole project."""
        notes = self._notes(self._positions(places, confirmed, words, before), places)
        return (note for note in notes if confirmed in (None, note.taint is None))

    def best(self, places: Collection[str], query: str, limit: int) -> list[Note]:
        """The notes that have any of the words. More words rank higher, and so do rarer ones."""
        words = sorted(words_in(query), key=len, reverse=True)[:_MAX_QUERY_WORDS]
        stems = dict.fromkeys(map(stem, words))
        terms, most = {*words, *stems}, max(limit, _CANDIDATES_A_WORD)

        def newest_with(wanted: Collection[str]) -> list[str]:
            return list(islice(self._positions(places, None, wanted), most))

        alone = {term: newest_with([term]) for term in terms}
        # An old note whose words are all common is found only by several of them together. The
        # query may also have words that the note lacks, so each pair is tried as well.
        common = [term for term in stems if len(alone[term]) == most]
        groups = (words, stems, common, *combinations(common[:_MAX_PAIRED_WORDS], 2))
        together = {frozenset(each) for each in groups if len(each) > 1}
        found = {it for each in (*alone.values(), *map(newest_with, together)) for it in each}
        notes = list(self._notes(iter(sorted(found, reverse=True)), places))
        matched = {note.id: terms & terms_in(note.text) for note in notes}
        counts = Counter(term for each in matched.values() for term in each)

        def score(note: Note) -> float:
            return math.fsum(math.log(1 + len(notes) / counts[term]) for term in matched[note.id])

        return sorted(notes, key=score, reverse=True)[:limit]

    @property
    def _index(self) -> TermIndex:
        return TermIndex(f"note-index#{self.project}")

    def _rows(self, note: Note) -> list[Put]:
        standings = (_standing(each, note.taint is None) for each in (note.place, _ANYWHERE))
        return self._index.rows([*standings, *map(_hashed, terms_in(note.text))], position(note))

    def _positions(
        self,
        places: Collection[str] | None,
        confirmed: bool | None,
        words: Collection[str],
        before: str | None = None,
    ) -> Iterator[str]:
        standings = [
            _standing(place, each)
            for place in ([_ANYWHERE] if places is None else places)
            for each in ((True, False) if confirmed is None else (confirmed,))
        ]
        conditions = [AnyOf(self._index, [_hashed(word)]) for word in words]
        looked_at = search(
            self.store.table, [*conditions, AnyOf(self._index, standings)], None, before
        )
        return (each for each, fits in looked_at or () if fits)

    def _notes(self, positions: Iterator[str], places: Collection[str] | None) -> Iterator[Note]:
        """A change that lost a race may have left its rows at the position of the one that won."""
        for batch in batches(positions, _BATCH):
            ids = dict.fromkeys(each.partition(".")[2] for each in batch)
            keys = [Key(notes_partition(self.project), each) for each in ids]
            notes = (row.value for row in self.store.get_many(keys, Note))
            found = {position(it): it for it in notes if places is None or it.place in places}
            yield from (found[each] for each in batch if each in found)


def _standing(place: str, confirmed: bool) -> str:
    return f"{'confirmed' if confirmed else 'unconfirmed'}.{place}"


def _hashed(word: str) -> str:
    return digest(word)[:16]
