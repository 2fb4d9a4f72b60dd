"""Sessions, and the link between a person and their account at the OpenID provider."""

from collections.abc import Mapping
from dataclasses import dataclass

from pydantic import Field

from itx.access.people import People
from itx.access.sessions import Session, SessionKind, Sessions
from itx.access.sign_on import OpenIdSettings, SignOn, Visitor
from itx.api.caller import Caller
from itx.api.paging import Paged, page
from itx.api.procedure import Done, procedure
from itx.platform.errors import ItxError
from itx.platform.records import Input, Record


class ListSessions(Paged):
    person: str | None = Field(None, description="Only this person's.")


class SessionInfo(Record):
    session_id: str
    kind: SessionKind
    person: str
    name: str
    client: str | None = Field(description="What an editor calls itself.")
    redirect_host: str | None
    is_current: bool = Field(description="Whether this request was made with it.")
    created_at: str
    expires_at: str


class SessionPage(Record):
    sessions: list[SessionInfo]
    next: str | None


class OneSession(Input):
    session_id: str


class Unlink(Input):
    id: str


class LinkIdentity(Unlink):
    subject: str = Field(min_length=1, max_length=255, description="The provider's `sub` claim.")


@dataclass(frozen=True)
class SessionProcedures:
    env: Mapping[str, str]
    sessions: Sessions
    people: People

    @procedure("sessions.list", "GET /sessions", role="viewer")
    def list_sessions(self, caller: Caller, args: ListSessions) -> SessionPage:
        """Who is signed in, to the console or in an editor. Only an admin sees others'."""
        whose = None if caller.is_operator else caller.person
        if args.person is not None:
            if whose and whose.id != args.person:
                return SessionPage(sessions=[], next=None)
            whose = self.people.require(caller.project, args.person).ref
        found = self.sessions.list(caller.project, whose.account if whose else None, args.after)
        shown = ((each.session_id, _info(caller, each)) for each in found)
        sessions, following = page(shown, args.limit)
        return SessionPage(sessions=sessions, next=following)

    @procedure("sessions.revoke", "DELETE /sessions/{sessionId}", role="viewer", audit="sessionId")
    def revoke_session(self, caller: Caller, args: OneSession) -> Done:
        """End a session, at once. Only an admin may end someone else's."""
        session = self.sessions.get(caller.project, args.session_id)
        is_own = session and caller.person and session.person.account == caller.person.account
        if session is None or not (is_own or caller.is_operator):
            raise ItxError("NOT_FOUND", "There is no session with that id. It may have ended.")
        self.sessions.remove(caller.project, session.session_id)
        return Done()

    @procedure("people.link", "PUT /people/{id}/sign-on", audit="id")
    def link(self, caller: Caller, args: LinkIdentity) -> Done:
        """Say which account of the OpenID provider a person is. This ends their sessions."""
        issuer = OpenIdSettings.from_env(self.env).require_issuer()
        return self._relink(caller.project, args.id, Visitor(issuer=issuer, subject=args.subject))

    @procedure("people.unlink", "DELETE /people/{id}/sign-on", audit="id")
    def unlink(self, caller: Caller, args: Unlink) -> Done:
        """End a person's sessions, and let their next sign-in link them by email anew."""
        return self._relink(caller.project, args.id, None)

    def _relink(self, project: str, person_id: str, visitor: Visitor | None) -> Done:
        person = SignOn(self.people).link(project, person_id, visitor)
        self.sessions.forget_person(project, person.ref)
        return Done()


def _info(caller: Caller, session: Session) -> SessionInfo:
    current = caller.principal.session if caller.principal else None
    return SessionInfo(
        session_id=session.session_id,
        kind=session.kind,
        person=session.person.id,
        name=session.person.name,
        client=session.editor.name if session.editor else None,
        redirect_host=session.editor.redirect_host if session.editor else None,
        is_current=current is not None and current.session_id == session.session_id,
        created_at=session.created_at,
        expires_at=session.expires_at,
    )
