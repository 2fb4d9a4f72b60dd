"""Asking whether an agent's call would go, wait or be refused. No script may ask."""

from dataclasses import dataclass

from pydantic import Field

from itx.agents.agents import Agents
from itx.agents.settings import ProjectSettings
from itx.api.caller import Caller
from itx.api.polling import Wait, poll
from itx.api.procedure import procedure
from itx.approvals.explanations import WAKE_KIND, Explanation, Inquiry, Question, inquiry_key
from itx.platform.backend import Backend
from itx.platform.errors import ItxError
from itx.platform.ids import new_id
from itx.platform.records import Input
from itx.streams.wakes import GRACE_SECONDS, Wake, send_wake


class Explain(Question):
    wait: Wait = 0


class GetExplanation(Input):
    explanation_id: str = Field(max_length=100)
    wait: Wait = 0


@dataclass(frozen=True)
class ExplanationProcedures:
    backend: Backend
    agents: Agents

    @procedure("explanations.ask", "POST /explanations", reads=True)
    def ask(self, caller: Caller, args: Explain) -> Explanation:
        """Whether an agent's call would go, wait or be refused, and why. The call is not made."""
        project = caller.project
        self._check_agent(project, args)
        pending = Explanation(explanation_id=new_id("why"), agent=args.agent)
        question = Question(**args.model_dump(exclude={"wait"}))
        inquiry = Inquiry(question=question, asked_at=self.backend.clock.now(), explanation=pending)
        self.backend.store.write(inquiry.row(project))
        self._wake(project, pending.explanation_id)
        return self._awaited(project, pending.explanation_id, args.wait).explanation

    @procedure("explanations.get", "GET /explanations/{explanationId}")
    def get(self, caller: Caller, args: GetExplanation) -> Explanation:
        """An explanation that was asked for in the last hour. `wait` waits for it to complete."""
        inquiry = self._awaited(caller.project, args.explanation_id, args.wait)
        is_late = self.backend.clock.now() > inquiry.asked_at + GRACE_SECONDS
        # A lost wake matters only while someone polls, so the poll repeats it and no timer does.
        if is_late and inquiry.explanation.status == "pending":
            self._wake(caller.project, args.explanation_id)
        return inquiry.explanation

    def _check_agent(self, project: str, args: Explain) -> None:
        exists = self.agents.thread(project, args.agent).cursor.exists
        if args.preset is None:
            return
        if exists:
            message = f"preset: {args.agent} exists, and has its own settings. Give a new name."
            raise ItxError("BAD_REQUEST", message)
        if ProjectSettings.read(self.backend.store, project).preset(args.preset) is None:
            raise ItxError("NOT_FOUND", f"There is no preset {args.preset[:100]}.")

    def _wake(self, project: str, explanation_id: str) -> None:
        send_wake(self.backend, Wake(kind=WAKE_KIND, project=project, target=explanation_id))

    def _awaited(self, project: str, explanation_id: str, wait: float) -> Inquiry:
        def read() -> Inquiry:
            found = self.backend.store.read(inquiry_key(project, explanation_id), Inquiry)
            if found is None:
                raise ItxError("NOT_FOUND", f"There is no explanation {explanation_id}.")
            return found

        return poll(self.backend, wait, read, lambda found: found.explanation.status != "pending")
