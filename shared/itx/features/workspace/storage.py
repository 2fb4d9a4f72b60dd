"""Where workspaces are kept: a manifest in the table, and bytes in blobs that never change."""

import io
import secrets
import threading
import zipfile
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cached_property, lru_cache, partial
from typing import NamedTuple, TypeVar
from weakref import WeakValueDictionary

from itx.contexts.calls import Call
from itx.contexts.contexts import Context
from itx.contexts.files import StoredFile
from itx.features.workspace.files import (
    File,
    Files,
    Listing,
    Page,
    StoredPage,
    first_of,
    paged,
    size_of,
)
from itx.features.workspace.manifest import Manifest, StoredManifest, WorkspaceLimits
from itx.platform.blobs import TRANSFERS, Blobs
from itx.platform.errors import ItxError
from itx.platform.ids import digest
from itx.platform.store import Store, put, retry_on_conflict
from itx.platform.table import Action, Check, ConditionFailed, Expect, Key, Put, Row

T = TypeVar("T")

_CACHE_SIZE = 4
_CACHED_PAGES = 100


class GitObject(NamedTuple):
    sha: str
    kind: int
    """Git's number for its type."""
    content: bytes


class Bundle:
    """Git objects in a zip file, so that reading one needs no index and resolves no delta."""

    def __init__(self, data: bytes) -> None:
        self.data = data
        self._zip = zipfile.ZipFile(io.BytesIO(data))

    @classmethod
    def of(cls, objects: Iterable[GitObject], after: "Bundle | None" = None) -> "Bundle":
        buffer = io.BytesIO(after.data if after else b"")
        with zipfile.ZipFile(buffer, "a", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
            present = set(archive.namelist())
            for each in objects:
                if each.sha not in present:
                    present.add(each.sha)
                    archive.writestr(each.sha, bytes([each.kind]) + each.content)
        return cls(buffer.getvalue())

    def __contains__(self, sha: str) -> bool:
        return sha in self._zip.NameToInfo

    def __getitem__(self, sha: str) -> GitObject:
        data = self._zip.read(sha)
        return GitObject(sha, data[0], data[1:])

    def size_of(self, sha: str) -> int:
        return self._zip.getinfo(sha).file_size - 1

    def __iter__(self) -> Iterator[GitObject]:
        return (self[sha] for sha in self._zip.namelist())


class _Superseded(Exception):
    """A blob was deleted by a change that came after its manifest was read."""


class Storages:
    """Gives each context's Storage, and keeps the locks and caches that a process shares."""

    def __init__(self, store: Store, blobs: Blobs, env: Mapping[str, str]) -> None:
        self.store, self.blobs, self._env = store, blobs, env
        # A cache's key determines its value, so no entry can be stale.
        self.bundle = lru_cache(_CACHE_SIZE)(lambda name: Bundle(self.blob(name)))
        self.manifest = lru_cache(_CACHE_SIZE)(self._decode)
        self.page = lru_cache(_CACHED_PAGES)(
            lambda name: Listing.model_validate_json(self.blob(name)).files
        )
        self._locks: WeakValueDictionary[Key, threading.RLock] = WeakValueDictionary()

    @cached_property
    def limits(self) -> WorkspaceLimits:
        return WorkspaceLimits.from_env(self._env)

    def of(self, context: Context, call: Call | None = None) -> "Storage":
        lock = self._locks.setdefault(context.key, threading.RLock())
        return Storage(self, context, lock, call)

    def blob(self, name: str) -> bytes:
        data = self.blobs.get(name)
        if data is None:
            raise _Superseded
        return data

    def _decode(self, key: Key, data: str) -> StoredManifest:
        try:
            return self.store.decode(Row(key, data), StoredManifest).value
        except ItxError as error:
            if error.code == "NOT_FOUND":
                raise _Superseded from None
            raise


class Storage:
    """One call's access to one workspace. Taint passes between the two, both ways."""

    def __init__(
        self, storages: Storages, context: Context, lock: "threading.RLock", call: Call | None
    ) -> None:
        self._call = call
        self.limits = storages.limits
        self.lock = lock
        """It saves a script's parallel calls from retrying. The conditions keep them correct."""
        self._storages = storages
        self._store, self._blobs = storages.store, storages.blobs
        self._context = context
        self._key = Key(context.partition("workspace"), "manifest")
        self._new: dict[str, bytes] = {}

    def read(self, view: Callable[[Manifest], T]) -> T:
        races = retry_on_conflict("the workspace")
        while True:
            next(races)
            try:
                return view(self._load()[1])
            except _Superseded:
                continue

    def change(self, edit: Callable[[Manifest], Manifest], receipt: Put | None = None) -> None:
        """Raises ConditionFailed only for the receipt."""
        with self.lock:
            for _ in retry_on_conflict("the workspace"):
                self._new = {}
                try:
                    row, old = self._load()
                    new = edit(old).replace(revision=old.revision + 1)
                    if len(new.files) > len(old.files) or new.size > old.size:
                        self.limits.check(len(new.files), new.size)
                    unused = old.blobs_apart_from(new) - new.blobs_apart_from(old)
                except _Superseded:
                    continue
                if self._call and not new.taint:
                    new = new.replace(taint=self._call.taint)
                if self._commit(row, self._stored(new), unused, receipt):
                    return

    def keep(self, data: bytes) -> str:
        """Name a new blob for `change` to store. The name is unique, so deleting it is safe."""
        name = secrets.token_hex(12)
        self._new[name] = data
        return name

    def content(self, file: File) -> bytes:
        if file.bundled:
            return self.bundle(file.blob)[file.sha].content
        return self._storages.blob(self._blob_name(file.blob))

    def opened(self, manifest: Manifest, path: str) -> StoredFile:
        file = manifest.file(path)
        version, content = f"{file.blob}/{file.sha}", partial(self.content, file)
        return StoredFile(path, file.size, version, content, manifest.taint)

    def link(self, file: File, content_type: str, disposition: str) -> str | None:
        """A cloned file has no blob of its own, so its link is to a copy that soon expires."""
        name = f"{TRANSFERS}/{digest(file.blob, file.sha)}" if file.bundled else None
        url = self._blobs.download_link(
            name or self._blob_name(file.blob), content_type, disposition
        )
        if url and name:
            self._blobs.put(name, self.content(file))
        return url

    def bundle(self, name: str) -> Bundle:
        return self._storages.bundle(self._blob_name(name))

    def erase(self) -> None:
        self._store.purge(self._key.partition)

    def _load(self) -> tuple[Row | None, Manifest]:
        (row,) = self._store.table.get([self._key])
        stored = self._storages.manifest(row.key, row.data) if row else StoredManifest()
        files = Files(stored.pages or paged(stored.files), self._load_page)
        manifest = Manifest(stored.revision, files, stored.checkouts, stored.taint)
        if manifest.is_empty:
            manifest = manifest.replace(taint=None)
        if self._call:
            self._call.take_in(manifest.taint)
        return row, manifest

    def _load_page(self, page: StoredPage) -> dict[str, File]:
        return self._storages.page(self._blob_name(page.blob))

    def _stored(self, manifest: Manifest) -> StoredManifest:
        stored = StoredManifest(
            revision=manifest.revision, checkouts=manifest.checkouts, taint=manifest.taint
        )
        match manifest.files.pages:
            case [dict() as only]:
                return stored.replace(files=only)
            case pages:
                return stored.replace(pages=[self._stored_page(page) for page in pages])

    def _stored_page(self, page: Page) -> StoredPage:
        if isinstance(page, StoredPage):
            return page
        blob = self.keep(Listing(files=page).model_dump_json().encode())
        return StoredPage(first=first_of(page), count=len(page), size=size_of(page), blob=blob)

    def _commit(
        self, row: Row | None, new: StoredManifest, unused: set[str], receipt: Put | None
    ) -> bool:
        for name, data in self._new.items():
            self._blobs.put(self._blob_name(name), data)
        actions: list[Action] = [put(self._key, new, when=row.tag if row else Expect.ABSENT)]
        if self._context.ancestors:
            actions.append(Check(self._context.key, Expect.PRESENT))
        try:
            self._store.write(*actions, *filter(None, [receipt]))
        except ConditionFailed as failure:
            self._delete(set(self._new))
            if self._context.key in failure.keys:
                raise ItxError("NOT_FOUND", "The workspace's context has been deleted.") from None
            if failure.keys == {self._key}:
                return False
            raise
        self._delete(unused)
        if row:
            self._store.release(row)
        return True

    def _delete(self, names: set[str]) -> None:
        for name in names:
            self._blobs.delete(self._blob_name(name))

    def _blob_name(self, name: str) -> str:
        """The blob's name within the folder that `Store.purge` empties."""
        return f"{digest(self._key.partition)}/{name}"
