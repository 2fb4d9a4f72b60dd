"""What can be done to an agent from outside its worker."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TypeVar

from itx.agents import acting
from itx.agents.channel_access import SharedOutside, shared_outside_key
from itx.agents.events import (
    AgentConfigured,
    AgentCreated,
    ArchiveCancelled,
    AttachedFile,
    InputAdded,
    Stopped,
    Unarchived,
)
from itx.agents.seeding import Ready, make_ready
from itx.agents.settings import AgentSettings, ProjectSettings
from itx.agents.state import AgentState
from itx.agents.thread import Thread
from itx.contexts.registry import Registry
from itx.contexts.scope import Scope
from itx.contexts.threads import ThreadFacts
from itx.executions.events import ExecutionRequested
from itx.executions.executions import Executions
from itx.executions.records import record_key
from itx.platform.actors import Actor
from itx.platform.backend import Backend
from itx.platform.clock import iso_time
from itx.platform.errors import ItxError
from itx.platform.ids import new_id
from itx.platform.rider import preparing
from itx.platform.room import making_room
from itx.platform.store import retry_on_conflict
from itx.platform.table import Action, ConditionFailed, Put
from itx.platform.taint import Taint
from itx.platform.tracing import active_ref
from itx.streams.audit import AuditEntry
from itx.streams.events import Draft, Event
from itx.streams.heads import Head, StreamId
from itx.streams.streams import Duplicate, Streams, WriteConflict
from itx.streams.wakes import send_wake

T = TypeVar("T")


@dataclass(frozen=True)
class Opening:
    """How to create an agent that does not exist, in the same write as its first event."""

    created: AgentCreated
    drafts: Sequence[Draft] = ()
    actions: Sequence[Action] = ()
    check_existing: Callable[[Thread], None] = lambda _: None
    """It raises if an agent that has the name by the time of the write will not do instead."""

    @classmethod
    def of(cls, source: str) -> "Opening":
        return cls(AgentCreated(source=source))


AppendWithFiles = Callable[[list[AttachedFile], list[Put]], Event]
"""Appends a message that names these files, in one transaction with their rows."""


class Agents:
    def __init__(
        self, backend: Backend, streams: Streams, registry: Registry, executions: Executions
    ) -> None:
        self._streams = streams
        self._backend = backend
        self._registry = registry
        self._executions = executions

    def thread(self, project: str, name: str) -> Thread:
        return Thread(self._streams, self._backend.store, self._backend.clock, project, name)

    def facts(self, scope: Scope) -> ThreadFacts:
        """A sub-agent works for the threads above it, so what holds of those holds of it too."""
        states = [self.thread(scope.project, name).state for name in scope.lineage]
        if not states:
            return ThreadFacts()
        root, project = states[-1], ProjectSettings.read(self._backend.store, scope.project)
        channel, store = root.route.channel if root.route else None, self._backend.store
        shared = channel and store.get(shared_outside_key(scope.project, channel), SharedOutside)
        return ThreadFacts(
            channel=channel,
            preset=project.closest_preset(scope.lineage[-1], root.created.preset),
            outsiders_can_read=bool(shared) or any(state.outsiders_can_read for state in states),
            typed_urls=frozenset(url for state in states for url in state.typed_urls),
        )

    def taint(self, project: str, name: str, taint: Taint) -> None:
        self._streams.mark(StreamId.of_agent(project, name), taint)

    def has_appended(self, thread: Thread, idempotency_key: str) -> bool:
        return self._streams.find(thread.head, idempotency_key) is not None

    def transact(self, project: str, name: str, decision: Callable[[Thread], T]) -> T:
        """Run a decision on the agent's latest state, again each time that it loses a race."""
        thread = self.thread(project, name)
        races = retry_on_conflict(f"the agent {name}")
        while True:
            if next(races):
                thread.cursor.refresh()
            try:
                return decision(thread)
            except WriteConflict:
                continue

    def append(
        self,
        project: str,
        name: str,
        drafts: Callable[[Thread], Sequence[Draft]],
        opening: Opening | None = None,
        actions: Sequence[Action] = (),
    ) -> Event:
        """Append what `drafts` decides, and return the last event, or the one it would repeat.

        Without an `opening`, the agent must exist.
        """

        def decision(thread: Thread) -> Event:
            if opening is None:
                thread.require()
            elif thread.cursor.stored is None:
                first = [opening.created.draft(), *opening.drafts, *drafts(thread)]
                return thread.submit(first, [*opening.actions, *actions])[-1]
            else:
                opening.check_existing(thread)
            return thread.submit(drafts(thread), actions)[-1]

        try:
            return self.transact(project, name, decision)
        except Duplicate as duplicate:
            return duplicate.event

    def send(
        self,
        project: str,
        name: str,
        added: InputAdded,
        opening: Opening | None = None,
        idempotency_key: str | None = None,
        actions: Sequence[Action] = (),
        attach: Callable[[Head, AppendWithFiles], Event] | None = None,
        as_answer: Callable[[InputAdded], Event | None] | None = None,
    ) -> Event:
        """`attach` stores the message's files, once the thread exists and has room for it.

        If the thread has open questions, `as_answer` may append the message as an answer instead.
        """
        self._backend.limits.check_size("The message", added.content, "max_message_bytes")
        if not (added.content.strip() or attach):
            raise ItxError("BAD_REQUEST", "The message's text is empty.")
        audit = input_audit(project, name, added, self._backend.clock.now())

        def check_room(thread: Thread) -> None:
            with self._unless_repeated(thread, idempotency_key):
                thread.check_room_for_input(
                    added.policy != "dont-trigger-request", added.origin == "person"
                )

        def head_for_files(thread: Thread) -> Head:
            nonlocal as_answer
            _open(thread, opening)
            check_room(thread.require())
            if idempotency_key and (first := self._streams.find(thread.head, idempotency_key)):
                raise Duplicate(first)
            as_answer = as_answer if thread.state.questions else None
            return thread.head

        head = None
        if attach:
            try:
                head = self.transact(project, name, head_for_files)
            except Duplicate as duplicate:
                return duplicate.event

        def drafts(thread: Thread) -> list[Draft]:
            nonlocal as_answer
            if head and head.incarnation != thread.head.incarnation:
                raise ItxError("CONFLICT", f"The agent {name} was deleted as the files arrived.")
            if as_answer and thread.state.questions and (answer := as_answer(added)):
                raise Duplicate(answer)
            as_answer = None  # After a lost race it would meet questions that it was not meant for.
            check_room(thread)
            received = acting.as_received(added, thread.name, thread.state)
            return input_drafts(thread.state, [received], idempotency_key)

        def append(files: list[AttachedFile], rows: list[Put]) -> Event:
            nonlocal added
            added = added.replace(files=files)
            if as_answer and rows:  # An answer has a write of its own, and needs its files by then.
                self._backend.store.write(*rows)
                rows = []
            return self.append(project, name, drafts, opening, [*audit, *actions, *rows])

        return attach(head, append) if attach and head else append(added.files, [])

    @preparing()
    def ready(self, project: str, name: str, opening: Opening | None = None) -> Ready:
        """The agent's scope and settings, once it is created, seeded and its notes are current."""
        return self.transact(project, name, lambda thread: self._ready(thread, opening))

    def enqueue(
        self,
        project: str,
        name: str,
        request: ExecutionRequested,
        cause: str,
        opening: Opening | None = None,
        fork: Scope | None = None,
    ) -> None:
        """Run a script in the agent's lane, in its context or a fork. A repeated id is ignored."""
        self._executions.check_script(request.code)

        def decision(thread: Thread) -> None:
            ready = self._ready(thread, opening)
            with self._unless_repeated(thread, request.execution_id):
                thread.check_room_for_script()
            asked = request.replace(turn=thread.turn_here(request.its_turn, ready.scope.lineage))
            prepared = self._executions.prepare(
                fork or ready.scope, asked, cause, thread.head.offset, ready.settings_tag
            )
            # The runner has the work; the agent's worker has none until it completes.
            thread.commit([prepared.draft], prepared.actions, thread.head.due_at, thread.head.lease)
            send_wake(self._backend, prepared.wake)

        try:
            self.transact(project, name, decision)
        except Duplicate:
            return
        except ConditionFailed as failure:  # It may have run, and been deleted.
            if record_key(project, request.execution_id) not in failure.keys:
                raise

    @making_room()  # A full disk may be the very reason for it.
    def stop(
        self, project: str, name: str, actor: Actor, idempotency_key: str | None = None
    ) -> None:
        """End the turn. The worker then cancels the request, the executions and the sub-agents."""
        self.append(project, name, lambda _: [Stopped(actor=actor).draft(idempotency_key)])

    def configure(
        self,
        project: str,
        name: str,
        settings: AgentSettings,
        actor: Actor,
        opening: Opening | None,
        check: Callable[[Thread], None] = lambda _: None,
    ) -> None:
        """Change the settings that are given, and keep the rest, unless `check` raises."""

        def drafts(thread: Thread) -> list[Draft]:
            check(thread)
            own, changed = thread.state.settings, settings
            if own.grants is None and thread.state.created.root is None:
                in_force = thread.settings(ProjectSettings.read(self._backend.store, project))
                changed = settings.keeping_grants(in_force.grants)
            merged = changed.keeping(own)
            return [AgentConfigured(settings=merged, actor=actor).draft()]

        self.append(project, name, drafts, opening)
        self.ready(project, name)

    @contextmanager
    def _unless_repeated(self, thread: Thread, idempotency_key: str | None) -> Iterator[None]:
        """A limit must not refuse the repeat of something that was accepted."""
        try:
            yield
        except ItxError:
            if idempotency_key and (first := self._streams.find(thread.head, idempotency_key)):
                raise Duplicate(first) from None
            raise

    def _ready(self, thread: Thread, opening: Opening | None) -> Ready:
        _open(thread, opening)

        def commit(drafts: Sequence[Draft], actions: Sequence[Action]) -> None:
            thread.commit(drafts, actions, thread.head.due_at, thread.head.lease)

        return make_ready(self._backend.store, self._registry, thread.require(), commit)


