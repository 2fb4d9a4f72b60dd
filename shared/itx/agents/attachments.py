"""Where a thread keeps the files that were attached or sent, and the pictures for its model.

Rows and blobs lie in the partition of the thread's events, so they go when it is deleted. A
workspace shows the attached ones under `inbox/`, and git never sees them.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import takewhile
from typing import TypeVar

from itx.agents.events import AttachedFile, StoredPicture
from itx.agents.file_names import FOLDER, paths_for, split_name
from itx.contexts.files import StoredFile
from itx.contexts.scope import Scope
from itx.parsers.parsers import Picture
from itx.platform.backend import Backend
from itx.platform.blobs import Blobs
from itx.platform.errors import ItxError
from itx.platform.ids import digest
from itx.platform.records import Record
from itx.platform.store import put, retry_on_conflict, unchanged
from itx.platform.table import ConditionFailed, Expect, Key, Put
from itx.platform.taint import Taint
from itx.streams.heads import Head, StreamId
from itx.streams.streams import Streams

T = TypeVar("T")

_FILE = "file#"
_ADVICE = "Start another thread."


class Attachment(Record):
    path: str
    size: int
    blob: str
    taint: Taint | None


class _Tally(Record):
    files: int = 0
    size: int = 0
    """This counts pictures too."""


@dataclass(frozen=True)
class Staged:
    """A file whose blobs are stored. Nothing can find it until `Attachments.commit` adds rows."""

    key: str
    file: AttachedFile
    size: int = 0
    """This counts its pictures too."""
    row: Attachment | None = None
    """Its `path` is the folder until the commit. None if only pictures are kept."""


@dataclass(frozen=True)
class Attachments:
    backend: Backend
    streams: Streams
    has_own_file: Callable[[StreamId, str], bool]
    """Whether the thread's workspace uses a path, so that a file stored there would hide it."""

    def find(self, scope: Scope, path: str) -> Attachment | None:
        if not path.startswith(f"{FOLDER}/"):
            return None
        keys = [Key(head.partition, _FILE + path) for head in self._heads(scope)]
        return next((each.value for each in self.backend.store.get_many(keys, Attachment)), None)

    def at(self, head: Head, path: str) -> Attachment | None:
        """The thread's own file, whether it was attached or sent."""
        return self.backend.store.read(Key(head.partition, _FILE + path), Attachment)

    def within(self, scope: Scope, folder: str) -> list[Attachment]:
        """The file at a path, or those in the folder there. The root is the empty path."""
        if folder not in ("", FOLDER):
            return list(filter(None, [self.find(scope, folder)]))
        store, heads = self.backend.store, reversed(self._heads(scope))
        prefix = f"{_FILE}{FOLDER}/"
        rows = (row for it in heads for row in store.query(it.partition, Attachment, prefix=prefix))
        return list({row.value.path: row.value for row in rows}.values())

    def opened(self, file: Attachment) -> StoredFile:
        def content() -> bytes:
            if (data := self.backend.blobs.get(file.blob)) is None:
                raise ItxError("NOT_FOUND", f"{file.path} was deleted with its thread.")
            return data

        return StoredFile(file.path, file.size, file.blob, content, file.taint)

    def picture(self, head: Head, picture: StoredPicture) -> bytes | None:
        return self.backend.blobs.get(_blob_name(head, picture.blob))

    def added(self, head: Head, key: str) -> AttachedFile | None:
        """What an earlier try stored under this key."""
        return self.backend.store.read(_receipt_key(head, key), AttachedFile)

    def check_room(self, head: Head, files: int, size: int) -> None:
        self._grown(self.backend.store.read(_tally_key(head), _Tally), files, size)

    def add(self, stream: StreamId, head: Head, staged: Staged) -> AttachedFile:
        """Add one file to the thread, once for each key."""
        return self.add_all(stream, head, [staged])[0]

    def add_all(self, stream: StreamId, head: Head, staged: Sequence[Staged]) -> list[AttachedFile]:
        def write(files: list[AttachedFile], rows: list[Put]) -> list[AttachedFile]:
            self.backend.store.write(*rows)
            return files

        return self.commit(stream, head, staged, write)

    def stage(
        self,
        head: Head,
        key: str,
        file: AttachedFile,
        pictures: list[Picture],
        content: tuple[bytes, Taint | None] | None = None,
        folder: str = FOLDER,
    ) -> Staged:
        """Store a file's pictures as blobs, and with `content` the file too.

        If no commit follows, they lie unused until the thread is deleted.
        """
        # The names come from the key, so a try that follows a crash writes over the same blobs.
        drawn = {digest(key, str(index)): each for index, each in enumerate(pictures)}
        blobs = {name: each.data for name, each in drawn.items()}
        row = None
        if content:
            data, taint = content
            blobs[digest(key)] = data
            blob = _blob_name(head, digest(key))
            row = Attachment(path=folder, size=len(data), blob=blob, taint=taint)
        size = sum(map(len, blobs.values()))
        self.check_room(head, int(bool(content)), size)
        for name, data in blobs.items():
            self.backend.blobs.put(_blob_name(head, name), data)
        file = file.replace(pictures=[_stored(name, each) for name, each in drawn.items()])
        return Staged(key, file, size, row)

    def commit(
        self,
        stream: StreamId,
        head: Head,
        staged: Sequence[Staged],
        write: Callable[[list[AttachedFile], list[Put]], T],
    ) -> T:
        """Add all the files or none. `write` must apply their rows in one transaction.

        It is called again if another writer takes a path or changes the tally first.
        """
        with self._unless_deleted(stream, head):
            races = retry_on_conflict("the thread's files")
            while True:
                next(races)
                files, rows = self._placed(stream, head, staged)
                try:
                    return write(files, rows)
                except ConditionFailed as failure:
                    if failure.keys.isdisjoint(row.key for row in rows):
                        raise

    def _placed(
        self, stream: StreamId, head: Head, staged: Sequence[Staged]
    ) -> tuple[list[AttachedFile], list[Put]]:
        """The files with their paths, and the rows that add those which the thread lacks."""
        tally = self.backend.store.get(_tally_key(head), _Tally)
        files: dict[str, AttachedFile] = {}
        rows: list[Put] = []
        count = size = 0
        for each in {it.key: it for it in staged}.values():
            if first := self.added(head, each.key):
                files[each.key] = first
                continue
            file = each.file
            if each.row:
                chosen = {str(it.path) for it in files.values()}
                path = self._free_path(stream, head, each.row.path, file.name, chosen)
                key = Key(head.partition, _FILE + path)
                rows.append(put(key, each.row.replace(path=path), Expect.ABSENT))
                file, count = file.replace(path=path), count + 1
            rows.append(put(_receipt_key(head, each.key), file, Expect.ABSENT))
            files[each.key], size = file, size + each.size
        if rows:
            grown = self._grown(tally.value if tally else None, count, size)
            rows.append(put(_tally_key(head), grown, unchanged(tally)))
        return [files[each.key] for each in staged], rows

    def _grown(self, tally: _Tally | None, files: int, size: int) -> _Tally:
        old, check = tally or _Tally(), self.backend.limits.check_count
        new = _Tally(files=old.files + files, size=old.size + size)
        check("The thread", new.files, "attached files", "max_attached_files", _ADVICE)
        check("The thread", new.size, "bytes of files and images", "max_attached_bytes", _ADVICE)
        return new

    def _free_path(
        self, stream: StreamId, head: Head, folder: str, name: str, chosen: set[str]
    ) -> str:
        prefix = f"{_FILE}{folder}/{split_name(name)[0]}"
        rows = self.backend.table.query(head.partition, prefix=prefix)
        taken = chosen | {row.key.sort.removeprefix(_FILE) for row in rows}
        unused = (path for path in paths_for(name, folder) if path not in taken)
        return next(path for path in unused if not self.has_own_file(stream, path))

    @contextmanager
    def _unless_deleted(self, stream: StreamId, head: Head) -> Iterator[None]:
        try:
            yield
        except ItxError:
            self._check_not_deleted(stream, head)
            raise
        self._check_not_deleted(stream, head)

    def _check_not_deleted(self, stream: StreamId, head: Head) -> None:
        """If the thread was purged before the files were written, they must be purged here."""
        now = self.streams.head(stream)
        if now is None or now.value.incarnation != head.incarnation:
            self.backend.store.purge(head.partition)
        elif now.value.deleted:
            self.backend.blobs.delete_under(digest(head.partition))
        else:
            return
        raise ItxError("NOT_FOUND", "The thread has been deleted.")

    def _heads(self, scope: Scope) -> list[Head]:
        """A sub-agent sees its own files, then its parent's. A fork isolates code, so sees none."""
        contexts = takewhile(lambda context: context.agent, scope.chain)
        streams = (StreamId.of_agent(scope.project, str(each.agent)) for each in contexts)
        return [it.value for it in map(self.streams.head, streams) if it and not it.value.deleted]


def delete_pictures(blobs: Blobs, head: Head, file: AttachedFile) -> None:
    for picture in file.pictures:
        blobs.delete(_blob_name(head, picture.blob))


def _stored(blob: str, picture: Picture) -> StoredPicture:
    return StoredPicture(
        blob=blob,
        format="png" if picture.media_type == "image/png" else "jpeg",
        width=picture.width,
        height=picture.height,
    )


def _blob_name(head: Head, name: str) -> str:
    """The blob's name within the folder that `Store.purge` empties."""
    return f"{digest(head.partition)}/{name}"


def _receipt_key(head: Head, key: str) -> Key:
    return Key(head.partition, f"attached#{digest(key)}")


def _tally_key(head: Head) -> Key:
    return Key(head.partition, "files")
