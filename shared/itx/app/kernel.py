"""The kernel's layers, joined over one backend. Only `app` sees this, and hands out its parts."""

from collections.abc import Callable, Iterable, Sequence
from functools import cache, cached_property
from typing import TYPE_CHECKING

from itx.access.egress import Egress
from itx.access.people import People
from itx.access.projects import Projects
from itx.access.secrets import Secrets
from itx.access.tokens import Tokens
from itx.access.vault import Vault
from itx.agents.agents import Agents
from itx.agents.answering import Answering
from itx.agents.budgets import Budgets
from itx.agents.claims import Claims
from itx.agents.delegates import Delegates
from itx.agents.directory import Directory
from itx.agents.lifecycle import Lifecycle
from itx.agents.stopping import Stopper
from itx.api.caller import Callers
from itx.api.naming import MemberNames
from itx.api.procedure import ProcedureTable
from itx.approvals.approvals import Approvals
from itx.approvals.permits import Permits
from itx.contexts.capability import Catalogue
from itx.contexts.registry import Registry
from itx.executions.cancelling import Canceller
from itx.executions.executions import Executions
from itx.executions.questions import Questions
from itx.models.catalog import Models
from itx.models.provider import Provider
from itx.models.settings import Endpoint
from itx.platform.backend import Backend
from itx.platform.function import Function
from itx.platform.settings import Address, Limits
from itx.streams.streams import Streams

if TYPE_CHECKING:
    from itx.agents.arrivals import Arrivals
    from itx.agents.attachments import Attachments
    from itx.api.definitions import Definitions
    from itx.api.exposure import Links
    from itx.approvals.conditions import Compile, Conditions
    from itx.approvals.judging import Guard
    from itx.connections.code_flow import CodeFlow
    from itx.connections.connections import Connections, OpenServer
    from itx.connections.grants import Grants
    from itx.connections.invitations import Invitations
    from itx.parsers.parsers import Parsers
    from itx.sandbox.pool import SandboxPool


