"""The calls that wait for an event of a stream.

Each has a row with its stream, by which it is woken, and one with its execution, by which both
are removed. They are written on condition that the head is the one in which the event was looked
for, so an append either comes first and is found, or comes after and sees the watch.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

from itx.contexts.calls import Call, Pending, execution_partition
from itx.executions.records import Execution, record_key, transition
from itx.platform.errors import ItxError
from itx.platform.records import Record
from itx.platform.store import Store, Stored, put, retry_on_conflict
from itx.platform.table import Action, Check, ConditionFailed, Delete, Key
from itx.streams.events import Event
from itx.streams.heads import Head, StreamId, Watch
from itx.streams.retired import Skipped
from itx.streams.room import admit_stream
from itx.streams.streams import Streams, WriteConflict
from itx.streams.watches import Watched

_PREFIX = "stream-wait#"
_BUSY_SECONDS = 2
_EVENTS_A_LOOK = 10_000
"""A longer search goes on in a later look, so that it never keeps a runner from handing over."""


class Waiter(Record):
    project: str
    execution_id: str
    call_id: str
    path: str
    incarnation: str
    after: int
    """No event up to this offset is the one that it waits for."""
    type: str | None

    @property
    def watched(self) -> Watched:
        return Watched(StreamId(self.project, self.path), self.incarnation)

    @property
    def key_with_stream(self) -> Key:
        return Key(self.watched.partition, self.call_id)

    @property
    def key_with_execution(self) -> Key:
        return _key(self.project, self.execution_id, self.call_id)


@dataclass(frozen=True)
class StreamWaits:
    store: Store
    streams: Streams

    def look(
        self, call: Call, stream: StreamId, after: int, type: str | None, deadline: float
    ) -> Event | Pending | None:
        """The first such event, or None if the deadline has passed without one."""
        try:
            for _ in retry_on_conflict(f"the stream {stream.path}"):
                with suppress(WriteConflict, ConditionFailed):
                    return self._look(call, stream, after, type, deadline)
        except ItxError as error:
            if error.code not in ("CONFLICT", "RATE_LIMITED"):
                raise
        # A crowd at one stream delays a wait, and must not fail it.
        return Pending(self.streams.backend.clock.now() + _BUSY_SECONDS)

    def end_all(self, stored: Stored[Execution]) -> None:
        """Remove an execution's waits: ConditionFailed unless its record is still `stored`."""
        if stored.value.has_stream_waits:
            for row in list(self.store.query(stored.value.partition, Waiter, prefix=_PREFIX)):
                self._end(row.value, Check(stored.key, stored.tag))

    def drop_idle_watch(self, watched: Watched) -> bool:
        """If no script waits any more, remove the watch, and any head that only held it."""
        for _ in retry_on_conflict(f"the stream {watched.stream.path}"):
            old = self.watched_head(watched)
            if old is None or any(self.store.table.query(watched.partition, limit=1)):
                return False
            with suppress(WriteConflict, ConditionFailed):
                if old.value.offset:
                    head = old.value.replace(watch=None)
                    self.streams.commit(watched.stream, old, head, actions=watched.clear_timer())
                else:
                    self.store.write(Delete(old.key, old.tag), *watched.clear_timer())
                break
        return True

    def watched_head(self, watched: Watched) -> Stored[Head] | None:
        old = self.streams.head(watched.stream)
        return old if old and old.value.watch and _is_head_of(old, watched) else None

    def _look(
        self, call: Call, stream: StreamId, after: int, type: str | None, deadline: float
    ) -> Event | Pending | None:
        now = self.streams.backend.clock.now()
        earlier = self.store.read(_key(call.project, call.execution_id, call.id), Waiter)
        if earlier and earlier.path != stream.path:  # A grant has changed what its path means.
            self._end(earlier)
            earlier = None
        old = self.streams.head(stream)
        head = old.value if old else Head.new()
        is_gone = head.deleted or (old is None and stream.wake is not None)
        if is_gone or (earlier and not _is_head_of(old, earlier.watched)):
            if now >= deadline:  # Its own time-out may have removed an empty stream.
                return None
            raise ItxError("NOT_FOUND", "The stream was deleted before such an event came.")
        after = earlier.after if earlier else after
        read = self.streams.events(head, after, _EVENTS_A_LOOK)
        events = (each for each in read if each.type != Skipped.type)
        if found := next((each for each in events if type in (None, each.type)), None):
            # The other row is the notifier's to delete. If this runner has been taken over, that
            # row is all that will wake its successor.
            self.store.write(*([Delete(earlier.key_with_execution)] if earlier else []))
            call.take_in(head.taint)
            return found
        searched = max(after, min(after + _EVENTS_A_LOOK, head.offset))
        has_more = searched < head.offset
        if now >= deadline and not has_more:
            if earlier:
                self._end(earlier)
            return None
        waiter = Waiter(
            project=call.project,
            execution_id=call.execution_id,
            call_id=call.id,
            path=stream.path,
            incarnation=head.incarnation,
            after=searched,
            type=type,
        )
        if waiter != earlier or not self.store.table.get([waiter.key_with_stream])[0]:
            self._register(waiter, old, head)
        return Pending(now if has_more else deadline)

    def _register(self, waiter: Waiter, old: Stored[Head] | None, head: Head) -> None:
        """A stream that does not exist yet is given a head with no events, to hold the watch."""
        stream = waiter.watched.stream
        if old is None:
            admit_stream(self.streams, stream)
        watch = head.watch or Watch(told=head.offset)
        rows = [put(key, waiter) for key in (waiter.key_with_stream, waiter.key_with_execution)]
        actions = [*rows, *self._noted_in_record(waiter)]
        self.streams.commit(stream, old, head.replace(watch=watch), actions=actions)

    def _noted_in_record(self, waiter: Waiter) -> Sequence[Action]:
        """The record is rewritten, so that a completion which has missed this wait looks again."""
        stored = self.store.get(record_key(waiter.project, waiter.execution_id), Execution)
        if stored is None or stored.value.status == "completed":
            raise ItxError("CANCELLED", "The execution has ended.")
        return transition(stored, stored.value.replace(has_stream_waits=True))[1]

    def _end(self, waiter: Waiter, *fence: Action) -> None:
        """The execution's row goes last, so that a retry after a crash finds the rest."""
        self.store.write(Delete(waiter.key_with_stream), *fence)
        self.drop_idle_watch(waiter.watched)
        self.store.write(Delete(waiter.key_with_execution), *fence)


def _is_head_of(head: Stored[Head] | None, watched: Watched) -> bool:
    return bool(head and head.value.incarnation == watched.incarnation and not head.value.deleted)


def _key(project: str, execution_id: str, call_id: str) -> Key:
    return Key(execution_partition(project, execution_id), _PREFIX + call_id)
