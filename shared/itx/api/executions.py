"""Running scripts, and inspecting and cancelling their executions."""

from dataclasses import dataclass
from typing import Literal

from pydantic import Field

from itx.agents.agents import Agents
from itx.agents.erasing import Eraser
from itx.api.caller import Caller
from itx.api.paging import MAX_PAGE, Limit, page
from itx.api.polling import Wait, poll
from itx.api.procedure import Done, procedure
from itx.approvals.approvals import Approval, Approvals, approval_id_of, console_path, held_in
from itx.connections.invitations import Invitations
from itx.connections.waits import awaited_by
from itx.contexts.registry import Registry
from itx.executions.cancelling import Canceller
from itx.executions.events import ExecutionRequested, Writes
from itx.executions.executions import Executions
from itx.executions.journal import JournalEntry, read_journal
from itx.executions.pausing import read_pause
from itx.executions.questions import Question, asked_in
from itx.executions.records import Execution, Round, Script, Status
from itx.executions.rounds import last_deleted_round
from itx.platform.actors import Actor, Named, PersonRef
from itx.platform.backend import Backend
from itx.platform.clock import iso_time
from itx.platform.errors import ItxError
from itx.platform.ids import new_id
from itx.platform.jsontext import Json
from itx.platform.outcomes import Failure, Handle
from itx.platform.records import Input, Record
from itx.platform.rider import tell_rider
from itx.platform.settings import Address

_MAX_AWAITED = 50
_REPORT_SECONDS = 5


class AwaitedApproval(Record):
    approval_id: str
    path: list[str]
    expires_at: str
    url: str = Field(description="Where an approver can read and decide it, in the console.")


class AwaitedConnection(Record):
    key: str
    person: str | None = Field(description="Who must connect an account. Null is an operator.")
    expires_at: str
    url: str = Field(description="Where they find their own link, in the console.")


class ExecutionInfo(Named):
    execution_id: str
    status: Status
    ok: bool | None = None
    result: Json = None
    error: Failure | None = None
    logs: list[str] = []
    duration_ms: int | None = None
    writes: Writes | None = Field(
        None, description="If it failed or returned nothing: what it had changed, or may have."
    )
    approvals: list[AwaitedApproval] = Field(
        [], description=f"The first {_MAX_AWAITED} approvals that it is waiting for."
    )
    questions: list[Question] = Field(
        [], description=f"The first {_MAX_AWAITED} questions that it is waiting on."
    )
    connections: list[AwaitedConnection] = Field(
        [], description="The connections to which it waits for an account to be connected."
    )
    paused: bool = Field(False, description="It is open, and its project is paused.")
    round: int = Field(1, description="It rises each time that the script starts afresh.")
    agent: str | None
    context: str
    actor: Actor
    person: PersonRef | None = Field(None, description="Whom it acts for.")
    created_at: str


class RunScript(Input):
    code: str
    vars: Json = None
    agent: str | None = Field(None, description="Run in this agent's context and lane.")
    context: str | None = Field(None, description="Run in this context, not the project's.")
    wait: Wait = 0


class OneExecution(Input):
    execution_id: str


class GetExecution(OneExecution):
    wait: Wait = 0


CallStatus = Literal["running", "waiting", "settled", "cancelled", "unknown"]


class CallInfo(Record):
    call_id: str
    parent: str | None
    """If a defined capability made this call, this is the call that it was answering."""
    path: list[str]
    args: list[Json]
    status: CallStatus
    """`unknown` means that the call was sent, and the execution ended before its outcome came."""
    ok: bool | None
    result: Json
    error: Failure | None
    void: bool = Field(False, description="It resolved to `undefined`, and not to null.")
    handle: Handle | None = Field(None, description="What calls on its result stand for.")
    logs: list[str]
    revision: str | None
    approval: Approval | None
    issued_at: str
    settled_at: str | None


class ListCalls(OneExecution):
    after: int = Field(0, ge=0, description="The `next` of the page before.")
    limit: Limit = MAX_PAGE
    round: int | None = Field(None, ge=1, description="An earlier round's, not the latest's.")


class CallPage(Record):
    calls: list[CallInfo]
    next: str | None


def _call_status(execution: Execution, entry: JournalEntry) -> CallStatus:
    if entry.outcome:
        return "settled"
    if execution.status == "completed":
        return "unknown" if entry.intent or entry.writes else "cancelled"
    return "running" if entry.intent else "waiting"


