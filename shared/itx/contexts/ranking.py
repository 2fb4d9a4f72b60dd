"""Which calls best match some words."""

import heapq
import math
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import lru_cache

_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+|[^\W\dA-Za-z_]+")
_ENDING = re.compile(r"(?<=...)(ing|ed|es|e|s)$")
_FILLERS = frozenset(("a", "an", "and", "for", "from", "how", "i", "in", "of", "the", "to"))
_MAX_QUERY_CHARS = 1_000


class CallIndex:
    """The words of one capability's calls, so that a search looks only at those which match."""

    def __init__(self, calls: Iterable[tuple[str, str]]) -> None:
        """calls: the name and the summary of each."""
        self.size = 0
        self._weights: dict[str, dict[int, float]] = defaultdict(dict)
        for place, (name, summary) in enumerate(calls):
            self.size += 1
            in_name = _stems(name)
            for word in _stems(summary):
                self._weights[word][place] = 1
            for word in in_name:
                self._weights[word][place] = 1 + 2 / math.sqrt(len(in_name))

    def count(self, word: str) -> int:
        return len(self._weights.get(word, ()))

    def scores(self, rarities: dict[str, float]) -> Iterable[tuple[int, float]]:
        sums: dict[int, float] = defaultdict(float)
        counts: dict[int, int] = defaultdict(int)
        for word, rarity in rarities.items():
            for place, weight in self._weights.get(word, {}).items():
                sums[place] += rarity * weight
                counts[place] += 1
        crowding = math.log(20 + self.size)
        return ((place, total * counts[place] / crowding) for place, total in sums.items())


@lru_cache(256)
def index_of(calls: tuple[tuple[str, str], ...]) -> CallIndex:
    return CallIndex(calls)


def best_matches(indexes: Sequence[CallIndex], query: str, limit: int) -> list[tuple[int, int]]:
    """The calls that have any of the words, best first, as an index's number and a place in it.

    A rare word counts for more than a common one, and most in a short name. The calls of a large
    capability are marked down: among thousands, some match any words by chance.
    """
    total = sum(each.size for each in indexes)
    words = sorted(_stems(query[:_MAX_QUERY_CHARS]))
    counts = {word: sum(each.count(word) for each in indexes) for word in words}
    rarities = {word: math.log(1 + total / count) for word, count in counts.items() if count}
    scored = [
        (-score, number, place)
        for number, index in enumerate(indexes)
        for place, score in index.scores(rarities)
    ]
    return [(number, place) for _, number, place in heapq.nsmallest(limit, scored)]


def _stems(text: str) -> set[str]:
    words = {word.lower() for word in _WORD.findall(text)} - _FILLERS
    return {_ENDING.sub("", word) for word in words}
