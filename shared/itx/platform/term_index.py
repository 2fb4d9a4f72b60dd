"""An index from terms to the sort keys of another partition, searched from the greatest key."""

from collections import deque
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import TypeVar
from urllib.parse import quote

from itx.platform.table import Key, Put, Table

T = TypeVar("T")

_TERM_CHARS = 200
_MAX_TERMS_SEARCHED = 50
_PAGE = 100
# An encoded term holds none of these, and they sort before any character that it does hold.
_ANY_TERM, _SEPARATOR, _PAST_SEPARATOR = "!", "#", "$"


@dataclass(frozen=True)
class TermIndex:
    partition: str

    def rows(self, terms: Iterable[str], sort: str, most: int | None = None) -> list[Put]:
        """With more than `most` terms, the key is instead a candidate in every prefix search."""
        encoded = sorted({_encoded(term) for term in terms if term})
        if most is not None and len(encoded) > most:
            encoded = [_ANY_TERM]
        return [Put(Key(self.partition, term + _SEPARATOR + sort), "{}") for term in encoded]


@dataclass(frozen=True)
class AnyOf:
    """The keys that have one of the terms, or a term that starts with one of the prefixes."""

    index: TermIndex
    terms: Collection[str] = ()
    prefixes: Collection[str] = ()


def search(
    table: Table, conditions: Sequence[AnyOf], after: str | None, before: str | None
) -> Iterator[tuple[str, bool]] | None:
    """Each key that is looked at, descending, and whether it may meet all the conditions.

    None means that no condition narrows the search, so the caller must scan.
    """
    unions = [
        [_Postings(table, each.index.partition, term, after) for term in terms]
        for each in conditions
        if (terms := _terms_of(table, each)) is not None
    ]
    return _intersection(unions, before) if unions else None


def batches(items: Iterator[T], size: int) -> Iterator[list[T]]:
    while batch := list(islice(items, size)):
        yield batch


def _encoded(term: str) -> str:
    """Long terms that start alike become one, which only adds candidates."""
    return quote(term[:_TERM_CHARS], errors="replace")[:_TERM_CHARS]


def _terms_of(table: Table, condition: AnyOf) -> set[str] | None:
    """Find the terms under each prefix by skipping from one to the next. None if too many."""
    terms = {_encoded(term) for term in condition.terms}
    for prefix in map(_encoded, condition.prefixes):
        terms.add(_ANY_TERM)
        after = None
        while rows := list(
            table.query(condition.index.partition, prefix=prefix, after=after, limit=1)
        ):
            term = rows[0].key.sort.partition(_SEPARATOR)[0]
            terms.add(term)
            if len(terms) > _MAX_TERMS_SEARCHED:
                return None
            after = term + _PAST_SEPARATOR
    return terms


class _Postings:
    """One term's keys. Each bound that is asked for must be no greater than the one before."""

    def __init__(self, table: Table, partition: str, term: str, after: str | None) -> None:
        self._table, self._partition = table, partition
        self._prefix = term + _SEPARATOR
        self._after = after and self._prefix + after
        self._page: deque[str] = deque()
        self._has_more = True

    def greatest_before(self, bound: str | None) -> str | None:
        while self._page and bound is not None and self._page[0] >= bound:
            self._page.popleft()
        if not self._page and self._has_more:
            rows = self._table.query(
                self._partition,
                prefix=self._prefix,
                after=self._after,
                before=None if bound is None else self._prefix + bound,
                limit=_PAGE,
                descending=True,
            )
            self._page.extend(row.key.sort.removeprefix(self._prefix) for row in rows)
            self._has_more = len(self._page) == _PAGE
        return self._page[0] if self._page else None


def _intersection(unions: list[list[_Postings]], bound: str | None) -> Iterator[tuple[str, bool]]:
    """Each condition skips to where the others are, so the rarest one sets the cost."""

    def greatest(union: list[_Postings], below: str | None) -> str | None:
        return max(filter(None, (each.greatest_before(below) for each in union)), default=None)

    while True:
        candidate = None
        for union in unions:
            candidate = greatest(union, bound if candidate is None else candidate + "\0")
            if candidate is None:
                return
        assert candidate is not None
        yield candidate, all(greatest(union, candidate + "\0") == candidate for union in unions)
        bound = candidate
