"""Merging someone into a person together with all that they own, whatever crashes meanwhile."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Protocol

from itx.access.people import People, Person
from itx.platform.actors import PersonRef
from itx.platform.backend import Backend
from itx.platform.table import Action
from itx.streams.timers import move_timer
from itx.streams.wakes import Wake, WorkDeadline

WAKE_KIND = "merger"

_SECOND_PASS_SECONDS = 60
"""By then any request that was storing something under the former account has ended."""


class Transferable(Protocol):
    """Something that is stored under a person's account."""

    def hand_over(self, project: str, former: PersonRef, heir: PersonRef) -> None:
        """Move all that `former` has. Where both have a key, the heir's value stays.

        It is repeated after a crash.
        """


@dataclass(frozen=True)
class Mergers:
    backend: Backend
    people: People
    belongings: Callable[[], Sequence[Transferable]]

    def save(self, project: str, person_id: str, change: Callable[[Person], Person]) -> Person:
        """As `People.save`. A write that merges leaves a timer, so a crash only delays the rest."""
        due_at = int(self.backend.clock.now()) + _SECOND_PASS_SECONDS

        def timer(heir: Person) -> list[Action]:
            wake = Wake(kind=WAKE_KIND, project=project, target=f"{heir.account}@{due_at}")
            return move_timer(wake.target, wake, None, due_at)

        person = self.people.save(project, person_id, change, on_merger=timer)
        self._hand_over(project, person)
        return person

    def work(self, wake: Wake, _: WorkDeadline) -> None:
        account, due_at = wake.target.split("@")
        if heir := self.people.of_account(wake.project, account):
            self._hand_over(wake.project, heir)
        self.backend.store.write(*move_timer(wake.target, wake, int(due_at), None))

    def _hand_over(self, project: str, heir: Person) -> None:
        for account in heir.former_accounts:
            for belongings in self.belongings():
                belongings.hand_over(project, heir.ref.replace(account=account), heir.ref)
