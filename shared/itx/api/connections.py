"""The procedures of connections: setting them up, and connecting accounts to them."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Literal, Self

from pydantic import ConfigDict, Field

from itx.access.people import People
from itx.access.secrets import Binding, SecretInfo, clean_hosts
from itx.api.caller import Caller
from itx.api.doctor import Finding
from itx.api.paging import Paged, page
from itx.api.procedure import Done, procedure
from itx.connections.code_flow import CodeFlow
from itx.connections.connections import Connections
from itx.connections.grants import Grants
from itx.connections.invitations import Invitation, Invitations
from itx.connections.providers import PROVIDERS, ProviderName
from itx.connections.records import ClientAuth, Grant, OAuthClient, OAuthConnection, Per, Slot
from itx.platform.actors import PersonRef
from itx.platform.clock import iso_time
from itx.platform.errors import ItxError
from itx.platform.expectations import Conditional
from itx.platform.records import Input, Record
from itx.platform.rider import preparing
from itx.platform.table import Action

Text = Annotated[str, Field(min_length=1, max_length=2_000, pattern=r"^[\x20-\x7e]+$")]
Scope = Annotated[str, Field(max_length=500, pattern=r"^[\x21-\x7e]+( [\x21-\x7e]+)*$")]

_OWN_PARAMS = re.compile(
    r"client_id|client_secret|code_\w+|redirect_uri|response_\w+|scope|state|url|self"
)


class OAuthSettings(Input):
    """All of a connection's OAuth client that is not secret."""

    model_config = ConfigDict(hide_input_in_errors=True)

    token_url: str | None = Field(None, max_length=2_000)
    authorize_url: str | None = Field(
        None, max_length=2_000, description="With none, the grant is client credentials."
    )
    client_id: Text
    client_secret_name: str | None = Field(
        None, max_length=128, description="The project's secret that holds the client's."
    )
    scopes: list[Scope] | None = Field(None, max_length=100)
    auth: ClientAuth | None = Field(None, description="How to send the secret. Null tries both.")
    authorize_params: dict[Text, Text] = Field(
        {}, max_length=20, description="More for the query of `authorizeUrl`."
    )
    resource: Text | None = Field(None, description="What the tokens are for (RFC 8707).")
    issuer: Text | None = Field(None, description="What `iss` must be, if it is sent (RFC 9207).")

    @staticmethod
    def of(connection: OAuthConnection) -> "OAuthSettings":
        fields = {**dict(connection.client), "client_secret_name": connection.client_secret_name}
        own = {name: fields[name] for name in OAuthSettings.model_fields}
        return OAuthSettings.model_construct(None, **own)


class OAuthInput(OAuthSettings):
    client_secret: Text | None = Field(
        None, repr=False, description="If it is left out, the same client keeps its secret."
    )


class OneOAuthConnection(Input):
    key: str


class ConnectionSpec(OneOAuthConnection, Binding):
    provider: ProviderName | None = Field(None, description="It supplies the hosts and the URLs.")
    hosts: list[str] | None = Field(None, description="Where the access token may be sent.")
    per: Per | None = Field(None, description="By default `person`, if there is an authorizeUrl.")
    oauth: OAuthSettings

    def connection(self) -> OAuthConnection:
        """The connection, with the provider's defaults for any setting that was left out."""
        provider, oauth = PROVIDERS[self.provider] if self.provider else None, self.oauth
        if provider is None and not oauth.token_url:
            raise ItxError("BAD_REQUEST", "oauth.tokenUrl: required, unless there is a provider.")
        base = provider.client if provider else OAuthClient(token_url="", client_id="")
        if reserved := next(filter(_OWN_PARAMS.fullmatch, oauth.authorize_params), None):
            raise ItxError("BAD_REQUEST", f"oauth.authorizeParams: itx sets {reserved} itself.")
        scopes = base.scopes if oauth.scopes is None else " ".join(oauth.scopes).split()
        given = oauth.model_dump(by_alias=False, include={*OAuthClient.model_fields})
        client = base.replace(**{name: value for name, value in given.items() if value}).replace(
            scopes=sorted({*scopes, *(provider.needed_scopes if provider else ())}),
            authorize_params=base.authorize_params | oauth.authorize_params,
        )
        if self.per == "person" and not client.authorize_url:
            message = "oauth.authorizeUrl: required, since each person signs in for themselves."
            raise ItxError("BAD_REQUEST", message)
        hosts = provider.hosts if provider and self.hosts is None else self.hosts or []
        return OAuthConnection(
            key=self.key,
            per=self.per or ("person" if client.authorize_url else "project"),
            hosts=clean_hosts(hosts),
            client=client,
            provider=self.provider,
            client_secret_name=oauth.client_secret_name,
        )


