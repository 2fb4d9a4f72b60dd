"""Where a call waits for someone to connect an account. It comes after any approval."""

from dataclasses import dataclass

from itx.approvals.judging import Case
from itx.connections.grants import Grants
from itx.connections.invitations import Invitation, Invitations
from itx.connections.records import NotConnected, Slot
from itx.connections.waits import wait_rows
from itx.contexts.calls import Pending
from itx.executions.attempt import Attempt, replay_if_store_is_busy
from itx.executions.events import ConnectionAwaited
from itx.executions.held_time import HeldTime
from itx.executions.issued import Dropped, IssuedCall
from itx.executions.journal import Awaited, Journal
from itx.platform.errors import ItxError, unless_gone
from itx.platform.outcomes import Outcome
from itx.streams.heads import StreamId
from itx.streams.streams import Streams

_LEAST_WORTH_A_LINK_SECONDS = 60
"""A call that joined a link late gets a new one, unless it has less than this left to wait."""


@dataclass(frozen=True)
class ConnectionGates:
    """What the gates of all attempts share."""

    grants: Grants
    invitations: Invitations
    streams: Streams


class ConnectionGate:
    def __init__(
        self, parts: ConnectionGates, attempt: Attempt, journal: Journal, held_time: HeldTime
    ) -> None:
        self._parts, self._backend = parts, parts.grants.backend
        self._attempt, self._journal, self._held_time = attempt, journal, held_time

    @replay_if_store_is_busy()
    def check(self, issued: IssuedCall, case: Case) -> None:
        """Raise NotConnected before a write's intent is recorded, unless every token is at hand."""
        grants, call = self._parts.grants, case.call
        own = case.plan.own_connection
        for key in filter(None, (own, *case.secret_keys)):
            connection = grants.connections.get(call.project, key)
            if connection and connection.has_link and (key == own or self._sends(case, key)):
                grants.access(grants.slot_for(case.requester, connection))
        if issued.entry.awaited:
            now = self._backend.clock.now()
            issued.entry = issued.entry.replace(awaited=None, released_at=now)
            self._held_time.end(call.id, now)

    @replay_if_store_is_busy()
    def wait(self, issued: IssuedCall, missing: NotConnected) -> Outcome | Pending | Dropped:
        """Make a call wait for its account, or fail it if no link could connect one."""
        slot, now = missing.slot, self._backend.clock.now()
        if not slot.connection.has_link:
            return Outcome.failed(missing)
        # An approval is looked at again afterwards, since what it pinned may change meanwhile.
        issued.entry = issued.entry.replace(intent=False, writes=False, released=False)
        known = self._journal.latest(issued.entry.call_id)
        if issued.is_unwanted:
            if known and known.intent:
                self._journal.append([issued.entry.replace(at=now)])
            return Dropped()
        was = known.awaited if known and known.awaited and known.awaited.key == slot.key else None
        until = was.until if was else now + self._backend.limits.connect_seconds
        if was and (failure := self._failure(slot, was, now)):
            return Outcome.failed(failure)
        execution = self._attempt.execution
        invitation = self._parts.invitations.invite(
            slot, is_awaited=True, thread=execution.root_agent
        )
        awaited = Awaited(key=slot.key, invitation_id=invitation.id, until=until)
        issued.entry = issued.entry.replace(
            awaited=awaited, held_at=issued.entry.held_at or now, released_at=None
        )
        if known is None or known.awaited != awaited or known.intent or known.released:
            self._register(slot, invitation)
            self._journal.append([issued.entry.replace(at=now)])
            self._held_time.begin(issued.entry)
            # Whoever settled the link before the wait was written has woken nobody.
            latest = self._parts.invitations.get(slot.project, slot.holder, slot.key)
            grant = self._parts.grants.get(slot)
            if not (latest and latest.is_open(now)) or (grant and not grant.has_ended):
                return Pending(now)
        return Pending(min(until, invitation.expires_at))

    def _sends(self, case: Case, key: str) -> bool:
        """It raises what egress would, so that nobody is asked to connect for a call that fails."""
        secrets = self._parts.grants.connections.secrets
        return secrets.check(case.requester, key, case.destination).is_connection

    def _failure(self, slot: Slot, awaited: Awaited, now: float) -> ItxError | None:
        latest = self._parts.invitations.get(slot.project, slot.holder, slot.key)
        who = slot.person.id if slot.person else "an operator"
        details = {"connection": slot.key}
        if latest and latest.id == awaited.invitation_id and latest.status == "declined":
            message = f"The call was not made: {who} declined to connect {slot.key}."
            return ItxError("DENIED", message, details)
        is_open = latest is not None and latest.is_open(now)
        if now >= awaited.until - (0 if is_open else _LEAST_WORTH_A_LINK_SECONDS):
            message = (
                f"The call was not made: {who} did not connect {slot.key} before the link expired. "
                "Making the call again sends a new link."
            )
            return ItxError("TIMEOUT", message, details)
        return None

    def _register(self, slot: Slot, invitation: Invitation) -> None:
        execution = self._attempt.execution
        self._backend.store.write(*wait_rows(invitation, execution.id))
        if execution.root_agent:
            event = ConnectionAwaited(execution_id=execution.id, key=slot.key, person=slot.person)
            draft = event.draft(f"{invitation.id}:{execution.id}")
            with unless_gone():
                stream = StreamId.of_agent(slot.project, execution.root_agent)
                self._parts.streams.append(stream, [draft])
