"""Signing in, to the console and in an editor. Authlib is slow to import, so it loads late."""

from typing import TYPE_CHECKING

from itx.access.sign_on import OpenIdSettings, SignOn
from itx.access.signing import Signer
from itx.api.http import Page
from itx.app.kernel import Kernel
from itx.console.sign_in import Provider, SignInPages
from itx.mcp_server.clients import Clients
from itx.mcp_server.discovery import Discovery
from itx.mcp_server.oauth import OAuthPages
from itx.platform.clock import Clock

if TYPE_CHECKING:
    from itx.mcp_server.authorization import Authorizer


def sign_in_pages(kernel: Kernel) -> list[Page]:
    backend, discovery = kernel.backend, Discovery(kernel.address)
    clients = Clients(discovery, Signer(backend.keys, "oauth-client", backend.clock), kernel.egress)

    def authorizer() -> "Authorizer":
        from itx.mcp_server.authorization import Authorizer

        return Authorizer(backend, discovery, clients, kernel.tokens.sessions)

    console = SignInPages(
        backend, kernel.address, kernel.vault, kernel.tokens, SignOn(kernel.people), _provider
    )
    editors = OAuthPages(backend, discovery, kernel.tokens, clients, authorizer)
    return [console.answer, editors.answer]


def _provider(settings: OpenIdSettings, redirect_uri: str, clock: Clock) -> Provider:
    from itx.console.openid import OpenIdProvider

    return OpenIdProvider(settings, redirect_uri, clock)
