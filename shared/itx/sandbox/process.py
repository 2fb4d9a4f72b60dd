"""One Deno process: starting it, its pipes, its time limits, and why it ended."""

import logging
import os
import select
import signal
import subprocess
import sys
import threading
import time
from collections import deque
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from pydantic_core import PydanticSerializationError, to_json

from itx.platform.errors import ItxError
from itx.platform.jsontext import Json, dump_json
from itx.platform.settings import Limits
from itx.sandbox import isolation
from itx.sandbox.limit_errors import limit_error, max_step_bytes

logger = logging.getLogger(__name__)


_START_SECONDS = 60
_WATCH_MILLISECONDS = 50
_CHECK_SECONDS = 0.01
_CHUNK_BYTES = 64 * 1024
_NEWLINE = ord("\n")
# A loaded machine may give a guest a small share of a core; only a real stall should trip this.
_WALL_PER_CPU_SECOND = 20
_WALL_MARGIN_SECONDS = 30
_OUT_OF_MEMORY = ("out of memory", "memory allocation", "invalid size", "bad_alloc")

_REAPER = ThreadPoolExecutor(1, thread_name_prefix="sandbox-reaper")


class Process:
    """Only one thread may use it at a time, except for `kill`."""

    def __init__(self, limits: Limits, niceness: int = 0, after_seconds: float = 0) -> None:
        """niceness: how far below its host the guest stands when they compete for a core.

        after_seconds: how much CPU time the guest may use before that applies.
        """
        self.limits = limits
        self._popen, self._hangup_pipe = _spawn(limits, niceness)
        self._niceness, self._nice_after = niceness, after_seconds
        self._stand_back_if_due(0)
        assert self._popen.stdin and self._popen.stdout and self._popen.stderr
        self._pipes = (self._popen.stdin, self._popen.stdout, self._popen.stderr)
        self._stdin, self._stdout, self._stderr = (pipe.fileno() for pipe in self._pipes)
        os.set_blocking(self._stdin, False)
        os.set_blocking(self._stderr, False)
        self._readable, self._writable = select.poll(), select.poll()
        self._readable.register(self._stdout, select.POLLIN)
        self._writable.register(self._stdin, select.POLLOUT)
        self._lines: deque[bytearray] = deque()
        self._partial_line = bytearray()
        self._starting = threading.Lock()
        self._ready = self._killed = self._closed = False
        self._cpu_when_ready = self._busy_seconds = self._busy_until = self._next_check = 0.0
        self._busy_before = 0.0
        self._step_bytes, self._max_step_bytes = 0, max_step_bytes(limits)

    @property
    def pid(self) -> int:
        return self._popen.pid

    @property
    def is_ready(self) -> bool:
        return self._ready

    def is_alive(self) -> bool:
        return self._popen.poll() is None

    def await_ready(self) -> None:
        """Wait until the guest has loaded and confined itself. Any number of threads may wait."""
        with self._starting:
            if self._ready:
                return
            if self._closed:
                raise _cancelled()
            self._await_empty_line()
            try:
                resource_limits = isolation.resource_limits(self.pid, self.limits)
                os.write(self._stdin, _encoded(resource_limits) + b"\n")
            except OSError as error:
                raise self._failed_to_start(f"its limits could not be set: {error}") from None
            self._await_empty_line()
            self._cpu_when_ready = isolation.cpu_seconds(self.pid) or 0.0
            self._ready = True

    def restart_clock(self) -> bool:
        """Give the next script all of its time. False if the system's own limit has no room."""
        cpu = isolation.cpu_seconds(self.pid)
        self._busy_before += self._busy_seconds
        self._cpu_when_ready, self._busy_seconds = cpu or 0.0, 0.0
        return (cpu or self._busy_before) < isolation.SPARE_CPU_SECONDS

    def begin_step(self, message: Json) -> None:
        """The guest's clock runs from here until the last `receive`."""
        self._busy_until = time.monotonic()
        self._step_bytes = 0
        self.send(message)

    def send(self, message: Json) -> None:
        if self._killed:
            raise _cancelled()
        unsent = memoryview(_encoded(message) + b"\n")
        while unsent:
            try:
                unsent = unsent[os.write(self._stdin, unsent) :]
            except BlockingIOError:
                self._wait(self._writable)
            except BrokenPipeError:
                raise self._exit_error() from None

    def receive(self) -> bytearray:
        while not self._lines:
            self._wait(self._readable)
            chunk = os.read(self._stdout, _CHUNK_BYTES)
            if not chunk:
                raise self._exit_error()
            self._step_bytes += len(chunk)
            if self._step_bytes > self._max_step_bytes:
                raise limit_error("output", self.limits)
            self._partial_line += chunk
            if _NEWLINE in chunk:
                self._lines += self._partial_line.split(b"\n")
                self._partial_line = self._lines.pop()
        return self._lines.popleft()

    def kill(self) -> None:
        self._killed = True
        self._popen.kill()

    def close(self) -> None:
        self.kill()
        # The kernel takes longer to free the process than a short script takes to run.
        with suppress(RuntimeError):  # The interpreter is exiting.
            _REAPER.submit(self._popen.wait)
        with self._starting:
            if self._closed:
                return
            self._closed = True
        for pipe in self._pipes:
            pipe.close()
        os.close(self._hangup_pipe)

    def _await_empty_line(self) -> None:
        # This polls once a second, as Lambda may freeze both processes for longer than the limit.
        has_output = any(self._readable.poll(1000) for _ in range(_START_SECONDS))
        if not (has_output and os.read(self._stdout, 1)):
            raise self._failed_to_start(self._final_stderr())

    def _wait(self, pipe: "select.poll") -> None:
        while True:
            is_ready = pipe.poll(_WATCH_MILLISECONDS)
            self._check_time()
            if is_ready:
                return

    def _check_time(self) -> None:
        now = time.monotonic()
        self._busy_seconds += now - self._busy_until
        self._busy_until = now
        # Steps can be very short, and reading another process's clock is a system call.
        if now < self._next_check:
            return
        self._next_check = now + _CHECK_SECONDS
        cpu = isolation.cpu_seconds(self.pid)
        if cpu is None and not self.is_alive():
            return
        used = self._busy_seconds if cpu is None else cpu - self._cpu_when_ready
        self._stand_back_if_due(used if cpu is None else cpu)
        allowed = self.limits.max_script_cpu_seconds
        if used > allowed:
            raise limit_error("cpu", self.limits)
        overdue = self._busy_seconds - allowed * _WALL_PER_CPU_SECOND - _WALL_MARGIN_SECONDS
        # A guest of low priority may get a hundredth of a core, and that is not its fault.
        if overdue > 0 and overdue > isolation.seconds_without_core(self.pid):
            raise limit_error("wall", self.limits)

    def _stand_back_if_due(self, cpu_seconds: float) -> None:
        if self._niceness and cpu_seconds >= self._nice_after:
            with suppress(OSError):  # This affects only speed.
                own = os.getpriority(os.PRIO_PROCESS, 0)
                os.setpriority(os.PRIO_PGRP, self.pid, own + self._niceness)
            self._niceness = 0

    def _exit_error(self) -> ItxError:
        if self._killed:
            return _cancelled()
        stderr = self._final_stderr().lower()
        status = self._popen.returncode
        if status == -signal.SIGXCPU:
            return limit_error("cpu", self.limits)
        if "overflowed its stack" in stderr:
            return ItxError("LIMIT_EXCEEDED", "The script is nested too deeply. Make it flatter.")
        # Native code that is refused memory does not always get to say so before it aborts.
        aborted = -status in (signal.SIGABRT, signal.SIGTRAP, signal.SIGSEGV, signal.SIGILL)
        if aborted or any(phrase in stderr for phrase in _OUT_OF_MEMORY):
            return limit_error("memory", self.limits)
        logger.warning("Sandbox process %d ended with status %d", self.pid, status)
        return ItxError("INTERNAL", f"The script's sandbox ended unexpectedly (status {status}).")

    def _final_stderr(self) -> str:
        with suppress(subprocess.TimeoutExpired):
            self._popen.wait(1)
        self._popen.kill()
        self._popen.wait()
        try:
            return os.read(self._stderr, _CHUNK_BYTES).decode(errors="replace")
        except BlockingIOError:
            return ""

    def _failed_to_start(self, reason: str) -> ItxError:
        if self._killed:
            return _cancelled()
        self._popen.kill()
        # No script has been sent yet, so the reason holds nothing of a user's.
        logger.error("Sandbox process %d did not start: %s", self.pid, reason[:2000])
        return ItxError("INTERNAL", "The sandbox did not start. The server's log says why.")


