"""Deleting a person together with all that they own, whatever crashes meanwhile."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from itx.access.people import Belongings, People, Person
from itx.platform.actors import PersonRef
from itx.platform.backend import Backend
from itx.platform.records import Record
from itx.platform.store import put
from itx.platform.table import Action, Delete, Key
from itx.streams.timers import move_timer
from itx.streams.wakes import Wake, WorkDeadline

WAKE_KIND = "departure"

_SECOND_PASS_SECONDS = 60
"""By then any request that was storing something of theirs has ended."""


class _Departure(Record):
    accounts: list[PersonRef]
    due_at: float


@dataclass(frozen=True)
class Departures:
    backend: Backend
    people: People
    belongings: Callable[[], Sequence[Belongings]]

    def delete(self, project: str, person_id: str) -> None:
        """The write that removes the person leaves a timer, so a crash only delays the rest."""
        due_at = self.backend.clock.now() + _SECOND_PASS_SECONDS

        def noted(person: Person) -> list[Action]:
            wake = Wake(kind=WAKE_KIND, project=project, target=person.account)
            departure = _Departure(accounts=_accounts(person), due_at=due_at)
            return [put(_key(wake), departure), *move_timer(person.account, wake, None, due_at)]

        self._forget(project, _accounts(self.people.delete(project, person_id, noted)))

    def work(self, wake: Wake, _: WorkDeadline) -> None:
        if departure := self.backend.store.read(_key(wake), _Departure):
            self._forget(wake.project, departure.accounts)
            timer = move_timer(wake.target, wake, departure.due_at, None)
            self.backend.store.write(Delete(_key(wake)), *timer)

    def _forget(self, project: str, accounts: Sequence[PersonRef]) -> None:
        for belongings in self.belongings():
            for person in accounts:
                belongings.forget_person(project, person)


def _accounts(person: Person) -> list[PersonRef]:
    return [person.ref.replace(account=each) for each in person.accounts]


def _key(wake: Wake) -> Key:
    return Key(f"departures#{wake.project}", wake.target)