def _open(thread: Thread, opening: Opening | None) -> None:
    if opening and thread.cursor.stored is None:
        thread.submit([opening.created.draft(), *opening.drafts], opening.actions)
    elif opening:
        opening.check_existing(thread)


def input_drafts(
    state: AgentState, inputs: Sequence[InputAdded], idempotency_key: str | None = None
) -> list[Draft]:
    """The changes that the inputs make to the thread, then the inputs. The last takes the key."""
    if not inputs:
        return []
    drafts = []
    if state.archive_by is not None:
        drafts.append(ArchiveCancelled(reason="input").draft())
    person = next((each for each in inputs if each.origin == "person"), None)
    if state.archived and person:
        drafts.append(Unarchived(actor=person.actor).draft())
    caused = [
        each.replace(cause=each.cause or new_id("cause"), parent_span=active_ref())
        for each in inputs
    ]
    return [*drafts, *(each.draft() for each in caused[:-1]), caused[-1].draft(idempotency_key)]


def input_audit(
    project: str, agent: str | None, added: InputAdded, now: float, question_id: str | None = None
) -> list[Put]:
    entry = AuditEntry(
        id=new_id("aud"),
        at=iso_time(now),
        actor=added.actor,
        person=added.person,
        action="question.answered" if question_id else "message.sent",
        subject=question_id,
        agent=agent,
    )
    return entry.rows(project)
