"""The OAuth clients that ask to sign in, and where each may be sent back to.

A client is known by its metadata document's URL, or else it registers. A registration is signed
and becomes the client's id, so that strangers can make nothing pile up.
"""

import re
from dataclasses import dataclass
from typing import Self
from urllib.parse import urlsplit

from pydantic import ConfigDict, Field, field_validator, model_validator

from itx.access.egress import Egress, EgressRequest
from itx.access.secrets import Requester
from itx.access.signing import Signer
from itx.access.urls import LOOPBACK_HOSTS, is_secure, parse_url
from itx.mcp_server.discovery import GRANT_TYPES, Discovery
from itx.platform.errors import ItxError
from itx.platform.jsontext import Json, parse_json
from itx.platform.records import Record
from itx.platform.settings import KB

_REGISTRATION_SECONDS = 3650 * 24 * 3600
_MAX_REGISTRATION_BYTES = 1_500
"""The id travels in addresses."""
_MAX_DOCUMENT_BYTES = 16 * KB
_MAX_DOCUMENT_DEPTH = 10
_DOCUMENT_SECONDS = 5
_MAX_NAME_CHARS = 80
_UNNAMED = "An unnamed client"

# This leaves out user names, fragments and backslashes, which parsers read in different ways.
_PLAIN_URI = re.compile(
    r"[a-z][a-z0-9+.-]*:(//([A-Za-z0-9._-]+|\[::1\])(:[0-9]{1,5})?(?=[/?]|$)|(?=/[^/]))"
    r"[A-Za-z0-9._~!$&'()*+,;=:@%/?-]*"
)
_EDITOR_SCHEMES = ("cursor", "vscode", "vscode-insiders", "windsurf", "zed")


class Client(Record):
    """The part of RFC 7591's metadata that itx uses."""

    model_config = ConfigDict(alias_generator=None)

    client_name: str = _UNNAMED
    redirect_uris: list[str] = Field(min_length=1, max_length=20)

    @field_validator("client_name", mode="before")
    @classmethod
    def _is_one_visible_line(cls, name: object) -> str:
        text = "".join(each for each in name if each.isprintable()) if isinstance(name, str) else ""
        return text.strip()[:_MAX_NAME_CHARS] or _UNNAMED

    def lists(self, redirect_uri: str) -> bool:
        return _without_loopback_port(redirect_uri) in map(
            _without_loopback_port, self.redirect_uris
        )


class _Document(Client):
    client_id: str
    token_endpoint_auth_method: str = "none"
    token_endpoint_auth_methods_supported: list[str] = []

    @model_validator(mode="after")
    def _is_public(self) -> Self:
        methods = [self.token_endpoint_auth_method, *self.token_endpoint_auth_methods_supported]
        if "none" not in methods:
            raise ValueError('token_endpoint_auth_method must be "none"')
        return self


@dataclass(frozen=True)
class Clients:
    discovery: Discovery
    signer: Signer
    egress: Egress

    def register(self, metadata: Json) -> Json:
        """Every client is made a public one, whatever it asked for, as RFC 7591 allows."""
        client = Client.parse(metadata)
        # A client may list several kinds of address. Only the one that it uses must be allowed.
        if not any(map(self.may_receive_codes, client.redirect_uris)):
            raise ItxError(
                "BAD_REQUEST",
                "redirect_uris: give an https or a loopback address that is not this server's.",
            )
        text = client.model_dump_json()
        if len(text.encode()) > _MAX_REGISTRATION_BYTES:
            raise ItxError(
                "BAD_REQUEST", f"redirect_uris: over the limit of {_MAX_REGISTRATION_BYTES} bytes."
            )
        return {
            **client.to_json(),
            "client_id": self.signer.sign(text, _REGISTRATION_SECONDS),
            "token_endpoint_auth_method": "none",
            "grant_types": GRANT_TYPES,
            "response_types": ["code"],
        }

    def find(self, project: str, client_id: str) -> Client:
        if publisher_of(client_id):
            return self._fetch(project, client_id)
        try:
            return Client.model_validate_json(self.signer.verify(client_id))
        except ItxError:
            why = "This client is not registered here. Remove itx from it, and add it again."
            raise ItxError("BAD_REQUEST", why) from None

    def may_receive_codes(self, uri: str) -> bool:
        """Scripts publish pages on this origin, and one must not pass for itx itself."""
        if not _PLAIN_URI.fullmatch(uri) or self.discovery.own_url(uri):
            return False
        scheme = uri.partition(":")[0]
        # RFC 8252 names an app's own scheme after its maker's domain.
        return is_secure(uri) or "." in scheme or scheme in _EDITOR_SCHEMES

    def _fetch(self, project: str, client_id: str) -> Client:
        path = urlsplit(client_id).path
        if path in ("", "/") or {".", ".."} & {*path.split("/")}:
            raise ItxError("BAD_REQUEST", "A client_id that is a URL needs a plain path.")
        if self.discovery.own_url(client_id):
            raise ItxError("BAD_REQUEST", "A page of this server cannot describe a client.")
        request = EgressRequest(
            "GET",
            client_id,
            {"accept": "application/json"},
            redirect="error",
            timeout_seconds=_DOCUMENT_SECONDS,
            max_bytes=_MAX_DOCUMENT_BYTES,
        )
        try:
            response = self.egress.send(Requester(project), request)
            if response.status != 200:
                raise ItxError("UPSTREAM", f"Its host answered HTTP {response.status}.")
            document = _Document.parse(parse_json(response.body, _MAX_DOCUMENT_DEPTH))
            if document.client_id != client_id:
                raise ItxError("UPSTREAM", "Its client_id is not its own address.")
        except ItxError as error:
            why = f"The client's metadata document cannot be used. {error.message}"
            raise ItxError("BAD_REQUEST", why) from None
        return document


def publisher_of(client_id: str) -> str | None:
    """The host that vouches for a client's name, if its id is a metadata document's URL."""
    is_url = client_id.startswith("https://") and _PLAIN_URI.fullmatch(client_id)
    return parse_url(client_id).authority if is_url else None


def destination_of(redirect_uri: str) -> tuple[str, bool]:
    """Where a code would go, for a person to read, and whether that is on their own computer."""
    parts = urlsplit(redirect_uri)
    if parts.scheme not in ("http", "https"):
        return f"{parts.scheme}://{parts.netloc}", True
    url = parse_url(redirect_uri)
    return url.authority, url.host in LOOPBACK_HOSTS


def _without_loopback_port(uri: str) -> str:
    """An app on someone's computer listens on whichever port is free."""
    return re.sub(r"^(http://(?:localhost|127\.0\.0\.1|\[::1\])):[0-9]+(?=[/?]|$)", r"\1", uri)
