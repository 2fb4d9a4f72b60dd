"""Approval rules, and deciding on the calls that they hold. No script may do either."""

from dataclasses import dataclass
from functools import partial
from typing import Literal, get_args

from pydantic import Field, field_validator

from itx.agents.stopping import Stopper
from itx.api.caller import Caller
from itx.api.paging import Paged
from itx.api.procedure import Nothing, procedure
from itx.api.rule_checks import PlannedChanges, RuleChecks, RuleFinding
from itx.api.rule_preview import RulePreview, RulePreviews
from itx.api.setting_checks import FieldProblem, refuse_new
from itx.approvals.approvals import MAX_REASON_CHARS, Act, Approval, Approvals
from itx.approvals.consent import Audience, Consent, ConsentScope
from itx.approvals.deciders import Decider
from itx.approvals.forecasts import MAX_PLANNED_CALLS, Forecast, forecast_of
from itx.approvals.plan_grants import PlanGrant
from itx.approvals.plans import ApprovalPlan
from itx.approvals.rules import Rule, RuleSet, read_rules, rules_key
from itx.platform.errors import ItxError
from itx.platform.expectations import Expected, check_expected
from itx.platform.records import Input, Record
from itx.platform.store import Store

Decision = Literal["approve", "deny"]
MAX_RULES = 500
_MAX_REPEATED_PLAN_CHARS = 20_000
_VERDICTS = {"approve": "approved", "deny": "denied"}


class SetRules(Input):
    rules: list[Rule] = Field(max_length=MAX_RULES)


class ReplaceRules(SetRules):
    expected: Expected = None


class CheckRules(PlannedChanges, SetRules):
    pass


class PreviewRules(SetRules):
    days: int = Field(7, ge=1, le=90, description="How far back to look.")


class RuleFindings(Record):
    findings: list[RuleFinding]


class ApprovalPage(Record):
    approvals: list[Approval]
    next: str | None = None


class OneApproval(Input):
    approval_id: str


class Deciding(Input):
    decision: Decision
    scope: ConsentScope = Field(
        "call", description="Also approves later calls like it. One of the approval's `scopes`."
    )
    audience: Audience | None = Field(
        None, description="Who may use its credentials. One of the approval's `audiences`."
    )
    reason: str | None = Field(
        None, max_length=MAX_REASON_CHARS, description="Why it is denied. The script is told."
    )

    @field_validator("reason")
    @classmethod
    def _trimmed(cls, reason: str | None) -> str | None:
        return (reason or "").strip() or None

    @property
    def consent(self) -> Consent:
        return Consent(scope=self.scope, audience=self.audience)


class Decide(Deciding, OneApproval):
    plan_id: str | None = Field(
        None, max_length=100, description="Also approves the certain calls of the approval's plan."
    )
    strike: list[int] = Field(
        default_factory=list,
        max_length=MAX_PLANNED_CALLS,
        description="The numbers of planned calls that are denied, where the rest are approved.",
    )


class DecideMany(Deciding):
    approval_ids: list[str] | None = Field(None, max_length=1_000)
    execution_id: str | None = Field(None, description="All that this execution is waiting for.")