def _encoded(message: Json) -> bytes:
    try:
        return to_json(message)
    except PydanticSerializationError:
        # The quicker writer refuses very deep nesting and half a surrogate pair, which here
        # becomes the same escape that JSON uses for it.
        return dump_json(message).encode(errors="backslashreplace")


def _spawn(limits: Limits, niceness: int) -> tuple[subprocess.Popen[bytes], int]:
    """Start a guest. It lives no longer than the returned descriptor stays open."""
    command = isolation.command(limits)
    # Linux may share the cores equally among sessions, whatever their processes' niceness.
    in_hosts_session = niceness > 0 and sys.platform == "linux"
    guest_end, host_end = os.pipe()
    try:
        popen = subprocess.Popen(
            command,
            bufsize=0,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            pass_fds=[guest_end],
            cwd="/",
            env=isolation.ENVIRONMENT,
            # Ctrl-C is for the host, which then hands its scripts over in good order.
            start_new_session=not in_hosts_session,
            process_group=0 if in_hosts_session else None,
        )
    except OSError as error:
        os.close(host_end)
        raise ItxError("INTERNAL", f"The sandbox did not start: {error.strerror}.") from error
    else:
        with suppress(OSError):  # RLIMIT_CPU remains where the kernel refuses.
            isolation.kill_on_hangup(guest_end, popen.pid)
        return popen, host_end
    finally:
        os.close(guest_end)


def _cancelled() -> ItxError:
    return ItxError("CANCELLED", "The script was stopped.")
