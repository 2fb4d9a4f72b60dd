"""A clock that moves only when a test, or the code's own sleeping, moves it."""

import threading
import time


class ManualClock:
    def __init__(self, start=1_800_000_000.0):
        self._now = start
        self._offset = start - 1_000  # So that code which mixes the two readings fails.
        self._lock = threading.Lock()

    def now(self):
        return self._now

    def monotonic(self):
        return self.now() - self._offset

    def step(self, seconds):
        """Set the time of day forward or back, though no time passes."""
        with self._lock:
            self._now += seconds
            self._offset += seconds

    def advance(self, seconds):
        with self._lock:
            self._now += seconds

    def sleep(self, seconds):
        self.advance(seconds)
        time.sleep(0)
