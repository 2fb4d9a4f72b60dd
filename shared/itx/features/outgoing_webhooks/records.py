"""An outgoing webhook as it is given and as it is stored, and its deliveries."""

import math
from typing import Annotated, Literal

from pydantic import Field

from itx.platform.ids import NAME
from itx.platform.records import Input, Record
from itx.platform.store import Stored, put, unchanged
from itx.platform.table import Action, Delete, Key
from itx.streams.announcements import Announcement, Topic
from itx.streams.timers import move_timer
from itx.streams.wakes import GRACE_SECONDS, Wake

WAKE_KIND = "outgoing-webhook"
_KEPT_SECONDS = 7 * 24 * 3600


class OutgoingWebhookSpec(Input):
    name: str = Field(pattern=NAME.pattern)
    url: str = Field(max_length=2_000, description="Where each event is posted.")
    events: list[Topic] | None = Field(
        None, min_length=1, max_length=20, description="Send only these. Null sends all."
    )
    agents: list[Annotated[str, Field(pattern=r"^[a-z0-9._-]{1,100}$")]] | None = Field(
        None,
        min_length=1,
        max_length=50,
        description="Send only the events of agents whose names start with one of these.",
    )
    private_threads: bool = Field(
        False, description="Also send the events of direct threads and private channels."
    )
    secret_name: str | None = Field(
        None, max_length=128, description="The project's secret whose value signs deliveries."
    )
    enabled: bool = Field(True, description="A receiver that answers 410 turns this off.")

    def takes(self, announcement: Announcement) -> bool:
        return (
            self.enabled
            and (self.events is None or announcement.topic in self.events)
            and (self.agents is None or (announcement.agent or "").startswith(tuple(self.agents)))
        )


class Endpoint(Record):
    id: str
    """A webhook that is deleted and made again has a new one, and none of the old deliveries."""
    spec: OutgoingWebhookSpec
    sealed_secret: str | None
    """None if the spec names one of the project's secrets."""
    sealed_old_secret: str | None = None
    old_secret_until: float = 0

    @property
    def secret_label(self) -> str:
        return f"the secret of the outgoing webhook {self.spec.name}"


class Due(Record):
    """A pending delivery's place in its endpoint's queue, which is sorted by time."""

    delivery_id: str


class Delivery(Record):
    id: str
    """Ids sort by the time of their events."""
    endpoint_id: str
    announcement: Announcement
    content_partition: str | None = None
    """Where the announcement's text is kept until it is delivered. See `contents.py`."""
    status: Literal["pending", "delivered", "failed"] = "pending"
    due_at: float | None
    """When it is next tried. During an attempt, this is when the attempt counts as lost."""
    attempts: int = 0
    attempted_at: float | None = None
    response_status: int | None = None
    error: str | None = None

    @classmethod
    def of(
        cls,
        endpoint: Endpoint,
        announcement: Announcement,
        now: float,
        content_partition: str | None = None,
    ) -> "Delivery":
        return cls(
            id=f"{_sortable(announcement.at)}-{announcement.id}",
            endpoint_id=endpoint.id,
            announcement=announcement,
            content_partition=content_partition,
            due_at=now,
        )

    @property
    def key(self) -> Key:
        return Key(deliveries_partition(self.endpoint_id), self.id)

    @property
    def content_key(self) -> Key | None:
        sort = f"undelivered#{self.endpoint_id}#{self.id}"
        return Key(self.content_partition, sort) if self.content_partition else None

    @property
    def wake(self) -> Wake:
        return Wake(kind=WAKE_KIND, project=self.announcement.project, target=self.endpoint_id)

    def written(self, old: Stored["Delivery"] | None) -> tuple[Stored["Delivery"], list[Action]]:
        """The actions that put it in place of `old`, with its place in the queue and its timer."""
        expires_at = None
        if self.status != "pending":
            expires_at = (self.attempted_at or self.announcement.at) + _KEPT_SECONDS
        row = put(self.key, self, unchanged(old), expires_at)
        was_due = old.value.due_at if old else None
        content = self.content_removed() if self.status == "delivered" else []
        return Stored(self.key, self, row.tag), [row, *self._moved(was_due, self.due_at), *content]

    def removed(self, tag: str) -> list[Action]:
        return [Delete(self.key, tag), *self._moved(self.due_at, None), *self.content_removed()]

    def content_removed(self) -> list[Action]:
        return [Delete(self.content_key)] if self.content_key else []

    def _moved(self, old: float | None, new: float | None) -> list[Action]:
        partition = queue_partition(self.endpoint_id)
        old_key, new_key = (
            None if at is None else Key(partition, f"{_sortable(at)}#{self.id}")
            for at in (old, new)
        )
        timers = (None if at is None else at + GRACE_SECONDS for at in (old, new))
        actions = move_timer(f"{self.endpoint_id}#{self.id}", self.wake, *timers)
        if old_key and old_key != new_key:
            actions.append(Delete(old_key))
        return [*actions, put(new_key, Due(delivery_id=self.id))] if new_key else actions


def deliveries_partition(endpoint_id: str) -> str:
    return f"outgoing-deliveries#{endpoint_id}"


def queue_partition(endpoint_id: str) -> str:
    return f"outgoing-queue#{endpoint_id}"


def after_all_due_by(now: float) -> str:
    """A sort key of the queue."""
    return f"{_sortable(now)}$"


def _sortable(at: float) -> str:
    return f"{math.floor(at * 1000):015d}"
