"""The `mcp` function."""

from itx.api.caller import Caller
from itx.app.api_parts import API_PARTS
from itx.app.wiring import wire
from itx.mcp_server.endpoint import McpEndpoint
from itx.mcp_server.tools import Tools
from itx.platform.backend import Backend
from itx.platform.gateway import Handler, Request, Response, http_handler


def build(backend: Backend) -> Handler:
    kernel = wire(backend, API_PARTS)
    tools = Tools(backend, kernel.procedures, kernel.registry, kernel.directory, kernel.agents)
    endpoint = McpEndpoint(
        tools, kernel.tokens, kernel.callers, backend.limits, kernel.address, _serve
    )
    return http_handler(backend.limits, endpoint.answer)


def _serve(tools: Tools, caller: Caller, request: Request) -> Response:
    """The SDK is slow to import, so a request that the endpoint refuses does not load it."""
    from itx.mcp_server.server import serve_once

    return serve_once(tools, caller, request)
