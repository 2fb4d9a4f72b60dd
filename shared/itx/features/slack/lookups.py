"""What Slack can add to a message: who people are, what came before, what is in a file.

An answer waits only for the check of its sender. Any other lookup that is slow is skipped.
"""

import logging
import re
import time
from collections import deque
from dataclasses import dataclass

from pydantic import Field

from itx.agents.channel import TryLater
from itx.features.slack.events import Lenient
from itx.features.slack.records import SPOKEN_SUBTYPES, Message, is_after
from itx.features.slack.web_api import (
    File,
    SlackApi,
    SlackError,
    messages_in,
    next_cursor,
)
from itx.platform.jsontext import Json, dump_json
from itx.platform.resuming import AskOnce

logger = logging.getLogger(__name__)

_BUDGET_SECONDS = 15
_MAX_HISTORY = 1_000
_RECENT_POSTS = 10
_RECENT_THREADS = 5
_RECENT_MESSAGES = 30
_RECENT_SECONDS = 12 * 3600
"""Recent messages pass on their taint, so a night's pause gives a conversation a clean start."""


class _Profile(Lenient):
    display_name: str | None = None
    real_name: str | None = None
    email: str | None = None
    """Slack gives it only to an app with the scope `users:read.email`."""


class _EnterpriseUser(Lenient):
    teams: list[Json] = []


class User(Lenient):
    """What `users.info` says of a person. It is empty if Slack could not be asked."""

    id: str | None = None
    name: str | None = None
    real_name: str | None = None
    profile: _Profile = Field(default_factory=_Profile)
    enterprise_user: _EnterpriseUser = Field(default_factory=_EnterpriseUser)
    team_id: Json = None
    tz: str | None = None
    is_restricted: Json = None
    is_ultra_restricted: Json = None
    is_stranger: Json = None
    is_bot: Json = None

    @property
    def shown_name(self) -> str | None:
        name = self.profile.display_name or self.profile.real_name or self.real_name or self.name
        return " ".join(name.split()) if name else None

    @property
    def time_zone(self) -> str | None:
        return self.tz if re.fullmatch(r"[A-Za-z0-9_+/-]{1,40}", self.tz or "") else None

    @property
    def is_guest(self) -> bool:
        return bool(self.is_restricted or self.is_ultra_restricted)

    def is_outside(self, team: str) -> bool:
        """Whether Slack says that they are a guest, or from another organisation."""
        elsewhere = self.team_id not in (None, team) and team not in self.enterprise_user.teams
        return elsewhere or self.is_guest or bool(self.is_stranger)


@dataclass(frozen=True)
class ThreadHistory:
    """What was read of a thread before the agent was called in."""

    messages: list[Message]
    skipped: int
    """How many of the oldest replies were left out, because there are too many."""
    reaches_the_end: bool

    @property
    def caveat(self) -> str | None:
        """A note that tells the model what it has not been shown."""
        gaps = []
        if self.skipped:
            gaps.append(f"the {self.skipped:,} oldest replies are left out")
        if not self.reaches_the_end:
            after = f" after the one with ts {self.messages[-1].ts}" if self.messages else ""
            gaps.append(f"Slack did not give the earlier messages{after}")
        if not gaps:
            return None
        return (
            f"This thread's history is incomplete: {', and '.join(gaps)}. If your answer depends "
            "on them, read them if you have a way to, or else say that you have not seen them."
        )


