"""The port through which a channel shows people what is remembered where they are."""

from typing import Protocol

from itx.platform.actors import Actor, PersonRef
from itx.platform.records import Record


class Remembered(Record):
    id: str
    version: str
    text: str
    by: str
    at: str
    confirmed: bool
    shared: bool


class Notebook(Protocol):
    def remembered(
        self, project: str, agent: str, words: str, *, for_outsider: bool, limit: int
    ) -> list[Remembered]:
        """The best matches, or with no words the newest, those that are unconfirmed first."""

    def confirm_in(
        self, project: str, agent: str, id: str, version: str, by: Actor, person: PersonRef | None
    ) -> None:
        """Confirm a note of the agent's place. It raises ItxError if that has changed or gone."""
