"""The parts of features that both their capabilities and their procedures use."""

from itx.app.kernel import Kernel
from itx.features.gmail.account import Accounts, GmailSettings
from itx.features.memory.places import Places
from itx.features.memory.records import MemoryLimits
from itx.features.memory.store import Notes
from itx.features.slack.workspaces import Workspaces


def gmail_accounts(kernel: Kernel) -> Accounts:
    settings = GmailSettings.from_env(kernel.backend.env)
    return Accounts(kernel.connections, kernel.grants, settings)


def notes(kernel: Kernel) -> Notes:
    return Notes(kernel.backend, MemoryLimits.from_env(kernel.backend.env))


def note_places(kernel: Kernel) -> Places:
    return Places(kernel.store, kernel.agents)


def slack_workspaces(kernel: Kernel) -> Workspaces:
    return Workspaces(kernel.store, kernel.vault, kernel.backend.env, kernel.people)
