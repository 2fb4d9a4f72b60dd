"""`ctx.fork`: child contexts, whose definitions and data are their own."""

from dataclasses import dataclass

from pydantic import Field

from itx.agents.claims import Claims
from itx.api.contexts import ContextInfo, deletable_with
from itx.capabilities.builtin import Builtin
from itx.contexts import resolution
from itx.contexts.arguments import Arguments
from itx.contexts.calls import Call, Effect
from itx.contexts.contexts import Context
from itx.contexts.methods import method
from itx.contexts.reach import WITHIN
from itx.contexts.registry import Registry
from itx.platform.errors import ItxError
from itx.platform.ids import digest
from itx.platform.outcomes import Handle, Outcome

_HANDLE = "typeof ctx & { id: string; name: string | null }"


class ForkOptions(Arguments):
    shorthand = "name"
    name: str | None = Field(None, max_length=100)
    capabilities: list[str] | None = Field(None, max_length=500)


@dataclass(eq=False)
class Fork(Builtin):
    name = "fork"
    reach = WITHIN

    registry: Registry
    claims: Claims

    @method(
        Effect.KEYED,
        path="",
        signature=f"(options?: {{ name?: string; capabilities?: string[] }}): {_HANDLE}",
    )
    def fork(self, call: Call, options: ForkOptions | None = None) -> Outcome:
        """Make a child context. With `capabilities`, it inherits only those."""
        options = options or ForkOptions()
        parent = self.registry.refreshed(call.scope)
        only = None if options.capabilities is None else sorted(set(options.capabilities))
        child = self.registry.child(parent, f"ctx_{digest(call.id)}")
        child = child.replace(name=options.name, only=only, name_taint=call.taint)
        for name in only or ():
            resolution.require(self.registry, parent, name)
        call.once(lambda receipt: self.registry.create(child, receipt))
        return _handle(child)

    @method(Effect.READ, signature=f"(id: string): {_HANDLE}")
    def get(self, call: Call, id: str) -> Outcome:
        """A fork that was made earlier, of this context or of one of its forks."""
        fork = self._own_fork(call, id)
        if fork.name:
            call.take_in(fork.name_taint)
        return _handle(fork)

    @method(Effect.READ, path="list")
    def list_forks(self, call: Call) -> list[ContextInfo]:
        """This context's forks."""
        children = self.registry.children(call.scope.context)
        return [ContextInfo.of(child, call.take_in) for child in children if child.agent is None]

    @method(Effect.KEYED)
    def delete(self, call: Call, id: str) -> None:
        """Delete a fork with its definitions and data. One that is already gone is no error."""
        try:
            fork = self._own_fork(call, id)
        except ItxError as error:
            if error.code == "NOT_FOUND":
                return
            raise
        self.claims.check_deletion(deletable_with(self.registry, fork))
        self.registry.delete(fork)

    def _own_fork(self, call: Call, context_id: str) -> Context:
        found = self.registry.scope_within(call.scope, context_id)
        if found.agent != call.scope.agent or found.context.id == call.scope.context.id:
            raise ItxError("NOT_FOUND", f"{context_id[:100]} is not a fork of this context.")
        return found.context


def _handle(context: Context) -> Outcome:
    value = {"id": context.id, "context": context.id, "name": context.name}
    return Outcome(value=value, handle=Handle(context=context.id))
