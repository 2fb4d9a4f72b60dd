"""Which messages have been deleted, so that none gets a reply whatever order Slack tells it in."""

from dataclasses import dataclass

from itx.agents.state import AgentState
from itx.features.slack.records import Received
from itx.platform.ids import digest
from itx.platform.store import Store
from itx.platform.table import Key, Put

_KEPT_SECONDS = 2 * 24 * 3600
"""A deletion is kept for longer than a reading or a delivery is retried."""
_CAUSE_PREFIX = "cause_slack"


def cause_of(received: Received) -> str:
    """The cause of a turn that this message opens. Any further input gives the turn another."""
    return _CAUSE_PREFIX + digest(received.channel, received.ts)


@dataclass(frozen=True)
class Deletions:
    store: Store
    project: str

    def note(self, received: Received, now: float) -> None:
        self.store.write(Put(self._key(cause_of(received)), "{}", expires_at=now + _KEPT_SECONDS))

    def include(self, received: Received) -> bool:
        return self._has(cause_of(received))

    def include_question_of(self, state: AgentState) -> bool:
        """Whether the latest turn was for one message alone, and that has been deleted."""
        return bool(
            state.cause and state.cause.startswith(_CAUSE_PREFIX) and self._has(state.cause)
        )

    def _has(self, cause: str) -> bool:
        return self.store.table.get([self._key(cause)])[0] is not None

    def _key(self, cause: str) -> Key:
        return Key(f"slack-deleted#{self.project}#{cause}", "deleted")
