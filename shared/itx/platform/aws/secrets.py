"""What Secrets Manager keeps out of Lambda's environment: the root key and secret settings."""

import logging
import threading
from collections.abc import Callable, Iterator, Mapping
from typing import Generic, TypeVar

from botocore.exceptions import BotoCoreError, ClientError

from itx.platform.aws.clients import Clients, missing_resource
from itx.platform.aws.names import ResourceNames
from itx.platform.clock import Clock
from itx.platform.errors import ItxError
from itx.platform.jsontext import dump_json, parse_json
from itx.platform.keys import KeyRing, ring_changed
from itx.platform.store import retry_on_conflict

logger = logging.getLogger(__name__)

T = TypeVar("T")

CACHE_SECONDS = 300
_RETRY_SECONDS = 15
_CURRENT = "AWSCURRENT"
_ADMIN_TOKEN = "ITX_ADMIN_TOKEN"


class SecretsManagerKeys:
    def __init__(self, clients: Clients, secret_id: str, clock: Clock) -> None:
        self._clients, self._secret_id = clients, secret_id
        self._ring = _Cached(self._read, clock)

    def ring(self, *, fresh: bool = False) -> KeyRing:
        """Anyone can force a reload with a false signature, so reloads are a second apart."""
        return self._ring.get(1 if fresh else CACHE_SECONDS)

    def replace(self, old: KeyRing, new: KeyRing) -> None:
        """Moving the label fails unless it is still on the version that was read."""
        secrets, name = self._clients.secrets, self._secret_id
        current = secrets.get_secret_value(SecretId=name, VersionStage=_CURRENT)
        if KeyRing.parse(current["SecretString"].encode()) != old:
            raise ring_changed()
        added = secrets.put_secret_value(
            SecretId=name, SecretString=new.to_bytes().decode(), VersionStages=["ITX_NEXT"]
        )
        try:
            secrets.update_secret_version_stage(
                SecretId=name,
                VersionStage=_CURRENT,
                MoveToVersionId=added["VersionId"],
                RemoveFromVersionId=current["VersionId"],
            )
        except secrets.exceptions.InvalidParameterException:
            raise ring_changed() from None
        # Reads may lag, and nothing may be sealed with a key that the functions cannot yet get.
        for _ in retry_on_conflict("the root key"):
            if self._ring.get(max_age=0) == new:
                return

    def _read(self) -> KeyRing:
        stored = _read_secret(self._clients, self._secret_id, "ITX_ROOT_KEY_SECRET")
        if ring := KeyRing.parse(stored.encode()):
            return ring
        why = f"The root key in {self._secret_id} has under 32 bytes, or is damaged."
        raise ItxError("INTERNAL", why)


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


class _Cached(Generic[T]):
    """When a refresh fails, the value already read stays in use."""

    def __init__(self, read: Callable[[], T], clock: Clock) -> None:
        self._read = read
        self._clock = clock
        self._lock = threading.Lock()
        self._value: T | None = None
        self._read_at = self._retry_at = 0.0

    def get(self, max_age: float = CACHE_SECONDS) -> T:
        with self._lock:
            now = self._clock.monotonic()
            if self._value is None or now >= max(self._read_at + max_age, self._retry_at):
                try:
                    self._value, self._read_at = self._read(), now
                except (BotoCoreError, ClientError, ItxError) as error:
                    if self._value is None:
                        raise
                    logger.warning("A secret was not refreshed: %s", error)
                    self._retry_at = now + _RETRY_SECONDS
            return self._value


def _read_secret(clients: Clients, secret_id: str, variable: str) -> str:
    try:
        found = clients.secrets.get_secret_value(SecretId=secret_id, VersionStage=_CURRENT)
        return found.get("SecretString", "")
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
