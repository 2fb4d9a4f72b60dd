"""The parts of schedules and webhooks, which several hosts need."""

from functools import partial

from itx.access.own_requests import OwnRequests
from itx.agents.claims import Claims
from itx.app.features import slack_workspaces
from itx.app.kernel import Kernel
from itx.features.schedules.leftovers import Leftovers
from itx.features.schedules.records import ScheduleLimits
from itx.features.schedules.run_outcomes import RunOutcomes
from itx.features.schedules.schedules import Schedules
from itx.features.schedules.worker import ScheduleWorker
from itx.features.slack.records import AGENT_NAME
from itx.features.slack.reports import SlackReports
from itx.features.webhooks.appending import DeliveryStreams
from itx.features.webhooks.ingress import WebhookIngress
from itx.features.webhooks.records import WebhookLimits, webhook_claims
from itx.triggers.trigger import DERIVED_NAME, Triggers


def triggers(kernel: Kernel) -> Triggers:
    return Triggers(
        kernel.store,
        kernel.clock,
        kernel.registry,
        kernel.executions,
        kernel.agents,
        _slack_reports(kernel),
    )


def _slack_reports(kernel: Kernel) -> SlackReports:
    return SlackReports(kernel.store, kernel.clock, slack_workspaces(kernel))


def claims(kernel: Kernel) -> Claims:
    sources = (schedules(kernel).claims, partial(webhook_claims, kernel.store))
    prefixes = partial(_credentials_prefixes, kernel)
    return Claims(sources, [DERIVED_NAME, AGENT_NAME], prefixes, kernel.tokens.exists_for_agent)


def _credentials_prefixes(kernel: Kernel, project: str) -> list[str]:
    """These are imported late, since only a member's new agent needs them."""
    from itx.app.features import gmail_accounts
    from itx.features.workspace.procedures import read_repository

    named = (gmail_accounts(kernel).details(project), read_repository(kernel.store, project))
    return [prefix for each in named if each for prefix in each.agents or ()]


def schedules(kernel: Kernel) -> Schedules:
    leftovers = Leftovers(kernel.backend, run_outcomes(kernel), _slack_reports(kernel))
    return Schedules(kernel.backend, ScheduleLimits.from_env(kernel.backend.env), leftovers)


def run_outcomes(kernel: Kernel) -> RunOutcomes:
    return RunOutcomes(kernel.agents, kernel.executions, kernel.streams)


def schedule_worker(kernel: Kernel) -> ScheduleWorker:
    return ScheduleWorker(
        schedules(kernel),
        run_outcomes(kernel),
        triggers(kernel),
        kernel.registry,
        kernel.agents,
        kernel.clock,
        kernel.backend.limits,
        kernel.people,
    )


def webhook_ingress(kernel: Kernel) -> WebhookIngress:
    return WebhookIngress(
        kernel.store,
        kernel.clock,
        kernel.backend.limits,
        kernel.vault,
        kernel.secrets,
        triggers(kernel),
        OwnRequests(kernel.backend),
        DeliveryStreams(kernel.streams, WebhookLimits.from_env(kernel.backend.env)),
    )
