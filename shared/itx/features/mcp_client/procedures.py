"""Connecting a project to an MCP server for which a person has signed in."""

from dataclasses import dataclass

from itx.access.vault import Vault
from itx.api.caller import Caller
from itx.api.definitions import MCP, Checked, Define, Definitions, McpServer
from itx.api.procedure import Done, procedure
from itx.contexts.registry import Registry
from itx.contexts.scope import Scope
from itx.features.mcp_client.grants import Grant, GrantSlot, grant_key
from itx.platform.errors import ItxError
from itx.platform.records import Input, Record
from itx.platform.store import Store


class OneServer(Input):
    name: str


class ConnectMcp(OneServer):
    url: str
    instructions: str = ""
    grant: Grant | None = None


class UpdateServer(OneServer):
    url: str = ""
    instructions: str | None = ""
    grant: Grant | None = None


class McpConnected(Record):
    name: str
    url: str
    oauth: bool


class LastSignIn(Done):
    scopes: list[str]
    """These were chosen for this name and URL, so that signing in again asks for no more."""


@dataclass(frozen=True)
class McpServerProcedures:
    store: Store
    vault: Vault
    registry: Registry
    definitions: Definitions

    @procedure("mcp.connect", "PUT /mcp-servers/{name}", audit="name")
    def connect_server(self, caller: Caller, args: ConnectMcp) -> McpConnected:
        """Define an MCP server on the project, with the OAuth grant that `itx connect mcp`
        obtained. A definition of that name and URL, such as an applied one, is kept and gains the
        grant.
        """
        scope = self.registry.scope(caller.project)
        return self._save(caller, scope, args, self._definition_to_store(scope, args))

    @procedure("mcp.update", "PATCH /mcp-servers/{name}", audit="name")
    def update_server(self, caller: Caller, args: UpdateServer) -> McpConnected:
        """Change an MCP server's URL, instructions or grant, defining it if need be."""
        scope = self.registry.scope(caller.project)
        if (old := self._defined(scope, args.name)) and old.mcp:
            args = args.keeping(
                ConnectMcp(name=old.name, url=old.mcp.url, instructions=old.instructions)
            )
        args.requiring("url")
        whole = ConnectMcp(**{**dict(args), "instructions": args.instructions or ""})
        definition = self._definition_to_store(scope, whole, clears=not args.instructions)
        return self._save(caller, scope, whole, definition)

    def _save(
        self, caller: Caller, scope: Scope, args: ConnectMcp, definition: Define | None
    ) -> McpConnected:
        grant = [self._slot(caller, args).row(args.grant)] if args.grant else []
        if definition:
            self.definitions.store(scope, definition, Checked(declarations=[]), caller, grant)
        else:
            self.store.write(*grant)
        return McpConnected(name=args.name, url=args.url, oauth=args.grant is not None)

    @procedure("mcp.check", "POST /mcp-servers/{name}/check", keyed=True)
    def check_server(self, caller: Caller, args: ConnectMcp) -> LastSignIn:
        """Validate as `mcp.connect` would, before a person is asked to sign in."""
        self._definition_to_store(self.registry.scope(caller.project), args)
        grant = self._slot(caller, args).get()
        return LastSignIn(scopes=grant.scopes if grant else [])

    @procedure("mcp.disconnect", "DELETE /mcp-servers/{name}/grant", audit="name")
    def disconnect_server(self, caller: Caller, args: OneServer) -> Done:
        """Delete an MCP server's OAuth grant. Its definition stays."""
        missing = ItxError("NOT_FOUND", f"There is no OAuth grant for {args.name[:100]}.")
        self.store.delete_existing(grant_key(caller.project, args.name[:100]), missing)
        return Done()

    def _defined(self, scope: Scope, name: str) -> Define | None:
        existing = scope.context.definitions.get(name)
        if existing is None or existing.kind != MCP:
            return None
        revision = self.registry.revision(scope.project, scope.project, existing.revision)
        return self.definitions.as_given(revision)

    def _definition_to_store(
        self, scope: Scope, args: ConnectMcp, *, clears: bool = False
    ) -> Define | None:
        server = McpServer.parse({"url": args.url})
        definition = Define(name=args.name, instructions=args.instructions, mcp=server)
        self.definitions.check(definition)
        existing = scope.context.definitions.get(args.name)
        if existing is None:
            return definition
        given = self._defined(scope, args.name)
        if given is None or given.mcp is None:
            raise ItxError(
                "CONFLICT",
                f"The project's capability {args.name} is not an MCP server. Choose another name, "
                "or revoke it first.",
            )
        same_server = given.mcp.url == args.url
        is_silent = not (args.instructions or clears)
        if same_server and (is_silent or args.instructions == given.instructions):
            return None
        if existing.managed:
            raise ItxError(
                "FORBIDDEN",
                f"{args.name} was set up by `itx apply`. Connect it with the URL in its file and "
                "no instructions, or change the file and apply it again.",
            )
        definition = definition.replace(private=given.private)
        return definition.replace(mcp=given.mcp) if same_server else definition

    def _slot(self, caller: Caller, args: ConnectMcp) -> GrantSlot:
        return GrantSlot(self.store, self.vault, caller.project, args.name, args.url)
