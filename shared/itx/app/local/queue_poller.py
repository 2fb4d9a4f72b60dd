"""Gives a queue's messages to its handler, as Lambda's event source would, but fairly."""

import logging
import os
import threading
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

from itx.app.local.invocation import LocalInvocation
from itx.platform.clock import Clock
from itx.platform.fair_lock import current_owner
from itx.platform.gateway import Handler
from itx.platform.queue import Message, Queue, project_of
from itx.streams.shares import Shares

logger = logging.getLogger(__name__)

_VISIBILITY_SECONDS = 60
_RETRY_SECONDS = 2
_SLICE_SECONDS = 1
"""A worker is not asked to give way until it has had this long to get something done."""
_ACTIVE_SECONDS = 10
"""How long after its last start a project still counts as wanting the cores."""


def sqs_event(message: Message) -> dict[str, Any]:
    attributes = {"MessageGroupId": message.group, "ApproximateReceiveCount": str(message.receives)}
    if message.sent_at is not None:
        attributes["SentTimestamp"] = str(round(message.sent_at * 1000))
    record = {
        "messageId": message.receipt[:36],
        "receiptHandle": message.receipt,
        "body": message.body,
        "attributes": attributes,
        "eventSource": "aws:sqs",
    }
    return {"Records": [record]}


@dataclass(frozen=True, eq=False)
class _Worker:
    project: str
    began: float
    invocation: LocalInvocation


class QueuePoller:
    def __init__(
        self,
        queue: Queue,
        handler: Handler,
        concurrency: int,
        stopping: threading.Event,
        clock: Clock,
        start_seconds: float,
        cores: int = os.cpu_count() or 1,
    ) -> None:
        """A worker counts as using a core for its first `start_seconds`, and then as waiting."""
        self._queue = queue
        self._handler = handler
        self._concurrency = concurrency
        self._stopping = stopping
        self._clock = clock
        self._start_seconds = start_seconds
        self._cores = cores
        self._changed = threading.Condition()
        self._workers: list[_Worker] = []
        self._last_starts: dict[str, float] = {}
        """For the two projects that most recently started a worker, when they did."""
        self._is_abandoned = False

    def run(self) -> None:
        while not self._stopping.is_set():
            try:
                self.poll(1)
            except Exception:
                logger.exception("Could not read the queue")
                self._stopping.wait(_RETRY_SECONDS)

    def poll(self, seconds: float) -> bool:
        """Start one worker, if there is room and work for it within this time."""
        with self._changed:
            if not self._changed.wait_for(lambda: len(self._workers) < self._concurrency, seconds):
                self._make_room_for("")  # A project that holds none may be waiting unseen.
                return False
        message = self._queue.receive(seconds, _VISIBILITY_SECONDS, self._choose)
        if message is None:
            return False
        worker = _Worker(project_of(message.group), self._clock.monotonic(), LocalInvocation())
        with self._changed:
            self._workers.append(worker)
            others = [each for each in self._last_starts.items() if each[0] != worker.project]
            self._last_starts = dict([*others[-1:], (worker.project, worker.began)])
        try:
            threading.Thread(target=self._handle, args=(message, worker), daemon=True).start()
        except RuntimeError:  # There is no thread to be had. The message will come back.
            self._end(worker)
            raise
        return True

    def drain(self, until: float) -> int:
        """Once stopping: wait for the workers until a monotonic time, and count those left."""
        with self._changed:
            self._changed.wait_for(lambda: not self._workers, until - self._clock.monotonic())
            self._is_abandoned = True
            return len(self._workers)

    def _choose(self, waiting: Collection[str]) -> str | None:
        """The project that holds the fewest workers, of those that may have another."""
        with self._changed:
            shares = self._shares(self._workers)
            for project in sorted(waiting, key=lambda each: shares.held.get(each, 0)):
                if not shares.may_start(project):
                    self._make_room_for(project)
                    break
                if not self._has_every_core(project):
                    return project
        return None

    def _has_every_core(self, project: str) -> bool:
        """A flood of quick work would slow the others down while still within its share."""
        now = self._clock.monotonic()
        is_another_active = any(
            other != project and now - began < _ACTIVE_SECONDS
            for other, began in self._last_starts.items()
        )
        own = (worker for worker in self._workers if worker.project == project)
        starting = sum(now - worker.began < self._start_seconds for worker in own)
        return is_another_active and starting >= max(self._cores - 1, 1)

    def _make_room_for(self, project: str) -> None:
        """Ask the oldest worker of the project that holds most to give way, if that is fairer."""
        staying = [each for each in self._workers if not each.invocation.give_way.is_set()]
        shares = self._shares(staying)
        oldest = max(staying, key=lambda each: shares.held[each.project], default=None)
        if (
            oldest
            and shares.crowds_out(oldest.project, project)
            and self._clock.monotonic() - oldest.began >= _SLICE_SECONDS
        ):
            oldest.invocation.give_way.set()

    def _shares(self, workers: list[_Worker]) -> Shares:
        return Shares(self._concurrency, Counter(worker.project for worker in workers))

    def _handle(self, message: Message, worker: _Worker) -> None:
        current_owner.set(worker.project)
        try:
            if not self._handler(sqs_event(message), worker.invocation)["batchItemFailures"]:
                self._queue.delete(message.receipt)
        except Exception:
            if not self._is_abandoned:  # Otherwise the storage has been closed under it.
                logger.exception("A worker failed on %s, and will be tried again", message.group)
        finally:
            self._end(worker)

    def _end(self, worker: _Worker) -> None:
        with self._changed:
            self._workers.remove(worker)
            self._changed.notify_all()
