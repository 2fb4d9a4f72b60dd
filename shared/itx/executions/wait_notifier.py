"""The worker that wakes the scripts for which a stream now has an event."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

from itx.executions.executions import Executions
from itx.executions.stream_waits import Waiter
from itx.platform.backend import Backend
from itx.platform.store import retry_on_conflict
from itx.platform.table import ConditionFailed, Delete
from itx.streams.heads import Head, Watch
from itx.streams.streams import Streams, WriteConflict
from itx.streams.wakes import Wake, WorkDeadline, send_wake
from itx.streams.watches import Watched

_SECONDS_A_WAITER = 10


@dataclass(frozen=True)
class WaitNotifier:
    backend: Backend
    streams: Streams
    executions: Executions

    def work(self, wake: Wake, deadline: WorkDeadline) -> None:
        watched = Watched.woken_by(wake)
        seen = self.streams.head(watched.stream)
        if seen is None or seen.value.deleted or seen.value.incarnation != watched.incarnation:
            if self._tell(watched, lambda _: True, deadline):
                self.backend.store.write(*watched.clear_timer())
        elif watch := seen.value.watch:
            latest: dict[str | None, int] = {None: seen.value.offset}
            latest |= {it.type: it.offset for it in self.streams.events(seen.value, watch.told)}
            if self._tell(watched, lambda it: latest.get(it.type, 0) > it.after, deadline):
                self._note_told(watched, seen.value)

    def _tell(
        self, watched: Watched, is_due: Callable[[Waiter], bool], deadline: WorkDeadline
    ) -> bool:
        """Each waiter has writes of its own, so any number fit. False if time ran out."""
        store = self.backend.store
        for row in store.query(watched.partition, Waiter):
            if not is_due(row.value):
                continue
            self.executions.signal(row.value.project, row.value.execution_id)
            with suppress(ConditionFailed):  # It has looked since, and waits for a later event.
                store.write(Delete(row.key, row.tag))
            if not deadline.may_start(self.backend.clock, _SECONDS_A_WAITER):
                send_wake(self.backend, watched.wake)
                return False
        return True

    def _note_told(self, watched: Watched, seen: Head) -> None:
        """The timer stays if more has been appended meanwhile."""
        waits = self.executions.stream_waits
        if waits.drop_idle_watch(watched):
            return
        for _ in retry_on_conflict(f"the stream {watched.stream.path}"):
            old = waits.watched_head(watched)
            if old is None:
                return
            timer = watched.clear_timer() if old.value.offset == seen.offset else []
            head = old.value.replace(watch=Watch(told=seen.offset))
            with suppress(WriteConflict):
                self.streams.commit(watched.stream, old, head, actions=timer)
                return
