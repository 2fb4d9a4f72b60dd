"""The taint of what Slack answers to a script. Whatever is not recognised counts as untrusted."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from itx.features.slack.events import SentMessage
from itx.features.slack.lookups import User
from itx.features.slack.records import Message
from itx.features.slack.trust import Trust, first
from itx.platform.jsontext import Json
from itx.platform.taint import Taint

_HOLDS_NO_OUTSIDE_TEXT = re.compile(
    r"(api|auth)\.test|(bots|dnd|team)\.info|(emoji|usergroups)\.list|usergroups\.users\.list"
    r"|users\.getPresence|conversations\.members"
    r"|chat\.(getPermalink|postMessage|postEphemeral|meMessage|scheduleMessage)"
    r"|files\.(uploadV2|getUploadURLExternal|completeUploadExternal)"
)
"""These give ids, the workspace's own settings, or what the script has just sent."""
_BOOKKEEPING = frozenset(
    {"response_metadata", "warning", "paging", "pagination", "query", "offset", "type"}
    | {"ts", "oldest", "latest", "channel_actions_ts", "created_by"}
)
_NOTES_WITHOUT_WORDS = ("channel_join", "channel_leave", "group_join", "group_leave", "tombstone")
_QUOTED_MESSAGES = ("root", "previous", "previous_2", "next", "next_2")


@dataclass(frozen=True)
class Answer:
    trust: Trust
    method: str
    args: dict[str, Json]

    def taint(self, body: dict[str, Json]) -> Taint | None:
        if _HOLDS_NO_OUTSIDE_TEXT.fullmatch(self.method):
            return None
        if isinstance(edited := body.get("message"), dict) and "ts" in body:
            # The answer to an edit has the message's `ts`, and a copy of its text, beside it.
            body = {**body, "text": None, "message": {"ts": body["ts"], **edited}}
        return self._of_fields(body, str(self.args.get("channel")))

    def _of_fields(self, fields: dict[str, Json], channel: str) -> Taint | None:
        channel = _channel_of(fields) or channel
        unread = ((name, value) for name, value in fields.items() if name not in _BOOKKEEPING)
        return first(self._of_field(name, value, channel) for name, value in unread if value)

    def _of_field(self, name: str, value: Json, channel: str) -> Taint | None:
        match name, value:
            case (_, bool() | int() | float()) | ("channel", str()):
                return None
            case "messages" | "matches", list():
                return self._of_messages(value, channel)
            case "message", dict():
                return self._of_messages([value], channel)
            case "messages", dict():  # A search puts its counts around its matches.
                return self._of_fields(value, channel)
            case "items", list() if all(isinstance(each, dict) for each in value):
                return first(self._of_fields(each, channel) for each in value)
            case "user", dict():
                return self._of_profile(value)
            case "members", list():
                return first(map(self._of_profile, value))
            case "profile", dict():
                return self.trust.of_user(str(self.args.get("user")))
            case "channel", dict():
                return self._of_conversation(value)
            case "channels", list():
                return first(map(self._of_conversation, value))
            case "file" | "files", _:
                return self.trust.taint("file", self.method)
        return self._unrecognised()

    def _of_messages(self, given: list[Json], channel: str) -> Taint | None:
        by_channel: dict[str, list[Message]] = defaultdict(list)
        for place, fields in _with_quoted(given, channel):
            sent = SentMessage.model_validate(fields)
            if sent.content is None:
                return self._unrecognised()
            if sent.subtype not in _NOTES_WITHOUT_WORDS or "user_profile" in fields:
                by_channel[place].append(sent.content)
        return first(self.trust.of_messages(*each) for each in by_channel.items())

    def _of_profile(self, given: Json) -> Taint | None:
        """A bot's profile is set by whoever was allowed to install it."""
        user = User.model_validate(given)
        standing = self.trust.standing(user.id, user)
        return None if standing in ("member", "bot") else self.trust.taint(standing, user.id)

    def _of_conversation(self, given: Json) -> Taint | None:
        match given:
            case {"latest": dict(latest)} if taint := self._of_messages([latest], given.get("id")):
                return taint
            case dict():
                notes = (given.get(name) for name in ("topic", "purpose"))
                written = (each for each in notes if isinstance(each, dict) and each.get("value"))
                return first(self.trust.of_user(each.get("creator") or None) for each in written)
        return self._unrecognised()

    def _unrecognised(self) -> Taint:
        return self.trust.taint("result", self.method)


def _with_quoted(messages: list[Json], channel: str) -> Iterator[tuple[str, Json]]:
    """Each message with its channel, and the messages around it that Slack has put inside it."""
    for message in messages:
        fields = message if isinstance(message, dict) else {}
        place = _channel_of(fields) or channel
        yield place, fields
        yield from _with_quoted([*filter(None, map(fields.get, _QUOTED_MESSAGES))], place)


def _channel_of(fields: dict[str, Json]) -> str | None:
    match fields.get("channel"):
        case str(id) | {"id": str(id)}:
            return id
    return None
