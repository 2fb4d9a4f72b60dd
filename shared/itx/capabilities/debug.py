"""`ctx.debug`: where a script is running."""

from collections.abc import Callable
from dataclasses import dataclass

from itx.agents.agents import Agents
from itx.capabilities.builtin import Builtin
from itx.contexts.calls import Call, Effect
from itx.contexts.methods import method
from itx.contexts.reach import WITHIN
from itx.platform.records import Record
from itx.platform.settings import Address


class DebugInfo(Record):
    project: str
    agent: str
    context: str
    execution_id: str
    model: str | None
    console: str


@dataclass(eq=False)
class Debug(Builtin):
    name = "debug"
    reach = WITHIN
    placement = "agent"

    agents: Agents
    address: Address
    default_model: Callable[[], str | None]

    @method(Effect.READ, path="")
    def debug(self, call: Call) -> DebugInfo:
        """The project, agent, context and model, and a link to the console."""
        agent = call.scope.agent or ""
        settings = self.agents.ready(call.project, agent).settings
        return DebugInfo(
            project=call.project,
            agent=agent,
            context=call.scope.context.id,
            execution_id=call.execution_id,
            model=settings.model or self.default_model(),
            console=self.address.link(f"/#/{call.project}/agents/{agent}"),
        )

    @method(Effect.READ, path="debug")
    def debug_as_member(self, call: Call) -> DebugInfo:
        """The same as ctx.debug()."""
        return self.debug(call)
