"""`ctx.NAME.tool(args)`: planning a call to a server that is reached over HTTP."""

from dataclasses import dataclass, replace

from itx.access.secrets import Requester
from itx.access.urls import parse_url
from itx.api.definitions import MCP, McpServer
from itx.approvals.rules import read_rules
from itx.capabilities.asking import Asking
from itx.connections.records import NotConnected
from itx.contexts.calls import Call, Effect, HttpTarget, Plan
from itx.contexts.capability import (
    ANY_MEMBER,
    Declaration,
    DefinedCapability,
    DefinitionKind,
    Holdable,
)
from itx.contexts.contexts import Revision
from itx.contexts.reach import SERVER, Credential, Outward, secrets_in
from itx.contexts.scope import Scope
from itx.features.mcp_client.accounts import key_of
from itx.features.mcp_client.inputs import ServerInput
from itx.features.mcp_client.kept_sessions import KeptSessions
from itx.features.mcp_client.known_tools import KnownTools
from itx.features.mcp_client.remote import Remote, Spec
from itx.features.mcp_client.requests import (
    Request,
    names_its_tool,
    resource_request,
    tool_and_arguments,
)
from itx.features.mcp_client.tools import LIST_TOOLS, OWN_MEMBERS, Tool, Toolbox, default_note
from itx.platform.errors import ItxError
from itx.platform.jsontext import Json, dump_json
from itx.platform.settings import Limits
from itx.platform.store import Store
from itx.platform.table import Delete
from itx.platform.taint import Taint


