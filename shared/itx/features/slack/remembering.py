"""`!memory`, and its Confirm button. The answers are for the asker's eyes alone.

So an unconfirmed note never becomes a message of the app's, which a later thread would read.
"""

from contextlib import suppress
from dataclasses import dataclass

from itx.agents.notebook import Notebook, Remembered
from itx.features.slack.markup import escaped
from itx.features.slack.records import NOTE_ACTION, Received, agent_name
from itx.features.slack.web_api import SlackApi, SlackError
from itx.platform.actors import PersonRef
from itx.platform.errors import ItxError
from itx.platform.jsontext import Json

_SHOWN = 15
"""Each note takes up to three of a message's 50 blocks."""
_MAX_WORDS_CHARS = 200


@dataclass(frozen=True)
class Remembering:
    notebook: Notebook
    api: SlackApi
    project: str
    received: Received

    def show(self, words: str, *, for_outsider: bool, may_confirm: bool) -> None:
        words = words[:_MAX_WORDS_CHARS]
        notes = self.notebook.remembered(
            self.project, self._agent, words, for_outsider=for_outsider, limit=_SHOWN + 1
        )
        if not notes:
            self._tell("No note here has those words." if words else "I remember nothing here.")
            return
        heading = "What I remember here:"
        if len(notes) > _SHOWN:
            heading = f"{_SHOWN} of the notes that I have here. `!memory WORDS` searches them all."
        blocks = [it for note in notes[:_SHOWN] for it in self._blocks(note, may_confirm)]
        self._tell(
            heading, [{"type": "section", "text": {"type": "mrkdwn", "text": heading}}, *blocks]
        )

    def confirm(self, value: str, person: PersonRef | None, *, may_confirm: bool) -> None:
        if not may_confirm:
            self._tell("Only a member may confirm a note.")
            return
        note_id, _, version = value.partition(" ")[2].partition(" ")
        actor = self.received.actor
        try:
            self.notebook.confirm_in(self.project, self._agent, note_id, version, actor, person)
        except ItxError as error:
            if error.code not in ("NOT_FOUND", "CONFLICT"):
                raise
            self._tell(escaped(error.message))
        else:
            self._tell("Confirmed. Later threads here will know it.")

    @property
    def _agent(self) -> str:
        return agent_name(self.received.team, self.received.channel, self.received.thread_ts)

    def _blocks(self, note: Remembered, may_confirm: bool) -> list[Json]:
        facts = f"From {note.by}, {note.at[:10]}."
        if note.shared:
            facts += " Shared with the project."
        if not note.confirmed:
            facts += " Unconfirmed: its thread had read untrusted text."
        blocks: list[Json] = [
            {"type": "section", "text": _plain(note.text)},
            {"type": "context", "elements": [_plain(facts)]},
        ]
        if may_confirm and not note.confirmed:
            # A press on an ephemeral message does not always say which thread it is in.
            value = f"{self.received.thread_ts} {note.id} {note.version}"
            button = {"text": _plain("Confirm"), "action_id": NOTE_ACTION, "value": value}
            blocks.append({"type": "actions", "elements": [{"type": "button", **button}]})
        return blocks

    def _tell(self, text: str, blocks: list[Json] | None = None) -> None:
        """Slack hides an ephemeral reply in a thread that has no other, so that goes at the top."""
        received = self.received
        is_reply = received.message is not None and received.ts != received.thread_ts
        with suppress(SlackError):
            self.api.call(
                "chat.postEphemeral",
                channel=received.channel,
                thread_ts=received.thread_ts if is_reply else None,
                user=received.user,
                text=text,
                blocks=blocks,
            )


def _plain(text: str) -> Json:
    return {"type": "plain_text", "text": text, "emoji": False}
