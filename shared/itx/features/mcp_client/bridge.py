"""The process behind `itx mcp bridge`: it runs a stdio server, and takes scripts' calls of it."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass

from anyio.from_thread import BlockingPortal, start_blocking_portal
from mcp import MCPError
from mcp.shared.exceptions import ConnectionClosedError

from itx.client.json_client import JsonClient
from itx.client.providing import Provider
from itx.features.mcp_client.operations import first_cause
from itx.features.mcp_client.stdio_server import START_SECONDS, StdioServer
from itx.features.mcp_client.tools import Tool
from itx.platform.errors import ItxError
from itx.platform.jsontext import Json
from itx.platform.texts import clip

CHECK_SECONDS = 10
"""How often the server is asked for its tools, which also shows whether it still runs."""
_CONCURRENCY = 8


@dataclass(frozen=True)
class _Relay:
    portal: BlockingPortal
    server: StdioServer

    def call(self, path: Sequence[str], args: list[Json]) -> Json:
        return self.portal.call(self.server.answer, *args)


@dataclass(frozen=True)
class Bridge:
    client: JsonClient
    name: str
    command: Sequence[str]
    env: dict[str, str]
    definition: dict[str, Json]
    """The other arguments of `mcp.bridge`."""
    on_offer: Callable[[list[Tool]], None]

    def run(self) -> None:
        """Return once the name is revoked or defined again, having finished the open calls."""
        with start_blocking_portal() as portal, ExitStack() as stack:
            starting = StdioServer.started(self.name, self.command, self.env)
            try:
                running = portal.wrap_async_context_manager(starting)
                server = running.__enter__()
                stack.callback(running.__exit__, None, None, None)
                tools = portal.call(server.tools, START_SECONDS)
            except Exception as error:
                raise self._not_started(first_cause(error)) from None
            relay = _Relay(portal, server)
            provider = stack.enter_context(self._offer(relay, tools))
            while not provider.wait(CHECK_SECONDS):
                latest = self._latest_tools(relay)
                if latest is not None and latest != tools:
                    provider, tools = stack.enter_context(self._offer(relay, latest)), latest

    def _offer(self, relay: _Relay, tools: list[Tool]) -> Provider:
        listed = [each.to_json() for each in tools]
        connected = self.client.call("mcp.bridge", name=self.name, tools=listed, **self.definition)
        threads = ThreadPoolExecutor(_CONCURRENCY, f"itx-{self.name}")
        self.on_offer(tools)
        return Provider(self.client, connected["connectionId"], relay, threads)

    def _latest_tools(self, relay: _Relay) -> list[Tool] | None:
        try:
            return relay.portal.call(relay.server.tools, CHECK_SECONDS)
        except ConnectionClosedError:
            why = f"{self.command[0]} has ended, so ctx.{self.name} is offline."
            raise ItxError("OFFLINE", why) from None
        except (TimeoutError, MCPError):  # It may be busy with a call.
            return None

    def _not_started(self, error: BaseException) -> ItxError:
        match error:
            case ItxError():
                return error
            case TimeoutError():
                why = f"did not answer as an MCP server on stdio within {START_SECONDS} s"
            case OSError():
                why = f"cannot be run: {error.strerror}"
            case ConnectionClosedError():
                why = "ended before it answered as an MCP server on stdio"
            case _:
                why = f"did not answer as an MCP server should: {clip(str(error), 500).rstrip('.')}"
        return ItxError("OFFLINE", f"{self.command[0]} {why}.")
