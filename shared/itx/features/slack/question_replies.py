"""Taking a message or the press of an option as the answer to a script's question."""

import re
from contextlib import suppress
from dataclasses import dataclass

from itx.agents.answering import Answering, Reply
from itx.agents.channel import Conversation
from itx.agents.events import InputAdded
from itx.approvals.deciders import Decider
from itx.features.slack.admission import idempotency_key
from itx.features.slack.markup import decoded, escaped, typed_link
from itx.features.slack.posts import Posts
from itx.features.slack.records import Received, ThreadRoute
from itx.features.slack.web_api import SlackApi, SlackError
from itx.features.slack.workspaces import Workspace
from itx.platform.errors import ItxError
from itx.streams.events import Event

_TELLING_SECONDS = 3
_OPENS_WITH_MENTION = re.compile(r"<(@|!(here|channel|everyone|subteam))")
_MENTION = re.compile(r"<[@!][^>]*>")


@dataclass(frozen=True)
class QuestionReplies:
    """A received event may be read again after a crash, and then changes nothing more."""

    answering: Answering
    workspace: Workspace
    posts: Posts
    conversation: Conversation[ThreadRoute]
    received: Received
    event: Event

    def take_reply(self, added: InputAdded) -> bool:
        """False if it answers nothing, and so is a message like any other."""
        received, state = self.received, self.conversation.state
        if received.message is None or received.ts == received.thread_ts:
            return False
        text = _typed(received.message.text or "", received.bot_user)
        if not (text or added.files):
            return False
        if _is_to_others(text) and not received.message.mentions(received.bot_user):
            return False
        # Nobody can have meant a question that was asked after they wrote, or is not yet posted.
        unposted = {each.event.offset for each in state.outbox if not each.started}
        earlier = (each for each in state.questions if each.offset < self.event.offset)
        agent, seen = (
            self.conversation.agent,
            [it.id for it in earlier if it.offset not in unposted],
        )
        if not (seen or state.answered_at > self.event.offset):
            # A card at the top level has a thread of its own, whose files its asker cannot read.
            card = self.posts.get(received.channel, received.thread_ts)
            if not (card and card.agent and card.question_id) or added.files:
                return False
            agent, seen = card.agent, [card.question_id]
        reply = self._reply(text, added, f"answer:{idempotency_key(received)}")
        return self.answering.reply(self.workspace.project, agent, reply, seen) is not None

    def take_press(self, added: InputAdded) -> None:
        """The question is that of the runtime's own card, whatever the button says."""
        press, channel = self.received.press, self.received.channel
        card = self.posts.get(channel, press.message_ts) if press and press.message_ts else None
        if not (press and card and card.question_id):
            self.tell("That is not a question's card, so nothing was done.")
            return
        option = str(press.value)
        try:
            reply = self._reply(option, added.replace(content=option))
            self.answering.answer(self.workspace.project, card.question_id, reply)
        except ItxError as error:
            if error.code not in ("FORBIDDEN", "BAD_REQUEST", "CONFLICT", "NOT_FOUND"):
                raise
            self.tell(error.message)

    def tell(self, text: str) -> None:
        """Only the sender sees it."""
        with suppress(SlackError):
            SlackApi.of(self.workspace, _TELLING_SECONDS).call(
                "chat.postEphemeral",
                channel=self.received.channel,
                thread_ts=self.conversation.address.thread_ts,
                user=self.received.user,
                text=escaped(text),
            )

    def _reply(self, text: str, added: InputAdded, key: str | None = None) -> Reply:
        sender = Decider(self.received.actor, self.workspace.person(self.received.user))
        return Reply(sender, text, added, key)


def _is_to_others(text: str) -> bool:
    """As is "@bob do you know?". A bare "@bob" is an answer, to a question such as "Who?"."""
    return bool(_OPENS_WITH_MENTION.match(text) and re.search(r"\w", _MENTION.sub("", text)))


def _typed(text: str, bot_user: str | None) -> str:
    """The words as they were typed, less a mention of the app. Other mentions stay as ids."""

    def written(target: str, label: str | None) -> str:
        return f"<{target}>" if target.startswith(("@", "#", "!")) else typed_link(target, label)

    own_mention = rf"^\s*<@{re.escape(bot_user or '')}(\|[^>]*)?>[:,]?"
    return decoded(re.sub(own_mention, "", text), written).strip()
