"""Pausing and resuming a project. No script may do either."""

from dataclasses import dataclass

from pydantic import Field

from itx.api.caller import Caller
from itx.api.procedure import Nothing, procedure
from itx.executions.pausing import Pause, Pauses, read_pause
from itx.platform.records import Input


class StartPause(Input):
    reason: str | None = Field(None, max_length=500, description="For other operators to read.")


@dataclass(frozen=True)
class PauseProcedures:
    pauses: Pauses

    @procedure("pause.get", "GET /pause", role="viewer")
    def get_pause(self, caller: Caller, _: Nothing) -> Pause:
        """Whether the project is paused, and who last paused or resumed it."""
        return read_pause(self.pauses.backend.store, caller.project)

    @procedure("pause.start", "POST /pause")
    def start_pause(self, caller: Caller, args: StartPause) -> Pause:
        """Hold every script and model request of the project. What arrives meanwhile is kept."""
        return self.pauses.set(caller.project, True, caller.actor, args.reason)

    @procedure("pause.end", "POST /resume")
    def end_pause(self, caller: Caller, _: Nothing) -> Pause:
        """Let a paused project go on from where it was."""
        return self.pauses.set(caller.project, False, caller.actor)
