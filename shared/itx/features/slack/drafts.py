"""A reply as it grows: one message, which becomes the answer or is deleted.

A row is written before the message is made, and removed once the message is the answer or is gone.
So whatever a crash or an outage leaves behind is cleared by the thread's next delivery.
"""

import logging
import threading
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from itx.features.slack.markup import inert, split_markdown
from itx.features.slack.posting import Part
from itx.features.slack.posts import Posts
from itx.features.slack.records import DELIVERY_METADATA, ThreadRoute
from itx.features.slack.web_api import SlackApi, SlackError, messages_in
from itx.platform.jsontext import Json
from itx.platform.records import Record
from itx.platform.store import put
from itx.platform.table import Delete, Key

logger = logging.getLogger(__name__)

QUICK_SECONDS = 2.0
"""A reply that ends this soon after its first words is simply posted."""
APPEND_SECONDS = 1.0
EDIT_SECONDS = 3.0
"""Slack allows an app about 100 appends and 50 edits a minute, and cards need edits too."""
_KEPT_SECONDS = 7 * 24 * 3600
_REMEMBERED_REQUESTS = 1_000

DraftStanding = Literal["open", "ended", "exposed"]
"""A draft grows while its request is open, unless it is exposed to outsiders."""


class _Shown(Record):
    ts: str | None = None
    """It is None until Slack has named the message, which may exist all the same."""
    is_stream: bool = True


@dataclass(frozen=True)
class DraftMessages:
    """The drafts of one thread, each known by its model request."""

    api: SlackApi
    posts: Posts
    route: ThreadRoute
    incarnation: str

    def stored(self) -> dict[str, _Shown]:
        rows = self.posts.store.query(self._key("").partition, _Shown)
        return {row.key.sort: row.value for row in rows}

    def open(self, request_id: str, text: str, recipient: str) -> _Shown:
        """Start a stream. If the app or the channel may not have one, post a message to edit."""
        place = {"channel": self.route.channel, "thread_ts": self.route.thread_ts}
        self._store(request_id, _Shown())
        try:
            to = {"recipient_user_id": recipient, "recipient_team_id": self.route.team}
            sent = self.api.call("chat.startStream", **place, **to, markdown_text=text)
            shown = _Shown(ts=sent["ts"])
        except SlackError as error:
            if error.is_temporary:
                raise
            sent = self.api.call(
                "chat.postMessage",
                **place,
                markdown_text=text,
                unfurl_links=False,
                unfurl_media=False,
                metadata={"event_type": DELIVERY_METADATA, "event_payload": {"draft": request_id}},
            )
            shown = _Shown(ts=sent["ts"], is_stream=False)
        self._store(request_id, shown)
        return shown

    def append(self, shown: _Shown, text: str) -> None:
        self._call("chat.appendStream", shown, markdown_text=text)

    def edit(self, shown: _Shown, content: Part) -> None:
        self._end_stream(shown)
        self._call("chat.update", shown, **content)

    def turn_into(self, request_id: str, shown: _Shown, answer: Part) -> str | None:
        """Make the draft its answer, and give its `ts`. If Slack refuses, the draft is deleted."""
        if shown.ts:
            try:
                self.edit(shown, answer)
                return shown.ts
            except SlackError as error:
                if error.is_temporary:
                    raise
        self.remove(request_id, shown)
        return None

    def remove(self, request_id: str, shown: _Shown) -> None:
        try:
            for each in [shown] if shown.ts else self._find(request_id):
                self._end_stream(each)
                self._call("chat.delete", each)
        except SlackError as error:
            if error.is_temporary:
                raise
            logger.info("Could not delete the draft of %s: %s", request_id, error.reason)
        self.forget(request_id)

    def forget(self, request_id: str) -> None:
        self.posts.store.write(Delete(self._key(request_id)))

    def _find(self, request_id: str) -> list[_Shown]:
        """A stream starts with no metadata, but the app's other streams all have a record."""
        route = self.route
        pages = self.api.pages(
            "conversations.replies",
            channel=route.channel,
            ts=route.thread_ts,
            limit=200,
            include_all_metadata=True,
        )
        others = {each.ts for each in self.stored().values()}
        found = []
        for message in (each for page in pages for each in messages_in(page)):
            mark = message.metadata.event_payload
            if mark == {"draft": request_id}:
                found.append(_Shown(ts=message.ts, is_stream=False))
            elif message.streaming_state and mark is None and message.ts not in others:
                is_own = message.user == self.api.call("auth.test").get("user_id")
                if is_own and self.posts.get(route.channel, message.ts or "") is None:
                    found.append(_Shown(ts=message.ts))
        return found

    def _end_stream(self, shown: _Shown) -> None:
        """Slack refuses to edit a message while it streams, and to stop one that has stopped."""
        if shown.is_stream:
            try:
                self._call("chat.stopStream", shown)
            except SlackError as error:
                if error.is_temporary:
                    raise

    def _call(self, method: str, shown: _Shown, **args: Json) -> None:
        self.api.call(method, channel=self.route.channel, ts=shown.ts, **args)

    def _store(self, request_id: str, shown: _Shown) -> None:
        expires_at = self.posts.clock.now() + _KEPT_SECONDS
        self.posts.store.write(put(self._key(request_id), shown, expires_at=expires_at))

    def _key(self, request_id: str) -> Key:
        return Key(f"slack-drafts#{self.incarnation}", request_id)


