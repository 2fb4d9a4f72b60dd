"""One agent's stream, folded, and the single way to commit a decision made on it."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Literal

from itx.agents import transcript
from itx.agents.fold import agent_fold
from itx.agents.readership import Readership
from itx.agents.search import Findable
from itx.agents.settings import AgentSettings, ProjectSettings
from itx.agents.state import AgentState, Backlog, Spend
from itx.contexts.turns import Turn
from itx.platform.clock import Clock
from itx.platform.errors import ItxError
from itx.platform.ids import NAME
from itx.platform.jsontext import Json
from itx.platform.quota import Quota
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
_BACKLOG_PAGE = 500


class Summary(Record):
    """What a list shows of an agent. It lives in the stream's head."""

    activity: Literal["idle", "working", "paused"] = "idle"
    """This leaves out its executions, whose own records say whether they run or wait."""
    executions: list[str] = []
    request_id: str | None = None
    """The open model request, unless it is being cancelled. Only its draft may be read."""
    undelivered: int = 0
    questions: int = 0
    """How many are open."""
    archived: bool = False
    context_id: str | None = None
    source: str = "api"
    parent: str | None = None
    root: str | None = None
    readership: Readership | None = None
    title: str | None = None
    usage: Spend = Spend()
    created_at: str | None = None
    updated_at: str | None = None

    @classmethod
    def stored_in(cls, head: Head) -> "Summary":
        return cls.model_validate(head.summary or {})

    def findable(self, name: str) -> Findable:
        return Findable(name, self.title, self.created_at)

    @classmethod
    def of(cls, state: AgentState) -> "Summary":
        besides_scripts = state.replace(executions=[], typed_questions=state.abandoned_questions)
        busy = state.pending_results or besides_scripts.in_turn
        request = state.request
        return cls(
            activity="working" if busy else "paused" if state.paused else "idle",
            executions=[each.id for each in state.executions[-_SUMMARISED_EXECUTIONS:]],
            request_id=request.id if request and not request.cancel_for else None,
            undelivered=len(state.outbox),
            questions=len(state.questions),
            archived=state.archived,
            context_id=state.context_id,
            source=state.created.source,
            parent=state.created.parent,
            root=state.created.root,
            readership=state.readership,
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


def listing_partition(project: str, order: Literal["name", "recent"], archived: bool) -> str:
    return f"agents-by-{order}#{project}#{'archived' if archived else 'active'}"


def listing_keys(project: str, name: str, summary: Summary) -> list[Key]:
    """The rows that put an agent in its lists: by name, and by its latest outside input."""
    keys = [Key(listing_partition(project, "name", summary.archived), name)]
    if summary.updated_at:
        recent = listing_partition(project, "recent", summary.archived)
        keys.append(Key(recent, f"{summary.updated_at}#{name}"))
    return keys


class Thread:
    def __init__(
        self, streams: Streams, store: Store, clock: Clock, project: str, name: str
    ) -> None:
        self._streams, self._store, self._clock = streams, store, clock
        self.project, self.name = project, check_agent_name(name)
        fold = agent_fold(streams.channel_kinds)
        self.cursor = Cursor(store, streams, StreamId.of_agent(project, name), fold)
        self.staged: Sequence[Draft] = ()
        """Events that the next commit writes ahead of its own."""
        self._staged_state = self.cursor.state

    @property
    def state(self) -> AgentState:
        return self._staged_state if self.staged else self.cursor.state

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
            limits=limits,
            grants=top.grants,
            guard=top.guard,
            trusted=top.trusted,
            skills=top.skills,
        )

    def turn_here(self, turn: Turn, lineage: Sequence[str]) -> Turn:
        """The turn, marked if other people have spoken in this thread or in one above it."""
        if turn.others_spoke:
            return turn
        above = (self.other(name) for name in lineage if name != self.name)
        return turn.among(*(each.state.speakers for each in (self, *above)))

    def require(self) -> "Thread":
        if not self.cursor.exists:
            raise ItxError("NOT_FOUND", f"There is no agent {self.name}.")
        return self

    def backlog(self) -> Iterator[Event]:
        """The events among which the queued input lies, read a page at a time."""
        after = self.state.backlog.after if self.state.backlog else self.head.offset
        return self.events_after(after)

    def events_after(self, after: int) -> Iterator[Event]:
        for start in range(after, self.head.offset, _BACKLOG_PAGE):
            yield from self._streams.events(self.head, start, _BACKLOG_PAGE)

    def check_room_for_input(self, asks_for_reply: bool, from_person: bool) -> None:
        """A full but idle thread still takes a message that wakes it, or it could never empty."""
        state, limits = self.state, self._streams.backend.limits
        may_start = from_person or not (state.paused or state.archived)
        if (
            asks_for_reply
            and may_start
            and not (state.request or state.wants_request or state.unread or state.waiting)
        ):
            return
        backlog = state.backlog or Backlog(after=0)
        what, advice = f"The agent {self.name}", "Send this again once it has caught up."
        count = len(state.inbox) + len(state.unread) + len(state.waiting) + backlog.count + 1
        chars = backlog.chars + sum(len(each.payload["content"]) for each in state.waiting)
        limits.check_count(what, count, "unread messages", "max_unread_messages", advice)
        limits.check_count(what, chars, "unread characters", "max_unread_chars", advice)

    def check_room_for_script(self) -> None:
        self._streams.backend.limits.check_count(
            f"The agent {self.name}",
            len(self.state.executions) + 1,
            "open scripts",
            "max_agent_executions",
            "Wait for one to end, or cancel one.",
        )

    @contextmanager
    def staging(self, drafts: Sequence[Draft]) -> Iterator[None]:
        """Decide as if the drafts had been appended, so that they share the decision's write.

        They are not stored yet, so the block may have no outside effect before it commits.
        """
        self.staged, self._staged_state = drafts, self.cursor.preview(drafts)[1]
        try:
            yield
        finally:
            self.staged = ()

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
        open_spans: list[Json] | None = None,
    ) -> list[Event]:
        """Raises WriteConflict if anything was written since the state was folded."""
        if self.head.deleted:
            raise ItxError("CONFLICT", f"The agent {self.name} is being deleted. Try again soon.")
        if self.cursor.stored is None:
            heads = StreamId.of_agent(self.project, "").head_key
            Quota(self._streams.backend, *heads).admit_row(
                "The project", "agents", "max_agents", "Delete some that are no longer needed."
            )
        drafts = transcript.queued_if_full(self.state, transcript.held_back(self.state, drafts))
        drafts = [*self.staged, *drafts]
        events, state = self.cursor.preview(drafts)
        summary = Summary.of(state)
        head = self.head.replace(due_at=due_at, lease=lease, summary=summary.to_json())
        if open_spans is not None:
            head = head.replace(open_spans=open_spans)
        self.cursor.commit(drafts, events, state, head, [*actions, *self._reindex(summary)])
        self.staged = ()
        return events

    def wake(self) -> None:
        self._streams.wake(self.cursor.stream)

    def _reindex(self, summary: Summary) -> list[Action]:
        project, name = self.project, self.name
        was = Summary.stored_in(self.head) if self.head.summary else None
        new = listing_keys(project, name, summary)
        old = listing_keys(project, name, was) if was else []
        if was is None or was.findable(name) != summary.findable(name):
            new += summary.findable(name).keys(project)
            old += was.findable(name).keys(project) if was else []
        stale = (Delete(key) for key in old if key not in new)
        return [*stale, *(Put(key, "{}") for key in new if key not in old)]
