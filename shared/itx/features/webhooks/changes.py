"""Telling a sender's retry from a real change that happens to have the same body.

Sentry's bodies have no id or time of their own, so resolving an issue for the second time sends
the same bytes as the first. What shows the difference is the reopening that came between them.
"""

from itx.features.webhooks.records import REPEAT_SECONDS
from itx.platform.ids import new_id
from itx.platform.records import Record
from itx.platform.store import Store
from itx.platform.table import Key

_REMEMBERED_ATTEMPTS = 20


class Attempt(Record):
    request_id: str | None
    body_digest: str


class _History(Record):
    """The latest attempts about one subject, oldest first, each with the id of its change."""

    attempts: list[tuple[Attempt, str]] = []

    def change_of(self, attempt: Attempt) -> str | None:
        return next((change for seen, change in reversed(self.attempts) if seen == attempt), None)

    def with_attempt(self, attempt: Attempt) -> "_History":
        if attempt.request_id and self.change_of(attempt):
            return self
        last, change = self.attempts[-1] if self.attempts else (None, "")
        if last is None or last.body_digest != attempt.body_digest:
            change = new_id("change")
        return _History(attempts=[*self.attempts, (attempt, change)][-_REMEMBERED_ATTEMPTS:])


def change_id(store: Store, key: Key, attempt: Attempt, now: float) -> str:
    """Record an attempt in its subject's row, and return an id that only its retries share."""
    history = store.update(
        key,
        _History,
        lambda old: (old or _History()).with_attempt(attempt),
        "the webhook's deliveries",
        expires_at=now + REPEAT_SECONDS,
    )
    change = history.change_of(attempt)
    assert change
    return change
