"""How a round of an execution's own script begins, in a live run and a dry one alike."""

from dataclasses import dataclass

from itx.contexts.scope import Scope
from itx.executions.issued import CallSite
from itx.executions.records import Execution, Script
from itx.platform.taint import Taint
from itx.sandbox.behaviour import behaviour_of
from itx.sandbox.protocol import Program


@dataclass(frozen=True)
class Opening:
    site: CallSite
    program: Program
    taint: Taint | None

    @classmethod
    def of(cls, execution: Execution, script: Script, scope: Scope) -> "Opening":
        written_clean = execution.began_with is None
        scope = scope.for_member(execution.by_member)
        site = CallSite(scope, None, execution.guarded, written_clean, (script.code,))
        program = Program(
            code=script.code,
            vars=script.vars,
            seed=execution.seed,
            now=execution.round.started_at or execution.started_at or 0,
            behaviour=behaviour_of(execution.behaviour_version),
        )
        return cls(site, program, execution.began_with or execution.round.taint)
