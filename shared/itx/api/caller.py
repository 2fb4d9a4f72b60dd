"""Who calls a procedure, and which agents, executions and contexts they may access.

Anything that a caller may not access is reported as not found, so that they cannot tell it exists.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import get_args

from itx.access.people import People, Person, Role
from itx.access.tokens import Principal
from itx.agents.agents import Agents, Opening
from itx.agents.thread import Thread, check_agent_name
from itx.contexts.calls import Call
from itx.contexts.contexts import granted
from itx.contexts.registry import Registry, no_such_context
from itx.contexts.scope import Scope
from itx.executions.executions import Executions
from itx.executions.records import Execution
from itx.platform.actors import AGENT, Actor, PersonRef
from itx.platform.errors import ItxError
from itx.platform.ids import digest, new_id
from itx.platform.taint import Taint


@dataclass(frozen=True)
class Caller:
    """A caller is either a token, which sets `principal`, or a script, which sets `scope`."""

    _agents: Agents
    _executions: Executions
    _registry: Registry
    _people: People
    project: str
    actor: Actor
    principal: Principal | None = None
    scope: Scope | None = None
    source: str = "api"
    """Any agent that this caller creates is labelled with this."""
    idempotency_key: str | None = None
    cause: str | None = None
    call: Call | None = None

    @property
    def person(self) -> PersonRef | None:
        """The holder of a person's token, or whom a script acts for."""
        if self.call:
            return self.call.person
        return self.principal.person.ref if self.principal and self.principal.person else None

    @cached_property
    def role(self) -> Role:
        """A token with no person, and an operator's code, are limited only by their reach."""
        if self.person is None or (self.call and not self.call.guarded):
            return "admin"
        # Someone who was deleted has the least role, and someone known only from chat is a member.
        return (self._person_now.role or "member") if self._person_now else "viewer"

    def has_role(self, role: Role) -> bool:
        return get_args(Role).index(self.role) >= get_args(Role).index(role)

    @property
    def is_operator(self) -> bool:
        """Whether it is an admin, or a project's token with no person. No script is."""
        return self.scope is None and self.own_agent is None and self.role == "admin"

    @cached_property
    def _person_now(self) -> Person | None:
        if self.principal:
            return self.principal.person
        return self._people.of_account(self.project, self.person.account) if self.person else None

    @property
    def guarded(self) -> bool:
        """Whether the code, schedules and definitions that it sends are not an operator's."""
        if self.call:
            return self.call.guarded
        return self.source == "mcp" or not self.is_operator

    @property
    def taint(self) -> Taint | None:
        """The mark for whatever it stores or sends.

        Whoever holds an agent's token reads that thread, and so writes with the thread's taint.
        """
        if self.call:
            return self.call.taint
        if self.own_agent is None:
            return None
        return self._agents.thread(self.project, self.own_agent).head.taint

    def take_in(self, taint: Taint | None) -> None:
        """Note that the answer holds text which has this taint.

        An MCP client's model reads the answer, and its thread stands for what that model knows.
        """
        if self.call:
            self.call.take_in(taint)
        elif taint and self.own_agent and self.source == "mcp":
            self._agents.taint(self.project, self.own_agent, taint)

    @property
    def own_agent(self) -> str | None:
        holder = self.scope or self.principal
        return holder.agent if holder else None

    @property
    def reaches_all(self) -> bool:
        return self.scope.is_project if self.scope else self.own_agent is None

    def new_id(self, prefix: str) -> str:
        """Make an id. A call that is repeated with the same idempotency key gets the same one."""
        if self.idempotency_key is None:
            return new_id(prefix)
        return f"{prefix}_{digest(self.project, self.idempotency_key)}"

    def reaches_agent(self, name: str) -> bool:
        """A token may access its own agent. A script also has descendants and granted agents."""
        if self.reaches_all:
            return True
        if name == self.own_agent:
            # A narrowed fork must not get its agent, which has more capabilities, to act for it.
            return not (self.scope and self.scope.is_narrowed_fork)
        if self.scope is None:
            return False
        if granted(self.scope.grants.agents, name):
            return True
        if self.scope.agent and not name.startswith(f"{self.scope.agent}."):
            return False
        made_in = self._agents.thread(self.project, name).state.created.parent_context
        return made_in is not None and self._owns_context(made_in)

    @property
    def agent_prefixes(self) -> list[str] | None:
        """Each agent that it reaches, but for its own, starts with one. None rules out no name."""
        if self.scope is None:
            return None if self.reaches_all else []
        if self.scope.agent is None:
            return None
        starts = [each.removesuffix("*") for each in self.scope.grants.agents]
        return None if "" in starts else [f"{self.scope.agent}.", *starts]

    def agent_name(self, name: str) -> str:
        if not self.reaches_agent(check_agent_name(name)):
            raise ItxError("NOT_FOUND", f"There is no agent {name}.")
        return name

    def thread(self, name: str) -> Thread:
        thread = self._agents.thread(self.project, self.agent_name(name)).require()
        self.take_in(thread.head.taint)
        return thread

    def execution(self, execution_id: str) -> Execution:
        stored = self._executions.get(self.project, execution_id)
        if stored:
            execution = stored.value
            if self.reaches_all or (
                self.reaches_agent(execution.agent)
                if execution.agent
                else self._owns_context(execution.context)
            ):
                self.take_in(execution.taint)
                return execution
        raise ItxError("NOT_FOUND", f"There is no execution {execution_id[:100]}.")

    def take_in_journal(self, execution: Execution) -> None:
        """Call this after reading it, since an open execution may have been tainted meanwhile."""
        if self.call and execution.status != "completed":
            self.execution(execution.id)

    def context(self, context_id: str) -> Scope:
        """A script may access its context and those below, and an agent's token its agent's."""
        if self.scope:
            return self._registry.scope_within(self.scope, context_id)
        scope = self._registry.scope(self.project, context_id)
        if not self.reaches_all and scope.agent != self.own_agent:
            raise no_such_context(context_id)
        return scope

    def scope_of_agent(self, name: str | None) -> Scope:
        """Find the named agent's context, or with no name the caller's own."""
        if self.scope and name is None:
            return self.scope
        agent = self.own_agent if name is None else self.agent_name(name)
        if agent is None:
            return self._registry.scope(self.project)
        # An agent's token may be used before anyone has spoken to its agent.
        opening = Opening.of(self.source) if agent == self.own_agent else None
        scope = self._agents.ready(self.project, agent, opening).scope
        # A script may be allowed to message an agent, and yet not to use its context.
        return self.context(scope.context.id) if self.scope else scope

    def _owns_context(self, context_id: str) -> bool:
        """A script owns the contexts at or below its nearest agent or narrowed fork.

        If it has neither, it owns those at or below its own context.
        """
        if self.scope is None:
            return False
        boundaries = (each for each in self.scope.chain if each.agent or each.only is not None)
        top = next(boundaries, self.scope.context)
        try:
            return self._registry.scope(self.project, context_id).above(top.id) is not None
        except ItxError:
            return False


@dataclass(frozen=True)
class Callers:
    """Makes the caller for a token, a command or a script's call."""

    agents: Agents
    executions: Executions
    registry: Registry
    people: People

    def of_token(self, principal: Principal, project: str, source: str = "api") -> Caller:
        return Caller(
            self.agents,
            self.executions,
            self.registry,
            self.people,
            project,
            principal.actor,
            principal,
            source=source,
        )

    def of_command(self, name: str, project: str) -> Caller:
        """A command that runs a server of its own needs no token to use a whole project."""
        return Caller(
            self.agents, self.executions, self.registry, self.people, project, Actor(name)
        )

    def of_call(self, call: Call) -> Caller:
        actor = Actor.of(AGENT, call.scope.agent) if call.scope.agent else call.actor
        return Caller(
            self.agents,
            self.executions,
            self.registry,
            self.people,
            call.project,
            actor,
            scope=call.scope,
            source="agent",
            idempotency_key=call.id,
            cause=call.cause,
            call=call,
        )
