"""Importing a thread of any size, all or nothing.

The events are first written to a new partition that no stream's head points to, so nobody can see
them. One conditional write of the head then publishes them all. Until then the upload has a timer,
which deletes it if its sender never comes back.
"""

from contextlib import suppress

from itx.agents.events import AgentImported
from itx.agents.thread import Thread
from itx.agents.transcript import conversation_with_results
from itx.features.history.export_format import Progress, read_piece
from itx.platform.actors import Actor
from itx.platform.backend import Backend
from itx.platform.clock import iso_time
from itx.platform.errors import ItxError
from itx.platform.ids import digest
from itx.platform.records import Record
from itx.platform.store import Stored, put, unchanged
from itx.platform.table import MAX_ACTIONS, Action, Check, ConditionFailed, Delete, Key
from itx.platform.taint import Taint
from itx.streams.audit import AuditEntry
from itx.streams.events import Event
from itx.streams.heads import Head, StreamId
from itx.streams.streams import Streams, WriteConflict
from itx.streams.timers import move_timer
from itx.streams.wakes import Wake, WorkDeadline, send_wake

PIECE_WAIT_SECONDS = 3600
"""How long an upload waits for its next piece."""


class Receipt(Record):
    import_id: str
    done: bool
    """The agent now exists."""
    events: int
    warnings: list[str] = []


class _Upload(Record):
    agent: str
    due_at: float
    abandoned: bool = False
    pieces: int = 0
    last_piece: str | None = None
    """The last piece's digest, which shows when that piece is sent again."""
    progress: Progress


