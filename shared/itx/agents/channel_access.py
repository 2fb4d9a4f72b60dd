"""What is known of who can read a channel."""

from itx.platform.records import Record
from itx.platform.table import Key


class SharedOutside(Record):
    """While this row exists, outsiders can read every thread of its channel."""

    seen_at: float


def shared_outside_key(project: str, channel: str) -> Key:
    """`channel` is as `Route.channel` gives it."""
    return Key(f"shared-outside#{project}", channel)


class Openness(Record):
    """Whether every colleague can read a channel. One that has no such row counts as private."""

    is_open: bool
    since: float


def openness_key(project: str, channel: str) -> Key:
    """`channel` is as `Route.channel` gives it."""
    return Key(f"channel-openness#{project}", channel)
