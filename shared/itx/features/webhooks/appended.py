"""The deliveries that were appended to streams, listed by time so that old ones can be deleted."""

from contextlib import suppress
from dataclasses import dataclass

from itx.platform.clock import iso_time
from itx.platform.records import Record
from itx.platform.store import Stored, put, retry_on_conflict
from itx.platform.table import ConditionFailed, Delete, Key, Put, Row
from itx.streams import gaps
from itx.streams.events import Event
from itx.streams.heads import Head, StreamId
from itx.streams.streams import Streams, WriteConflict, key_of_use


class Appended(Record):
    path: str
    key: str
    """The idempotency key of the delivery's event."""
    is_keyed: bool
    """A key in the payload chose the stream, so the stream is deleted once it is empty."""


def appended_row(project: str, appended: Appended, now: float) -> Put:
    return put(Key(_partition(project), f"{iso_time(now)}#{appended.key}"), appended)


def _partition(project: str) -> str:
    return f"appended#{project}"


@dataclass(frozen=True)
class AppendedEvents:
    streams: Streams

    def partition(self, project: str) -> str:
        return _partition(project)

    def remove(self, project: str, row: Row) -> None:
        """The row goes last, so that a retry after a crash finishes the job."""
        backend = self.streams.backend
        appended = backend.store.decode(row, Appended).value
        stream = StreamId(project, appended.path)
        for _ in retry_on_conflict(f"the stream {stream.path}"):
            with suppress(WriteConflict, ConditionFailed):
                head = self.streams.head(stream)
                head = head and self._delete_event(stream, head, appended.key)
                later = []
                if head and appended.is_keyed and self._is_empty(head.value):
                    if head.value.watch:  # A script waits, so the stream gets another look later.
                        later = [appended_row(project, appended, backend.clock.now())]
                    else:
                        self._delete_empty_stream(head)
                backend.store.write(Delete(row.key), *later)
                return

    def _delete_event(self, stream: StreamId, head: Stored[Head], key: str) -> Stored[Head]:
        """A gap takes the event's place, so the other events keep their offsets."""
        store, old = self.streams.backend.store, head.value
        event = self.streams.find(old, key)
        if event is None:
            return head
        (row,) = store.table.get([old.event_key(event.offset)])
        actions = [*gaps.deletion(store, old, [event]), Delete(key_of_use(old, key))]
        new = self.streams.commit(stream, head, old, actions=actions)
        if row:
            store.release(row)
        return new

    def _is_empty(self, head: Head) -> bool:
        last = self.streams.backend.store.read(head.event_key(head.offset), Event)
        return last is not None and gaps.covers_all_before(last)

    def _delete_empty_stream(self, head: Stored[Head]) -> None:
        """One write on the head as it was read, so a delivery that has just come is never lost."""
        store, old = self.streams.backend.store, head.value
        store.write(Delete(head.key, head.tag), Delete(old.event_key(old.offset)))
        store.purge(old.partition)
