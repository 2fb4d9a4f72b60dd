"""Approvals: a held call, and the first decision on it."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Literal

from itx.approvals.consent import THIS_CALL, Audience, Consent, ConsentScope
from itx.approvals.guard import Reason
from itx.approvals.notices import Notice
from itx.approvals.permits import Offer, admit_permits, offer_key
from itx.contexts.calls import execution_partition
from itx.contexts.reach import Credential
from itx.executions.events import ApprovalDecided, ApprovalRequested, Verdict
from itx.executions.executions import Executions
from itx.executions.records import Execution
from itx.platform.actors import Actor, Named
from itx.platform.backend import Backend
from itx.platform.clock import epoch_seconds, iso_time
from itx.platform.errors import ItxError
from itx.platform.jsontext import Json
from itx.platform.store import Store, Stored, put, retry_on_conflict
from itx.platform.table import Action, ConditionFailed, Delete, Expect, Key, Put
from itx.streams.audit import AuditEntry
from itx.streams.events import Payload
from itx.streams.heads import StreamId
from itx.streams.streams import Streams
from itx.streams.wakes import send_wake

MAX_REASON_CHARS = 1_000


class Approval(Named):
    approval_id: str
    execution_id: str
    agent: str | None
    thread: str | None
    """The agent in whose thread it is asked for: a sub-agent's approvals go to its root."""
    path: list[str]
    args: list[Json]
    revision: str | None = None
    """The revision that will run, even if the name is defined again meanwhile."""
    pinned: dict[str, str] = {}
    """What else decides what the call does, such as a repository. It lapses if these change."""
    approvers: list[str] | None = None
    reasons: list[Reason] = []
    """Every reason why it waits. Approvals from before the guard have none."""
    method: str | None = None
    host: str | None = None
    credentials: list[Credential] = []
    scopes: list[ConsentScope] = ["call"]
    """The scopes with which it can be approved. `always` is for operators."""
    audiences: list[Audience] = []
    """Who may be given its credentials, if they were not meant for this agent."""
    asker_may_approve: bool = False
    """It is a read, so whoever asked for the work may approve it, as well as the operators."""
    quorum: int = 1
    """How many different people must approve."""
    approved_by: list[Actor] = []
    asked_by: list[Actor] = []
    """Whose input the turn carried, or else who ran the script."""
    claim: str | None = None
    """Why the script's author says that it is needed. Nothing has checked this."""
    created_at: str
    expires_at: str
    status: Literal["pending"] | Verdict = "pending"
    decided_by: Actor | None = None
    decided_at: str | None = None
    reason: str | None = None
    """Why it was denied, in the words of whoever denied it."""
    consent: Consent | None = None
    """How far it was approved."""

    def checked(self, consent: Consent) -> Consent:
        """The consent with its default filled in, or an error if it is more than is on offer."""
        for field, chosen, offered in (
            ("scope", consent.scope, self.scopes),
            ("audience", consent.audience, self.audiences),
        ):
            if chosen is not None and chosen not in offered:
                choices = f"It offers {', '.join(offered)}." if offered else "It offers none."
                message = f"{self.approval_id} does not offer the {field} {chosen}. {choices}"
                raise ItxError("BAD_REQUEST", message)
        audience = consent.audience or next(iter(self.audiences), None)
        if not consent.by_operator and (consent.scope == "always" or consent.audience):
            raise ItxError("FORBIDDEN", "Only an operator can allow that much. Approve this call.")
        return consent.replace(audience=audience if consent.by_operator else None)


def approval_id_of(execution_id: str, call_id: str) -> str:
    """The id names the execution too, so that it alone finds the approval's row."""
    return f"apr_{execution_id.removeprefix('exe_')}_{call_id.removeprefix('call_')}"


def console_path(project: str, approval_id: str) -> str:
    return f"/#/{project}/approvals/{approval_id}"


def held_in(store: Store, project: str, execution_id: str) -> list[Approval]:
    partition = execution_partition(project, execution_id)
    return [row.value for row in store.query(partition, Approval, prefix="approval#")]


