"""The events of an agent's stream."""

from typing import Literal

from pydantic import Field

from itx.agents.settings import AgentSettings
from itx.contexts.turns import Speakers, Turn
from itx.executions.events import (
    ApprovalDecided,
    ApprovalRequested,
    ConnectionAwaited,
    ExecutionCompleted,
    ExecutionRequested,
    QuestionAsked,
    QuestionClosed,
)
from itx.models.model import Tried, Usage
from itx.platform.actors import UNKNOWN, Actor, PersonRef
from itx.platform.jsontext import Json
from itx.platform.outcomes import Failure
from itx.platform.records import Record
from itx.platform.tracing import ParentSpan
from itx.streams.events import MarkedPayload, Payload
from itx.streams.retired import Skipped

Policy = Literal["after-current-request", "interrupt-current-request", "dont-trigger-request"]
Origin = Literal["person", "webhook", "schedule", "agent", "script", "runtime"]
Purpose = Literal["reply", "compaction"]

ROUTE_SUFFIX = "/thread-route-configured"
"""`KIND/thread-route-configured` attaches that channel at the route in its payload, or detaches."""
RECEIVED_SUFFIX = "/webhook-received"
"""`KIND/webhook-received` is something that the channel has yet to read."""


class StoredPicture(Record):
    """An image or a page as models take it, in a blob of its thread."""

    blob: str = Field(pattern=r"^[a-z0-9]+$")
    format: Literal["png", "jpeg"]
    width: int
    height: int


class AttachedFile(Record):
    """What a thread's events and prompts say of a file."""

    name: str
    path: str | None = None
    """Where scripts read it, such as `inbox/report.pdf`. It is null if the file did not arrive."""
    size: int | None = None
    text: str | None = None
    """A short preview, or with `is_whole` all of a small text file."""
    is_whole: bool = False
    pictures: list[StoredPicture] = []
    first_page: int = 1
    pages: int = 1
    problem: str | None = None
    """Why it could not be fetched or read."""
    note: str | None = None
    """What else the runtime tells the model about it."""

    def as_preview(self, chars: int = 1_500) -> "AttachedFile":
        if self.text is None or len(self.text) <= chars:
            return self
        return self.replace(text=f"{self.text[: chars - 1]}…", is_whole=False)


class TranscriptEntry(Record):
    """One input or reply in the conversation."""

    offset: int
    origin: Origin | Literal["model"]
    actor: Actor | None = None
    at: str
    text: str
    quiet: bool = False
    """It is input that asks for no reply."""
    interrupts: bool = False
    """It goes ahead of earlier input that does not fit in the same request."""
    cause: str | None = None
    name: str | None = None
    """The name of the person who sent it, or for whom it was sent."""
    turn: Turn | None = None
    """What it adds to the turn that carries it. This is dropped once it has been answered."""
    files: list[AttachedFile] = []

    @property
    def chars(self) -> int:
        return len(self.text) + sum(len(file.text or "") for file in self.files)

    @property
    def is_inside(self) -> bool:
        return self.origin in ("script", "runtime")


class AgentCreated(Payload):
    type = "agent/created"
    source: str = "api"
    """A label. It never selects how the agent runs."""
    preset: str | None = None
    parent: str | None = None
    parent_context: str | None = None
    """The context that made a sub-agent, below which its own hangs."""
    root: str | None = None
    """The agent at the top of a sub-agent's family, whose presets and budget it shares."""
    owner: str | None = None
    """For a direct thread, the account of the one person besides admins who may see it."""


class AgentImported(Payload):
    """Ends an imported history. Nothing that was open or attached before it carries over."""

    type = "agent/imported"
    source: str = "api"


class AgentConfigured(Payload):
    type = "agent/configured"
    settings: AgentSettings
    actor: Actor


class PresetChosen(Payload):
    """Replaces the preset that the agent was created with."""

    type = "agent/preset-chosen"
    preset: str | None


