"""What Secrets Manager keeps out of Lambda's environment: the root key and secret settings."""

import logging
import threading
from collections.abc import Callable, Iterator, Mapping
from functools import cached_property

from botocore.exceptions import BotoCoreError, ClientError

from itx.platform.aws.clients import Clients, missing_resource
from itx.platform.aws.names import ResourceNames
from itx.platform.clock import Clock
from itx.platform.errors import ItxError
from itx.platform.jsontext import dump_json, parse_json

logger = logging.getLogger(__name__)

CACHE_SECONDS = 300
_RETRY_SECONDS = 15
_ADMIN_TOKEN = "ITX_ADMIN_TOKEN"


class SecretsManagerKeys:
    def __init__(self, clients: Clients, secret_id: str) -> None:
        self._clients = clients
        self._secret_id = secret_id

    def root(self) -> bytes:
        return self._root

    @cached_property
    def _root(self) -> bytes:
        root = _read_secret(self._clients, self._secret_id, "ITX_ROOT_KEY_SECRET").encode()
        if len(root) < 32:
            raise ItxError("INTERNAL", f"The root key in {self._secret_id} has under 32 bytes.")
        return root


class SecretEnvironment(Mapping[str, str]):
    """The environment, in which the stack's secrets fill each variable that is unset or empty."""

    def __init__(
        self, env: Mapping[str, str], clients: Clients, names: ResourceNames, clock: Clock
    ) -> None:
        self._env = env
        self._settings = _Cached(lambda: read_settings(clients, names.settings_secret), clock)
        self._admin = _Cached(lambda: _read_admin_token(clients, names.admin_token_secret), clock)
        self._has_admin_secret = names.admin_token_secret is not None

    def __getitem__(self, name: str) -> str:
        if value := self._env.get(name):
            return value
        is_admin = name == _ADMIN_TOKEN and self._has_admin_secret
        stored = (self._admin if is_admin else self._settings).get()
        return stored[name] if name in stored else self._env[name]

    def __iter__(self) -> Iterator[str]:
        admin = [_ADMIN_TOKEN] if self._has_admin_secret else []
        return iter(dict.fromkeys([*self._env, *self._settings.get(), *admin]))

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def __bool__(self) -> bool:
        return True


class _Cached:
    """When a refresh fails, the values already read stay in use."""

    def __init__(self, read: Callable[[], Mapping[str, str]], clock: Clock) -> None:
        self._read = read
        self._clock = clock
        self._lock = threading.Lock()
        self._values: Mapping[str, str] | None = None
        self._fresh_until = 0.0

    def get(self) -> Mapping[str, str]:
        with self._lock:
            now = self._clock.monotonic()
            if self._values is None or now >= self._fresh_until:
                try:
                    self._values, self._fresh_until = self._read(), now + CACHE_SECONDS
                except (BotoCoreError, ClientError, ItxError) as error:
                    if self._values is None:
                        raise
                    logger.warning("Secret settings were not refreshed: %s", error)
                    self._fresh_until = now + _RETRY_SECONDS
            return self._values


def _read_secret(clients: Clients, secret_id: str, variable: str) -> str:
    try:
        return clients.secrets.get_secret_value(SecretId=secret_id).get("SecretString", "")
    except clients.secrets.exceptions.ResourceNotFoundException as error:
        raise missing_resource(f"The secret {secret_id}", variable) from error


def _read_admin_token(clients: Clients, secret_id: str | None) -> Mapping[str, str]:
    if secret_id is None:
        return {}
    return {_ADMIN_TOKEN: _read_secret(clients, secret_id, "ITX_ADMIN_TOKEN_SECRET").strip()}


def read_settings(clients: Clients, secret_id: str | None) -> Mapping[str, str]:
    if secret_id is None:
        return {}
    text = _read_secret(clients, secret_id, "ITX_SETTINGS_SECRET")
    try:
        settings = parse_json(text)
    except ItxError:
        settings = None
    if not isinstance(settings, dict):
        raise ItxError(
            "INTERNAL",
            f"The secret {secret_id} (ITX_SETTINGS_SECRET) must hold a JSON object, such as "
            '{"ITX_MODEL_API_KEY": "…"}.',
        )
    return {
        name: value if isinstance(value, str) else dump_json(value)
        for name, value in settings.items()
        if value is not None
    }
