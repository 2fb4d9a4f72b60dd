import pytest

from tests.support.web_server import Reply


@pytest.fixture
def api(web):
    """A server that answers every request, and keeps it."""
    web.route("/*", Reply(json={"ok": True}))
    return web
