"""A grant as `itx connect mcp` hands it over, which is also how format 1 stored it."""

from pydantic import ConfigDict, Field, ValidationError

from itx.connections import records
from itx.connections.records import ClientAuth, Tokens
from itx.platform.errors import ItxError
from itx.platform.records import Input, Record

_AUTH: dict[str | None, ClientAuth] = {"client_secret_basic": "basic", "client_secret_post": "post"}


class OAuthClient(Input):
    """A client that a person registered with the authorization server."""

    model_config = ConfigDict(hide_input_in_errors=True)

    issuer: str = Field(max_length=2_000)
    client_id: str = Field(max_length=2_000)
    client_secret: str | None = Field(None, max_length=2_000, repr=False)


class OwnClient(Record):
    """What is remembered of a client that a person registered, so that they need not repeat it."""

    id: str
    port: int = 0
    has_secret: bool = False


class _SdkServer(Record):
    issuer: str
    token_endpoint: str


class _SdkClient(Record):
    client_id: str
    client_secret: str | None = Field(None, repr=False)
    token_endpoint_auth_method: str | None = None


class _SdkTokens(Tokens):
    authorization_server: _SdkServer
    resource: str | None = None
    client: _SdkClient


class _SdkState(Record):
    tokens: _SdkTokens


class Grant(Input):
    model_config = ConfigDict(hide_input_in_errors=True)

    tokens: str = Field(
        max_length=64_000, repr=False, description="As the MCP Python SDK stores them."
    )
    client: OAuthClient | None = None
    scopes: list[str] = Field([], max_length=100, description="Those that a person chose, if any.")
    port: int | None = Field(
        None,
        ge=0,
        le=65535,
        description="Of `client`'s redirect URI. With it, both are remembered.",
    )

    def parts(self) -> tuple[records.OAuthClient, str | None, Tokens]:
        """Its client, that client's secret, and its tokens."""
        try:
            held = _SdkState.model_validate_json(self.tokens).tokens
        except ValidationError:
            message = "grant.tokens: these are not tokens as the MCP Python SDK stores them."
            raise ItxError("BAD_REQUEST", message) from None
        method = held.client.token_endpoint_auth_method
        client = records.OAuthClient(
            token_url=held.authorization_server.token_endpoint,
            client_id=held.client.client_id,
            auth=auth_of(method),
            resource=held.resource,
            issuer=held.authorization_server.issuer,
        )
        secret = held.client.client_secret or (self.client.client_secret if self.client else None)
        tokens = Tokens.model_validate(held.model_dump(include={*Tokens.model_fields}))
        return client, None if method == "none" else secret, tokens


def auth_of(method: str | None) -> ClientAuth | None:
    return _AUTH.get(method)