class AgentSeeded(Payload):
    type = "agent/seeded"
    context_id: str
    version: int


class CapabilityNoted(Payload):
    type = "agent/capability-noted"
    name: str
    instructions: str | None


class Ask(Record):
    """A call that is parked until the turn which its message began has ended."""

    execution_id: str
    call_id: str
    askers: list[str] = []
    """The agents that are waiting for the answer, directly or through others."""


class Answered(Record):
    """The question of a script that a message answers."""

    question_id: str
    question: str


class InputAdded(MarkedPayload):
    type = "agent/input-added"
    content: str
    files: list[AttachedFile] = []
    policy: Policy = "after-current-request"
    actor: Actor = UNKNOWN
    person: PersonRef | None = None
    """Who sent it, or for whom it was sent."""
    turn: Turn | None = None
    """The turn of the script or the schedule that sent it, if one did."""
    is_history: bool = False
    """It was said before the agent was called in, or to a script, and so is no part of any turn."""
    answers: Answered | None = None
    origin: Origin = "person"
    cause: str | None = None
    """The allowance that the work which follows draws on."""
    execution_id: str | None = None
    """The execution whose outcome this reports."""
    ask: Ask | None = None
    typed_urls: list[str] = []
    """The URLs in it that one of the project's own people wrote."""
    outsiders_can_read: bool = False
    """It comes from an outsider, or from a place that outsiders share."""
    queued: bool = False
    """The inbox was full, so it waits in the backlog."""
    json_schema: dict[str, Json] | None = Field(default=None, alias="schema")
    """What the `data` of its answer must fit."""
    own_turn: bool = False
    """It is not to share a model request with other input that asks for a reply."""
    waits: bool = False
    """It waits for a turn of its own, and enters the conversation with `InputTaken`."""
    parent_span: ParentSpan = None
    """The span of the call that sent it."""

    @property
    def is_outside(self) -> bool:
        return self.origin not in ("script", "runtime")

    @property
    def is_unattended(self) -> bool:
        """Its sender will not see a failure and ask again."""
        return self.origin in ("webhook", "schedule")


class InputTaken(Payload):
    """The turn of the oldest message that waits has come."""

    type = "agent/input-taken"
    offset: int


class BacklogRead(Payload):
    """The oldest queued input enters the inbox."""

    type = "agent/backlog-read"
    entries: list[TranscriptEntry]


class RequestStarted(Payload):
    type = "agent/llm-request-started"
    request_id: str
    model: str | None = None
    purpose: Purpose = "reply"
    taken: list[int] | None = None
    """The offsets of the unanswered input that it carries, unless it carries all."""
    reply_follows: bool = False
    """Some of the rest asks for a reply, so another request follows this one."""
    payer: PersonRef | None = None
    """Whom it is counted to, with the work that it sets going."""
    recalled: Speakers | None = None
    """Those whose stored words its prompt brings into the thread."""


class RequestCompleted(Payload):
    type = "agent/llm-request-completed"
    request_id: str
    model: str | None = None
    ok: bool
    usage: Usage | None = None
    cost_micros: int | None = None
    error: Failure | None = None
    retry_below_tokens: int | None = None
    """The prompt was too long, and the request is made again with one of less than this."""
    is_guess: bool = False
    """The provider refused the prompt without saying that it was too long."""
    falls_back: bool = False
    """The request is made again, to the next model."""
    retry_at: str | None = None
    """Every model has failed on unattended input, which is tried again at this time."""


class RetryDue(Payload):
    type = "agent/retry-due"


class PutOff(Record):
    """A rate-limited request is made again at this time, so that no worker waits for it."""

    until: str
    tried: Tried


class RequestCancelled(Payload):
    type = "agent/llm-request-cancelled"
    request_id: str
    model: str | None = None
    reason: str = "interrupted"
    """`interrupted`, `stopped`, `archived`, `put-off`, or `lost` with its worker."""
    put_off: PutOff | None = None
    usage: Usage | None = None
    cost_micros: int | None = None


