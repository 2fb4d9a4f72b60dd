"""What was last parsed, so that a file or a snapshot is parsed once however often it is read."""

import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable
from typing import Generic, TypeVar
from weakref import WeakValueDictionary

from itx.platform.settings import MB

T = TypeVar("T")

_MAX_BYTES = 64 * MB
_MAX_ENTRIES = 32


class ParsedCache(Generic[T]):
    """The latest entry is kept whatever its size."""

    def __init__(self, size_of: Callable[[T], int]) -> None:
        self._size_of = size_of
        self._entries: OrderedDict[Hashable, tuple[T, int]] = OrderedDict()
        self._lock = threading.Lock()
        self._parsing: WeakValueDictionary[Hashable, threading.RLock] = WeakValueDictionary()

    def get(self, key: Hashable, parse: Callable[[], T]) -> T:
        with self._lock:
            parsing = self._parsing.setdefault(key, threading.RLock())
        # Callers that ask at once wait for the first.
        with parsing:
            with self._lock:
                if key in self._entries:
                    self._entries.move_to_end(key)
                    return self._entries[key][0]
            value = parse()
            with self._lock:
                self._entries[key] = value, self._size_of(value)
                while len(self._entries) > 1 and self._is_over():
                    self._entries.popitem(last=False)
            return value

    def _is_over(self) -> bool:
        size = sum(size for _, size in self._entries.values())
        return size > _MAX_BYTES or len(self._entries) > _MAX_ENTRIES
