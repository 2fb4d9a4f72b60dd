"""The places whose notes a thread may read."""

from dataclasses import dataclass, replace

from itx.access.people import People
from itx.agents.agents import Agents
from itx.agents.channel_access import shared_outside_key
from itx.agents.home import Home
from itx.agents.settings import ProjectSettings
from itx.features.memory.records import PROJECT
from itx.platform.store import Store
from itx.platform.table import Key


def outsiders_keys(home: Home) -> list[Key]:
    """The rows that exist while outsiders can read its channel."""
    return [shared_outside_key(home.project, home.channel)] if home.channel else []


def readable_places(home: Home, is_shared_outside: bool) -> list[str]:
    """What was shared with the project was not shared with outsiders."""
    return [home.place] if is_shared_outside or home.has_heard_outsiders else [home.place, PROJECT]


def after_mergers(home: Home, people: People) -> Home:
    """A direct thread names the account that began it, whose notes a merger may have moved."""
    kind, _, account = home.place.partition(":")
    owner = people.of_account(home.project, account) if kind == "direct" else None
    return replace(home, place=f"direct:{owner.account}") if owner else home


@dataclass(frozen=True)
class Places:
    store: Store
    agents: Agents
    people: People

    def home(self, project: str, agent: str) -> Home:
        thread = self.agents.thread(project, agent).require()
        root = thread.other(name).require() if (name := thread.state.created.root) else thread
        return after_mergers(Home.of(root, ProjectSettings.read(self.store, project)), self.people)

    def readable(self, home: Home) -> list[str]:
        keys = outsiders_keys(home)
        return readable_places(home, bool(keys) and any(self.store.table.get(keys)))
