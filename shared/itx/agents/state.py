"""What an agent's stream folds to: what the model sees, and what work is open or due."""

from collections.abc import Collection
from typing import Literal

from pydantic import Field

from itx.agents.events import (
    RECEIVED_SUFFIX,
    AgentCreated,
    Ask,
    AttachedFile,
    Purpose,
    PutOff,
    TranscriptEntry,
)
from itx.agents.readership import Readership
from itx.agents.settings import AgentSettings
from itx.contexts.turns import Speakers, Turn
from itx.executions.events import Announce, ExecutionCompleted
from itx.models.model import Usage
from itx.platform.actors import Actor
from itx.platform.jsontext import Json
from itx.platform.records import Record
from itx.streams.events import Event

_SCRIPT_AWAITED_SECONDS = 10


class Backlog(Record):
    """Input that is queued behind the inbox. Its text is only in the stream."""

    after: int
    """All of it lies after this offset."""
    count: int = 0
    chars: int = 0
    last_trigger: int = 0
    """The offset of the latest that asks for a reply."""


class Note(Record):
    instructions: str | None
    revision: int


class PendingRequest(Record):
    """Input is waiting for a model request."""

    first_at: float
    last_at: float
    debounced: bool


class OpenRequest(Record):
    id: str
    model: str | None
    purpose: Purpose
    cancel_for: str | None = None
    reply_follows: bool = False


class PutOffRequest(PutOff):
    request: OpenRequest


class TypedQuestion(Record):
    """A message whose answer must fit a schema."""

    offset: int
    json_schema: dict[str, Json]


class OpenExecution(Record):
    id: str
    offset: int
    at: float = 0
    excerpt: str
    """Part of its code, to remind the model which script it is."""
    enqueued: bool
    announce: Announce = "never"
    actor: Actor
    stopped: bool = False
    spoke: bool = False
    """It has sent the user a message."""
    viewed: list[AttachedFile] = []
    """The latest files that it has asked for the model to see."""
    own_turn: int | None = None
    """The state's `own_turn` when it was asked for."""
    turn: Turn = Turn()

    @property
    def may_wake(self) -> bool:
        return not (self.enqueued or self.stopped)


class OpenQuestion(Record):
    id: str
    offset: int


class PendingResult(Record):
    execution: OpenExecution
    completion: ExecutionCompleted
    offset: int
    at: str


class Route(Record):
    """Where the conversation lives."""

    kind: str
    address: Json

    @property
    def channel(self) -> str | None:
        """The place that threads share, where the address has a `channel`."""
        channel = self.address.get("channel") if isinstance(self.address, dict) else None
        return f"{self.kind}:{channel}" if channel else None


class Delivery(Record):
    event: Event
    started: bool = False


class Child(Record):
    name: str
    cause: str


class Spend(Usage):
    requests: int = 0
    cost_micros: int | None = None
    """The cost of the requests whose price is known."""

    def plus(self, usage: Usage, cost_micros: int | None) -> "Spend":
        cost = self.cost_micros if cost_micros is None else (self.cost_micros or 0) + cost_micros
        return Spend(**(self + usage).model_dump(), requests=self.requests + 1, cost_micros=cost)


