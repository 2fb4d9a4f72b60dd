import pytest

from tests.support.web_server import Reply, WebServer


@pytest.fixture
def other(web):
    """A second host. Both answer every request that a test gives no route."""
    with WebServer() as server:
        for each in (web, server):
            each.route("/*", Reply(body="ok"))
        yield server
