"""Long polls wait in places of their own, so that they do not hold up other requests."""

import threading
import time
from collections import Counter
from collections.abc import Callable

from itx.platform.errors import ItxError

_PLACES = 1024
# Each check for news takes the GIL, so one owner's polls share this many checks a second.
_LOOKS_A_SECOND = 500


class Places:
    """An owner may hold only as many places as it leaves free, so the next owner finds some."""

    def __init__(self, total: int = _PLACES) -> None:
        self._total = total
        self._held: Counter[str] = Counter()
        self._lock = threading.Lock()

    def take(self, owner: str) -> bool:
        with self._lock:
            if self._held[owner] >= self._total - self._held.total():
                return False
            self._held[owner] += 1
            return True

    def give_back(self, owner: str) -> None:
        with self._lock:
            self._held -= {owner: 1}

    def held_by(self, owner: str) -> int:
        return self._held[owner]


class LongPoll:
    """The Waiter of one request. `stand_aside` lets another of the owner's requests start."""

    def __init__(
        self, places: Places, owner: str, stand_aside: Callable[[], object], *, may_refuse: bool
    ) -> None:
        self._places, self._owner = places, owner
        self._stand_aside = stand_aside
        self._may_refuse = may_refuse
        self._has_place = False
        self._ended = threading.Event()
        self._changed = threading.Event()
        self.was_refused = False

    def end(self) -> None:
        self._ended.set()
        self._changed.set()

    def note_change(self) -> None:
        self._changed.set()

    def await_change(self, at_most: float) -> bool:
        until = time.monotonic() + at_most
        if not self.pause(0, at_most):
            return False
        self._changed.wait(until - time.monotonic())
        self._changed.clear()
        return not self._ended.is_set()

    def pause(self, seconds: float, at_most: float) -> bool:
        if self._ended.is_set():
            return False
        if not self._has_place and self._places.take(self._owner):
            self._has_place = True
            self._stand_aside()
        # A request that may have written something cannot be refused, so it waits with no place.
        if not self._has_place and self._may_refuse:
            self.was_refused = True
            held = self._places.held_by(self._owner)
            raise ItxError(
                "RATE_LIMITED",
                f"This project has {held} requests waiting, which is its share. Try again soon.",
            )
        crowding = self._places.held_by(self._owner) / _LOOKS_A_SECOND
        return not self._ended.wait(min(max(seconds, crowding), at_most))

    def close(self) -> None:
        if self._has_place:
            self._places.give_back(self._owner)
