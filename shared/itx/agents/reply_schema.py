"""The port for checking a reply against a JSON Schema. Its adapter needs a large library."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

from itx.platform.jsontext import Json
from itx.platform.texts import packaged_text


@dataclass(frozen=True)
class Mismatch:
    problems: list[str]

    @property
    def correction(self) -> str:
        template = packaged_text("itx.agents", "prompts/feedback/schema_mismatch.txt")
        return template.format("\n".join(self.problems))


class ReplySchema(Protocol):
    instructions: str

    def read(self, reply: str) -> Json | Mismatch:
        """Raise BAD_REQUEST if the schema turns out to be unusable."""


ParseSchema = Callable[[dict[str, Json]], ReplySchema]
"""It raises BAD_REQUEST or TOO_LARGE for a schema that cannot be used."""
