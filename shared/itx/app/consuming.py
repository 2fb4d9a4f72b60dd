"""A queue's worker as a Lambda handler."""

import logging
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from aws_lambda_powertools.utilities.data_classes import SQSEvent
from pydantic import ValidationError

from itx.platform.backend import Backend
from itx.platform.gateway import Handler
from itx.platform.metrics import Metric, measure
from itx.platform.queue import Queue
from itx.streams.wakes import Wake, WorkDeadline

logger = logging.getLogger(__name__)

Worker = Callable[[Wake, WorkDeadline], None]


def queue_handler(
    backend: Backend, queue: Queue, workers: Mapping[str, Worker], stopping: threading.Event | None
) -> Handler:
    """A failure is raised, so that the message comes back, as the work's timer also would."""

    def handler(event: dict[str, Any], context: Any) -> None:
        ends_at = backend.clock.monotonic() + context.get_remaining_time_in_millis() / 1000
        deadline = WorkDeadline(ends_at, stopping or threading.Event())
        for record in SQSEvent(event).records:
            try:
                wake = Wake.model_validate_json(record.body)
            except ValidationError:
                wake = None
            if wake is None or wake.kind not in workers:
                logger.warning("Skipping message %s: no worker takes its kind", record.message_id)
                continue
            logger.info("Woken for %s %s/%s", wake.kind, wake.project, wake.target)
            if sent := record.raw_event.get("attributes", {}).get("SentTimestamp"):
                measure(Metric.WAKE_DELAY, max(round(backend.clock.now() * 1000) - int(sent), 0))
            with _short_visibility(queue, record.receipt_handle, backend.timing.lease_seconds):
                workers[wake.kind](wake, deadline)

    return handler


@contextmanager
def _short_visibility(queue: Queue, receipt: str, lease_seconds: float) -> Iterator[None]:
    """The queue's own timeout is the function's 15 minutes. With this, a crash costs seconds."""
    done = threading.Event()

    def renew() -> None:
        while True:
            try:
                # Longer than the lease, so that the message finds it expired when it comes back.
                queue.extend(receipt, lease_seconds + 2)
            except Exception:
                logger.warning("Could not renew a message's visibility", exc_info=True)
            if done.wait(lease_seconds / 3):
                return

    renewer = threading.Thread(target=renew, name="visibility", daemon=True)
    renewer.start()
    try:
        yield
    finally:
        done.set()
        renewer.join()
