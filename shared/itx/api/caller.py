"""Who calls a procedure, and which agents, executions and contexts they may access.

Anything that a caller may not access is reported as not found, so that they cannot tell it exists.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import TypeVar, get_args

from itx.access.names import Names
from itx.access.people import People, Person, Role
from itx.access.tokens import Principal, Tokens
from itx.access.vault import Vault
from itx.agents.agents import Agents, Opening
from itx.agents.events import AgentCreated
from itx.agents.thread import Thread, check_agent_name
from itx.agents.visibility import Visibility
from itx.api.paging import visible_page
from itx.contexts.calls import Call
from itx.contexts.contexts import granted
from itx.contexts.registry import Registry, no_such_context
from itx.contexts.scope import Scope
from itx.executions.executions import Executions
from itx.executions.records import Execution
from itx.platform.actors import AGENT, Actor, PersonRef
from itx.platform.errors import ItxError
from itx.platform.ids import digest, new_id
from itx.platform.records import Record
from itx.platform.rider import preparing
from itx.platform.store import Store
from itx.platform.taint import Taint
from itx.streams.heads import Head

R = TypeVar("R", bound=Record)

_CONCEALED = "~"
"""This starts an encrypted cursor. No plain one starts with it."""


@dataclass(frozen=True)
class Caller:
    """A caller is either a token, which sets `principal`, or a script, which sets `scope`."""

    _parts: "Callers"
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

    @property
    def by_member(self) -> bool:
        """Whether the code, schedules and definitions that it sends are a member's own."""
        return self.scope.by_member if self.scope else self.role != "admin"

    @cached_property
    def sees_all(self) -> bool:
        """False if private threads, or the project's own context, may be hidden from it.

        What a script reads lands in its thread, for all of that thread's readers. So an agent's
        guarded code sees no other private thread, whomever it acts for.
        """
        in_thread = self.call and self.call.guarded and self.call.scope.agent
        return self.role == "admin" and not in_thread

    @cached_property
    def _visibility(self) -> Visibility:
        return Visibility(self._parts.store, self._parts.agents, self.project)

    @cached_property
    def _person_now(self) -> Person | None:
        if self.principal:
            return self.principal.person
        return (
            self._parts.people.of_account(self.project, self.person.account)
            if self.person
            else None
        )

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
        if self._model_thread is None:
            return None
        return self._parts.agents.thread(self.project, self._model_thread).head.taint

    @preparing()
    def take_in(self, taint: Taint | None) -> None:
        """Note that the answer holds text which has this taint.

        An MCP client's model reads the answer, and its thread stands for what that model knows.
        """
        if self.call:
            self.call.take_in(taint)
        elif taint and self._model_thread and self.source == "mcp":
            self._parts.agents.taint(self.project, self._model_thread, taint)

    @property
    def _model_thread(self) -> str | None:
        session = self.principal.session if self.principal else None
        return session.agent if session else self.own_agent

    @property
    def own_agent(self) -> str | None:
        holder = self.scope or self.principal
        return holder.agent if holder else None

    @property
    def reaches_all(self) -> bool:
        return self._spans_project and self.sees_all

    @property
    def _spans_project(self) -> bool:
        return self.scope.is_project if self.scope else self.own_agent is None

    def new_id(self, prefix: str) -> str:
        """Make an id. A call that is repeated with the same idempotency key gets the same one."""
        if self.idempotency_key is None:
            return new_id(prefix)
        return f"{prefix}_{digest(self.project, self.idempotency_key)}"

    def reaches_agent(self, name: str, head: Head | None = None) -> bool:
        """Whether its token or context covers the agent, and it may see it. `head` saves a read."""
        return self.spans_agent(name) and self.sees_agent(name, head)

    def sees_agent(self, name: str, head: Head | None = None) -> bool:
        """Whether its privacy allows it. An agent that has gone may have been private."""
        if self.sees_all:
            return True
        visibility = self._visibility
        if (head := head or visibility.head(name)) is None:
            return False
        root, readership = visibility.root_of(name, head)
        if self.scope and self.scope.agent:
            is_own = root == self.scope.root_agent
        else:
            is_own = bool(self._person_now and visibility.is_for(self._person_now, readership))
        return is_own or visibility.is_shared(readership)

    def spans_agent(self, name: str) -> bool:
        """A token may access its own agent. A script also has descendants and granted agents."""
        if self._spans_project:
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
        made_in = self._parts.agents.thread(self.project, name).state.created.parent_context
        return made_in is not None and self._owns_context(made_in)

    @property
    def agent_prefixes(self) -> list[str] | None:
        """The prefixes of the other agents that the caller may reach, or None for any name."""
        if self.scope is None:
            return None if self._spans_project else []
        if self.scope.agent is None:
            return None
        starts = [each.removesuffix("*") for each in self.scope.grants.agents]
        return None if "" in starts else [f"{self.scope.agent}.", *starts]

    def agent_name(self, name: str) -> str:
        """Check a name that was given. It passes if no agent has it yet."""
        spans = self.spans_agent(check_agent_name(name))
        head = self._visibility.head(name) if spans and not self.sees_all else None
        if not spans or (head and not self.sees_agent(name, head)):
            raise ItxError("NOT_FOUND", f"There is no agent {name}.")
        return name

    def opening(
        self, name: str, source: str | None = None, owner: PersonRef | None = None
    ) -> Opening | None:
        """How this caller creates an agent that it has named, if that is missing."""
        if self.role != "admin" and name != self.own_agent:
            if self._visibility.head(name):
                self.agent_name(name)
                return None
            self._parts.check_member_name(self.project, name)

        def check_existing(thread: Thread) -> None:
            """Someone else may have made it since the name was checked."""
            if thread.cursor.exists and not self.sees_agent(name, thread.head):
                raise ItxError("NOT_FOUND", f"There is no agent {name}.")
            if owner:
                self.check_direct(thread, owner)

        created = AgentCreated(source=source or self.source, owner=owner.account if owner else None)
        return Opening(created, check_existing=check_existing)

    def check_direct(self, thread: Thread, person: PersonRef) -> None:
        """Whoever asks for a direct thread must not have their words land in another kind."""
        account = thread.state.readership.owner
        owner = self._parts.people.of_account(self.project, account) if account else None
        if thread.cursor.exists and not (owner and person.account in owner.accounts):
            raise ItxError(
                "CONFLICT",
                f"{thread.name} exists, and is not {person.id}'s direct thread. Choose another "
                "name.",
            )

    def page(self, items: Iterable[tuple[str, R | None]], limit: int) -> tuple[list[R], str | None]:
        """A page in which None stands for what is hidden. `place` reads its cursor."""
        return visible_page(items, limit, self._concealed)

    def place(self, cursor: str | None) -> str | None:
        """Where a listing goes on from."""
        if not (cursor and cursor.startswith(_CONCEALED)):
            return cursor
        try:
            return self._parts.vault.open(self.project, "cursor", cursor.removeprefix(_CONCEALED))
        except ItxError:
            raise ItxError("BAD_REQUEST", "after: give the `next` of the page before.") from None

    def with_names(self, answer: R) -> R:
        """A script gets none, since a name is text that its owner may have chosen."""
        if self.principal is None:
            return answer
        return Names(self._parts.people, self._parts.tokens, self.project).added_to(answer)

    def _concealed(self, cursor: str) -> str:
        """The cursor of something hidden holds its name."""
        return _CONCEALED + self._parts.vault.seal(self.project, "cursor", cursor)

    def thread(self, name: str) -> Thread:
        thread = self._parts.agents.thread(self.project, self.agent_name(name)).require()
        self.take_in(thread.head.taint)
        return thread

    def execution(self, execution_id: str) -> Execution:
        stored = self._parts.executions.get(self.project, execution_id)
        if stored is None or not self.reaches_execution(stored.value):
            raise ItxError("NOT_FOUND", f"There is no execution {execution_id[:100]}.")
        self.take_in(stored.value.taint)
        return stored.value

    def reaches_execution(self, execution: Execution) -> bool:
        """An execution with no agent could read every thread, so only admins see it."""
        if self.reaches_all:
            return True
        if execution.agent:
            return self.reaches_agent(execution.agent)
        return self.sees_all and self._owns_context(execution.context)

    def take_in_journal(self, execution: Execution) -> None:
        """Call this after reading it, since an open execution may have been tainted meanwhile."""
        if self.call and execution.status != "completed":
            self.execution(execution.id)

    def context(self, context_id: str) -> Scope:
        """A script may access its context and those below, and an agent's token its agent's."""
        if self.scope:
            scope = self._parts.registry.scope_within(self.scope, context_id)
        else:
            scope = self._parts.registry.scope(self.project, context_id)
            if not self._spans_project and scope.agent != self.own_agent:
                raise no_such_context(context_id)
        if not self.sees_context(scope.root_agent):
            raise no_such_context(context_id)
        return scope.for_member(self.by_member)

    def sees_context(self, agent: str | None) -> bool:
        """`agent` is the one that the context belongs to. Any other context is the operators'."""
        if self.sees_all or (agent and self.scope and agent == self.scope.root_agent):
            return True
        return agent is not None and self.sees_agent(agent)

    def scope_of_agent(self, name: str | None) -> Scope:
        """Find the named agent's context, or with no name the caller's own."""
        if self.scope and name is None:
            return self.scope
        agent = self.own_agent if name is None else self.agent_name(name)
        if agent is None:
            return self._parts.registry.scope(self.project).for_member(self.by_member)
        # An agent's token may be used before anyone has spoken to its agent.
        opening = Opening.of(self.source) if agent == self.own_agent else None
        scope = self._parts.agents.ready(self.project, agent, opening).scope
        # A script may be allowed to message an agent, and yet not to use its context.
        return self.context(scope.context.id) if self.scope else scope.for_member(self.by_member)

    def _owns_context(self, context_id: str) -> bool:
        """A script owns the contexts at or below its nearest agent or narrowed fork.

        If it has neither, it owns those at or below its own context.
        """
        if self.scope is None:
            return False
        boundaries = (each for each in self.scope.chain if each.agent or each.only is not None)
        top = next(boundaries, self.scope.context)
        try:
            return self._parts.registry.scope(self.project, context_id).above(top.id) is not None
        except ItxError:
            return False


@dataclass(frozen=True)
class Callers:
    """Makes the caller for a token, a command or a script's call."""

    store: Store
    agents: Agents
    executions: Executions
    registry: Registry
    people: People
    tokens: Tokens
    vault: Vault
    check_member_name: Callable[[str, str], None]
    """Given a project and a name, it raises unless a member may create that agent."""

    def of_token(self, principal: Principal, project: str, source: str = "api") -> Caller:
        return Caller(self, project, principal.actor, principal, source=source)

    def of_command(self, name: str, project: str) -> Caller:
        """A command that runs a server of its own needs no token to use a whole project."""
        return Caller(self, project, Actor(name))

    def of_call(self, call: Call) -> Caller:
        actor = Actor.of(AGENT, call.scope.agent) if call.scope.agent else call.actor
        return Caller(
            self,
            call.project,
            actor,
            scope=call.scope,
            source="agent",
            idempotency_key=call.id,
            cause=call.cause,
            call=call,
        )
