"""Requests that a script sends to this installation itself, such as to one of its own pages.

Each carries the script's cause, so that the work which it starts draws on the same allowance.
"""

from collections.abc import Mapping

from itx.access.signing import Signer
from itx.access.urls import Url, parse_url
from itx.platform.backend import Backend
from itx.platform.errors import ItxError
from itx.platform.settings import Address

CAUSE_HEADER = "x-itx-cause"
_VALID_SECONDS = 900


class OwnRequests:
    def __init__(self, backend: Backend) -> None:
        self._env = backend.env
        self._signer = Signer(backend.keys, "cause", backend.clock)

    def headers(self, cause: str | None, url: Url) -> list[tuple[bytes, bytes]]:
        """The headers to add to a request. No other host is given any."""
        if cause is None or url.authority != self._authority():
            return []
        return [(CAUSE_HEADER.encode(), self._signer.sign(cause, _VALID_SECONDS).encode())]

    def cause_of(self, headers: Mapping[str, str]) -> str | None:
        """The cause of the script that sent a request, or None if it came from outside."""
        if CAUSE_HEADER not in headers:
            return None
        try:
            return self._signer.verify(headers[CAUSE_HEADER])
        except ItxError:
            return None

    def _authority(self) -> str | None:
        try:
            return parse_url(Address.from_env(self._env).public_url).authority
        except ItxError:
            return None
