"""Connecting a project to an MCP server for which a person has signed in."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from pydantic import ConfigDict, Field

from itx.access.egress import Egress
from itx.api.caller import Caller
from itx.api.connections import OfferedConnection, Text
from itx.api.definitions import MCP, Define, Definitions, McpServer
from itx.api.procedure import Done, procedure
from itx.connections.code_flow import COMMAND_LINE, CodeFlow
from itx.connections.records import OAuthClient
from itx.contexts.capability import Gathered
from itx.contexts.registry import Registry
from itx.contexts.scope import Scope
from itx.features.mcp_client.accounts import ServerAccounts, key_of, own_client_of
from itx.features.mcp_client.grants import Grant, OwnClient
from itx.platform.errors import ItxError
from itx.platform.records import Input, Record
from itx.platform.table import Action


class OneServer(Input):
    name: str


class ServerToDefine(OneServer):
    keep_session: bool | None = Field(
        None, description="One session for each script, not each call. Null keeps what it was."
    )


class ConnectMcp(ServerToDefine):
    url: str
    instructions: str = ""
    grant: Grant | None = None


class UpdateServer(ServerToDefine):
    url: str = ""
    instructions: str | None = ""
    grant: Grant | None = None


class OfferServer(ServerToDefine):
    model_config = ConfigDict(hide_input_in_errors=True)

    url: str
    instructions: str = ""
    scopes: list[Text] = Field([], max_length=100, description="By default, those chosen before.")
    client_id: Text | None = Field(
        None, description="A client that you registered. By default, the one given before."
    )
    client_secret: Text | None = Field(None, repr=False)
    dynamic: bool = Field(False, description="Register, though it takes metadata documents.")


@dataclass(frozen=True)
class ClientWanted:
    egress: Egress
    project: str
    url: str
    scopes: list[str]
    redirect_uri: str
    document_url: str | None
    client_id: str | None
    client_secret: str | None = field(repr=False)
    old_client: OAuthClient | None
    old_secret: str | None = field(repr=False)
    is_old_own: bool
    """A person registered `old_client`, so it is kept even if the scopes change."""


FindClient = Callable[[ClientWanted], tuple[OAuthClient, str | None]]


class McpConnected(Record):
    name: str
    url: str
    oauth: bool


class LastSignIn(Done):
    scopes: list[str]
    """These were chosen for this name and URL, so that signing in again asks for no more."""
    uses_oauth: bool = False
    """Someone has signed in before, so do so again even if the server lists its tools to anyone."""
    client_document_url: str | None = None
    """The command's Client ID Metadata Document, if this server has an https address."""
    client: OwnClient | None = None
    """The client that was given last time, if any. Its secret is never sent back."""


