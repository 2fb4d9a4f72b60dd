"""Which channels are shared with another organisation, as their latest deliveries have said.

The guard reads this too, for a thread whose schedule runs with no new message to bring the news.
"""

from contextlib import suppress

from itx.agents.channel import SharedOutside, shared_outside_key
from itx.features.slack.records import SLACK, Received
from itx.platform.store import Store, put
from itx.platform.table import ConditionFailed, Delete


def note_shared(store: Store, project: str, channel: str, now: float) -> None:
    key = shared_outside_key(project, f"{SLACK}:{channel}")
    store.write(put(key, SharedOutside(seen_at=now)))


def note_if_unshared(store: Store, project: str, received: Received) -> None:
    """Only a message that was written since counts, because Slack may deliver an old one late."""
    if received.shared is not False or received.message is None:
        return
    stored = store.get(shared_outside_key(project, f"{SLACK}:{received.channel}"), SharedOutside)
    if stored and float(received.message.ts) > stored.value.seen_at:
        with suppress(ConditionFailed):
            store.write(Delete(stored.key, stored.tag))
