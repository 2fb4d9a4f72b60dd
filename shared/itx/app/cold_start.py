"""What a Lambda function does to load its code quickly."""

import gc
import os
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def cold_start() -> Iterator[None]:
    """Wrap a function's imports and set-up, so that the garbage collector leaves them alone.

    Nearly all that they make lives as long as the process, so going through it would free nothing.
    """
    # No bundle has a plugin for pydantic, which would read every package's metadata to find one.
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "__all__")
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
