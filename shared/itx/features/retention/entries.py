"""What becomes of an old audit entry, and of the execution that it may stand for."""

from dataclasses import dataclass

from itx.agents.erasing import Eraser
from itx.executions.executions import Executions
from itx.executions.records import EXECUTION_RAN
from itx.features.retention.records import DAY, Retention
from itx.features.retention.rounds import OldRounds
from itx.platform.backend import Backend
from itx.platform.clock import epoch_seconds
from itx.platform.table import MAX_ACTIONS, Delete, Key, Put, Row
from itx.platform.term_index import batches
from itx.streams.audit import AuditEntry

_YOUNG_EXECUTION_SECONDS = 30 * DAY
"""How long the entry of an execution that is too young to delete waits for its next look."""
_AT_NEXT_PASS = 1


def put_off_partition(project: str) -> str:
    """The entries that a walk has passed and must come back to, sorted by when to come back."""
    return f"retention-put-off#{project}"


def put_off_sort(at: float) -> str:
    return f"{int(at):012d}"


@dataclass(frozen=True)
class OldEntries:
    backend: Backend
    executions: Executions
    eraser: Eraser

    def look_at(self, project: str, retention: Retention, row: Row) -> None:
        """An execution is found and listed by its audit entry, so the entry must outlast it."""
        store, now = self.backend.store, self.backend.clock.now()
        entry = store.decode(row, AuditEntry).value
        if entry.action == EXECUTION_RAN and (wait := self._remove(project, retention, entry)):
            sort = f"{put_off_sort(now + wait)}#{row.key.sort}"
            store.write(Put(Key(put_off_partition(project), sort), row.key.partition))
        elif retention.audit_days and epoch_seconds(entry.at) < now - retention.audit_days * DAY:
            # The entry goes last, so that a retry after a crash finds its rows in the indexes.
            keys = [*entry.index_keys(project), row.key]
            for batch in batches(iter(keys), MAX_ACTIONS):
                store.write(*map(Delete, batch))
            store.release(row)

    def look_again(self, project: str, retention: Retention, put_off: Row) -> None:
        (row,) = self.backend.table.get([Key(put_off.data, put_off.key.sort.partition("#")[2])])
        if row:
            self.look_at(project, retention, row)
        self.backend.store.write(Delete(put_off.key))

    def _remove(self, project: str, retention: Retention, entry: AuditEntry) -> float | None:
        """Delete its execution if that is due. Otherwise give the seconds until the next look."""
        stored = self.executions.get(project, entry.id)
        if stored is None:
            return None
        execution, now = stored.value, self.backend.clock.now()
        if not retention.days or epoch_seconds(entry.at) > now - retention.days * DAY:
            return _YOUNG_EXECUTION_SECONDS
        if not OldRounds(self.backend.store).remove(execution, now - retention.days * DAY):
            return _AT_NEXT_PASS
        if not self.eraser.is_finished(execution):
            return DAY
        if (left := self.eraser.ended_at(execution) + retention.days * DAY - now) > 0:
            return min(left + 1, DAY)
        self.eraser.delete(project, execution.id)
        return None
