import dataclasses
from concurrent.futures import ThreadPoolExecutor

import pytest

from itx.platform.table import ConditionFailed, Delete, Expect, Key, Put
from itx.streams.events import Draft
from itx.streams.heads import Head, StreamId
from itx.streams.streams import Streams, WriteConflict
from tests.support.refusals import refused

LOG = StreamId("default", "/log")


@pytest.fixture
def streams(backend):
    return Streams(backend)


def note(payload, key=None):
    return Draft("note", payload, key)


def contents(streams, stream=LOG, **options):
    head = streams.head(stream)
    events = streams.events(head.value, **options) if head and not head.value.deleted else []
    return [(event.offset, event.payload) for event in events]


def test_offsets_start_at_one_and_a_read_takes_any_range(streams):
    assert contents(streams) == []
    streams.append(LOG, [note("a"), note(0.5)])
    streams.append(LOG, [note(None)])

    assert contents(streams) == [(1, "a"), (2, 0.5), (3, None)]
    assert contents(streams, after=1, limit=1) == [(2, 0.5)]
    assert contents(streams, after=3) == contents(streams, after=99) == []
    assert contents(streams, StreamId("other", "/log")) == []


def test_a_decision_made_at_an_old_offset_writes_nothing(streams):
    streams.append(LOG, [note("first")])
    old = streams.head(LOG)
    streams.append(LOG, [note("winner")])

    drafts, row = [note("loser")], Put(Key("side", "row"), "{}")
    with pytest.raises(WriteConflict):
        streams.commit(LOG, old, old.value, drafts, streams.number(old.value, drafts), [row])
    assert contents(streams) == [(1, "first"), (2, "winner")]
    assert streams.backend.table.get([row.key]) == [None]


def test_a_failed_condition_beside_an_append_appends_nothing(streams):
    with pytest.raises(ConditionFailed):
        streams.append(LOG, [note("a")], [Put(Key("side", "row"), "{}", when=Expect.PRESENT)])
    assert contents(streams) == []


def test_a_repeated_key_gives_the_first_event_and_writes_nothing(streams):
    first = streams.append(LOG, [note("first", key="k")])
    row = Put(Key("side", "row"), "{}")

    assert streams.append(LOG, [note("second", key="k")], [row]) == first
    assert contents(streams) == [(1, "first")]
    assert streams.backend.table.get([row.key]) == [None]


def test_sixteen_writers_lose_nothing_and_leave_no_gap(streams):
    def write(writer):
        own = streams.append(LOG, [note(writer)])[0]
        return own, streams.append(LOG, [note("shared", key="k")])[0].offset

    with ThreadPoolExecutor(16) as pool:
        own, shared = zip(*pool.map(write, range(16)), strict=True)

    stored = contents(streams)
    assert [offset for offset, _ in stored] == list(range(1, 18))
    assert set(stored) == {(e.offset, e.payload) for e in own} | {(shared[0], "shared")}
    assert len(set(shared)) == 1


def test_payloads_beyond_a_row_and_a_transaction_come_back_whole(streams):
    payloads = ["é" * 1_000_000, *(str(n) * 290_000 for n in range(10)), *["x" * 290_000] * 5]
    streams.append(LOG, [note(payload) for payload in payloads])
    assert [payload for _, payload in contents(streams)] == payloads


def test_a_name_used_again_is_a_new_stream(streams):
    streams.append(LOG, [note("old", key="k")])
    old = streams.head(LOG)
    streams.erase(LOG, old)
    streams.append(LOG, [note("new", key="k")])

    assert contents(streams) == [(1, "new")]
    assert list(streams.backend.table.query(old.value.partition)) == []
    with pytest.raises(WriteConflict):  # The offset is the same; the incarnation is not.
        streams.commit(LOG, old, old.value)


def test_an_append_never_creates_or_revives_an_agent(streams):
    agent = StreamId.of_agent("default", "a")
    with refused("NOT_FOUND"):
        streams.append(agent, [note("a")])
    streams.commit(agent, None, Head(incarnation="inc_1", deleted=True))
    with refused("NOT_FOUND"):
        streams.append(agent, [note("a")])


def test_a_reader_waits_for_an_event_that_shows_later_than_its_head(local_backend):
    class Lagging:
        get, queries = local_backend.table.get, 0

        def query(self, partition, **options):
            self.queries += 1
            rows = local_backend.table.query(partition, **options)
            return (row for row in rows if self.queries > 2 or not row.key.sort.endswith("2"))

    Streams(local_backend).append(LOG, [note("a"), note("b"), note("c")])
    lagging = Streams(dataclasses.replace(local_backend, table=Lagging()))
    assert contents(lagging) == [(1, "a"), (2, "b"), (3, "c")]


def test_a_reader_is_told_of_an_event_that_is_gone(local_backend):
    streams = Streams(local_backend)
    streams.append(LOG, [note("a"), note("b"), note("c")])
    local_backend.store.write(Delete(streams.head(LOG).value.event_key(2)))
    with refused("NOT_FOUND", "Event 2"):
        contents(streams)
