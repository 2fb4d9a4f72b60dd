"""A stream folded into state, from a snapshot and the tail, and decisions committed on it."""

import json
import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Generic, NamedTuple, TypeVar

from pydantic import ValidationError

from itx.platform.errors import ItxError
from itx.platform.jsontext import Json
from itx.platform.parsed_cache import ParsedCache
from itx.platform.records import Record
from itx.platform.store import Store, Stored, put
from itx.platform.table import Action, Put, Row
from itx.streams import gaps
from itx.streams.events import Draft, Event
from itx.streams.heads import Head, StreamId
from itx.streams.streams import Streams

logger = logging.getLogger(__name__)

S = TypeVar("S", bound=Record)

SNAPSHOT_EVERY = 32


@dataclass(frozen=True)
class Fold(Generic[S]):
    state_type: type[S]
    apply: Callable[[S, Event], S]
    version: int
    """Raise it when `apply` or the state changes: snapshots of other versions are ignored."""


class _Snapshot(Record):
    version: int
    incarnation: str
    offset: int
    state: Json
    edition: int = 0


class _Parsed(NamedTuple):
    snapshot: _Snapshot | None
    size: int


_RECENT: ParsedCache[_Parsed] = ParsedCache(lambda it: it.size)
"""A busy stream's snapshot is read many times before it changes, and a state is immutable."""


class Cursor(Generic[S]):
    """One reader's view of a stream. Not for sharing between threads."""

    def __init__(self, store: Store, streams: Streams, stream: StreamId, fold: Fold[S]) -> None:
        self._streams = streams
        self._store = store
        self._fold = fold
        self.stream = stream
        self.state = fold.state_type()
        self.stored: Stored[Head] | None = None
        self.head = Head.new()
        self._snapshot_offset = 0
        head_row, self._snapshot_row = self._store.table.get([stream.head_key, stream.snapshot_key])
        if head_row:
            stored = self._store.decode(head_row, Head)
            self._restore(stored.value)
            self._advance(stored)

    @property
    def exists(self) -> bool:
        return self.stored is not None and not self.head.deleted

    def refresh(self) -> None:
        self._advance(self._streams.head(self.stream))

    def preview(self, drafts: Sequence[Draft]) -> tuple[list[Event], S]:
        """The events that the drafts would become, and the state that they would lead to."""
        events = self._streams.number(self.head, drafts)
        return events, reduce(self._fold.apply, events, self.state)

    def commit(
        self,
        drafts: Sequence[Draft],
        events: Sequence[Event],
        state: S,
        head: Head,
        actions: Sequence[Action] = (),
    ) -> None:
        """Append a preview at the offset that it was made at, or raise as `Streams.commit` does."""
        snapshot = None
        if self.head.offset - self._snapshot_offset >= SNAPSHOT_EVERY:
            snapshot = self._snapshot(self.head, self.state)
            actions = [*actions, snapshot]
        self.stored = self._streams.commit(self.stream, self.stored, head, drafts, events, actions)
        if snapshot:
            self._note_snapshot(snapshot)
        self.head, self.state = self.stored.value, state

    def rewrite(
        self,
        state: S,
        *,
        deleted: Sequence[Event] = (),
        changed: Sequence[Event] = (),
        actions: Sequence[Action] = (),
    ) -> None:
        """Delete or empty some past events, given the state that the stream then folds to."""
        head = self.head.replace(edition=self.head.edition + 1)
        snapshot = self._snapshot(head, state)
        edits = [self._store.fit(put(head.event_key(each.offset), each)) for each in changed]
        old = self._store.table.get([head.event_key(it.offset) for it in (*deleted, *changed)])
        writes = [snapshot, *edits, *gaps.deletion(self._store, head, deleted), *actions]
        self.stored = self._streams.commit(self.stream, self.stored, head, actions=writes)
        for row in old:
            if row and all(row.data != edit.data for edit in edits):
                self._store.release(row)
        self._note_snapshot(snapshot)
        self.head, self.state = self.stored.value, state

    def _note_snapshot(self, snapshot: Put) -> None:
        if self._snapshot_row and self._snapshot_row.data != snapshot.data:
            self._store.release(self._snapshot_row)
        self._snapshot_row = Row(snapshot.key, snapshot.data)
        self._snapshot_offset = self.head.offset

    def _advance(self, stored: Stored[Head] | None) -> None:
        head = stored.value if stored else Head.new()
        if (head.incarnation, head.edition) != (self.head.incarnation, self.head.edition):
            is_rewritten = head.incarnation == self.head.incarnation
            self.head = Head(incarnation=head.incarnation)
            self.state, self._snapshot_offset = self._fold.state_type(), 0
            if is_rewritten:
                (self._snapshot_row,) = self._store.table.get([self.stream.snapshot_key])
                self._restore(head)
        if not head.deleted:
            tail = self._streams.events(head, after=self.head.offset)
            self.state = reduce(self._fold.apply, tail, self.state)
        self.stored, self.head = stored, head

    def _snapshot(self, head: Head, state: S) -> Put:
        """A state can be large, so it is written in one pass, and its writer never parses it."""
        snapshot = _Snapshot(
            version=self._fold.version,
            incarnation=head.incarnation,
            offset=head.offset,
            state=state,
            edition=head.edition,
        )
        text = snapshot.model_dump_json()
        write = self._store.fit(Put(self.stream.snapshot_key, text))
        self._remembered(write.data, lambda: _Parsed(snapshot, len(text)))
        return write

    def _remembered(self, data: str, parse: Callable[[], _Parsed]) -> _Snapshot | None:
        key = (self._store, self.stream, self._fold.state_type, self._fold.version, data)
        return _RECENT.get(key, parse).snapshot

    def _parse(self, row: Row) -> _Parsed:
        text = self._store.text_of(row.data) or ""
        snapshot = _Snapshot.model_validate(json.loads(text))
        if snapshot.version != self._fold.version:
            return _Parsed(None, len(row.data))
        state = self._fold.state_type.model_validate(snapshot.state)
        return _Parsed(snapshot.replace(state=state), len(text))

    def _restore(self, head: Head) -> None:
        if (row := self._snapshot_row) is None:
            return
        try:
            snapshot = self._remembered(row.data, lambda: self._parse(row))
            # The two rows are not read atomically, so the snapshot can be ahead of the head.
            if (
                snapshot
                and (snapshot.incarnation, snapshot.edition) == (head.incarnation, head.edition)
                and snapshot.offset <= head.offset
            ):
                self.state = snapshot.state
                self.head = head.replace(offset=snapshot.offset)
                self._snapshot_offset = snapshot.offset
        except (ItxError, ValidationError, ValueError):
            logger.warning("Ignoring an unreadable snapshot of %s", self.stream.path)
