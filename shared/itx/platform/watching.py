"""How a reader learns that what it read has changed, from a table that sees every write."""

import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from itx.platform.table import Key

Subject = Key | str
"""One row, or a whole partition."""


class Watch:
    def __init__(self, on_change: Callable[[], None]) -> None:
        self.on_change = on_change
        self.subjects: set[Subject] = set()
        self.kept_by: Watches | None = None
        """None while no table has promised to report changes. DynamoDB never does."""


_current: ContextVar[Watch | None] = ContextVar("watch", default=None)


@contextmanager
def watching(on_change: Callable[[], None]) -> Iterator[Watch]:
    """Watch whatever this thread reads inside."""
    watch = Watch(on_change)
    token = _current.set(watch)
    try:
        yield watch
    finally:
        _current.reset(token)
        if watch.kept_by:
            watch.kept_by.remove(watch)


class Watches:
    """A table's side. It notes a read before making it, so that no write can fall between."""

    def __init__(self) -> None:
        self._by_subject: dict[Subject, set[Watch]] = {}
        self._lock = threading.Lock()

    def note_read(self, subjects: Iterable[Subject]) -> None:
        if watch := _current.get():
            with self._lock:
                watch.kept_by = self
                for subject in subjects:
                    watch.subjects.add(subject)
                    self._by_subject.setdefault(subject, set()).add(watch)

    def note_written(self, keys: Iterable[Key]) -> None:
        with self._lock:
            subjects = (subject for key in keys for subject in (key, key.partition))
            found = {watch for each in subjects for watch in self._by_subject.get(each, ())}
        for watch in found:
            watch.on_change()

    def remove(self, watch: Watch) -> None:
        with self._lock:
            for subject in watch.subjects:
                self._by_subject[subject].remove(watch)
                if not self._by_subject[subject]:
                    del self._by_subject[subject]
