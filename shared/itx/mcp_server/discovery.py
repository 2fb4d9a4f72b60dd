"""How an MCP client learns where to sign in: RFC 9728's and RFC 8414's metadata."""

from dataclasses import dataclass, replace

from itx.access.urls import LOOPBACK_HOSTS, Url, is_secure, parse_url
from itx.platform.errors import ItxError
from itx.platform.jsontext import Json
from itx.platform.settings import Address

RESOURCE_METADATA = "/.well-known/oauth-protected-resource"
SERVER_METADATA = "/.well-known/oauth-authorization-server"
AUTHORIZE, CONSENT, TOKEN = "/oauth/authorize", "/oauth/consent", "/oauth/token"
REGISTER, REVOKE = "/oauth/register", "/oauth/revoke"
ENDPOINT = "/mcp"
GRANT_TYPES = ["authorization_code", "refresh_token"]


@dataclass(frozen=True)
class Discovery:
    address: Address

    @property
    def is_offered(self) -> bool:
        """OAuth must not cross a network unencrypted."""
        return is_secure(self.address.public_url)

    @property
    def issuer(self) -> str:
        return parse_url(self.address.public_url).origin

    def challenge(self, host: str | None) -> str:
        """The `WWW-Authenticate` of a 401."""
        metadata = f"{self._origin(host)}{RESOURCE_METADATA}{ENDPOINT}"
        return f'Bearer resource_metadata="{metadata}"' if self.is_offered else "Bearer"

    def resource_metadata(self, host: str | None) -> Json:
        return {
            "resource": self._origin(host) + ENDPOINT,
            "resource_name": "itx",
            "authorization_servers": [self.issuer],
            "bearer_methods_supported": ["header"],
        }

    def server_metadata(self) -> Json:
        return {
            "issuer": self.issuer,
            "authorization_endpoint": self.issuer + AUTHORIZE,
            "token_endpoint": self.issuer + TOKEN,
            "registration_endpoint": self.issuer + REGISTER,
            "revocation_endpoint": self.issuer + REVOKE,
            "response_types_supported": ["code"],
            "response_modes_supported": ["query"],
            "grant_types_supported": GRANT_TYPES,
            "code_challenge_methods_supported": ["S256"],
            "token_endpoint_auth_methods_supported": ["none"],
            "revocation_endpoint_auth_methods_supported": ["none"],
            "client_id_metadata_document_supported": True,
            "authorization_response_iss_parameter_supported": True,
        }

    def is_resource(self, text: str) -> bool:
        url = self.own_url(text)
        return url is not None and url.target.rstrip("/") == ENDPOINT

    def own_url(self, text: str) -> Url | None:
        """The URL, if it is this installation's. One on loopback has every loopback name."""
        public = parse_url(self.address.public_url)
        try:
            url = parse_url(text)
        except ItxError:
            return None
        hosts = LOOPBACK_HOSTS if public.host in LOOPBACK_HOSTS else (public.host,)
        is_own = url.host in hosts and replace(url, host=public.host).origin == public.origin
        return url if is_own else None

    def _origin(self, host: str | None) -> str:
        """A client checks that the resource has the name by which it called the server."""
        url = self.own_url(f"http://{host}") if host else None
        return url.origin if url else self.issuer
