"""Questions about what would become of a call. The runner answers, since it has the sandbox."""

from typing import Literal

from pydantic import Field

from itx.access.loans import Loan
from itx.approvals.guard import Reason
from itx.platform.outcomes import Failure
from itx.platform.records import Input, Record
from itx.platform.store import put
from itx.platform.table import Key, Put
from itx.platform.taint import Taint

WAKE_KIND = "explanation"
_KEPT_SECONDS = 3600

Verdict = Literal["goes", "asks", "refused"]


class Question(Input):
    agent: str
    call: str = Field(max_length=20_000, description='JavaScript: `ctx.ops.restart("checkout")`.')
    tainted: bool = Field(False, description="Suppose that the agent has read untrusted text.")
    preset: str | None = Field(None, description="For an agent that does not exist yet.")
    person: str | None = Field(None, description="Whom it acts for. By default, nobody.")
    others_spoke: bool = Field(False, description="Suppose that others have spoken in the thread.")


class ExplainedCall(Record):
    path: list[str]
    depth: int
    """How many source capabilities it is made within. It follows the call that runs its script."""
    method: str | None = None
    host: str | None = None
    outcome: Verdict
    reasons: list[Reason]
    approvers: list[str] | None = None
    """Those whom its rule names. With none, operators approve."""
    quorum: int = 1
    asker_may_approve: bool = False
    approver_names: list[str] = []
    self_approval: bool = True
    needs_approver: bool = True
    lenders: list[Loan] = []
    """The person who must confirm the use of their own credentials, if one must."""


class Explanation(Record):
    explanation_id: str
    status: Literal["pending", "completed"] = "pending"
    agent: str
    is_new: bool = Field(False, description="There is no such agent, so a new one was supposed.")
    tainted: Taint | None = None
    outcome: Verdict | None = Field(None, description="The strictest among its calls.")
    calls: list[ExplainedCall] = []
    partial: bool = Field(False, description="More calls may follow the results of these.")
    paused: bool = Field(False, description="The project is paused, so nothing runs for now.")
    error: Failure | None = Field(None, description="Why the text gave no call to judge.")


class Ungranted(Record):
    """Something of a project's that the guard will ask about, and the step that ends that."""

    subject: str
    effect: str
    step: str


class Inquiry(Record):
    question: Question
    asked_at: float
    explanation: Explanation

    def row(self, project: str) -> Put:
        key = inquiry_key(project, self.explanation.explanation_id)
        return put(key, self, expires_at=self.asked_at + _KEPT_SECONDS)


def inquiry_key(project: str, explanation_id: str) -> Key:
    return Key(f"explanations#{project}", explanation_id)
