"""What executions and approvals put on a stream."""

from typing import Literal

from pydantic import Field

from itx.contexts.turns import Turn
from itx.platform.actors import UNKNOWN, Actor, PersonRef
from itx.platform.jsontext import Json
from itx.platform.outcomes import Failure
from itx.platform.records import Record
from itx.streams.events import MarkedPayload, Payload

Verdict = Literal["approved", "denied", "expired", "withdrawn"]
QuestionStatus = Literal["open", "answered", "expired", "withdrawn"]
Announce = Literal["never", "failure", "news", "always"]
"""When the agent tells its user an execution's outcome. News is a failure or a result."""


WriteState = Literal["made", "partial", "unknown", "failed"]
"""Only a call of a script-defined capability can be partial: it made some of its own writes."""


class Write(Record):
    call: str
    """The call as the script made it, with long arguments shortened."""
    state: WriteState
    detail: str | None = None


class Writes(Record):
    """The calls of an execution that changed something, or tried to."""

    counts: dict[WriteState, int] = {}
    calls: list[Write] = []
    incomplete: str | None = None
    """Why there may be writes that `calls` does not list."""


class ExecutionRequested(MarkedPayload):
    """Its `taint` is that of its code and variables."""

    type = "itx/execution-requested"
    execution_id: str
    code: str
    vars: Json = None
    actor: Actor = UNKNOWN
    person: PersonRef | None = None
    """Whom it acts for. This never comes from text or from a script."""
    turn: Turn | None = None
    """The turn that it belongs to. With none, it is a turn of its own, and its person's alone."""
    enqueued: bool = False
    """False for a model's own script."""
    announce: Announce = "never"
    purpose: str | None = Field(None, exclude=True)
    """This goes to the execution's records. The stream has it in another event."""
    guarded: bool = True
    """False only for an operator's code."""
    by_member: bool = False
    """A member wrote the code, so it may lack its agent's grants and credentials."""

    @property
    def its_turn(self) -> Turn:
        return (self.turn or Turn.of(self.person, self.execution_id)).sent_by(self.actor)


class ExecutionCompleted(Payload):
    type = "itx/execution-completed"
    execution_id: str
    ok: bool
    result: Json = None
    error: Failure | None = None
    logs: list[str] = []
    duration_ms: int = 0
    writes: Writes | None = None
    """This is set if the script failed or returned nothing, when no result says what was done."""


class ApprovalRequested(Payload):
    type = "approval/requested"
    approval_id: str
    execution_id: str
    path: list[str]


class ApprovalDecided(Payload):
    type = "approval/decided"
    approval_id: str
    execution_id: str
    verdict: Verdict
    actor: Actor | None = None
    person: PersonRef | None = None


class QuestionAsked(MarkedPayload):
    type = "itx/question-asked"
    question_id: str
    execution_id: str
    agent: str | None = None
    question: str
    options: list[str] = []
    respondents: list[str] = Field([], alias="from")
    expires_at: str


class QuestionClosed(Payload):
    type = "itx/question-closed"
    question_id: str
    execution_id: str
    status: QuestionStatus
    answer: str | None = None
    actor: Actor | None = None
    person: PersonRef | None = None


class ConnectionAwaited(Payload):
    """Others may read the stream, so the link is not in it."""

    type = "itx/connection-awaited"
    execution_id: str
    key: str
    person: PersonRef | None = None
    """Who is asked to connect their account. None asks an operator, for the project's."""
