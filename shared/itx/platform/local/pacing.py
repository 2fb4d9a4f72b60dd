"""Spreads out one project's burst of work, so that the others get their share of the interpreter.

Python shares its time between threads, not between projects. So when 30 of a project's calls end at
the same moment, another project's one thread would get a thirtieth. All work uses the table every
few steps, which makes that the place to slow a burst down.
"""

import threading
from collections import Counter, OrderedDict

from itx.platform.clock import Clock
from itx.platform.fair_lock import current_owner

_RECENT_SECONDS = 0.05
# One script or turn is handed between up to this many threads within that time.
_FEW_THREADS = 6
# The work between two uses of the table takes about a third of this.
_STEP_SECONDS = 0.001


class Pacer:
    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._lock = threading.Lock()
        self._seen_at: OrderedDict[tuple[str, int], float] = OrderedDict()
        """When each thread of each owner last took a step, oldest first."""
        self._threads: Counter[str] = Counter()
        self._next_step: dict[str, float] = {}

    def step(self) -> None:
        """Wait, but only if this owner has many threads at work while another has few."""
        if (owner := current_owner.get()) and (seconds := self._delay_for(owner)) > 0:
            self._clock.sleep(seconds)

    def _delay_for(self, owner: str) -> float:
        with self._lock:
            now, thread = self._clock.monotonic(), (owner, threading.get_ident())
            self._forget_before(now - _RECENT_SECONDS)
            if self._seen_at.pop(thread, None) is None:
                self._threads[owner] += 1
            self._seen_at[thread] = now
            if not min(self._threads.values()) <= _FEW_THREADS < self._threads[owner]:
                return 0
            at = max(self._next_step.get(owner, now), now)
            self._next_step[owner] = at + _STEP_SECONDS
            return at - now

    def _forget_before(self, moment: float) -> None:
        while self._seen_at and next(iter(self._seen_at.values())) < moment:
            (owner, _), _ = self._seen_at.popitem(last=False)
            self._threads[owner] -= 1
            if not self._threads[owner]:
                del self._threads[owner]
                self._next_step.pop(owner, None)
