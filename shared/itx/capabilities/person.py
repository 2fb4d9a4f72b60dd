"""`ctx.person`: whom a script acts for."""

from dataclasses import dataclass

from itx.access.people import People
from itx.capabilities.builtin import Builtin
from itx.contexts.calls import Call, Effect
from itx.contexts.methods import method
from itx.contexts.reach import WITHIN
from itx.platform.records import Record


class ActingFor(Record):
    id: str
    name: str
    email: str | None
    timezone: str | None


@dataclass(eq=False)
class WhoAsks(Builtin):
    name = "person"
    reach = WITHIN
    yields_name = True

    people: People

    @method(Effect.READ, path="")
    def person(self, call: Call) -> ActingFor | None:
        """The person whom this script acts for, or null if it is for nobody or for several."""
        found = self.people.of_account(call.project, call.person.account) if call.person else None
        return ActingFor(**found.model_dump(include=set(ActingFor.model_fields))) if found else None
