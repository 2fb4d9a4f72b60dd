"""What a turn's slow scripts are doing, shown as one card in its channel. It is best effort.

A row holds the card from the moment a worker means to post it until it has shown the turn's end.
"""

import logging
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor, wait

from itx.agents.agent_lease import NO_TIME, NextLook
from itx.agents.channel import Progress, ScriptProgress, TryLater
from itx.agents.state import AgentState, OpenExecution
from itx.agents.thread import Thread
from itx.executions.executions import Executions
from itx.executions.journal import JournalEntry, latest_calls
from itx.executions.pausing import read_pause
from itx.executions.records import Execution, Script
from itx.platform.backend import Backend
from itx.platform.clock import epoch_seconds
from itx.platform.errors import ItxError
from itx.platform.ids import new_id
from itx.platform.store import Stored, put, unchanged
from itx.platform.table import ConditionFailed, Delete, Key
from itx.platform.taint import Taint

logger = logging.getLogger(__name__)

ShowProgress = Callable[[Progress], str]

_SLOW_SECONDS = 5
_LONGEST_PAUSE_SECONDS = 45
_POSTING_SECONDS = 10
"""Another worker's post may be on its way for this long."""
_GIVE_UP_SECONDS = 24 * 3600
_FLUSH_SECONDS = 2
_SHOWN_SCRIPTS = 20
_SHOWN_CALLS = 3
_ENDED = ("done", "failed", "stopped")


class ProgressCard:
    def __init__(
        self,
        backend: Backend,
        thread: Thread,
        executions: Executions,
        shower: Callable[[], ShowProgress | None],
    ) -> None:
        self._backend, self._store = backend, backend.store
        self._thread = thread
        self._executions = executions
        self._shower = shower
        self._key = _card_key(thread)
        self._sender = ThreadPoolExecutor(1, thread_name_prefix="progress")
        self._last: Future[NextLook] | None = None
        self._basis: object = None

    def update(self) -> None:
        """Look again, beside the worker, if the scripts have changed or the time has come."""
        state, last = self._thread.state, self._last
        if state.route is None:
            return
        ids = [each.id for each in _scripts_of(state)]
        if state.model_is_busy and not ids:
            return
        basis = (ids, len(state.executions), len(state.outbox) if ids else 0)
        is_due = last and last.done() and last.result() <= self._backend.clock.now()
        if (basis != self._basis or is_due) and (show := self._shower()):
            self._basis = basis
            self._last = self._sender.submit(self._look, state, show)

    def next_look(self) -> NextLook:
        """When a worker should come back. Lambda would freeze a look, so it is given a moment."""
        if self._last is None:
            return NO_TIME
        if wait([self._last], _FLUSH_SECONDS).done:
            return self._last.result()
        return self._backend.clock.now() + _SLOW_SECONDS

    def close(self) -> None:
        self._sender.shutdown(wait=False, cancel_futures=True)

    def _look(self, state: AgentState, show: ShowProgress) -> NextLook:
        try:
            return self._bring_up_to_date(state, show)
        except ConditionFailed:  # Another worker is looking too.
            return self._backend.clock.now() + _SLOW_SECONDS
        except TryLater as delay:
            return self._backend.clock.now() + max(delay.seconds, _POSTING_SECONDS)
        except Exception:
            logger.info("Could not show the progress of %s", self._thread.name, exc_info=True)
            return NO_TIME

    def _bring_up_to_date(self, state: AgentState, show: ShowProgress) -> NextLook:
        now, stored = self._backend.clock.now(), self._store.get(self._key, Progress)
        earlier = {each.execution_id: each for each in stored.value.scripts} if stored else {}
        ids = list(dict.fromkeys([*earlier, *(each.id for each in _scripts_of(state))]))
        ids = ids[-_SHOWN_SCRIPTS:]
        wanted = [id for id in ids if id not in earlier or earlier[id].status not in _ENDED]
        records = self._executions.get_many(self._thread.project, wanted) if wanted else []
        seen = [_Seen(self._backend, self._executions, each.value, now) for each in records]
        next_look = min((each.next_look(has_card=bool(stored)) for each in seen), default=NO_TIME)
        if next_look != NO_TIME and read_pause(self._store, self._thread.project).paused:
            next_look = NO_TIME
        if stored is None and not any(each.is_slow for each in seen):
            return next_look
        scripts = earlier | {each.execution.id: each.progress() for each in seen}
        old = stored.value if stored else Progress(id=new_id("card"), posted_at=now)
        taints: list[Taint | None] = [old.taint, *(each.execution.taint for each in seen)]
        new = old.replace(
            scripts=[scripts[id] for id in ids if id in scripts],
            is_over=not state.model_is_busy,
            taint=next(filter(None, taints), None),
        )
        if stored and not old.handle and now < old.posted_at + _POSTING_SECONDS:
            return old.posted_at + _POSTING_SECONDS
        if new != old or not old.handle:
            self._show(stored, new, show)
        return next_look

    def _show(self, stored: Stored[Progress] | None, new: Progress, show: ShowProgress) -> None:
        now, when = self._backend.clock.now(), unchanged(stored)
        if not new.handle:
            new = new.replace(posted_at=now, in_doubt=stored is not None)
            claim = put(self._key, new, when)
            self._store.write(claim)
            when = claim.tag
        try:
            new = new.replace(handle=show(new))
        except TryLater:
            last_input = self._thread.state.last_input_at
            if last_input and now < epoch_seconds(last_input) + _GIVE_UP_SECONDS:
                raise
        except ItxError as error:
            logger.info("The channel refused the card of %s: %s", self._thread.name, error.code)
        self._store.write(Delete(self._key, when) if new.is_over else put(self._key, new, when))


