"""`ctx.describe` and `ctx.search`: how a model finds calls that its prompt does not spell out."""

from dataclasses import dataclass

from itx.api.describing import Description, Match, describe, search
from itx.capabilities.builtin import Builtin
from itx.contexts.calls import Call, Effect
from itx.contexts.methods import method
from itx.contexts.reach import WITHIN
from itx.contexts.registry import Registry


@dataclass(eq=False)
class Describe(Builtin):
    name = "describe"
    reach = WITHIN

    registry: Registry

    @method(Effect.READ, path="")
    def describe(self, call: Call, name: str | None = None) -> Description:
        """List this context's capabilities, or give one's TypeScript `declarations`."""
        return describe(self.registry, call.scope, name, call.take_in)


@dataclass(eq=False)
class Search(Builtin):
    name = "search"
    reach = WITHIN

    registry: Registry

    @method(Effect.READ, path="")
    def search(self, call: Call, words: str) -> list[Match]:
        """Find the calls that best match some words, across all capabilities."""
        return search(self.registry, call.scope, words, call.take_in)
