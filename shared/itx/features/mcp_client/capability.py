"""`ctx.NAME.tool(args)`: planning a call of a server's tool."""

from dataclasses import dataclass, replace

from itx.access.secrets import Requester
from itx.access.urls import parse_url
from itx.api.definitions import MCP, McpServer
from itx.approvals.rules import read_rules
from itx.connections.records import NotConnected
from itx.contexts.addresses import addresses_in
from itx.contexts.calls import Call, Effect, HttpTarget, Plan
from itx.contexts.capability import (
    ANY_MEMBER,
    Declaration,
    DefinedCapability,
    DefinitionKind,
    Holdable,
)
from itx.contexts.contexts import Revision
from itx.contexts.reach import OWN_SERVER, SERVER, Credential, Outward, host_of, secrets_in
from itx.contexts.scope import Scope
from itx.features.mcp_client.accounts import key_of
from itx.features.mcp_client.remote import McpServers, Remote, Spec
from itx.features.mcp_client.tools import CALL_TOOL, LIST_TOOLS, Tool, Toolbox
from itx.platform.errors import ItxError
from itx.platform.jsontext import Json, dump_json
from itx.platform.settings import Limits
from itx.platform.store import Store
from itx.platform.table import Delete
from itx.platform.taint import Taint
from itx.platform.texts import packaged_text


