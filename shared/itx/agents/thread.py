"""One agent's stream, folded, and the single way to commit a decision made on it."""

from collections.abc import Sequence
from typing import Literal

from itx.agents.fold import agent_fold
from itx.agents.settings import AgentSettings, ProjectSettings
from itx.agents.state import AgentState, Spend
from itx.platform.clock import Clock
from itx.platform.errors import ItxError
from itx.platform.ids import NAME
from itx.platform.records import Record
from itx.platform.store import Store
from itx.platform.table import Action, Delete, Key, Put
from itx.streams.cursor import Cursor
from itx.streams.events import Draft, Event
from itx.streams.heads import Head, StreamId
from itx.streams.leases import Lease
from itx.streams.streams import Streams
from itx.streams.wakes import GRACE_SECONDS

_SUMMARISED_EXECUTIONS = 20


class Summary(Record):
    """What a list shows of an agent. It lives in the stream's head."""

    activity: Literal["idle", "working", "paused"] = "idle"
    """This leaves out its executions, whose own records say whether they run or wait."""
    executions: list[str] = []
    archived: bool = False
    context_id: str | None = None
    source: str = "api"
    parent: str | None = None
    title: str | None = None
    usage: Spend = Spend()
    created_at: str | None = None
    updated_at: str | None = None

    @classmethod
    def stored_in(cls, head: Head) -> "Summary":
        return cls.model_validate(head.summary or {})

    @classmethod
    def of(cls, state: AgentState) -> "Summary":
        busy = state.pending_results or state.replace(executions=[]).in_turn
        return cls(
            activity="working" if busy else "paused" if state.paused else "idle",
            executions=[each.id for each in state.executions[-_SUMMARISED_EXECUTIONS:]],
            archived=state.archived,
            context_id=state.context_id,
            source=state.created.source,
            parent=state.created.parent,
            title=state.title,
            usage=state.spend,
            created_at=state.created_at,
            updated_at=state.last_input_at or state.created_at,
        )


def check_agent_name(name: str) -> str:
    if not NAME.fullmatch(name):
        raise ItxError(
            "BAD_REQUEST",
            f"{name[:110]!r} cannot name an agent. Use up to 100 lower-case letters, digits, '.', "
            "'_' and '-', starting with a letter or a digit.",
        )
    return name


def recency_key(project: str, name: str, updated_at: str) -> Key:
    return Key(f"recent#{project}", f"{updated_at}#{name}")


class Thread:
    def __init__(
        self, streams: Streams, store: Store, clock: Clock, project: str, name: str
    ) -> None:
        self._streams, self._store, self._clock = streams, store, clock
        self.project, self.name = project, check_agent_name(name)
        fold = agent_fold(streams.channel_kinds)
        self.cursor = Cursor(store, streams, StreamId.of_agent(project, name), fold)

    @property
    def state(self) -> AgentState:
        return self.cursor.state

    @property
    def head(self) -> Head:
        return self.cursor.head

    def other(self, name: str) -> "Thread":
        return Thread(self._streams, self._store, self._clock, self.project, name)

    def settings(self, project: ProjectSettings, root: "Thread | None" = None) -> AgentSettings:
        """The settings in force. A sub-agent has the presets, authority and budget of its root."""
        created = self.state.created
        settings = project.for_agent(created.root or self.name, created.preset, self.state.settings)
        if created.root is None:
            return settings
        top = (root or self.other(created.root)).settings(project)
        limits = settings.limits.replace(daily_tokens=top.limits.daily_tokens)
        return settings.replace(
            limits=limits, grants=top.grants, guard=top.guard, trusted=top.trusted
        )

    def require(self) -> "Thread":
        if not self.cursor.exists:
            raise ItxError("NOT_FOUND", f"There is no agent {self.name}.")
        return self

    def submit(self, drafts: Sequence[Draft], actions: Sequence[Action] = ()) -> list[Event]:
        """Commit from outside the agent's worker, and wake the worker."""
        soon = self._clock.now() + GRACE_SECONDS
        events = self.commit(drafts, actions, min(self.head.due_at or soon, soon), self.head.lease)
        self.wake()
        return events

    def commit(
        self,
        drafts: Sequence[Draft],
        actions: Sequence[Action],
        due_at: float | None,
        lease: Lease | None,
    ) -> list[Event]:
        """Raises WriteConflict if anything was written since the state was folded."""
        if self.head.deleted:
            raise ItxError("CONFLICT", f"The agent {self.name} is being deleted. Try again soon.")
        events, state = self.cursor.preview(drafts)
        summary = Summary.of(state)
        head = self.head.replace(due_at=due_at, lease=lease, summary=summary.to_json())
        self.cursor.commit(drafts, events, state, head, [*actions, *self._reindex(summary)])
        return events

    def wake(self) -> None:
        self._streams.wake(self.cursor.stream)

    def _reindex(self, new: Summary) -> list[Action]:
        old = Summary.stored_in(self.head).updated_at
        if new.updated_at is None or old == new.updated_at:
            return []
        stale = [Delete(recency_key(self.project, self.name, old))] if old else []
        return [*stale, Put(recency_key(self.project, self.name, new.updated_at), "{}")]
