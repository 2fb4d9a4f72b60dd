"""The newest notes, as the end of an agent's system prompt."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from itx.access.people import People
from itx.agents.home import Home
from itx.agents.prompt_parts import PromptText
from itx.agents.quoting import fenced
from itx.agents.settings import AgentSettings
from itx.contexts.turns import Speakers
from itx.features.memory.places import after_mergers, outsiders_keys, readable_places
from itx.features.memory.records import PROJECT, Note, Overview, overview_key
from itx.platform.jsontext import dump_json
from itx.platform.store import Store
from itx.platform.table import Key, Row
from itx.platform.texts import packaged_text

_CHARS_A_PLACE = 4_000


@dataclass(frozen=True)
class NotesInPrompt:
    capability = "memory"

    store: Store
    people: People

    def keys(self, home: Home) -> list[Key]:
        overviews = (overview_key(home.project, place) for place in (home.place, PROJECT))
        return [*overviews, *outsiders_keys(home)]

    def render(
        self, home: Home, settings: AgentSettings, rows: Mapping[Key, Row | None]
    ) -> PromptText:
        is_shared_outside = any(rows[key] for key in outsiders_keys(home))
        places = readable_places(after_mergers(home, self.people), is_shared_outside)
        found = self.store.rows([overview_key(home.project, place) for place in places], rows)
        overviews = [self.store.decode(row, Overview).value for row in found if row]
        lines = [line for each in overviews for line in _lines(each.latest)][::-1]
        parts = []
        if lines:
            heading = packaged_text("itx.features.memory", "notes/heading.md")
            parts = [heading, fenced("\n".join(lines), "json")]
        if sum(each.count for each in overviews) > len(lines):
            parts.append("There are notes that are not shown here. ctx.memory.search finds them.")
        # A script can search at any time, so the authors of the notes that are left out count too.
        return PromptText("\n\n".join(parts), Speakers().joined(*(it.speakers for it in overviews)))


def _lines(notes: list[Note]) -> Iterator[str]:
    """Each is one line of JSON, so that no text can pass for another note."""
    room = _CHARS_A_PLACE
    for note in notes:
        line = dump_json({"id": note.id, "by": note.who, "on": note.at[:10], "text": note.text})
        if (room := room - len(line)) < 0:
            return
        yield line
