"""The `runner` function: scripts."""

import threading
from dataclasses import replace
from functools import cache, partial
from typing import TYPE_CHECKING

from itx.access.egress import ClosedEgress, Egress
from itx.access.vault import BlankVault
from itx.agents.explainer import Explainer
from itx.agents.seeding import apply_settings
from itx.agents.settings import settings_key
from itx.app.api_parts import API_PARTS
from itx.app.consuming import Worker, queue_handler
from itx.app.features import mcp_sessions
from itx.app.kernel import Kernel
from itx.app.model_sdks import model_provider
from itx.app.reply_schemas import reply_schema
from itx.app.wiring import wire
from itx.connections.gate import ConnectionGates
from itx.contexts.scope import Scope
from itx.executions.records import CLEANUP
from itx.features.schedules.records import KIND as SCHEDULE
from itx.features.subagents.capability import SubAgentLimits
from itx.features.webhooks.records import KIND as WEBHOOK
from itx.parsers.tasks import ParserLimits
from itx.platform.backend import Backend
from itx.platform.gateway import Handler
from itx.platform.read_only import read_only
from itx.runner.forecaster import DryParts, Forecaster
from itx.runner.runner import Runner
from itx.sandbox.pool import SandboxPool

if TYPE_CHECKING:
    from itx.features.aws.capability import AwsPlanner
    from itx.features.workspace.git import Git


def _aws_planner(backend: Backend) -> "AwsPlanner":
    from itx.features.aws.calling import AwsCalls

    return AwsCalls(backend)


def _git(egress: Egress) -> "Git":
    from itx.features.workspace.git import Git

    return Git(egress)


HEAVY_PARTS = replace(
    API_PARTS,
    sandboxes=SandboxPool,
    model_provider=model_provider,
    reply_schema=reply_schema,
    aws_planner=_aws_planner,
    git=_git,
)


def build(
    backend: Backend, stopping: threading.Event | None = None, sandboxes: SandboxPool | None = None
) -> Handler:
    # The capabilities are built on first use, but a bad limit should be reported at the start.
    SubAgentLimits.from_env(backend.env)
    ParserLimits.from_env(backend.env)
    kernel = wire(backend, HEAVY_PARTS)
    kernel.sandboxes = sandboxes or kernel.sandboxes
    kernel.sandboxes.warm()
    return queue_handler(backend, "executions", workers(kernel), stopping)


def _with_settings(kernel: Kernel, scope: Scope) -> Scope:
    return apply_settings(kernel.store, kernel.registry, scope, kernel.agents.thread)


def _dry_parts(backend: Backend) -> DryParts:
    """A second kernel, whose capabilities can plan a call and could not make one."""
    kernel = wire(read_only(backend), HEAVY_PARTS)
    kernel.vault = BlankVault(kernel.backend)
    kernel.egress = ClosedEgress(kernel.backend, kernel.secrets)
    return DryParts(kernel.backend, kernel.registry, kernel.guard, partial(_with_settings, kernel))


def workers(kernel: Kernel) -> dict[str, Worker]:
    runner = Runner(
        kernel.backend,
        kernel.registry,
        kernel.executions,
        kernel.approvals,
        kernel.questions,
        kernel.guard,
        ConnectionGates(kernel.grants, kernel.invitations, kernel.streams),
        kernel.sandboxes,
        kernel.people,
        partial(_with_settings, kernel),
        settings_key,
        unattended_actors=(SCHEDULE, WEBHOOK),
    )
    explainer = Explainer(kernel.backend, kernel.agents, kernel.guard, kernel.sandboxes)
    forecaster = Forecaster(
        kernel.backend,
        kernel.executions,
        kernel.approvals,
        kernel.sandboxes,
        cache(partial(_dry_parts, kernel.backend)),
    )
    return {
        "lane": runner.work,
        "execution": runner.work,
        "explanation": explainer.work,
        "forecast": forecaster.work,
        CLEANUP: mcp_sessions(kernel, HEAVY_PARTS.mcp_sessions).close_all,
    }