def _as_of_round(execution: Execution, number: int) -> Execution:
    latest = execution.round.number
    if number > latest:
        raise ItxError("NOT_FOUND", f"The execution has no round {number}: its latest is {latest}.")
    if number == latest:
        return execution
    return execution.replace(round=Round(number=number), status="completed")


def _call_info(execution: Execution, entry: JournalEntry, approval: Approval | None) -> CallInfo:
    outcome = entry.outcome
    return CallInfo(
        call_id=entry.call_id,
        parent=entry.parent,
        path=entry.path,
        args=entry.args,
        status=_call_status(execution, entry),
        ok=outcome.error is None if outcome else None,
        result=outcome.value if outcome else None,
        error=outcome.error if outcome else None,
        void=bool(outcome and outcome.void),
        handle=outcome.handle if outcome else None,
        logs=entry.logs,
        revision=entry.pin.revision if entry.pin else None,
        approval=approval.replace(args=[]) if approval else None,
        issued_at=iso_time(entry.issued_at),
        settled_at=iso_time(entry.at) if outcome else None,
    )


@dataclass(frozen=True)
class ExecutionProcedures:
    backend: Backend
    agents: Agents
    registry: Registry
    executions: Executions
    approvals: Approvals
    canceller: Canceller
    eraser: Eraser

    @procedure(
        "executions.run",
        "POST /executions",
        role="member",
        access="agent",
        capability="scripts",
        keyed=True,
    )
    def run_script(self, caller: Caller, args: RunScript) -> ExecutionInfo:
        """Run a script. The answer is 200 if it completes within `wait`, and otherwise 202."""
        project = caller.project
        request = ExecutionRequested(
            execution_id=caller.new_id("exe"),
            code=args.code,
            vars=args.vars,
            actor=caller.actor,
            person=caller.person,
            enqueued=True,
            guarded=caller.guarded,
            by_member=caller.by_member,
            taint=caller.taint,
        )
        named = None if args.agent is None else caller.agent_name(args.agent)
        scope = None if args.context is None else caller.context(args.context)
        if named and scope and scope.agent != named:
            raise ItxError("NOT_FOUND", f"The agent {named} has no context {args.context}.")
        agent = scope.agent if scope else named or caller.own_agent
        cause = new_id("cause")
        if agent:
            opening = None if scope else caller.opening(agent)
            self.agents.enqueue(project, agent, request, cause, opening, scope)
        elif caller.by_member:
            message = "Only an admin may run a script in the project's context. Name an agent."
            raise ItxError("FORBIDDEN", message)
        else:
            self.executions.request(scope or self.registry.scope(project), request, cause)
        return self.get_execution(
            caller, GetExecution(execution_id=request.execution_id, wait=args.wait)
        )

    @procedure(
        "executions.get",
        "GET /executions/{executionId}",
        role="viewer",
        access="agent",
        capability="scripts",
        scripts=True,
    )
    def get_execution(self, caller: Caller, args: GetExecution) -> ExecutionInfo:
        """An execution with its whole result. `wait` waits for it to complete."""
        return read_execution(self.backend, self.executions, caller, args.execution_id, args.wait)

    @procedure(
        "executions.cancel",
        "POST /executions/{executionId}/cancel",
        role="member",
        access="agent",
        capability="scripts",
        scripts=True,
        keyed=True,
        audit="executionId",
        stops=True,
    )
    def cancel_execution(self, caller: Caller, args: OneExecution) -> ExecutionInfo:
        """Cancel an execution. One that has completed stays as it is."""
        execution = caller.execution(args.execution_id)
        self.canceller.cancel(caller.project, execution.id, caller.actor)
        return self.get_execution(caller, GetExecution(execution_id=execution.id))

    @procedure("executions.delete", "DELETE /executions/{executionId}", audit="executionId")
    def delete_execution(self, caller: Caller, args: OneExecution) -> Done:
        """Delete a completed execution, with its script, calls, approvals and questions."""
        execution = caller.execution(args.execution_id)
        if execution.status == "completed":  # Its agent may be just about to take the outcome.
            poll(self.backend, _REPORT_SECONDS, lambda: self.eraser.is_finished(execution), bool)
        tell_rider(agent=execution.agent)
        self.eraser.delete(caller.project, execution.id)
        return Done()

    @procedure(
        "executions.calls",
        "GET /executions/{executionId}/calls",
        role="viewer",
        access="agent",
        capability="scripts",
        scripts=True,
    )
    def list_calls(self, caller: Caller, args: ListCalls) -> CallPage:
        """An execution's journal: each call that it made, with its outcome."""
        latest = caller.execution(args.execution_id)
        execution = _as_of_round(latest, args.round or latest.round.number)
        if args.round and args.round <= last_deleted_round(self.backend.store, latest):
            raise ItxError("NOT_FOUND", f"Round {args.round} was old, and its calls were deleted.")
        approvals = {
            a.approval_id: a for a in self.approvals.of_execution(caller.project, execution.id)
        }
        written = read_journal(self.backend.store, execution).latest.values()
        journal = sorted(written, key=lambda entry: entry.order)
        caller.take_in_journal(latest)
        # Only operators see a capability's inner calls, which use its own state and secrets.
        entries = [it for it in journal if caller.is_operator or it.parent is None][args.after :]
        calls = (
            (
                str(n),
                _call_info(execution, e, approvals.get(approval_id_of(execution.id, e.call_id))),
            )
            for n, e in enumerate(entries, args.after + 1)
        )
        found, following = page(calls, args.limit)
        return CallPage(calls=found, next=following)

    # The source has a route of its own, so that polling an execution stays cheap.
    @procedure(
        "executions.script",
        "GET /executions/{executionId}/script",
        role="viewer",
        access="agent",
        capability="scripts",
    )
    def get_script(self, caller: Caller, args: OneExecution) -> Script:
        """The code that an execution runs, and its variables."""
        execution = caller.execution(args.execution_id)
        stored = self.backend.store.get(execution.script_key, Script)
        if stored is None:  # Its thread is being deleted.
            raise ItxError("NOT_FOUND", f"There is no execution {execution.id}.")
        return stored.value


