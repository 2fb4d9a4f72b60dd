"""`ctx.sleep`, which `setTimeout` also uses."""

from typing import Annotated

from pydantic import Field

from itx.capabilities.builtin import Builtin
from itx.contexts.calls import Call, Effect, Sleep
from itx.contexts.capability import Holdable
from itx.contexts.methods import method
from itx.contexts.reach import WITHIN
from itx.contexts.scope import Scope
from itx.platform.errors import ItxError

_MAX_DAYS = 30


class Sleeping(Builtin):
    name = "sleep"
    reach = WITHIN

    def holdable(self, scope: Scope, below: list[str]) -> list[Holdable]:
        return []

    @method(Effect.READ, path="", signature="(ms: number): Promise<void>")
    def sleep(self, call: Call, ms: Annotated[float, Field(strict=True)]) -> Sleep:
        """Wait for some milliseconds, up to 30 days. A long wait costs nothing."""
        if ms > _MAX_DAYS * 86_400_000:
            raise ItxError(
                "BAD_REQUEST",
                f"A sleep is limited to {_MAX_DAYS} days. Schedule anything that is later.",
            )
        # `sleep(deadline - Date.now())` is negative once the deadline has passed.
        return Sleep(call.issued_at + max(ms, 0) / 1000)
