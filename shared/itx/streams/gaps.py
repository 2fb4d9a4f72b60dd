"""Events that were deleted from the middle of a stream.

One row stands for each unbroken run of them, at the run's last offset, so the run takes no more
room as it grows. A reader is given a skipped event for each offset, and so meets no gap.
"""

from collections.abc import Collection, Iterator

from itx.platform.store import Store, put
from itx.platform.table import Action, Delete, Key
from itx.streams.events import Event, Payload
from itx.streams.heads import Head
from itx.streams.retired import Skipped

MAX_DELETED_AT_ONCE = 25
"""Each takes up to three of a write's actions."""

_SKIPPED = Skipped(was="deleted").to_json()


class _Gap(Payload):
    type = "itx/gap"
    first: int


def first_offset(stored: Event) -> int:
    """The first of the offsets that a row covers."""
    return int(stored.payload["first"]) if stored.type == _Gap.type else stored.offset


def covers_all_before(stored: Event) -> bool:
    """Whether a row is a gap that reaches back to the start of its stream."""
    return stored.type == _Gap.type and first_offset(stored) == 1


def events_in(stored: Event, after: int, last: int) -> Iterator[Event]:
    """The events that a row stands for, from `after` up to `last`."""
    for offset in range(max(first_offset(stored), after + 1), min(stored.offset, last) + 1):
        is_gap = stored.type == _Gap.type
        yield (
            stored.replace(offset=offset, type=Skipped.type, payload=_SKIPPED) if is_gap else stored
        )


def deletion(store: Store, head: Head, events: Collection[Event]) -> list[Action]:
    """The actions that delete some events. They must commit on the head as it was read."""
    rows = {each.offset: each for each in events}
    deleted = set(rows)
    for offset in deleted:
        before = [] if offset - 1 in deleted else _row_from(store, head, offset - 1)
        after = [] if offset + 1 in deleted else _row_from(store, head, offset + 1)
        rows |= {each.offset: each for each in (*before, *after) if each.type == _Gap.type}
    actions: dict[Key, Action] = {}
    first = end = -1
    for offset, row in sorted(rows.items()):
        if first_offset(row) == end + 1:
            actions[head.event_key(end)] = Delete(head.event_key(end))
        else:
            first = first_offset(row)
        end, key = offset, head.event_key(offset)
        actions[key] = put(key, row.replace(type=_Gap.type, payload=_Gap(first=first).to_json()))
    return list(actions.values())


def _row_from(store: Store, head: Head, offset: int) -> list[Event]:
    """The row that covers an offset, if the stream has one."""
    if offset < 1:
        return []
    start = head.event_key(offset - 1).sort
    rows = store.query(head.partition, Event, prefix="event#", after=start, limit=1)
    return [row.value for row in rows]
