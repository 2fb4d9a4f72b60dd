"""The reads of the table on SQLite, which a server and a read-only command share."""

import json
import sqlite3
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, closing

from itx.platform.table import Key, Put, Row, SortRange, check_key
from itx.platform.watching import Watches

_SELECT = "SELECT sk, data, tag, counts FROM rows WHERE pk = ?"
_PAGE_ROWS = 200
_PAGE_CHARS = 1_000_000


class SqliteReader(ABC):
    def __init__(self) -> None:
        self._watches = Watches()

    @abstractmethod
    def _reading(self) -> AbstractContextManager[sqlite3.Connection]:
        """Lend a connection for one page of rows."""

    def get(self, keys: Sequence[Key]) -> list[Row | None]:
        for key in keys:
            check_key(*key)
        self._watches.note_read(keys)
        with self._reading() as reader:
            found = [reader.execute(f"{_SELECT} AND sk = ?", key).fetchone() for key in keys]
        return [row and _row(key.partition, *row) for key, row in zip(keys, found, strict=True)]

    def query(
        self,
        partition: str,
        *,
        prefix: str = "",
        after: str | None = None,
        before: str | None = None,
        limit: int | None = None,
        descending: bool = False,
    ) -> Iterator[Row]:
        check_key(partition)
        self._watches.note_read([partition])
        span = SortRange.of(prefix, after, before)
        while limit is None or limit > 0:
            wanted = min(limit or _PAGE_ROWS, _PAGE_ROWS)
            page, more = self._page(partition, span, wanted, descending)
            yield from page
            if not more:
                return
            last = page[-1].key.sort
            span = span._replace(stop=last) if descending else span._replace(start=last + "\0")
            limit = limit and limit - len(page)

    def scan(self, prefixes: Sequence[str]) -> Iterator[Put]:
        sql = (
            "SELECT pk, sk, data, tag, expires_at FROM rows"
            " WHERE (pk, sk) > (?, ?) AND pk < ? ORDER BY pk, sk LIMIT ?"
        )
        for prefix in prefixes:
            last, stop = Key(prefix, ""), SortRange.of(prefix, None, None).stop
            while True:
                with self._reading() as reader:
                    page = reader.execute(sql, (*last, stop, _PAGE_ROWS)).fetchall()
                for partition, sort, data, tag, expires_at in page:
                    last = Key(partition, sort)
                    yield Put(last, data, tag, expires_at=expires_at)
                if len(page) < _PAGE_ROWS:
                    break

    def _page(
        self, partition: str, span: SortRange, wanted: int, descending: bool
    ) -> tuple[list[Row], bool]:
        """The first rows of a range, and whether more may follow."""
        upper = "" if span.stop is None else "AND sk < ?"
        sql = f"{_SELECT} AND sk >= ? {upper} ORDER BY sk {'DESC' if descending else 'ASC'}"
        bounds = [bound for bound in span if bound is not None]
        page: list[Row] = []
        chars = 0
        with (
            self._reading() as reader,
            closing(reader.execute(sql, (partition, *bounds))) as cursor,
        ):
            for columns in cursor:
                page.append(_row(partition, *columns))
                chars += len(page[-1].data)
                if len(page) == wanted or chars >= _PAGE_CHARS:
                    return page, True
        return page, False


def _row(partition: str, sort: str, data: str, tag: str, counts: str | None) -> Row:
    return Row(Key(partition, sort), data, tag, json.loads(counts) if counts else {})
