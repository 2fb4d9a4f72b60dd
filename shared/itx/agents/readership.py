"""What a thread's events say about who may read it. Pure."""

from collections.abc import Sequence

from itx.agents.events import RECEIVED_SUFFIX, ROUTE_SUFFIX, AgentCreated, AgentImported
from itx.platform.actors import Actor
from itx.platform.records import Record
from itx.streams.events import Event

MAX_SPEAKERS = 200
_UNKNOWN_PLACE = "unknown:"


class Readership(Record):
    """A thread is shared unless it has an owner, or a place that is not known to be open."""

    owner: str | None = None
    """The account of the person who made it as a direct thread."""
    places: list[str] = []
    """Every channel that it has lived in, since what was said in one stays when it moves."""
    speakers: list[Actor] = []
    """Those whom its channel heard. They are kept as actors, so a person can be linked later."""

    def after(self, event: Event, channel_kinds: Sequence[str]) -> "Readership":
        kind = event.type.partition("/")[0]
        payload = event.payload if isinstance(event.payload, dict) else {}
        if event.type == AgentCreated.type and payload.get("parent"):
            # A sub-agent has its root's readers. Imported alone, it may have come from a DM.
            return self._in(_UNKNOWN_PLACE)
        if event.type == AgentCreated.type:
            return self.replace(owner=str(payload["owner"])) if payload.get("owner") else self
        if event.type == AgentImported.type:
            # A chat's history that does not say where it is from may be a private one.
            source = payload.get("source")
            return self._in(f"{source}:") if source in channel_kinds and not self.places else self
        if kind in channel_kinds and event.type.endswith(ROUTE_SUFFIX) and payload:
            return self._in(f"{kind}:{payload.get('channel') or ''}")
        if kind in channel_kinds and event.type.endswith(RECEIVED_SUFFIX) and payload.get("user"):
            speaker = Actor.of(kind, str(payload["user"])[:100])
            if speaker not in self.speakers and len(self.speakers) < MAX_SPEAKERS:
                return self.replace(speakers=[*self.speakers, speaker])
        return self

    def _in(self, place: str) -> "Readership":
        place = place[:100]
        return self if place in self.places else self.replace(places=[*self.places, place])
