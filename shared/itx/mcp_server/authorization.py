"""OAuth's two grants, by Authlib. What a person grants an editor is a session."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from authlib.oauth2 import OAuth2Error
from authlib.oauth2.rfc6749 import (
    AuthorizationCodeGrant,
    AuthorizationCodeMixin,
    AuthorizationServer,
    ClientMixin,
    InvalidGrantError,
    OAuth2Request,
    RefreshTokenGrant,
    TokenMixin,
)
from authlib.oauth2.rfc6749.requests import BasicOAuth2Payload
from authlib.oauth2.rfc7636 import CodeChallenge
from authlib.oauth2.rfc9207 import IssuerParameter

from itx.access.sessions import Editor, Session, Sessions
from itx.access.signing import Signer
from itx.access.tokens import Principal
from itx.mcp_server.clients import Client, Clients, destination_of, publisher_of
from itx.mcp_server.discovery import GRANT_TYPES, Discovery
from itx.platform.backend import Backend
from itx.platform.errors import ItxError
from itx.platform.gateway import Response
from itx.platform.ids import digest
from itx.platform.jsontext import Json
from itx.platform.records import Record

_CODE_SECONDS = 300
_ACCESS_SECONDS = 3600


class _Voucher(Record, AuthorizationCodeMixin, TokenMixin):
    """What a code or a refresh token holds. It can be spent once, on a session's next tokens."""

    project: str
    session_id: str
    renewals: int
    client: str
    """A digest of the client's id, which can be long."""
    redirect_uri: str | None = None
    code_challenge: str | None = None
    code_challenge_method: str | None = None

    def get_redirect_uri(self) -> str | None:
        return self.redirect_uri

    def get_scope(self) -> None:
        return None

    def check_client(self, client: "_PublicClient") -> bool:
        return self.client == digest(client.id)


@dataclass(frozen=True)
class _PublicClient(ClientMixin):
    id: str
    metadata: Client | None = None
    """Only consent needs it. Afterwards a client proves itself by PKCE, or its refresh token."""

    def get_client_id(self) -> str:
        return self.id

    def get_default_redirect_uri(self) -> None:
        return None

    def get_allowed_scope(self, scope: str | None) -> str:
        return ""

    def check_redirect_uri(self, redirect_uri: str) -> bool:
        return self.metadata is not None and self.metadata.lists(redirect_uri)

    def check_endpoint_auth_method(self, method: str, endpoint: str) -> bool:
        return method == "none"

    def check_response_type(self, response_type: str) -> bool:
        return response_type == "code"

    def check_grant_type(self, grant_type: str) -> bool:
        return grant_type in GRANT_TYPES


class _Request(OAuth2Request[_PublicClient, Any]):
    def __init__(self, url: str, fields: Mapping[str, str]) -> None:
        super().__init__("POST", url)
        # The person's role says what a token may do, so there are no scopes to ask for.
        self.payload = BasicOAuth2Payload({k: v for k, v in fields.items() if k != "scope"})

    @property
    def form(self) -> Mapping[str, str]:
        return self.payload.data


class _OnlyS256(CodeChallenge):
    SUPPORTED_CODE_CHALLENGE_METHOD = ["S256"]


@dataclass
class _Issuer(IssuerParameter):
    issuer: str

    def get_issuer(self) -> str:
        return self.issuer


class _CodeGrant(AuthorizationCodeGrant[_PublicClient, Any, _Voucher]):
    TOKEN_ENDPOINT_AUTH_METHODS = ["none"]
    server: "Authorizer"

    def generate_authorization_code(self) -> str:
        return self.server.begin_session(self.request)

    def save_authorization_code(self, code: str, request: object) -> None:
        """A code is signed, not stored."""

    def query_authorization_code(self, code: str, client: _PublicClient) -> _Voucher | None:
        voucher = _opened(self.server.codes, code)
        return voucher if voucher and voucher.check_client(client) else None

    def authenticate_user(self, authorization_code: _Voucher) -> _Voucher:
        return authorization_code

    def delete_authorization_code(self, authorization_code: _Voucher) -> None:
        """Issuing the tokens has spent it."""


class _RefreshGrant(RefreshTokenGrant[_PublicClient, Any, _Voucher]):
    TOKEN_ENDPOINT_AUTH_METHODS = ["none"]
    INCLUDE_NEW_REFRESH_TOKEN = True
    server: "Authorizer"

    def authenticate_refresh_token(self, refresh_token: str) -> _Voucher | None:
        return _opened(self.server.refresh_tokens, refresh_token)

    def authenticate_user(self, refresh_token: _Voucher) -> _Voucher:
        return refresh_token

    def revoke_old_credential(self, refresh_token: _Voucher) -> None:
        """Issuing the tokens has spent it."""


