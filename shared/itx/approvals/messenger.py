"""The port through which approvals reach people, such as in a chat service."""

from collections.abc import Callable, Sequence
from typing import Protocol

from itx.approvals.approvals import Approval
from itx.platform.jsontext import Json


class Messenger(Protocol):
    """It speaks about the approvals of one execution.

    Any method may be called again after a crash, and must then post nothing twice. An ItxError
    whose code is RATE_LIMITED, OFFLINE or OUTCOME_UNKNOWN has it called again, after
    `details.retryAfter` seconds if those are given.
    """

    def show(self, approval: Approval) -> None:
        """Put an approval before its approvers, or bring every copy of it up to date."""

    def retract(self, approval_id: str) -> None:
        """Empty every copy of an approval whose thread has been deleted."""

    def remind(self, approvals: Sequence[Approval], occasion: str) -> None:
        """Say that they are still waiting. `occasion` is the same when this is a repeat."""

    def report_expiry(self, approvals: Sequence[Approval], occasion: str) -> None:
        """Say that nobody decided them in time."""

    def act_on(self, answer: Json) -> None:
        """Do what someone asked for with a card, if they may."""


OpenMessenger = Callable[[str, str, Callable[[], None]], Messenger | None]
"""Given a project and an execution's id, the messenger, or None if the project has no such service.

The messenger calls the third argument before each request. It raises if another worker has taken
over.
"""
