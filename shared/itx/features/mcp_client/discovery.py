"""Finding an MCP server's authorization server, and a client of it that all the people share."""

import anyio
import httpx2
from mcp.client import oauth

from itx.access.secrets import Requester
from itx.connections.records import OAuthClient
from itx.features.mcp_client.grants import auth_of
from itx.features.mcp_client.procedures import ClientWanted
from itx.features.mcp_client.transport import EgressTransport
from itx.platform.errors import ItxError

_REQUEST_SECONDS = 8
_TOTAL_SECONDS = 25
"""API Gateway waits 30 s for the answer."""


def find_client(wanted: ClientWanted) -> tuple[OAuthClient, str | None]:
    """A client and its secret: one given now or before, our metadata document, or a new one."""
    transport = EgressTransport(wanted.egress, Requester(wanted.project), _REQUEST_SECONDS)
    try:
        return anyio.run(_find, wanted, transport)
    except oauth.PreRegistrationRequiredError as error:
        raise ItxError(
            "UPSTREAM",
            f"{error.issuer} does not let clients register themselves. Register one there with the "
            f"redirect URI {wanted.redirect_uri}, then give its id with --client-id.",
        ) from None
    except (oauth.OAuthError, TimeoutError, ValueError) as error:
        failure = transport.last.failure
        if failure and failure.code == "FORBIDDEN":
            raise failure from None
        why = str(error) or "it did not answer in time"
        raise ItxError("UPSTREAM", f"The server's sign-in cannot be used: {why}.") from None


async def _find(wanted: ClientWanted, transport: EgressTransport) -> tuple[OAuthClient, str | None]:
    # The redirect URI is this connection's alone, so it tells authorization servers apart.
    settings = oauth.ServerSettings(
        scopes=wanted.scopes or None,
        redirect_uri=wanted.redirect_uri,
        allow_fixed_redirect_uri=True,
    )
    context = oauth.StepContext(
        server_url=wanted.url,
        settings=settings,
        client_name="itx",
        client_metadata_url=wanted.document_url,
        http_client_factory=lambda: httpx2.AsyncClient(transport=transport, trust_env=False),
    )
    steps = oauth.OAuthSteps()
    with anyio.fail_after(_TOTAL_SECONDS):
        found = await steps.discover(context)
        server, scopes = found.authorization_server, await steps.select_scopes(context, found)
        if not (
            server.authorization_endpoint and "S256" in server.code_challenge_methods_supported
        ):
            raise ValueError(f"{server.issuer} offers no authorization code with PKCE")
        client = OAuthClient(
            token_url=server.token_endpoint,
            authorize_url=server.authorization_endpoint,
            client_id=wanted.client_id or "",
            scopes=scopes,
            # OpenID Connect gives a refresh token only with this.
            authorize_params={"prompt": "consent"} if "offline_access" in scopes else {},
            resource=found.resource,
            issuer=server.issuer,
            requires_iss=server.authorization_response_iss_parameter_supported,
        )
        old = wanted.old_client
        # A stored secret must never go to another authorization server.
        is_same_server = old and (old.issuer, old.token_url) == (client.issuer, client.token_url)
        if old and wanted.is_old_own and is_same_server and client.client_id in ("", old.client_id):
            secret = wanted.client_secret or wanted.old_secret
            return client.replace(client_id=old.client_id), secret
        if wanted.client_id:
            return client, wanted.client_secret
        if old and client.replace(client_id=old.client_id, auth=old.auth) == old:
            return old, wanted.old_secret  # A new registration would disconnect everyone.
        made = await steps.get_client(context, found, scopes)
    method = made.token_endpoint_auth_method
    client = client.replace(client_id=made.client_id, auth=auth_of(method))
    return client, None if method == "none" else made.client_secret