def final_card(backend: Backend, thread: Thread) -> Progress | None:
    """A deleted thread's card, if it had one open, with its unfinished scripts stopped."""
    card = backend.store.read(_card_key(thread), Progress)
    if card is None or card.handle is None:
        return None
    scripts = [
        each if each.status in _ENDED else each.replace(status="stopped", calls=[])
        for each in card.scripts
    ]
    return card.replace(scripts=scripts, is_over=True)


def _card_key(thread: Thread) -> Key:
    """The snapshot's partition is erased with the stream."""
    return Key(thread.cursor.stream.snapshot_key.partition, "progress")


def _scripts_of(state: AgentState) -> list[OpenExecution]:
    scripts = [*(each.execution for each in state.pending_results), *state.executions]
    return [each for each in scripts if not each.enqueued]


class _Seen:
    """One script, as it is at one moment."""

    def __init__(
        self, backend: Backend, executions: Executions, execution: Execution, now: float
    ) -> None:
        self.execution = execution
        self._store, self._executions, self._now = backend.store, executions, now
        is_under_way = execution.status in ("running", "waiting")
        self._calls = latest_calls(backend.store, execution) if is_under_way else []
        self._open = [each for each in self._calls if not each.outcome]
        self._held = [each for each in self._open if each.is_held or each.is_question]
        self._is_parked = execution.status == "waiting" and (execution.due_at or 0) > now
        # Time spent waiting for a person is not the script's slowness.
        releases = (each.at if each.is_question else each.released_at or 0 for each in self._calls)
        self._since = max([execution.started_at or epoch_seconds(execution.created_at), *releases])

    @property
    def is_slow(self) -> bool:
        is_at_work = self._is_parked or self.execution.status == "running"
        return is_at_work and not self._held and self._now >= self._since + _SLOW_SECONDS

    def next_look(self, *, has_card: bool) -> NextLook:
        """A script's end and a verdict wake the agent. Nothing else that a script does will."""
        if self.execution.status == "completed" or (self._is_parked and self._held):
            return NO_TIME
        age = self._now - self._since
        if age < _SLOW_SECONDS and not has_card:
            return self._since + _SLOW_SECONDS
        if self._is_parked:
            return (self.execution.due_at or 0) + _SLOW_SECONDS
        return self._now + min(max(age / 6, _SLOW_SECONDS), _LONGEST_PAUSE_SECONDS)

    def progress(self) -> ScriptProgress:
        execution = self.execution
        script = self._store.read(execution.script_key, Script)
        purpose = script.stated_purpose if script else None
        told = ScriptProgress(execution_id=execution.id, purpose=purpose, status="queued")
        if execution.status == "queued":
            return told
        if execution.status == "completed":
            done = self._executions.completion(execution)
            failure = "stopped" if execution.cancelled_by else "failed"
            return told.replace(status="done" if done and done.ok else failure)
        if self._held and not any(each.is_held for each in self._held):
            return told.replace(status="asking")
        if self._held:
            is_connecting = all(each.awaited for each in self._held)
            return told.replace(
                status="connecting" if is_connecting else "held", calls=_paths(self._held)
            )
        if self._is_parked and self._open and all(each.is_sleep for each in self._open):
            return told.replace(status="sleeping")
        return told.replace(status="running", calls=_paths(self._open or self._calls[-1:]))


def _paths(calls: list[JournalEntry]) -> list[str]:
    return list(dict.fromkeys(".".join(each.path)[:100] for each in calls))[:_SHOWN_CALLS]
