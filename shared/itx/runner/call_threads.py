"""The threads on which one attempt makes its calls."""

import threading
from collections.abc import Callable
from concurrent.futures import Future
from queue import SimpleQueue
from typing import Any, TypeVar

T = TypeVar("T")


class CallThreads:
    """A thread is used again, since starting one costs more than most calls do.

    They are daemons, which an executor's are not, so a call that hangs cannot keep the process
    alive.
    """

    def __init__(self) -> None:
        self._calls: SimpleQueue[tuple[Callable[[], Any], Future[Any]] | None] = SimpleQueue()
        self._lock = threading.Lock()
        self._idle = 0
        self._is_closed = False

    def start(self, call: Callable[[], T]) -> Future[T]:
        future: Future[T] = Future()
        with self._lock:
            if self._idle:
                self._idle -= 1
            else:
                threading.Thread(target=self._serve, name="call", daemon=True).start()
            self._calls.put((call, future))
        return future

    def close(self) -> None:
        """End the idle threads now, and each of the others when its call ends."""
        with self._lock:
            self._is_closed = True
            for _ in range(self._idle):
                self._calls.put(None)
            self._idle = 0

    def _serve(self) -> None:
        while self._make_next():
            pass

    def _make_next(self) -> bool:
        if (taken := self._calls.get()) is None:
            return False
        call, future = taken
        try:
            result = call()
        except BaseException as error:
            future.set_exception(error)
            return False
        # It counts as idle first, or the call that this result leads to would start a new thread.
        with self._lock:
            stays = not self._is_closed
            self._idle += stays
        future.set_result(result)
        return stays
