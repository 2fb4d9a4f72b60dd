"""What is stored: a thread's route, its messages and presses, and a project's settings."""

import re
from typing import Annotated

from pydantic import Field

from itx.platform.actors import Actor
from itx.platform.ids import NAME
from itx.platform.jsontext import Json
from itx.platform.records import Input, Record
from itx.platform.store import Store
from itx.platform.table import Key
from itx.streams.events import Payload

SLACK_ID = r"^[A-Z][A-Z0-9_]{1,29}$"
SlackId = Annotated[str, Field(pattern=SLACK_ID)]

DIRECT_MESSAGES = "DM"
"""In a list of channels, this stands for every direct message."""

TS = r"^[0-9]{1,12}\.[0-9]{1,9}$"
Ts = Annotated[str, Field(pattern=TS)]

APPROVAL_ACTION = "itx_approval"
"""The `action_id` of each button on an approval's card starts with this."""
QUESTION_ACTION = "itx_question"
"""Likewise for the options of a question."""
NOTE_ACTION = "itx_note"
"""The `action_id` of the button that confirms a note."""
DELIVERY_METADATA = "itx_delivery"
"""The `event_type` of the metadata on the runtime's own messages."""
SPOKEN_SUBTYPES = (None, "thread_broadcast", "file_share", "me_message", "bot_message")
"""Messages of any other subtype are Slack's own notes: joins, topics, deletions and so on."""

SLACK = "slack"
"""The kind of Slack's channel, and of its actors."""
AGENT_NAME_PREFIX = "slack."
AGENT_NAME = re.compile(r"slack\.[^.]+\.[^.]+\.\d+\.\d+")

_THREADS_PER_HOUR_WITH_BOTS = 30


class ThreadRoute(Payload):
    type = "slack/thread-route-configured"
    team: str | None = None
    channel: str
    thread_ts: str | None = None
    """Without it, the agent speaks at the channel's top level."""


def agent_name(team: str, channel: str, thread_ts: str) -> str:
    return f"{AGENT_NAME_PREFIX}{team}.{channel}.{thread_ts}".lower()


class BotProfile(Record):
    name: str | None = None
    app_id: str | None = None


class Message(Record):
    ts: Ts
    thread_ts: Ts | None = None
    user: str | None = None
    text: str | None = None
    subtype: str | None = None
    username: str | None = None
    bot_id: str | None = None
    app_id: str | None = None
    bot_profile: BotProfile | None = None
    blocks: list[Json] | None = None
    attachments: list[Json] | None = None
    files: list[Json] | None = None

    @property
    def is_from_bot(self) -> bool:
        return bool(self.bot_id) or self.subtype == "bot_message" or self.user == "USLACKBOT"

    @property
    def may_be_through_app(self) -> bool:
        """A person's post through an app looks like a bot user's. Only `users.info` can tell."""
        is_named = self.user not in (None, "USLACKBOT") and self.subtype != "bot_message"
        return is_named and bool(self.bot_id)

    @property
    def is_from_app(self) -> bool:
        """An app can also post in a person's name, and then the words are not that person's."""
        return self.is_from_bot or bool(self.app_id or self.bot_profile)

    @property
    def sender_ids(self) -> set[str]:
        app = self.bot_profile.app_id if self.bot_profile else None
        return {each for each in (self.user, self.bot_id, self.app_id, app) if each}

    def with_only(self, text: str) -> "Message":
        return self.replace(text=text, blocks=None, attachments=None, files=None)

    def mentions(self, user: str | None) -> bool:
        return bool(user and re.search(f"<@{re.escape(user)}[|>]", self.text or ""))


class Press(Record):
    """The use of a button, a menu or another control in a message."""

    action_id: str
    label: str | None = None
    value: Json = None
    inputs: Json = None
    """What the message's other controls held."""
    message_ts: str | None = None

    @property
    def is_for_approval(self) -> bool:
        return self.action_id.startswith(APPROVAL_ACTION)

    @property
    def is_for_question(self) -> bool:
        return self.action_id.startswith(QUESTION_ACTION)


class Change(Record):
    """An edit of a message, or its deletion."""

    ts: str
    before: str | None = None
    """The earlier text. Slack leaves it out when it delivers an edit as a mention."""
    deleted: bool = False


