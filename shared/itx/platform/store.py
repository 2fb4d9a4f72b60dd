"""Typed records over the table, with values too large for a row kept as blobs."""

import dataclasses
import json
import random
import secrets
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from typing import Generic, TypeVar

from itx.platform.blobs import Blobs
from itx.platform.errors import ItxError
from itx.platform.ids import digest
from itx.platform.records import Record
from itx.platform.rider import MAX_RIDING_ROWS, waiting_rider
from itx.platform.table import (
    MAX_ACTIONS,
    Action,
    Condition,
    ConditionFailed,
    Delete,
    Expect,
    Key,
    Put,
    Row,
    Table,
)

R = TypeVar("R", bound=Record)

# DynamoDB takes 400 KB a row and 4 MB a transaction.
_MAX_ROW_BYTES = 300_000
_MAX_WRITE_BYTES = 3_000_000
_BLOB_MARK = "@"


@dataclass(frozen=True, slots=True)
class Stored(Generic[R]):
    key: Key
    value: R
    tag: str


def put(key: Key, value: Record, when: Condition = None, expires_at: float | None = None) -> Put:
    """Write a record under a fresh tag, so that a write which expects the old tag fails."""
    return Put(key, value.to_text(), secrets.token_hex(8), when, expires_at)


def unchanged(stored: Stored[R] | None) -> Expect | str:
    """The condition that a row is still as it was read."""
    return stored.tag if stored else Expect.ABSENT


def retry_on_conflict(what: str, attempts: int = 60) -> Iterator[int]:
    """Pace a loop that reads, decides and writes. The caller leaves it once a write succeeds."""
    for attempt in range(attempts):
        yield attempt
        time.sleep(random.uniform(0, min(0.002 * 2**attempt, 0.4)))
    raise ItxError("CONFLICT", f"Too many writers are changing {what} at once. Try again.")


class Store:
    def __init__(self, table: Table, blobs: Blobs) -> None:
        self.table = table
        self._blobs = blobs

    def get(self, key: Key, kind: type[R]) -> Stored[R] | None:
        (row,) = self.table.get([key])
        return self.decode(row, kind) if row else None

    def read(self, key: Key, kind: type[R]) -> R | None:
        """The value alone, for a caller that needs no tag to write it back with."""
        stored = self.get(key, kind)
        return stored.value if stored else None

    def get_many(self, keys: Sequence[Key], kind: type[R]) -> list[Stored[R]]:
        """The rows that exist, in the order asked."""
        return [self.decode(row, kind) for row in self.table.get(keys) if row] if keys else []

    def rows(self, keys: Sequence[Key], just_read: Mapping[Key, Row | None]) -> list[Row | None]:
        """The rows in the order asked. Only those that the caller does not have are fetched."""
        missing = [key for key in keys if key not in just_read]
        fetched = dict(zip(missing, self.table.get(missing), strict=True)) if missing else {}
        return [just_read[key] if key in just_read else fetched[key] for key in keys]

    def query(
        self,
        partition: str,
        kind: type[R],
        *,
        prefix: str = "",
        after: str | None = None,
        before: str | None = None,
        limit: int | None = None,
        descending: bool = False,
    ) -> Iterator[Stored[R]]:
        rows = self.table.query(
            partition, prefix=prefix, after=after, before=before, limit=limit, descending=descending
        )
        return (self.decode(row, kind) for row in rows)

    def decode(self, row: Row, kind: type[R]) -> Stored[R]:
        data = self.text_of(row.data)
        if data is None:
            raise ItxError("NOT_FOUND", f"The large value of {row.key.sort} is no longer stored.")
        return Stored(row.key, kind.model_validate(json.loads(data)), row.tag)

    def text_of(self, data: str) -> str | bytes | None:
        """A row's JSON, wherever it is kept. None if its blob has been deleted."""
        is_blob = data.startswith(_BLOB_MARK)
        return self._blobs.get(data.removeprefix(_BLOB_MARK)) if is_blob else data

    def write(self, *actions: Action) -> None:
        """Apply all the actions and any waiting rider's or, raising ConditionFailed, none."""
        rider = waiting_rider() if actions else None
        riding = rider.rows(rider.facts) if rider else ()
        room = _MAX_WRITE_BYTES
        fitted: list[Action] = []
        for action in (*actions, *riding):
            if isinstance(action, Put):
                action = self.fit(action, min(_MAX_ROW_BYTES, max(room, 1_000)))
                room -= len(action.data.encode())
            fitted.append(action)
        if fitted:
            self.table.write(fitted)
        if rider:
            rider.written = riding

    def update(
        self,
        key: Key,
        kind: type[R],
        change: Callable[[R | None], R],
        what: str,
        *also: Action,
        expires_at: float | None = None,
    ) -> R:
        """Apply `change` to a row, or to None, and try again if another writer came first."""
        attempts = retry_on_conflict(what)
        while True:
            next(attempts)
            stored = self.get(key, kind)
            changed = change(stored.value if stored else None)
            with suppress(ConditionFailed):
                self.write(put(key, changed, unchanged(stored), expires_at), *also)
                return changed

    def delete_existing(self, key: Key, missing: ItxError, *also: Action) -> None:
        """Delete a row, or raise `missing` if there is none. `also` takes no conditions."""
        try:
            self.write(Delete(key, Expect.PRESENT), *also)
        except ConditionFailed:
            raise missing from None

    def fit(self, action: Put, max_bytes: int = _MAX_ROW_BYTES) -> Put:
        """The same write, with its value moved to a blob if it is too large."""
        data = action.data.encode()
        if len(data) <= max_bytes:
            return action
        # The name comes from the content, so a write that is tried again adds no second blob.
        name = f"{digest(action.key.partition)}/{digest(action.key.sort, action.data)}"
        self._blobs.put(name, data)
        return dataclasses.replace(action, data=_BLOB_MARK + name)

    def release(self, old: Row) -> None:
        """Free the blob of a row that has been replaced or deleted, if it had one."""
        if old.data.startswith(_BLOB_MARK):
            self._blobs.delete(old.data.removeprefix(_BLOB_MARK))

    def purge(self, partition: str, last: Key | None = None) -> None:
        """Delete a partition's rows and blobs. `last` goes last, so that a retry finds the rest."""
        self.clear(partition, last)
        if last:
            self.write(Delete(last))

    def clear(self, partition: str, kept: Key | None) -> None:
        """Delete a partition's blobs, and its rows but for one, which must have no blob."""
        keys = (row.key for row in self.table.query(partition) if row.key != kept)
        while batch := list(islice(keys, MAX_ACTIONS - MAX_RIDING_ROWS)):
            self.write(*map(Delete, batch))
        self._blobs.delete_under(digest(partition))
