"""The `connections` section of a set-up."""

from collections.abc import Iterable, Iterator
from typing import Self

from pydantic import model_validator

from itx.api.connections import ConnectionSpec, OAuthSettings
from itx.apply.documents import Place
from itx.apply.kinds import Fields, Kind, Stage
from itx.apply.sections import Section, SetupEntry
from itx.client.json_client import JsonClient
from itx.platform.errors import ItxError
from itx.platform.jsontext import Json


class ConnectionEntry(ConnectionSpec):
    @model_validator(mode="after")
    def _is_whole(self) -> Self:
        try:
            self.spelt_out()
        except ItxError as error:
            raise ValueError(error.message) from None
        return self

    def spelt_out(self) -> ConnectionSpec:
        """The connection as the server lists it, with its provider's settings and all defaults."""
        connection = self.connection()
        return self.replace(
            hosts=connection.hosts,
            per=connection.per,
            oauth=OAuthSettings.of(connection),
            **self.cleaned(),
        )


class _Connections(Kind):
    def put(self, client: JsonClient, fields: Fields) -> Json:
        """The binding is always sent, since the API would keep one that has left the files."""
        return super().put(client, {"capabilities": None, "agents": None, **fields})

    def _list(self, client: JsonClient) -> Iterable[Json]:
        return (each for each in super()._list(client) if ":" not in each["key"])


def _client_secret(entry: SetupEntry) -> Iterator[tuple[str, Place]]:
    if name := entry.fields["oauth"].get("clientSecretName"):
        yield name, entry.node.at("oauth", "clientSecretName").place


SECTION = Section(
    "connections",
    "OAuth credentials, the project's or each person's. Scripts use them as getSecret(key).",
    _Connections("connection", "connections", ConnectionSpec, "key", Stage.ACCESS),
    ConnectionEntry,
    to_api=ConnectionEntry.spelt_out,
    secrets=_client_secret,
    gives_secret=True,
)
