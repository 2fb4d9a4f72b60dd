"""`ctx.thread`: lets an agent archive its own thread."""

from dataclasses import dataclass

from itx.agents.lifecycle import ArchiveResult, Lifecycle
from itx.capabilities.builtin import Builtin
from itx.contexts.calls import Call, Effect
from itx.contexts.methods import method
from itx.contexts.reach import WITHIN
from itx.platform.actors import AGENT, Actor


@dataclass(eq=False)
class OwnThread(Builtin):
    name = "thread"
    reach = WITHIN
    placement = "agent"

    lifecycle: Lifecycle

    @method(Effect.KEYED)
    def archive(self, call: Call) -> ArchiveResult:
        """Archive this thread once the turn has ended, unless new input arrives first."""
        agent = call.scope.agent or ""
        return self.lifecycle.archive(
            call.project,
            agent,
            Actor.of(AGENT, agent),
            after_turn=True,
            by_operator=False,
            idempotency_key=call.id,
        )
