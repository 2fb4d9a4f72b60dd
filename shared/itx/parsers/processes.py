"""The parsers as child processes, which are kept so that a job does not wait for their imports."""

import os
import signal
import socket
import struct
import subprocess
import sys
import threading
import time
from contextlib import suppress
from weakref import WeakValueDictionary

from itx.platform.function import MAX_ANSWER_BYTES, Died

LENGTH = struct.Struct("!Q")
"""It comes before each message, in both directions."""

_AT_ONCE = 4
_START_SECONDS = 60


class ChildProcesses:
    def __init__(self) -> None:
        self._turns = threading.Semaphore(_AT_ONCE)
        self._owners_turns: WeakValueDictionary[str, threading.Semaphore] = WeakValueDictionary()
        self._lock = threading.Lock()
        self._idle: list[_Child] = []

    def call(self, message: bytes, seconds: float, owner: str = "") -> bytes:
        # An owner's further jobs wait in a queue of its own, so one child is left for the others.
        with self._lock:
            own_turns = self._owners_turns.setdefault(owner, threading.Semaphore(_AT_ONCE - 1))
        with own_turns, self._turns:
            child = self._take()
            try:
                answer = child.ask(message, seconds)
            except BaseException:
                child.kill()
                raise
            self._idle.append(child)
            return answer

    def _take(self) -> "_Child":
        with suppress(IndexError):
            while not (child := self._idle.pop()).is_alive():
                child.kill()
            return child
        return _Child()


class _Child:
    def __init__(self) -> None:
        self._socket, theirs = socket.socketpair()
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-sP", "-m", "itx.parsers.child"],
                stdin=theirs.fileno(),
                # A library's warnings can quote the file, which no log may hold.
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                env=_environment(),
                cwd="/",
                start_new_session=True,
            )
        self._has_started = False

    def is_alive(self) -> bool:
        return self._process.poll() is None

    def ask(self, message: bytes, seconds: float) -> bytes:
        if not self._has_started:
            self._wait_for_start()
        deadline = time.monotonic() + seconds
        try:
            self._socket.settimeout(seconds)
            self._socket.sendall(LENGTH.pack(len(message)))
            self._socket.sendall(message)
            (size,) = LENGTH.unpack(self._receive(LENGTH.size, deadline))
            if size > MAX_ANSWER_BYTES:
                raise Died(f"its answer has {size:,} bytes")
            return self._receive(size, deadline)
        except ConnectionError as error:
            raise Died("its process ended") from error

    def kill(self) -> None:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self._process.pid, signal.SIGKILL)
        self._process.wait()
        self._socket.close()

    def _wait_for_start(self) -> None:
        try:
            self._receive(1, time.monotonic() + _START_SECONDS)
        except OSError as error:
            raise RuntimeError(
                f"The parsers did not start. `{sys.executable} -m itx.parsers.child` shows why."
            ) from error
        self._has_started = True

    def _receive(self, size: int, deadline: float) -> bytes:
        chunks = []
        while size:
            self._socket.settimeout(max(deadline - time.monotonic(), 1e-6))
            if not (chunk := self._socket.recv(min(size, 1 << 20))):
                raise ConnectionResetError
            chunks.append(chunk)
            size -= len(chunk)
        return b"".join(chunks)


def _environment() -> dict[str, str]:
    """Only what finds the code. Lambda's Python finds its own library by LD_LIBRARY_PATH."""
    return {
        "PYTHONPATH": os.pathsep.join(map(os.path.abspath, filter(None, sys.path))),
        "LD_LIBRARY_PATH": os.environ.get("LD_LIBRARY_PATH", ""),
        "TZ": "UTC",
    }
