"""Which work made each of the app's posts, so that whoever reads one takes on that work's taint.

A post is recorded once Slack has named it, so one that has no record counts as untrusted.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

from itx.platform.clock import Clock
from itx.platform.records import Record
from itx.platform.store import Store, put
from itx.platform.table import Condition, ConditionFailed, Expect, Key
from itx.platform.taint import Taint

_KEPT_SECONDS = 90 * 24 * 3600


class Post(Record):
    """A reply, a progress card or a script's message, but never a part of an approval's card."""

    agent: str | None = None
    """The topmost agent of the work that posted it."""
    taint: Taint | None = None
    is_progress: bool = False
    question_id: str | None = None
    """The question whose card it is."""
    sole_account: str | None = None
    """The account of the only person who had spoken in its thread, if only one had."""


@dataclass(frozen=True)
class Posts:
    store: Store
    clock: Clock
    project: str

    def get(self, channel: str, ts: str) -> Post | None:
        return self.store.read(self._key(channel, ts), Post)

    def get_many(self, channel: str, stamps: Sequence[str]) -> dict[str, Post]:
        keys = {self._key(channel, ts): ts for ts in stamps}
        rows = self.store.get_many(list(keys), Post) if keys else []
        return {keys[row.key]: row.value for row in rows}

    def add(self, channel: str, ts: str, post: Post) -> None:
        """Tainted work may have edited the post already, and its mark must stay."""
        with suppress(ConditionFailed):
            self._write(channel, ts, post, Expect.ABSENT)

    def mark(self, channel: str, ts: str, taint: Taint) -> None:
        """Call this before tainted work edits a post, so that nobody reads the edit as clean."""
        post = self.get(channel, ts) or Post()
        self._write(channel, ts, post.replace(taint=post.taint or taint), None)

    def _write(self, channel: str, ts: str, post: Post, when: Condition) -> None:
        self.store.write(put(self._key(channel, ts), post, when, self.clock.now() + _KEPT_SECONDS))

    def _key(self, channel: str, ts: str) -> Key:
        return Key(f"slack-posts#{self.project}#{channel}", ts)
