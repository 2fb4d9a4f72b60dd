import pytest

from itx.platform.records import Record
from itx.platform.store import Store
from itx.platform.table import Delete, Put
from itx.streams.cursor import SNAPSHOT_EVERY, Cursor, Fold
from itx.streams.events import Draft
from itx.streams.heads import StreamId
from itx.streams.streams import Streams, WriteConflict

LOG = StreamId("default", "/log")
LENGTH = SNAPSHOT_EVERY + 3


class Text(Record):
    text: str = ""


class Reader:
    """Joins the payloads, and notes which events it had to fold."""

    def __init__(self, backend):
        self.backend, self.streams = backend, Streams(backend)
        self.folded = []

    def open(self, version=1):
        """Each has a store of its own, as another process would, and so parses what is stored."""
        self.folded.clear()
        store = Store(self.backend.table, self.backend.blobs)
        return Cursor(store, self.streams, LOG, Fold(Text, self._apply, version))

    def _apply(self, state, event):
        self.folded.append(event.offset)
        return Text(text=state.text + event.payload)


def commit(cursor, payloads):
    drafts = [Draft("note", payload) for payload in payloads]
    cursor.commit(drafts, *cursor.preview(drafts), cursor.head)


@pytest.fixture
def reader(backend):
    """Over a stream with a snapshot and three events after it."""
    reader = Reader(backend)
    cursor = reader.open()
    commit(cursor, "a" * SNAPSHOT_EVERY)
    commit(cursor, "bcd")
    return reader


def test_a_reader_folds_only_what_follows_the_snapshot(reader):
    cursor = reader.open()
    assert cursor.state.text == "a" * SNAPSHOT_EVERY + "bcd"
    assert reader.folded == [LENGTH - 2, LENGTH - 1, LENGTH]

    reader.streams.append(LOG, [Draft("note", "e")])
    cursor.refresh()
    assert reader.folded[3:] == [LENGTH + 1]


def test_a_process_does_not_parse_the_snapshot_that_it_wrote(backend):
    fold = Fold(Text, lambda state, event: Text(text=state.text + event.payload), 1)
    writer = Cursor(backend.store, Streams(backend), LOG, fold)
    commit(writer, "a" * SNAPSHOT_EVERY)
    commit(writer, "")
    assert Cursor(backend.store, Streams(backend), LOG, fold).state is writer.state


def test_a_snapshot_that_is_missing_or_unreadable_only_costs_a_longer_read(reader, backend):
    key = LOG.snapshot_key
    stored = backend.table.get([key])[0].data
    for damage in [
        Delete(key),
        Put(key, stored[:-9]),
        Put(key, stored.replace('{"text":', '{"text":[],"other":')),
        Put(key, "@a/blob-that-is-gone"),
    ]:
        backend.table.write([damage])
        assert reader.open().state.text == "a" * SNAPSHOT_EVERY + "bcd"
        assert len(reader.folded) == LENGTH


def test_a_snapshot_of_another_version_is_ignored_and_then_replaced(reader):
    cursor = reader.open(version=2)
    assert len(reader.folded) == LENGTH
    commit(cursor, "e")
    assert reader.open(version=2).state.text.endswith("abcde")
    assert reader.folded == [LENGTH + 1]


def test_a_snapshot_or_a_cursor_of_an_earlier_incarnation_is_not_used(reader, backend):
    stale, (snapshot,) = reader.open(), backend.table.get([LOG.snapshot_key])
    reader.streams.erase(LOG, stale.stored)
    reader.streams.append(LOG, [Draft("note", "z")] * LENGTH)
    backend.table.write([Put(snapshot.key, snapshot.data)])

    assert reader.open().state.text == "z" * LENGTH
    with pytest.raises(WriteConflict):
        commit(stale, "e")
    stale.refresh()
    assert stale.state.text == "z" * LENGTH


def test_the_loser_of_a_race_refolds_and_commits(reader):
    winner, loser = reader.open(), reader.open()
    commit(winner, "w")
    with pytest.raises(WriteConflict):
        commit(loser, "l")
    loser.refresh()
    commit(loser, "l")
    assert reader.open().state.text.endswith("dwl")


def test_a_large_snapshot_frees_the_one_that_it_replaces(local_backend):
    reader = Reader(local_backend)
    cursor, blobs = reader.open(), []
    commit(cursor, ["a" * 20_000] * SNAPSHOT_EVERY)
    for _ in range(2):
        commit(cursor, "b" * SNAPSHOT_EVERY)
        blobs.append(local_backend.table.get([LOG.snapshot_key])[0].data.removeprefix("@"))

    assert [local_backend.blobs.get(name) is not None for name in blobs] == [False, True]
    assert reader.open().state == cursor.state
    assert len(reader.folded) == SNAPSHOT_EVERY
