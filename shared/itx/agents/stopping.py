"""Stopping the work that waits for an approval."""

from dataclasses import dataclass

from itx.agents.agents import Agents
from itx.approvals.approvals import Approval
from itx.executions.cancelling import Canceller
from itx.executions.executions import Executions
from itx.platform.actors import AGENT, Actor
from itx.platform.errors import unless_gone


@dataclass(frozen=True)
class Stopper:
    agents: Agents
    executions: Executions
    canceller: Canceller

    def stop(self, project: str, approval: Approval, actor: Actor) -> None:
        """Cancel its script, and end the turn of a model that wrote it. It may be repeated."""
        stored = self.executions.get(project, approval.execution_id)
        if stored is None or stored.value.status == "completed":
            return
        # The turn ends first, or the model would be told of the cancellation and try again.
        if approval.thread and stored.value.actor.kind == AGENT:
            for agent in dict.fromkeys(filter(None, (approval.thread, approval.agent))):
                with unless_gone():
                    self.agents.stop(project, agent, actor, f"stop:{approval.approval_id}")
        self.canceller.cancel(project, approval.execution_id, actor)
