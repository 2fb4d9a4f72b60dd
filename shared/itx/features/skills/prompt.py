"""The names and descriptions of an agent's skills, for its system prompt."""

from collections.abc import Mapping
from dataclasses import dataclass

from itx.agents.home import Home
from itx.agents.prompt_parts import PromptText
from itx.agents.quoting import fenced
from itx.agents.settings import AgentSettings
from itx.features.skills.records import Shelf, shelf_key
from itx.platform.store import Store
from itx.platform.table import Key, Row
from itx.platform.texts import packaged_text


@dataclass(frozen=True)
class SkillsInPrompt:
    capability = "skills"

    store: Store

    def keys(self, home: Home) -> list[Key]:
        return [shelf_key(home.project)]

    def render(
        self, home: Home, settings: AgentSettings, rows: Mapping[Key, Row | None]
    ) -> PromptText:
        row = rows[shelf_key(home.project)]
        skills = self.store.decode(row, Shelf).value.among(settings.skills) if row else []
        if not skills:
            return PromptText()
        heading = packaged_text("itx.features.skills", "notes/heading.md")
        lines = "\n".join(f"{each.name}: {each.description}" for each in skills)
        return PromptText(f"{heading}\n\n{fenced(lines, 'text')}")
