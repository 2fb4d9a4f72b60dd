"""The procedures of people."""

from dataclasses import dataclass

from pydantic import Field

from itx.access.people import People, Person, Role
from itx.api.caller import Caller
from itx.api.procedure import procedure
from itx.platform.actors import Actor
from itx.platform.records import Input, Record

_SLACK = "slack"


class PutPerson(Input):
    id: str
    name: str = Field(min_length=1, max_length=200)
    email: str | None = Field(None, max_length=320)
    role: Role
    slack: str | None = Field(None, description="Their Slack member id, such as U012AB3CD.")


class PersonInfo(Record):
    id: str
    name: str
    email: str | None
    role: Role | None
    slack: str | None

    @classmethod
    def of(cls, person: Person) -> "PersonInfo":
        slack = next((each.name for each in person.identities if each.kind == _SLACK), None)
        return cls(
            id=person.id, name=person.name, email=person.email, role=person.role, slack=slack
        )


@dataclass(frozen=True)
class PeopleProcedures:
    people: People

    @procedure("people.put", "PUT /people/{id}", audit="id")
    def put_person(self, caller: Caller, args: PutPerson) -> PersonInfo:
        """Add a person, or change one."""

        def change(person: Person) -> Person:
            others = [each for each in person.identities if each.kind != _SLACK]
            slack = [Actor.of(_SLACK, args.slack)] if args.slack else []
            return person.replace(
                name=args.name, email=args.email, role=args.role, identities=[*others, *slack]
            )

        return PersonInfo.of(self.people.save(caller.project, args.id, change))
