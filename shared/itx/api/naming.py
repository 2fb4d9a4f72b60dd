"""The names that a member may not give to a new agent, since the name would bring authority."""

from dataclasses import dataclass

from itx.access.secrets import Secrets
from itx.agents.claims import Claims
from itx.agents.settings import ProjectSettings
from itx.platform.errors import ItxError
from itx.platform.store import Store


@dataclass(frozen=True)
class MemberNames:
    store: Store
    secrets: Secrets
    claims: Claims

    def check(self, project: str, name: str) -> None:
        """An empty prefix is for every agent, and so keeps no name from anyone."""
        presets = ProjectSettings.read(self.store, project).presets
        prefixes = [each.prefix for each in presets if each.prefix]
        prefixes += [start for each in self.secrets.list(project) for start in each.agents or ()]
        prefixes += [each.removesuffix("*") for each in self.claims.prefixes(project)]
        if prefix := next((each for each in prefixes if each and name.startswith(each)), None):
            why = f"names that start with {prefix!r} come with a preset or a credential"
        elif self.claims.keeps_name(project, name):
            why = "that name is kept for an agent that takes input from outside"
        else:
            return
        raise ItxError(
            "FORBIDDEN", f"Only an admin can create the agent {name}: {why}. Choose another name."
        )
