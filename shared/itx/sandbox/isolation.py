"""The command that starts a guest, and the limits that the operating system puts on it."""

import fcntl
import math
import os
import resource
import signal
import sys
import time
from functools import cache
from pathlib import Path

from deno import find_deno_bin  # type: ignore[import-untyped]

from itx.platform.errors import ItxError
from itx.platform.settings import KB, MB, Limits

ENVIRONMENT = {
    # Nothing can be created under a device, so Deno keeps no cache or storage.
    "DENO_DIR": "/dev/null/deno",
    # Otherwise Deno spends 150 ms retrying to save the guest's compiled TypeScript there.
    "DENO_EMIT_CACHE_MODE": "disable",
    "DENO_NO_UPDATE_CHECK": "1",
    "DENO_NO_PACKAGE_JSON": "1",
    # glibc would keep freed array buffers, which would go on counting against the script.
    "MALLOC_MMAP_THRESHOLD_": str(MB),
    "NO_COLOR": "1",
    # A replay on another machine must format dates and numbers the same way.
    "TZ": "UTC",
    "LANG": "en_US.UTF-8",
}
_MAIN = Path(__file__).with_name("guest_script") / "start.ts"
_CPU_BACKSTOP_MARGIN_SECONDS = 3
SPARE_CPU_SECONDS = 1.5
"""What a process may have used of that margin, and still give a script all of its time."""
# Thread stacks, the young generation and the collector's own tables are not the script's data.
_RUNTIME_MARGIN_MB = 32


def command(limits: Limits) -> list[str]:
    v8_flags = [
        "--jitless",
        "--disallow-code-generation-from-strings",
        "--single-threaded",
        # With less, the first collection falls in a script's first few calls.
        "--min-semi-space-size=2",
        f"--max-old-space-size={limits.max_script_memory_mb}",
    ]
    deno = [
        _deno_binary(),
        "run",
        *("--no-prompt", "--no-remote", "--no-npm", "--no-config", "--no-lock", "--no-code-cache"),
        f"--v8-flags={','.join(v8_flags)}",
    ]
    if sys.platform == "linux":
        # The guest needs this for setrlimit, and gives it up before it gets a script.
        return [*deno, "--allow-ffi", str(_MAIN)]
    # Elsewhere the guest has only the limits that it can inherit.
    ulimits = f"ulimit -c 0; ulimit -f 0; ulimit -t {_cpu_backstop_seconds(limits)}"
    return ["/bin/sh", "-c", f'{ulimits}; exec "$@"', "sh", *deno, str(_MAIN)]


def resource_limits(pid: int, limits: Limits) -> list[tuple[int, int]]:
    """The limits that a guest sets on itself once it has loaded, and needs no more files."""
    if sys.platform != "linux":
        return []
    # V8's heap flag alone misses array buffers.
    data_bytes = _data_bytes(pid) + (limits.max_script_memory_mb + _RUNTIME_MARGIN_MB) * MB
    ceilings = {
        resource.RLIMIT_NOFILE: 0,
        resource.RLIMIT_FSIZE: 0,
        resource.RLIMIT_CORE: 0,
        resource.RLIMIT_DATA: data_bytes,
        resource.RLIMIT_CPU: _cpu_backstop_seconds(limits),
    }
    return [(kind, _within_inherited(kind, most)) for kind, most in ceilings.items()]


def kill_on_hangup(pipe: int, pid: int) -> None:
    """Have the kernel kill `pid` when the other end of a pipe that it holds is closed.

    A guest in an endless loop reads nothing, so it would not notice that its host has died.
    PR_SET_PDEATHSIG does not serve: it follows the spawning thread, and Lambda forbids prctl.
    """
    if sys.platform == "linux":
        fcntl.fcntl(pipe, fcntl.F_SETOWN, pid)
        fcntl.fcntl(pipe, fcntl.F_SETSIG, signal.SIGKILL)
        fcntl.fcntl(pipe, fcntl.F_SETFL, os.O_ASYNC)


def cpu_seconds(pid: int) -> float | None:
    """The CPU time of all of a process's threads, or None where the system does not tell."""
    if sys.platform != "linux":
        return None
    try:
        # The id that clock_getcpuclockid(3) computes; Python does not expose that function.
        return time.clock_gettime((~pid << 3) | 2)
    except OSError:
        return None


def seconds_without_core(pid: int) -> float:
    """How long a process's main thread has waited for a core, or 0 if the system does not tell."""
    try:
        return int(Path(f"/proc/{pid}/schedstat").read_bytes().split()[1]) / 1e9
    except (OSError, IndexError):
        return 0


def _within_inherited(kind: int, most: int) -> int:
    _, inherited = resource.getrlimit(kind)
    return most if inherited == resource.RLIM_INFINITY else min(most, inherited)


def _cpu_backstop_seconds(limits: Limits) -> int:
    return math.ceil(limits.max_script_cpu_seconds) + _CPU_BACKSTOP_MARGIN_SECONDS


def _data_bytes(pid: int) -> int:
    status = Path(f"/proc/{pid}/status").read_text()
    if "VmData:" not in status:
        raise ProcessLookupError(pid)
    return int(status.partition("VmData:")[2].split()[0]) * KB


@cache
def _deno_binary() -> str:
    try:
        return str(find_deno_bin())
    except FileNotFoundError:
        raise ItxError(
            "INTERNAL", "Scripts cannot run: Deno's binary is missing. Reinstall the deno package."
        ) from None