class Received(Payload):
    """A message or a press, as a thread's stream keeps it."""

    type = "slack/webhook-received"
    team: SlackId
    channel: SlackId
    thread_ts: Ts
    ts: str
    """When it was posted or pressed."""
    user: str | None = None
    bot_user: str | None = None
    message: Message | None = None
    press: Press | None = None
    addressed: bool = False
    """It calls the agent into the thread, as a mention or a direct message does."""
    outsider: bool = False
    """Slack says that its sender is from another organisation."""
    shared: bool | None = None
    """Whether the channel is shared with another organisation, if the delivery said."""
    bystander: bool = False
    """Its sender may not wake an agent, so it is only read."""
    through_app: bool = False
    """It counts as a person's if its `user` turns out to be one, and else as an unlisted bot's."""
    stop: bool = False
    """It is a press of Slack's own Stop button."""
    has_stopped: bool = False
    """It stopped the agent as it arrived, so its sender had a say, whoever has asked since."""
    change: Change | None = None
    only_change: bool = False
    """The message itself is not news, so this wakes nobody and runs no command."""

    def as_change(self) -> "Received":
        return self.replace(only_change=True, addressed=False)

    @property
    def actor(self) -> Actor:
        return actor_of(self.message) if self.message else Actor.of(SLACK, self.user or "unknown")


def actor_of(message: Message) -> Actor:
    return Actor.of(SLACK, message.user or message.bot_id or "unknown")


def is_after(ts: str, other: str) -> bool:
    """The parts are compared as integers, since a float cannot hold all of their digits."""
    return [int(part) for part in ts.split(".")] > [int(part) for part in other.split(".")]


class Audience(Input):
    operators: list[SlackId] = Field([], description="May run bang commands, and approve.")
    users: list[SlackId] = Field([], description="If any, only they and operators wake agents.")
    guests: list[SlackId] = Field([], description="Guests and outsiders who wake agents too.")
    channels: list[SlackId] = Field([], description="If any, the only ones. DM is direct messages.")

    def lists(self, user: str | None) -> bool:
        """Whoever is listed by id wakes agents, whatever kind of account they have."""
        return user in (*self.operators, *self.users, *self.guests)

    def admits(self, user: str | None, outsider: bool) -> bool:
        return self.lists(user) or not (outsider or self.users)

    def covers(self, channel: str) -> bool:
        direct = channel.startswith("D") and DIRECT_MESSAGES in self.channels
        return not self.channels or direct or channel in self.channels


class OneChannel(Input):
    channel: SlackId = Field(description="Its id, such as C0123456789, or DM for direct messages.")


class ChannelSettings(OneChannel):
    preset: str | None = Field(
        None, pattern=NAME.pattern, description="For its new threads' agents."
    )
    bots: list[SlackId] = Field(
        [],
        max_length=100,
        description="The bot, app or user ids of bots whose posts wake an agent.",
    )
    threads_per_hour: int | None = Field(
        None,
        ge=1,
        le=1_000,
        description=f"By default {_THREADS_PER_HOUR_WITH_BOTS} if there are bots, else no cap.",
    )
    approvals: bool = Field(
        False, description="Approvers who cannot see a request's thread are asked here."
    )

    @property
    def cap(self) -> int | None:
        return self.threads_per_hour or (_THREADS_PER_HOUR_WITH_BOTS if self.bots else None)


def channels_partition(project: str) -> str:
    return f"slack-channels#{project}"


def approvals_channels(store: Store, project: str) -> list[str]:
    rows = store.query(channels_partition(project), ChannelSettings)
    return [
        row.value.channel for row in rows if row.value.approvals and row.key.sort != DIRECT_MESSAGES
    ]


def read_channel(store: Store, project: str, channel: str) -> ChannelSettings:
    """A direct conversation with no settings of its own has those of `DM`."""
    names = [channel, DIRECT_MESSAGES] if channel.startswith("D") else [channel]
    found = (store.read(Key(channels_partition(project), name), ChannelSettings) for name in names)
    return next(filter(None, found), ChannelSettings(channel=channel))
