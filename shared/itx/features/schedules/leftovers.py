"""The runs that were still open when their schedules were deleted.

A new schedule with the same key waits for such a run, as the deleted one would have.
"""

from dataclasses import dataclass

from itx.features.schedules.records import Schedule, Start, channel_of_thread
from itx.features.schedules.run_outcomes import RunOutcomes
from itx.platform.backend import Backend
from itx.platform.records import Record
from itx.platform.store import put
from itx.platform.table import Action, Key, Put
from itx.triggers.records import Run
from itx.triggers.trigger import ReportChannel

_KEPT_SECONDS = 366 * 24 * 3600


class Leftover(Record):
    starting: Start | None = None
    last_run: Run | None = None
    only_in: str | None = None
    """The context of a one-off, which has nothing to do with other threads' uses of its key."""


@dataclass(frozen=True)
class Leftovers:
    backend: Backend
    outcomes: RunOutcomes
    chat: ReportChannel | None

    def left_by(self, deleted: Schedule) -> list[Action]:
        """The write that remembers a deleted schedule's run, if one is starting or open."""
        run = deleted.last_run
        if not (deleted.starting or (run and self.outcomes.is_open(deleted.project, run))):
            return []
        return [self._row(deleted, deleted.starting, run)]

    def record(self, deleted: Schedule, run: Run) -> None:
        """Remember a run whose schedule was deleted while the run was starting."""
        self.backend.store.write(self._row(deleted, None, run))

    def before(self, schedule: Schedule) -> Leftover:
        """Once a schedule has had a run of its own, the leftover is known to have ended."""
        if schedule.last_run:
            return Leftover()
        left = self.backend.store.read(self._key(schedule), Leftover)
        return left if left and left.only_in in (None, schedule.context) else Leftover()

    def _row(self, deleted: Schedule, starting: Start | None, run: Run | None) -> Put:
        only_in = None if deleted.spec.at is None else deleted.context
        left = Leftover(starting=starting, last_run=run, only_in=only_in)
        return put(self._key(deleted), left, expires_at=self.backend.clock.now() + _KEPT_SECONDS)

    def _key(self, schedule: Schedule) -> Key:
        """The threads of a channel share their keys, so another thread may reuse this one."""
        owner = channel_of_thread(self.chat, schedule.agent, schedule.ancestors) or schedule.context
        return Key(f"leftover-runs#{schedule.project}", f"{owner}#{schedule.spec.key}")
