"""The table on SQLite."""

import json
import math
import sqlite3
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from queue import SimpleQueue
from typing import TypeVar

from itx.platform.clock import Clock
from itx.platform.errors import ItxError
from itx.platform.fair_lock import FairLock
from itx.platform.local.disk import Disk, DiskFull, file_at_limit, file_size_limit
from itx.platform.local.reader import SqliteReader
from itx.platform.local.shrinking import REBUILT_WHILE_SERVING_BYTES, fold_log, shrink
from itx.platform.room import StorageUnavailable, is_making_room
from itx.platform.settings import KB, MB
from itx.platform.table import (
    FORMAT_VERSION,
    Action,
    Check,
    ConditionFailed,
    Delete,
    Expect,
    Increment,
    Put,
    check_format,
    check_key,
    check_write,
)

T = TypeVar("T")

_SCHEMA = f"""
BEGIN;
CREATE TABLE rows (
    pk TEXT NOT NULL, sk TEXT NOT NULL,
    tag TEXT NOT NULL, counts TEXT, expires_at REAL, data TEXT NOT NULL,
    PRIMARY KEY (pk, sk)
);
CREATE INDEX rows_by_expiry ON rows (expires_at) WHERE expires_at IS NOT NULL;
PRAGMA user_version = {FORMAT_VERSION};
COMMIT;
"""
# A thread keeps its connection while it waits for the GIL, so readers would queue for a single one.
_READERS = 4
_SWEEP_EVERY_SECONDS = 600
_SWEEP_ROWS = 1_000
_SHRINKING_STEPS = 4
# Under a limit on the database's size, this much is kept for the writes that a deletion needs.
_KEPT_BYTES = 1 * MB
# After a refusal the table counts as full until it could take the largest row again.
_HEALTHY_BYTES = 300_000
_CHECK_EVERY_BYTES = 64 * KB
_WRITE_OVERHEAD_BYTES = 4 * KB


