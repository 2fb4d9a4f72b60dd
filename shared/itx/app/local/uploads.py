"""A cap on the request bodies that are in memory at once."""

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from itx.platform.errors import ItxError


@dataclass(eq=False)
class Upload:
    owner: str
    interrupt: Callable[[], object]
    """It ends the wait for the rest of the body."""
    chunks: list[bytes] = field(default_factory=list)
    size: int = 0
    is_whole: bool = False
    is_dropped: bool = False


class Uploads:
    """Past the cap, the oldest unfinished upload of the owner who holds most is dropped.

    To refuse the newest would let stalled uploads keep everyone else out.
    """

    def __init__(self, max_bytes: int) -> None:
        self._max_bytes = max_bytes
        self._open: list[Upload] = []
        self._held: Counter[str] = Counter()

    @contextmanager
    def holding(self, upload: Upload) -> Iterator[None]:
        self._open.append(upload)
        try:
            yield
        finally:
            if not upload.is_dropped:
                self._drop(upload)

    def add(self, upload: Upload, chunk: bytes) -> None:
        """Raises RATE_LIMITED if this upload has been dropped to make room."""
        if chunk and not upload.is_dropped:
            upload.chunks.append(chunk)
            upload.size += len(chunk)
            self._held[upload.owner] += len(chunk)
        while self._held.total() > self._max_bytes:
            unfinished = (each for each in self._open if each.size and not each.is_whole)
            dropped = max(unfinished, key=lambda each: self._held[each.owner])
            self._drop(dropped)
            dropped.interrupt()
        if upload.is_dropped:
            raise no_room_for_body()

    def _drop(self, upload: Upload) -> None:
        self._open.remove(upload)
        self._held -= {upload.owner: upload.size}
        upload.chunks.clear()
        upload.is_dropped = True


def no_room_for_body() -> ItxError:
    return ItxError("RATE_LIMITED", "The server is taking in too many bodies. Try again soon.")
