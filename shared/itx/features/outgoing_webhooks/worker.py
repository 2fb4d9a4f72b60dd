"""Turning an announcement into deliveries, and trying each until it is taken or given up."""

import logging
import re
from contextlib import suppress
from dataclasses import dataclass

from itx.access.egress import Egress, EgressRequest
from itx.access.secrets import Requester, Secrets
from itx.access.vault import Vault
from itx.agents.agents import Agents
from itx.agents.visibility import Visibility
from itx.features.outgoing_webhooks.contents import Contents, without_text
from itx.features.outgoing_webhooks.endpoints import Endpoints
from itx.features.outgoing_webhooks.records import (
    Delivery,
    Due,
    Endpoint,
    after_all_due_by,
    deliveries_partition,
    queue_partition,
)
from itx.features.outgoing_webhooks.signing import signed_headers
from itx.platform.backend import Backend
from itx.platform.clock import is_ahead, iso_time
from itx.platform.errors import ItxError
from itx.platform.jsontext import dump_json
from itx.platform.quota import Amounts, Quota
from itx.platform.store import Stored
from itx.platform.table import ConditionFailed, Key
from itx.streams.announcements import Announcement, announcement_key
from itx.streams.wakes import Wake, WorkDeadline, send_wake

logger = logging.getLogger(__name__)

_HOUR = 3600
RETRY_SECONDS = (5, 60, 300, 1800, *(hours * _HOUR for hours in (2, 5, 10, 14, 20, 24)))
"""The pause after each failed attempt."""
MAX_PENDING = 10_000
"""A receiver that hangs takes deliveries more slowly than they come."""
_TIMEOUT_SECONDS = 15
_LOST_SECONDS = 2 * _TIMEOUT_SECONDS
_GONE = 410


@dataclass(frozen=True)
class _Result:
    status: int | None = None
    error: str | None = None
    retry_after_seconds: int = 0


