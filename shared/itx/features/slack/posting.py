"""Posting messages exactly once, whatever became of an earlier try."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from itx.features.slack.markup import escaped, split_markdown
from itx.features.slack.records import DELIVERY_METADATA, ThreadRoute
from itx.features.slack.web_api import SlackApi, SlackError, messages_in
from itx.platform.jsontext import Json
from itx.platform.records import Record
from itx.platform.store import Store, put
from itx.platform.table import Key

logger = logging.getLogger(__name__)

Part = dict[str, Json]
"""The content arguments of one `chat.postMessage`."""

PROGRESS_SECONDS = 2 * 24 * 3600
"""Progress is kept for longer than a delivery is retried."""
_CLOCK_SKEW_SECONDS = 600
# Slack turns Markdown into blocks, and refuses the result if it has too many headings or tables.
_MARKDOWN_REFUSED = ("invalid_blocks", "msg_blocks_too_long", "msg_too_long", "invalid_arguments")
_MAX_TEXT_CHARS = 4_000
"""Slack cuts a longer `text` into several messages, wherever the limit falls."""


class Owed(NamedTuple):
    """What is to be posted, such as a thread's event. The first two fields identify it."""

    series: str
    number: int
    since: float


class Posted(NamedTuple):
    """Where the last part is. The channel is None if an earlier try posted it."""

    channel: str | None
    ts: str


class _Progress(Record):
    parts: int = 0
    ts: str = ""
    refused: list[int] = []
    """Slack refused the Markdown of these parts. Each was replaced by plain ones, in this order."""
    in_doubt: bool = True
    """Whether the next part may be in Slack already."""


@dataclass(frozen=True)
class Posting:
    api: SlackApi
    store: Store
    route: ThreadRoute
    owed: Owed
    uncertain: bool
    check: Callable[[], None]
    on_posted: Callable[[str], None] = lambda ts: None
    """It is given the `ts` of each part, perhaps more than once."""

    def post(self, given: Sequence[Part]) -> Posted:
        """Post the parts that are not there yet, in order.

        Progress is recorded between parts, so that only one is ever in doubt. For that one, the
        metadata of the messages in Slack is the record.
        """
        progress = self._resume() if self.uncertain else _Progress()
        channel = None
        while progress.parts < len(parts := _with_fallbacks(given, progress.refused)):
            if self.uncertain or progress != _Progress():
                self._record(progress.replace(in_doubt=True))
            index = progress.parts
            try:
                channel, ts = self._send(self.marked(parts[index], index))
                self.on_posted(ts)
                progress = progress.replace(parts=index + 1, ts=ts)
            except SlackError as error:
                if error.code in ("RATE_LIMITED", "OFFLINE"):
                    self._record(progress.replace(in_doubt=False))
                if "markdown_text" not in parts[index] or error.reason not in _MARKDOWN_REFUSED:
                    raise
                progress = progress.replace(refused=[*progress.refused, index])
        return Posted(channel, progress.ts)

    def marked(self, part: Part, index: int = 0) -> Part:
        """The part with the metadata by which a later try finds it, and no script may edit it."""
        metadata = {"event_type": DELIVERY_METADATA, "event_payload": self._mark(index)}
        return {**part, "metadata": metadata}

    def _resume(self) -> _Progress:
        progress = self.store.read(self._key, _Progress) or _Progress()
        try:
            if found := self._find(progress.parts):
                self.on_posted(found)
                return progress.replace(parts=progress.parts + 1, ts=found)
        except SlackError as error:
            if error.is_temporary:
                raise
            # Nothing can tell now, and a repeat that says so is better than a lost reply.
            if progress.in_doubt and error.reason != "thread_not_found":
                logger.warning("Posting without looking first: %s", error.reason)
                warning = f"The next message may be a repeat: I could not check. {error.message}"
                self._send({"text": escaped(warning)})
        return progress

    def _record(self, progress: _Progress) -> None:
        self.check()
        self.store.write(put(self._key, progress, expires_at=self.owed.since + PROGRESS_SECONDS))

    def _send(self, content: Part) -> Posted:
        self.check()
        posted = self.api.call(
            "chat.postMessage",
            channel=self.route.channel,
            thread_ts=self.route.thread_ts,
            # A preview would make Slack fetch any address that the model was led to write.
            unfurl_links=False,
            unfurl_media=False,
            **content,
        )
        return Posted(posted.get("channel"), str(posted.get("ts", "")))

    def _find(self, index: int) -> str | None:
        route = self.route
        method = "conversations.replies" if route.thread_ts else "conversations.history"
        for page in self.api.pages(
            method, channel=route.channel, ts=route.thread_ts, limit=200, include_all_metadata=True
        ):
            messages = messages_in(page)
            for message in messages:
                if message.metadata.event_payload == self._mark(index):
                    return message.ts
            oldest = float(messages[-1].ts or 0) if messages else 0
            if not route.thread_ts and oldest < self.owed.since - _CLOCK_SKEW_SECONDS:
                break  # A channel's history comes newest first.
        return None

    def _mark(self, index: int) -> dict[str, Json]:
        return {"thread": self.owed.series, "offset": self.owed.number, "part": index}

    @property
    def _key(self) -> Key:
        return Key(f"slack-posted#{self.owed.series}", str(self.owed.number))


def _with_fallbacks(given: Sequence[Part], refused: Sequence[int]) -> list[Part]:
    parts = list(given)
    for index in refused:
        pieces = split_markdown(escaped(parts[index]["markdown_text"]), _MAX_TEXT_CHARS)
        parts[index : index + 1] = [{"text": piece} for piece in pieces]
    return parts
