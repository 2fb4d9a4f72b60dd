"""The parts of features that both their capabilities and their procedures use."""

from collections.abc import Callable

from itx.app.kernel import Kernel
from itx.features.gmail.account import Accounts, GmailSettings
from itx.features.live.providers import LiveProviders
from itx.features.mcp_client.accounts import ServerAccounts
from itx.features.mcp_client.kept_sessions import KeptSessions
from itx.features.mcp_client.remote import McpServers, McpSessions
from itx.features.memory.places import Places
from itx.features.memory.records import MemoryLimits
from itx.features.memory.store import Notes
from itx.features.slack.workspaces import Workspaces


def gmail_accounts(kernel: Kernel) -> Accounts:
    settings = GmailSettings.from_env(kernel.backend.env)
    return Accounts(kernel.connections, kernel.grants, settings)


def live_providers(kernel: Kernel) -> LiveProviders:
    return LiveProviders(kernel.backend, kernel.registry, kernel.executions)


def mcp_sessions(kernel: Kernel, load: Callable[[], McpSessions]) -> KeptSessions:
    accounts = ServerAccounts(kernel.connections, kernel.grants)
    servers = McpServers(accounts, kernel.egress, kernel.clock, load)
    return KeptSessions(kernel.backend, kernel.vault, kernel.executions, servers)


def notes(kernel: Kernel) -> Notes:
    return Notes(kernel.backend, MemoryLimits.from_env(kernel.backend.env))


def note_places(kernel: Kernel) -> Places:
    return Places(kernel.store, kernel.agents, kernel.people)


def slack_workspaces(kernel: Kernel) -> Workspaces:
    return Workspaces(kernel.store, kernel.vault, kernel.backend.env, kernel.people)
