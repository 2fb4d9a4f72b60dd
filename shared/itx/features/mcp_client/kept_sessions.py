"""The sessions that scripts keep. Each is stored, so it outlasts parking and crashes.

The end of an execution wakes `close_all`. A timer covers a lost wake-up and a deleted execution,
which is why these rows are not in the execution's own partition.
"""

import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from weakref import WeakValueDictionary

from itx.access.secrets import Requester
from itx.access.vault import Vault
from itx.executions.executions import Executions
from itx.executions.records import cleanup_wake
from itx.features.mcp_client.remote import McpServers, Remote, Session, SessionLost, Spec
from itx.platform.backend import Backend
from itx.platform.errors import ItxError
from itx.platform.ids import digest
from itx.platform.records import Record
from itx.platform.store import Stored, put
from itx.platform.table import ConditionFailed, Delete, Expect, Key
from itx.streams.timers import move_timer
from itx.streams.wakes import Wake, WorkDeadline

_LOOK_AGAIN_SECONDS = 600
_RETRY_SECONDS = 60
_CLOSING_TRIES = 3
_SECONDS_TO_CLOSE = 15


class _Kept(Record):
    name: str
    spec: Spec
    requester: Requester
    session: Session | None
    """The session's id is encrypted. None means that the server has no sessions."""
    due_at: float
    failures: int = 0


@dataclass(eq=False)
class KeptSessions:
    backend: Backend
    vault: Vault
    executions: Executions
    servers: McpServers
    _opening: WeakValueDictionary[Key, threading.Lock] = field(
        default_factory=WeakValueDictionary, init=False
    )
    _lock: threading.Lock = field(default_factory=threading.Lock, init=False)

    @contextmanager
    def joined(self, remote: Remote, execution_id: str, *, opens: bool = True) -> Iterator[Remote]:
        """The server within the script's session, if it keeps one. A lost session is forgotten."""
        if not remote.spec.keep_session:
            yield remote
            return
        key = _key(remote, execution_id)
        with self._lock:
            opening = self._opening.setdefault(key, threading.Lock())
        with opening:  # A script's first calls may be made together.
            stored = self.backend.store.get(key, _Kept)
            if stored is None and opens:
                stored = self._open(remote, execution_id, key)
        try:
            yield self._within(remote, stored) if stored else remote
        except SessionLost:
            assert stored is not None
            latest = self.backend.store.get(key, _Kept)  # Another call may have begun a new one.
            if latest and latest.value.session == stored.value.session:
                self._replace(latest, execution_id, None)
            raise

    def close_all(self, wake: Wake, deadline: WorkDeadline) -> None:
        project, execution_id, clock = wake.project, wake.target, self.backend.clock
        is_open = self.executions.is_open(project, execution_id)
        for stored in list(self.backend.store.query(_partition(project, execution_id), _Kept)):
            kept, now = stored.value, clock.now()
            if not deadline.has_room(clock, _SECONDS_TO_CLOSE):
                return
            if is_open:
                self._replace(stored, execution_id, kept.replace(due_at=now + _LOOK_AGAIN_SECONDS))
            elif self._close(stored) or kept.failures + 1 == _CLOSING_TRIES:
                self._replace(stored, execution_id, None)
            else:
                again = kept.replace(due_at=now + _RETRY_SECONDS, failures=kept.failures + 1)
                self._replace(stored, execution_id, again)

    def _open(self, remote: Remote, execution_id: str, key: Key) -> Stored[_Kept] | None:
        project, sessions = remote.requester.project, self.servers.load_sessions()
        session = sessions.open_session(remote)
        kept = _Kept(
            name=remote.name,
            spec=remote.spec,
            requester=remote.requester,
            session=session and session.replace(id=self.vault.seal(project, key.sort, session.id)),
            due_at=self.backend.clock.now() + _LOOK_AGAIN_SECONDS,
        )
        timer = move_timer(_owner(key), cleanup_wake(project, execution_id), None, kept.due_at)
        try:
            self.executions.leave_cleanup(
                project, execution_id, [put(key, kept, Expect.ABSENT), *timer]
            )
        except (ConditionFailed, ItxError) as error:
            if session:
                sessions.close_session(replace(remote, session=session))
            # A condition fails if a runner that was being taken over got there first.
            if isinstance(error, ItxError):
                raise
        return self.backend.store.get(key, _Kept)

    def _close(self, stored: Stored[_Kept]) -> bool:
        kept = stored.value
        if kept.session is None:
            return True
        try:
            remote = self._within(self.servers.remote(kept.name, kept.spec, kept.requester), stored)
        except ItxError:
            return False
        return self.servers.load_sessions().close_session(remote)

    def _within(self, remote: Remote, stored: Stored[_Kept]) -> Remote:
        if (sealed := stored.value.session) is None:
            return remote
        id = self.vault.open(remote.requester.project, stored.key.sort, sealed.id)
        return replace(remote, session=sealed.replace(id=id))

    def _replace(self, stored: Stored[_Kept], execution_id: str, new: _Kept | None) -> None:
        key, old = stored.key, stored.value
        wake = cleanup_wake(old.requester.project, execution_id)
        timer = move_timer(_owner(key), wake, old.due_at, new.due_at if new else None)
        with suppress(ConditionFailed):
            row = put(key, new, stored.tag) if new else Delete(key, stored.tag)
            self.backend.store.write(row, *timer)


def _partition(project: str, execution_id: str) -> str:
    return f"mcp-sessions#{project}#{execution_id}"


def _key(remote: Remote, execution_id: str) -> Key:
    """A session is for one definition, and for one identity at the server."""
    who = remote.requester
    identity = [who.agent or "", who.capability or "", who.person.account if who.person else ""]
    name = digest(remote.name, remote.spec.model_dump_json(), *identity)
    return Key(_partition(who.project, execution_id), name)


def _owner(key: Key) -> str:
    return f"{key.partition}#{key.sort}"
