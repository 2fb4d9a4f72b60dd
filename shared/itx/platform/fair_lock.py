"""A lock at which projects take turns, however many threads each of them has waiting."""

import threading
from collections import deque
from contextvars import ContextVar

current_owner: ContextVar[str] = ContextVar("owner", default="")
"""Whom this thread works for, which is usually a project. Threads that never say share a turn."""


class FairLock:
    def __init__(self) -> None:
        self._guard = threading.Lock()
        self._is_held = False
        self._waiting: dict[str, deque[threading.Lock]] = {}

    def __enter__(self) -> None:
        with self._guard:
            if not self._is_held:
                self._is_held = True
                return
            owner, turn = current_owner.get(), threading.Lock()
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
        """Hand the lock to the owner that has waited longest, who then goes to the back."""
        with self._guard:
            if not self._waiting:
                self._is_held = False
                return
            owner = next(iter(self._waiting))
            turns = self._waiting.pop(owner)
            turns.popleft().release()
            if turns:
                self._waiting[owner] = turns

    def _withdraw(self, owner: str, turn: threading.Lock) -> bool:
        """False if it is too late, because the lock has been handed to this turn."""
        with self._guard:
            if turn not in self._waiting.get(owner, ()):
                return False
            self._waiting[owner].remove(turn)
            if not self._waiting[owner]:
                del self._waiting[owner]
            return True