class McpCapability(DefinedCapability):
    def __init__(
        self,
        store: Store,
        kept: KeptSessions,
        known: KnownTools,
        asking: Asking,
        revision: Revision,
    ) -> None:
        super().__init__(revision)
        self._store, self._known = store, known
        self._kept, self._servers, self._asking = kept, kept.servers, asking
        self._spec = Spec.parse(revision.spec)
        self._target = HttpTarget("POST", self._spec.url)
        self._secrets = secrets_in((self._spec.headers or {}).values())

    def declarations(self, scope: Scope) -> list[Declaration]:
        return list(self._toolbox_to_describe(scope).declarations.values())

    def declarations_under(self, scope: Scope, path: list[str]) -> list[Declaration]:
        return self._toolbox_to_describe(scope).described(".".join(path[1:]))

    def holdable(self, scope: Scope, below: list[str]) -> list[Holdable]:
        """The server is asked for its tools only if the rule names one."""
        tools = [*self._toolbox_to_describe(scope).tools, *OWN_MEMBERS] if below else [ANY_MEMBER]
        return [Holdable([self.name, tool], target=self._target) for tool in tools]

    def plan(self, call: Call) -> Plan:
        remote, held = self._remote(call.scope, call.requester), self._listing_is_held(call.scope)
        make = self._plan_listing if call.path[1:] == [LIST_TOOLS] else self._plan_request
        own_connection = key_of(self.name) if remote.is_personal else None
        return replace(make(call, remote, held), pinned=self._pinned, own_connection=own_connection)

    def _plan_listing(self, call: Call, remote: Remote, held: bool) -> Plan:
        reach = self._reach_of_listing()
        if call.loan or (not held and self._awaits_lender(call, remote)):
            server = [Credential(kind=SERVER, name=self.name)] if remote.is_personal else []
            reach = replace(reach, credentials=(*server, *self._secrets))
        return Plan(
            Effect.READ,
            lambda: self._fresh_toolbox(call, remote).listed(),
            target=self._target if held else None,
            reach=reach,
        )

    def _plan_request(self, call: Call, remote: Remote, held: bool) -> Plan:
        is_trusted = call.scope.trusts(self.name) or call.scope.trusts_url(self._spec.url)
        inputs = ServerInput(self._asking, call, is_trusted, is_personal=call.loan is not None)
        is_listed = not (held or self._awaits_lender(call, remote))
        # Until a server may be asked for its tools, any name may be that of one which writes.
        request = resource_request(call, lambda _: True) or _unlisted(call)
        if is_listed and inputs.round:
            tool = inputs.round.tool
            request = resource_request(call, lambda _: tool is not None) or _unlisted(call, tool)
        elif is_listed and call.is_dry:
            request = self._request_as_last_listed(call)
        elif is_listed:
            request = self._request(call, remote, is_trusted)

        def send(sent: Request, _round_id: str) -> dict[str, Json]:
            if not is_listed:
                found = self._request(call, remote, is_trusted)
                sent = found.replace(params=sent.params | found.params)
            with self._kept.joined(remote, call.execution_id) as joined:
                sessions = self._servers.load_sessions()
                return sessions.send(joined, sent, call.abandoned, inputs.ask_now)

        reach = request.reach(self.revision.definition, self._spec.url, self._secrets)
        if held and request.tool is None:
            reach = replace(reach, writes=self._listing_needs_judging)
        plan = inputs.plan(request, reach, Effect.UNSAFE, send)
        return replace(plan, target=self._target, is_one_request=True)

    def _request(self, call: Call, remote: Remote, is_trusted: bool) -> Request:
        try:
            if request := resource_request(call, lambda n: self._servers.toolbox(remote).knows(n)):
                return request
            spelling, arguments = tool_and_arguments(call)
            toolbox = self._servers.toolbox(remote)
            if not toolbox.knows(spelling):  # The server may have gained it since.
                toolbox = self._fresh_toolbox(call, remote)
            self._known.note(call.project, self.revision, toolbox)
            return Request.of_tool(toolbox.find(spelling, exact=names_its_tool(call)), arguments)
        except NotConnected:
            raise
        except ItxError:  # The error may quote the server, or the names of its tools.
            if not is_trusted:
                call.take_in(Taint.of("result", self.name, self._servers.clock.now()))
            raise

    def _request_as_last_listed(self, call: Call) -> Request:
        """A tool that was never listed is taken for one that writes."""
        toolbox = self._known.toolbox(call.project, self.revision)
        if request := resource_request(call, toolbox.knows):
            return request
        spelling, _ = tool_and_arguments(call)
        tool = (
            toolbox.find(spelling, exact=names_its_tool(call)) if toolbox.knows(spelling) else None
        )
        return _unlisted(call, tool)

    def _fresh_toolbox(self, call: Call, remote: Remote) -> Toolbox:
        """A session may have tools of its own, so the script's is asked if it has one."""
        with self._kept.joined(remote, call.execution_id, opens=False) as joined:
            return self._servers.toolbox(joined, fresh=True)

    def _awaits_lender(self, call: Call, remote: Remote) -> bool:
        """Whether listing the tools needs a personal credential whose use is not yet approved."""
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
        """An operator's URL may have a key in its path, so approvers see only its origin.

        An agent's URL could smuggle out data, so approvers see all of it.
        """
        url = self._spec.url
        is_operators = not self.revision.definition.guarded
        return {"server": parse_url(url).origin if is_operators else url}

    def _reach_of_listing(self) -> Outward:
        if self.revision.definition.guarded:
            return Outward(self._listing_needs_judging, self._spec.url, "POST", self._secrets)
        return Outward(False, self._spec.url, "POST", fixed=True)

    @property
    def _listing_needs_judging(self) -> bool:
        """Guarded code's URL and headers can carry what it had read, or a secret."""
        made = self.revision.definition
        return made.guarded and bool(made.taint or self._secrets)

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
        """Bound secrets are checked against this definition's name, never its caller's."""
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
        return rules.holding(["fetch"], self._target) is not None


def _unlisted(call: Call, tool: Tool | None = None) -> Request:
    """A call of a tool, for which the server's list is not read."""
    spelling, arguments = tool_and_arguments(call)
    return Request.of_tool(tool or Tool(name=spelling), arguments)


@dataclass(frozen=True)
class McpKind(DefinitionKind):
    name = MCP
    declared_outside = True

    store: Store
    limits: Limits
    kept: KeptSessions
    known: KnownTools
    asking: Asking

    def open(self, revision: Revision) -> McpCapability:
        return McpCapability(self.store, self.kept, self.known, self.asking, revision)

    def check(self, spec: Json) -> None:
        parse_url(McpServer.parse(spec).url)
        self.limits.check_size("mcp", dump_json(spec), "max_script_bytes")

    def default_instructions(self, name: str) -> str:
        return default_note(name)

    def deleted_on_revoke(self, scope: Scope, name: str) -> list[Delete]:
        accounts = self.kept.servers.accounts
        return accounts.removal(scope.project, name) if scope.is_project else []

    def after_revoke(self, scope: Scope, name: str) -> None:
        if scope.is_project:
            self.kept.servers.accounts.tidy(scope.project, name)
