"""Stopping the sub-agents that a cancelled script was waiting for."""

from dataclasses import dataclass

from itx.agents.agents import Agents
from itx.agents.state import AgentState
from itx.executions.executions import Executions
from itx.executions.journal import read_journal
from itx.executions.records import Execution
from itx.platform.actors import RUNTIME
from itx.platform.errors import unless_gone
from itx.platform.ids import NAME
from itx.platform.store import Store

_ASK = ["agents", "ask"]


@dataclass(frozen=True)
class Delegates:
    store: Store
    agents: Agents
    executions: Executions

    def stop(self, execution: Execution) -> None:
        """Otherwise their work would go on, and their questions and approvals would stay open."""
        project, actor = execution.project, execution.cancelled_by or RUNTIME
        for call in read_journal(self.store, execution).latest.values():
            if call.ruled_path != _ASK or call.outcome or not call.args:
                continue
            name = str(call.args[0])
            if not NAME.fullmatch(name):  # A call can be held for approval before this is checked.
                continue
            with unless_gone():
                if self._works_only_for(self.agents.thread(project, name).state, execution):
                    self.agents.stop(project, name, actor, f"stop:{execution.id}")

    def _works_only_for(self, state: AgentState, execution: Execution) -> bool:
        """An agent that a person made, or that another script still waits for, goes on."""
        created, askers = state.created, {each.execution_id for each in state.asks}
        is_child = created.parent_context is not None and created.parent == execution.agent
        if not (is_child and execution.id in askers):
            return False
        others = self.executions.get_many(execution.project, sorted(askers))
        return all(it.value.status == "completed" or it.value.cancelled_by for it in others)