@dataclass(frozen=True)
class ApprovalProcedures:
    store: Store
    approvals: Approvals
    rule_checks: RuleChecks
    stopper: Stopper
    rule_previews: RulePreviews

    @procedure("approvalRules.set", "PUT /approval-rules", audit=True)
    def set_rules(self, caller: Caller, args: ReplaceRules) -> RuleSet:
        """Replace the project's approval rules. The first rule that matches a call decides."""
        rules = self._checked(caller, args)

        def change(old: RuleSet | None) -> RuleSet:
            check_expected("the approval rules", args.expected, old or RuleSet())
            return rules

        return self.store.update(rules_key(caller.project), RuleSet, change, "the approval rules")

    @procedure("approvalRules.get", "GET /approval-rules", role="member", scripts=True)
    def get_rules(self, caller: Caller, _: Nothing) -> RuleSet:
        """The project's approval rules."""
        return read_rules(self.store, caller.project)

    @procedure("approvalRules.check", "POST /approval-rules/check", reads=True)
    def check_rules(self, caller: Caller, args: CheckRules) -> RuleFindings:
        """Say which of some rules would match no call, and why. It changes nothing."""
        stored = read_rules(self.store, caller.project).rules
        found = self.rule_checks.findings(caller.project, args.rules, stored, args)
        return RuleFindings(findings=list(found))

    @procedure("approvalRules.preview", "POST /approval-rules/preview", reads=True)
    def preview_rules(self, caller: Caller, args: PreviewRules) -> RulePreview:
        """Say which recent calls these rules would have held or freed. It changes nothing."""
        stored, proposed = read_rules(self.store, caller.project), self._checked(caller, args)
        return self.rule_previews.preview(caller.project, stored, proposed, args.days)

    @procedure("approvals.list", "GET /approvals", role="viewer", capability="approvals")
    def list_approvals(self, caller: Caller, args: Paged) -> ApprovalPage:
        """The pending approvals, oldest first, with the exact path and arguments of each call."""
        pending = self.approvals.pending(caller.project, caller.place(args.after))
        shown = partial(self._with_plan, caller, repeats={})
        seen = ((at, shown(each) if _may_see(caller, each) else None) for at, each in pending)
        found, following = caller.page(seen, args.limit)
        return ApprovalPage(approvals=found, next=following)

    @procedure(
        "approvals.get", "GET /approvals/{approvalId}", role="viewer", capability="approvals"
    )
    def get_approval(self, caller: Caller, args: OneApproval) -> Approval:
        """An approval, pending or decided."""
        return self._with_plan(caller, self._require(caller, args.approval_id), {})

    @procedure(
        "approvals.decide",
        "POST /approvals/{approvalId}",
        role="member",
        capability="approvals",
        keyed=True,
    )
    def decide(self, caller: Caller, args: Decide) -> Approval:
        """Approve or deny a call. The first decision wins, and a different one later is a 409."""
        asked = self._require(caller, args.approval_id)
        (approval,) = self._decide(caller, [asked], args, self._grant(caller, asked, args))
        if approval.status not in ("pending", _VERDICTS[args.decision]):
            by = f" by {approval.decided_by}" if approval.decided_by else ""
            message = f"This approval was already {approval.status}{by}."
            raise ItxError("CONFLICT", message, {"status": approval.status})
        return self._with_plan(caller, approval, {})

    @procedure(
        "approvals.stop",
        "POST /approvals/{approvalId}/stop",
        role="member",
        capability="approvals",
        keyed=True,
        audit="approvalId",
        stops=True,
    )
    def stop(self, caller: Caller, args: OneApproval) -> Approval:
        """Cancel the script that asked for an approval, and end the turn of its agent."""
        approval = self._require(caller, args.approval_id)
        approval.check(_decider(caller), "stop")
        self.stopper.stop(caller.project, approval, caller.actor)
        return self.get_approval(caller, args)

    @procedure("approvals.decideMany", "POST /approvals", role="member", capability="approvals")
    def decide_many(self, caller: Caller, args: DecideMany) -> ApprovalPage:
        """Decide a fan-out at once. Each approval comes back with the decision that won it."""
        if args.execution_id is not None and args.approval_ids is None:
            chosen = self._pending_in(caller, args.execution_id)
        elif args.approval_ids is not None and args.execution_id is None:
            chosen = [self._require(caller, each) for each in args.approval_ids]
        else:
            raise ItxError("BAD_REQUEST", "Give either approvalIds or executionId.")
        for each in chosen if args.decision == "approve" else ():
            each.checked(args.consent.replace(by_operator=caller.is_operator))
        decided = self._decide(caller, chosen, args)
        return ApprovalPage(approvals=[each.replace(args=[]) for each in decided])

    def _checked(self, caller: Caller, args: SetRules) -> RuleSet:
        stored = read_rules(self.store, caller.project).rules
        checker = self.rule_checks.checker(caller.project)
        refuse_new(
            FieldProblem(f"rules.{index}.{found.field}", found.problem)
            for index, rule in enumerate(args.rules)
            if rule not in stored
            for found in checker.permanent_problems(rule)
        )
        return RuleSet(rules=args.rules)

    def _grant(self, caller: Caller, approval: Approval, args: Decide) -> PlanGrant | None:
        if args.strike and not (args.plan_id and args.decision == "approve"):
            raise ItxError("BAD_REQUEST", "strike: it needs the decision approve, and a planId.")
        if args.plan_id is None or args.decision == "deny":
            return None
        approval.check(_decider(caller), "approve")
        forecast = forecast_of(self.store, caller.project, approval)
        if forecast is None or forecast.plan_id != args.plan_id:
            message = "That is not this approval's plan, so nothing was approved. Read it again."
            raise ItxError("CONFLICT", message, {"status": approval.status})
        shown = _plan_for(caller, approval, forecast)
        return forecast.grant(approval, _decider(caller), shown, args.strike)

    def _with_plan(
        self, caller: Caller, approval: Approval, repeats: dict[str | None, ApprovalPlan]
    ) -> Approval:
        """A long plan's calls are given once, or a fan-out's page would grow with its square."""
        plan = repeats.get(approval.plan_id)
        if not plan and (forecast := forecast_of(self.store, caller.project, approval)):
            plan = _plan_for(caller, approval, forecast)
            is_long = len(plan.to_text()) > _MAX_REPEATED_PLAN_CHARS
            repeats[plan.plan_id] = plan.replace(calls=[], groups=[]) if is_long else plan
        return _shown_to(caller, approval).replace(plan=plan)

    def _decide(
        self, caller: Caller, chosen: list[Approval], args: Deciding, grant: PlanGrant | None = None
    ) -> list[Approval]:
        """If the caller may not decide one of them, none is decided."""
        decider = _decider(caller)
        for each in chosen:
            each.check(decider, args.decision)
        decided = (
            self.approvals.decide(
                caller.project,
                each.approval_id,
                args.decision,
                decider,
                args.consent,
                args.reason,
                grant,
            )
            for each in chosen
        )
        return [_shown_to(caller, each) for each in decided]

    def _require(self, caller: Caller, approval_id: str) -> Approval:
        approval = self.approvals.get(caller.project, approval_id)
        if approval is None or not _may_see(caller, approval):
            raise ItxError("NOT_FOUND", f"There is no approval {approval_id[:100]}.")
        return approval

    def _pending_in(self, caller: Caller, execution_id: str) -> list[Approval]:
        held = self.approvals.of_execution(caller.project, execution_id[:100])
        seen = [each for each in held if _may_see(caller, each)]
        if not seen:
            caller.execution(execution_id)
        return [each for each in seen if each.status == "pending"]


def _decider(caller: Caller) -> Decider:
    person = caller.principal.person if caller.principal else None
    is_plain_token = caller.is_operator and person is None
    return Decider(caller.actor, person, caller.is_operator, is_plain_token)


def _may_see(caller: Caller, approval: Approval) -> bool:
    """Whoever has a say in a call sees it, even if they may not read the thread that made it."""
    return approval.allows(_decider(caller), "stop") or caller.sees_context(approval.thread)


def _plan_for(caller: Caller, approval: Approval, forecast: Forecast) -> ApprovalPlan:
    """Whoever may not read the thread sees only the calls in which they have a say."""
    decider, sees_all = _decider(caller), caller.sees_context(approval.thread)
    return forecast.shown(
        may_read=lambda call: sees_all or call.allows(decider, "stop"),
        may_approve=lambda call: call.allows(decider, "approve"),
    )


def _shown_to(caller: Caller, approval: Approval) -> Approval:
    decider = _decider(caller)
    acts = [act for act in get_args(Act) if approval.allows(decider, act)]
    if "approve" in acts and approval.with_approval_of(decider) is approval:
        acts.remove("approve")
    return approval.replace(you_may=acts if approval.status == "pending" else [])
