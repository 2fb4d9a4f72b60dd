"""Letting a script reach the installation that runs it."""

from itx.platform.gateway import Request
from tests.support.web_server import Reply


def serve_at(world, web, **env):
    """Make `web` the world's public address."""

    def answer(request):
        path, _, query = request.target.partition("?")
        got = world.gateway.answer(
            Request(request.method, path, query, request.headers, request.body)
        )
        return Reply(got.status, got.body)

    web.route("/*", answer)
    return world.restart(ITX_PUBLIC_URL=web.url(""), **env)