class Authorizer(AuthorizationServer[_PublicClient, Any, Response]):
    """The authorization server for one request."""

    def __init__(
        self, backend: Backend, discovery: Discovery, clients: Clients, sessions: Sessions
    ) -> None:
        super().__init__()
        self._discovery, self._clients, self._sessions = discovery, clients, sessions
        self._asking: Client | None = None
        self.codes = Signer(backend.keys, "authorization-code", backend.clock)
        self.refresh_tokens = Signer(backend.keys, "refresh-token", backend.clock)
        self.register_grant(_CodeGrant, [_OnlyS256()])
        self.register_grant(_RefreshGrant)
        self.register_extension(_Issuer(discovery.issuer))
        self.register_token_generator("default", self._issue)

    def consent(self, who: Principal, fields: Mapping[str, str], allow: bool | None) -> Json:
        """Describe a request or, given the person's answer, say where their browser goes next.

        A faulty request is never sent on, since anyone can register any address.
        """
        client_id, redirect_uri = fields.get("client_id", ""), fields.get("redirect_uri", "")
        self._asking = self._clients.find(who.project or "", client_id)
        if not self._clients.may_receive_codes(redirect_uri):
            raise _faulty("Its redirect_uri must be https, loopback or an app's, and not itx's.")
        try:
            grant = self.get_consent_grant(fields, who)
        except OAuth2Error as error:
            raise _faulty(error.description or str(error.error)) from None
        if allow is not None:
            answer = self.create_authorization_response(fields, who if allow else None, grant)
            return {"location": answer.headers["location"]}
        host, is_local = destination_of(redirect_uri)
        return {
            "client": self._asking.client_name,
            "publisher": publisher_of(client_id),
            "redirectHost": host,
            "isLocal": is_local,
        }

    def exchange(self, fields: Mapping[str, str]) -> Response:
        return self.create_token_response(fields)

    def revoke(self, fields: Mapping[str, str]) -> None:
        """Either token ends the session. RFC 7009 has an unknown one answered like any other."""
        token, session = fields.get("token", ""), None
        if voucher := _opened(self.refresh_tokens, token):
            project = voucher.project
            session = self._sessions.get(project, voucher.session_id)
        else:
            try:
                project, session, _ = self._sessions.authenticate(token)
            except ItxError:
                return
        if session and session.editor:
            self._sessions.end(project, session, session.person.actor)

    def begin_session(self, request: OAuth2Request[_PublicClient, Any]) -> str:
        """Begin the session that a person has consented to, and give the code for it."""
        who, fields, client = request.user, request.payload.data, request.client
        editor = Editor(
            client_id=client.id,
            name=client.metadata.client_name if client.metadata else "",
            redirect_host=destination_of(fields["redirect_uri"])[0],
        )
        session = self._sessions.begin(
            who.project, who.person, editor=editor, token_id=who.token_id
        )
        voucher = _voucher(who.project, session, client).replace(
            redirect_uri=fields["redirect_uri"],
            code_challenge=fields["code_challenge"],
            code_challenge_method=fields["code_challenge_method"],
        )
        return self.codes.sign(voucher.model_dump_json(), _CODE_SECONDS)

    def _issue(
        self, client: _PublicClient, user: _Voucher, request: object, **_: object
    ) -> dict[str, Any]:
        session = self._sessions.renew(user.project, user.session_id, user.renewals)
        if session is None:
            raise InvalidGrantError("This was used before, or its session ended. Sign in again.")
        left = self._sessions.seconds_left(session)
        following = _voucher(user.project, session, client).model_dump_json(exclude_none=True)
        return {
            "token_type": "Bearer",
            "access_token": self._sessions.token(user.project, session, _ACCESS_SECONDS),
            "expires_in": int(min(left, _ACCESS_SECONDS)),
            "refresh_token": self.refresh_tokens.sign(following, left),
        }

    # Authlib calls the rest.

    def create_oauth2_request(self, request: Any) -> OAuth2Request[_PublicClient, Any]:
        if "resource" in request and not self._discovery.is_resource(request["resource"]):
            raise OAuth2Error("The resource is not this MCP server.", error="invalid_target")
        return _Request(self._discovery.issuer, request)

    def query_client(self, client_id: str) -> _PublicClient:
        return _PublicClient(client_id, self._asking)

    def save_token(self, token: object, request: object) -> None:
        """Tokens are signed, not stored."""

    def send_signal(self, name: str, *args: object, **kwargs: object) -> None:
        """Nothing listens."""

    def handle_response(
        self, status: int | None, body: dict[str, Any] | str | None, headers: list[tuple[str, str]]
    ) -> Response:
        named = {name.lower(): text for name, text in headers}
        return Response.json(body, status or 200, **named)


def _voucher(project: str, session: Session, client: _PublicClient) -> _Voucher:
    return _Voucher(
        project=project,
        session_id=session.session_id,
        renewals=session.renewals,
        client=digest(client.id),
    )


def _opened(signer: Signer, text: str) -> _Voucher | None:
    try:
        return _Voucher.model_validate_json(signer.verify(text))
    except ItxError:
        return None


def _faulty(why: str) -> ItxError:
    return ItxError("BAD_REQUEST", f"The client's request is faulty, so nothing was granted. {why}")
