"""`ctx.schedules`: scripts and messages for later, private to the context that sets them."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

from itx.capabilities.builtin import Builtin
from itx.contexts.arguments import Arguments
from itx.contexts.calls import Call, Effect
from itx.contexts.contexts import Context
from itx.contexts.methods import method
from itx.contexts.reach import WITHIN
from itx.features.schedules.procedures import ScheduleInfo
from itx.features.schedules.records import CAUSE_PREFIX, Schedule, ScheduleKey, ScheduleSpec, Task
from itx.features.schedules.run_outcomes import RunOutcomes
from itx.features.schedules.schedules import Schedules, author_of, check_unmanaged, shared_cause
from itx.features.schedules.worker import ScheduleWorker
from itx.platform.errors import ItxError
from itx.platform.ids import digest
from itx.platform.settings import Limits

if TYPE_CHECKING:
    from itx.sandbox.pool import SandboxPool


class Named(Arguments):
    shorthand = "key"
    key: ScheduleKey


@dataclass(eq=False)
class Scheduling(Builtin):
    name = "schedules"
    reach = WITHIN

    schedules: Schedules
    outcomes: RunOutcomes
    worker: ScheduleWorker
    limits: Limits
    sandboxes: "Callable[[], SandboxPool]"

    @method(Effect.KEYED, path="set")
    def set_schedule(self, call: Call, task: Task) -> ScheduleInfo:
        """Run code or send this agent a message: once, at an interval or by cron (a reminder, a
        recurring job). It replaces the schedule with the same key. A run is skipped while the one
        before is open, and the code's `vars.missed` then says how many were."""
        if task.message is not None and call.scope.is_narrowed_fork:
            raise ItxError(
                "FORBIDDEN",
                "A narrowed fork cannot message its wider agent. Schedule `code`, which runs in "
                "this context.",
            )
        if task.code:
            self._check_code(task.code)
        spec = ScheduleSpec(**dict(task))
        preset = self.worker.triggers.limiting_preset(call.scope)
        author = author_of(call).replace(limiting_preset=preset)
        call.once(lambda receipt: self.schedules.set(call.scope, spec, author, call, [receipt]))
        return self._shown(call, self._require(call, task.key))

    @method(Effect.KEYED)
    def cancel(self, call: Call, args: Named) -> None:
        """Remove a schedule, if it is there."""
        call.once(lambda receipt: self.schedules.cancel(call.scope, args.key, [receipt]))

    @method(Effect.READ, path="list")
    def list_schedules(self, call: Call) -> list[ScheduleInfo]:
        """This context's schedules, each with its next time and its last outcome."""
        found = self.schedules.of_project(call.project, call.scope.context.id)
        return [self._shown(call, each.value) for each in found]

    @method(Effect.KEYED)
    def run(self, call: Call, args: Named) -> ScheduleInfo:
        """Run a schedule now, as well as at its times. CONFLICT while its last run is open."""
        schedule = self._require(call, args.key)
        check_unmanaged(schedule)
        if call.cause.startswith(CAUSE_PREFIX):
            raise ItxError(
                "FORBIDDEN",
                "A scheduled run may not start another at once, which could go on for ever. "
                "Set one with `at`.",
            )
        # The caller chooses that it runs, so it must not do what the caller would be asked about.
        author = schedule.author.replace(
            guarded=schedule.author.guarded or call.guarded,
            taint=schedule.author.taint or call.taint,
        )
        run_id = f"exe_{digest(call.id)}"
        self.worker.run_now(schedule.replace(author=author), run_id, shared_cause(call))
        return self._shown(call, self._require(call, args.key))

    def forget(self, context: Context) -> None:
        self.schedules.forget(context)

    def resume(self, context: Context) -> None:
        self.schedules.resume(context)

    def _shown(self, call: Call, schedule: Schedule) -> ScheduleInfo:
        info = ScheduleInfo.of(schedule, self.outcomes)
        call.take_in(info.tainted or (info.last_run.tainted if info.last_run else None))
        return info

    def _check_code(self, code: str) -> None:
        """Check the code when it is set, while its author can still correct it."""
        self.limits.check_size("The script", code, "max_script_bytes")
        self.sandboxes().check_syntax(code)

    def _require(self, call: Call, key: str) -> Schedule:
        return self.schedules.require(call.project, call.scope.context.id, key)
