"""The worker that gives the approvals of a parked script their plan.

It has a wake-up of its own, so that neither the approval's card nor its decision waits for it.
"""

import logging
from collections.abc import Callable
from dataclasses import dataclass

from itx.approvals.approvals import Approval, Approvals
from itx.approvals.drafting import Drafter
from itx.approvals.forecasts import Forecast, forecast_key
from itx.approvals.judging import Guard
from itx.approvals.plan_matching import PlanMatcher
from itx.approvals.rules import read_rules
from itx.contexts.registry import Registry
from itx.contexts.scope import Scope
from itx.executions.executions import Executions
from itx.executions.journal import journal_length, read_journal
from itx.executions.records import Execution, Script
from itx.platform.backend import Backend
from itx.platform.ids import digest
from itx.platform.store import put, retry_on_conflict
from itx.platform.table import Action, Check, ConditionFailed, Expect, Key
from itx.runner.call_planner import CallPlanner
from itx.runner.forecast_comparison import compared
from itx.runner.forecast_run import VARIANTS, ForecastRun, Setting
from itx.runner.opening import Opening
from itx.sandbox.pool import SandboxPool
from itx.streams.timers import move_timer
from itx.streams.wakes import GRACE_SECONDS, Wake, WorkDeadline

logger = logging.getLogger(__name__)

WAKE_KIND = "forecast"
_GIVE_UP_SECONDS = 900
"""A forecast that keeps killing its worker is not tried for longer than this."""


@dataclass(frozen=True)
class ForecastRequest:
    """The wake-up carries every field, so the timer can be removed even without the execution."""

    project: str
    execution_id: str
    attempt: int
    at: int

    @classmethod
    def of(cls, wake: Wake) -> "ForecastRequest":
        execution_id, attempt, at = wake.target.split("@")
        return cls(wake.project, execution_id, int(attempt), int(at))

    @property
    def wake(self) -> Wake:
        target = f"{self.execution_id}@{self.attempt}@{self.at}"
        return Wake(kind=WAKE_KIND, project=self.project, target=target)

    def added(self) -> list[Action]:
        return move_timer(self._owner, self.wake, None, self.at + GRACE_SECONDS, woken=True)

    def removed(self) -> list[Action]:
        return move_timer(self._owner, self.wake, self.at + GRACE_SECONDS, None)

    @property
    def _owner(self) -> str:
        return f"forecast#{self.project}#{self.execution_id}#{self.attempt}"


@dataclass(frozen=True)
class DryParts:
    """What a forecast sees of the kernel. None of it can write, send or open a secret."""

    backend: Backend
    registry: Registry
    guard: Guard
    apply_settings: Callable[[Scope], Scope]


@dataclass(frozen=True)
class Forecaster:
    backend: Backend
    executions: Executions
    approvals: Approvals
    sandboxes: SandboxPool
    dry_parts: Callable[[], DryParts]

    def work(self, wake: Wake, deadline: WorkDeadline) -> None:
        request = ForecastRequest.of(wake)
        stored = self.executions.get(request.project, request.execution_id)
        asked = self.approvals.of_execution(request.project, request.execution_id)
        unplanned = [each for each in asked if each.status == "pending" and each.awaits_plan]
        if stored and unplanned:
            if not deadline.allows_slow_work():
                return  # The timer brings a worker back.
            is_stale = self.backend.clock.now() > request.at + _GIVE_UP_SECONDS
            forecast = None if is_stale else self._stored_forecast(stored.value, asked)
            self._attach(request.project, unplanned, forecast)
        self.backend.store.write(*request.removed())

    def _attach(self, project: str, approvals: list[Approval], forecast: Forecast | None) -> None:
        listed = {each.approval.approval_id for each in forecast.calls} if forecast else set()
        for each in approvals:
            plan_id = forecast.plan_id if forecast and each.approval_id in listed else None
            is_shown = bool(forecast and forecast.is_shown_with(each))
            self.approvals.attach_plan(project, each.approval_id, plan_id, is_shown=is_shown)

    def _stored_forecast(self, execution: Execution, asked: list[Approval]) -> Forecast | None:
        """The plan's id comes from the journal's length, so a second worker finds the same plan."""
        store = self.backend.store
        position = str(journal_length(store, execution))
        plan_id = f"pln_{digest(execution.round_id, position)}"
        key = forecast_key(execution.project, execution.id, plan_id)
        if found := store.read(key, Forecast):
            return found
        try:
            forecast = self._forecast(plan_id, execution, asked)
        except Exception:
            logger.warning("The forecast of %s failed", execution.id, exc_info=True)
            return None
        self._keep(execution, key, forecast)
        return store.read(key, Forecast)

    def _keep(self, execution: Execution, key: Key, forecast: Forecast) -> None:
        """Store the forecast only while the execution exists, or nothing would ever delete it."""
        for _ in retry_on_conflict(f"the execution {execution.id}"):
            stored = self.executions.get(execution.project, execution.id)
            if stored is None:
                return
            try:
                self.backend.store.write(
                    put(key, forecast, Expect.ABSENT), Check(stored.key, stored.tag)
                )
                return
            except ConditionFailed as failure:
                if key in failure.keys:
                    return

    def _forecast(self, plan_id: str, execution: Execution, asked: list[Approval]) -> Forecast:
        dry = self.dry_parts()
        store = dry.backend.store
        script = store.read(execution.script_key, Script)
        assert script is not None, "only a deletion removes the script"
        scope = dry.apply_settings(dry.registry.scope(execution.project, execution.context))
        history = read_journal(store, execution)
        matcher = PlanMatcher(store, dry.backend.clock, execution)
        setting = Setting(
            CallPlanner(dry.registry, store, execution, is_dry=True),
            dry.guard,
            Drafter(dry.backend, dry.guard.panels, execution),
            read_rules(store, execution.project),
            self.sandboxes.of(execution.project),
            Opening.of(execution, script, scope),
            {each.approval_id: each for each in asked},
            matcher.struck_ids(),
        )
        first, second = (ForecastRun(setting, history.copy(), each) for each in VARIANTS)
        first.carry_on()
        second.carry_on()
        entries = history.latest.values()
        return compared(
            plan_id, first, second, setting.asked, lambda path: matcher.tally(path, entries)
        )
