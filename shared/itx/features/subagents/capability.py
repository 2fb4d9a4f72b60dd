"""The calls of `ctx.agents`. A handle is shorthand for `ask` and `sendMessage` with a name."""

from dataclasses import dataclass, replace

from pydantic import Field, PositiveInt

from itx.agents.agents import Agents, Opening
from itx.agents.claims import Claims
from itx.agents.events import AgentConfigured, AgentCreated, Ask, ChildCreated, InputAdded
from itx.agents.settings import AgentSettings
from itx.agents.thread import Thread, check_agent_name
from itx.api.caller import Callers
from itx.capabilities.builtin import Builtin
from itx.contexts.arguments import Arguments
from itx.contexts.calls import Call, Effect, Pending, execution_partition
from itx.contexts.methods import method
from itx.contexts.reach import CONSULTS
from itx.contexts.registry import Registry
from itx.contexts.scope import Scope
from itx.executions.executions import Executions
from itx.platform.clock import Clock
from itx.platform.errors import ItxError
from itx.platform.ids import digest
from itx.platform.outcomes import Handle, Outcome
from itx.platform.records import Record
from itx.platform.settings import Limits, Settings
from itx.platform.store import put, retry_on_conflict, unchanged
from itx.platform.table import ConditionFailed, Key
from itx.streams.events import Draft, Event

_DAY_MS = 86_400_000
_MAX_NAME_CHARS = 100
_QUESTION = "{ message: string; timeoutMs?: number }"
_HANDLE = (
    f"Promise<{{ name: string; ask(args: {_QUESTION}): Promise<string | null>; "
    "sendMessage(args: { message: string }): Promise<void> }>"
)


class NewAgent(Arguments):
    shorthand = "name"
    name: str | None = None
    instructions: str | None = Field(None, max_length=50_000)


class Note(Arguments):
    shorthand = "message"
    message: str


class Question(Note):
    timeout_ms: float = Field(_DAY_MS, gt=0, le=30 * _DAY_MS)


class SubAgentLimits(Settings):
    max_sub_agents: PositiveInt = 32


class _Children(Record):
    """The agents that an execution with no agent of its own has made."""

    names: list[str] = []


