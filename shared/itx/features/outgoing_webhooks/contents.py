"""Keeping the text of an undelivered event with the execution or the thread that it came from.

The text lies in its source's partition, so whatever deletes the source deletes the text too. The
delivery itself keeps only ids.
"""

from dataclasses import dataclass

from itx.executions.executions import Executions
from itx.features.outgoing_webhooks.records import Delivery
from itx.platform.backend import Backend
from itx.platform.jsontext import Json
from itx.platform.records import Record
from itx.platform.store import put
from itx.platform.table import Action
from itx.streams.announcements import Announcement
from itx.streams.heads import StreamId
from itx.streams.streams import Streams

_IDS = ("agent", "offset", "inReplyTo", "executionId", "approvalId", "questionId", "status")
_KEPT_SECONDS = 30 * 24 * 3600
"""This outlasts all the attempts, and the week in which a failed delivery can be retried."""


class _Content(Record):
    data: dict[str, Json]


@dataclass(frozen=True)
class Contents:
    backend: Backend
    streams: Streams
    executions: Executions

    def partition_of(self, announcement: Announcement) -> str | None:
        """The partition of the event's source, or None if the source has been deleted."""
        project = announcement.project
        if execution_id := announcement.data.get("executionId"):
            stored = self.executions.get(project, execution_id)
            return stored.value.partition if stored else None
        head = self.streams.head(StreamId.of_agent(project, announcement.agent or ""))
        return head.value.partition if head and not head.value.deleted else None

    def stored(self, delivery: Delivery, announcement: Announcement) -> list[Action]:
        if delivery.content_key is None:
            return []
        expires_at = self.backend.clock.now() + _KEPT_SECONDS
        return [put(delivery.content_key, _Content(data=announcement.data), expires_at=expires_at)]

    def restored(self, delivery: Delivery) -> Announcement:
        """The whole event, or only its ids if its text is gone."""
        key = delivery.content_key
        content = self.backend.store.read(key, _Content) if key else None
        return delivery.announcement.replace(**dict(content or {}))


def without_text(announcement: Announcement) -> Announcement:
    """The event with only its ids. `omitted` names its other fields."""
    data = dict(announcement.data)
    too_large = data.pop("omitted", [])
    ids = {name: data.pop(name) for name in _IDS if name in data}
    return announcement.replace(data={**ids, "omitted": [*data, *too_large]})
