"""What actors are called, so that people read names and not the ids of tokens."""

from dataclasses import dataclass, field
from typing import TypeVar

from itx.access.people import People
from itx.access.tokens import Tokens
from itx.platform.actors import AGENT, EXECUTION, PERSON, TOKEN, Actor, Named, PersonRef
from itx.platform.records import Record

R = TypeVar("R", bound=Record)

_MAX_LOOKUPS = 200
"""An answer with more actors than this names only the first."""


@dataclass(frozen=True)
class Names:
    """It serves one answer, and looks each actor up once."""

    people: People
    tokens: Tokens
    project: str
    _known: dict[Actor, str | None] = field(default_factory=dict, init=False)

    def added_to(self, record: R) -> R:
        """A copy in which it, and each record within it, has the names of its actors."""
        changes: dict[str, object] = {}
        for key, value in record:
            if isinstance(value, Record):
                changes[key] = self.added_to(value)
            elif isinstance(value, list) and value and isinstance(value[0], Record):
                changes[key] = [self.added_to(each) for each in value]
        if isinstance(record, Named):
            found = {each: self._name(each, it) for each, it in record.mentions().items()}
            if names := {str(actor): name for actor, name in found.items() if name}:
                changes["names"] = names
        return record.replace(**changes) if changes else record

    def _name(self, actor: Actor, recorded: PersonRef | None) -> str | None:
        if actor.kind in (AGENT, EXECUTION) or not actor.name:
            return None
        if recorded and actor.kind == TOKEN:
            return f"{recorded.name}, through {self._current(actor) or actor}"
        current = self._current(actor)
        # A schedule acts for a person, and is not that person.
        return recorded.name if recorded and (current or actor.kind == PERSON) else current

    def _current(self, actor: Actor) -> str | None:
        if actor not in self._known and len(self._known) < _MAX_LOOKUPS:
            if actor.kind == TOKEN:
                self._known[actor] = self.tokens.label(self.project, actor.name)
            else:
                person = self.people.of_actor(self.project, actor)
                self._known[actor] = person.name if person else None
        return self._known.get(actor)
