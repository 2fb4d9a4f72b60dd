"""The agent's worker: it folds the stream, decides on tasks, and does them until none is left."""

from contextlib import nullcontext, suppress
from dataclasses import dataclass

from itx.agents import decisions as d
from itx.agents import events as e
from itx.agents.agent_lease import AT_ONCE, NO_TIME, AgentLease, LeaseLost, NextLook
from itx.agents.agents import Agents
from itx.agents.budgets import Budgets
from itx.agents.channel_jobs import (
    ChannelJobs,
    Channels,
    clear_up_channel,
    progress_shower,
)
from itx.agents.lifecycle import Lifecycle
from itx.agents.model_requests import REQUEST_SECONDS, ModelRequests
from itx.agents.progress import ProgressCard
from itx.agents.prompt_sources import PromptSources
from itx.agents.reply_schema import ParseSchema
from itx.agents.reports import outcome_of_turn, report
from itx.agents.seeding import Ready, make_ready
from itx.agents.state import PendingResult
from itx.agents.status_indicator import StatusIndicator
from itx.agents.thread import Thread
from itx.agents.typed_answers import unanswered_notice
from itx.contexts.registry import Registry
from itx.executions.cancelling import Canceller
from itx.executions.executions import Executions
from itx.executions.questions import Questions
from itx.models.catalog import Models
from itx.platform.actors import AGENT, Actor
from itx.platform.backend import Backend
from itx.platform.errors import ItxError, unless_gone
from itx.platform.room import making_room
from itx.streams.events import Event
from itx.streams.streams import WriteConflict
from itx.streams.wakes import Wake, WorkDeadline, send_wake_at


@dataclass(frozen=True)
class AgentWorker:
    backend: Backend
    agents: Agents
    lifecycle: Lifecycle
    registry: Registry
    executions: Executions
    canceller: Canceller
    questions: Questions
    budgets: Budgets
    models: Models
    channels: Channels
    sources: PromptSources
    parse_schema: ParseSchema

    def work(self, wake: Wake, deadline: WorkDeadline) -> None:
        thread = self.agents.thread(wake.project, wake.target)
        _WorkerLoop(self, thread, deadline).run()
        if thread.head.deleted:
            clear_up_channel(self.lifecycle.streams, thread, self.channels)
            self.lifecycle.purge(wake.project, wake.target)


