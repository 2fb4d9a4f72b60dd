"""Adding, changing, listing and deleting a project's people."""

from dataclasses import dataclass
from typing import Annotated

from pydantic import AfterValidator, Field

from itx.access.departures import Departures
from itx.access.mergers import Mergers
from itx.access.people import People, Person, Role
from itx.api.caller import Caller
from itx.api.paging import Paged, page
from itx.api.procedure import Done, procedure
from itx.platform.actors import Actor
from itx.platform.expectations import Conditional
from itx.platform.ids import NAME
from itx.platform.records import Input, Record

_SLACK = "slack"


def _one_line(name: str) -> str:
    if not name.strip() or len(name.splitlines()) > 1:
        raise ValueError("should be one line of text")
    return name.strip()


Name = Annotated[str, Field(max_length=200), AfterValidator(_one_line)]


class OnePerson(Input):
    id: str


class Contacts(Input):
    email: str | None = Field(
        None,
        max_length=320,
        pattern=r"^[^@\s]+@[^@\s]+$",
        description="Single sign-on knows them by it.",
    )
    slack: str | None = Field(
        None,
        pattern=r"^[A-Z][A-Z0-9_]{1,29}$",
        description="Their Slack member id, such as U012AB3CD.",
    )


class PutPerson(Contacts):
    id: str = Field(pattern=NAME.pattern)
    name: Name
    role: Role


class ChangePerson(Conditional, Contacts, OnePerson):
    name: Name | None = None
    role: Role | None = None


class PersonInfo(Record):
    id: str
    name: str
    email: str | None
    role: Role | None
    """This is null for someone who has only spoken in a chat."""
    slack: str | None

    @classmethod
    def of(cls, person: Person) -> "PersonInfo":
        slack = next((each.name for each in person.identities if each.kind == _SLACK), None)
        return cls(
            id=person.id, name=person.name, email=person.email, role=person.role, slack=slack
        )


class PersonPage(Record):
    people: list[PersonInfo]
    next: str | None


@dataclass(frozen=True)
class PeopleProcedures:
    people: People
    departures: Departures
    mergers: Mergers

    @procedure("people.list", "GET /people")
    def list_people(self, caller: Caller, args: Paged) -> PersonPage:
        """The project's people, by id."""
        found = self.people.all(caller.project, args.after)
        people, following = page(((each.id, PersonInfo.of(each)) for each in found), args.limit)
        return PersonPage(people=people, next=following)

    @procedure("people.get", "GET /people/{id}")
    def get_person(self, caller: Caller, args: OnePerson) -> PersonInfo:
        """One person."""
        return PersonInfo.of(self.people.require(caller.project, args.id))

    @procedure("people.put", "PUT /people/{id}", audit="id")
    def put_person(self, caller: Caller, args: PutPerson) -> PersonInfo:
        """Add a person, or replace their details. A new role applies at once."""
        return self.update_person(caller, ChangePerson(**dict(args)))

    @procedure("people.update", "PATCH /people/{id}", audit="id")
    def update_person(self, caller: Caller, args: ChangePerson) -> PersonInfo:
        """Change some of a person's details. A new person needs a name and a role."""

        def change(person: Person) -> Person:
            # If someone adds this person after `save` has read, the write fails its condition.
            exists = self.people.get(caller.project, args.id) is not None
            args.check_against("person", args.id, PersonInfo.of(person) if exists else None)
            if not exists:
                PutPerson.parse(args.model_dump(exclude_none=True, exclude={"if_absent"}))
            given = args.keeping(PersonInfo.of(person))
            others = [each for each in person.identities if each.kind != _SLACK]
            slack = [Actor.of(_SLACK, given.slack)] if given.slack else []
            return person.replace(
                name=given.name or person.name,
                email=given.email,
                role=given.role or person.role,
                identities=[*others, *slack],
            )

        return PersonInfo.of(self.mergers.save(caller.project, args.id, change))

    @procedure("people.delete", "DELETE /people/{id}", audit="id")
    def delete_person(self, caller: Caller, args: OnePerson) -> Done:
        """Delete a person, with their tokens, sessions, connections, secrets and schedules."""
        self.departures.delete(caller.project, args.id)
        return Done()
