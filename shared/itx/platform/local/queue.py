"""A FIFO queue in memory. Wake-ups need no durability: a restarted server wakes every timer."""

import math
import threading
import time
from collections import deque
from dataclasses import dataclass

from itx.platform.clock import Clock
from itx.platform.ids import new_id
from itx.platform.queue import Message


@dataclass(slots=True)
class _InFlight:
    group: str
    visible_at: float


class MemoryQueue:
    """A group that has messages is either ready or has its first one in flight."""

    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._changed = threading.Condition()
        self._bodies: dict[str, deque[str]] = {}
        self._ready: deque[str] = deque()
        self._flights: dict[str, _InFlight] = {}

    def send(self, group: str, body: str) -> None:
        with self._changed:
            if group not in self._bodies:
                self._bodies[group] = deque()
                self._make_ready(group)
            self._bodies[group].append(body)

    def receive(self, wait_seconds: float, visibility_seconds: float) -> Message | None:
        # Visibility follows the backend's clock; how long a thread blocks is always real time.
        deadline = time.monotonic() + wait_seconds
        with self._changed:
            while True:
                next_expiry = self._requeue_expired()
                if self._ready:
                    return self._hand_out(self._ready.popleft(), visibility_seconds)
                remaining = deadline - time.monotonic()
                if remaining <= 0:
                    return None
                self._changed.wait(min(remaining, next_expiry))

    def extend(self, receipt: str, visibility_seconds: float) -> None:
        with self._changed:
            if flight := self._flights.get(receipt):
                flight.visible_at = self._clock.monotonic() + visibility_seconds
                self._changed.notify()

    def delete(self, receipt: str) -> None:
        with self._changed:
            if flight := self._flights.pop(receipt, None):
                self._bodies[flight.group].popleft()
                if self._bodies[flight.group]:
                    self._make_ready(flight.group)
                else:
                    del self._bodies[flight.group]

    def _make_ready(self, group: str) -> None:
        self._ready.append(group)
        self._changed.notify()

    def _hand_out(self, group: str, visibility_seconds: float) -> Message:
        receipt = new_id("rcpt")
        self._flights[receipt] = _InFlight(group, self._clock.monotonic() + visibility_seconds)
        # Another receiver may be asleep past the moment at which this message would come back.
        self._changed.notify()
        return Message(group, self._bodies[group][0], receipt)

    def _requeue_expired(self) -> float:
        """Returns the seconds until the next message in flight becomes visible."""
        now = self._clock.monotonic()
        for receipt, flight in list(self._flights.items()):
            if flight.visible_at <= now:
                del self._flights[receipt]
                self._make_ready(flight.group)
        return min((flight.visible_at - now for flight in self._flights.values()), default=math.inf)
