"""Events, before and after they have a place in a stream."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import ClassVar

from itx.platform.actors import Actor, Named, PersonRef
from itx.platform.clock import epoch_seconds
from itx.platform.jsontext import Json
from itx.platform.records import Record
from itx.platform.taint import Taint


class Event(Named):
    offset: int
    type: str
    payload: Json = None
    created_at: str

    @property
    def at(self) -> float:
        return epoch_seconds(self.created_at)

    def mentions(self) -> dict[Actor, PersonRef | None]:
        """A user's own event could put any name to any actor, so it mentions nobody."""
        if not self.type.startswith(system_type_prefixes(())):
            return {}
        match self.payload:
            case {"actor": str(actor), "person": {"id": str(id), "name": str(name)}}:
                return {Actor(actor): PersonRef(id=id, name=name, account="")}
            case {"actor": str(actor)}:
                return {Actor(actor): None}
        return {}


@dataclass(frozen=True, slots=True)
class Draft:
    type: str
    payload: Json
    idempotency_key: str | None = None
    taint: Taint | None = None
    """It taints the stream, in the write that appends it."""


class Payload(Record):
    """The typed payload of one of the system's own event types."""

    type: ClassVar[str]

    def draft(self, idempotency_key: str | None = None) -> Draft:
        return Draft(self.type, self.to_json(), idempotency_key)


class MarkedPayload(Payload):
    """A payload that may hold untrusted text."""

    taint: Taint | None = None

    def draft(self, idempotency_key: str | None = None) -> Draft:
        return Draft(self.type, self.to_json(), idempotency_key, self.taint)


def system_type_prefixes(channel_kinds: Iterable[str]) -> tuple[str, ...]:
    """Only the runtime appends types that start with these. Every other type belongs to users."""
    owners = ("agent", "approval", "context", "itx", "thread", *channel_kinds)
    return tuple(f"{owner}/" for owner in sorted(owners))
