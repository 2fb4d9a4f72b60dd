"""A forecast as it is stored: the calls of a plan, and what each of them waited for."""

from collections import Counter
from collections.abc import Callable, Collection

from itx.approvals.approvals import Approval
from itx.approvals.deciders import Decider
from itx.approvals.plan_grants import PlanGrant, grants_key, read_grants
from itx.approvals.plans import ApprovalPlan, PlanCall, PlanGroup
from itx.contexts.calls import execution_partition
from itx.platform.errors import ItxError
from itx.platform.records import Record
from itx.platform.store import Store
from itx.platform.table import Delete, Key

MAX_PLANNED_CALLS = 500
_MOST_PRUNED_AT_ONCE = 50

Moment = tuple[int, int]
"""How many calls had settled, in each of the two runs."""


class ForecastCall(Record):
    number: int
    call_id: str
    approval: Approval
    """The approval that it would ask for, or has."""
    terms: str
    """A digest of whatever else must stay the same, such as the rule that holds it."""
    certain: bool
    is_waiting: bool = False
    began: Moment = (0, 0)
    after_uncertain: dict[str, int] = {}
    """How many calls of each path it waited for whose arguments are not known."""


class Tally(Record):
    succeeded: int = 0
    failed: int = 0


class Forecast(Record):
    """It never changes, so whoever names its id has been shown these very calls."""

    plan_id: str
    calls: list[ForecastCall]
    gaps: list[str] = []
    settled: dict[str, Moment] = {}
    """When each certain call settled that is held or writes, by its id."""
    tallies: dict[str, Tally] = {}
    """How the calls of each path in any `after_uncertain` had gone before the forecast."""

    def awaited_by(self, call: ForecastCall) -> list[str]:
        """A call waited for those that had settled before it began in both runs."""
        first, second = call.began
        return [id for id, (a, b) in self.settled.items() if a < first and b < second]

    def is_shown_with(self, approval: Approval) -> bool:
        """Calls that are held together share a plan, which only the card of the last one shows."""
        waiting = (each.approval for each in reversed(self.calls) if each.is_waiting)
        last = next((each.approval_id for each in waiting if each.awaits_plan), None)
        return len(self.calls) > 1 and last == approval.approval_id

    def shown(
        self, may_read: Callable[[Approval], bool], may_approve: Callable[[Approval], bool]
    ) -> ApprovalPlan:
        calls = [each for each in self.calls if may_read(each.approval)]
        followers = Counter(id for each in calls for id in self.awaited_by(each))
        groups: dict[str, PlanGroup] = {}
        for call in calls:
            group = _group_of(call, may_approve(call.approval))
            groups.setdefault(group.to_text(), group).numbers.append(call.number)
        return ApprovalPlan(
            plan_id=self.plan_id,
            complete=not self.gaps,
            gaps=self.gaps,
            calls=[_shown(each, followers[each.call_id]) for each in calls],
            groups=[*groups.values()],
            hidden=len(self.calls) - len(calls),
        )

    def grant(
        self, approval: Approval, decider: Decider, shown: ApprovalPlan, struck: Collection[int]
    ) -> PlanGrant:
        """What someone grants by approving the plan as they were shown it, less some calls."""
        offered = set(shown.granted)
        for number in struck:
            if number not in offered:
                raise ItxError(
                    "BAD_REQUEST",
                    f"Call {number} cannot be struck out: it is not among the plan's certain "
                    "calls that you may approve.",
                )
            call = self.calls[number - 1].approval
            if call.approval_id == approval.approval_id:
                message = f"Call {number} is the one being approved. To refuse it, deny it."
                raise ItxError("BAD_REQUEST", message)
            call.check(decider, "deny")
        return PlanGrant(
            plan_id=self.plan_id,
            decider=decider,
            calls=sorted(offered.difference(struck)),
            struck=sorted({*struck}),
            until=approval.expires_at,
        )


def forecast_key(project: str, execution_id: str, plan_id: str) -> Key:
    return Key(execution_partition(project, execution_id), f"forecast#{plan_id}")


def forecast_of(store: Store, project: str, approval: Approval) -> Forecast | None:
    if approval.plan_id is None:
        return None
    return store.read(forecast_key(project, approval.execution_id, approval.plan_id), Forecast)


def stale_plans(store: Store, project: str, execution_id: str) -> list[Delete]:
    """The rows to delete when a script starts afresh, since the next round's calls have other ids.

    The plans that were approved in the ending round stay for one more, so that their cards can
    still list what was approved.
    """
    grants = read_grants(store, project, execution_id)
    kept = {forecast_key(project, execution_id, each.plan_id) for each in grants}
    partition, prefix = forecast_key(project, execution_id, "")
    rows = store.table.query(partition, prefix=prefix, limit=_MOST_PRUNED_AT_ONCE)
    stale = [row.key for row in rows if row.key not in kept]
    return [Delete(key) for key in (grants_key(project, execution_id), *stale)]


def _shown(call: ForecastCall, followers: int) -> PlanCall:
    approval = call.approval
    return PlanCall(
        number=call.number,
        path=approval.path,
        args=approval.args,
        certain=call.certain,
        followers=followers,
        approval_id=approval.approval_id if call.is_waiting else None,
    )


def _group_of(call: ForecastCall, is_yours: bool) -> PlanGroup:
    approval = call.approval
    return PlanGroup(
        path=approval.path,
        certain=call.certain,
        method=approval.method,
        host=approval.host,
        credentials=approval.credentials,
        pinned=approval.pinned,
        reasons=approval.reasons,
        is_yours=is_yours,
        needs_others=approval.quorum > 1 or (approval.needs_approver and bool(approval.lenders)),
    )
