"""`ctx.startAfresh`: how a script repeats for months without filling its journal."""

from itx.capabilities.builtin import Builtin
from itx.contexts.calls import Call, Effect
from itx.contexts.methods import method
from itx.contexts.reach import WITHIN
from itx.platform.errors import ItxError
from itx.platform.jsontext import Json
from itx.platform.outcomes import Outcome


class StartAfresh(Builtin):
    name = "startAfresh"
    reach = WITHIN
    yields_name = True

    @method(Effect.READ, path="", signature="(vars?: unknown): Promise<never>")
    def start_afresh(self, call: Call, vars: Json = None) -> Outcome:
        """End this round of the script, and run it again from the top with these vars."""
        if call.script_id != call.execution_id:
            raise ItxError(
                "BAD_REQUEST", "A capability cannot start afresh. Only the calling script can."
            )
        return Outcome(value=vars, starts_afresh=True)
