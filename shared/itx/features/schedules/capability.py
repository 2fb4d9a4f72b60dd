"""`ctx.schedules`: scripts and messages for later, each run in the context that set it."""

from collections.abc import Callable, Sequence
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
from itx.features.schedules.sharing import Visible
from itx.features.schedules.worker import ScheduleWorker
from itx.platform.clock import Clock
from itx.platform.errors import ItxError
from itx.platform.ids import digest
from itx.platform.outcomes import Failure
from itx.platform.settings import Limits
from itx.platform.table import Action
from itx.streams.audit_details import what_changed

if TYPE_CHECKING:
    from itx.sandbox.pool import SandboxPool


class Named(Arguments):
    shorthand = "key"
    key: ScheduleKey
    agent: str | None = None
    """It tells apart two schedules of one channel that have the same key."""


class SeenSchedule(ScheduleInfo):
    read_only: bool


class NewTask(Task):
    overwrite: bool = False
    """Replace a different job that another thread of the channel has set under this key."""


@dataclass(eq=False)
class Scheduling(Builtin):
    name = "schedules"
    reach = WITHIN

    schedules: Schedules
    outcomes: RunOutcomes
    worker: ScheduleWorker
    limits: Limits
    clock: Clock
    sandboxes: "Callable[[], SandboxPool]"

    @method(Effect.KEYED, path="set")
    def set_schedule(self, call: Call, task: NewTask) -> SeenSchedule:
        """Run code or send this agent a message: once, at an interval or by cron (a reminder, a
        recurring job). It replaces the schedule with the same key; with no code or message it
        changes only the times. A channel's threads share keys, and new text for another thread's
        schedule needs `overwrite`. A run is skipped while the one before is open, and the code's
        `vars.missed` then says how many were."""
        if task.message is not None and call.scope.is_narrowed_fork:
            raise ItxError(
                "FORBIDDEN",
                "A narrowed fork cannot message its wider agent. Schedule `code`, which runs in "
                "this context.",
            )
        if task.code:
            self._check_code(task.code)
        audit = call.audit("schedules.put", task.key, self.clock.now(), what_changed(task, "key"))
        call.once(lambda receipt: self._set(call, task, [receipt, *audit]))
        return self._named(call, Named(key=task.key))

    @method(Effect.KEYED)
    def cancel(self, call: Call, args: Named) -> None:
        """Remove a schedule. NOT_FOUND if there is none."""
        self._change(call, args, lambda _: None, "schedules.delete")

    @method(Effect.KEYED)
    def pause(self, call: Call, args: Named) -> SeenSchedule:
        """Keep a schedule, but start no run until it is resumed."""
        self._change(
            call, args, lambda old: old.replace(paused=old.next_at is not None), "schedules.pause"
        )
        return self._named(call, args)

    @method(Effect.KEYED, path="resume")
    def resume_schedule(self, call: Call, args: Named) -> SeenSchedule:
        """Let a paused schedule run again, from its next time."""
        self._change(
            call,
            args,
            lambda old: self.schedules.unpaused(old, author_of(call)),
            "schedules.resume",
        )
        return self._named(call, args)

    @method(Effect.READ, path="list")
    def list_schedules(self, call: Call) -> list[SeenSchedule]:
        """This context's schedules and its channel's, each with its next time and last outcome."""
        visible = self._visible(call)
        return [self._shown(call, visible, each) for each in visible.all()]

    @method(Effect.KEYED)
    def run(self, call: Call, args: Named) -> SeenSchedule:
        """Run a schedule now, as well as at its times. CONFLICT while its last run is open."""
        visible = self._visible(call)
        schedule = _changeable(visible, visible.require(args.key, args.agent))
        if call.cause.startswith(CAUSE_PREFIX):
            raise ItxError(
                "FORBIDDEN",
                "A scheduled run may not start another at once, which could go on for ever. "
                "Set one with `at`.",
            )
        author, run_id = schedule.author.joined_by(author_of(call)), f"exe_{digest(call.id)}"
        self.worker.run_now(schedule.replace(author=author), run_id, shared_cause(call))
        return self._named(call, args)

    def forget(self, context: Context) -> None:
        self.schedules.forget(context)

    def resume(self, context: Context) -> None:
        self.schedules.resume(context)

    def _set(self, call: Call, task: NewTask, actions: Sequence[Action]) -> None:
        """New text runs in the context that gave it, so no thread gains another's authority."""
        spec, visible = ScheduleSpec(**task.model_dump(exclude={"overwrite"})), self._visible(call)
        old = visible.replaced_by(spec)
        preset = self.worker.triggers.limiting_preset(call.scope)
        author = author_of(call).replace(limiting_preset=preset)
        if old is None and spec.code is None and spec.message is None:
            raise ItxError(
                "BAD_REQUEST",
                f"There is no schedule {spec.key} whose times could be changed. To make one, give "
                "exactly one of code and message.",
            )
        if old is None:
            return self.schedules.set(call.scope, spec, author, call, actions)
        _changeable(visible, old)
        is_own, text = visible.is_own(old), (spec.code, spec.message)
        keeps_text = text == (None, None) or (
            not is_own and text == (old.spec.code, old.spec.message)
        )
        if keeps_text:
            times = {"at": spec.at, "every": spec.every, "cron": spec.cron}
            spec = old.spec.replace(**times, timezone=spec.timezone or old.spec.timezone)
            author = old.author.joined_by(author)
        if is_own:
            return self.schedules.set(call.scope, spec, author, call, actions)
        if not (keeps_text or task.overwrite):
            raise ItxError(
                "CONFLICT",
                f"Another thread of this channel has a different schedule with the key {spec.key}, "
                "which ctx.schedules.list() shows. For a new job, choose another key. To change "
                "only its times, leave out code and message. To replace it, add overwrite: true.",
            )
        its_thread = self.worker.agents.thread(old.project, old.agent or "")
        if keeps_text and not its_thread.state.archived:
            home = self.worker.registry.scope(old.project, old.context)
            return self.schedules.set(home, spec, author, call, actions)
        author = author.replace(limiting_preset=preset)
        spec = spec.replace(timezone=spec.timezone or old.spec.timezone)
        return self.schedules.take_over(old.key, spec, author, call, actions)

    def _change(
        self, call: Call, args: Named, change: Callable[[Schedule], Schedule | None], action: str
    ) -> None:
        def write(receipt: Action) -> None:
            visible = self._visible(call)
            schedule = _changeable(visible, visible.require(args.key, args.agent))
            audit = call.audit(action, args.key, self.clock.now())
            self.schedules.change(schedule.key, change, [receipt, *audit])

        call.once(write)

    def _visible(self, call: Call) -> Visible:
        return Visible(self.schedules, self.worker.triggers.channel, call.scope)

    def _named(self, call: Call, args: Named) -> SeenSchedule:
        visible = self._visible(call)
        return self._shown(call, visible, visible.require(args.key, args.agent))

    def _shown(self, call: Call, visible: Visible, schedule: Schedule) -> SeenSchedule:
        info = ScheduleInfo.of(schedule, self.outcomes)
        run = info.last_run
        was_moved = run and not schedule.spec.needs_agent and run.agent != schedule.agent
        if run and (was_moved or not visible.is_own(schedule)):
            # What a run read with another thread's authority stays in that thread.
            error = run.error and Failure(code=run.error.code, message="It ran in another thread.")
            run = run.replace(result=None, error=error, tainted=None)
        call.take_in(info.tainted or (run.tainted if run else None))
        fields = {**dict(info), "last_run": run}
        return SeenSchedule(**fields, read_only=visible.is_read_only(schedule))

    def _check_code(self, code: str) -> None:
        """Check the code when it is set, while its author can still correct it."""
        self.limits.check_size("The script", code, "max_script_bytes")
        self.sandboxes().check_syntax(code)


def _changeable(visible: Visible, schedule: Schedule) -> Schedule:
    check_unmanaged(schedule)
    if visible.is_read_only(schedule):
        raise ItxError(
            "FORBIDDEN",
            f"An operator set up the schedule {schedule.spec.key}, so only they can change it.",
        )
    return schedule
