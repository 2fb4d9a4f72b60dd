"""Requesting an execution, and what can be done to one from outside its runner."""

import secrets
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

from itx.contexts.calls import reply_key
from itx.contexts.scope import Scope
from itx.executions.events import ExecutionCompleted, ExecutionRequested, Writes
from itx.executions.journal import JournalEntry
from itx.executions.records import (
    Execution,
    Output,
    Script,
    cleanup_wake,
    lane_partition,
    open_partition,
    parked_at,
    record_key,
    transition,
)
from itx.executions.spans import record_round
from itx.executions.stream_waits import StreamWaits
from itx.platform.actors import AGENT
from itx.platform.backend import Backend
from itx.platform.clock import iso_time
from itx.platform.errors import ItxError
from itx.platform.outcomes import Outcome
from itx.platform.quota import Quota
from itx.platform.store import Stored, put, retry_on_conflict
from itx.platform.table import Action, ConditionFailed, Expect, Key, Row
from itx.platform.taint import Taint
from itx.platform.tracing import active_ref
from itx.sandbox.behaviour import CURRENT_VERSION
from itx.streams.announcements import Announcement, Listeners, listeners_key
from itx.streams.events import Draft
from itx.streams.streams import Streams
from itx.streams.wakes import GRACE_SECONDS, Wake, send_wake

_EARLIER_ROUNDS = "It had started afresh, and the writes of its earlier rounds are not listed."


@dataclass(frozen=True)
class Prepared:
    """A request for an execution: append `draft` with `actions`, then send `wake`."""

    draft: Draft
    actions: list[Action]
    wake: Wake


def in_lane_order(found: Sequence[Stored[Execution]]) -> list[Stored[Execution]]:
    return sorted(found, key=lambda each: (each.value.position, each.value.id))


