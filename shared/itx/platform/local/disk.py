"""The room under a data folder.

SQLite needs room even to delete, so other writes are refused while there is still some. Another
program may take that too, and for that case a reserve file is kept, to be given up.
"""

import errno
import math
import os
import resource
import shutil
import tempfile
from contextlib import suppress
from pathlib import Path

from itx.platform.clock import Clock
from itx.platform.room import StorageUnavailable
from itx.platform.settings import KB, MB

RESERVE_BYTES = 8 * MB
"""It is twice the size at which SQLite folds its log into the database."""
LOW_WATER_BYTES = 2 * RESERVE_BYTES
"""Writes are refused below this, so they cannot use up a reserve that has been given up."""

NO_SPACE = "No space left on device"
_FULL = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_RECHECK_SECONDS = 1


class DiskFull(StorageUnavailable):
    def __init__(self, cause: str) -> None:
        super().__init__(
            f"There is no room to write in the data folder ({cause}). Nothing is damaged: "
            "free some space on its disk, raise the limit, or delete agents."
        )
        self.cause = cause


class Disk:
    def __init__(self, folder: Path, clock: Clock, *, keeps_reserve: bool) -> None:
        self._folder, self._clock = folder, clock
        self._reserve = folder / "reserve"
        self._keeps_reserve = keeps_reserve
        self._refusal: str | None = None
        self._next_check = -math.inf

    def shortage(self, size: int = 0) -> str | None:
        """Why `size` more bytes should not be written, or None."""
        spare = shutil.disk_usage(self._folder).free - LOW_WATER_BYTES
        if spare < size:
            return NO_SPACE
        if self._clock.monotonic() >= self._next_check:
            self._next_check = self._clock.monotonic() + _RECHECK_SECONDS
            if self._refusal:
                self._refusal = self._try_writing(LOW_WATER_BYTES)
            if self._keeps_reserve and not self._refusal and spare >= size + RESERVE_BYTES:
                self._take_reserve()
        return self._refusal

    def diagnose(self) -> str | None:
        """After a write has failed: whether the disk takes none. A quota shows in no other way."""
        self._refusal = self._try_writing(MB)
        return self._refusal

    def give_up_reserve(self) -> None:
        self._reserve.unlink(missing_ok=True)

    def _take_reserve(self) -> None:
        with suppress(FileNotFoundError):
            if self._reserve.stat().st_size >= min(RESERVE_BYTES, file_size_limit()):
                return
        try:
            self._reserve.write_bytes(_filler(RESERVE_BYTES))
        except OSError:
            self.give_up_reserve()

    def _try_writing(self, size: int) -> str | None:
        try:
            with tempfile.TemporaryFile(dir=self._folder, prefix=".draft-") as file:
                file.write(_filler(size))
                file.flush()
        except OSError as error:
            return lack_of_room(error)
        return None


def lack_of_room(error: OSError) -> str | None:
    return os.strerror(error.errno) if error.errno and error.errno in _FULL else None


def file_size_limit() -> float:
    limit, _ = resource.getrlimit(resource.RLIMIT_FSIZE)
    return math.inf if limit == resource.RLIM_INFINITY else limit


def file_at_limit(database: Path) -> str | None:
    """Whether the limit on a file's size stops a database, its log or its 32 KB index."""
    sizes = [0]
    for file in database.parent.glob(f"{database.name}*"):
        with suppress(FileNotFoundError):
            sizes.append(file.stat().st_size)
    return os.strerror(errno.EFBIG) if max(sizes) + 32 * KB > file_size_limit() else None


def _filler(size: int) -> bytes:
    """The bytes are random, since zeros take no room on a disk that compresses."""
    return os.urandom(int(min(size, file_size_limit())))
