"""The one parser of URLs, shared by the rules that judge it and the code that sends it."""

import ipaddress
import re
from dataclasses import dataclass
from typing import NoReturn
from urllib.parse import urljoin

from itx.platform.errors import ItxError

LOOPBACK_HOSTS = ("localhost", "127.0.0.1", "::1")

_DEFAULT_PORTS = {"http": 80, "https": 443}
_HOST_NAME = re.compile(r"(?=.{1,253}$)[a-z0-9_-]{1,63}(\.[a-z0-9_-]{1,63})*")
# Resolvers read 2130706433, 0x7f.1 and 0177.0.0.1 as addresses, and not all in the same way.
_ENDS_IN_NUMBER = re.compile(r"(.*\.)?([0-9]+|0x[0-9a-f]*)")


@dataclass(frozen=True, slots=True)
class Url:
    scheme: str
    host: str
    """Lower-case ASCII with no trailing dot, or an address in its shortest form, unbracketed."""
    port: int
    target: str
    """The path and the query, percent-encoded."""

    @property
    def host_and_port(self) -> str:
        return f"{bracketed(self.host)}:{self.port}"

    @property
    def authority(self) -> str:
        default = self.port == _DEFAULT_PORTS[self.scheme]
        return bracketed(self.host) if default else self.host_and_port

    @property
    def origin(self) -> str:
        return f"{self.scheme}://{self.authority}"

    def __str__(self) -> str:
        return self.origin + self.target


def parse_url(text: str, base: Url | None = None) -> Url:
    """Read an http(s) URL, relative to `base` if given. Errors never quote it: it may be secret."""
    import httpx  # It is slow to import, and many cold starts parse no URL.

    try:
        parsed = httpx.URL(urljoin(str(base), text) if base else text.strip())
        host, target = parsed.raw_host.decode(), parsed.raw_path.decode()
    except (httpx.InvalidURL, ValueError) as error:
        if "IPv4" in str(error):
            _refuse_odd_number()
        _refuse("it is malformed, too long or holds a control character")
    if parsed.scheme not in _DEFAULT_PORTS:
        _refuse("it must start with http:// or https://")
    if parsed.userinfo:
        _refuse("it holds a user name or a password; send those in an Authorization header")
    port = _DEFAULT_PORTS[parsed.scheme] if parsed.port is None else parsed.port
    if not 0 < port < 65536:
        _refuse("its port must be from 1 to 65535")
    return Url(parsed.scheme, _canonical_host(host), port, target)


def is_secure(text: str) -> bool:
    """Whether a request to it would be encrypted, or would stay on this machine."""
    try:
        url = parse_url(text)
    except ItxError:
        return False
    return url.scheme == "https" or url.host in LOOPBACK_HOSTS


def is_address(host: str) -> bool:
    try:
        ipaddress.ip_address(host)
    except ValueError:
        return False
    return True


def bracketed(host: str) -> str:
    return f"[{host}]" if ":" in host else host


def _canonical_host(host: str) -> str:
    host = host.lower().removesuffix(".")
    if is_address(host) and "%" not in host:
        return str(ipaddress.ip_address(host))
    if not _HOST_NAME.fullmatch(host):
        _refuse("its host name is missing or malformed")
    if _ENDS_IN_NUMBER.fullmatch(host):
        _refuse_odd_number()
    return host


def _refuse(why: str) -> NoReturn:
    raise ItxError("BAD_REQUEST", f"The URL is not valid: {why}.") from None


def _refuse_odd_number() -> NoReturn:
    raise ItxError(
        "FORBIDDEN",
        "The URL's host is a number in an unusual spelling. Write an address as four decimal "
        "numbers; a private one must also be listed in ITX_EGRESS_ALLOW.",
    ) from None
