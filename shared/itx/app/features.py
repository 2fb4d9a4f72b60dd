"""The parts of features that both their capabilities and their procedures use."""

from itx.app.kernel import Kernel
from itx.features.gmail.account import Accounts, GmailSettings
from itx.features.slack.workspaces import Workspaces


def gmail_accounts(kernel: Kernel) -> Accounts:
    settings = GmailSettings.from_env(kernel.backend.env)
    return Accounts(kernel.connections, kernel.grants, settings)


def slack_workspaces(kernel: Kernel) -> Workspaces:
    return Workspaces(kernel.store, kernel.vault, kernel.backend.env, kernel.people)
