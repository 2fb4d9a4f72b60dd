"""Whose words in Slack are trusted, and the taint of all the rest."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from itx.contexts.threads import urls_in
from itx.features.slack.lookups import Lookups, User
from itx.features.slack.markup import decoded
from itx.features.slack.posts import Post, Posts
from itx.features.slack.records import SLACK, Audience, Message
from itx.platform.jsontext import Json
from itx.platform.taint import Taint

Standing = Literal["member", "bot", "bystander", "guest", "outsider", "unknown-sender"]
"""A bystander belongs to the workspace, but the project's list of users leaves them out."""

_FROM_OUTSIDE = ("guest", "outsider", "unknown-sender")
_FORWARD_MARKS = ("is_share", "is_msg_unfurl", "is_reply_unfurl", "message_blocks")
_PREVIEW_MARKS = ("from_url", "original_url", "is_app_unfurl", "app_unfurl_url")


@dataclass(frozen=True)
class Trust:
    audience: Audience
    lookups: Lookups
    posts: Posts
    trusted: Collection[str]
    """The agent's `trusted`, which may name bots."""
    team: str | None = None
    """Without it, Slack is asked where the app is installed."""
    outsider: str | None = None
    """A delivery has said that this user is from another organisation."""

    def standing(self, id: str | None, described: User | None = None) -> Standing:
        if id in self.audience.operators:
            return "member"
        if id in self.audience.guests:
            return "guest"
        if id is None:
            return "unknown-sender"
        if id == self.outsider:
            return "outsider"
        user = described or self.lookups.user(id)
        if not (user.id or user.shown_name):
            return "unknown-sender"
        if user.is_outside(self._home_team):
            return "guest" if user.is_guest else "outsider"
        if user.is_bot or id == "USLACKBOT":
            return "bot"
        return "member" if self.audience.admits(id, outsider=False) else "bystander"

    def is_from_outside(self, user: str | None) -> bool:
        """Whoever Slack will not describe may be a guest."""
        return self.standing(user) in _FROM_OUTSIDE

    def of_user(self, id: str | None) -> Taint | None:
        """The taint of what someone has written."""
        standing = self.standing(id)
        return None if standing == "member" else self.taint(standing, id)

    def of_post(self, channel: str, ts: str | None) -> Taint | None:
        """The taint of one of the app's own messages."""
        post = self.posts.get(channel, ts) if ts else None
        return post.taint if post else self.taint("bot", channel)

    def of_messages(self, channel: str, messages: Sequence[Message]) -> Taint | None:
        posts = self.posts.get_many(channel, [each.ts for each in messages if each.is_from_app])
        return first(self._of_message(each, posts.get(each.ts)) for each in messages)

    def typed_urls(self, message: Message) -> list[str]:
        if message.is_from_app or self.standing(message.user) != "member":
            return []
        # The brackets show where a link ends, so none of its own punctuation is taken off.
        links: list[str] = []

        def note(target: str, _: str | None) -> str:
            links.extend([target] if urls_in(target) else [])
            return " "

        bare = urls_in(decoded(message.text or "", note))
        return [*(each for each in links if each.lower().startswith("http")), *bare]

    def taint(self, kind: str, source: str | None) -> Taint:
        return Taint.of(kind, f"{SLACK}:{source or 'unknown'}", self.posts.clock.now())

    def _of_message(self, message: Message, post: Post | None) -> Taint | None:
        sender = message.bot_id or message.app_id or message.user
        if message.is_from_app or self.standing(message.user) == "bot":
            if post and post.taint:
                return post.taint
            if post is None and message.sender_ids.isdisjoint(self.trusted):
                return self.taint("bot", sender)
            # A trusted app does not vouch for a guest who posts through it.
            is_persons = post is None and self.lookups.is_through_app(message)
            if is_persons and (taint := self.of_user(message.user)):
                return taint
            # An app writes its own attachments, apart from those that Slack adds for a link.
            kind = next(filter(None, map(_borrowed, message.attachments or [])), None)
        elif taint := self.of_user(message.user):
            return taint
        elif message.attachments:
            kind = _borrowed(message.attachments[0]) or "attachment"
        else:
            kind = "file" if message.files else None
        return self.taint(kind, sender) if kind else None

    @cached_property
    def _home_team(self) -> str:
        return self.team or self.lookups.home_team()


def first(taints: Iterable[Taint | None]) -> Taint | None:
    return next(filter(None, taints), None)


def _borrowed(attachment: Json) -> str | None:
    fields = attachment if isinstance(attachment, dict) else {}
    if any(map(fields.get, _FORWARD_MARKS)):
        return "forward"
    return "preview" if any(map(fields.get, _PREVIEW_MARKS)) else None
