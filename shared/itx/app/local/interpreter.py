"""Settings for a Python process whose threads serve many callers."""

import gc
import sys

# A request needs the GIL back after every query. With Python's default switch interval, it would
# wait 5 ms each time for any thread that is computing.
_SWITCH_SECONDS = 0.0005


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
