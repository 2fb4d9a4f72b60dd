"""The models' settings as `.env` has them now, so that `itx init` needs no restart."""

import logging
import os
from collections.abc import Mapping
from pathlib import Path

from itx.client.env_file import read_env_file
from itx.models.settings import SDK_VARIABLES, WORKSPACE_VARIABLE
from itx.platform.errors import ItxError

logger = logging.getLogger(__name__)

_PREFIXES = ("ITX_MODEL", "ITX_FALLBACK_MODELS")
_OTHERS = {
    "AWS_REGION",
    WORKSPACE_VARIABLE,
    *(name for each in SDK_VARIABLES.values() for name in each),
}


class ModelEnv:
    """Calling it gives the same mapping until the file changes."""

    def __init__(self, env: Mapping[str, str], file: Path) -> None:
        """`env` includes what the file held at the start. Its other values override the file."""
        self._file = file.absolute()
        self._latest = (self._stamp(), env)
        from_file = self._in_file(env)
        self._own = {key: it for key, it in env.items() if it and from_file.get(key) != it}

    def __call__(self) -> Mapping[str, str]:
        stamp, env = self._latest
        if (now := self._stamp()) != stamp:
            try:
                env = {**self._in_file(self._own), **self._own}
            except ItxError as error:
                logger.warning("The models keep their settings. %s", error.message)
            self._latest = now, env
        return env

    def _in_file(self, env: Mapping[str, str]) -> dict[str, str]:
        found = read_env_file(self._file, env)
        return {key: it for key, it in found.items() if key.startswith(_PREFIXES) or key in _OTHERS}

    def _stamp(self) -> tuple[int, ...]:
        try:
            status = os.stat(self._file)
        except OSError:
            return ()
        return status.st_ino, status.st_mtime_ns, status.st_size