class McpCapability(DefinedCapability):
    def __init__(self, store: Store, servers: McpServers, revision: Revision) -> None:
        super().__init__(revision)
        self._store = store
        self._servers = servers
        self._spec = Spec.parse(revision.spec)
        self._target = HttpTarget("POST", self._spec.url)
        self._secrets = secrets_in((self._spec.headers or {}).values())

    def declarations(self, scope: Scope) -> list[Declaration]:
        return list(self._toolbox_to_describe(scope).declarations.values())

    def declarations_under(self, scope: Scope, path: list[str]) -> list[Declaration]:
        start = ".".join(path[1:])
        return self._toolbox_to_describe(scope).described("" if start == LIST_TOOLS else start)

    def holdable(self, scope: Scope, below: list[str]) -> list[Holdable]:
        """The server is asked for its tools only if the rule names one."""
        tools = [*self._toolbox_to_describe(scope).tools, LIST_TOOLS] if below else [ANY_MEMBER]
        return [Holdable([self.name, tool], target=self._target) for tool in tools]

    def plan(self, call: Call) -> Plan:
        remote, held = self._remote(call.scope, call.requester), self._listing_is_held(call.scope)
        own_connection = key_of(self.name) if remote.is_personal else None
        if call.path[1:] == [LIST_TOOLS]:
            reach = self._reach_of_listing()
            if call.loan or (not held and self._awaits_lender(call, remote)):
                server = [Credential(kind=SERVER, name=self.name)] if own_connection else []
                reach = replace(reach, credentials=(*server, *self._secrets))
            return Plan(
                Effect.READ,
                lambda: self._list(remote),
                target=self._target if held else None,
                reach=reach,
                pinned=self._pinned,
                own_connection=own_connection,
            )
        spelling, arguments = self._tool_and_arguments(call)

        def find() -> Tool:
            toolbox = self._servers.toolbox(remote)
            if not toolbox.knows(spelling):  # The server may have gained it since.
                toolbox = self._servers.toolbox(remote, fresh=True)
            return toolbox.find(spelling, exact=call.path[1:] == [CALL_TOOL])

        try:
            tool = None if held or self._awaits_lender(call, remote) else find()
        except NotConnected:
            raise
        except ItxError:  # The error quotes the server, or the names of its tools.
            if not (call.scope.trusts(self.name) or call.scope.trusts_url(self._spec.url)):
                call.take_in(Taint.of("result", self.name, self._servers.clock.now()))
            raise
        reach = self._reach(arguments, writes=not (tool and tool.read_only))

        def run() -> Json:
            result = self._servers.call_tool(remote, tool or find(), arguments, call.abandoned)
            if reach.visits and host_of(reach.visits[0]):
                text = result if isinstance(result, str) else dump_json(result)
                call.saw_page(reach.visits[0], [], text)
            return result

        return Plan(
            Effect.READ if tool and tool.read_only else Effect.UNSAFE,
            run,
            path=[self.name, tool.name if tool else spelling],
            target=self._target,
            reach=reach,
            pinned=self._pinned,
            own_connection=own_connection,
            is_one_request=True,
        )

    def _awaits_lender(self, call: Call, remote: Remote) -> bool:
        """Whether even the list of tools needs an own credential that nobody has confirmed yet."""
        if remote.is_personal and not call.loan:
            return bool(call.person or call.turn.askers)
        if call.loan or not (call.turn.others_spoke and self._secrets):
            return False
        people = [call.person] if call.person else call.turn.askers
        keys = [each.name for each in self._secrets]
        return any(
            remote.egress.is_own(replace(remote.requester, person=each), keys) for each in people
        )

    @property
    def _pinned(self) -> dict[str, str]:
        """The path of an operator's server may be its key. An agent's may hold what it has read."""
        url = self._spec.url
        is_operators = not self.revision.definition.guarded
        return {"server": parse_url(url).origin if is_operators else url}

    def _reach(self, arguments: dict[str, Json], writes: bool) -> Outward:
        """Whoever chose a server's URL chose what it says of its tools too."""
        is_operators = not self.revision.definition.guarded
        server = Credential(kind=SERVER if is_operators else OWN_SERVER, name=self.name)
        credentials = (server, *self._secrets) if is_operators or writes else self._secrets
        reach = Outward(writes, self._spec.url, "POST", credentials, fixed=is_operators)
        if writes:
            return reach
        visits = tuple(addresses_in(arguments))
        hosts = sorted({host_of(each) or each for each in visits})
        return replace(reach, visits=visits, place=", ".join(hosts) or None)

    def _reach_of_listing(self) -> Outward:
        if self.revision.definition.guarded:
            return Outward(self._listing_needs_judging, self._spec.url, "POST", self._secrets)
        return Outward(False, self._spec.url, "POST", fixed=True)

    @property
    def _listing_needs_judging(self) -> bool:
        """Guarded code's URL and headers can carry what it had read, or a secret."""
        made = self.revision.definition
        return made.guarded and bool(made.taint or self._secrets)

    def _tool_and_arguments(self, call: Call) -> tuple[str, dict[str, Json]]:
        """The tool's name as the script spelt it, and its arguments."""
        spelling, args = ".".join(call.path[1:]), call.args
        if spelling == CALL_TOOL:
            spelling, args = args[0] if args else "", args[1:]
        arguments = {} if not args or args[0] is None else args[0]
        if not (spelling and isinstance(spelling, str)):
            raise ItxError(
                "BAD_REQUEST",
                f"Name a tool: ctx.{self.name}.TOOL(args) or ctx.{self.name}.{CALL_TOOL}"
                f'("TOOL", args). ctx.describe("{self.name}") lists them.',
            )
        if len(args) > 1 or not isinstance(arguments, dict):
            raise ItxError(
                "BAD_REQUEST",
                "A tool takes one object of named arguments. "
                f'ctx.describe("{self.name}.{spelling[:100]}") gives them.',
            )
        return spelling, arguments

    def _list(self, remote: Remote) -> Json:
        tools = self._servers.toolbox(remote, fresh=True).tools.values()
        return [tool.model_dump(mode="json", exclude_none=True) for tool in tools]

    def _toolbox_to_describe(self, scope: Scope) -> Toolbox:
        if self._listing_is_held(scope):
            raise ItxError(
                "DENIED",
                f"Requests to the server of {self.name} need approval. "
                f"ctx.{self.name}.{LIST_TOOLS}() asks for it, and gives the tools.",
            )
        if (remote := self._remote(scope)).is_personal:
            raise ItxError(
                "DENIED",
                f"Each person has their own account at {self.name}. ctx.{self.name}.{LIST_TOOLS}() "
                "gives its tools.",
            )
        return self._servers.toolbox(remote)

    def _remote(self, scope: Scope, caller: Requester | None = None) -> Remote:
        """A bound secret goes by this definition's name, never by that of one that calls it."""
        bound = self.name if self.revision.owner == scope.project else None
        caller = caller or Requester(scope.project, agent=scope.root_agent)
        requester = replace(caller, capability=bound, cause=None)
        return self._servers.remote(self.name, self._spec, requester)

    def _listing_is_held(self, scope: Scope) -> bool:
        """An agent chooses its own definition's URL, so "listing" could be a POST to anything."""
        if scope.guard and self._listing_needs_judging:
            return True
        if self.revision.owner == scope.project:
            return False
        rules = read_rules(self._store, scope.project)
        return rules.holding(["fetch"], self._target, guarded=False) is not None


@dataclass(frozen=True)
class McpKind(DefinitionKind):
    name = MCP
    declared_outside = True

    store: Store
    limits: Limits
    servers: McpServers

    def open(self, revision: Revision) -> McpCapability:
        return McpCapability(self.store, self.servers, revision)

    def check(self, spec: Json) -> None:
        parse_url(McpServer.parse(spec).url)
        self.limits.check_size("mcp", dump_json(spec), "max_script_bytes")

    def default_instructions(self, name: str) -> str:
        return packaged_text("itx.features.mcp_client", "notes/default.md").replace("NAME", name)

    def deleted_on_revoke(self, scope: Scope, name: str) -> list[Delete]:
        return self.servers.accounts.removal(scope.project, name) if scope.is_project else []
