"""Starting a trigger's run. The same run id never starts it twice."""

import logging
import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Protocol

from itx.agents.agents import Agents, Opening
from itx.agents.events import (
    ROUTE_SUFFIX,
    AgentCreated,
    InputAdded,
    MessageSent,
    Origin,
    PresetChosen,
)
from itx.agents.settings import ProjectSettings
from itx.agents.thread import Thread
from itx.contexts.registry import Registry
from itx.contexts.scope import Scope
from itx.contexts.turns import Turn
from itx.executions.events import ExecutionRequested
from itx.executions.executions import Executions
from itx.platform.actors import Actor
from itx.platform.clock import Clock
from itx.platform.errors import ItxError
from itx.platform.ids import digest
from itx.platform.jsontext import Json
from itx.platform.store import Store
from itx.platform.taint import Taint
from itx.streams.events import Draft
from itx.triggers.records import Destination, Run

logger = logging.getLogger(__name__)

DERIVED_NAME = re.compile(r"[a-z]+\.[a-z0-9_-]+\.[0-9a-f]{16}")
"""The form of the name of an agent that is named after its trigger."""


class ReportChannel(Protocol):
    """The port to the chat service in which a destination's `channel` lies."""

    kind: str
    """The name under which the agents' worker knows this service's `Channel`."""

    def address(self, channel_id: str) -> Json:
        """The address of a conversation that posts to this channel."""

    def check_id(self, channel_id: str) -> None:
        """Raise BAD_REQUEST if no channel can have this id."""

    def look_up_readers(self, project: str, address: Json) -> None:
        """If this is the address of a report, record whether outsiders can read its channel."""

    def home_of(self, agent: str) -> str | None:
        """A description of the chat thread of the agent with this name, or None if it has none."""

    def channel_of(self, agent: str) -> str | None:
        """The id of the channel that holds the thread of an agent of this name, if one does."""


def require_preset(store: Store, project: str, preset: str | None) -> None:
    """An agent whose preset is missing would run without the limits that it sets."""
    if preset is not None and ProjectSettings.read(store, project).preset(preset) is None:
        raise ItxError("BAD_REQUEST", f"There is no preset {preset}. Create it, or name another.")


@dataclass(frozen=True)
class Trigger:
    """A request for one run. If it needs an agent and names none, one is named after it."""

    project: str
    kind: Origin
    name: str
    destination: Destination
    run_id: str
    cause: str
    agent: str | None = None
    scope: Scope | None = None
    """The context that the trigger belongs to, if it belongs to one."""
    guarded: bool = False
    """Guarded code set it up."""
    by_member: bool = False
    """A member's own script set it up."""
    taint: Taint | None = None
    """The taint of the code that set it up, or of the delivery that fires it."""
    limiting_preset: str | None = None
    """The preset that limited the code which set it up. Runs fail if that preset is deleted."""
    turn: Turn = field(default_factory=Turn)
    """The turn that set it up. By default its runs act for nobody."""

    @property
    def actor(self) -> Actor:
        return Actor.of(self.kind, self.name)

    @property
    def turn_of_run(self) -> Turn:
        return self.turn.replace(id=self.run_id)

    @property
    def belongs_to_agent(self) -> bool:
        """Whether it lives in its agent's context, rather than finding the agent by name."""
        return bool(self.agent and self.scope)

    @property
    def script_agent(self) -> str | None:
        """A trigger's scripts share an agent, so that ctx.state lasts from one run to the next."""
        if self.agent or not self.destination.needs_agent:
            return self.agent
        return self._agent_name(self.scope.context.id if self.scope else "")

    @property
    def message_agent(self) -> str:
        """Each message gets a new agent, so that one cannot steer or crowd out the next."""
        return self.agent or self._agent_name(self.run_id)

    def _agent_name(self, distinction: str) -> str:
        slug = re.sub(r"[^a-z0-9_-]+", "-", self.name.lower())[:40]
        return f"{self.kind}.{slug}.{digest(self.name, distinction)[:16]}"