class _WorkerLoop:
    """One wake-up's work on one agent."""

    def __init__(self, worker: AgentWorker, thread: Thread, deadline: WorkDeadline) -> None:
        backend, channels, executions = worker.backend, worker.channels, worker.executions
        self._worker = worker
        self._backend = backend
        self._thread = thread
        self._lease = lease = AgentLease(backend, thread, deadline)
        self._requests = ModelRequests(
            backend,
            thread,
            lease,
            worker.models,
            worker.budgets,
            executions,
            worker.sources,
            worker.agents,
            channels,
            worker.parse_schema,
        )
        self._channel = ChannelJobs(backend, thread, lease, channels, executions, self._ready)
        self._status = StatusIndicator(backend, thread, channels, executions)
        self._progress = ProgressCard(
            backend, thread, executions, lambda: progress_shower(thread, channels)
        )

    def run(self) -> None:
        try:
            with suppress(LeaseLost):
                goes_on = True
                while goes_on:
                    state = self._thread.state
                    # A stop is carried out on a full disk too.
                    is_stopping = state.ending == "stopped" and not state.wants_request
                    with making_room() if is_stopping else nullcontext():
                        goes_on = self._step()
        finally:
            self._lease.close()
            self._requests.abandon()
            self._progress.close()
            self._status.flush()

    def _step(self) -> bool:
        """Do the most urgent task that can be done now, or wait. False once the worker has left."""
        try:
            self._lease.check()
            self._status.update()
            self._progress.update()
            next_look = NO_TIME
            for task in d.decide(self._thread.state, self._backend.clock.now()):
                next_look = min(next_look, self._do(task))
                if next_look == AT_ONCE:
                    return True
            if self._lease.wait(next_look):
                return True
            next_look = min(next_look, self._progress.next_look())
            self._leave(next_look)
            if (retry_at := self._status.retry_at()) < next_look:
                self._lease.leave(retry_at)
            return False
        except WriteConflict:
            self._thread.cursor.refresh()
            return True

    def _leave(self, next_look: NextLook) -> None:
        """A worker that has tasks left and may not start them hands over straight away."""
        hands_over = next_look != NO_TIME and not self._lease.has_room(REQUEST_SECONDS)
        if hands_over:
            next_look = min(next_look, self._backend.clock.now())
        was_due = self._thread.head.due_at
        self._lease.leave(min(next_look, self._status.renew_at()))
        # A timer that stays where it was has its wake-up on the way already.
        if (hands_over or next_look != was_due) and (wake := self._thread.cursor.stream.wake):
            send_wake_at(self._backend, wake, next_look)

    def _do(self, task: d.Task) -> NextLook:
        thread = self._thread
        match task:
            case d.Await(request):
                return self._requests.settle(request)
            case d.Read(event):
                return self._channel.read(event)
            case d.Deliver(delivery):
                return self._channel.deliver(delivery)
            case d.Request(pending):
                return self._requests.start_if_due(pending, self._ready())
            case d.Report(result):
                self._report(result)
            case d.FollowUp(event):
                self._follow_up(event)
                self._lease.commit([e.FollowedUp(offset=event.offset).draft()])
            case d.Answer(asks):
                outcome = outcome_of_turn(thread.name, thread.state).replace(
                    taint=thread.head.taint
                )
                for ask in asks:
                    self._worker.executions.reply(
                        thread.project, ask.execution_id, ask.call_id, outcome
                    )
                self._lease.commit([e.AsksAnswered(call_ids=[ask.call_id for ask in asks]).draft()])
            case d.FailTyped(question):
                self._lease.commit([unanswered_notice(thread.state, question).draft()])
            case d.Take(event):
                self._lease.commit([e.InputTaken(offset=event.offset).draft()])
            case d.Retry():
                self._lease.commit([e.RetryDue().draft()])
            case d.Archive():
                self._lease.commit([e.Archived(actor=Actor.of(AGENT, thread.name)).draft()])
            case d.GiveUpArchive():
                self._lease.commit([e.ArchiveCancelled(reason="expired").draft()])
        return AT_ONCE

    def _report(self, result: PendingResult) -> None:
        """A result and the model request that it causes are committed in one write."""
        thread, ready = self._thread, self._ready()
        max_chars = ready.settings.limits.result_chars or self._backend.limits.max_result_chars
        drafts = report(thread.state, result, max_chars)
        if not thread.state.wants_request:
            with thread.staging(drafts):
                task = next(d.decide(thread.state, self._backend.clock.now()), None)
                if isinstance(task, d.Request):
                    self._requests.start_if_due(task.pending, ready)
                if not thread.staged:
                    return  # The request's commit has written them.
        self._lease.commit(drafts)

    def _follow_up(self, event: Event) -> None:
        """Each step may be repeated after a crash."""
        worker, thread = self._worker, self._thread
        if event.type == e.Unarchived.type:
            context = self._ready().scope.context
            for capability in worker.registry.catalogue.builtins.values():
                capability.resume(context)
            return
        if event.type == e.Archived.type:
            self._withdraw_questions(event)
            return
        actor = e.Stopped.model_validate(event.payload).actor
        # The newest is cancelled first, or the end of one would let the next in the lane begin.
        for execution in reversed(thread.state.executions):
            if execution.stopped:
                worker.canceller.cancel(thread.project, execution.id, actor)
        for child in thread.state.children:
            state = worker.agents.thread(thread.project, child.name).state
            # The name of a child that was deleted may since have gone to another agent.
            if state.created.parent == thread.name:
                with unless_gone():  # It is being deleted.
                    key = f"stop:{thread.head.incarnation}:{event.offset}"
                    worker.agents.stop(thread.project, child.name, actor, key)

    def _withdraw_questions(self, archived: Event) -> None:
        """Their scripts go on, with CANCELLED. A sub-agent's questions are in another's thread."""
        worker, project, state = self._worker, self._thread.project, self._thread.state
        for each in state.questions:
            if each.offset < archived.offset:
                worker.questions.close(project, each.id, "withdrawn", signal=True)
        ids = [each.id for each in state.executions if state.created.parent]
        for stored in worker.executions.get_many(project, ids):
            worker.questions.withdraw_all(stored.value, signal=True)

    def _ready(self) -> Ready:
        """Each task reads this afresh, so that none acts on an old pause, setting or budget."""
        worker, thread = self._worker, self._thread
        also = [*worker.sources.likely_keys(thread), *worker.budgets.likely_keys(thread)]
        try:
            ready = make_ready(
                self._backend.store, worker.registry, thread, self._lease.commit, also
            )
        except ItxError:
            # The context is missing if the agent has been deleted since its stream was read.
            thread.cursor.refresh()
            self._lease.check()
            raise
        self._lease.listeners = ready.listeners
        return ready
