"""The root key and the blobs, as files that are written whole and survive a power cut."""

import os
import re
import secrets
import shutil
import tempfile
import threading
from contextlib import suppress
from pathlib import Path

from itx.platform.errors import ItxError
from itx.platform.keys import KEY_BYTES, KeyRing, ring_changed
from itx.platform.local.disk import Disk, DiskFull, lack_of_room
from itx.platform.local.held_blobs import HeldBlobs
from itx.platform.room import is_making_room

BLOB_NAME = re.compile(r"[a-z0-9]+(/[a-z0-9]+)*")


class FileKeys:
    """The root key, in a file that only its owner can read."""

    def __init__(self, path: Path, *, create: bool) -> None:
        """`create` is false once data exists, which a new key would silently make unreadable."""
        if create and not path.exists():
            write_durably(path, secrets.token_bytes(KEY_BYTES))
        ring = KeyRing.parse(path.read_bytes()) if path.exists() else None
        if ring is None:
            raise ItxError(
                "INTERNAL",
                f"The root key {path} is missing or cut short. Restore it from a backup, or put "
                f"{KEY_BYTES} random bytes there and set every secret again.",
            )
        path.chmod(0o600)
        self._path, self._ring = path, ring

    def ring(self, *, fresh: bool = False) -> KeyRing:
        return self._ring

    def replace(self, old: KeyRing, new: KeyRing) -> None:
        if old != self._ring:
            raise ring_changed()
        owner = self._path.stat().st_uid
        write_durably(self._path, new.to_bytes())
        if os.geteuid() == 0:  # The server may be another user's.
            os.chown(self._path, owner, -1)
        self._ring = new


class FolderBlobs:
    def __init__(self, folder: Path, disk: Disk) -> None:
        self._folder, self._disk = folder, disk
        self._held = HeldBlobs(folder.parent)
        # The lock keeps a folder from being removed while a writer is filling it.
        self._lock = threading.Lock()

    def put(self, name: str, data: bytes) -> None:
        if not is_making_room() and (cause := self._disk.shortage(len(data))):
            raise DiskFull(cause)
        try:
            with self._lock:
                write_durably(self._file(name), data)
        except OSError as error:
            if cause := lack_of_room(error):
                self._disk.diagnose()
                raise DiskFull(cause) from error
            raise

    def get(self, name: str) -> bytes | None:
        try:
            return self._file(name).read_bytes()
        except FileNotFoundError:
            return None

    def size(self, name: str) -> int | None:
        try:
            return self._file(name).stat().st_size
        except FileNotFoundError:
            return None

    def download_link(self, name: str, content_type: str, disposition: str) -> str | None:
        return None

    def upload_link(self, name: str, size: int, seconds: int) -> None:
        return None

    def delete_under(self, folder: str) -> None:
        with self._lock, suppress(FileNotFoundError):
            self._held.take(self._path(folder).rglob("*.blob"))
            shutil.rmtree(self._path(folder))

    def delete(self, name: str) -> None:
        self._held.take([self._file(name)])
        self._file(name).unlink(missing_ok=True)

    def _file(self, name: str) -> Path:
        # The suffix lets `a` and `a/b` both exist, as they can on S3.
        return self._path(name).with_suffix(".blob")

    def _path(self, name: str) -> Path:
        if not BLOB_NAME.fullmatch(name):
            raise ValueError(f"{name!r} is not a blob's name.")
        return self._folder / name


def write_durably(path: Path, data: bytes) -> None:
    """Replace `path` with a file that only its owner can read."""
    make_folder(path.parent)
    descriptor, draft = tempfile.mkstemp(dir=path.parent, prefix=".draft-")
    try:
        with open(descriptor, "wb") as file:
            file.write(data)
            file.flush()
            os.fsync(descriptor)
        os.replace(draft, path)
    except OSError:
        Path(draft).unlink(missing_ok=True)
        raise
    sync(path.parent)


def make_folder(folder: Path) -> None:
    if not folder.is_dir():
        make_folder(folder.parent)
        folder.mkdir(mode=0o700, exist_ok=True)
        sync(folder.parent)


def sync(path: Path) -> None:
    """Make a file or a folder durable. For a new name, its parent must be synced too."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