class Lookups:
    """The lookups for one event or one call, which share a deadline and a cache of people."""

    def __init__(
        self,
        api: SlackApi,
        ask_once: AskOnce = lambda _, send: send(),
        patience_seconds: float = 0,
    ) -> None:
        """`patience_seconds` is how much longer rate limits may put off reading a thread."""
        self._api, self._ask_once, self._patience_seconds = api, ask_once, patience_seconds
        self._deadline = time.monotonic() + _BUDGET_SECONDS
        self._users: dict[str, User] = {}
        self._failing: set[str] = set()

    def user(self, id: str) -> User:
        if id not in self._users:
            self._users[id] = User.model_validate(self._ask("users.info", user=id).get("user"))
        return self._users[id]

    def sender(self, id: str) -> User:
        """A failure raises SlackError, since a guest would otherwise pass for a member."""
        self._users[id] = User.model_validate(self._api.call("users.info", user=id).get("user"))
        return self._users[id]

    def is_through_app(self, message: Message) -> bool:
        """Whether a message that has a bot's id is a person's."""
        if not (message.may_be_through_app and message.user):
            return False
        user = self.user(message.user)
        return bool(user.id) and not user.is_bot

    def is_public(self, channel: str) -> bool | None:
        """None if Slack will not say."""
        info = self._ask("conversations.info", channel=channel).get("channel")
        if not isinstance(info, dict):
            return None
        return not any(map(info.get, ("is_private", "is_group", "is_mpim", "is_im")))

    def home_team(self) -> str:
        """If Slack will not say, it is empty, and everyone is from elsewhere."""
        return str(self._ask("auth.test").get("team_id") or "")

    def thread_before(self, channel: str, thread_ts: str, ts: str) -> ThreadHistory:
        """The thread's first message and its latest before `ts`."""
        first: list[Message] = []
        latest: deque[Message] = deque(maxlen=_MAX_HISTORY)
        count, cursor, is_whole = 0, None, False
        while not is_whole and (page := self._replies(channel, thread_ts, cursor)) is not None:
            for message in _spoken(page):
                if message.ts == thread_ts:  # Slack repeats it on each page.
                    first = [message]
                elif is_after(ts, message.ts):
                    latest.append(message)
                    count += 1
            cursor = next_cursor(page)
            is_whole = not cursor
        return ThreadHistory([*first, *latest], count - len(latest), reaches_the_end=is_whole)

    def recent(self, channel: str, ts: str) -> list[Message] | None:
        """A conversation's latest messages before `ts`, thread by thread. None if Slack fails."""
        oldest = f"{max(int(ts.partition('.')[0]) - _RECENT_SECONDS, 0)}.000000"
        page = self._ask(
            "conversations.history", channel=channel, latest=ts, oldest=oldest, limit=_RECENT_POSTS
        )
        if not page:
            return None
        threads = [each.ts for each in messages_in(page) if each.reply_count][:_RECENT_THREADS]
        messages: list[Message] = []
        for post in (each for each in _spoken(page) if is_after(ts, each.ts)):
            if len(messages) >= _RECENT_MESSAGES:
                break
            thread = self.thread_before(channel, post.ts, ts) if post.ts in threads else None
            messages[:0] = (thread.messages if thread else None) or [post]
        return messages[-_RECENT_MESSAGES:]

    def file(self, file: File) -> File:
        """The whole description. A shared channel's event, and some forwards, have only the id."""
        if file.file_access != "check_file_info" and (file.url_private or not file.id):
            return file
        found = self._ask("files.info", file=file.id).get("file")
        return File.model_validate(found) if found else file

    def _replies(self, channel: str, thread_ts: str, cursor: str | None) -> Json:
        """A page of a thread, or None. A short rate limit puts off the whole reading instead."""
        if time.monotonic() > self._deadline:
            return None
        asked = {"channel": channel, "ts": thread_ts, "limit": 200, "cursor": cursor}
        try:
            return self._ask_once(
                dump_json(asked), lambda: self._api.call("conversations.replies", **asked)
            )
        except SlackError as error:
            logger.warning("Could not read the thread %s: %s", thread_ts, error.reason)
            may_wait = min(self._patience_seconds, _BUDGET_SECONDS)
            if error.code == "RATE_LIMITED" and error.retry_after <= may_wait:
                raise TryLater(error.retry_after) from error
            return None

    def _ask(self, method: str, **args: Json) -> dict[str, Json]:
        """The answer, or an empty one if Slack cannot give it soon."""
        if method in self._failing or time.monotonic() > self._deadline:
            return {}
        try:
            return self._api.call(method, **args)
        except SlackError as error:
            logger.info("Skipping %s: %s", method, error.reason)
            if error.is_temporary:
                self._failing.add(method)
            return {}


def is_shared_outside(info: Json) -> bool:
    """`info` is from `conversations.info`. Whoever accepts a pending invitation reads the past."""
    channel = info.get("channel") or {}
    return bool(channel.get("is_ext_shared") or channel.get("is_pending_ext_shared"))


def _spoken(page: Json) -> list[Message]:
    messages = (each.content for each in messages_in(page))
    return [each for each in messages if each and each.subtype in SPOKEN_SUBTYPES]