def read_execution(
    backend: Backend, executions: Executions, caller: Caller, execution_id: str, wait: float
) -> ExecutionInfo:
    """Wait up to `wait` seconds for an execution to complete, and describe it as it then is."""
    execution = poll(
        backend,
        wait,
        lambda: caller.execution(execution_id),
        lambda found: found.status == "completed",
    )
    info = ExecutionInfo(
        execution_id=execution.id,
        status=execution.status,
        round=execution.round.number,
        agent=execution.agent,
        context=execution.context,
        actor=execution.actor,
        person=execution.person,
        created_at=execution.created_at,
    )
    if execution.status != "completed":
        logs = executions.logs_so_far(execution)
        caller.take_in_journal(execution)
        return info.replace(
            logs=logs,
            approvals=_awaited(backend, execution),
            questions=_unanswered(backend, execution),
            connections=_unconnected(backend, execution),
            paused=read_pause(backend.store, execution.project).paused,
        )
    # A read beside DynamoDB's commit of a transaction can see some of its rows and not others.
    done = executions.completion(execution)
    return info.replace(**dict(done)) if done else info.replace(status="running")


def _unanswered(backend: Backend, execution: Execution) -> list[Question]:
    if execution.status != "waiting":
        return []
    now, asked = backend.clock.now(), asked_in(backend.store, execution.project, execution.id)
    still_open = (each for each in asked if each.is_open(now))
    return sorted(still_open, key=lambda each: each.created_at)[:_MAX_AWAITED]


def _unconnected(backend: Backend, execution: Execution) -> list[AwaitedConnection]:
    if execution.status != "waiting":
        return []
    url = Address.from_env(backend.env).link(f"/#/{execution.project}/connections")
    return [
        AwaitedConnection(
            key=each.key,
            person=each.person.id if each.person else None,
            expires_at=iso_time(each.expires_at),
            url=url,
        )
        for each in awaited_by(Invitations(backend), execution.project, execution.id)
    ]


def _awaited(backend: Backend, execution: Execution) -> list[AwaitedApproval]:
    held = held_in(backend.store, execution.project, execution.id) if execution.attempt else []
    pending = sorted(
        (a for a in held if a.status == "pending"), key=lambda a: a.order or a.created_at
    )
    address = Address.from_env(backend.env)
    return [
        AwaitedApproval(
            approval_id=each.approval_id,
            path=each.path,
            expires_at=each.expires_at,
            url=address.link(console_path(execution.project, each.approval_id)),
        )
        for each in pending[:_MAX_AWAITED]
    ]
