"""Spare sandboxes for a process that runs the scripts of several projects at once."""

import os
import threading
from concurrent.futures import ThreadPoolExecutor

from itx.platform.clock import Clock
from itx.platform.settings import Limits
from itx.sandbox.pool import SandboxPool

_MOST_PROJECTS = 8
_SPARES_EACH = 2
_IDLE_SECONDS = 60
# Every project waits for the server, so it outweighs any one script, by about three to one.
_NICENESS = 5


class ProjectPools(SandboxPool):
    """Each active project has a pool of its own, since a busy one would empty any that it shared.

    This pool's own spare is for a project that has just become active, or has no pool.
    """

    def __init__(self, limits: Limits, clock: Clock) -> None:
        # Spares are never urgent, so starting them leaves a core for the work that is.
        threads = max((os.cpu_count() or 1) - 1, 1)
        super().__init__(limits, 1, ThreadPoolExecutor(threads, "sandbox-refill"), _NICENESS)
        self._clock = clock
        self._pools: dict[str, SandboxPool] = {}
        self._used_at: dict[str, float] = {}
        self._pools_lock = threading.Lock()

    def of(self, project: str) -> SandboxPool:
        with self._pools_lock:
            now = self._clock.monotonic()
            self._used_at[project] = now
            for idle in [each for each, at in self._used_at.items() if now - at > _IDLE_SECONDS]:
                del self._used_at[idle]
                self._pools.pop(idle).close()
            if pool := self._pools.get(project):
                pool.shares_cores = len(self._pools) > 1
                return pool
            if len(self._pools) < _MOST_PROJECTS and not self._closed:
                pool = SandboxPool(self._limits, _SPARES_EACH, self._refiller, _NICENESS)
                self._pools[project] = pool
                pool.refill_soon()
            else:
                del self._used_at[project]
            return self

    def close(self) -> None:
        super().close()
        with self._pools_lock:
            for pool in self._pools.values():
                pool.close()
