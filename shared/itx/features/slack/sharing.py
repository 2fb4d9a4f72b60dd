"""Which channels are public, or shared with another organisation, as Slack has last said.

The guard reads the latter too, for a schedule that runs with no message to bring the news.
"""

from contextlib import suppress

from itx.agents.channel_access import Openness, SharedOutside, openness_key, shared_outside_key
from itx.features.slack.records import SLACK, Received
from itx.platform.store import Store, put, retry_on_conflict, unchanged
from itx.platform.table import ConditionFailed, Delete


def is_openness_known(store: Store, project: str, channel: str) -> bool:
    key = openness_key(project, f"{SLACK}:{channel}")
    return channel.startswith("D") or store.read(key, Openness) is not None


def note_openness(store: Store, project: str, channel: str, seen: Openness) -> None:
    """Slack may deliver an old message late, which must not open a channel that has closed."""
    key = openness_key(project, f"{SLACK}:{channel}")
    for _ in retry_on_conflict(f"the channel {channel}"):
        stored = store.get(key, Openness)
        if stored and (
            stored.value.is_open == seen.is_open
            or (seen.is_open and seen.since <= stored.value.since)
        ):
            return
        with suppress(ConditionFailed):
            store.write(put(key, seen, unchanged(stored)))
            return


def note_shared(store: Store, project: str, channel: str, now: float) -> None:
    key = shared_outside_key(project, f"{SLACK}:{channel}")
    store.write(put(key, SharedOutside(seen_at=now)))


def note_if_unshared(store: Store, project: str, received: Received) -> None:
    if received.shared is False and received.message:
        note_unshared(store, project, received.channel, float(received.message.ts))


def note_unshared(store: Store, project: str, channel: str, as_of: float) -> None:
    """Only news from since it was shared counts, because Slack may deliver an old message late."""
    stored = store.get(shared_outside_key(project, f"{SLACK}:{channel}"), SharedOutside)
    if stored and as_of > stored.value.seen_at:
        with suppress(ConditionFailed):
            store.write(Delete(stored.key, stored.tag))
