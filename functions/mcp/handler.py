"""The MCP server."""

from itx.app.cold_start import cold_start

with cold_start():
    from itx.app.lambdas import lambda_handler
    from itx.app.mcp import build
    from itx.app.tracing import traced

    handler = lambda_handler(build, traced)
