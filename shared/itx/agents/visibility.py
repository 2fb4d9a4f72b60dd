"""Which threads are shared with the whole project, and who may read the others."""

from dataclasses import dataclass, field

from itx.access.people import Person
from itx.agents.agents import Agents
from itx.agents.channel_access import Openness, openness_key
from itx.agents.readership import Readership
from itx.agents.thread import Summary
from itx.platform.store import Store
from itx.streams.heads import Head, StreamId


@dataclass(frozen=True)
class Visibility:
    """It serves one request, and remembers each channel for that long."""

    store: Store
    agents: Agents
    project: str
    _is_open: dict[str, bool] = field(default_factory=dict, init=False)

    def head(self, name: str) -> Head | None:
        return self.store.read(StreamId.of_agent(self.project, name).head_key, Head)

    def root_of(self, name: str, head: Head) -> tuple[str, Readership | None]:
        """The top of a thread's family, whose readers are all its members'. None if it has gone."""
        summary = self._summary(name, head)
        if summary.root is None:
            return name, summary.readership
        root = self.head(summary.root)
        return summary.root, self._summary(summary.root, root).readership if root else None

    def is_shared(self, readership: Readership | None) -> bool:
        if readership is None or readership.owner:
            return False
        return all(map(self._place_is_open, readership.places))

    def is_for(self, person: Person, readership: Readership | None) -> bool:
        """Whether a thread that is not shared is one of this person's."""
        if readership is None:
            return False
        has_spoken = not {*person.identities}.isdisjoint(readership.speakers)
        return has_spoken or readership.owner in person.accounts

    def _summary(self, name: str, head: Head) -> Summary:
        if head.deleted:
            return Summary()
        summary = Summary.stored_in(head)
        if summary.readership is None:  # Format 1 left it out, so the events must say.
            thread = self.agents.thread(self.project, name)
            return Summary.of(thread.state) if thread.cursor.exists else Summary()
        return summary

    def _place_is_open(self, place: str) -> bool:
        if place not in self._is_open:
            known = self.store.read(openness_key(self.project, place), Openness)
            self._is_open[place] = bool(known and known.is_open)
        return self._is_open[place]