class SqliteTable(SqliteReader):
    """Reads have connections of their own, so they never wait for a writer's fsync."""

    def __init__(self, path: Path, clock: Clock, disk: Disk) -> None:
        super().__init__()
        self._path, self._clock, self._disk = path, clock, disk
        self._is_closed = False
        self._unchecked_bytes = _CHECK_EVERY_BYTES
        self._next_sweep = clock.monotonic() + _SWEEP_EVERY_SECONDS
        self._writer, self._write_lock = _open_for_writing(path, disk), FairLock()
        self._readers: SimpleQueue[sqlite3.Connection] = SimpleQueue()
        for _ in range(_READERS):
            self._readers.put(_connect(path))
        self.give_back_room(rebuild_up_to=math.inf)
        self._refused_for = self._shortage(0)

    def close(self) -> None:
        with self._write_lock, self._all_readers() as readers:
            self._is_closed = True
            for connection in (*readers, self._writer):
                connection.close()

    def write(self, actions: Sequence[Action]) -> None:
        check_write(actions)
        size = sum(len(action.data) for action in actions if isinstance(action, Put))
        only_deletes = all(isinstance(action, Delete | Check) for action in actions)
        self._commit(partial(self._apply, actions), None if only_deletes else size)
        self._watches.note_written(each.key for each in actions if not isinstance(each, Check))

    def increment(self, increment: Increment) -> Mapping[str, int]:
        check_key(*increment.key)
        counts = self._commit(partial(self._add, increment), 0)
        self._watches.note_written([increment.key])
        return counts

    def check_room(self) -> None:
        """Raise DiskFull if the disk is short of room, or a refused write still would be."""
        cause = self._disk.shortage()
        if self._refused_for and not cause:
            with self._write_lock:
                self._check_open()
                cause = self._refused_for = self._shortage(_HEALTHY_BYTES)
        if cause:
            raise DiskFull(cause)

    def give_back_room(self, rebuild_up_to: float = REBUILT_WHILE_SERVING_BYTES) -> None:
        """Shrink the file by a bounded amount, in steps between which others may write."""
        for _ in range(_SHRINKING_STEPS):
            with self._write_lock:
                self._check_open()
                if not shrink(self._writer, self._path, rebuild_up_to):
                    return
                with self._all_readers():
                    fold_log(self._writer)

    def _apply(self, actions: Sequence[Action]) -> None:
        if failed := [action.key for action in actions if not self._holds(action)]:
            raise ConditionFailed(failed)
        if puts := [action for action in actions if isinstance(action, Put)]:
            # Each statement hands the interpreter to another thread, while every writer waits.
            self._writer.execute(
                f"INSERT INTO rows VALUES {', '.join(['(?, ?, ?, NULL, ?, ?)'] * len(puts))}"
                " ON CONFLICT DO UPDATE SET tag = excluded.tag, counts = NULL,"
                " expires_at = excluded.expires_at, data = excluded.data",
                [value for it in puts for value in (*it.key, it.tag, it.expires_at, it.data)],
            )
        for action in actions:
            match action:
                case Delete(key):
                    self._writer.execute("DELETE FROM rows WHERE pk = ? AND sk = ?", key)
                case Increment():
                    self._add(action)

    @contextmanager
    def _reading(self) -> Iterator[sqlite3.Connection]:
        reader = self._readers.get()
        try:
            self._check_open()
            yield reader
        finally:
            self._readers.put(reader)

    @contextmanager
    def _all_readers(self) -> Iterator[list[sqlite3.Connection]]:
        """Call this only under the write lock. Two callers could each take some, and deadlock."""
        readers = [self._readers.get() for _ in range(_READERS)]
        try:
            yield readers
        finally:
            for reader in readers:
                self._readers.put(reader)

    def _commit(self, change: Callable[[], T], size: int | None) -> T:
        """`size` is about how many bytes the change adds, or None if it only deletes."""
        is_deleting = size is None or is_making_room()
        with self._write_lock:
            self._check_open()
            if not is_deleting:
                self._require_room(size or 0)
            try:
                return self._transact(change)
            except DiskFull:
                if is_deleting:
                    self._disk.give_up_reserve()
                # Once the log has been folded into the database, its room can be used again.
                with suppress(sqlite3.OperationalError), self._all_readers():
                    self._writer.execute("PRAGMA wal_checkpoint(RESTART)")
            try:
                return self._transact(change)
            except DiskFull as error:
                self._refused_for = error.cause
                raise

    def _transact(self, change: Callable[[], T]) -> T:
        try:
            with self._writer:
                self._writer.execute("BEGIN IMMEDIATE")
                result = change()
                self._sweep()
        except sqlite3.OperationalError as error:
            if cause := _lack_of_room(error, self._path, self._disk):
                raise DiskFull(cause) from error
            raise
        return result

    def _require_room(self, size: int) -> None:
        """Small writes share one check of the free space, since it blocks every other writer."""
        self._unchecked_bytes += size + _WRITE_OVERHEAD_BYTES
        if self._unchecked_bytes >= _CHECK_EVERY_BYTES:
            if cause := self._shortage(size):
                self._refused_for = cause
                raise DiskFull(cause)
            self._unchecked_bytes = 0

    def _shortage(self, size: int) -> str | None:
        """Why the database should not take `size` more bytes. Freed pages are used first."""
        page, pages, free_pages, max_pages = (
            self._writer.execute(f"PRAGMA {name}").fetchone()[0]
            for name in ("page_size", "page_count", "freelist_count", "max_page_count")
        )
        ceiling = min(max_pages * page, file_size_limit())
        needed = (pages - free_pages) * page + size + min(_KEPT_BYTES, ceiling / 4)
        if needed > ceiling:
            return f"the database is near its limit of {ceiling:,} bytes"
        return self._disk.shortage(size) if needed > pages * page else None

    def _check_open(self) -> None:
        if self._is_closed:
            raise StorageUnavailable("The server is stopping. Try again soon.")

    def _holds(self, action: Action) -> bool:
        if isinstance(action, Increment) or action.when is None:
            return True
        sql = "SELECT tag FROM rows WHERE pk = ? AND sk = ?"
        found = self._writer.execute(sql, action.key).fetchone()
        if found is None:
            return action.when is Expect.ABSENT
        return action.when in (Expect.PRESENT, found[0])

    def _add(self, increment: Increment) -> dict[str, int]:
        sql = "SELECT counts FROM rows WHERE pk = ? AND sk = ? AND counts IS NOT NULL"
        found = self._writer.execute(sql, increment.key).fetchone()
        counts: Counter[str] = Counter(json.loads(found[0]) if found else {})
        counts.update(increment.amounts)
        self._writer.execute(
            "INSERT INTO rows VALUES (?, ?, '', ?, ?, '') ON CONFLICT DO UPDATE"
            " SET counts = excluded.counts, expires_at = coalesce(excluded.expires_at, expires_at)",
            (*increment.key, json.dumps(counts), increment.expires_at),
        )
        return dict(counts)

    def _sweep(self) -> None:
        """Drop a bounded batch of expired rows, inside a write that pays for an fsync anyway."""
        if self._clock.monotonic() < self._next_sweep:
            return
        swept = self._writer.execute(
            "DELETE FROM rows WHERE rowid IN (SELECT rowid FROM rows WHERE expires_at < ? LIMIT ?)",
            (self._clock.now(), _SWEEP_ROWS),
        )
        if swept.rowcount < _SWEEP_ROWS:
            self._next_sweep = self._clock.monotonic() + _SWEEP_EVERY_SECONDS


