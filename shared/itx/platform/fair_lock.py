"""A lock at which projects take turns, however many threads each of them has waiting."""

import threading
from collections import deque
from contextvars import ContextVar

current_owner: ContextVar[str] = ContextVar("owner", default="")
"""Whom this thread works for, which is usually a project. Threads that never say share a turn."""


class FairLock:
    def __init__(self) -> None:
        self._guard = threading.Lock()
        self._holder: str | None = None
        self._waiting: dict[str, deque[threading.Lock]] = {}

    def __enter__(self) -> None:
        owner = current_owner.get()
        with self._guard:
            if self._holder is None:
                self._holder = owner
                return
            turn = threading.Lock()
            turn.acquire()
            self._waiting.setdefault(owner, deque()).append(turn)
        try:
            turn.acquire()
        except BaseException:
            # A signal can end the main thread's wait, and nobody would pass its turn on.
            if not self._withdraw(owner, turn):
                self.__exit__()
            raise

    def __exit__(self, *_: object) -> None:
        """The holder's owner goes to the back, behind those who came while it held the lock."""
        with self._guard:
            if self._holder in self._waiting:
                self._waiting[self._holder] = self._waiting.pop(self._holder)
            self._holder = next(iter(self._waiting), None)
            if self._holder is not None:
                turns = self._waiting[self._holder]
                turns.popleft().release()
                if not turns:
                    del self._waiting[self._holder]

    def _withdraw(self, owner: str, turn: threading.Lock) -> bool:
        """False if it is too late, because the lock has been handed to this turn."""
        with self._guard:
            if turn not in self._waiting.get(owner, ()):
                return False
            self._waiting[owner].remove(turn)
            if not self._waiting[owner]:
                del self._waiting[owner]
            return True
