"""An MCP server with one caller's credentials, and the tool lists that a process remembers."""

import threading
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass, field, replace
from typing import Protocol

from itx.access.egress import Egress
from itx.access.secrets import Requester, Revocable
from itx.features.mcp_client.accounts import ServerAccounts
from itx.features.mcp_client.requests import Request
from itx.features.mcp_client.tools import Tool, Toolbox
from itx.platform.clock import Clock
from itx.platform.errors import ItxError
from itx.platform.jsontext import Json
from itx.platform.records import Record

_KEPT_SECONDS = 60
_MAX_KEPT = 32


class Spec(Record):
    url: str
    headers: dict[str, str] | None = None
    keep_session: bool = False


class Session(Record):
    id: str
    protocol_version: str


class SessionLost(ItxError):
    def __init__(self, server: str) -> None:
        super().__init__(
            "OFFLINE",
            f"The MCP server {server} has ended this script's session, and whatever it kept there "
            "is gone. This call was not made. The next one begins a new session.",
            {"sessionLost": True},
        )


AskNow = Callable[[dict[str, Json], float], dict[str, Json] | None]
"""Given a request for input and the seconds left, it gives the response once there is one."""


@dataclass(frozen=True)
class Remote:
    name: str
    spec: Spec
    requester: Requester
    egress: Egress
    access: Callable[[], Revocable] | None = None
    """This gives the access token, if the server uses OAuth."""
    is_personal: bool = False
    """That token is each person's own."""
    session: Session | None = None
    """The session that a script keeps. With None, each connection has one of its own."""


class McpSessions(Protocol):
    """What the module `session` offers. It needs the MCP SDK."""

    def list_tools(self, remote: Remote) -> list[Tool]: ...
    def send(
        self, remote: Remote, request: Request, abandoned: threading.Event, ask: AskNow | None
    ) -> dict[str, Json]: ...
    def open_session(self, remote: Remote) -> Session | None: ...
    def close_session(self, remote: Remote) -> bool: ...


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
    """Finds the credentials of each MCP server, and remembers its list of tools briefly."""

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

    def toolbox(self, remote: Remote, *, fresh: bool = False) -> Toolbox:
        """A list is remembered briefly, so that a script's hundred calls do not each fetch it."""
        # The key has the requester, since no agent may see a list that another's secret opened.
        key = (remote.requester, remote.name, remote.spec.model_dump_json(), remote.session)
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