@dataclass(frozen=True)
class McpServerProcedures:
    accounts: ServerAccounts
    flow: CodeFlow
    registry: Registry
    definitions: Definitions
    load_discovery: Callable[[], FindClient]

    @procedure("mcp.connect", "PUT /mcp-servers/{name}", audit="name")
    def connect_server(self, caller: Caller, args: ConnectMcp) -> McpConnected:
        """Define an MCP server on the project, with the OAuth grant that `itx connect mcp`
        obtained. A definition of that name and URL, such as an applied one, is kept and gains the
        grant.
        """
        return self.registry.merging(
            self.registry.scope(caller.project),
            lambda scope: self._save(caller, scope, args, self._definition_to_store(scope, args)),
        )

    @procedure("mcp.update", "PATCH /mcp-servers/{name}", audit="name")
    def update_server(self, caller: Caller, args: UpdateServer) -> McpConnected:
        """Change an MCP server's URL, instructions or grant, defining it if need be."""
        return self.registry.merging(
            self.registry.scope(caller.project), lambda scope: self._update(caller, scope, args)
        )

    def _update(self, caller: Caller, scope: Scope, args: UpdateServer) -> McpConnected:
        if (old := self._defined(scope, args.name)) and old.mcp:
            args = args.keeping(
                ConnectMcp(name=old.name, url=old.mcp.url, instructions=old.instructions)
            )
        args.requiring("url")
        whole = ConnectMcp(**{**dict(args), "instructions": args.instructions or ""})
        definition = self._definition_to_store(scope, whole, clears=not args.instructions)
        return self._save(caller, scope, whole, definition)

    @procedure("mcp.offer", "PUT /mcp-servers/{name}/personal", audit="name")
    def offer_server(self, caller: Caller, args: OfferServer) -> OfferedConnection:
        """Define an MCP server to which each person connects their own account."""
        project, key, connections = caller.project, key_of(args.name), self.accounts.connections
        scope = self.registry.scope(project)
        server = ConnectMcp(
            name=args.name,
            url=args.url,
            instructions=args.instructions,
            keep_session=args.keep_session,
        )
        self._definition_to_store(scope, server)  # This refuses a bad one before any request.
        connections.egress.check_encrypted(args.url, "url")
        old = self.accounts.connection(project, args.name, args.url)
        scopes = args.scopes or (old.details["scopes"] if old else [])
        kept = old if old and old.has_link and not args.dynamic else None
        own = own_client_of(kept)
        wanted = ClientWanted(
            egress=connections.egress,
            project=project,
            url=args.url,
            scopes=scopes,
            redirect_uri=self.flow.redirect_uri(project, key),
            document_url=None if args.dynamic else self._document_url(project, key),
            client_id=args.client_id,
            client_secret=args.client_secret,
            old_client=kept.client if kept else None,
            old_secret=connections.secret_of(project, kept) if kept else None,
            is_old_own=own is not None,
        )
        client, secret = self.load_discovery()(wanted)
        connections.egress.check_encrypted(client.token_url, "Its token endpoint")
        is_own = client.client_id in (args.client_id, own and own.id)
        row = self.accounts.of_people(project, args.name, args.url, client, secret, scopes, is_own)

        def store(scope: Scope) -> None:
            self._store(caller, scope, args.name, self._definition_to_store(scope, server), [row])

        self.registry.merging(scope, store)
        return OfferedConnection.of(self.flow, caller, connections.require(project, key))

    def _save(
        self, caller: Caller, scope: Scope, args: ConnectMcp, definition: Define | None
    ) -> McpConnected:
        self.accounts.at_any_url(caller.project, args.name)  # This moves a grant of format 1.
        grant = args.grant
        rows = self.accounts.of_grant(caller.project, args.name, args.url, grant) if grant else []
        self._store(caller, scope, args.name, definition, rows)
        return McpConnected(name=args.name, url=args.url, oauth=grant is not None)

    def _store(
        self,
        caller: Caller,
        scope: Scope,
        name: str,
        definition: Define | None,
        rows: Sequence[Action],
    ) -> None:
        if definition:
            self.definitions.store(scope, definition, Gathered(definition.spec([])), caller, rows)
        else:
            self.registry.write_for(scope, name, rows)
        self.accounts.tidy(caller.project, name)

    @procedure("mcp.check", "POST /mcp-servers/{name}/check", keyed=True)
    def check_server(self, caller: Caller, args: ConnectMcp) -> LastSignIn:
        """Validate as `mcp.connect` would, before a person is asked to sign in."""
        self._definition_to_store(self.registry.scope(caller.project), args)
        old = self.accounts.connection(caller.project, args.name, args.url)
        return LastSignIn(
            scopes=old.details["scopes"] if old else [],
            uses_oauth=old is not None,
            client_document_url=self._document_url(caller.project, COMMAND_LINE),
            # A client for each person's sign-in has another redirect URI than the command's.
            client=own_client_of(old) if old and old.is_imported else None,
        )

    @procedure("mcp.disconnect", "DELETE /mcp-servers/{name}/grant", audit="name")
    def disconnect_server(self, caller: Caller, args: OneServer) -> Done:
        """Delete an MCP server's OAuth grant, or every person's. Its definition stays."""
        if self.accounts.at_any_url(caller.project, args.name) is None:
            raise ItxError("NOT_FOUND", f"There is no OAuth grant for {args.name[:100]}.")
        self.accounts.connections.delete(caller.project, key_of(args.name))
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
        """None if the existing definition stays. With `clears`, empty instructions are stored."""
        server = McpServer.parse({"url": args.url, "keepSession": bool(args.keep_session)})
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
        instructions = given.instructions if same_server and is_silent else args.instructions
        keeps = given.mcp.keep_session if args.keep_session is None else args.keep_session
        if same_server and (instructions, keeps) == (given.instructions, given.mcp.keep_session):
            return None
        if existing.managed:
            raise ItxError(
                "FORBIDDEN",
                f"{args.name} was set up by `itx apply`. Connect it with the URL in its file and "
                "nothing else, or change the file and apply it again.",
            )
        definition = definition.replace(private=given.private, instructions=instructions)
        kept = given.mcp if same_server else server
        return definition.replace(mcp=kept.replace(keep_session=keeps))

    def _document_url(self, project: str, key: str) -> str | None:
        """An authorization server fetches it, and takes only https."""
        url = self.flow.client_document_url(project, key)
        return url if url.startswith("https://") else None
