"""Reading a data folder that a server, perhaps of an older release, is using."""

import sqlite3
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext
from pathlib import Path

from itx.platform.clock import SystemClock
from itx.platform.errors import ItxError
from itx.platform.local.disk import Disk
from itx.platform.local.files import FolderBlobs
from itx.platform.local.reader import SqliteReader
from itx.platform.store import Store
from itx.platform.table import Action, Increment, check_format


@contextmanager
def read_only_store(folder: Path) -> Iterator[Store]:
    """This takes no lock and keeps the format, so the older release can still open the folder."""
    database = folder.resolve() / "itx.db"
    if not database.is_file():
        raise ItxError("NOT_FOUND", f"{folder} is not a data folder: it has no itx.db.")
    try:
        with closing(sqlite3.connect(f"{database.as_uri()}?mode=ro", uri=True)) as connection:
            check_format(connection.execute("PRAGMA user_version").fetchone()[0], str(database))
            disk = Disk(folder, SystemClock(), keeps_reserve=False)
            yield Store(_ReadOnlyTable(connection), FolderBlobs(folder / "blobs", disk))
    except sqlite3.DatabaseError as error:
        raise ItxError("INTERNAL", f"{database} cannot be read ({error}).") from None


class _ReadOnlyTable(SqliteReader):
    def __init__(self, connection: sqlite3.Connection) -> None:
        super().__init__()
        self._connection = connection

    def write(self, actions: Sequence[Action]) -> None:
        raise PermissionError("The data folder is open only for reading.")

    def increment(self, increment: Increment) -> Mapping[str, int]:
        raise PermissionError("The data folder is open only for reading.")

    def _reading(self) -> AbstractContextManager[sqlite3.Connection]:
        return nullcontext(self._connection)
