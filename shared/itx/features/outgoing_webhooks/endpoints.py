"""A project's outgoing webhooks. They share a row, from which its listeners are derived."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import get_args

from itx.features.outgoing_webhooks.records import Endpoint
from itx.platform.errors import ItxError
from itx.platform.records import Record
from itx.platform.store import Store, put, retry_on_conflict, unchanged
from itx.platform.table import ConditionFailed, Key
from itx.streams.announcements import Listeners, Topic, listeners_key

MAX_ENDPOINTS = 20
"""An event's deliveries are written in one transaction. Each takes four of its 100 actions."""


class _All(Record):
    by_name: dict[str, Endpoint] = {}


@dataclass(frozen=True)
class Endpoints:
    store: Store

    def of(self, project: str) -> dict[str, Endpoint]:
        return (self.store.read(_key(project), _All) or _All()).by_name

    def require(self, project: str, name: str) -> Endpoint:
        if endpoint := self.of(project).get(name):
            return endpoint
        raise ItxError("NOT_FOUND", f"There is no outgoing webhook {name}.")

    def change(
        self, project: str, name: str, change: Callable[[Endpoint | None], Endpoint | None]
    ) -> None:
        """`change` is given None for a new name, returns None to delete, and may be repeated."""
        for _ in retry_on_conflict("the outgoing webhooks"):
            stored = self.store.get(_key(project), _All)
            by_name = dict(stored.value.by_name) if stored else {}
            if changed := change(by_name.pop(name, None)):
                by_name[name] = changed
            if len(by_name) > MAX_ENDPOINTS:
                raise ItxError(
                    "LIMIT_EXCEEDED",
                    f"The project is at its limit of {MAX_ENDPOINTS} outgoing webhooks. "
                    "Delete one first.",
                    {"limit": MAX_ENDPOINTS},
                )
            specs = (each.spec for each in by_name.values() if each.spec.enabled)
            topics = {topic for spec in specs for topic in spec.events or get_args(Topic)}
            with suppress(ConditionFailed):
                self.store.write(
                    put(_key(project), _All(by_name=by_name), unchanged(stored)),
                    put(listeners_key(project), Listeners(topics=sorted(topics))),
                )
                return


def _key(project: str) -> Key:
    return Key(f"config#{project}", "outgoing-webhooks")