class GrowingReply:
    """Sends one request's latest text at Slack's pace, in real time, as the model writes it."""

    def __init__(
        self,
        messages: DraftMessages,
        request_id: str,
        recipient: str,
        standing: Callable[[], DraftStanding],
    ) -> None:
        self._messages = messages
        self._request_id = request_id
        self._recipient = recipient
        self._standing = standing
        self._sending = threading.Lock()
        self._changed = threading.Event()
        self._ended = threading.Event()
        self._latest = self._sent = ""
        self._shown: _Shown | None = None
        self._can_append = True

    def start(self) -> None:
        threading.Thread(target=self._run, name="slack-draft", daemon=True).start()

    def update(self, text: str) -> None:
        self._latest = text
        self._changed.set()

    def end(self) -> None:
        """Once this returns, nothing more is sent."""
        self._ended.set()
        self._changed.set()
        with self._sending:
            pass

    def _run(self) -> None:
        pause = QUICK_SECONDS
        try:
            while not self._ended.wait(pause):
                # A worker that loses its lease never ends the reply, so a lull is checked.
                self._changed.wait(10 * EDIT_SECONDS)
                standing = self._standing()
                with self._sending:
                    if self._ended.is_set() or standing == "ended":
                        return
                    if standing == "exposed":
                        if self._shown:
                            self._messages.remove(self._request_id, self._shown)
                        return
                    self._changed.clear()
                    pause = self._send()
        except Exception:
            logger.info("Could not show the draft of %s", self._request_id, exc_info=True)

    def _send(self) -> float:
        """The result is how long to pause. What does not fit one message comes with the answer."""
        text, shown = next(iter(split_markdown(inert(self._latest))), ""), self._shown
        try:
            if not text or text == self._sent:
                pass
            elif shown is None:
                self._shown = self._messages.open(self._request_id, text, self._recipient)
                self._can_append = self._shown.is_stream
            elif self._can_append and text.startswith(self._sent):
                self._messages.append(shown, text[len(self._sent) :])
            else:
                self._can_append = False
                self._messages.edit(shown, {"markdown_text": text})
                self._shown = shown.replace(is_stream=False)
        except SlackError as error:
            if error.code != "RATE_LIMITED":
                if shown is None or not (self._can_append or error.is_temporary):
                    raise
                # The stream has ended, or may have taken the text. An edit is right either way.
                self._can_append = False
            self._changed.set()
            return max(error.retry_after, EDIT_SECONDS)
        self._sent = text or self._sent
        return APPEND_SECONDS if self._can_append else EDIT_SECONDS


class GrowingReplies:
    """The replies that this process is showing, by request."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._replies: dict[str, GrowingReply] = {}

    def update(self, request_id: str, text: str, begin: Callable[[], GrowingReply]) -> None:
        """Calls for one request come one at a time."""
        reply = self._replies.get(request_id)
        if reply is None:
            reply = begin()
            with self._lock:
                self._replies[request_id] = reply
                if len(self._replies) > _REMEMBERED_REQUESTS:
                    del self._replies[next(iter(self._replies))]
            reply.start()
        reply.update(text)

    def end(self, request_id: str) -> None:
        with self._lock:
            reply = self._replies.pop(request_id, None)
        if reply:
            reply.end()
