"""The port through which a capability adds stored text to the end of the system prompt."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Protocol

from itx.agents.home import Home
from itx.agents.settings import AgentSettings
from itx.contexts.turns import Speakers
from itx.platform.table import Key, Row


@dataclass(frozen=True)
class PromptText:
    text: str = ""
    """It must hold nothing that is tainted."""
    speakers: Speakers = field(default_factory=Speakers)
    """Those whose words it brings within the model's reach. They count as having spoken."""


class PromptPart(Protocol):
    @property
    def capability(self) -> str:
        """Only an agent that has this built-in capability gets the part."""

    def keys(self, home: Home) -> list[Key]:
        """The few rows that it needs. They are read together with the agent's context."""

    def render(
        self, home: Home, settings: AgentSettings, rows: Mapping[Key, Row | None]
    ) -> PromptText: ...
