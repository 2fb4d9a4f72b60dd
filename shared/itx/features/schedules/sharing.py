"""Which schedules the threads of one channel share.

A schedule is stored in the context where it runs. Its channel is not stored, but derived from its
agent's name, which no script can choose.
"""

from collections.abc import Iterator
from dataclasses import dataclass

from itx.contexts.scope import Scope
from itx.features.schedules.records import Schedule, ScheduleSpec, channel_of_thread, schedule_key
from itx.features.schedules.schedules import Schedules
from itx.platform.errors import ItxError
from itx.triggers.trigger import ReportChannel


@dataclass(frozen=True)
class Visible:
    """The schedules that one context sees: its own, and a thread's also those of its channel."""

    schedules: Schedules
    chat: ReportChannel | None
    scope: Scope

    def all(self) -> Iterator[Schedule]:
        scope, channel = self.scope, self._channel
        for stored in self.schedules.of_project(
            scope.project, None if channel else scope.context.id
        ):
            if self.is_own(stored.value) or self._channel_of(stored.value) == channel:
                yield stored.value

    def find(self, key: str, agent: str | None = None, *, finished: bool = True) -> Schedule | None:
        """The schedule with this key, preferring the context's own.

        Without `finished`, other threads' finished one-offs are skipped.
        """
        own = self.schedules.get(schedule_key(self.scope.project, self.scope.context.id, key))
        own_one = own.value if own and agent in (None, own.value.agent) else None
        if self._channel is None or (own_one and not own_one.is_disposable):
            return own_one
        named = [it for it in self.all() if it.spec.key == key and agent in (None, it.agent)]
        live = [each for each in named if not each.is_disposable]
        found = live or ([own_one] if own_one else named if finished else [])
        if len(found) > 1:
            raise ItxError(
                "CONFLICT",
                f"This channel has {len(found)} schedules with the key {key}. `list` gives each "
                "one's agent: cancel those that are not wanted with { key, agent }.",
            )
        return next(iter(found), None)

    def replaced_by(self, spec: ScheduleSpec) -> Schedule | None:
        """The schedule that `set` would change. Another thread's unrelated one-off is skipped."""
        text = (spec.code, spec.message)
        if self._channel is None or text == (None, None):
            return self.find(spec.key, finished=False)
        named = [each for each in self.all() if each.spec.key == spec.key]
        own = next(filter(self.is_own, named), None)

        def is_unrelated(other: Schedule) -> bool:
            is_one_off = other.spec.at is not None and not self.is_read_only(other)
            return is_one_off and (own is not None or text != (other.spec.code, other.spec.message))

        if all(self.is_own(each) or is_unrelated(each) for each in named):
            return own
        return self.find(spec.key, finished=False)

    def require(self, key: str, agent: str | None = None) -> Schedule:
        if schedule := self.find(key, agent):
            return schedule
        raise ItxError(
            "NOT_FOUND", f"There is no schedule {key} here. ctx.schedules.list() gives the keys."
        )

    def is_own(self, schedule: Schedule) -> bool:
        return schedule.context == self.scope.context.id

    def is_read_only(self, schedule: Schedule) -> bool:
        """Only an operator can give a schedule a channel to report in."""
        return schedule.spec.managed or bool(schedule.spec.channel and not self.is_own(schedule))

    @property
    def _channel(self) -> str | None:
        context = self.scope.context
        return channel_of_thread(self.chat, context.agent, context.ancestors)

    def _channel_of(self, schedule: Schedule) -> str | None:
        return schedule.spec.channel or channel_of_thread(
            self.chat, schedule.agent, schedule.ancestors
        )
