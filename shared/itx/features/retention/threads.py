"""Which threads have been idle for long enough to go, and deleting those."""

from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import dataclass

from itx.agents.agents import Agents
from itx.agents.lifecycle import Lifecycle
from itx.agents.settings import AgentSettings
from itx.agents.state import AgentState
from itx.agents.thread import Thread
from itx.contexts.contexts import Context
from itx.contexts.registry import Registry
from itx.platform.actors import RUNTIME
from itx.platform.clock import iso_time
from itx.platform.errors import unless_gone
from itx.platform.ids import new_id
from itx.streams.audit import AuditEntry
from itx.streams.heads import AGENT_PREFIX
from itx.streams.streams import Streams, WriteConflict

_TUNING = ("model", "fallback_models", "reasoning_effort", "temperature", "debounce_ms")


def has_open_work(state: AgentState) -> bool:
    backlog = state.backlog
    return bool(
        state.in_turn
        or state.pending_request  # Input is unread while its thread is paused or archived.
        or any(map(state.asks_for_reply, state.inbox))
        or (backlog and backlog.last_trigger > max(backlog.after, state.stopped_at))
        or state.executions
        or state.pending_results
        or state.questions
        or state.asks
        or state.follow_ups
        or state.due_at is not None
    )


def is_set_up(state: AgentState) -> bool:
    """Whether an operator gave it settings, which a thread made again by a message would lack."""
    own = state.settings.replace(**dict.fromkeys(_TUNING))
    return state.created.parent_context is None and own.to_json() != AgentSettings().to_json()


@dataclass(frozen=True)
class OldThreads:
    streams: Streams
    agents: Agents
    lifecycle: Lifecycle
    registry: Registry
    names_in_use: Callable[[str], Collection[str]]
    """Given a project, the agents that something outside their threads will come back to."""

    def remove_if_idle(self, project: str, name: str, since: float) -> None:
        """A thread goes with its sub-agents, so all of them must have been idle since then."""
        top = self.agents.thread(project, name)
        family = [top]
        for thread in family:  # The loop adds to the list as it goes.
            if not self._is_idle(thread, since):
                return
            family += self._children(thread)
        names = {thread.name for thread in family}
        if self._parent_is_working(top) or names.intersection(self.names_in_use(project)):
            return
        # Each goes only if its head is as it was read, and a parent only after its children.
        with suppress(WriteConflict):
            for thread in reversed(family):
                self._remove(thread)

    def _remove(self, thread: Thread) -> None:
        entry = AuditEntry(
            id=new_id("aud"),
            at=iso_time(self.streams.backend.clock.now()),
            actor=RUNTIME,
            action="agents.expired",
            subject=thread.name,
            agent=thread.name,
        )
        self.lifecycle.delete_as_read(thread, entry.rows(thread.project))

    def _is_idle(self, thread: Thread, since: float) -> bool:
        head = thread.head
        if not thread.cursor.exists or head.due_at or head.watch:
            return False
        if has_open_work(thread.state) or is_set_up(thread.state):
            return False
        is_old = all(last.at < since for last in self.streams.events(head, head.offset - 1))
        return is_old and not self._has_managed_capability(thread)

    def _has_managed_capability(self, thread: Thread) -> bool:
        """Only an operator may take one away, from the thread's context or from a fork of it."""
        contexts: list[Context] = []
        if context_id := thread.state.context_id:
            with unless_gone():
                contexts.append(self.registry.scope(thread.project, context_id).context)
        for context in contexts:  # The loop adds to the list as it goes.
            if any(each.managed for each in context.definitions.values()):
                return True
            contexts += (each for each in self.registry.children(context) if each.agent is None)
        return False

    def _children(self, parent: Thread) -> list[Thread]:
        heads = self.streams.heads(parent.project, f"{AGENT_PREFIX}{parent.name}.")
        names = {each.key.sort.removeprefix(AGENT_PREFIX) for each in heads}
        found = map(parent.other, sorted(names | {each.name for each in parent.state.children}))
        return [it for it in found if it.cursor.exists and it.state.created.parent == parent.name]

    def _parent_is_working(self, thread: Thread) -> bool:
        """A parked script of the parent's may be about to ask the sub-agent again."""
        parent = thread.state.created.parent
        return parent is not None and has_open_work(thread.other(parent).state)