class OutputAdded(Payload):
    type = "agent/output-added"
    content: str
    request_id: str | None = None
    remembered: str | None = None
    """What later prompts show in its place: it has no reasoning, and no result that was made up."""


class MessageSent(Payload):
    type = "agent/message-sent"
    text: str
    files: list[AttachedFile] = []
    """Each `path` is that of a copy, which later changes to the workspace leave alone."""
    kind: Literal["answer", "message", "result", "notice"] = "message"
    """The model's answer, a script's message, a command's result, or word from the runtime."""
    execution_id: str | None = None
    """The execution whose script sent it."""
    request_id: str | None = None
    """The model request that gave this answer, whose draft it replaces."""
    in_reply_to: int | None = None
    """The offset of the message with a schema that this settles, with `data` or with `error`."""
    data: Json = None
    error: Failure | None = None


class ScriptSpoke(Payload):
    """A script has itself posted where the conversation lives, so there is nothing to deliver."""

    type = "agent/script-spoke"
    execution_id: str


class FileViewed(MarkedPayload):
    """A script has asked for a file to be shown to the model, which sees it with the outcome."""

    type = "agent/file-viewed"
    execution_id: str
    file: AttachedFile


class UsageRecorded(Payload):
    """Tokens that no request's end records: those of `ctx.ai`, or of a reply that broke off."""

    type = "agent/usage-recorded"
    source: str = "unknown"
    model: str | None = None
    usage: Usage
    cost_micros: int | None = None


class Compacted(Payload):
    type = "agent/compacted"
    summary: str
    through: int
    """The offset of the last entry of the transcript that the summary replaces."""


class Paused(Payload):
    type = "agent/paused"
    reason: str
    is_personal: bool = False
    """Only the budgets of those who asked have run out, so other people's work may go on."""


class Stopped(Payload):
    type = "agent/stopped"
    actor: Actor


class ChildCreated(Payload):
    type = "agent/child-created"
    name: str
    cause: str


class AsksAnswered(Payload):
    type = "agent/asks-answered"
    call_ids: list[str]


class DeliveryStarted(Payload):
    """The intent to deliver: after it, a channel must look before it posts."""

    type = "agent/delivery-started"
    offset: int


class Postponed(Payload):
    """The channel is down or busy, so the job for the event at `offset` waits."""

    type = "agent/postponed"
    offset: int
    until: str


class FollowedUp(Payload):
    """The job for the event at `offset` is done, or has failed for good."""

    type = "agent/followed-up"
    offset: int
    error: Failure | None = None


class ArchiveScheduled(Payload):
    type = "thread/archive-scheduled"
    actor: Actor = UNKNOWN
    expires_at: str


class ArchiveCancelled(Payload):
    type = "thread/archive-cancelled"
    reason: str


class Archived(Payload):
    type = "thread/archived"
    actor: Actor = UNKNOWN


class Unarchived(Payload):
    type = "thread/unarchived"
    actor: Actor = UNKNOWN


AgentPayload = (
    AgentCreated
    | AgentImported
    | AgentConfigured
    | PresetChosen
    | AgentSeeded
    | CapabilityNoted
    | InputAdded
    | InputTaken
    | BacklogRead
    | RequestStarted
    | RequestCompleted
    | RetryDue
    | RequestCancelled
    | OutputAdded
    | MessageSent
    | ScriptSpoke
    | FileViewed
    | UsageRecorded
    | Compacted
    | Paused
    | Stopped
    | ChildCreated
    | AsksAnswered
    | DeliveryStarted
    | Postponed
    | FollowedUp
    | ArchiveScheduled
    | ArchiveCancelled
    | Archived
    | Unarchived
    | ExecutionRequested
    | ExecutionCompleted
    | ApprovalRequested
    | ApprovalDecided
    | ConnectionAwaited
    | QuestionAsked
    | QuestionClosed
    | Skipped
)
"""Every event that the fold has a rule for, apart from those of a channel."""
