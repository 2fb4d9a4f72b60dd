"""The runs that were still open when their schedules were deleted.

A new schedule with the same key waits for such a run, as the deleted one would have.
"""

from dataclasses import dataclass

from itx.features.schedules.records import Schedule, Start, channel_of_thread
from itx.features.schedules.run_outcomes import RunOutcomes
from itx.platform.backend import Backend
from itx.platform.records import Record
from itx.platform.store import put
from itx.platform.table import Action, Key
from itx.triggers.records import Run
from itx.triggers.trigger import ReportChannel

_KEPT_SECONDS = 366 * 24 * 3600


class Leftover(Record):
    starting: Start | None = None
    last_run: Run | None = None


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
        left = Leftover(starting=deleted.starting, last_run=run)
        return [put(self._key(deleted), left, expires_at=self.backend.clock.now() + _KEPT_SECONDS)]

    def record(self, deleted: Schedule, run: Run) -> None:
        """Remember a run whose schedule was deleted while the run was starting."""
        expires_at = self.backend.clock.now() + _KEPT_SECONDS
        left = Leftover(last_run=run)
        self.backend.store.write(put(self._key(deleted), left, expires_at=expires_at))

    def before(self, schedule: Schedule) -> Leftover:
        """Once a schedule has had a run of its own, the leftover is known to have ended."""
        if schedule.last_run:
            return Leftover()
        return self.backend.store.read(self._key(schedule), Leftover) or Leftover()

    def _key(self, schedule: Schedule) -> Key:
        """The threads of a channel share their keys, so another thread may reuse this one."""
        owner = channel_of_thread(self.chat, schedule.agent, schedule.ancestors) or schedule.context
        return Key(f"leftover-runs#{schedule.project}", f"{owner}#{schedule.spec.key}")