@dataclass(eq=False)
class SubAgents(Builtin):
    name = "agents"
    reach = CONSULTS
    placement = "project"

    agents: Agents
    registry: Registry
    executions: Executions
    callers: Callers
    claims: Claims
    clock: Clock
    limits: Limits
    own_limits: SubAgentLimits

    @method(
        Effect.KEYED, signature=f"(args?: {{ name?: string; instructions?: string }}): {_HANDLE}"
    )
    def create(self, call: Call, args: NewAgent | None = None) -> Outcome:
        """Make a sub-agent, which has this context's capabilities and a conversation of its own."""
        args = args or NewAgent()
        return self._handle(self._create_child(call, args.name, args.instructions))

    @method(Effect.READ, signature=f"(name: string): {_HANDLE}")
    def get(self, call: Call, name: str) -> Outcome:
        """Find a sub-agent by the name that it was given, or any agent in reach by its full one."""
        caller = self.callers.of_call(call)
        child = _child_name(call.scope, check_agent_name(name))
        if len(child) <= _MAX_NAME_CHARS and caller.reaches_agent(child):
            thread = self.agents.thread(call.project, child)
            if thread.cursor.exists:
                return self._handle(child)
        return self._handle(self._in_reach(call, name).name)

    @method(Effect.KEYED)
    def send_message(self, call: Call, full_name: str, args: Note) -> None:
        """Give an agent a message, without waiting for its answer."""
        self._send(call, self._recipient(call, full_name), args.message, None)

    @method(
        Effect.KEYED, signature=f"(fullName: string, args: {_QUESTION}): Promise<string | null>"
    )
    def ask(self, call: Call, full_name: str, args: Question) -> Outcome | Pending:
        """Give an agent a message, and wait a day at most for its answer: null if it has none."""
        if reply := call.reply():
            return reply
        recipient = self._recipient(call, full_name)
        ask = Ask(
            execution_id=call.execution_id,
            call_id=call.id,
            askers=self._refuse_cycle(call, full_name),
        )
        sent = self._send(call, recipient, args.message, ask)
        # If agents ask each other at the same moment, the last to send sees the cycle here.
        self._refuse_cycle(call, full_name)
        deadline = sent.at + args.timeout_ms / 1000
        if self.clock.now() < deadline:
            return Pending(deadline)
        raise ItxError(
            "TIMEOUT",
            f"The agent {full_name} had not answered after {args.timeout_ms:,.0f} ms (timeoutMs). "
            "It has the message, and may still be working on it.",
        )

    def _handle(self, name: str) -> Outcome:
        return Outcome(value={"name": name}, handle=Handle(path=[self.name], args=[name]))

    def _in_reach(self, call: Call, name: str) -> Thread:
        """The caller is shown none of the thread's text, so the caller is not tainted."""
        name = self.callers.of_call(call).agent_name(name)
        return self.agents.thread(call.project, name).require()

    def _recipient(self, call: Call, name: str) -> Thread:
        thread = self._in_reach(call, name)
        if thread.state.archived:
            raise ItxError(
                "CONFLICT", f"The agent {name} is archived. Only a person can unarchive it."
            )
        return thread

    def _send(self, call: Call, recipient: Thread, message: str, ask: Ask | None) -> Event:
        actor = self.callers.of_call(call).actor
        added = InputAdded(
            content=message,
            actor=actor,
            person=call.turn.person,
            turn=call.turn,
            origin="agent",
            cause=call.cause,
            ask=ask,
            taint=call.taint,
        )
        return self.agents.send(call.project, recipient.name, added, None, call.id)

    def _refuse_cycle(self, call: Call, name: str) -> list[str]:
        """Return the agents that would wait for `name`. Raise if it is one of them."""
        waiting = call.scope.lineage[:1]
        for agent in waiting:  # The loop adds to the list as it goes.
            asks = self.agents.thread(call.project, agent).state.asks
            for ask in asks:
                if self.executions.is_open(call.project, ask.execution_id):
                    waiting += [asker for asker in ask.askers if asker not in waiting]
        if name in waiting:
            who = "this agent itself" if name == call.scope.agent else "waiting for this agent"
            raise ItxError(
                "CONFLICT",
                f"Asking {name} would make a cycle: it is {who}. Answer it in your reply, or use "
                "sendMessage, which does not wait.",
            )
        return waiting

    def _create_child(self, call: Call, short: str | None, instructions: str | None) -> str:
        """Return the name of the new agent, or of the one that this context already made with it.

        Each step may be repeated, so a crash between two loses nothing.
        """
        scope, limits = call.scope, self.limits
        if len(scope.lineage) > limits.max_depth:
            raise ItxError(
                "LIMIT_EXCEEDED",
                f"Sub-agents nest at most {limits.max_depth} deep (ITX_MAX_DEPTH). "
                "Do this work here.",
                {"limit": limits.max_depth},
            )
        name = _child_name(scope, digest(call.id)[:8] if short is None else check_agent_name(short))
        self.registry.child(scope, name)  # Raises now if the agent could not get its context.
        existing = self.agents.thread(call.project, name)
        _check_own(existing, scope)
        if not existing.cursor.exists:
            self.claims.check_name(call.project, name)
        created = AgentCreated(source="agent", parent_context=scope.context.id)
        taint = call.taint
        if scope.agent:
            parent = self._record_child(call, scope.agent, name)
            made = parent.state.created
            inherited = parent.state.settings.replace(grants=None, guard=None, trusted=None)
            if made.parent_context and inherited.instructions and not instructions:
                taint = taint or parent.head.taint  # A script may have written those instructions.
            created = created.replace(parent=scope.agent, root=scope.root_agent, preset=made.preset)
        else:
            self._record_child_without_parent(call, name)
            # The script picks the name, so it could pick one whose preset turns the guard off.
            inherited = AgentSettings(guard=True, trusted=[]) if call.guarded else AgentSettings()

        def configuration(thread: Thread) -> list[Draft]:
            _check_own(thread, scope)
            settings = thread.state.settings if thread.cursor.exists else inherited
            configured = AgentConfigured(
                settings=settings.replace(instructions=instructions or settings.instructions),
                actor=self.callers.of_call(call).actor,
            )
            return [replace(configured.draft(call.id), taint=taint)]

        self.agents.append(call.project, name, configuration, Opening(created))
        return name

    def _record_child(self, call: Call, parent: str, name: str) -> Thread:
        """The parent's stream is written first, since stop and delete find the child there."""
        cause = call.cause + self._later_round(call)

        def decision(thread: Thread) -> Thread:
            children = thread.require().state.children
            siblings = [child.name for child in children if child.cause == cause]
            if name not in siblings:
                self._check_room(siblings)
                thread.submit([ChildCreated(name=name, cause=cause).draft()])
            return thread

        return self.agents.transact(call.project, parent, decision)

    def _record_child_without_parent(self, call: Call, name: str) -> None:
        partition = execution_partition(call.project, call.execution_id)
        key = Key(partition, "agents" + self._later_round(call))
        for _ in retry_on_conflict("the script's list of agents"):
            stored = call.store.get(key, _Children)
            siblings = stored.value.names if stored else []
            if name in siblings:
                return
            self._check_room(siblings)
            try:
                call.store.write(
                    put(key, _Children(names=[*siblings, name]), when=unchanged(stored))
                )
                return
            except ConditionFailed:
                continue

    def _later_round(self, call: Call) -> str:
        """A suffix that gives each later round of a script its own count of sub-agents."""
        stored = self.executions.get(call.project, call.execution_id)
        return f"#{stored.value.round_id}" if stored and stored.value.round.number > 1 else ""

    def _check_room(self, siblings: list[str]) -> None:
        limit = self.own_limits.max_sub_agents
        if len(siblings) >= limit:
            raise ItxError(
                "LIMIT_EXCEEDED",
                f"The limit is {limit} sub-agents for one input (ITX_MAX_SUB_AGENTS). "
                "Give the work to those that exist: ctx.agents.get(name).",
                {"limit": limit},
            )


def _child_name(scope: Scope, short: str) -> str:
    """Presets and secrets match names by prefix, so only the project may pick a whole name."""
    return short if scope.is_project else f"{scope.agent or scope.context.id}.{short}"


def _check_own(thread: Thread, scope: Scope) -> None:
    if thread.cursor.exists and thread.state.created.parent_context != scope.context.id:
        raise ItxError(
            "CONFLICT",
            f"The name {thread.name} belongs to an agent that this context did not make. Choose "
            "another name, or none.",
        )