class PutConnection(Conditional, ConnectionSpec):
    model_config = ConfigDict(hide_input_in_errors=True)

    oauth: OAuthInput


class Link(Record):
    url: str | None = Field(description="Null if it needed no link, and is now connected.")
    expires_at: str | None


Status = Literal["connected", "not-connected", "ended"]


class ConnectionInfo(Record):
    key: str
    provider: str | None
    hosts: list[str]
    per: Per
    capabilities: list[str] | None
    agents: list[str] | None
    oauth: OAuthSettings | None = Field(description="Only for operators.")
    redirect_uri: str | None = Field(description="Register this with the service.")
    status: Status | None = Field(description="Of the account that would serve the caller, if any.")
    can_connect: bool = Field(description="The caller may connect that account.")
    link: Link | None = Field(description="The caller's own, while a script waits for it.")
    updated_at: str


class OfferedConnection(Record):
    """A feature's connection, to which each person can now connect their own account."""

    key: str
    redirect_uri: str

    @classmethod
    def of(cls, flow: CodeFlow, caller: Caller, connection: OAuthConnection) -> Self:
        return cls(
            key=connection.key, redirect_uri=flow.redirect_uri(caller.project, connection.key)
        )


class ConnectionPage(Record):
    connections: list[ConnectionInfo]
    next: str | None


class OneAccount(OneOAuthConnection):
    person: str | None = Field(None, description="Whose account, if it is not the caller's own.")


class ListConnections(Paged):
    person: str | None = Field(None, description="Give this person's status, not the caller's.")


class Confirm(OneAccount):
    code: str = Field(
        max_length=100, repr=False, description="From the page that the link ends on."
    )


class ListAccounts(OneOAuthConnection, Paged):
    pass


class Account(Record):
    person: str | None
    name: str | None
    status: Status
    connected_at: str


class AccountPage(Record):
    accounts: list[Account]
    next: str | None


