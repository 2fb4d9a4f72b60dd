"""Which models there are, and the address and the key of each provider."""

import re
from collections import ChainMap
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple, cast
from urllib.parse import urlsplit

from pydantic import Field, PositiveInt

from itx.models.model import ModelError, ReasoningEffort, Temperature
from itx.platform.errors import ItxError
from itx.platform.jsontext import parse_json
from itx.platform.records import Input
from itx.platform.settings import Settings

MAX_SECONDS = 350
"""The limit on a completion with its retries. It leaves a worker time to record the outcome."""


class ModelSettings(Settings):
    model: str | None = None
    models: str = ""
    fallback_models: str = ""
    model_reasoning_effort: ReasoningEffort | None = None
    model_temperature: Temperature | None = None
    model_base_url: str | None = None
    model_api_key: str | None = Field(default=None, repr=False)
    model_timeout_seconds: float = Field(default=300, gt=0, le=MAX_SECONDS)
    model_stall_seconds: float = Field(default=60, gt=0, le=MAX_SECONDS)
    model_context_tokens: PositiveInt | None = None
    model_prices: str = ""
    model_endpoints: str = Field(default="", repr=False)


class OwnEndpoint(Input):
    """What one model has in place of its provider's settings."""

    base_url: str | None = None
    api_key: str | None = Field(default=None, repr=False)
    context_tokens: PositiveInt | None = None


def own_endpoints(text: str) -> dict[str, OwnEndpoint]:
    try:
        entries = parse_json(text or "{}")
        if not isinstance(entries, dict) or not all(map(_NAME.fullmatch, entries)):
            raise ItxError("BAD_REQUEST", "It is not a JSON object whose keys are models' names.")
        return {name: OwnEndpoint.parse(entry) for name, entry in entries.items()}
    except ItxError as error:
        raise ItxError(
            "BAD_REQUEST",
            f"ITX_MODEL_ENDPOINTS is not valid: {error.message} Write it as in "
            '{"openai:my-model": {"baseUrl": "…", "apiKey": "…", "contextTokens": 32000}}.',
        ) from None


class SdkVariables(NamedTuple):
    api_key: str
    base_url: str


SDK_VARIABLES = {
    "bedrock": SdkVariables("AWS_BEARER_TOKEN_BEDROCK", "AWS_ENDPOINT_URL_BEDROCK_RUNTIME"),
    "anthropic": SdkVariables("ANTHROPIC_API_KEY", "ANTHROPIC_BASE_URL"),
    "openai": SdkVariables("OPENAI_API_KEY", "OPENAI_BASE_URL"),
}
WORKSPACE_VARIABLE = "ANTHROPIC_WORKSPACE_ID"
NAME_FORMS = "bedrock:ID, anthropic:ID or openai:ID (which covers any compatible server)"

# A Bedrock ARN is the longest id, at up to 2,048 characters.
_NAME = re.compile(rf"({'|'.join(SDK_VARIABLES)}):(\S{{1,2048}})")
_CREDENTIAL_VARIABLES = ("ANTHROPIC_AUTH_TOKEN", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN")


@dataclass(frozen=True)
class Endpoint:
    """One model, and all that is needed to reach it."""

    provider: str
    model_id: str
    timeout_seconds: float
    stall_seconds: float
    key_variable: str
    url_variable: str
    env: Mapping[str, str] = field(repr=False)
    has_own_server: bool = False
    """Its server is not its provider's usual one, so it is sent nothing about that account."""

    @classmethod
    def resolve(cls, name: str, settings: ModelSettings, env: Mapping[str, str]) -> "Endpoint":
        match = _NAME.fullmatch(name)
        if not match or not name.isprintable():
            what = "ITX_MODEL" if name == settings.model else "The model's name"
            raise ModelError("BAD_REQUEST", f"{what} is {name[:100]!r}, but must be {NAME_FORMS}.")
        provider, model_id = match.groups()
        key_variable, url_variable = SDK_VARIABLES[provider]
        # A key that is meant for one provider must never travel to another.
        if (settings.model or "").startswith(f"{provider}:"):
            if settings.model_api_key or not env.get(key_variable):
                key_variable = "ITX_MODEL_API_KEY"
            if settings.model_base_url or not env.get(url_variable):
                url_variable = "ITX_MODEL_BASE_URL"
        own = own_endpoints(settings.model_endpoints).get(name)
        if own and (own.base_url or own.api_key):
            # Neither is inherited, or one server's key would travel to another.
            key_variable = "its apiKey in ITX_MODEL_ENDPOINTS"
            url_variable = "its baseUrl in ITX_MODEL_ENDPOINTS"
            given = {key_variable: own.api_key or "", url_variable: own.base_url or ""}
            env = ChainMap(given | {"ANTHROPIC_AUTH_TOKEN": ""}, cast("dict[str, str]", env))
        timeout, stall = settings.model_timeout_seconds, settings.model_stall_seconds
        is_own = bool(own and own.base_url)
        endpoint = cls(provider, model_id, timeout, stall, key_variable, url_variable, env, is_own)
        endpoint._check()
        return endpoint

    @property
    def name(self) -> str:
        return f"{self.provider}:{self.model_id}"

    @property
    def api_key(self) -> str | None:
        return self.variable(self.key_variable)

    @property
    def base_url(self) -> str | None:
        return (self.variable(self.url_variable) or "").rstrip("/") or None

    @property
    def server(self) -> str:
        """The server's name for messages, without the parts of a URL that may hold credentials."""
        if self.base_url:
            return f"the server at {urlsplit(self.base_url).netloc.rpartition('@')[2]}"
        return {"bedrock": "Bedrock", "anthropic": "Anthropic", "openai": "OpenAI"}[self.provider]

    def variable(self, name: str) -> str | None:
        return self.env.get(name, "").strip() or None

    def redact(self, text: str) -> str:
        """Some servers quote a request's credentials in their errors."""
        password = urlsplit(self.base_url or "").password
        for secret in (self.api_key, password, *map(self.variable, _CREDENTIAL_VARIABLES)):
            # A local server's dummy key, such as "x", would be found in every other word.
            if secret and len(secret) > 3:
                text = text.replace(secret, "[redacted]")
        return text

    def _check(self) -> None:
        if self.api_key and not (self.api_key.isascii() and self.api_key.isprintable()):
            raise ModelError(
                "BAD_REQUEST",
                f"{self.key_variable} holds a character that no API key has. Copy the key again.",
            )
        workspace = self.variable(WORKSPACE_VARIABLE) if self.provider == "anthropic" else None
        if workspace and not re.fullmatch(r"[\w-]+", workspace, re.ASCII):
            raise ModelError(
                "BAD_REQUEST", f"{WORKSPACE_VARIABLE} must be an id such as wrkspc_01…."
            )
        if self.base_url and not _is_http_url(self.base_url):
            raise ModelError(
                "BAD_REQUEST",
                f"{self.url_variable} must be a URL such as http://localhost:11434/v1.",
            )


def _is_http_url(text: str) -> bool:
    try:
        url = urlsplit(text)
        has_address = bool(url.hostname) and url.port != 0
    except ValueError:
        return False
    return has_address and url.scheme in ("http", "https") and text.isprintable()
