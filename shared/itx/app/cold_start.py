"""What a Lambda function does to load its code quickly."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def cold_start() -> Iterator[None]:
    """Wrap a function's imports and set-up, so that the garbage collector leaves them alone.

    Nearly all that they make lives as long as the process, so going through it would free nothing.
    """
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