class Kernel:
    def __init__(
        self,
        backend: Backend,
        channel_kinds: Sequence[str],
        load_catalogue: Callable[["Kernel"], Catalogue],
        load_procedures: Callable[["Kernel"], Iterable[object]],
        model_provider: Callable[[Endpoint], Provider],
        make_sandboxes: Callable[[Limits], "SandboxPool"],
        load_claims: Callable[["Kernel"], Claims],
        load_oauth: Callable[[], "OpenServer"],
        compile_condition: "Compile",
    ) -> None:
        self._compile_condition = compile_condition
        self._load_claims, self._load_oauth = load_claims, load_oauth
        self._model_provider, self._make_sandboxes = model_provider, make_sandboxes
        self.backend = backend
        self.store, self.clock = backend.store, backend.clock
        self.streams = Streams(backend, channel_kinds)
        self.registry = Registry(self.store, self.streams, lambda: load_catalogue(self))
        self.executions = Executions(backend, self.streams)
        self.approvals = Approvals(backend, self.streams, self.executions)
        self.questions = Questions(backend, self.streams, self.executions)
        withdrawals = (self.approvals.withdraw_all, self.questions.withdraw_all)
        self.agents = Agents(backend, self.streams, self.registry, self.executions)
        delegates = Delegates(self.store, self.agents, self.executions)
        self.canceller = Canceller(backend, self.executions, withdrawals, delegates.stop)
        self.answering = Answering(backend, self.streams, self.agents, self.questions)
        self.stopper = Stopper(self.agents, self.executions, self.canceller)
        self.directory = Directory(self.store, self.executions)
        self.budgets = Budgets(backend, self.streams)
        self.projects = Projects(backend)
        self.people = People(backend)
        self.procedures = ProcedureTable(self.store, self.clock, lambda: load_procedures(self))

    @cached_property
    def callers(self) -> Callers:
        return Callers(
            self.store,
            self.agents,
            self.executions,
            self.registry,
            self.people,
            self.tokens,
            self.vault,
            lambda *name: MemberNames(self.store, self.secrets, self.claims).check(*name),
        )

    @cached_property
    def address(self) -> Address:
        return Address.from_env(self.backend.env)

    @cached_property
    def links(self) -> "Links":
        """This and `definitions` are imported late, since a worker starts without them."""
        from itx.api.exposure import Links

        return Links(self.store, self.clock, self.backend.keys, self.address)

    @cached_property
    def definitions(self) -> "Definitions":
        from itx.api.definitions import Definitions

        return Definitions(self.registry, self.links)

    @cached_property
    def guard(self) -> "Guard":
        from itx.approvals.judging import Guard
        from itx.approvals.panels import Panels

        panels = Panels(self.people, self.registry)
        return Guard(
            self.registry,
            self.secrets,
            Permits(self.store),
            self.agents.facts,
            panels,
            self.conditions,
        )

    @cached_property
    def conditions(self) -> "Conditions":
        from itx.approvals.conditions import Conditions

        return Conditions(self._compile_condition, self.people)

    @cached_property
    def tokens(self) -> Tokens:
        return Tokens(self.backend, self.projects, self.vault, self.people)

    @cached_property
    def vault(self) -> Vault:
        return Vault(self.backend)

    @cached_property
    def secrets(self) -> Secrets:
        return Secrets(self.backend, self.vault, lambda *asked: self.grants.for_secret(*asked))

    @cached_property
    def connections(self) -> "Connections":
        from itx.connections.connections import Connections

        return Connections(
            self.backend, self.vault, self.secrets, self.egress, self.invitations, self._load_oauth
        )

    @cached_property
    def grants(self) -> "Grants":
        from itx.connections.grants import Grants

        return Grants(self.backend, self.vault, self.people, self.connections)

    @cached_property
    def invitations(self) -> "Invitations":
        from itx.connections.invitations import Invitations

        return Invitations(self.backend)

    @cached_property
    def code_flow(self) -> "CodeFlow":
        from itx.connections.code_flow import CodeFlow

        return CodeFlow(self.clock, self.connections, self.grants, self.invitations)

    @cached_property
    def egress(self) -> Egress:
        return Egress(self.backend, self.secrets)

    @cached_property
    def models(self) -> Models:
        return Models(self.backend.env, self.clock, self._model_provider, self.backend.model_env)

    @cached_property
    def sandboxes(self) -> "SandboxPool":
        """The runner has the sandbox, and so does the API, which only checks syntax with it."""
        return self._make_sandboxes(self.backend.limits)

    @cached_property
    def parsers(self) -> "Parsers":
        from itx.parsers.parsers import Parsers
        from itx.parsers.tasks import ParserLimits

        function = self.backend.parser or _child_processes()
        return Parsers(function, ParserLimits.from_env(self.backend.env))

    @cached_property
    def attachments(self) -> "Attachments":
        from itx.agents.attachments import Attachments
        from itx.features.workspace.own_files import OwnFiles
        from itx.features.workspace.storage import Storages

        storages = Storages(self.store, self.backend.blobs, self.backend.env)
        own_files = OwnFiles(storages, self.streams, self.registry)
        return Attachments(self.backend, self.streams, own_files.has)

    @cached_property
    def arrivals(self) -> "Arrivals":
        from itx.agents.arrivals import Arrivals

        return Arrivals(self.attachments, self.parsers, self.clock)

    @cached_property
    def claims(self) -> Claims:
        return self._load_claims(self)

    @cached_property
    def lifecycle(self) -> Lifecycle:
        return Lifecycle(
            self.backend,
            self.streams,
            self.agents,
            self.registry,
            self.executions,
            self.canceller,
            self.tokens,
            self.claims,
        )


@cache
def _child_processes() -> Function:
    """The kernels of one process share them, so that their number is bounded for the machine."""
    from itx.parsers.processes import ChildProcesses

    return ChildProcesses()
