"""The reply so far, in one row beside the stream.

The row counts only while the stream's head names its request and has a live lease. So a draft is
gone with its reply, a stop, a crash or a deletion, whether or not anyone has removed the row.
"""

import logging
import threading
import time
from collections.abc import Callable, Collection
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import suppress
from typing import NamedTuple

from itx.agents.channel import ReplyDraft
from itx.agents.draft_text import draft_text
from itx.agents.thread import Summary
from itx.platform.backend import Backend
from itx.platform.errors import ItxError
from itx.platform.jsontext import dump_json
from itx.platform.table import Action, Delete, Key, Put
from itx.streams.heads import Head, StreamId

logger = logging.getLogger(__name__)

_MAX_CHARS = 40_000
"""This keeps the row out of a blob. The rest comes with the answer."""
_KEPT_SECONDS = 3600
_CHANNEL_SECONDS = 5
_CHARS_READ_A_SECOND = 50_000


class Pace(NamedTuple):
    quick_seconds: float
    """A reply that ends this soon after its first words has no draft."""
    write_seconds: float
    read_seconds: float

    @classmethod
    def of(cls, backend: Backend) -> "Pace":
        """On shared storage each request is billed, the readers' too."""
        return cls(0.09, 0.5, 0.025) if backend.sole_owner else cls(0.5, 1.25, 0.5)


class _StoredDraft(ReplyDraft):
    written_at: float


def _key(stream: StreamId) -> Key:
    """It shares the snapshot's partition, which is erased with the stream."""
    return Key(stream.snapshot_key.partition, "draft")


class DraftReading(NamedTuple):
    head: Head
    draft: ReplyDraft | None
    pause_seconds: float
    """How long it is not worth reading again."""


def read_draft(backend: Backend, project: str, agent: str) -> DraftReading:
    stream, store, pace = StreamId.of_agent(project, agent), backend.store, Pace.of(backend)
    head_row, row = store.table.get([stream.head_key, _key(stream)])
    head = store.decode(head_row, Head).value if head_row else None
    if head is None or head.deleted:
        raise ItxError("NOT_FOUND", f"There is no agent {agent}.")
    draft = store.decode(row, _StoredDraft).value if row else None
    is_live = head.lease and head.lease.is_live(backend)
    if not (draft and is_live and draft.request_id == Summary.stored_in(head).request_id):
        return DraftReading(head, None, pace.read_seconds)
    age = max(backend.clock.now() - draft.written_at, 0)
    # A poll may come a little after the writer is due, and so finds its next write.
    until_next = 0 if backend.sole_owner else pace.write_seconds + 0.1 - age
    return DraftReading(head, draft if draft.text else None, max(until_next, pace.read_seconds))


class DraftWriter:
    """Publishes one request's draft. The request's job updates it, and the worker ends it."""

    def __init__(
        self,
        backend: Backend,
        stream: StreamId,
        request_id: str,
        show: Callable[[ReplyDraft], None] | None,
        capabilities: Collection[str] = (),
        *,
        inherited: bool = False,
    ) -> None:
        """inherited: the request was another worker's, which may have published a draft."""
        self._backend = backend
        self._key = _key(stream)
        self._request_id = request_id
        self._show = show
        self._capabilities = capabilities
        self._pace = Pace.of(backend)
        self._lock = threading.Lock()
        self._is_closed = False
        self._has_row = self._is_shown = inherited
        self._has_begun = False
        self._read: str | None = ""
        self._published: str | None = ""
        self._due_at = 0.0
        self._sender = ThreadPoolExecutor(1, thread_name_prefix="draft")
        self._sending: Future[None] | None = None

    def update(self, so_far: str) -> None:
        """Call it often, even with the same text, since it acts only when a write is due."""
        now = time.monotonic()  # The model writes in real time, whatever the clock port says.
        if now < self._due_at or so_far == self._read:
            return
        text = draft_text(so_far, self._capabilities)[:_MAX_CHARS]
        if text and not self._has_begun:
            self._has_begun, self._due_at = True, now + self._pace.quick_seconds
        elif text == self._published:
            # A long script or thought is not parsed anew for each of its pieces.
            self._read, self._due_at = so_far, now + min(len(so_far) / _CHARS_READ_A_SECOND, 0.1)
        else:
            self._read = so_far
            self._publish(text)
            self._due_at = time.monotonic() + self._pace.write_seconds

    def end(self, *, withdraw: bool) -> list[Action]:
        """Give the actions for the commit that ends the request. It may be repeated.

        The channel is told first, so that after a crash the next worker finds the request still
        open, and withdraws the draft.
        """
        with self._lock:
            self._is_closed = True
            if withdraw and self._is_shown:
                self._tell("")
        if self._sending:
            wait([self._sending], _CHANNEL_SECONDS)
        return [Delete(self._key)] if self._has_row else []

    def discard(self, *, withdraw: bool) -> None:
        """End it with no commit. A later request's row is left alone, and a row expires anyway."""
        if self.end(withdraw=withdraw):
            with suppress(Exception):
                self._backend.store.write(Delete(self._key, when=self._request_id))

    def _publish(self, text: str) -> None:
        now = self._backend.clock.now()
        data = dump_json(
            _StoredDraft(request_id=self._request_id, text=text, written_at=now).to_json()
        )
        with self._lock:
            if self._is_closed:
                return
            self._has_row, self._published = True, text
            self._tell(text)
            try:
                row = Put(self._key, data, self._request_id, expires_at=now + _KEPT_SECONDS)
                self._backend.store.write(row)
            except Exception:
                logger.warning("Could not store the draft of %s", self._request_id, exc_info=True)
                self._read = self._published = None

    def _tell(self, text: str) -> None:
        """A channel that is slow skips to the latest text."""
        if self._show:
            if self._sending:
                self._sending.cancel()
            self._is_shown = bool(text)
            draft = ReplyDraft(request_id=self._request_id, text=text)
            self._sending = self._sender.submit(self._show, draft)
