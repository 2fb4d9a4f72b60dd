"""The connections of a project's MCP servers. Each serves one definition, at one URL."""

from contextlib import suppress
from dataclasses import dataclass, replace

from itx.access.urls import parse_url
from itx.connections.connections import Connections
from itx.connections.grants import Grants
from itx.connections.records import OAuthClient, OAuthConnection
from itx.features.mcp_client.grants import Grant, OwnClient
from itx.platform.errors import ItxError
from itx.platform.records import Record
from itx.platform.rider import preparing
from itx.platform.table import ConditionFailed, Delete, Key, Put


class _Format1Grant(Record):
    url: str
    sealed: str


@dataclass(frozen=True)
class ServerAccounts:
    connections: Connections
    grants: Grants

    def connection(self, project: str, name: str, url: str) -> OAuthConnection | None:
        found = self.at_any_url(project, name)
        return found if found and found.endpoint == url else None

    def at_any_url(self, project: str, name: str) -> OAuthConnection | None:
        key = key_of(name)
        return self.connections.get(project, key) or self._moved_from_format_1(project, name)

    def of_grant(self, project: str, name: str, url: str, grant: Grant) -> list[Put]:
        """The writes that make a grant the project's, in place of whatever the server had."""
        client, secret, tokens = grant.parts()
        own = None
        # A grant of format 1 has no port, without which the client's redirect URI is unknown.
        if grant.client and grant.port is not None:
            own = OwnClient(id=client.client_id, port=grant.port, has_secret=bool(secret))
        imported = _connection(name, url, client, grant.scopes, own).replace(is_imported=True)
        stored, row = self.connections.prepare(project, imported, secret)
        return [replace(row, when=None), self.grants.imported(project, stored, tokens)]

    def of_people(
        self,
        project: str,
        name: str,
        url: str,
        client: OAuthClient,
        secret: str | None,
        scopes: list[str],
        is_own_client: bool,
    ) -> Put:
        """The write that has each person connect their own account."""
        own = OwnClient(id=client.client_id, has_secret=bool(secret)) if is_own_client else None
        personal = _connection(name, url, client, scopes, own).replace(per="person")
        return replace(self.connections.prepare(project, personal, secret)[1], when=None)

    def removal(self, project: str, name: str) -> list[Delete]:
        old = Delete(_format_1_key(project, name))
        return [old, *self.connections.removal(project, key_of(name))]

    def tidy(self, project: str, name: str) -> None:
        self.connections.tidy(project, key_of(name))

    @preparing()
    def _moved_from_format_1(self, project: str, name: str) -> OAuthConnection | None:
        """The old row goes in the same write, so two processes cannot both move it."""
        store = self.connections.backend.store
        if old := store.get(_format_1_key(project, name), _Format1Grant):
            url = old.value.url
            label = f"the grant of {name} at {url}"
            grant = Grant.model_validate_json(
                self.connections.vault.open(project, label, old.value.sealed)
            )
            try:
                rows = self.of_grant(project, name, url, grant)
            except ItxError as error:
                if error.code != "BAD_REQUEST":
                    raise
                rows = []  # The SDK had dropped its tokens.
            with suppress(ConditionFailed):
                store.write(Delete(old.key, old.tag), *rows)
        return self.connections.get(project, key_of(name))


def key_of(name: str) -> str:
    return f"mcp:{name[:100]}"


def own_client_of(connection: OAuthConnection | None) -> OwnClient | None:
    stored = connection.details.get("ownClient") if connection else None
    return OwnClient.model_validate(stored) if stored else None


def _connection(
    name: str, url: str, client: OAuthClient, scopes: list[str], own: OwnClient | None
) -> OAuthConnection:
    return OAuthConnection(
        key=key_of(name),
        per="project",
        hosts=[parse_url(url).authority],
        endpoint=url,
        client=client,
        details={"scopes": scopes, "ownClient": own.to_json() if own else None},
    )


def _format_1_key(project: str, name: str) -> Key:
    return Key(f"mcp-grants#{project}", name[:100])
