import dataclasses
import socket

import pytest

from itx.access.egress import Egress, EgressRequest
from itx.access.secrets import Requester, SecretInput, Secrets
from itx.access.vault import Vault
from tests.support.web_server import WebServer


@pytest.fixture
def web():
    with WebServer() as server:
        yield server


class Network:
    """Egress with made-up names, and a connector that opens sockets only to the test's servers."""

    def __init__(self, backend, web):
        self.backend = backend
        self.web = web
        self.secrets = Secrets(backend, Vault(backend))
        self.env = {"ITX_EGRESS_ALLOW": "api.test, other.test"}
        self.names = {}
        self.ports = {web.port}
        self.connections = []

    def resolve(self, host, port):
        return self.names.get(host, ["127.0.0.1"])

    def connect(self, address, timeout):
        if address[0] != "127.0.0.1" or address[1] not in self.ports:
            pytest.fail(f"Egress tried to connect to {address}")
        self.connections.append(address)
        return socket.create_connection(address, timeout)

    def egress(self):
        backend = dataclasses.replace(self.backend, env=self.env)
        return Egress(backend, self.secrets, self.resolve, self.connect)

    def secret(self, key, value, hosts=("api.test",), **scope):
        self.secrets.put("default", key, SecretInput(value=value, hosts=list(hosts), **scope))

    def send(self, where, method="GET", *, requester=None, options=None, **request):
        url = self.web.url(where, "api.test") if where.startswith("/") else where
        return self.egress().send(
            requester or Requester("default"),
            EgressRequest(method, url, **request),
            **options or {},
        )


@pytest.fixture
def net(local_backend, web):
    return Network(local_backend, web)
