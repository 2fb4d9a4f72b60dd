"""Deleting the journals of an execution's old rounds, since a script may start afresh for ever."""

from dataclasses import dataclass

from itx.contexts.calls import answers_key, receipt_key, reply_key
from itx.executions.journal import Batch, latest_calls
from itx.executions.records import Execution, Round
from itx.executions.rounds import DeletedRounds, deleted_rounds_key, last_deleted_round
from itx.platform.store import Store, put
from itx.platform.table import MAX_ACTIONS, Delete, Row
from itx.platform.term_index import batches

_ROWS_A_STEP = 500


@dataclass(frozen=True)
class OldRounds:
    store: Store

    def remove(self, execution: Execution, before: float) -> bool:
        """Delete the rounds whose last call was before a time. Return False if some are left.

        A round is marked as deleted first, so nobody reads half of it. The next step begins with
        that round again, in case a part of it is left.
        """
        if execution.round.number == 1:
            return True
        deleted, room = last_deleted_round(self.store, execution), _ROWS_A_STEP
        for number in range(max(deleted, 1), execution.round.number):
            ended = execution.replace(round=Round(number=number))
            if number > deleted:
                if any(call.at >= before for call in latest_calls(self.store, ended, batches=1)):
                    return True
                self.store.write(put(deleted_rounds_key(execution), DeletedRounds(last=number)))
                room -= 1
            partition, prefix = ended.journal_start
            for row in list(self.store.table.query(partition, prefix=prefix, limit=room + 1)):
                self._remove_batch(execution, row)
                room -= 1
            if room < 0:
                return False
        return True

    def _remove_batch(self, execution: Execution, row: Row) -> None:
        """The row goes last. If its blob is missing, an earlier try has deleted all the rest."""
        if self.store.text_of(row.data) is not None:
            calls = {each.call_id for each in self.store.decode(row, Batch).value.entries}
            keys = (
                key_of(execution.project, execution.id, call_id)
                for call_id in calls
                for key_of in (answers_key, receipt_key, reply_key)
            )
            for batch in batches(keys, MAX_ACTIONS):
                for found in filter(None, self.store.table.get(batch)):
                    self.store.release(found)
                self.store.write(*map(Delete, batch))
        self.store.release(row)
        self.store.write(Delete(row.key))