@dataclass(frozen=True)
class Sender:
    backend: Backend
    endpoints: Endpoints
    vault: Vault
    secrets: Secrets
    egress: Egress
    agents: Agents
    contents: Contents

    def fan_out(self, wake: Wake, _: WorkDeadline) -> None:
        store, now = self.backend.store, self.backend.clock.now()
        stored = store.get(announcement_key(wake.project, wake.target), Announcement)
        if stored is None:
            return
        announcement = stored.value
        is_shared = self._is_shared(announcement)
        partition = self.contents.partition_of(announcement)
        deliveries = [
            self._admitted(Delivery.of(endpoint, without_text(announcement), now, partition))
            for endpoint in self.endpoints.of(wake.project).values()
            if endpoint.spec.takes(announcement) and (is_shared or endpoint.spec.private_threads)
        ]
        actions = announcement.removed(stored.tag)
        for each in deliveries:
            actions += [*each.written(None)[1], *self.contents.stored(each, announcement)]
        with suppress(ConditionFailed):  # Another worker has done it.
            store.write(*actions)
            if self.contents.partition_of(announcement) != partition:
                # The source was deleted meanwhile, and its purge may have missed these rows.
                store.write(*(action for each in deliveries for action in each.content_removed()))
            for each in deliveries:
                send_wake(self.backend, each.wake)

    def deliver(self, wake: Wake, deadline: WorkDeadline) -> None:
        """Try one endpoint's due deliveries, one at a time."""
        if wake.clock_went_back:
            self._bring_forward(wake.target)
        while stored := self._next(wake.target):
            if not deadline.may_start(self.backend.clock, _LOST_SECONDS):
                send_wake(self.backend, wake)
                return
            endpoints = self.endpoints.of(wake.project).values()
            endpoint = next((each for each in endpoints if each.id == wake.target), None)
            with suppress(ConditionFailed):  # Another worker has taken this one.
                if endpoint is None:
                    self.backend.store.write(*stored.value.removed(stored.tag))
                elif not endpoint.spec.enabled:
                    self._give_up(stored, error="The webhook is turned off.")
                elif self._attempt(endpoint, stored).status is None:
                    # A receiver that does not answer must not keep a worker from the agents.
                    # The timers of the other deliveries bring one back.
                    return

    def _admitted(self, delivery: Delivery) -> Delivery:
        """Past the limit it fails at once, and so stays listed for someone to retry."""
        queue = queue_partition(delivery.endpoint_id)

        def count() -> Amounts:
            return {"rows": sum(1 for _ in self.backend.table.query(queue))}

        def check(total: Amounts) -> None:
            if total["rows"] > MAX_PENDING:
                message = f"The webhook was at its limit of {MAX_PENDING:,} pending deliveries."
                raise ItxError("LIMIT_EXCEEDED", message)

        try:
            Quota(self.backend, queue).admit({"rows": 1}, count, check)
        except ItxError as error:
            if error.code != "LIMIT_EXCEEDED":
                raise
            logger.error("Gave up on delivery %s to %s", delivery.id, delivery.endpoint_id)
            return delivery.replace(status="failed", due_at=None, error=error.message)
        return delivery

    def _bring_forward(self, endpoint_id: str) -> None:
        """End the pauses that were counted from a clock that was ahead."""
        store, now = self.backend.store, self.backend.clock.now()
        for due in store.query(queue_partition(endpoint_id), Due, after=after_all_due_by(now)):
            key = Key(deliveries_partition(endpoint_id), due.value.delivery_id)
            stored = store.get(key, Delivery)
            if stored and stored.value.status == "pending":
                since = stored.value.attempted_at or stored.value.announcement.at
                if is_ahead(since, now):
                    with suppress(ConditionFailed):  # Another worker has taken this one.
                        self._write(stored, due_at=now)

    def _is_shared(self, announcement: Announcement) -> bool:
        """Whether everyone may see the event's thread. A deleted thread may have been private."""
        name = announcement.agent
        if name is None or announcement.is_shared:
            return True
        visibility = Visibility(self.backend.store, self.agents, announcement.project)
        head = visibility.head(name)
        return head is not None and visibility.is_shared(visibility.root_of(name, head)[1])

    def _next(self, endpoint_id: str) -> Stored[Delivery] | None:
        store, now = self.backend.store, self.backend.clock.now()
        for due in store.query(
            queue_partition(endpoint_id), Due, before=after_all_due_by(now), limit=10
        ):
            key = Key(deliveries_partition(endpoint_id), due.value.delivery_id)
            stored = store.get(key, Delivery)
            if stored and stored.value.due_at is not None and stored.value.due_at <= now:
                return stored
        return None

    def _attempt(self, endpoint: Endpoint, stored: Stored[Delivery]) -> _Result:
        clock, project = self.backend.clock, stored.value.announcement.project
        # This write claims the attempt. If this process dies, the new `due_at` brings a retry.
        stored = self._write(
            stored,
            attempts=stored.value.attempts + 1,
            attempted_at=clock.now(),
            due_at=clock.now() + _LOST_SECONDS,
        )
        delivery = stored.value
        result = self._post(endpoint, self.contents.restored(delivery))
        outcome = {"response_status": result.status, "error": result.error}
        if result.error is None:
            self._write(stored, status="delivered", due_at=None, **outcome)
        elif result.status == _GONE:
            self._turn_off(project, endpoint)
            self._give_up(stored, **outcome)
        elif delivery.attempts > len(RETRY_SECONDS):
            self._give_up(stored, **outcome)
        else:
            asked = min(result.retry_after_seconds, RETRY_SECONDS[-1])
            pause = max(RETRY_SECONDS[delivery.attempts - 1], asked)
            self._write(stored, due_at=clock.now() + pause, **outcome)
        return result

    def _post(self, endpoint: Endpoint, announcement: Announcement) -> _Result:
        project, now = announcement.project, self.backend.clock.now()
        event = {
            "type": announcement.topic,
            "timestamp": iso_time(announcement.at),
            "data": {"project": project, **announcement.data},
        }
        body = dump_json(event).encode()
        try:
            signed = signed_headers(self._signers(project, endpoint), announcement.id, now, body)
            request = EgressRequest(
                "POST",
                endpoint.spec.url,
                {"content-type": "application/json", **signed},
                body,
                redirect="manual",
                timeout_seconds=_TIMEOUT_SECONDS,
            )
            with self.egress.open(Requester(project, cause=announcement.cause), request) as got:
                status, asked = got.status, got.header("retry-after") or ""
        except ItxError as error:
            return _Result(error=error.message)
        if 200 <= status < 300:
            return _Result(status)
        seconds = int(asked) if re.fullmatch(r"[0-9]{1,9}", asked) else 0
        return _Result(status, f"The receiver answered {status}.", seconds)

    def _signers(self, project: str, endpoint: Endpoint) -> list[str]:
        sealed = [endpoint.sealed_secret]
        if self.backend.clock.now() < endpoint.old_secret_until:
            sealed.append(endpoint.sealed_old_secret)
        own = [self.vault.open(project, endpoint.secret_label, each) for each in sealed if each]
        name = endpoint.spec.secret_name
        return [self.secrets.verification_key(project, name), *own] if name else own

    def _turn_off(self, project: str, gone: Endpoint) -> None:
        def change(current: Endpoint | None) -> Endpoint | None:
            if current and (current.id, current.spec.url) == (gone.id, gone.spec.url):
                return current.replace(spec=current.spec.replace(enabled=False))
            return current

        self.endpoints.change(project, gone.spec.name, change)

    def _give_up(self, stored: Stored[Delivery], **outcome: object) -> None:
        self._write(stored, status="failed", due_at=None, **outcome)
        logger.error("Gave up on delivery %s to %s", stored.value.id, stored.value.endpoint_id)

    def _write(self, old: Stored[Delivery], **changes: object) -> Stored[Delivery]:
        new, actions = old.value.replace(**changes).written(old)
        self.backend.store.write(*actions)
        return new
