"""What Slack delivers, and the message or press in it, if it has one. Pure."""

import logging
import re
import textwrap
from typing import Self

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    ModelWrapValidatorHandler,
    StrictBool,
    ValidationError,
    model_validator,
)

from itx.features.slack.records import (
    NOTE_ACTION,
    SLACK_ID,
    SPOKEN_SUBTYPES,
    Change,
    Message,
    Press,
    Received,
)
from itx.platform.jsontext import Json

logger = logging.getLogger(__name__)

_QUOTED_CHARS = 80
"""This much of a deleted message is kept, which is enough to tell which message it was."""

_VALUE_FIELDS = (
    "value",
    "selected_option",
    "selected_options",
    "selected_user",
    "selected_users",
    "selected_channel",
    "selected_channels",
    "selected_conversation",
    "selected_conversations",
    "selected_date",
    "selected_time",
    "selected_date_time",
)
"""Each kind of control reports its value in one of these."""


class Lenient(BaseModel):
    """One of Slack's objects. A field that is missing or of another type takes its default.

    A field that marks an outsider is plain `Json`, so that an odd value is not read as no mark.
    Defaults use `model_construct`, which spares a cold start the building of their validators.
    """

    model_config = ConfigDict(frozen=True, defer_build=True)

    @model_validator(mode="wrap")
    @classmethod
    def _without_odd_fields(cls, given: Json, validate: ModelWrapValidatorHandler[Self]) -> Self:
        fields = given if isinstance(given, dict) else {}
        try:
            return validate(fields)
        except ValidationError as error:
            odd = {problem["loc"][0] for problem in error.errors()}
            return validate({name: value for name, value in fields.items() if name not in odd})


class _Reference(Lenient):
    """A team, an enterprise, a channel or a user."""

    id: str | None = None
    team_id: Json = None


class _Authorization(Lenient):
    team_id: str | None = None
    enterprise_id: str | None = None
    user_id: str | None = None
    is_bot: StrictBool = True


class _Edit(Lenient):
    ts: str | None = None


class SentMessage(Lenient):
    """A message as Slack sends it. `content` is the part that is stored, if it is well formed."""

    content: Message | None = None
    ts: str | None = None
    thread_ts: str | None = None
    user: str | None = None
    text: str | None = None
    subtype: str | None = None
    team: Json = None
    user_team: Json = None
    edited: _Edit = Field(default_factory=_Edit.model_construct)

    @model_validator(mode="wrap")
    @classmethod
    def _with_content(cls, given: Json, validate: ModelWrapValidatorHandler[Self]) -> Self:
        return validate({**given, "content": given} if isinstance(given, dict) else {})


class _Event(SentMessage):
    """The event of a new message is that message. The event of a change holds both versions."""

    type: str | None = None
    channel: str = ""
    channel_type: str | None = None
    event_ts: str | None = None
    message: SentMessage = Field(default_factory=SentMessage.model_construct)
    previous_message: SentMessage = Field(default_factory=SentMessage.model_construct)


class Delivery(Lenient):
    """The body of any request from Slack, as far as it says which workspace sent it."""

    type: str | None = None
    challenge: Json = None
    authorizations: list[_Authorization] = []
    team_id: str | None = None
    team: _Reference = Field(default_factory=_Reference.model_construct)
    enterprise: _Reference = Field(default_factory=_Reference.model_construct)
    user: _Reference = Field(default_factory=_Reference.model_construct)
    is_ext_shared_channel: StrictBool | None = None

    @property
    def home_team(self) -> str | None:
        """Where the app is installed. In a shared channel, `team_id` may be the other side's."""
        team = self._installation.team_id or self.team_id or self.team.id or self.user.team_id
        return team if isinstance(team, str) and re.fullmatch(SLACK_ID, team) else None

    @property
    def bot_user(self) -> str | None:
        return next((each.user_id for each in self.authorizations if each.is_bot), None)

    def is_outside(self, team: Json) -> bool:
        """On Enterprise Grid, a channel that is not shared outside has colleagues of many teams."""
        grid = self._installation.enterprise_id or self.enterprise.id
        if grid and self.is_ext_shared_channel is False:
            return False
        return team not in (None, "", self.home_team, grid)

    @property
    def _installation(self) -> _Authorization:
        return self.authorizations[0] if self.authorizations else _Authorization.model_construct()


class _EventCallback(Delivery):
    api_app_id: str | None = None
    event: _Event = Field(default_factory=_Event.model_construct)


class _Label(Lenient):
    text: str | None = None


class _Action(Lenient):
    model_config = ConfigDict(extra="allow")

    action_id: str | None = None
    action_ts: str | None = None
    text: _Label = Field(default_factory=_Label.model_construct)
    placeholder: _Label = Field(default_factory=_Label.model_construct)

    @property
    def chosen(self) -> Json:
        values = map((self.model_extra or {}).get, _VALUE_FIELDS)
        return next((value for value in values if value is not None), None)


class _Container(Lenient):
    channel_id: str | None = None
    message_ts: str | None = None
    thread_ts: str | None = None