@dataclass(frozen=True)
class ConnectionProcedures:
    connections: Connections
    grants: Grants
    invitations: Invitations
    flow: CodeFlow
    people: People

    @procedure("connections.put", "PUT /connections/{key}", audit="key")
    def put(self, caller: Caller, args: PutConnection) -> ConnectionInfo:
        """Set up a connection. A new host, URL, client or scope disconnects all its accounts."""
        project, connection, secrets = caller.project, args.connection(), self.connections.secrets
        self.connections.egress.check_encrypted(connection.client.token_url, "oauth.tokenUrl")
        if url := connection.client.authorize_url:
            self.connections.egress.check_encrypted(url, "oauth.authorizeUrl")

        def check_condition() -> None:
            old = self.connections.get(project, args.key)
            args.check_against("connection", args.key, old and self.info(caller, old))

        def as_secret(stored: OAuthConnection) -> Sequence[Action]:
            actions = secrets.with_connection(
                project, args.key, stored.hosts, args, stored.per, stored.generation
            )
            check_condition()  # The write fails if a row changes after it was read, above.
            return actions

        check_condition()  # A stale form is told so, and not that it lacks the new client's secret.
        secret = self._secret(project, connection, args.oauth.client_secret)
        stored = self.connections.put(project, connection, secret, as_secret)
        return self.info(caller, stored)

    @procedure("connections.list", "GET /connections", role="member")
    def list_connections(self, caller: Caller, args: ListConnections) -> ConnectionPage:
        """The connections, each with whether the caller's account is connected. Never a token."""
        found = self.connections.all(caller.project, args.after)
        infos = ((each.key, self.info(caller, each, args.person)) for each in found)
        connections, following = page(infos, args.limit)
        return ConnectionPage(connections=connections, next=following)

    @procedure("connections.delete", "DELETE /connections/{key}", audit="key")
    def delete(self, caller: Caller, args: OneOAuthConnection) -> Done:
        """Delete a connection, with every account's tokens."""
        try:
            self.connections.require(caller.project, args.key)
        except ItxError:
            with preparing():  # A deletion that was cut off may have left tokens.
                self.connections.delete(caller.project, args.key)
            raise
        self.connections.delete(caller.project, args.key)
        return Done()

    @procedure("connections.accounts", "GET /connections/{key}/accounts")
    def accounts(self, caller: Caller, args: ListAccounts) -> AccountPage:
        """Who has connected an account."""
        generation = self.connections.require(caller.project, args.key).generation
        rows = self.connections.grants_under(caller.project, args.key, args.after)
        current = (row for row in rows if row.value.generation == generation)
        found = ((row.key.sort, self._account(caller.project, row.value)) for row in current)
        accounts, following = page(found, args.limit)
        return AccountPage(accounts=accounts, next=following)

    @procedure("connections.connect", "POST /connections/{key}/connect", role="member", keyed=True)
    def connect(self, caller: Caller, args: OneAccount) -> Link:
        """A private link that ends in a code for `connections.confirm`. Client credentials need
        none, and are tried at once.
        """
        slot = self._slot(caller, args)
        if slot.connection.has_link:
            return self._link(self.invitations.invite(slot))
        if slot.connection.is_imported:
            message = f"{slot.key} is connected by a command of its own. See `itx connect --help`."
            raise ItxError("CONFLICT", message)
        self.grants.access(slot)
        return Link(url=None, expires_at=None)

    @procedure("connections.confirm", "POST /connections/{key}/confirm", role="member")
    def confirm(self, caller: Caller, args: Confirm) -> ConnectionInfo:
        """Finish connecting an account. The scripts that waited for it go on."""
        slot = self._slot(caller, args)
        invitation = self.invitations.get(slot.project, slot.holder, slot.key)
        self.flow.confirm([invitation] if invitation else [], args.code, caller.actor)
        return self.info(caller, slot.connection, args.person)

    @procedure("connections.decline", "DELETE /connections/{key}/link", role="member", audit="key")
    def decline(self, caller: Caller, args: OneAccount) -> Done:
        """Cancel the open link. The calls that wait for it fail with DENIED."""
        slot = self._slot(caller, args, admins_too=True)
        if (invitation := self._open_invitation(slot)) is None:
            raise ItxError("NOT_FOUND", f"For {slot.key}, {slot.whose} has no open link.")
        self.invitations.close(invitation, "declined")
        return Done()

    @procedure(
        "connections.disconnect", "DELETE /connections/{key}/account", role="member", audit="key"
    )
    def disconnect(self, caller: Caller, args: OneAccount) -> Done:
        """Delete an account's tokens. An operator may name any person."""
        self.grants.disconnect(self._slot(caller, args, admins_too=True))
        return Done()

    def info(
        self, caller: Caller, connection: OAuthConnection, person_id: str | None = None
    ) -> ConnectionInfo:
        project, is_personal = caller.project, connection.per == "person"
        person = self._person(caller, person_id, admins_too=True)
        slot = Slot(project, connection, person if is_personal else None)
        is_own = caller.person is None or person == caller.person
        may = bool(person and is_own) if is_personal else caller.is_operator
        invitation = self._open_invitation(slot) if may else None
        binding = self._binding(project, connection)
        return ConnectionInfo(
            key=connection.key,
            provider=connection.provider,
            hosts=connection.hosts,
            per=connection.per,
            capabilities=binding.capabilities if binding else None,
            agents=binding.agents if binding else None,
            oauth=OAuthSettings.of(connection) if caller.is_operator else None,
            redirect_uri=self.flow.redirect_uri(project, slot.key) if connection.has_link else None,
            status=None if is_personal and not person else self._status(slot),
            can_connect=may and not connection.is_imported,
            link=self._link(invitation) if invitation and invitation.is_awaited else None,
            updated_at=connection.updated_at,
        )

    def finding(self, caller: Caller) -> Finding:
        """The check for `itx doctor`. It sends no request, which would use people's tokens."""
        found = list(self.connections.all(caller.project))
        if not found:
            return Finding(name="connections", status="skipped", detail="The project has none.")
        if problems := [*filter(None, (self._problem(caller.project, each) for each in found))]:
            return Finding(name="connections", status="failed", detail=" ".join(problems[:5]))
        detail = f"{len(found):,} set up. None of the project's own accounts needs connecting."
        return Finding(name="connections", status="ok", detail=detail)

    def _problem(self, project: str, connection: OAuthConnection) -> str | None:
        try:
            self.connections.secret_of(project, connection)
        except ItxError as error:
            return f"{connection.key}: {error.message}"
        if connection.per == "person":
            return None
        status = self._status(Slot(project, connection, None))
        command = f"connections connect {connection.key}"
        if connection.is_imported:
            command = f"connect {connection.key.partition(':')[0]}"
        state = "has expired or been revoked" if status == "ended" else "is not connected"
        return None if status == "connected" else f"{connection.key} {state}: run `itx {command}`."

    def _secret(self, project: str, connection: OAuthConnection, given: str | None) -> str | None:
        """A stored secret never follows the connection to another client or token endpoint."""
        if connection.client_secret_name:
            if given:
                raise ItxError("BAD_REQUEST", "oauth: give clientSecret or clientSecretName.")
            self.connections.secret_of(project, connection)
            return None
        old, client = self.connections.get(project, connection.key), connection.client
        if given is None and old and old.sealed_secret:
            if (old.client.token_url, old.client.client_id) != (client.token_url, client.client_id):
                message = "oauth.clientSecret: required, since the client or its tokenUrl is new."
                raise ItxError("BAD_REQUEST", message)
            return self.connections.secret_of(project, old)
        if given is None and (connection.provider or connection.is_client_credentials):
            raise ItxError("BAD_REQUEST", "oauth.clientSecret: required.")
        return given and given.strip()

    def _slot(self, caller: Caller, args: OneAccount, *, admins_too: bool = False) -> Slot:
        connection = self.connections.require(caller.project, args.key)
        if connection.per == "project":
            if not caller.is_operator:
                message = f"{args.key} is the project's connection, which only an operator manages."
                raise ItxError("FORBIDDEN", message)
            if args.person:
                raise ItxError("BAD_REQUEST", f"person: {args.key} is the project's connection.")
            return Slot(caller.project, connection, None)
        if person := self._person(caller, args.person, admins_too):
            return Slot(caller.project, connection, person)
        raise ItxError(
            "BAD_REQUEST",
            f"{args.key} is each person's own connection, and this token is nobody's. Use a "
            "person's token, or name the person.",
        )

    def _person(self, caller: Caller, person_id: str | None, admins_too: bool) -> PersonRef | None:
        """A token that is nobody's speaks for the people of an app that has its own sign-in."""
        if person_id is None or (caller.person and caller.person.id == person_id):
            return caller.person
        if not (caller.is_operator and (admins_too or caller.person is None)):
            raise ItxError("FORBIDDEN", "Only that person can do this for their own account.")
        return self.people.require(caller.project, person_id).ref

    def _status(self, slot: Slot) -> Status:
        if grant := self.grants.get(slot):
            return "ended" if grant.has_ended else "connected"
        return "connected" if slot.connection.is_client_credentials else "not-connected"

    def _account(self, project: str, grant: Grant) -> Account:
        now = grant.person and self.people.of_account(project, grant.person.account)
        person = now.ref if now else grant.person
        return Account(
            person=person.id if person else None,
            name=person.name if person else None,
            status="ended" if grant.has_ended else "connected",
            connected_at=iso_time(grant.connected_at),
        )

    def _binding(self, project: str, connection: OAuthConnection) -> SecretInfo | None:
        secrets = self.connections.secrets
        return None if connection.is_a_features else secrets.info(project, connection.key)

    def _open_invitation(self, slot: Slot) -> Invitation | None:
        found = self.invitations.get(slot.project, slot.holder, slot.key)
        return found if found and found.is_open(self.flow.clock.now()) else None

    def _link(self, invitation: Invitation) -> Link:
        url = self.invitations.link(invitation)
        return Link(url=url, expires_at=iso_time(invitation.expires_at))
