"""Whether a held call is one that people have already decided in a plan.

A forecast can be wrong, or a script can lie to it. Neither gains anything, since a grant is for one
call id, and the real call is compared with the one that was shown.
"""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress

from itx.approvals.approvals import Approval
from itx.approvals.consent import Consent
from itx.approvals.deciders import Decider
from itx.approvals.forecasts import Forecast, ForecastCall, Tally, forecast_key
from itx.approvals.plan_grants import PlanGrant, read_grants
from itx.executions.journal import Journal, JournalEntry
from itx.executions.records import Execution
from itx.platform.clock import Clock, epoch_seconds
from itx.platform.errors import ItxError
from itx.platform.jsontext import Json, dump_json, parse_json
from itx.platform.store import Store

STRUCK_OUT = "It was struck out of the plan, whose other calls were not refused."
_MUST_MATCH = ("path", "revision", "pinned", "method", "host", "credentials")


class PlanMatcher:
    def __init__(self, store: Store, clock: Clock, execution: Execution) -> None:
        self._store, self._clock = store, clock
        self._project, self._execution_id = execution.project, execution.id
        self._forecasts: dict[str, Forecast | None] = {}
        self._successes: dict[str, bool] = {}

    def decided(
        self, call_id: str, approval: Approval, terms: Callable[[], str], journal: Journal
    ) -> Approval | None:
        """The approval with the verdict that plans give it, or None if it has to be asked for."""
        found = list(self._grants_of(call_id))
        for grant, _, call in found:
            if call.number in grant.struck:
                denied = approval.with_name_of(grant.decider).replace(reason=STRUCK_OUT)
                return denied.replace(status="denied", decided_by=grant.decider.actor)
        for grant, forecast, call in found:
            holds = (
                call.number in grant.calls
                and self._clock.now() < epoch_seconds(grant.until)
                and _is_as_shown(approval, call.approval)
                and terms() == call.terms
                and self._may_follow(forecast, call, journal)
            )
            if holds and approval.allows(grant.decider, "approve"):
                approval = approval.with_approval_of(grant.decider)
                if not (approval.awaits_lender or approval.awaits_approver):
                    return _approved(approval, grant.decider, grant.plan_id)
        return None

    def shares_a_plan_with_a_strike(self, call_id: str, journal: Journal) -> bool:
        """Whether the script has been refused a call that was struck out of this call's plan."""
        struck = (
            journal.latest(forecast.calls[number - 1].call_id)
            for grant, forecast, _ in self._grants_of(call_id)
            for number in grant.struck
        )
        return any(entry and entry.outcome for entry in struck)

    def struck_ids(self) -> set[str]:
        grants = read_grants(self._store, self._project, self._execution_id)
        planned = ((each, self._forecast(each.plan_id)) for each in grants if each.struck)
        return {
            forecast.calls[number - 1].call_id
            for grant, forecast in planned
            for number in grant.struck
            if forecast
        }

    def tally(self, path: str, entries: Iterable[JournalEntry]) -> Tally:
        """Count one path's outcomes. A successful read is left out, since `fetch` makes both."""
        settled = [each for each in entries if each.outcome and ".".join(each.path) == path]
        good = [each for each in settled if self._has_succeeded(each)]
        succeeded = sum(bool(each.writes or each.released) for each in good)
        return Tally(succeeded=succeeded, failed=len(settled) - len(good))

    def _grants_of(self, call_id: str) -> Iterator[tuple[PlanGrant, Forecast, ForecastCall]]:
        """The row is read for each call, so that a denial stops the very next."""
        for grant in read_grants(self._store, self._project, self._execution_id):
            if forecast := self._forecast(grant.plan_id):
                calls = (each for each in forecast.calls if each.call_id == call_id)
                yield from ((grant, forecast, each) for each in calls)

    def _forecast(self, plan_id: str) -> Forecast | None:
        if plan_id not in self._forecasts:
            key = forecast_key(self._project, self._execution_id, plan_id)
            self._forecasts[plan_id] = self._store.read(key, Forecast)
        return self._forecasts[plan_id]

    def _may_follow(self, forecast: Forecast, call: ForecastCall, journal: Journal) -> bool:
        """Whether all that it waited for in the forecast has succeeded in fact."""
        if not all(map(self._has_succeeded, map(journal.latest, forecast.awaited_by(call)))):
            return False
        # An uncertain call has no id to be known by, so those of its path are counted.
        entries = journal.snapshot().latest if call.after_uncertain else {}
        others = [entry for id, entry in entries.items() if id not in forecast.settled]
        for path, needed in call.after_uncertain.items():
            before, now = forecast.tallies[path], self.tally(path, others)
            if now.failed > before.failed or now.succeeded < before.succeeded + needed:
                return False
        return True

    def _has_succeeded(self, entry: JournalEntry | None) -> bool:
        if entry is None or entry.outcome is None or entry.outcome.error:
            return False
        if entry.call_id not in self._successes:
            self._successes[entry.call_id] = _looks_like_success(entry.outcome.value)
        return self._successes[entry.call_id]


def _looks_like_success(value: Json) -> bool:
    """The body is checked too, since many services report a failure in the body of a 200."""
    if not isinstance(value, dict):
        return True
    status, body = value.get("status"), value.get("body")
    if value.get("ok") is False or any(map(value.get, ("error", "errors", "isError"))):
        return False
    if not isinstance(status, int):
        return True
    if isinstance(body, str):
        with suppress(ItxError):
            body = parse_json(body)
    return status < 300 and _looks_like_success(body)


def _is_as_shown(real: Approval, shown: Approval) -> bool:
    """It may wait for fewer reasons, as when a person has confirmed their credential since."""
    return (
        all(getattr(real, field) == getattr(shown, field) for field in _MUST_MATCH)
        # In Python 1 equals True, so the arguments are compared as text.
        and dump_json(real.args, sort_keys=True) == dump_json(shown.args, sort_keys=True)
        and {each.code for each in real.reasons} <= {each.code for each in shown.reasons}
        and real.accounts <= shown.accounts
    )


def _approved(approval: Approval, decider: Decider, plan_id: str) -> Approval:
    consent = Consent(by_operator=False, plan_id=plan_id)
    return approval.replace(status="approved", decided_by=decider.actor, consent=consent)
