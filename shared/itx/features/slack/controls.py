"""The commands that stop work: `!stop` for a thread, and `!pause` and `!resume` for the project."""

from dataclasses import dataclass

from itx.agents.channel import Conversation, Reading, TryLater
from itx.approvals.approvals import Approvals
from itx.executions.pausing import Pauses
from itx.features.slack.admission import is_called_in
from itx.features.slack.approvers import Approvers
from itx.features.slack.commands import PAUSE, RESUME, STOP, command_in
from itx.features.slack.records import Received, ThreadRoute
from itx.features.slack.web_api import SlackApi, SlackError
from itx.features.slack.workspaces import Workspace

_LOOKUP_SECONDS = 3
_PAUSED = "The project is paused: no script runs and no agent answers. `!resume` lets it go on."


@dataclass(frozen=True)
class Controls:
    workspace: Workspace
    approvals: Approvals
    pauses: Pauses
    conversation: Conversation[ThreadRoute]

    def read(self, received: Received, received_at: float) -> Reading | None:
        """None unless it is one of these commands, from someone who may run it."""
        command, state = command_in(received), self.conversation.state
        if not (received.addressed or is_called_in(state)):
            return None
        is_operator = received.user in self.workspace.audience.operators
        if command == STOP and (is_operator or self._has_a_say(received)):
            return Reading(stopped_by=received.actor, notice="Stopped.")
        if command in (PAUSE, RESUME) and is_operator:
            project, actor = self.workspace.project, received.actor
            pause = self.pauses.set(project, command == PAUSE, actor, asked_at=received_at)
            return Reading(notice=_PAUSED if pause.paused else "The project is running.")
        return None

    def _has_a_say(self, received: Received) -> bool:
        """Whether they asked for the work, or are an approver of what it waits for."""
        if received.has_stopped or received.actor in self.conversation.state.asked_by:
            return True
        approvers = Approvers(self.workspace, SlackApi.of(self.workspace, _LOOKUP_SECONDS))
        pending = (each for _, each in self.approvals.pending(self.workspace.project))
        here = (each for each in pending if each.thread == self.conversation.agent)
        try:
            user = received.user or ""
            return any(each.allows(approvers.decider(user, each), "stop") for each in here)
        except SlackError as error:
            raise TryLater(error.retry_after) from error
