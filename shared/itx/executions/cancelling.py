"""Ending an execution before its script does."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass

from itx.executions.executions import Executions
from itx.executions.journal import read_journal
from itx.executions.records import Execution
from itx.executions.writes import RUNNER_LOST, writes_of
from itx.platform.actors import Actor
from itx.platform.backend import Backend
from itx.platform.errors import ItxError
from itx.platform.outcomes import Outcome
from itx.platform.room import making_room
from itx.platform.store import retry_on_conflict
from itx.platform.table import ConditionFailed


def cancelled(execution: Execution) -> Outcome:
    message = (
        f"The execution was cancelled by {execution.cancelled_by}. "
        "Calls that it had already sent may still take effect."
    )
    return Outcome.failed(ItxError("CANCELLED", message))


@dataclass(frozen=True)
class Canceller:
    backend: Backend
    executions: Executions
    withdrawals: Sequence[Callable[[Execution], None]]
    """Each takes back one kind of thing that an execution has asked of people."""
    stop_delegates: Callable[[Execution], None]
    """Stops the agents that work for a cancelled execution. It may be called again."""

    @making_room()
    def cancel(self, project: str, execution_id: str, actor: Actor, *, force: bool = False) -> None:
        """Mark an execution as cancelled, after which its journal takes nothing more.

        A runner that holds it sees the mark within a poll, and completes it with its output so
        far. Any other is completed here, since its lane may be busy; `force` does so in any case.
        """
        self._end(project, execution_id, actor, force)
        # This comes last, or the script could catch their failure and go on.
        if (stored := self.executions.get(project, execution_id)) and stored.value.cancelled_by:
            self.stop_delegates(stored.value)

    def _end(self, project: str, execution_id: str, actor: Actor, force: bool) -> None:
        for _ in retry_on_conflict(f"the execution {execution_id}"):
            stored = self.executions.get(project, execution_id)
            with suppress(ConditionFailed):
                if stored and stored.value.status != "completed" and not stored.value.cancelled_by:
                    stored, actions = self.executions.signalled(stored, cancelled_by=actor)
                    self.backend.store.write(*actions)
                if stored is None or stored.value.status == "completed":
                    return
                execution = stored.value
                if force or not (execution.lease and execution.lease.is_live(self.backend)):
                    for withdraw in self.withdrawals:
                        withdraw(execution)
                    history = read_journal(self.backend.store, execution)
                    gap = RUNNER_LOST if execution.status == "running" else None
                    writes = writes_of(history.latest, gap)
                    logs = self.executions.logs_so_far(execution)
                    unsettled = [it for it in history.latest.values() if it.outcome is None]
                    self.executions.complete(
                        stored, cancelled(execution), logs, history.paths, writes, unsettled
                    )
                return
