"""Settings for a Python process whose threads serve many callers."""

import ctypes
import gc
import platform
import sys

from itx.platform.settings import MB

# A request needs the GIL back after every query. With Python's default switch interval, it would
# wait 5 ms each time for any thread that is computing.
_SWITCH_SECONDS = 0.0005
# These are from glibc's malloc.h.
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


def keep_pauses_short() -> None:
    """Keep the garbage collector from walking through imported code.

    That would stop every thread for 100 ms or more. Many modules are imported on first use, so
    the objects are frozen again whenever modules have been added.
    """
    sys.setswitchinterval(_SWITCH_SECONDS)
    modules = 0

    def set_code_aside(phase: str, collection: dict[str, int]) -> None:
        nonlocal modules
        if phase == "stop" and collection["generation"] and len(sys.modules) > modules:
            modules = len(sys.modules)
            gc.freeze()

    gc.callbacks.append(set_code_aside)


def give_back_large_values() -> None:
    """Have the memory of a large value go back to the system as soon as it is freed.

    Once glibc has freed one such value, it puts the next among the small ones in each thread's
    heap, which can shrink only from its end. Fixing the thresholds turns that off.
    """
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_THRESHOLD, MB)
        libc.mallopt(_M_TRIM_THRESHOLD, 2 * MB)
