"""The OpenID provider, to which itx is a relying party.

An operator chose its address, as they chose the model's, so requests to it do not pass egress.
"""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import httpx2
from authlib.common.errors import AuthlibBaseError
from authlib.integrations.httpx_client import OAuth2Client
from authlib.oidc.core import CodeIDToken
from joserfc import jwt
from joserfc.errors import JoseError
from joserfc.jwk import KeySet
from joserfc.jws import JWSRegistry
from pydantic import BaseModel, field_validator

from itx.access.sign_on import OpenIdSettings, Visitor
from itx.access.urls import is_secure
from itx.console.sign_in import Attempt
from itx.platform.clock import Clock
from itx.platform.errors import ItxError

_SCOPE = "openid email"
_REQUEST_SECONDS = 6
"""A sign-in makes up to four requests, and API Gateway waits 30 seconds."""
_METADATA_SECONDS = 600
_CLOCK_SKEW_SECONDS = 120
_ALGORITHMS = [
    *(f"{family}{bits}" for family in ("RS", "PS", "ES") for bits in (256, 384, 512)),
    *("EdDSA", "Ed25519"),
]


class _Metadata(BaseModel):
    issuer: str
    authorization_endpoint: str
    token_endpoint: str
    jwks_uri: str
    userinfo_endpoint: str | None = None
    token_endpoint_auth_methods_supported: list[str] = ["client_secret_basic"]
    authorization_response_iss_parameter_supported: bool = False

    @field_validator("authorization_endpoint", "token_endpoint", "jwks_uri", "userinfo_endpoint")
    @classmethod
    def _is_secure(cls, url: str | None) -> str | None:
        if url is not None and not is_secure(url):
            raise ValueError("an endpoint is not https")
        return url


class OpenIdProvider:
    def __init__(self, settings: OpenIdSettings, redirect_uri: str, clock: Clock) -> None:
        self._settings, self._redirect_uri, self._clock = settings, redirect_uri, clock
        self._issuer = settings.require_issuer().rstrip("/")
        self._known: tuple[float, _Metadata] | None = None

    def authorization_url(self, attempt: Attempt) -> str:
        metadata = self._metadata()
        with self._client(metadata) as client:
            url, _ = client.create_authorization_url(
                metadata.authorization_endpoint,
                attempt.state,
                attempt.verifier,
                nonce=attempt.nonce,
            )
        return url

    def visitor(self, attempt: Attempt, answer: Mapping[str, str]) -> Visitor:
        """Redeem the code in the provider's answer, and say whom it vouches for."""
        metadata = self._metadata()
        must_name_itself = metadata.authorization_response_iss_parameter_supported
        if ("iss" in answer or must_name_itself) and answer.get("iss") != metadata.issuer:
            raise _refused("the answer does not come from this provider")
        if "code" not in answer:
            raise _refused(answer.get("error", "the answer has no code"))
        with _translating("redeem the code"), self._client(metadata) as client:
            tokens = client.fetch_token(
                metadata.token_endpoint, code=answer["code"], code_verifier=attempt.verifier
            )
            claims: Mapping[str, Any] = self._claims(metadata, attempt, tokens)
            subject = claims["sub"]
            # The standard lets a provider keep the email out of the ID token.
            if "email_verified" not in claims and metadata.userinfo_endpoint:
                claims = _get(metadata.userinfo_endpoint, tokens["access_token"])
                if claims.get("sub") != subject:
                    raise _refused("its user information is about someone else")
            verified = claims.get("email_verified")
            return Visitor(
                issuer=metadata.issuer,
                subject=subject,
                email=claims.get("email"),
                is_verified=verified is True or verified == "true",  # Cognito sends text.
            )

    def _claims(
        self, metadata: _Metadata, attempt: Attempt, tokens: Mapping[str, Any]
    ) -> CodeIDToken:
        """The keys are fetched each time, so a new one works at once and a retired one does not."""
        keys = KeySet.import_key_set(_get(metadata.jwks_uri))
        registry = JWSRegistry(algorithms=_ALGORITHMS, strict_check_header=False)
        token = jwt.decode(tokens["id_token"], keys, registry=registry)
        claims = CodeIDToken(
            token.claims,
            token.header,
            {"iss": {"essential": True, "value": metadata.issuer}, "sub": {"essential": True}},
            {
                "client_id": self._settings.oidc_client_id,
                "nonce": attempt.nonce,
                "access_token": tokens["access_token"],
            },
        )
        claims.validate(int(self._clock.now()), _CLOCK_SKEW_SECONDS)
        return claims

    def _metadata(self) -> _Metadata:
        if self._known is None or self._clock.monotonic() >= self._known[0]:
            with _translating("give its configuration"):
                found = _get(f"{self._issuer}/.well-known/openid-configuration")
                metadata = _Metadata.model_validate(found)
            if metadata.issuer.rstrip("/") != self._issuer:
                raise ItxError(
                    "UPSTREAM",
                    f"The provider calls itself {metadata.issuer[:200]}, which is not what "
                    "ITX_OIDC_ISSUER says. Correct that setting.",
                )
            self._known = (self._clock.monotonic() + _METADATA_SECONDS, metadata)
        return self._known[1]

    def _client(self, metadata: _Metadata) -> OAuth2Client:
        secret = self._settings.oidc_client_secret
        takes_basic = "client_secret_basic" in metadata.token_endpoint_auth_methods_supported
        return OAuth2Client(
            self._settings.oidc_client_id,
            secret,
            token_endpoint_auth_method="client_secret_post" if secret and not takes_basic else None,
            scope=_SCOPE,
            redirect_uri=self._redirect_uri,
            code_challenge_method="S256",
            timeout=_REQUEST_SECONDS,
        )


def _get(url: str, token: str | None = None) -> Any:
    headers = {"authorization": f"Bearer {token}"} if token else {}
    found = httpx2.get(url, headers=headers, timeout=_REQUEST_SECONDS).raise_for_status().json()
    if not isinstance(found, dict):
        raise ValueError("The answer is not a JSON object.")
    return found


@contextmanager
def _translating(purpose: str) -> Iterator[None]:
    """A library's own message may quote a token, so only its kind of failure is passed on."""
    try:
        yield
    except JoseError as error:
        raise _refused(f"its ID token is not valid: {error.description or error.error}") from None
    except AuthlibBaseError as error:
        raise _refused(str(error.error)) from None
    except (httpx2.HTTPError, ValueError, KeyError, TypeError) as error:
        why = "it cannot be reached" if isinstance(error, httpx2.TransportError) else None
        if isinstance(error, httpx2.HTTPStatusError):
            why = f"it answered HTTP {error.response.status_code}"
        raise ItxError(
            "UPSTREAM",
            f"itx could not ask the provider to {purpose}: {why or 'its answer is malformed'}. "
            "Try again, or have an operator check ITX_OIDC_ISSUER.",
        ) from None


def _refused(why: str) -> ItxError:
    is_setup = why == "invalid_client"
    advice = "Have an operator check ITX_OIDC_CLIENT_SECRET" if is_setup else "Sign in again"
    return ItxError("UNAUTHORIZED", f"The provider did not sign you in ({why[:100]}). {advice}.")
