"""Where a call waits for a person, because a rule or the guard says so."""

from collections.abc import Callable
from functools import partial

from itx.approvals.approvals import Approval, Approvals, approval_id_of
from itx.approvals.checkpoint import Checkpoint
from itx.approvals.drafting import Drafter, terms_digest
from itx.approvals.guard import OWN_USE
from itx.approvals.judging import Case, Judgement
from itx.approvals.panels import Panels
from itx.approvals.permits import offer_key
from itx.approvals.plan_matching import PlanMatcher
from itx.approvals.rules import RuleSet, read_rules
from itx.contexts.calls import Call, Effect, HttpTarget, Pending, Plan
from itx.contexts.contexts import Revision
from itx.executions.attempt import Attempt, replay_if_store_is_busy
from itx.executions.held_time import HeldTime
from itx.executions.issued import Dropped, IssuedCall
from itx.executions.journal import Journal
from itx.platform.actors import PERSON, Actor
from itx.platform.backend import Backend
from itx.platform.clock import epoch_seconds
from itx.platform.errors import ItxError
from itx.platform.store import put


class ApprovalGate:
    def __init__(
        self,
        backend: Backend,
        approvals: Approvals,
        checkpoint: Checkpoint,
        panels: Panels,
        attempt: Attempt,
        journal: Journal,
        held_time: HeldTime,
    ) -> None:
        self._backend = backend
        self._approvals = approvals
        self._checkpoint = checkpoint
        self._drafter = Drafter(backend, panels, attempt.execution)
        self._matcher = PlanMatcher(backend.store, backend.clock, attempt.execution)
        self._attempt = attempt
        self._journal = journal
        self._held_time = held_time
        self._rules: tuple[float, RuleSet] | None = None
        self._has_asked = any(each.held_at for each in journal.snapshot().latest.values())
        self.wants_forecast = False
        """Whether a call is waiting on an approval that has no plan yet."""

    @replay_if_store_is_busy()
    def abandon(self, issued: IssuedCall) -> None:
        """The script has given the call up, so nobody should be asked about it any more."""
        issued.abandoned.set()
        begun = self._journal.latest(issued.entry.call_id)
        if begun and not begun.is_sleep and (approval := self._approval(issued)):
            self._approvals.close(issued.site.scope.project, approval.approval_id, "withdrawn")

    @replay_if_store_is_busy()
    def case(self, issued: IssuedCall, call: Call, plan: Plan, revision: Revision | None) -> Case:
        return self._checkpoint.case(issued, call, plan, revision, self._rule_set())

    @replay_if_store_is_busy()
    def settle_loan(self, issued: IssuedCall, case: Case) -> None:
        """Tie a call to the own credentials that it may use without a further confirmation."""
        entry = issued.entry
        if entry.loan:
            issued.entry = entry.replace(loan=self._checkpoint.resumed_loan(case, entry.loan))
        elif not entry.released:
            issued.entry = entry.replace(loan=self._checkpoint.settled_loan(case))

    @replay_if_store_is_busy()
    def hold(self, issued: IssuedCall, case: Case) -> Pending | Dropped | None:
        """None if the call may go ahead. Once asked for, an approval outlasts its rule."""
        plan = case.plan
        if issued.entry.is_sleep or plan.inert:
            return None
        issued.target = plan.target
        if issued.entry.released:
            given = self._approval(issued)
            # A call that was put off is planned again, and what it pinned may have changed.
            if given and issued.entry.put_off_at and (changed := _changed(given, plan)):
                raise _lapsed(given, case, changed)
            issued.was_seen = bool(given and given.was_seen)
            return None
        project = issued.site.scope.project
        begun = self._journal.latest(issued.entry.call_id)
        approval = self._approval(issued) if begun else None
        is_late = self._is_late(issued)
        is_in_time = not (is_late or issued.abandoned.is_set())
        if approval is None:
            judgement = self._checkpoint.judge(case)
            if judgement.error:
                raise judgement.error
            if judgement.ruling.outcome == "goes" and not self._is_struck(issued):
                issued.is_permitted = bool(judgement.permits)
                return None
            approval = self._ask(issued, case, judgement) if is_in_time else None
            if approval is None:
                return Dropped()
        elif approval.status in ("pending", "approved") and (changed := _changed(approval, plan)):
            self._approvals.close(project, approval.approval_id, "withdrawn")
            raise _lapsed(approval, case, changed)
        elif approval.status == "pending" and is_in_time:
            approval = self._approved_meanwhile(approval, case)
        # The script may have given the call up before there was an approval to withdraw.
        if approval.status == "pending" and (
            issued.is_unwanted or self._approvals.is_overdue(approval)
        ):
            approval = self._approvals.close(project, approval.approval_id, "withdrawn")
        match approval.status:
            case "approved" if is_late:
                return Dropped()  # It lost a race, and its script has acted on that.
            case "approved":
                loan = self._checkpoint.resumed_loan(case, approval.loan)
                issued.entry = issued.entry.replace(loan=loan)
                issued.was_seen = approval.was_seen
                self._release(issued, plan)
                return None
            case "pending":
                self.wants_forecast |= approval.awaits_plan
                return Pending(epoch_seconds(approval.expires_at))
            case "withdrawn" if issued.is_unwanted:
                return Dropped()
        raise _refusal(approval)

    def _is_late(self, issued: IssuedCall) -> bool:
        """Whether the script has ended, and so no longer wants the call.

        A strike can end a script, as in `Promise.all`. The rest of its plan is still wanted.
        """
        call_id, matcher = issued.entry.call_id, self._matcher
        return issued.is_late and not matcher.shares_a_plan_with_a_strike(call_id, self._journal)

    def _is_struck(self, issued: IssuedCall) -> bool:
        """The approval that struck a call out may also have lifted the reason for holding it."""
        return self._has_asked and issued.entry.call_id in self._matcher.struck_ids()

    def _release(self, issued: IssuedCall, plan: Plan) -> None:
        now, writes = self._backend.clock.now(), plan.effect is not Effect.READ
        issued.entry = issued.entry.replace(released=True, released_at=now, writes=writes)
        self._held_time.end(issued.entry.call_id, now)
        if plan.effect is not Effect.UNSAFE:  # An unsafe write's intent is about to record this.
            self._journal.append([issued.entry.replace(at=now)])

    def _approved_meanwhile(self, approval: Approval, case: Case) -> Approval:
        """A plan, a confirmation or a wide approval also answers calls that already wait."""
        project, loan = case.call.project, case.call.loan
        judge = partial(self._checkpoint.judged_again, case)
        if decided := self._decided_in_a_plan(approval, case, judge):
            return self._approvals.close_as_planned(project, decided)
        if loan and [each.code for each in approval.reasons] == [OWN_USE]:
            actor = Actor.of(PERSON, loan.person.id)
        elif approval.scopes != ["call"] and (permit := self._checkpoint.permit_for(case)):
            actor = permit.created_by
        else:
            return approval
        return self._approvals.approve_as_before(project, approval.approval_id, actor, loan)

    def _decided_in_a_plan(
        self, approval: Approval, case: Case, judge: Callable[[], Judgement]
    ) -> Approval | None:
        return self._matcher.decided(
            case.call.id, approval, lambda: terms_digest(case, judge()), self._journal
        )

    def _ask(self, issued: IssuedCall, case: Case, judgement: Judgement) -> Approval | None:
        """Open an approval, or take a plan's verdict. None if the call is no longer wanted."""
        execution, entry, now = self._attempt.execution, issued.entry, self._backend.clock.now()
        approval = self._drafter.draft(entry, case, judgement)
        if decided := self._decided_in_a_plan(approval, case, lambda: judgement):
            self._journal.append([entry.replace(at=now)])
            self._attempt.fenced(
                lambda fence: self._approvals.record_planned(execution.project, decided, fence)
            )
            return decided
        if issued.is_unwanted:
            return None
        approval, self._has_asked = approval.replace(awaits_plan=True), True
        # The entry goes first, so that whoever finds the approval finds the pin too.
        issued.entry = entry.replace(held_at=now)
        self._journal.append([issued.entry.replace(at=now)])
        self._held_time.begin(issued.entry)
        key = offer_key(execution.project, execution.id, approval.approval_id)
        offer = [put(key, judgement.offer)] if judgement.offer else []
        self._attempt.fenced(
            lambda fence: self._approvals.open(execution.project, approval, [fence, *offer])
        )
        return approval

    def check_redirect(self, issued: IssuedCall, target: HttpTarget) -> None:
        self._check_rules_on_redirect(issued, target)
        self._checkpoint.redirect(issued.entry.call_id, target)

    def _check_rules_on_redirect(self, issued: IssuedCall, target: HttpTarget) -> None:
        subject = self._checkpoint.redirected(issued.entry.call_id)
        rule = self._rule_set().holding(["fetch"], target, subject)
        if rule is None:
            return
        # An approval covers a redirect only if the same rule held the first request.
        first = issued.target
        if not (first and rule.may_hold(first, subject) and issued.was_seen):
            raise ItxError(
                "DENIED",
                "The request was redirected to an address that needs approval, and was not "
                "followed. Call that address directly to ask for it.",
            )

    def _approval(self, issued: IssuedCall) -> Approval | None:
        execution = self._attempt.execution
        approval_id = approval_id_of(execution.id, issued.entry.call_id)
        return self._approvals.get(execution.project, approval_id)

    def use_rules(self, just_read: RuleSet) -> None:
        """The runner reads the rules with the script, and that counts as the first reading."""
        self._rules = self._backend.clock.now(), just_read

    def _rule_set(self) -> RuleSet:
        """Read at most once a poll, so that a new rule reaches scripts that are running."""
        now = self._backend.clock.now()
        if self._rules is None or now - self._rules[0] >= self._backend.timing.poll_seconds:
            self._rules = now, read_rules(self._backend.store, self._attempt.execution.project)
        return self._rules[1]


def _changed(approval: Approval, plan: Plan) -> list[str]:
    return [label for label, shown in approval.pinned.items() if plan.pinned.get(label) != shown]


def _lapsed(approval: Approval, case: Case, changed: list[str]) -> ItxError:
    return ItxError(
        "DENIED",
        f"The {' and '.join(changed)} of ctx.{'.'.join(case.path)} changed after approval "
        "was asked for, so the call was not made. Make it again to ask afresh.",
        {"approvalId": approval.approval_id},
    )


def _refusal(approval: Approval) -> ItxError:
    by = f"was denied by {approval.decided_by}" if approval.decided_by else "expired undecided"
    if approval.status == "withdrawn":  # An earlier attempt died while ending the script.
        by = "was withdrawn"
    message = f"ctx.{'.'.join(approval.path)} was not made: its approval {by}."
    details = {"approvalId": approval.approval_id, "status": approval.status}
    if approval.reason:
        message += f" Their reason: {approval.reason}"
        details["reason"] = approval.reason
    return ItxError("DENIED", message, details)
