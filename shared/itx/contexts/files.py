"""The port through which a capability reaches the files of the context that calls it."""

from collections.abc import Callable
from typing import NamedTuple, Protocol, TypeVar

from itx.contexts.calls import Call
from itx.platform.taint import Taint

T = TypeVar("T")


class StoredFile(NamedTuple):
    path: str
    size: int
    version: str
    """No other content has it, in any context."""
    content: Callable[[], bytes]
    taint: Taint | None
    """A call's own taint is from before it read the file, so a copy must carry this too."""


class ContextFiles(Protocol):
    """Taint passes between the call and the files, both ways."""

    def authorise_reading(self, call: Call) -> list[str]:
        """Raise unless the context may read files. Give the call whose rules hold a read."""

    def read(self, call: Call, path: str, use: Callable[[StoredFile], T]) -> T:
        """`use` is called again if the file is replaced meanwhile."""

    def write(self, call: Call, path: str, content: Callable[[], bytes]) -> None:
        """Create or replace a file. A call that has already done so does nothing."""
