"""Seats: the record of which projects hold a queue's workers, where many processes serve it.

SQS hands out messages without regard to projects, so a worker asks here whether it may stay. A seat
costs three requests, so quick work on a queue with no backlog goes without one.
"""

import logging
import math
import random
import threading
from collections import Counter
from collections.abc import Callable

from itx.platform.backend import Backend
from itx.platform.ids import new_id
from itx.platform.records import Record
from itx.platform.store import put
from itx.platform.table import Delete, Key
from itx.streams.leases import Lease
from itx.streams.shares import Shares
from itx.streams.wakes import QueueName

logger = logging.getLogger(__name__)

_MOST_IN_A_BLOCK = 64
"""Seats come in blocks that are shared out apart, so that no read or partition grows with them."""


class _SeatRow(Record):
    project: str
    lease: Lease


def read_crowding(backend: Backend, queue: QueueName) -> Callable[[str], bool]:
    """Reads the seats once, and gives a test of whether a project has its share of them."""
    blocks = [read_shares(backend, queue, block) for block in range(_blocks(backend, queue))]
    return lambda project: not all(shares.may_start(project) for shares in blocks)


def read_shares(
    backend: Backend, queue: QueueName, block: int, before: str | None = None
) -> Shares:
    rows = backend.store.query(f"seats#{queue}#{block}", _SeatRow, before=before)
    held = Counter(row.value.project for row in rows if row.value.lease.is_live(backend))
    return Shares(backend.concurrency.of(queue) // _blocks(backend, queue), held)


def _blocks(backend: Backend, queue: QueueName) -> int:
    return math.ceil(backend.concurrency.of(queue) / _MOST_IN_A_BLOCK)


class Seat:
    """One worker's place. If the table fails, the work goes ahead without one."""

    def __init__(
        self, backend: Backend, queue: QueueName, project: str, give_way: threading.Event
    ) -> None:
        self._backend = backend
        self._queue = queue
        self._block = random.randrange(_blocks(backend, queue))
        self._project = project
        self._give_way = give_way
        self._lock = threading.Lock()
        self._key: Key | None = None
        self._is_left = False
        self.is_refused = False

    def take(self) -> None:
        """Take the seat, once, or set `give_way` if the project already has its share."""
        with self._lock:
            if self._key or self._is_left:
                return
            # Each writes before it reads and counts only earlier seats, so a burst has one order.
            order = f"{round(self._backend.clock.now() * 1000):015d}#{new_id('seat')}"
            self._key = Key(f"seats#{self._queue}#{self._block}", order)
            try:
                self._write(self._key)
                shares = read_shares(self._backend, self._queue, self._block, before=order)
            except Exception:
                logger.warning("Could not take a seat for %s", self._project, exc_info=True)
                return
            # The earlier seats include any that are being refused, so a first seat always stands.
            if self._project in shares.held and not shares.may_start(self._project):
                self.is_refused = True
                self._give_way.set()

    def keep(self) -> None:
        """Renew the seat, and set `give_way` if a project that holds fewer is being refused."""
        with self._lock:
            if self._key is None or self._is_left:
                return
            self._write(self._key)
            shares = read_shares(self._backend, self._queue, self._block)
        if any(shares.crowds_out(self._project, other) for other in shares.held):
            self._give_way.set()

    def leave(self) -> None:
        with self._lock:
            self._is_left = True
            try:
                if self._key:
                    self._backend.store.write(Delete(self._key))
            except Exception:
                logger.warning("Could not give up a seat; it will expire", exc_info=True)

    def _write(self, key: Key) -> None:
        lease = Lease.grant(self._backend, key.sort)
        row = _SeatRow(project=self._project, lease=lease)
        self._backend.store.write(put(key, row, expires_at=lease.expires_at))