class AgentState(Record):
    """Snapshots and unfinished imports store this. An alias is the stored name of its field."""

    created: AgentCreated = AgentCreated()
    created_at: str | None = None
    title: str | None = None
    settings: AgentSettings = AgentSettings()
    context_id: str | None = None
    seed_version: int = 0
    notes: dict[str, Note] = {}
    route: Route | None = None
    children: list[Child] = []
    spend: Spend = Spend()
    typed_urls: list[str] = []
    outsiders_can_read: bool = False
    speakers: Speakers = Speakers()
    readership: Readership = Readership()

    summary: str | None = None
    transcript: list[TranscriptEntry] = []
    inbox: list[TranscriptEntry] = []
    """Input that no request has carried yet. It follows the reply to the request in progress."""
    backlog: Backlog | None = None
    settled_through: int = 0
    """The offset of the last entry of the transcript that needs no reply though none follows it."""
    stopped_at: int = 0
    """The offset of the latest stop. No earlier input asks for a reply any more."""
    prompt_ceiling: int | None = None
    """The most estimated tokens that a prompt may have, as learnt from a provider's refusal."""
    ceiling_is_guess: bool = False
    """The refusal did not say that the prompt was too long."""
    model: str | None = None
    """The model of the latest request. Another model is not held to its ceiling."""
    compaction_failed: bool = False
    """Until the next outside input, replies are asked for with excerpts in place of a summary."""
    replies_without_summary: int = 0
    """How many replies the model has given since it first failed to write a summary."""

    pending_request: PendingRequest | None = Field(default=None, alias="wanted")
    request: OpenRequest | None = None
    put_off: PutOffRequest | None = None
    """The pending request takes up one that met a rate limit."""
    cause: str | None = None
    asked_by: list[Actor] = []
    """Those who have asked for a reply since the agent was last idle, and so may stop it."""
    turn: Turn = Turn()
    """The turn of the latest request."""
    turn_goes_on: bool = False
    """The latest request had no usable reply, so the next request carries its input too."""
    requests_in_a_row: int = 0
    retries: int = Field(default=0, alias="setbacks")
    """Requests in a row that were lost with their worker, or refused as too long."""
    failed_models: dict[str, str | None] = {}
    """The error's code for each model that has failed on the request that is due."""
    fallback: str | None = None
    """The model that took over in this turn."""
    unattended: bool = False
    """The turn carries input whose sender will not ask again."""
    retry_at: float | None = None
    later_tries: int = 0
    typed_questions: list[TypedQuestion] = []
    """The messages with a schema whose turns have begun, and that have no answer or failure yet."""
    own_turn: int | None = None
    """The offset of the message that the latest request is for, if that has a turn of its own."""
    waiting: list[Event] = []
    """Messages that wait for a turn of their own, oldest first."""
    paused: str | None = None
    pause_is_personal: bool = False
    executions: list[OpenExecution] = []
    pending_results: list[PendingResult] = Field(default=[], alias="unreported")
    questions: list[OpenQuestion] = []
    """What its scripts and its sub-agents' have asked people, oldest first."""
    answered_at: int = 0
    """The offset of the latest message that answered a question."""
    follow_ups: list[Event] = []
    outbox: list[Delivery] = []
    postponed: dict[int, float] = {}
    """When the channel may next be tried, by the offset of the event."""
    last_input_offset: int = 0
    last_input_at: str | None = None

    asks: list[Ask] = []
    answer: str | None = None
    """The last thing said in this turn."""
    ending: Literal["failed", "stopped"] | None = None

    archived: bool = False
    archive_by: float | None = None
    """When a deferred archive is given up."""

    def cause_of(self, taken: Collection[int] | None) -> str | None:
        """A batch draws on the allowance of its own last message, not of a later queued one."""
        causes = (each.cause for each in reversed(self.inbox) if each.offset in (taken or ()))
        return next(filter(None, causes), self.cause)

    def asks_for_reply(self, entry: TranscriptEntry) -> bool:
        return not entry.quiet and entry.offset > self.stopped_at

    def owes_typed_answer(self, own_turn: int | None) -> bool:
        return any(each.offset == own_turn for each in self.typed_questions)

    @property
    def typed(self) -> TypedQuestion | None:
        """The message with a schema that the latest turn is for."""
        return next((it for it in self.typed_questions if it.offset == self.own_turn), None)

    @property
    def abandoned_questions(self) -> list[TypedQuestion]:
        """The messages with a schema whose turns have ended without an answer."""
        if not self.typed_questions:  # Every commit asks, and there may be 1,000 open scripts.
            return []
        going_on = {each.own_turn for each in self._models_scripts}
        if self.model_is_asked:
            going_on.add(self.own_turn)
        return [each for each in self.typed_questions if each.offset not in going_on]

    @property
    def due_at(self) -> float | None:
        """When a task comes due by the passing of time alone."""
        times = (self.archive_by, self.retry_at, self.scripts_awaited_until)
        return min((at for at in times if at is not None), default=None)

    @property
    def scripts_awaited_until(self) -> float | None:
        """When a message stops waiting for the turn before it, if only scripts are open."""
        if not self.waiting or self.asks or self.model_is_asked:
            return None
        latest = (it for it in self.executions if it.offset > self.last_input_offset)
        return max(
            (it.at + _SCRIPT_AWAITED_SECONDS for it in latest if not it.enqueued), default=None
        )

    @property
    def model_is_asked(self) -> bool:
        return bool(self.wants_request or self.request)

    @property
    def results_to_report(self) -> list[PendingResult]:
        """A result waits for another turn's request if either of the turns must stay apart."""

        def must_wait(script: OpenExecution) -> bool:
            is_apart = self.own_turn is not None or self.owes_typed_answer(script.own_turn)
            return is_apart and script.may_wake and script.own_turn != self.own_turn

        if not self.model_is_asked:
            return self.pending_results
        return [each for each in self.pending_results if not must_wait(each.execution)]

    @property
    def model_is_busy(self) -> bool:
        return self.model_is_asked or bool(self._models_scripts)

    @property
    def _models_scripts(self) -> list[OpenExecution]:
        """The scripts that the model wrote, and whose results it has not been given."""
        scripts = [*self.executions, *(each.execution for each in self.pending_results)]
        return [each for each in scripts if not each.enqueued]

    @property
    def in_turn(self) -> bool:
        """Whether a model request, an execution of the model's or a delivery is open or due."""
        return bool(
            self.wants_request
            or self.request
            or any(not execution.enqueued for execution in self.executions)
            or any(
                not each.execution.enqueued or each.execution.announce != "never"
                for each in self.pending_results
            )
            or self.unread
            or self.outbox
            or self.typed_questions
            or self.waiting
        )

    @property
    def asks_have_ended(self) -> bool:
        """Whether the turn that `asks` wait for is over. A turn of its own is another caller's."""
        shared = [each for each in self.executions if each.own_turn is None]
        return not self.replace(executions=shared, typed_questions=[], waiting=[]).in_turn

    @property
    def capabilities(self) -> frozenset[str]:
        return frozenset(name for name, note in self.notes.items() if note.instructions is not None)

    @property
    def unread(self) -> list[Event]:
        """What the channel has received and has yet to read."""
        return [event for event in self.follow_ups if event.type.endswith(RECEIVED_SUFFIX)]

    @property
    def expects_input(self) -> bool:
        """Whether a follow-up is about to be done. A postponed read may take a day."""
        unread = self.unread
        is_stuck = bool(unread) and unread[0].offset in self.postponed
        return len(self.follow_ups) > (len(unread) if is_stuck else 0)

    @property
    def wants_request(self) -> bool:
        return self.pending_request is not None and not self.archived and not self.paused