class Executions:
    def __init__(self, backend: Backend, streams: Streams) -> None:
        self._streams = streams
        self._backend = backend
        self._store = backend.store
        self.stream_waits = StreamWaits(backend.store, streams)

    def prepare(
        self,
        scope: Scope,
        request: ExecutionRequested,
        cause: str,
        position: int = 0,
        settings_tag: str | None = None,
    ) -> Prepared:
        """The one way in which a script comes to run. `position` orders an agent's lane."""
        self.check_script(request.code)
        now = self._backend.clock.now()
        script = Script(code=request.code, vars=request.vars, purpose=request.purpose)
        execution = Execution(
            id=request.execution_id,
            project=scope.project,
            context=scope.context.id,
            agent=scope.agent,
            root_agent=scope.root_agent,
            position=position,
            actor=request.actor,
            person=request.person,
            turn=request.its_turn,
            cause=cause,
            created_at=iso_time(now),
            seed=secrets.token_hex(32),
            behaviour_version=CURRENT_VERSION,
            guarded=request.guarded,
            by_member=request.by_member,
            began_with=request.taint,
            taint=request.taint,
            indexed=True,
            settings_tag=settings_tag,
            parent_span=active_ref(),
            excerpt=script.excerpt,
            due_at=now + GRACE_SECONDS,
        )
        _, actions = transition(None, execution)
        actions += [put(execution.script_key, script), *execution.audit()]
        return Prepared(request.draft(execution.id), actions, execution.wake)

    def check_script(self, code: str) -> None:
        self._backend.limits.check_size("The script", code, "max_script_bytes")
        if not code.strip():
            raise ItxError("BAD_REQUEST", "The code is empty. Send `async (ctx) => { … }`.")

    def request(self, scope: Scope, request: ExecutionRequested, cause: str) -> None:
        """Run a script in a context that has no agent. A repeat of the same id does nothing."""
        prepared = self.prepare(scope, request, cause)
        try:
            Quota(self._backend, open_partition(scope.project)).admit_row(
                "The project", "open executions", "max_open_executions", "Wait for some to end."
            )
        except ItxError:
            if self.get(scope.project, request.execution_id) is None:
                raise
        stream = Execution.stream_of(scope.project, None, request.execution_id)
        with suppress(ConditionFailed):  # It has run, and has been deleted.
            self._streams.append(stream, [prepared.draft], prepared.actions)
            send_wake(self._backend, prepared.wake)

    def get(self, project: str, execution_id: str) -> Stored[Execution] | None:
        return next(iter(self.get_many(project, [execution_id])), None)

    def get_many(self, project: str, ids: Sequence[str]) -> list[Stored[Execution]]:
        return self.get_many_with(project, ids, [])[0] if ids else []

    def get_many_with(
        self, project: str, ids: Sequence[str], others: Sequence[Key]
    ) -> tuple[list[Stored[Execution]], list[Row | None]]:
        """Read executions, and some other rows in the same request."""
        keys = [record_key(project, each) for each in ids if len(each) <= 100]
        rows = self._store.rows([*keys, *others], {})
        found = (self._store.decode(row, Execution) for row in rows[: len(keys)] if row)
        return [each for each in found if not each.value.deleted], rows[len(keys) :]

    def is_open(self, project: str, execution_id: str) -> bool:
        stored = self.get(project, execution_id)
        return stored is not None and stored.value.status != "completed"

    def lane(
        self, project: str, agent: str, due_by: float | None = None
    ) -> list[Stored[Execution]]:
        """An agent's open executions, oldest first. `due_by` skips those parked until later."""
        return in_lane_order(self.get_many(project, self.lane_ids(project, agent, due_by)))

    def lane_ids(self, project: str, agent: str, due_by: float | None) -> list[str]:
        before = None if due_by is None else f"{parked_at(due_by)}$"
        # The parked are read first, so one that is claimed during the read is still seen.
        rows = self._store.table.query(
            lane_partition(project, agent), before=before, descending=True
        )
        return list(dict.fromkeys(row.key.sort.rpartition("#")[2] for row in rows))

    def completion(self, execution: Execution) -> ExecutionCompleted | None:
        stored = self._store.get(execution.outcome_key, ExecutionCompleted)
        return stored.value if stored else None

    def logs_so_far(self, execution: Execution) -> list[str]:
        """The logs as they were when the execution last parked."""
        stored = self._store.get(execution.output_key, Output) if execution.attempt else None
        return stored.value.logs if stored else []

    def taint(self, stored: Stored[Execution], taint: Taint) -> Stored[Execution]:
        """Taint an execution and its thread: ConditionFailed unless the record is `stored`."""
        tainted, actions = transition(stored, stored.value.replace(taint=taint))
        self._streams.mark(stored.value.stream, taint, actions)
        return tainted

    def signalled(
        self, stored: Stored[Execution], **changes: str
    ) -> tuple[Stored[Execution], list[Action]]:
        """The transition that makes an execution's waiting calls look again. It wakes nobody."""
        execution = stored.value.replace(signals=stored.value.signals + 1, **changes)
        if execution.status == "waiting":
            due_at = self._backend.clock.now() + GRACE_SECONDS
            execution = execution.replace(status="queued", due_at=due_at)
        return transition(stored, execution)

    def signal(self, project: str, execution_id: str) -> None:
        """Have an open execution's waiting calls look again."""
        for _ in retry_on_conflict(f"the execution {execution_id}"):
            stored = self.get(project, execution_id)
            if stored is None or stored.value.status == "completed":
                return
            with suppress(ConditionFailed):
                self._store.write(*self.signalled(stored)[1])
                send_wake(self._backend, stored.value.wake)
                return

    def reply(self, project: str, execution_id: str, call_id: str, outcome: Outcome) -> None:
        """Leave an outcome for a call that answered Pending. The first reply to a call stands."""
        key = reply_key(project, execution_id, call_id)
        for _ in retry_on_conflict(f"the execution {execution_id}"):
            stored = self.get(project, execution_id)
            if stored is None or stored.value.status == "completed":
                return
            try:
                self._store.write(put(key, outcome, when=Expect.ABSENT), *self.signalled(stored)[1])
            except ConditionFailed as failure:
                if key in failure.keys:
                    return
                continue
            send_wake(self._backend, stored.value.wake)
            return

    def leave_cleanup(self, project: str, execution_id: str, actions: Sequence[Action]) -> None:
        """Store something that is to be closed at an execution's end, with a timer of its own."""
        for _ in retry_on_conflict(f"the execution {execution_id}"):
            stored = self.get(project, execution_id)
            if stored is None or stored.value.status == "completed":
                raise ItxError("CANCELLED", "The script has ended.")
            _, marking = transition(stored, stored.value.replace(needs_cleanup=True))
            try:
                self._store.write(*marking, *actions)
                return
            except ConditionFailed as failure:
                if stored.key not in failure.keys:
                    raise

    def complete(
        self,
        stored: Stored[Execution],
        outcome: Outcome,
        logs: list[str],
        calls: Sequence[str],
        writes: Writes | None = None,
        unsettled: Sequence[JournalEntry] = (),
    ) -> None:
        """Record the outcome, once: ConditionFailed unless the record is still `stored`."""
        self.stream_waits.end_all(stored)
        execution = stored.value
        if writes and execution.round.number > 1:
            gaps = filter(None, [writes.incomplete, _EARLIER_ROUNDS])
            writes = writes.replace(incomplete=" ".join(gaps))
        now = self._backend.clock.now()
        completed = ExecutionCompleted(
            execution_id=execution.id,
            ok=outcome.error is None,
            result=outcome.value,
            error=outcome.error,
            logs=logs,
            duration_ms=round((now - (execution.started_at or now)) * 1000),
            writes=writes,
        )
        done = execution.replace(status="completed", due_at=None, lease=None)
        _, actions = transition(stored, done)
        actions += [
            put(execution.outcome_key, completed),
            *execution.audit(
                ok=completed.ok,
                outcome=done.ending(completed.ok),
                durationMs=completed.duration_ms,
                calls=calls,
            ),
        ]
        news = self._failure_to_announce(execution, outcome)
        actions += news.added() if news else []
        try:
            self._streams.append(execution.stream, [completed.draft()], actions)
        except ItxError as error:
            if error.code != "NOT_FOUND":
                raise
            self._store.write(*actions)  # Its thread is being deleted, and the record will follow.
        record_round(self._backend, execution, outcome, unsettled)
        if news:
            send_wake(self._backend, news.wake)
        if execution.needs_cleanup:
            send_wake(self._backend, cleanup_wake(execution.project, execution.id))

    def _failure_to_announce(self, execution: Execution, outcome: Outcome) -> Announcement | None:
        """An agent is told of its own script's failure and goes on, so that is no news."""
        if outcome.error is None or execution.cancelled_by or execution.actor.kind == AGENT:
            return None
        listeners = self._store.read(listeners_key(execution.project), Listeners)
        if listeners is None or "execution.failed" not in listeners.topics:
            return None
        data = {
            "executionId": execution.id,
            "agent": execution.agent,
            "actor": str(execution.actor),
            "error": outcome.error.to_json(),
        }
        now = self._backend.clock.now()
        return Announcement.of(
            execution.project, "execution.failed", now, data, execution.agent, execution.cause
        )
