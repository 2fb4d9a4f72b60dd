"""Which addresses a request may go to: public ones, and hosts that ITX_EGRESS_ALLOW names."""

import socket
from collections.abc import Callable, Mapping, Sequence
from ipaddress import IPv4Address, ip_address, ip_network

from itx.access.hosts import parse_host_pattern
from itx.access.transport import RequestDeadline
from itx.access.urls import Url, is_address
from itx.platform.errors import ItxError
from itx.platform.settings import Settings, comma_separated

Resolver = Callable[[str, int], Sequence[str]]
"""It gives the addresses of a host and a port, best first, or raises OSError."""

# Everything else in IPv6 is special: loopback, link-local, unique local, IPv4-mapped, NAT64 …
_GLOBAL_UNICAST = ip_network("2000::/3")
# What `is_global` counts as public varies with Python's patch release, so these are spelt out.
_NOT_PUBLIC = [
    ip_network("192.0.0.0/24"),  # protocol assignments
    ip_network("192.88.99.0/24"),  # 6to4 relays
    ip_network("2001::/23"),  # protocol assignments, Teredo among them
    ip_network("2002::/16"),  # 6to4, which can wrap any IPv4 address
    ip_network("3fff::/20"),  # documentation
]


class EgressSettings(Settings):
    egress_allow: str = ""


def is_public(text: str) -> bool:
    address = ip_address(text)
    return (
        (isinstance(address, IPv4Address) or address in _GLOBAL_UNICAST)
        and address.is_global
        and not address.is_multicast
        and not any(address in network for network in _NOT_PUBLIC)
    )


def system_resolver(host: str, port: int) -> list[str]:
    found = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)
    return list(dict.fromkeys(str(address[0]) for *_, address in found))


class AddressRule:
    def __init__(self, env: Mapping[str, str], resolver: Resolver) -> None:
        self._resolver = resolver
        entries = comma_separated(EgressSettings.from_env(env).egress_allow)
        try:
            self._allowed = [parse_host_pattern(entry) for entry in entries]
        except ItxError as error:
            raise ItxError("BAD_REQUEST", f"ITX_EGRESS_ALLOW is not valid: {error}") from None

    def exempts(self, url: Url) -> bool:
        return any(pattern.matches(url) for pattern in self._allowed)

    def addresses(self, url: Url, deadline: RequestDeadline) -> Sequence[str]:
        """Connect to these, never to the name: a second look-up could give another answer."""
        addresses = [url.host] if is_address(url.host) else self._resolve(url, deadline)
        self.check(url, addresses)
        return addresses

    def check(self, url: Url, addresses: Sequence[str]) -> None:
        if not self.exempts(url) and not all(map(is_public, addresses)):
            raise ItxError(
                "FORBIDDEN",
                f"{url.authority} is at a loopback, private or otherwise non-public address. "
                f"To reach it, an operator can add {url.host_and_port} to ITX_EGRESS_ALLOW.",
            )

    def _resolve(self, url: Url, deadline: RequestDeadline) -> Sequence[str]:
        try:
            addresses = deadline.run(lambda: self._resolver(url.host, url.port))
        except OSError:
            addresses = []
        if not addresses:
            raise ItxError("UPSTREAM", f"The name {url.host} could not be resolved. Check the URL.")
        return addresses
