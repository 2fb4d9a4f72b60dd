"""`ctx.cancelScript`: lets a model end a script of its own that is no longer wanted."""

from dataclasses import dataclass
from functools import partial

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

_MAX_ID_CHARS = 100


@dataclass(eq=False)
class CancelScript(Builtin):
    name = "cancelScript"
    reach = WITHIN
    yields_name = True
    survives_narrowing = True

    executions: Executions
    canceller: Canceller

    def offered(self, scope: Scope) -> bool:
        return scope.agent is not None

    def holdable(self, scope: Scope, below: list[str]) -> list[Holdable]:
        return []

    @method(None, path="", signature="(executionId: string): Promise<void>")
    def cancel_script(self, call: Call, execution_id: str) -> Plan:
        """Cancel an unfinished script of this agent's model, with its questions and waits."""
        # No rule holds it, since giving work up must never need an approval.
        return Plan(Effect.KEYED, partial(self._cancel, call, execution_id), inert=True)

    def _cancel(self, call: Call, execution_id: str) -> None:
        """What an operator or a schedule runs in the agent's context is not the model's to end."""
        actor, execution_id = Actor.of(AGENT, call.scope.agent or ""), execution_id[:_MAX_ID_CHARS]
        stored = self.executions.get(call.project, execution_id)
        is_own = stored and (stored.value.agent, stored.value.actor) == (call.scope.agent, actor)
        if not is_own or execution_id == call.execution_id:
            raise ItxError("NOT_FOUND", f"This agent's model has no other script {execution_id}.")
        self.canceller.cancel(call.project, execution_id, actor)