def _connect(path: Path) -> sqlite3.Connection:
    return sqlite3.connect(path, timeout=30, isolation_level=None, check_same_thread=False)


def _open_for_writing(path: Path, disk: Disk) -> sqlite3.Connection:
    path.touch(mode=0o600)
    connection = _connect(path)
    try:
        (version,) = connection.execute("PRAGMA user_version").fetchone()
        check_format(version, str(path))
        if version == 0:
            connection.execute("PRAGMA auto_vacuum = INCREMENTAL")
        connection.execute("PRAGMA journal_mode = WAL")
        # Without this, the text of a deleted row stays in the file until its page is used again.
        connection.execute("PRAGMA secure_delete = ON")
        # With less than FULL, a power cut could take back a write that was acknowledged.
        # On macOS only `fullfsync` makes the drive flush its own cache.
        connection.execute("PRAGMA synchronous = FULL")
        connection.execute("PRAGMA fullfsync = ON")
        if version == 0:
            connection.executescript(_SCHEMA)
        elif version < FORMAT_VERSION:  # Its rows are read forward. This keeps older releases out.
            connection.execute(f"PRAGMA user_version = {FORMAT_VERSION}")
    except sqlite3.DatabaseError as error:
        cause = _lack_of_room(error, path, disk)
        connection.close()
        raise DiskFull(cause) if cause else _cannot_open(path, error) from error
    except ItxError:
        connection.close()
        raise
    return connection


def _cannot_open(path: Path, error: sqlite3.DatabaseError) -> ItxError:
    advice = {
        sqlite3.SQLITE_CORRUPT: "Restore it from a backup",
        sqlite3.SQLITE_NOTADB: "Restore it from a backup",
        sqlite3.SQLITE_BUSY: "Stop the program that has it open",
    }.get(_primary_code(error), "Check its permissions and its disk")
    why = f"{path} cannot be opened as itx's database ({error})."
    return ItxError("INTERNAL", f"{why} {advice}, or choose another folder with --data.")


def _lack_of_room(error: sqlite3.DatabaseError, path: Path, disk: Disk) -> str | None:
    """SQLite reports a quota or a limit on a file's size as a mere I/O error."""
    code = _primary_code(error)
    if code not in (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR, sqlite3.SQLITE_CANTOPEN):
        return None
    cause = disk.diagnose() or file_at_limit(path)
    return cause or (str(error) if code == sqlite3.SQLITE_FULL else None)


def _primary_code(error: sqlite3.DatabaseError) -> int:
    return error.sqlite_errorcode & 0xFF
