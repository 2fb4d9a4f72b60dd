"""Someone who would decide an approval, with all the names that they go by. Pure."""

from collections.abc import Iterable
from dataclasses import dataclass

from itx.access.people import Person
from itx.platform.actors import Actor, PersonRef
from itx.platform.ids import NAME


@dataclass(frozen=True)
class Decider:
    actor: Actor
    person: Person | None = None
    is_operator: bool = False
    is_plain_token: bool = False
    """A token with no person can rewrite the rules, so a rule's `approvers` do not bind it."""
    is_outsider: bool = False
    """A guest or a bot gains no right to approve by having asked."""
    groups: frozenset[str] = frozenset()
    """The approvers that are groups of a chat service, and that it says they are in."""

    @classmethod
    def of(cls, person: Person) -> "Decider":
        return cls(person.actor, person, is_operator=person.role == "admin")

    @property
    def actors(self) -> list[Actor]:
        return [self.actor, *([self.person.actor, *self.person.identities] if self.person else ())]

    @property
    def is_viewer(self) -> bool:
        return self.person is not None and self.person.role == "viewer"

    def is_called(self, approver: str) -> bool:
        """A person's id is matched with ids alone, so no identity from outside can pass for one."""
        if names_a_person(approver):
            return self.person is not None and self.person.id == approver
        spellings = (name for each in self.actors for name in (each, each.name))
        return approver in self.groups or approver in spellings

    def is_among(self, actors: Iterable[Actor], people: Iterable[PersonRef]) -> bool:
        accounts = self.person.accounts if self.person else []
        return any(each in self.actors for each in actors) or any(
            each.account in accounts for each in people
        )


def names_a_person(approver: str) -> bool:
    """People's ids are in lower case, and those of chat users and groups are not."""
    return NAME.fullmatch(approver) is not None