class Approvals:
    def __init__(self, backend: Backend, streams: Streams, executions: Executions) -> None:
        self._streams = streams
        self._executions = executions
        self._backend = backend
        self._store = backend.store

    def get(self, project: str, approval_id: str) -> Approval | None:
        stored = self._stored(project, approval_id)
        return stored.value if stored else None

    def pending(self, project: str, after: str | None = None) -> Iterator[tuple[str, Approval]]:
        """Oldest first, each with the cursor that continues after it."""
        for row in self._store.table.query(f"approvals#{project}", after=after):
            approval = self.get(project, row.key.sort.partition("#")[2])
            if approval and approval.status == "pending" and not self.is_overdue(approval):
                yield row.key.sort, approval

    def of_execution(self, project: str, execution_id: str) -> list[Approval]:
        return held_in(self._store, project, execution_id)

    def is_overdue(self, approval: Approval) -> bool:
        return self._backend.clock.now() >= epoch_seconds(approval.expires_at)

    def open(self, project: str, approval: Approval, fence: Sequence[Action]) -> None:
        actions = [
            put(_key(project, approval.approval_id), approval, when=Expect.ABSENT),
            Put(_index_key(project, approval), "{}"),
            *fence,
        ]
        event = ApprovalRequested(
            approval_id=approval.approval_id, execution_id=approval.execution_id, path=approval.path
        )
        self._write(project, approval, event, actions)

    def decide(
        self,
        project: str,
        approval_id: str,
        decision: Literal["approve", "deny"],
        actor: Actor,
        consent: Consent = THIS_CALL,
        reason: str | None = None,
    ) -> Approval:
        """The first decision wins. Repeating it is harmless, and any other is a CONFLICT."""
        verdict: Verdict = "approved" if decision == "approve" else "denied"
        approval = self.close(project, approval_id, verdict, actor, consent, reason)
        if approval.status not in (verdict, "pending"):
            by = f" by {approval.decided_by}" if approval.decided_by else ""
            raise ItxError(
                "CONFLICT",
                f"This approval was already {approval.status}{by}.",
                {"status": approval.status},
            )
        return approval

    def show_again(self, project: str, execution_id: str, approval_id: str) -> None:
        now = self._backend.clock.now()
        Notice.of_change(project, execution_id, approval_id, now).send(self._backend)

    def pass_on(
        self, project: str, approval_id: str, messenger: str, name: str, answer: Json
    ) -> None:
        """Keep what someone did with a card for its messenger. `name` is the same in a repeat."""
        if approval := self.get(project, approval_id):
            Notice(
                project=project,
                execution_id=approval.execution_id,
                kind="answer",
                due_at=self._backend.clock.now(),
                name=name,
                messenger=messenger,
                answer=answer,
            ).send(self._backend)

    def withdraw_all(self, execution: Execution) -> None:
        for approval in self.of_execution(execution.project, execution.id):
            if approval.status == "pending":
                self.close(
                    execution.project, approval.approval_id, "withdrawn", execution.cancelled_by
                )

    def close(
        self,
        project: str,
        approval_id: str,
        verdict: Verdict,
        actor: Actor | None = None,
        consent: Consent = THIS_CALL,
        reason: str | None = None,
    ) -> Approval:
        """Give a pending approval its verdict, and return the approval with whichever won.

        It stays pending if it needs more people's approval than it now has.
        """
        for _ in retry_on_conflict(f"the approval {approval_id}"):
            stored = self._stored(project, approval_id)
            if stored is None:
                raise ItxError("NOT_FOUND", f"There is no approval {approval_id[:100]}.")
            if stored.value.status != "pending":
                return stored.value
            if self.is_overdue(stored.value):
                verdict, actor = "expired", None
            given = stored.value.checked(consent) if verdict == "approved" else None
            approval = stored.value.replace(reason=reason if verdict == "denied" else None)
            try:
                if verdict == "approved" and actor:
                    if actor in approval.approved_by:
                        return approval
                    approval = approval.replace(approved_by=[*approval.approved_by, actor])
                    if len(approval.approved_by) < approval.quorum:
                        return self._count(project, replace(stored, value=approval), actor)
                return self._close(project, replace(stored, value=approval), verdict, actor, given)
            except ConditionFailed:
                continue
        raise AssertionError("retry_on_conflict() raises when it runs out")

    def _count(self, project: str, stored: Stored[Approval], actor: Actor) -> Approval:
        """Record one person's approval of a call that goes on waiting for another's."""
        approval = stored.value
        audit = AuditEntry(
            id=f"{approval.approval_id}.{len(approval.approved_by)}",
            at=iso_time(self._backend.clock.now()),
            actor=actor,
            action="approval.endorsed",
            subject=approval.execution_id,
            agent=approval.agent,
            details={"approvalId": approval.approval_id, "calls": [".".join(approval.path)]},
        )
        actions = [put(stored.key, approval, when=stored.tag), *audit.rows(project)]
        self._write(project, approval, None, actions)
        return approval

    def _close(
        self,
        project: str,
        stored: Stored[Approval],
        verdict: Verdict,
        actor: Actor | None,
        consent: Consent | None,
    ) -> Approval:
        now = iso_time(self._backend.clock.now())
        approval = stored.value.replace(
            status=verdict, decided_by=actor, decided_at=now, consent=consent
        )
        audit = AuditEntry(
            id=approval.approval_id,
            at=now,
            actor=actor or "runtime",
            action=f"approval.{verdict}",
            subject=approval.execution_id,
            agent=approval.agent,
            details={"approvalId": approval.approval_id, "calls": [".".join(approval.path)]},
        )
        actions: list[Action] = [
            put(stored.key, approval, when=stored.tag),
            Delete(_index_key(project, approval)),
            *audit.rows(project),
            *self._permits(project, approval),
        ]
        # Otherwise it is the script's end that closes it, or the execution's own timer is due.
        is_decision = verdict in ("approved", "denied")
        execution = self._executions.get(project, approval.execution_id) if is_decision else None
        if execution:
            actions += self._executions.signalled(execution)[1]
        event = ApprovalDecided(
            approval_id=approval.approval_id,
            execution_id=approval.execution_id,
            verdict=verdict,
            actor=actor,
        )
        self._write(project, approval, event, actions)
        if execution:
            send_wake(self._backend, execution.value.wake)
        return approval

    def _permits(self, project: str, approval: Approval) -> list[Put]:
        consent, actor, approval_id = approval.consent, approval.decided_by, approval.approval_id
        if not (consent and actor and (consent.scope != "call" or consent.audience)):
            return []
        offer = self._store.get(offer_key(project, approval.execution_id, approval_id), Offer)
        codes, now = [each.code for each in approval.reasons], approval.decided_at or ""
        rows = offer.value.rows(project, consent, codes, approval_id, actor, now) if offer else []
        admit_permits(self._backend, project, rows)
        return rows

    def _write(
        self, project: str, approval: Approval, event: Payload | None, actions: Sequence[Action]
    ) -> None:
        """Every change leaves a notice, by which each copy of the approval's card follows it."""
        now, is_first = self._backend.clock.now(), isinstance(event, ApprovalRequested)
        notice = Notice.of_change(project, approval.execution_id, approval.approval_id, now)
        topic = "approval.requested" if is_first else "approval.decided" if event else None
        notice = notice.replace(is_first=is_first, topic=topic)
        self._commit(project, approval, event, [*actions, *notice.added()])
        send_wake(self._backend, notice.wake)

    def _commit(
        self, project: str, approval: Approval, event: Payload | None, actions: Sequence[Action]
    ) -> None:
        if approval.thread and event:
            stream = StreamId.of_agent(project, approval.thread)
            try:
                self._streams.append(stream, [event.draft()], actions)
                return
            except ItxError as error:
                if error.code != "NOT_FOUND":  # NOT_FOUND means that the thread is being deleted.
                    raise
        self._store.write(*actions)

    def _stored(self, project: str, approval_id: str) -> Stored[Approval] | None:
        if len(approval_id) > 100 or approval_id.count("_") != 2:
            return None
        return self._store.get(_key(project, approval_id), Approval)


def _key(project: str, approval_id: str) -> Key:
    execution_id = f"exe_{approval_id.split('_')[1]}"
    return Key(execution_partition(project, execution_id), f"approval#{approval_id}")


def _index_key(project: str, approval: Approval) -> Key:
    return Key(f"approvals#{project}", f"{approval.created_at}#{approval.approval_id}")