class _State(Lenient):
    values: Json = None


class _BlockActions(Delivery):
    actions: list[_Action] = []
    trigger_id: str | None = None
    channel: _Reference = Field(default_factory=_Reference.model_construct)
    container: _Container = Field(default_factory=_Container.model_construct)
    message: SentMessage = Field(default_factory=SentMessage.model_construct)
    state: _State = Field(default_factory=_State.model_construct)


def received_in(body: Json) -> Received | None:
    try:
        match body:
            case {"type": "event_callback", "event": {"type": "agent_session_stopped"}}:
                return _stop_in(_EventCallback.model_validate(body))
            case {"type": "event_callback"}:
                return _message_in(_EventCallback.model_validate(body))
            case {"type": "block_actions"}:
                return _press_in(_BlockActions.model_validate(body))
    except ValidationError:
        logger.warning("Ignoring a malformed delivery from Slack")
    return None


def shared_channel_in(body: Json) -> str | None:
    """The channel of any event, even someone's joining, that says it is shared with outsiders."""
    match body:
        case {"is_ext_shared_channel": True, "event": {"channel": str(channel)}}:
            return channel if re.fullmatch(SLACK_ID, channel) else None
    return None


def is_in_public_channel(body: Json) -> bool | None:
    """None if the delivery does not say, as a mention's does not, or is of a direct message."""
    match body:
        case {"event": {"channel_type": "channel" | "group" | "mpim" as kind}}:
            return bool(kind == "channel")
    return None


def _message_in(body: _EventCallback) -> Received | None:
    event, bot_user = body.event, body.bot_user
    if event.type not in ("message", "app_mention"):
        return None
    changed = event.subtype == "message_changed"
    # A message that has replies is not deleted, but changed into a tombstone.
    deleted = event.subtype == "message_deleted" or (
        changed and event.message.subtype == "tombstone"
    )
    sent = event.previous_message if deleted else event.message if changed else event
    if sent.subtype not in SPOKEN_SUBTYPES:
        return None
    if (message := sent.content) is None:
        logger.warning("Ignoring a missing or malformed message from Slack")
        return None
    own_app = message.is_from_bot and body.api_app_id in message.sender_ids
    if own_app or bot_user in message.sender_ids or not message.sender_ids:
        return None
    change = _change_in(event, sent, deleted)
    # A message also "changes" when it gets a reply or a preview.
    if changed and not deleted and (change is None or change.before == (message.text or "")):
        return None
    if deleted:
        excerpt = textwrap.shorten(message.text or "", _QUOTED_CHARS, placeholder="…")
        message = message.with_only(excerpt)
    direct = event.channel_type == "im" or event.channel.startswith("D")
    received = Received(
        team=body.home_team or "",
        channel=event.channel,
        thread_ts=message.thread_ts or message.ts,
        ts=message.ts,
        user=message.user,
        bot_user=bot_user,
        message=message,
        addressed=direct or event.type == "app_mention" or message.mentions(bot_user),
        outsider=body.is_outside(sent.user_team or sent.team),
        shared=body.is_ext_shared_channel,
        change=change,
    )
    if change is None or not (changed or deleted):
        return received
    before = message.replace(text=message.text if change.before is None else change.before)
    adds_mention = message.mentions(bot_user) and not before.mentions(bot_user)
    return received if adds_mention else received.as_change()


def _stop_in(body: _EventCallback) -> Received | None:
    event = body.event
    if event.user is None or event.event_ts is None:
        return None
    return Received(
        team=body.home_team or "",
        channel=event.channel,
        thread_ts=event.thread_ts or "",
        ts=event.event_ts,
        user=event.user,
        bot_user=body.bot_user,
        stop=True,
    )


def _change_in(event: _Event, sent: SentMessage, deleted: bool) -> Change | None:
    if deleted:
        return Change(ts=str(event.ts), deleted=True)
    before = event.previous_message.text
    if before is None and sent.edited.ts is None:
        return None
    return Change(ts=str(sent.edited.ts or event.ts), before=before)


def _press_in(body: _BlockActions) -> Received | None:
    channel = body.channel.id or body.container.channel_id
    if not body.actions or channel is None:  # It is in a modal or on the app's home.
        return None
    action, message_ts = body.actions[0], body.message.ts or body.container.message_ts
    ts = action.action_ts or body.trigger_id or message_ts
    if action.action_id is None or ts is None:
        return None
    press = Press(
        action_id=action.action_id,
        label=action.text.text or action.placeholder.text,
        value=action.chosen,
        inputs=body.state.values or None,
        message_ts=message_ts,
    )
    thread_ts = body.message.thread_ts or body.container.thread_ts or message_ts or ""
    if press.action_id == NOTE_ACTION:
        thread_ts = str(press.value).partition(" ")[0]
    return Received(
        team=body.home_team or "",
        channel=channel,
        thread_ts=thread_ts,
        ts=ts,
        user=body.user.id,
        bot_user=body.message.user,
        press=press,
        addressed=True,
        outsider=body.is_outside(body.user.team_id),
    )
