"""A queue's worker as a Lambda handler."""

import logging
import random
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

from aws_lambda_powertools.utilities.data_classes import SQSEvent, SQSRecord
from pydantic import ValidationError

from itx.platform.backend import Backend
from itx.platform.clock import is_ahead
from itx.platform.gateway import Handler
from itx.platform.metrics import Metric, measure
from itx.platform.queue import Queue
from itx.streams.seats import Seat
from itx.streams.wakes import (
    Delay,
    QueueName,
    Wake,
    WorkDeadline,
    longest_delay,
    queue_named,
    send_wake,
)

logger = logging.getLogger(__name__)

Worker = Callable[[Wake, WorkDeadline], None]

_BACKLOG_SECONDS = 1
"""A wake-up that has waited this long is a sign of a backlog, so its worker needs a seat first."""
_UNSEATED_SECONDS = 2
"""Any other worker takes a seat once it has run for this long."""
_MOST_RECEIVES = 6
"""SQS dead-letters a message after ten receives, so one that is often put off is sent anew."""
_LONGEST_PUT_OFF_SECONDS = 20


def queue_handler(
    backend: Backend,
    queue: QueueName,
    workers: Mapping[str, Worker],
    stopping: threading.Event | None,
) -> Handler:
    """A worker's exception is raised again, so that SQS redelivers the message.

    A message that is put off is named as a failed item, which is how Lambda is told to keep it.
    """
    consumer = _Consumer(backend, queue, workers)

    def handler(event: dict[str, Any], context: Any) -> dict[str, list[dict[str, str]]]:
        ends_at = backend.clock.monotonic() + context.get_remaining_time_in_millis() / 1000
        kept = []
        for record in SQSEvent(event).records:
            # Lambda's context has no such event. The poller of `itx serve` gives one.
            give_way = getattr(context, "give_way", None) or threading.Event()
            deadline = WorkDeadline(ends_at, stopping or threading.Event(), give_way)
            if not consumer.consume(record, deadline):
                kept.append({"itemIdentifier": record.message_id})
        return {"batchItemFailures": kept}

    return handler


@dataclass(frozen=True)
class _Consumer:
    backend: Backend
    name: QueueName
    workers: Mapping[str, Worker]

    @property
    def queue(self) -> Queue:
        return queue_named(self.backend, self.name)

    def consume(self, record: SQSRecord, deadline: WorkDeadline) -> bool:
        """False if the message has been put off, and must stay in the queue."""
        try:
            wake = Wake.model_validate_json(record.body)
            not_before = Delay.model_validate_json(record.body).not_before
        except ValidationError:
            wake = None
        if wake is None or wake.kind not in self.workers:
            logger.warning("Skipping message %s: no worker takes its kind", record.message_id)
            return True
        if not self._is_due(not_before, record):
            return False
        attributes = record.raw_event.get("attributes", {})
        waited = 0.0
        if sent := attributes.get("SentTimestamp"):
            waited = max(self.backend.clock.now() - max(int(sent) / 1000, not_before), 0)
        seat = None
        if not self.backend.sole_owner:  # On SQLite, the poller shares out the workers.
            seat = Seat(self.backend, self.name, wake.project, deadline.give_way)
            deadline = replace(deadline, take_seat=seat.take)
        with self._holding(record.receipt_handle, seat, deadline):
            if waited >= _BACKLOG_SECONDS:
                deadline.take_seat()
            if not (seat and seat.is_refused):
                logger.info("Woken for %s %s/%s", wake.kind, wake.project, wake.target)
                if sent:
                    measure(Metric.WAKE_DELAY, round(waited * 1000))
                self.workers[wake.kind](wake, deadline)
        if not (seat and seat.is_refused):
            return True
        receives = int(attributes.get("ApproximateReceiveCount", 1))
        if receives >= _MOST_RECEIVES:
            return send_wake(self.backend, wake)
        longest = min(2**receives, _LONGEST_PUT_OFF_SECONDS)
        self.queue.put_off(record.receipt_handle, random.uniform(longest / 2, longest))
        return False

    def _is_due(self, not_before: float, record: SQSRecord) -> bool:
        """Hide a message that is early. SQS counts whole seconds, so the rest is waited here."""
        clock = self.backend.clock
        left = not_before - clock.now()
        if left <= 0 or is_ahead(not_before - longest_delay(self.backend), clock.now()):
            return True
        # The extra millisecond keeps rounding from making the worker early.
        if self.queue.put_off(record.receipt_handle, left + 0.001):
            return False
        clock.sleep(left + 0.001)
        return True

    @contextmanager
    def _holding(self, receipt: str, seat: Seat | None, deadline: WorkDeadline) -> Iterator[None]:
        """Keep the message hidden, and the seat held, while the worker runs.

        The queue's own visibility timeout is 15 minutes. A short one that is renewed brings the
        message back within seconds of a crash.
        """
        done, lease_seconds = threading.Event(), self.backend.timing.lease_seconds

        def renew() -> None:
            pause = min(_UNSEATED_SECONDS, lease_seconds / 3)
            self._keep_hidden(receipt)
            if done.wait(pause):
                return
            deadline.take_seat()
            while not done.wait(lease_seconds / 3):
                self._keep_hidden(receipt)
                try:
                    if seat:
                        seat.keep()
                except Exception:
                    logger.warning("Could not renew a seat", exc_info=True)

        renewer = threading.Thread(target=renew, name="visibility", daemon=True)
        renewer.start()
        try:
            yield
        finally:
            done.set()
            renewer.join()
            if seat:
                seat.leave()

    def _keep_hidden(self, receipt: str) -> None:
        try:
            # This outlasts the lease, so the next worker finds the lease expired.
            self.queue.extend(receipt, self.backend.timing.lease_seconds + 2)
        except Exception:
            logger.warning("Could not renew a message's visibility", exc_info=True)
