"""Approvals: a held call, and the first decision on it."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Literal

from itx.access.loans import Loan
from itx.approvals.consent import THIS_CALL, Audience, Consent, ConsentScope
from itx.approvals.deciders import Decider
from itx.approvals.guard import OWN_USE, Reason
from itx.approvals.notices import Notice
from itx.approvals.permits import Offer, admit_permits, offer_key
from itx.approvals.plan_grants import PlanGrant, is_struck, with_grant, with_grants_ended
from itx.approvals.plans import ApprovalPlan
from itx.approvals.trail import confirmation_keys, trail_partition
from itx.contexts.calls import execution_partition
from itx.contexts.reach import Credential
from itx.executions.events import ApprovalDecided, ApprovalRequested, Verdict
from itx.executions.executions import Executions
from itx.executions.records import Execution
from itx.platform.actors import RUNTIME, Actor, Named, PersonRef
from itx.platform.backend import Backend
from itx.platform.clock import epoch_seconds, iso_time
from itx.platform.errors import ItxError, unless_gone
from itx.platform.jsontext import Json
from itx.platform.store import Store, Stored, put, retry_on_conflict
from itx.platform.table import Action, Check, ConditionFailed, Delete, Expect, Key, Put
from itx.streams.audit import AuditEntry
from itx.streams.events import Payload
from itx.streams.heads import StreamId
from itx.streams.streams import Streams
from itx.streams.wakes import send_wake

MAX_REASON_CHARS = 1_000
_CONFIRMATION_KEPT_SECONDS = 31 * 86_400

Act = Literal["approve", "deny", "stop"]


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
    """Those whom its rule names, without any whom it bars. None stands for the operators."""
    approver_names: list[str] = []
    """Who may approve, by name, unless any operator may."""
    self_approval: bool = True
    needs_approver: bool = True
    """False if it waits only for the person whose own credential it uses."""
    lenders: list[Loan] = []
    """If there are any, one of these people must confirm it, and so lends their own credentials."""
    loan: Loan | None = None
    """Whose own credentials it uses, once that is settled."""
    confirmed_by: Actor | None = None
    turn_id: str = ""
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
    askers: list[PersonRef] = []
    """The people among those, or whoever set its schedule."""
    asker_names: list[str] = []
    people: dict[str, PersonRef] = {}
    """Who each actor was that has approved, confirmed or denied it."""
    claim: str | None = None
    """Why the script's author says that it is needed. Nothing has checked this."""
    order: str | None = None
    """Approvals sort by this as their calls were made. Those of format 1 have none."""
    created_at: str
    expires_at: str
    status: Literal["pending"] | Verdict = "pending"
    decided_by: Actor | None = None
    decided_at: str | None = None
    reason: str | None = None
    """Why it was denied, in the words of whoever denied it."""
    consent: Consent | None = None
    """How far it was approved."""
    awaits_plan: bool = False
    """Its script has yet to be forecast. It can be decided meanwhile."""
    plan_id: str | None = None
    plan: ApprovalPlan | None = None
    """The held calls from this one on. Only the routes of approvals fill this in."""
    you_may: list[Act] | None = None
    """What the caller may do with it. Only the routes of approvals fill this in."""

    @property
    def awaits_lender(self) -> bool:
        return bool(self.lenders) and self.confirmed_by is None

    @property
    def awaits_approver(self) -> bool:
        return self.needs_approver and len(self.approved_by) < self.quorum

    @property
    def was_planned(self) -> bool:
        """It was approved with its plan, or as a part of one."""
        return self.consent is not None and self.consent.plan_id is not None

    @property
    def was_seen(self) -> bool:
        """A person approved this very call, by itself or in a plan."""
        return self.status == "approved" and not (self.consent and self.consent.is_unseen)

    @property
    def accounts(self) -> set[str]:
        """The people whose own credentials it uses, or may."""
        return {each.person.account for each in ([self.loan] if self.loan else self.lenders)}

    def mentions(self) -> dict[Actor, PersonRef | None]:
        return super().mentions() | {Actor(actor): each for actor, each in self.people.items()}

    def loan_of(self, decider: Decider) -> Loan | None:
        return next((each for each in self.lenders if decider.is_among((), [each.person])), None)

    def was_asked_by(self, decider: Decider) -> bool:
        return decider.is_among(self.asked_by, self.askers)

    def bars(self, decider: Decider) -> bool:
        return decider.is_viewer or (not self.self_approval and self.was_asked_by(decider))

    def has_approver(self, decider: Decider) -> bool:
        """Whether they count as an approver, as opposed to the owner of a credential."""
        if not self.needs_approver or self.bars(decider):
            return False
        if self.asker_may_approve and self.was_asked_by(decider) and not decider.is_outsider:
            return True
        if self.approvers is None:
            return decider.is_operator
        return decider.is_plain_token or any(map(decider.is_called, self.approvers))

    def allows(self, decider: Decider, act: Act) -> bool:
        """This is the one test for every surface."""
        if decider.is_viewer:
            return False
        if self.has_approver(decider) or self.loan_of(decider):
            return True
        if act == "approve":
            return False
        may_overrule = decider.is_operator and (act == "stop" or self.approvers is None)
        return may_overrule or self.was_asked_by(decider)

    def check(self, decider: Decider, act: Act) -> None:
        if not self.allows(decider, act):
            raise ItxError("FORBIDDEN", self.refusal(decider, act))

    def refusal(self, decider: Decider, act: Act) -> str:
        lenders = " or ".join(each.person.name for each in self.lenders)
        if decider.is_viewer:
            why = "A viewer decides nothing."
        elif not self.needs_approver:
            why = f"It uses a person's own credential, so only {lenders} can approve it."
        elif self.bars(decider):
            why = "Its rule has `selfApproval: false`, and you asked for it."
        else:
            names = self.approver_names or self.approvers or ["the operators"]
            why = f"Its approvers: {', '.join(names)}."
        return f"You may not {act} that call. {why}"

    def with_name_of(self, decider: Decider) -> "Approval":
        person = {decider.actor: decider.person.ref} if decider.person else {}
        return self.replace(people={**self.people, **person})

    def with_approval_of(self, decider: Decider) -> "Approval":
        """Each person counts once, under however many of their identities they approve."""
        approval = self
        if self.awaits_lender and (loan := self.loan_of(decider)):
            approval = approval.replace(loan=loan, confirmed_by=decider.actor)
        earlier = [self.people[each] for each in self.approved_by if each in self.people]
        counts = self.has_approver(decider) or not self.needs_approver
        if counts and not decider.is_among(self.approved_by, earlier):
            approval = approval.replace(approved_by=[*self.approved_by, decider.actor])
        return self if approval is self else approval.with_name_of(decider)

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
        decider: Decider,
        consent: Consent = THIS_CALL,
        reason: str | None = None,
        grant: PlanGrant | None = None,
    ) -> Approval:
        """Take someone's decision if they may give it, and return the approval with whichever won.

        It stays pending if it needs more people's approval than it now has.
        """
        consent = consent.replace(by_operator=decider.is_operator)
        if grant:
            consent = consent.replace(plan_id=grant.plan_id, struck=grant.struck)

        def change(stored: Stored[Approval]) -> Approval:
            stored.value.check(decider, decision)
            execution_id, actor = stored.value.execution_id, decider.actor
            if decision == "deny":
                denied = stored.value.with_name_of(decider).replace(reason=reason)
                ended = with_grants_ended(self._store, project, execution_id)
                return self._close(project, replace(stored, value=denied), "denied", actor, *ended)
            given, approval = stored.value.checked(consent), stored.value.with_approval_of(decider)
            granted = with_grant(self._store, project, execution_id, grant) if grant else []
            is_new = approval is not stored.value
            if is_new and not (approval.awaits_lender or approval.awaits_approver):
                stored = replace(stored, value=approval.replace(consent=given))
                return self._close(project, stored, "approved", actor, *granted)
            # This call goes on waiting, but the plan may settle those that wait beside it.
            execution = self._executions.get(project, execution_id) if grant else None
            also = [*granted, *(self._executions.signalled(execution)[1] if execution else [])]
            if is_new:
                self._count(project, replace(stored, value=approval), actor, *also)
            elif also:
                self._store.write(Check(stored.key, stored.tag), *also)
            if execution:
                send_wake(self._backend, execution.value.wake)
            return approval

        decided = self._if_pending(project, approval_id, change)
        if grant and decided.status == "approved":
            self._check_not_too_late(project, decided, grant)
        return decided

    def _check_not_too_late(self, project: str, approved: Approval, grant: PlanGrant) -> None:
        """Raise if another approval came first, so that this plan or its strikes do not count."""
        if not approved.was_planned:
            message = "That call had been approved without its plan. The next will ask again."
        elif grant.struck and not is_struck(self._store, project, approved.execution_id, grant):
            message = "That plan had already been approved. Nothing was struck out."
        else:
            return
        raise ItxError("CONFLICT", message, {"status": approved.status})

    def attach_plan(
        self, project: str, approval_id: str, plan_id: str | None, *, is_shown: bool
    ) -> None:
        """A `plan_id` of None ends the wait for a plan. `is_shown` has the card updated."""

        def change(stored: Stored[Approval]) -> Approval:
            if not stored.value.awaits_plan:
                return stored.value
            approval = stored.value.replace(awaits_plan=False, plan_id=plan_id)
            row = put(stored.key, approval, when=stored.tag)
            if is_shown:
                self._write(project, approval, None, [row])
            else:
                self._store.write(row)
            return approval

        with unless_gone():
            self._if_pending(project, approval_id, change)

    def record_planned(self, project: str, decided: Approval, fence: Action) -> None:
        """Keep the verdict that a plan gave a call, for which nobody is asked or told."""
        approval = decided.replace(decided_at=iso_time(self._backend.clock.now()))
        self._store.write(
            put(_key(project, approval.approval_id), approval, when=Expect.ABSENT),
            *_audit_of_verdict(approval).rows(project),
            *self._confirmations(project, approval),
            fence,
        )

    def close_as_planned(self, project: str, decided: Approval) -> Approval:
        """Give a pending approval the verdict of a plan, and return it with whichever won."""
        verdict, actor = decided.status, decided.decided_by
        assert verdict != "pending"
        return self._if_pending(
            project,
            decided.approval_id,
            lambda stored: self._close(project, replace(stored, value=decided), verdict, actor),
        )

    def approve_as_before(
        self, project: str, approval_id: str, actor: Actor, loan: Loan | None
    ) -> Approval:
        """Approve a call which a permit or a confirmation has come to cover while it waited."""

        def change(stored: Stored[Approval]) -> Approval:
            consent = Consent(by_operator=False, is_unseen=True)
            approval = stored.value.replace(approved_by=[actor], loan=loan, consent=consent)
            return self._close(project, replace(stored, value=approval), "approved", actor)

        return self._if_pending(project, approval_id, change)

    def show_again(self, project: str, execution_id: str, approval_id: str) -> None:
        now = self._backend.clock.now()
        Notice.of_change(project, execution_id, approval_id, now).send(self._backend)

    def pass_on(
        self, project: str, approval_id: str, messenger: str, name: str, answer: Json
    ) -> None:
        """Store a press on a card for its messenger. A repeated press has the same `name`."""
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

    def forget_person(self, project: str, person: PersonRef) -> None:
        """Deny the calls that only their credential could serve, since nobody can approve those."""

        def deny(stored: Stored[Approval]) -> Approval:
            reason = f"It needed the credential of {person.id}, who has been deleted."
            denied = replace(stored, value=stored.value.replace(reason=reason))
            return self._close(project, denied, "denied", RUNTIME)

        for _, each in list(self.pending(project)):
            if each.accounts == {person.account}:
                self._if_pending(project, each.approval_id, deny)

    def close(
        self,
        project: str,
        approval_id: str,
        verdict: Literal["withdrawn", "expired"],
        actor: Actor | None = None,
    ) -> Approval:
        """End a pending approval undecided, and return it with whichever verdict won."""
        return self._if_pending(
            project, approval_id, lambda stored: self._close(project, stored, verdict, actor)
        )

    def _if_pending(
        self, project: str, approval_id: str, change: Callable[[Stored[Approval]], Approval]
    ) -> Approval:
        for _ in retry_on_conflict(f"the approval {approval_id}"):
            stored = self._stored(project, approval_id)
            if stored is None:
                raise ItxError("NOT_FOUND", f"There is no approval {approval_id[:100]}.")
            if stored.value.status != "pending":
                return stored.value
            with suppress(ConditionFailed):
                if self.is_overdue(stored.value):
                    return self._close(project, stored, "expired", None)
                return change(stored)
        raise AssertionError("retry_on_conflict() raises when it runs out")

    def _count(self, project: str, stored: Stored[Approval], actor: Actor, *also: Action) -> None:
        """Record one person's approval of a call that goes on waiting for another's."""
        approval = stored.value
        count = len(approval.approved_by) + bool(approval.confirmed_by)
        audit = AuditEntry(
            id=f"{approval.approval_id}.{count}",
            at=iso_time(self._backend.clock.now()),
            actor=actor,
            person=approval.people.get(actor),
            action="approval.endorsed",
            subject=approval.execution_id,
            agent=approval.agent,
            details={"approvalId": approval.approval_id, "calls": [".".join(approval.path)]},
        )
        actions = [put(stored.key, approval, when=stored.tag), *audit.rows(project), *also]
        self._write(project, approval, None, actions)

    def _close(
        self,
        project: str,
        stored: Stored[Approval],
        verdict: Verdict,
        actor: Actor | None,
        *also: Action,
    ) -> Approval:
        person = stored.value.people.get(actor or "")
        now = iso_time(self._backend.clock.now())
        approval = stored.value.replace(
            status=verdict, decided_by=actor, decided_at=now, awaits_plan=False
        )
        actions: list[Action] = [
            put(stored.key, approval, when=stored.tag),
            Delete(_index_key(project, approval)),
            *also,
            *_audit_of_verdict(approval).rows(project),
            *self._permits(project, approval),
            *self._confirmations(project, approval),
        ]
        # Only a decision needs a wake-up. A withdrawal comes from the script's end, and an
        # expiry has the execution's own timer.
        is_decision = verdict in ("approved", "denied")
        execution = self._executions.get(project, approval.execution_id) if is_decision else None
        if execution:
            actions += self._executions.signalled(execution)[1]
        event = ApprovalDecided(
            approval_id=approval.approval_id,
            execution_id=approval.execution_id,
            verdict=verdict,
            actor=actor,
            person=person,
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
        if offer is None:
            return []
        rows = offer.value.rows(project, consent, codes, approval_id, actor, now, approval.loan)
        admit_permits(self._backend, project, rows)
        return rows

    def _confirmations(self, project: str, approval: Approval) -> list[Put]:
        was_asked = any(each.code == OWN_USE for each in approval.reasons)
        if not (approval.status == "approved" and was_asked and approval.loan):
            return []
        partition = trail_partition(project, approval.thread, approval.execution_id)
        until = self._backend.clock.now() + _CONFIRMATION_KEPT_SECONDS
        keys = confirmation_keys(partition, approval.turn_id, approval.loan)
        return [Put(key, "{}", expires_at=until) for key in keys]

    def _write(
        self, project: str, approval: Approval, event: Payload | None, actions: Sequence[Action]
    ) -> None:
        """Every change leaves a notice, which has each copy of the approval's card updated."""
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


def _audit_of_verdict(approval: Approval) -> AuditEntry:
    details: Json = {"approvalId": approval.approval_id, "calls": [".".join(approval.path)]}
    if approval.consent and approval.consent.plan_id:
        details["planId"] = approval.consent.plan_id
    return AuditEntry(
        id=approval.approval_id,
        at=approval.decided_at or "",
        actor=approval.decided_by or "runtime",
        person=approval.people.get(approval.decided_by or ""),
        action=f"approval.{approval.status}",
        subject=approval.execution_id,
        agent=approval.agent,
        details=details,
    )


def _key(project: str, approval_id: str) -> Key:
    execution_id = f"exe_{approval_id.split('_')[1]}"
    return Key(execution_partition(project, execution_id), f"approval#{approval_id}")


def _index_key(project: str, approval: Approval) -> Key:
    place = approval.order or approval.created_at
    return Key(f"approvals#{project}", f"{place}#{approval.approval_id}")
