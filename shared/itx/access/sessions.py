"""Sessions: a person's stay in the console or in an editor, which expires and can be revoked.

A session's tokens are signed and name its row, so deleting that row ends them all.
"""

import re
import secrets
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Literal

from pydantic import PositiveFloat

from itx.access.people import People, Person
from itx.access.signing import Signer
from itx.platform.actors import RUNTIME, Actor, PersonRef
from itx.platform.backend import Backend
from itx.platform.clock import epoch_seconds, iso_time
from itx.platform.errors import ItxError
from itx.platform.ids import digest, new_id
from itx.platform.records import Record
from itx.platform.settings import Settings
from itx.platform.store import Stored, put
from itx.platform.table import Action, ConditionFailed, Delete, Key, Put
from itx.streams.audit import AuditEntry

SessionKind = Literal["console", "editor"]

TOKEN_PREFIX = "itx_session_"
MAX_SESSIONS = 50
"""The most that a person has of each kind. One more ends the oldest."""

_SESSION_ID = re.compile(r"ses_[0-9a-f]{32}")


class SessionSettings(Settings):
    session_seconds: PositiveFloat = 12 * 3600
    editor_session_seconds: PositiveFloat = 30 * 24 * 3600


class Editor(Record):
    """The OAuth client that a person has let in."""

    client_id: str
    name: str
    """The client chose this itself."""
    redirect_host: str


class Session(Record):
    session_id: str
    kind: SessionKind
    person: PersonRef
    editor: Editor | None = None
    token_id: str | None = None
    """The token with which the person consented, if they used one. The session ends with it."""
    created_at: str
    expires_at: str
    renewals: int = 0
    """How many times an editor has been given tokens."""

    @property
    def agent(self) -> str | None:
        """An editor's scripts run in this agent, whose taint stands for what its model has read."""
        return f"editor.{digest(self.session_id)[:12]}" if self.editor else None


class Sessions:
    def __init__(
        self, backend: Backend, people: People, token_works: Callable[[str, str], bool]
    ) -> None:
        self._backend, self._store, self._clock = backend, backend.store, backend.clock
        self._people, self._token_works = people, token_works
        self._signer = Signer(backend.keys, "session", backend.clock)

    def begin(
        self,
        project: str,
        person: Person,
        *also: Action,
        editor: Editor | None = None,
        token_id: str | None = None,
    ) -> Session:
        """`also` is written in the same transaction, and may raise ConditionFailed."""
        settings, now = SessionSettings.from_env(self._backend.env), self._clock.now()
        seconds = settings.editor_session_seconds if editor else settings.session_seconds
        session = Session(
            session_id=_prefix(person.account) + secrets.token_hex(8),
            kind="editor" if editor else "console",
            person=person.ref,
            editor=editor,
            token_id=token_id,
            created_at=iso_time(now),
            expires_at=iso_time(now + seconds),
        )
        entry = self._audit(project, session, "session.began", person.actor, person.ref)
        self._store.write(_row(project, session), *entry, *also)
        others = [
            each
            for each in self.list(project, person.account)
            if each.kind == session.kind and each != session
        ]
        for oldest in sorted(others, key=lambda each: each.created_at)[: 1 - MAX_SESSIONS]:
            self.end(project, oldest, RUNTIME)
        return session

    def token(self, project: str, session: Session, seconds: float | None = None) -> str:
        """A bearer token that works for so many seconds, or for the rest of the session."""
        claim = f"{project} {session.session_id} {session.renewals}"
        return TOKEN_PREFIX + self._signer.sign(claim, seconds or self.seconds_left(session))

    def seconds_left(self, session: Session) -> float:
        return epoch_seconds(session.expires_at) - self._clock.now()

    def authenticate(self, token: str) -> tuple[str, Session, Person]:
        """A token's project, its session, and its person as they are now."""
        ended = ItxError("UNAUTHORIZED", "This session has expired or was ended. Sign in again.")
        try:
            project, session_id, _ = self._signer.verify(token.removeprefix(TOKEN_PREFIX)).split()
        except ItxError as error:
            raise ended if error.code == "UNAUTHORIZED" else error from None
        session = self.get(project, session_id)
        person = self._holder(project, session) if session else None
        if session is None or person is None:
            raise ended
        return project, session, person

    def get(self, project: str, session_id: str) -> Session | None:
        stored = self._live(project, session_id)
        return stored.value if stored else None

    def renew(self, project: str, session_id: str, renewals: int) -> Session | None:
        """Spend the code or refresh token that was given out at this count of renewals.

        If it is spent already then two parties hold it, and one is a thief. So the session ends.
        """
        stored = self._live(project, session_id)
        if stored is None or not self._holder(project, stored.value):
            return None
        if stored.value.renewals == renewals:
            renewed = stored.value.replace(renewals=renewals + 1)
            with suppress(ConditionFailed):
                self._store.write(_row(project, renewed, stored.tag))
                return renewed
        self.end(project, stored.value, RUNTIME, "session.replayed")
        return None

    def list(
        self, project: str, account: str | None = None, after: str | None = None
    ) -> Iterator[Session]:
        """Those that still work, in the order of their ids, which keeps a person's together."""
        prefix = _prefix(account) if account else ""
        rows = self._store.query(_partition(project), Session, prefix=prefix, after=after)
        return (row.value for row in rows if self._is_live(project, row.value))

    def end(self, project: str, session: Session, by: Actor, action: str = "session.ended") -> None:
        person = session.person if by != RUNTIME else None
        entry = self._audit(project, session, action, by, person)
        self._store.write(Delete(_key(project, session.session_id)), *entry)

    def remove(self, project: str, session_id: str) -> None:
        """End a session for a caller that audits this itself."""
        self._store.write(Delete(_key(project, session_id)))

    def forget_person(self, project: str, person: PersonRef) -> None:
        for row in [*self._store.table.query(_partition(project), prefix=_prefix(person.account))]:
            self._store.write(Delete(row.key))

    def _live(self, project: str, session_id: str) -> Stored[Session] | None:
        if not _SESSION_ID.fullmatch(session_id):
            return None
        stored = self._store.get(_key(project, session_id), Session)
        return stored if stored and self._is_live(project, stored.value) else None

    def _is_live(self, project: str, session: Session) -> bool:
        return self.seconds_left(session) > 0 and (
            session.token_id is None or self._token_works(project, session.token_id)
        )

    def _holder(self, project: str, session: Session) -> Person | None:
        person = self._people.of_account(project, session.person.account)
        if person and person.role:
            return person
        # A role that is given back must not bring the old session back.
        self.remove(project, session.session_id)
        return None

    def _audit(
        self, project: str, session: Session, action: str, by: Actor, person: PersonRef | None
    ) -> Iterator[Put]:
        yield from AuditEntry(
            id=new_id("aud"),
            at=iso_time(self._clock.now()),
            actor=by,
            person=person,
            action=action,
            subject=session.session_id,
            details={"kind": session.kind, "of": session.person.id},
        ).rows(project)


def _row(project: str, session: Session, tag: str | None = None) -> Put:
    return put(_key(project, session.session_id), session, tag, epoch_seconds(session.expires_at))


def _prefix(account: str) -> str:
    return f"ses_{digest(account)[:16]}"


def _key(project: str, session_id: str) -> Key:
    return Key(_partition(project), session_id)


def _partition(project: str) -> str:
    return f"sessions#{project}"
