"""A connection, the grants that are given under it, and where both are stored."""

from dataclasses import dataclass
from typing import Literal

from pydantic import Field

from itx.platform.actors import PersonRef
from itx.platform.errors import ItxError
from itx.platform.jsontext import Json
from itx.platform.records import Record
from itx.platform.table import Key
from itx.streams.leases import Lease

Per = Literal["project", "person"]
ClientAuth = Literal["basic", "post"]

PROJECT = "project"
"""The holder of a grant that is nobody's own. Any other holder is a person's account."""


class OAuthClient(Record):
    """How to speak to an authorization server."""

    token_url: str
    authorize_url: str | None = None
    client_id: str
    scopes: list[str] = []
    scope_separator: str = " "
    auth: ClientAuth | None = None
    """How the client's secret is sent. With None, both ways are tried."""
    json_body: bool = False
    """The token endpoint takes JSON in place of a form."""
    authorize_params: dict[str, str] = {}
    resource: str | None = None
    """What the tokens are for, as in RFC 8707."""
    issuer: str | None = None
    """What `iss` must be if the answer to an authorization has it, as in RFC 9207."""
    requires_iss: bool = False


class OAuthConnection(Record):
    key: str
    """A feature's own connection has a colon in its key, which `getSecret` cannot name."""
    per: Per
    hosts: list[str]
    endpoint: str | None = None
    """The one URL that its tokens are for, if its feature has no use for more."""
    client: OAuthClient
    provider: str | None = None
    is_imported: bool = False
    """Its grant was obtained elsewhere, such as by a command, so no link can renew it."""
    sealed_secret: str | None = None
    client_secret_name: str | None = None
    """The project's secret that holds the client's, in place of `sealed_secret`."""
    details: dict[str, Json] = {}
    """What the feature that owns it keeps with it."""
    generation: str = ""
    """A grant works only under the generation that it was given for."""
    updated_at: str = ""

    @property
    def has_link(self) -> bool:
        return self.client.authorize_url is not None

    @property
    def is_client_credentials(self) -> bool:
        return not (self.has_link or self.is_imported)

    @property
    def is_a_features(self) -> bool:
        return ":" in self.key

    def stays_within(self, old: "OAuthConnection") -> bool:
        """Whether the grants of `old` would go nowhere new, and mean what they meant."""
        how = {"auth": None, "json_body": False, "requires_iss": False}
        return (
            self.client.replace(**how) == old.client.replace(**how)
            and (self.per, self.endpoint) == (old.per, old.endpoint)
            and {*self.hosts} <= {*old.hosts}
        )


class Tokens(Record):
    access_token: str = Field("", repr=False)
    refresh_token: str | None = Field(None, repr=False)
    issued_at: float = 0
    expires_at: float | None = None

    def is_valid(self, now: float) -> bool:
        return bool(self.access_token) and (self.expires_at is None or now < self.expires_at)

    def is_fresh(self, now: float) -> bool:
        """A token is renewed a minute early, or half-way through its life if that is later."""
        life = 0 if self.expires_at is None else max(self.expires_at - self.issued_at, 0)
        return self.is_valid(now + min(60, life / 2))


class Grant(Record):
    id: str
    """It stays the same when the tokens are renewed."""
    generation: str
    person: PersonRef | None
    sealed: str
    connected_at: float
    has_ended: bool = False
    """The service refuses it for good."""
    follows_an_ended: bool = False
    lease: Lease | None = None
    """Whoever is renewing it."""


@dataclass(frozen=True)
class Slot:
    """The place of one grant: a connection, and whose account it is."""

    project: str
    connection: OAuthConnection
    person: PersonRef | None

    @property
    def key(self) -> str:
        return self.connection.key

    @property
    def holder(self) -> str:
        return holder_of(self.person)

    @property
    def row(self) -> Key:
        return grant_key(self.project, self.key, self.holder)

    @property
    def label(self) -> str:
        """Tokens that were sealed for one slot do not open in another."""
        return f"the grant of {self.key} ({self.connection.generation}) for {self.holder}"

    @property
    def whose(self) -> str:
        return f"{self.person.id}'s account" if self.person else "the project's account"


class NotConnected(ItxError):
    """A slot has no grant that works. The request that needed it has had no effect."""

    def __init__(self, slot: Slot, has_ended: bool) -> None:
        state = "has expired or been revoked" if has_ended else "is not connected"
        who = slot.person.id if slot.person else "An operator"
        super().__init__(
            "OFFLINE",
            f"For {slot.key}, {slot.whose} {state}. {who} can run "
            f"`itx connections connect {slot.key}`, or use the console's Connections page.",
            {"connection": slot.key},
        )
        self.slot, self.has_ended = slot, has_ended


class TokenRefusal(ItxError):
    """An authorization server gave no token, and trying again will not change that."""

    def __init__(self, host: str, reason: str) -> None:
        self.reason = reason
        # GitHub has a word of its own for a refresh token that is spent or revoked.
        self.is_of_grant = reason in ("invalid_grant", "bad_refresh_token")
        advice = "" if self.is_of_grant else " Check the OAuth client's id, secret and scopes."
        super().__init__("OFFLINE", f"{host} gave no access token ({reason}).{advice}")


def holder_of(person: PersonRef | None) -> str:
    return person.account if person else PROJECT


def connection_key(project: str, key: str) -> Key:
    return Key(f"connections#{project}", key[:200])


def grant_key(project: str, key: str, holder: str) -> Key:
    return Key(f"connection-grants#{project}", f"{key[:200]}#{holder}")
