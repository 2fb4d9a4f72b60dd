"""A project's connections: storing, changing and deleting them."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from typing import TYPE_CHECKING

from itx.access.egress import Egress
from itx.access.secrets import Secrets
from itx.access.urls import parse_url
from itx.access.vault import Vault
from itx.connections.invitations import Invitations
from itx.connections.records import (
    Grant,
    OAuthClient,
    OAuthConnection,
    Slot,
    connection_key,
    grant_key,
)
from itx.platform.backend import Backend
from itx.platform.clock import Clock, iso_time
from itx.platform.errors import ItxError
from itx.platform.ids import new_id
from itx.platform.quota import Quota
from itx.platform.store import Stored, put, retry_on_conflict, unchanged
from itx.platform.table import Action, Check, ConditionFailed, Delete, Put

if TYPE_CHECKING:
    from itx.connections.protocol import AuthorizationServer

OpenServer = Callable[[Egress, Clock, str, OAuthClient, str | None], "AuthorizationServer"]

_GRANTS_IN_A_WRITE = 50


@dataclass(frozen=True)
class Connections:
    backend: Backend
    vault: Vault
    secrets: Secrets
    egress: Egress
    invitations: Invitations
    load_protocol: Callable[[], OpenServer]
    """It is a function so that authlib is imported on first use."""

    def get(self, project: str, key: str) -> OAuthConnection | None:
        return self.backend.store.read(connection_key(project, key), OAuthConnection)

    def require(self, project: str, key: str) -> OAuthConnection:
        if connection := self.get(project, key):
            return connection
        raise ItxError("NOT_FOUND", f"There is no connection {key[:128]!r}.")

    def all(self, project: str, after: str | None = None) -> Iterator[OAuthConnection]:
        partition = connection_key(project, "").partition
        return (r.value for r in self.backend.store.query(partition, OAuthConnection, after=after))

    def put(
        self,
        project: str,
        connection: OAuthConnection,
        secret: str | None,
        also: Callable[[OAuthConnection], Sequence[Action]] = lambda _: (),
    ) -> OAuthConnection:
        """Store a connection, in one write with what `also` gives for it as it will be stored."""
        races = retry_on_conflict(f"the connection {connection.key}")
        while True:
            next(races)
            stored, row = self.prepare(project, connection, secret)
            with suppress(ConditionFailed):
                self.backend.store.write(row, *also(stored))
                self.tidy(project, stored.key)
                return stored

    def prepare(
        self, project: str, connection: OAuthConnection, secret: str | None
    ) -> tuple[OAuthConnection, Put]:
        """The connection as it will be stored, and the write that stores it.

        Its grants end unless it stays within what they were given for.
        """
        key = connection_key(project, connection.key)
        old = self.backend.store.get(key, OAuthConnection)
        if old is None:
            Quota(self.backend, key.partition).admit_row(
                "The project", "connections", "max_connections", "Delete one first."
            )
        is_same = old and connection.stays_within(old.value) and not connection.is_imported
        stored = connection.replace(
            generation=old.value.generation if old and is_same else new_id("gen"),
            sealed_secret=secret and self.vault.seal(project, _label(connection), secret),
            updated_at=iso_time(self.backend.clock.now()),
        )
        return stored, put(key, stored, unchanged(old))

    def delete(self, project: str, key: str) -> None:
        """It is harmless to repeat, which finishes a deletion that was cut off."""
        self.backend.store.write(
            Delete(connection_key(project, key)), *self.secrets.without_connection(project, key)
        )
        self.tidy(project, key)

    def removal(self, project: str, key: str) -> list[Delete]:
        """The actions that delete a feature's connection within another write.

        Any grants that do not fit in the write no longer work, and are left for `tidy`.
        """
        grants = islice(self.grants_under(project, key), _GRANTS_IN_A_WRITE)
        return [Delete(connection_key(project, key)), *(Delete(each.key) for each in grants)]

    def still_there(self, slot: Slot) -> Check:
        """The condition for a write that makes a grant, lest it outlive its connection."""
        key = connection_key(slot.project, slot.key)
        stored = self.backend.store.get(key, OAuthConnection)
        if stored is None or stored.value.generation != slot.connection.generation:
            message = f"The connection {slot.key} has just been changed or deleted."
            raise ItxError("NOT_FOUND", message)
        return Check(key, stored.tag)

    def grants_under(
        self, project: str, key: str, after: str | None = None
    ) -> Iterator[Stored[Grant]]:
        start = grant_key(project, key, "")
        return self.backend.store.query(start.partition, Grant, prefix=start.sort, after=after)

    def server(self, project: str, connection: OAuthConnection) -> "AuthorizationServer":
        return self.server_for(project, connection.client, self.secret_of(project, connection))

    def server_for(
        self, project: str, client: OAuthClient, secret: str | None
    ) -> "AuthorizationServer":
        return self.load_protocol()(self.egress, self.backend.clock, project, client, secret)

    def secret_of(self, project: str, connection: OAuthConnection) -> str | None:
        if name := connection.client_secret_name:
            return self.secrets.client_secret(project, name, parse_url(connection.client.token_url))
        sealed = connection.sealed_secret
        return sealed and self.vault.open(project, _label(connection), sealed)

    def tidy(self, project: str, key: str) -> None:
        """Delete the grants and close the links of other generations, which no longer work."""
        grants = list(self.grants_under(project, key))
        # This is read last, so that a grant of a newer generation is not taken for an older one.
        current = self.get(project, key)
        self.invitations.withdraw_all(project, key, but_for=current.generation if current else None)
        for each in grants:
            if current is None or each.value.generation != current.generation:
                with suppress(ConditionFailed):
                    self.backend.store.write(Delete(each.key, each.tag))


def _label(connection: OAuthConnection) -> str:
    return f"the client secret of {connection.key} at {connection.client.token_url}"
