"""Settings for a Python process whose threads serve many callers."""

import gc
import sys

# A request takes the interpreter back after every query, and with Python's 5 ms it would wait
# that long each time for any thread that is computing.
_SWITCH_SECONDS = 0.0005


def keep_pauses_short() -> None:
    """A full collection stops every thread, for 100 ms or more if it goes through loaded code.

    Much of that is loaded on first use, so it is set aside again whenever modules have been added.
    """
    sys.setswitchinterval(_SWITCH_SECONDS)
    modules = 0

    def set_code_aside(phase: str, collection: dict[str, int]) -> None:
        nonlocal modules
        if phase == "stop" and collection["generation"] and len(sys.modules) > modules:
            modules = len(sys.modules)
            gc.freeze()

    gc.callbacks.append(set_code_aside)