class Import:
    """One import. Its id becomes the incarnation of the agent's stream."""

    def __init__(self, backend: Backend, streams: Streams, project: str, import_id: str) -> None:
        self._streams, self._backend = streams, backend
        self._store = backend.store
        self._project, self._id = project, import_id
        self._head = Head(incarnation=import_id, taint=Taint(kind="import", source=import_id))
        self._key = Key(f"import#{project}#{import_id}", "upload")
        self._wake = Wake(kind="import", project=project, target=import_id)

    def receive(self, agent: str, piece: int, text: str, is_last: bool, actor: Actor) -> Receipt:
        """Take the next piece, counted from 0. The latest may be sent again, to the same effect."""
        stored, head = self._upload(), self._streams.head(StreamId.of_agent(self._project, agent))
        if head and head.value.incarnation == self._id and not head.value.deleted:
            return Receipt(import_id=self._id, done=True, events=head.value.offset - 1)
        if head:
            self.abandon()
            raise _exists(agent)
        try:
            if stored is None and piece == 0:
                started = Progress(at=iso_time(self._backend.clock.now()))
                stored = self._save(None, _Upload(agent=agent, due_at=0, progress=started))
            if stored is None or stored.value.abandoned or stored.value.agent != agent:
                message = f"There is no import {self._id} of {agent}: it failed or expired."
                raise ItxError("NOT_FOUND", f"{message} Start it again.")
            return self._take(stored, piece, text, is_last, actor)
        except (ConditionFailed, WriteConflict):
            # The same piece was sent twice at once, or the name was taken. A retry tells which.
            return self.receive(agent, piece, text, is_last, actor)

    def abandon(self) -> None:
        """Give the upload up, if it has not been published, and have a worker clear it away."""
        with suppress(ConditionFailed):  # A piece has just come. The timer remains.
            if self._give_up(self._upload()):
                send_wake(self._backend, self._wake)

    def clear_if_abandoned(self) -> None:
        stored = self._upload()
        with suppress(ConditionFailed):  # A piece has just come, or another worker has done this.
            if stored and stored.value.due_at <= self._backend.clock.now():
                # It is marked first, so that it can no longer be published.
                stored = self._give_up(stored)
                assert stored
                self._store.purge(self._head.partition)
                self._store.write(*self._removal(stored))
                stored = None
            if stored is None:
                self._store.purge(self._key.partition)

    def _take(
        self, stored: Stored[_Upload], piece: int, text: str, is_last: bool, actor: Actor
    ) -> Receipt:
        upload, mark = stored.value, digest(text, str(is_last))
        progress = upload.progress
        if (piece + 1, mark) != (upload.pieces, upload.last_piece):
            if piece != upload.pieces:
                raise ItxError("CONFLICT", f"Piece {upload.pieces} is next, not piece {piece}.")
            progress, events = self._read(progress, text, is_last)
            self._write(stored, events)
            if is_last:
                self._publish(stored, progress, actor)
            else:
                taken = upload.replace(pieces=piece + 1, last_piece=mark, progress=progress)
                self._save(stored, taken)
        return Receipt(
            import_id=self._id, done=is_last, events=progress.events, warnings=progress.warnings
        )

    def _read(self, progress: Progress, text: str, is_last: bool) -> tuple[Progress, list[Event]]:
        try:
            progress, events = read_piece(
                progress, text, is_last, self._backend.limits, self._streams.channel_kinds
            )
            self._backend.limits.check_count(
                "The import", progress.events, "events", "max_stream_events", "Import a part of it."
            )
            if is_last and not (progress.events or progress.has_header):
                raise ItxError("BAD_REQUEST", "Nothing was imported: the file is empty.")
            if is_last and not progress.is_recognised:
                raise ItxError(
                    "BAD_REQUEST",
                    "Nothing was imported: no line has a type that itx knows, such as "
                    "agent/input-added. Give a file that `itx export` wrote.",
                )
        except ItxError:
            self.abandon()
            raise
        return progress, events

    def _write(self, stored: Stored[_Upload], events: list[Event]) -> None:
        # Without the fence, a slow repeat could write into a stream that is live, or cleared.
        fence, step = Check(self._key, stored.tag), MAX_ACTIONS - 1
        for start in range(0, len(events), step):
            batch = events[start : start + step]
            self._store.write(fence, *(put(self._head.event_key(e.offset), e) for e in batch))

    def _publish(self, stored: Stored[_Upload], progress: Progress, actor: Actor) -> None:
        thread = Thread(
            self._streams, self._store, self._backend.clock, self._project, stored.value.agent
        )
        if thread.cursor.stored:
            raise WriteConflict
        thread.cursor.head = self._head.replace(offset=progress.events)
        # The commit stores this state as its snapshot. Folding the last event would merge the
        # results into the conversation, which is costly, so it is done once here for all readers.
        conversation = conversation_with_results(progress.state)
        thread.cursor.state = progress.state.replace(
            transcript=conversation, inbox=[], pending_results=[]
        )
        audit = AuditEntry(
            id=self._id,
            at=iso_time(self._backend.clock.now()),
            actor=actor,
            action="agents.import",
            subject=thread.name,
            agent=thread.name,
        )
        # No work is pending after this event, so the agent gets no timer and no wake-up.
        actions = [*self._removal(stored), *audit.rows(self._project)]
        thread.commit([AgentImported(source=progress.source).draft()], actions, None, None)
        self._store.purge(self._key.partition)  # This removes a large upload's blobs.

    def _upload(self) -> Stored[_Upload] | None:
        return self._store.get(self._key, _Upload)

    def _give_up(self, stored: Stored[_Upload] | None) -> Stored[_Upload] | None:
        if stored is None or stored.value.abandoned:
            return stored
        return self._save(stored, stored.value.replace(abandoned=True, progress=Progress(at="")))

    def _save(self, old: Stored[_Upload] | None, upload: _Upload) -> Stored[_Upload]:
        wait = 0 if upload.abandoned else PIECE_WAIT_SECONDS
        upload = upload.replace(due_at=self._backend.clock.now() + wait)
        row = put(self._key, upload, when=unchanged(old))
        was_due = old.value.due_at if old else None
        self._store.write(row, *move_timer(self._id, self._wake, was_due, upload.due_at))
        return Stored(self._key, upload, row.tag)

    def _removal(self, stored: Stored[_Upload]) -> list[Action]:
        timer = move_timer(self._id, self._wake, stored.value.due_at, None)
        return [Delete(self._key, when=stored.tag), *timer]


def clear_abandoned_import(backend: Backend, streams: Streams, wake: Wake, _: WorkDeadline) -> None:
    Import(backend, streams, wake.project, wake.target).clear_if_abandoned()


def _exists(agent: str) -> ItxError:
    return ItxError(
        "CONFLICT", f"The agent {agent} exists already. Import under another name, or delete it."
    )