@dataclass(frozen=True)
class Triggers:
    store: Store
    clock: Clock
    registry: Registry
    executions: Executions
    agents: Agents
    channel: ReportChannel | None = None

    def check(self, destination: Destination, agent: str | None) -> None:
        """Raise unless runs could go to this destination and agent. It reads nothing."""
        if destination.channel:
            if self.channel is None:
                raise ItxError("BAD_REQUEST", "This server has no channels. Leave out the channel.")
            self.channel.check_id(destination.channel)
        home = self.channel.home_of(agent) if self.channel and agent else None
        if home and destination.needs_agent:
            raise ItxError(
                "BAD_REQUEST",
                f"{agent} lives in {home}, so it takes no other preset or channel. Leave out "
                "the agent, or those.",
            )

    def check_agent(self, project: str, agent: str | None) -> None:
        """Raise if a script made the agent that an operator's runs would go to."""
        if agent and self._is_made_by_script(project, agent):
            raise ItxError(
                "CONFLICT",
                f"A script made the agent {agent}, and could steer and read its runs. Delete that "
                "agent, or name another.",
            )

    def limiting_preset(self, scope: Scope) -> str | None:
        """The preset that lists the capabilities of a scope's agent, if one does."""
        if scope.root_agent is None:
            return None
        named = self.agents.thread(scope.project, scope.root_agent).state.created.preset
        settings = ProjectSettings.read(self.store, scope.project)
        return settings.limiting_preset(scope.root_agent, named)

    def run_script(self, trigger: Trigger, code: str, variables: Json = None) -> Run:
        project, agent = trigger.project, trigger.script_agent
        require_preset(self.store, project, trigger.destination.preset)
        request = ExecutionRequested(
            execution_id=trigger.run_id,
            code=code,
            vars=variables,
            actor=trigger.actor,
            person=trigger.turn.person,
            turn=trigger.turn_of_run,
            enqueued=True,
            guarded=trigger.guarded,
            by_member=trigger.by_member,
            taint=trigger.taint,
            announce="news" if trigger.destination.channel else "failure",
        )
        if agent:
            self._take_agent(trigger, agent)
            preset = self.agents.thread(project, agent).state.created.preset
            require_preset(self.store, project, preset)
            fork = trigger.scope if trigger.agent else None
            opening = self._opening(trigger)
            self.agents.enqueue(project, agent, request, trigger.cause, opening, fork)
        else:
            scope = trigger.scope or self.registry.scope(project)
            self.executions.request(scope, request, trigger.cause)
        return Run(at=self.clock.now(), execution_id=trigger.run_id, agent=agent)

    def send_message(self, trigger: Trigger, text: str, typed_urls: Sequence[str] = ()) -> Run:
        """`typed_urls` are those in the text that an operator wrote."""
        project, agent = trigger.project, trigger.message_agent
        require_preset(self.store, project, trigger.destination.preset)
        self._take_agent(trigger, agent)
        added = InputAdded(
            content=text,
            actor=trigger.actor,
            person=trigger.turn.person,
            turn=trigger.turn_of_run,
            origin=trigger.kind,
            cause=trigger.cause,
            taint=trigger.taint,
            typed_urls=list(typed_urls),
        )
        event = self.agents.send(project, agent, added, self._opening(trigger), trigger.run_id)
        return Run(at=self.clock.now(), agent=agent, offset=event.offset)

    def report(self, trigger: Trigger, error: ItxError) -> None:
        """Say that the run could not start: in the log, and in its thread or channel if any."""
        logger.error("Run %s of %s could not start: %s", trigger.run_id, trigger.actor, error.code)
        agent = trigger.script_agent
        if agent is None or self.agents.thread(trigger.project, agent).head.deleted:
            return
        if not trigger.belongs_to_agent and self._is_made_by_script(trigger.project, agent):
            return
        self._update_agent(trigger, agent)
        text = f"`{trigger.actor}` could not run. {error.message}"
        draft = MessageSent(text=text, kind="notice").draft(f"notice:{trigger.run_id}")
        draft = replace(draft, taint=trigger.taint)  # Whoever set the trigger up chose its name.
        self.agents.append(trigger.project, agent, lambda _: [draft], self._opening(trigger))

    def _is_made_by_script(self, project: str, agent: str) -> bool:
        return self.agents.thread(project, agent).state.created.parent_context is not None

    def _take_agent(self, trigger: Trigger, agent: str) -> None:
        if not trigger.belongs_to_agent:
            self.check_agent(trigger.project, agent)
        if trigger.limiting_preset and trigger.scope and not self.limiting_preset(trigger.scope):
            require_preset(self.store, trigger.project, trigger.limiting_preset)
        self._update_agent(trigger, agent)
        self._look_up_readers(trigger)

    def _look_up_readers(self, trigger: Trigger) -> None:
        """Nobody may ever write in a channel that takes reports, so no event says it is shared."""
        address = self._address(trigger)
        if address is None and trigger.agent:
            root = trigger.scope.root_agent if trigger.scope else None
            route = self.agents.thread(trigger.project, root or trigger.agent).state.route
            address = route.address if route else None
        if self.channel and address:
            self.channel.look_up_readers(trigger.project, address)

    def _opening(self, trigger: Trigger) -> Opening | None:
        if trigger.belongs_to_agent:
            return None  # A trigger that belongs to an agent must not bring it back once deleted.
        created = AgentCreated(source=trigger.kind, preset=trigger.destination.preset)
        address = self._address(trigger)
        return Opening(created, self._route_to(address) if address else [])

    def _address(self, trigger: Trigger) -> Json:
        channel_id = trigger.destination.channel
        return self.channel.address(channel_id) if self.channel and channel_id else None

    def _route_to(self, address: Json) -> list[Draft]:
        return [Draft(self.channel.kind + ROUTE_SUFFIX, address)] if self.channel else []

    def _update_agent(self, trigger: Trigger, agent: str) -> None:
        """Give an existing agent the destination's preset and channel.

        An agent that the operator named keeps whichever of the two the destination leaves out.
        """
        preset, address = trigger.destination.preset, self._address(trigger)
        is_own = trigger.agent is None

        def decision(thread: Thread) -> None:
            if thread.head.deleted and is_own:
                raise ItxError("CONFLICT", f"The agent {agent} is being deleted. Try again soon.")
            state, drafts = thread.state, []
            if (preset or is_own) and state.created.preset != preset:
                drafts.append(PresetChosen(preset=preset).draft())
            if (address or is_own) and (state.route and state.route.address) != address:
                drafts += self._route_to(address)
            if drafts and thread.cursor.exists:
                thread.submit(drafts)

        if trigger.destination.needs_agent:
            self.agents.transact(trigger.project, agent, decision)
