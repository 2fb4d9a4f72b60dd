"""Getting an OAuth grant for someone else's MCP server, in the browser of whoever runs the CLI."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import anyio
import httpx2
from mcp import Client, MCPError
from mcp.client import oauth

from itx.features.mcp_client.grants import Grant, OAuthClient
from itx.features.mcp_client.operations import first_cause
from itx.platform.errors import ItxError

_ANSWER_SECONDS = 30
_USER = "itx"
"""The SDK files tokens under a user. This grant is a project's, so there is only this one."""


@dataclass(frozen=True)
class SignIn:
    url: str
    scopes: Sequence[str] = ()
    client_id: str | None = None
    client_secret: str | None = None
    document_url: str | None = None
    """A Client ID Metadata Document, which the SDK prefers to registering where it can."""
    port: int = 0
    even_if_open: bool = False
    """Some servers list their tools to anyone, and ask for a token only when one is called."""
    show_link: Callable[[str], None] | None = None
    """Without it, the SDK prints the link and opens the browser."""

    def run(self) -> Grant | None:
        """None if the server asked for no sign-in."""
        try:
            return anyio.run(self._run)
        except Exception as error:
            raise self._explained(error) from None

    async def _run(self) -> Grant | None:
        store = oauth.InMemoryOAuthStore()
        settings = oauth.ServerSettings(
            scopes=self.scopes or None,
            redirect_uri=f"http://127.0.0.1:{self.port}/{{issuer_hash}}/callback",
        )
        client = None
        if self.client_id:
            issuer = (await self._auth(store, settings).discover()).authorization_server.issuer
            client = OAuthClient(
                issuer=issuer, client_id=self.client_id, client_secret=self.client_secret
            )
            settings = replace(settings, client=oauth.RegisteredClient(**dict(client)))
        auth = self._auth(store, settings)
        if self.even_if_open or self.scopes or client:
            await auth.authorize()
        async with Client(self.url, auth=auth, read_timeout_seconds=_ANSWER_SECONDS) as session:
            await session.list_tools()
        context = oauth.AuthContext(server_url=self.url, user_id=_USER)
        tokens = await store.get(oauth.StoreKey(kind="tokens", context=context))
        if not tokens:
            return None
        return Grant(tokens=tokens, client=client, scopes=[*self.scopes], port=self.port)

    def _auth(self, store: oauth.OAuthStore, settings: oauth.ServerSettings) -> oauth.UserAuth:
        async def show(link: str) -> None:
            if self.show_link:
                self.show_link(link)

        async def in_browser(auth: oauth.UserAuth, challenge: oauth.Challenge | None) -> None:
            await oauth.authorize_in_browser(
                auth, challenge, open_url=show if self.show_link else None
            )

        app = oauth.OAuthApp(
            "itx",
            store=store,
            client_metadata_url=self.document_url,
            authorization_handler=in_browser,
            server_settings={self.url: settings},
        )
        return app.auth(self.url, user_id=_USER)

    def _explained(self, error: BaseException) -> BaseException:
        match error := first_cause(error):
            case oauth.PreRegistrationRequiredError():
                return ItxError(
                    "UPSTREAM",
                    f"{error.issuer} does not let clients register themselves. Register one there "
                    f"with the redirect URI {error.redirect_uri}, then run this again with "
                    f"--client-id and --port {httpx2.URL(error.redirect_uri).port}.",
                )
            case oauth.OAuthError(reason="access_denied"):
                return ItxError("DENIED", "Access was declined in the browser. Nothing changed.")
            case oauth.OAuthError() | ValueError():
                return ItxError(
                    "UPSTREAM",
                    f"Signing in failed: {error}. Nothing changed. A server that takes an API key "
                    "and not OAuth is defined with a header instead.",
                )
            case MCPError():
                why = f"The server did not answer as an MCP server ({error.message})"
            case httpx2.HTTPError():
                why = f"The server could not be reached ({str(error) or type(error).__name__})"
            case _:
                return error
        return ItxError("OFFLINE", f"{why}. Check the URL {self.url}. Nothing changed.")
