"""`ctx.withdrawApproval`: lets an agent take back what it has asked people to approve."""

from dataclasses import dataclass

from itx.approvals.approvals import Approval, Approvals
from itx.capabilities.builtin import Builtin
from itx.contexts.calls import Call, Effect, Plan
from itx.contexts.capability import Holdable
from itx.contexts.methods import method
from itx.contexts.reach import WITHIN
from itx.contexts.scope import Scope
from itx.executions.cancelling import Canceller
from itx.executions.executions import Executions
from itx.platform.actors import AGENT, Actor
from itx.platform.errors import ItxError
from itx.platform.jsontext import Json


@dataclass(eq=False)
class Withdraw(Builtin):
    name = "withdrawApproval"
    reach = WITHIN

    approvals: Approvals
    executions: Executions
    canceller: Canceller

    def offered(self, scope: Scope) -> bool:
        return scope.agent is not None

    def holdable(self, scope: Scope, below: list[str]) -> list[Holdable]:
        return []

    @method(None, path="", signature="(approvalId?: string): Promise<{ withdrawn: string[] }>")
    def withdraw(self, call: Call, approval_id: str | None = None) -> Plan:
        """Take back a request for approval by cancelling the script that waits for it.

        With no id, take back all of this agent's and its sub-agents'.
        """
        # No rule holds it, since taking a request back must never need an approval itself.
        return Plan(Effect.KEYED, lambda: self._withdraw(call, approval_id), inert=True)

    def _withdraw(self, call: Call, approval_id: str | None) -> Json:
        project, actor = call.project, Actor.of(AGENT, call.scope.agent or "")
        if approval_id is None:
            waiting = (each for _, each in self.approvals.pending(project))
            chosen = [each for each in waiting if self._is_own(call, each)]
        else:
            chosen = [self._named(call, approval_id)]
        for execution_id in {each.execution_id for each in chosen}:
            self.canceller.cancel(project, execution_id, actor)
        return {"withdrawn": [each.approval_id for each in chosen]}

    def _named(self, call: Call, approval_id: str) -> Approval:
        approval = self.approvals.get(call.project, approval_id)
        if approval is None or not self._is_own(call, approval):
            raise ItxError("NOT_FOUND", f"This agent has no approval {approval_id[:100]}.")
        if approval.status == "approved":
            raise ItxError(
                "CONFLICT", "It is too late: the call was approved, and may have been made."
            )
        return approval

    def _is_own(self, call: Call, approval: Approval) -> bool:
        """What an operator or a schedule runs in the agent's context is not its request."""
        if approval.execution_id == call.execution_id:
            return False
        if call.scope.agent not in (approval.agent, approval.thread):
            return False
        stored = self.executions.get(call.project, approval.execution_id)
        return stored is not None and stored.value.actor.kind == AGENT
