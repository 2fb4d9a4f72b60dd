"""An MCP server with one caller's credentials, and the tool lists that a process remembers."""

import threading
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass, field, replace
from typing import Protocol

from itx.access.egress import Egress
from itx.access.secrets import Requester, Revocable
from itx.features.mcp_client.accounts import ServerAccounts
from itx.features.mcp_client.tools import Tool, Toolbox
from itx.platform.clock import Clock
from itx.platform.jsontext import Json
from itx.platform.records import Record
from itx.platform.schema_values import with_integers

_KEPT_SECONDS = 60
_MAX_KEPT = 32


class Spec(Record):
    url: str
    headers: dict[str, str] | None = None


@dataclass(frozen=True)
class Remote:
    name: str
    spec: Spec
    requester: Requester
    egress: Egress
    access: Callable[[], Revocable] | None = None
    """It gives the access token, if the server has a connection."""
    is_personal: bool = False
    """That token is each person's own."""


class McpSessions(Protocol):
    """What the module `session` offers. It needs the MCP SDK."""

    def list_tools(self, remote: Remote) -> list[Tool]: ...
    def call_tool(
        self, remote: Remote, tool: Tool, arguments: dict[str, Json], abandoned: threading.Event
    ) -> Json: ...


@dataclass(frozen=True)
class _Listing:
    asked_at: float
    toolbox: Future[Toolbox] = field(default_factory=Future)

    def is_usable(self, oldest: float) -> bool:
        """Calls that are made together share one request, but a failure is not remembered."""
        if not self.toolbox.done():
            return True
        return self.toolbox.exception() is None and self.asked_at > oldest


@dataclass(eq=False)
class McpServers:
    """Lists and calls the tools of every defined MCP server, and remembers the lists briefly."""

    accounts: ServerAccounts
    egress: Egress
    clock: Clock
    load_sessions: Callable[[], McpSessions]
    _lock: threading.Lock = field(default_factory=threading.Lock, init=False)
    _kept: dict[object, _Listing] = field(default_factory=dict, init=False)

    def remote(self, name: str, spec: Spec, requester: Requester) -> Remote:
        """Only a project's definition has a grant, since an agent can choose any name and URL."""
        remote, grants = Remote(name, spec, requester, self.egress), self.accounts.grants
        found = requester.capability and self.accounts.connection(requester.project, name, spec.url)
        if not found:
            return remote
        return replace(
            remote,
            access=lambda: grants.access(grants.slot_for(requester, found)),
            is_personal=found.per == "person",
        )

    def call_tool(
        self, remote: Remote, tool: Tool, arguments: dict[str, Json], abandoned: threading.Event
    ) -> Json:
        arguments = with_integers(arguments, tool.input_schema)
        return self.load_sessions().call_tool(remote, tool, arguments, abandoned)

    def toolbox(self, remote: Remote, *, fresh: bool = False) -> Toolbox:
        """A list is remembered briefly, so that a script's hundred calls do not each fetch it."""
        # The key has the requester, since no agent may see a list that another's secret opened.
        key = (remote.requester, remote.name, remote.spec.model_dump_json())
        now = self.clock.now()
        mine = _Listing(now)
        with self._lock:
            kept = self._kept.pop(key, None)
            oldest = now if fresh else now - _KEPT_SECONDS
            listing = self._kept[key] = kept if kept and kept.is_usable(oldest) else mine
            if len(self._kept) > _MAX_KEPT:
                del self._kept[next(iter(self._kept))]
        if listing is mine:
            try:
                tools = self.load_sessions().list_tools(remote)
                mine.toolbox.set_result(Toolbox(remote.name, tools))
            except BaseException as error:
                mine.toolbox.set_exception(error)
        return listing.toolbox.result()
