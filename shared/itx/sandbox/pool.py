"""Sandbox processes, started ahead so that a script does not wait for one."""

import math
import os
import threading
import time
from collections import deque
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import suppress

from itx.platform.errors import ItxError
from itx.platform.ids import digest
from itx.platform.outcomes import Outcome
from itx.platform.settings import Limits
from itx.sandbox.guest import Guest
from itx.sandbox.process import Process
from itx.sandbox.protocol import Invocation, Program, report_schema

# Most scripts are over by then, so starting the next process takes no CPU from them.
_REFILL_DELAY_SECONDS = 0.03
# A script may ask for many checks of code at once, and its own limit on processes omits them.
_MAX_INSPECTIONS = 2
# Scripts that follow each other this closely come faster than one core can start processes.
_BURST_SECONDS = 0.1
# A pool that has opened this many processes in this time is flooded. One script that calls a
# capability opens two at once, so a burst alone is no flood.
_FLOOD_PROCESSES = 10
_FLOOD_SECONDS = 2
# Where other pools want the cores too, a pool's sandboxes stand this much lower during a flood.
_FLOOD_NICENESS = 10
# Outside a flood, a sandbox keeps its host's priority for this much CPU time, its start included.
_SHORT_SCRIPT_SECONDS = 0.1


class SandboxPool:
    """Keeps `ahead` unused processes. It is thread-safe, and starts none before its first use."""

    def __init__(
        self, limits: Limits, ahead: int = 1, refiller: Executor | None = None, niceness: int = 0
    ) -> None:
        self._limits = limits
        self._ahead = ahead
        self._niceness = niceness
        self._spares: deque[Process] = deque()
        self._lock = threading.Lock()
        self._closed = False
        self._inspections = threading.Semaphore(_MAX_INSPECTIONS)
        self._refiller = refiller or ThreadPoolExecutor(1, thread_name_prefix="sandbox-refill")
        self._is_refill_queued = False
        self._waiting = 0
        self._opened_at = deque([-math.inf] * _FLOOD_PROCESSES, _FLOOD_PROCESSES)
        self._is_burst = False
        self.shares_cores = False
        """Other projects are running scripts, from pools of their own."""

    def of(self, project: str) -> "SandboxPool":
        """The pool for one run of a project's script."""
        return self

    def open(self) -> Guest:
        """A process that has run nothing and will serve nobody else. The caller closes it."""
        with self._lock:
            now = time.monotonic()
            self._is_burst = now - self._opened_at[-1] < _BURST_SECONDS
            self._opened_at.append(now)
        process = self._take_spare() or self._when_ready(self._start())
        self.refill_soon()
        return Guest(process)

    def refill_soon(self) -> None:
        with self._lock:
            if self._is_refill_queued or not self._is_short():
                return
            self._is_refill_queued = True
        with suppress(RuntimeError):  # The interpreter is exiting.
            self._refiller.submit(self._refill, time.monotonic() + _REFILL_DELAY_SECONDS)

    def warm(self) -> None:
        """Start the spares that are missing, and wait until all of them are ready."""
        with self._lock:
            for dead in [spare for spare in self._spares if not spare.is_alive()]:
                self._spares.remove(dead)
                dead.close()
            while self._is_short():
                self._spares.append(self._start())
            spares = list(self._spares)
        report_schema()
        for spare in spares:
            try:
                spare.await_ready()
            except ItxError as error:
                # A spare that was closed meanwhile is no longer this call's concern.
                if error.code != "CANCELLED":
                    raise

    def check_syntax(self, code: str) -> None:
        """Raise BAD_REQUEST, naming the line, unless `code` is a script. Nothing is run."""
        with self._inspections, self.open() as guest:
            if failure := guest.syntax_error(code):
                raise ItxError("BAD_REQUEST", f"{failure.name}: {failure.message}", failure.details)

    def outline(self, source: str, now: float) -> Outcome | None:
        """List the functions of the object that `(ctx) => object` makes, and send no call.

        The result is None if the object cannot be made until a call has been answered.
        """
        invocation = Invocation(path=[], args=[], mode="members", purpose="outline")
        program = Program(code=source, seed=digest(source), now=now, invocation=invocation)
        with self._inspections, self.open() as guest:
            return guest.start(program).outcome

    def close(self) -> None:
        """End the spares and keep no more. Guests that are open stay with their callers."""
        with self._lock:
            self._closed = True
            spares, self._spares = self._spares, deque()
        for spare in spares:
            spare.close()

    def _take_spare(self) -> Process | None:
        while True:
            with self._lock:
                if not self._spares:
                    return None
                spare = self._spares.popleft()
            with suppress(ItxError):
                if self._when_ready(spare).is_alive():
                    return spare
            spare.close()

    def _start(self) -> Process:
        if time.monotonic() - self._opened_at[0] >= _FLOOD_SECONDS:
            return Process(self._limits, self._niceness, _SHORT_SCRIPT_SECONDS)
        return Process(self._limits, self._niceness + (_FLOOD_NICENESS if self.shares_cores else 0))

    def _when_ready(self, process: Process) -> Process:
        """In a burst, the next script's process starts meanwhile, if there is a core for it."""
        if process.is_ready:
            return process
        try:
            with self._lock:
                self._waiting += 1
                has_core = not self.shares_cores and self._waiting < (os.cpu_count() or 1)
                if self._is_burst and has_core and self._is_short():
                    with suppress(ItxError):  # The next `open` will meet the same failure.
                        self._spares.append(self._start())
            process.await_ready()
        except BaseException:
            process.close()
            raise
        finally:
            with self._lock:
                self._waiting -= 1
        return process

    def _is_short(self) -> bool:
        return not self._closed and len(self._spares) < self._ahead

    def _refill(self, at: float) -> None:
        """Start one spare and queue again, so that pools which share a refiller take turns."""
        time.sleep(max(at - time.monotonic(), 0))
        # The next `open` will meet the same failure, and raise it to its caller.
        with suppress(ItxError):
            with self._lock:
                self._is_refill_queued = False
                # A spare would take CPU from a script that waits, whose `open` will ask again.
                if self._waiting or not self._is_short():
                    return
                self._spares.append(spare := self._start())
            report_schema()
            spare.await_ready()
            self.refill_soon()
