"""The documents, each stored apart from its definition, since every call reads that."""

import threading

from itx.contexts.contexts import Context
from itx.features.openapi.api import Api
from itx.features.openapi.document import Document
from itx.platform.errors import ItxError
from itx.platform.jsontext import dump_json
from itx.platform.records import Record
from itx.platform.settings import MB, readable_size
from itx.platform.store import Store, put
from itx.platform.table import Key, Put

_MAX_STORED_BYTES = 10 * MB
_MAX_KEPT_BYTES = 20 * MB
"""This is of their JSON. As Python's objects they take some six times as much."""


class StoredDocument(Record):
    document: Document
    size: int


class Library:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._kept: dict[Key, tuple[Api, int]] = {}
        """Each with its size, from the least recently used."""
        self._reading = threading.Lock()

    def get(self, project: str, owner: str, digest: str) -> Api:
        """A digest always names the same document. Concurrent calls share one read of it."""
        key = _key(project, owner, digest)
        with self._reading:
            self._kept[key] = self._kept.pop(key) if key in self._kept else self._read(key)
            return self._kept[key][0]

    def keeping(self, context: Context, digest: str, document: Document) -> Put:
        """The store moves a large one to a blob, and both go when the context is deleted."""
        size = len(dump_json(document).encode())
        if size > _MAX_STORED_BYTES:
            raise ItxError(
                "TOO_LARGE",
                "Without its examples and extensions the document is still over the limit of "
                f"{readable_size(_MAX_STORED_BYTES)}. Use a part of it.",
                {"limit": _MAX_STORED_BYTES},
            )
        stored = StoredDocument(document=document, size=size)
        return put(_key(context.project, context.id, digest), stored)

    def _read(self, key: Key) -> tuple[Api, int]:
        stored = self._store.read(key, StoredDocument)
        if stored is None:
            raise ItxError("NOT_FOUND", "This context has no document with that digest.")
        while self._kept and stored.size + sum(n for _, n in self._kept.values()) > _MAX_KEPT_BYTES:
            del self._kept[next(iter(self._kept))]
        return Api(stored.document), stored.size


def _key(project: str, owner: str, digest: str) -> Key:
    return Key(Context(id=owner, project=project).partition("revisions"), f"document#{digest}")
