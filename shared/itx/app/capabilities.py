"""All that scripts find on `ctx`: the kernel's capabilities, the features' and the plugins'."""

from dataclasses import dataclass
from functools import partial
from importlib.metadata import entry_points

from itx.access.egress import Egress
from itx.api.streams import StreamProcedures
from itx.app.features import (
    gmail_accounts,
    live_providers,
    mcp_sessions,
    note_places,
    notes,
    slack_workspaces,
)
from itx.app.heavy_parts import HeavyParts
from itx.app.kernel import Kernel
from itx.app.triggers import run_outcomes, schedule_worker, schedules
from itx.capabilities.afresh import StartAfresh
from itx.capabilities.asking import Asking
from itx.capabilities.cancel_script import CancelScript
from itx.capabilities.caps import Caps
from itx.capabilities.chat import Chat
from itx.capabilities.debug import Debug
from itx.capabilities.describe import Describe, Search
from itx.capabilities.fetch import Fetch
from itx.capabilities.fork import Fork
from itx.capabilities.os import Os
from itx.capabilities.person import WhoAsks
from itx.capabilities.sleep import Sleeping
from itx.capabilities.state import State
from itx.capabilities.streams import EventStreams
from itx.capabilities.thread import OwnThread
from itx.capabilities.withdraw import Withdraw
from itx.contexts.capability import Capability, Catalogue, DefinitionKind
from itx.contexts.files import ContextFiles
from itx.features.ai.capability import Ai
from itx.features.aws.capability import Aws
from itx.features.files.capability import Files
from itx.features.files.viewing import Viewer
from itx.features.gmail.capability import Gmail
from itx.features.gmail.reading import MailReader
from itx.features.live.capability import LiveKind
from itx.features.mcp_client.bridged import BridgeKind
from itx.features.mcp_client.capability import McpKind
from itx.features.mcp_client.known_tools import KnownTools
from itx.features.memory.capability import Memory
from itx.features.openapi.kind import ApiKind
from itx.features.schedules.capability import Scheduling
from itx.features.skills.capability import SkillReader
from itx.features.skills.store import Skills
from itx.features.slack.capability import Slack
from itx.features.source.capability import SourceKind
from itx.features.subagents.capability import SubAgentLimits, SubAgents
from itx.features.webhooks.appending import is_fed_by_webhook
from itx.features.workspace.capability import Workspace
from itx.features.workspace.storage import Storages

ENTRY_POINT_GROUP = "itx.capabilities"
"""An installed package names a `register(catalogue, services)` here to add its own."""


@dataclass(frozen=True)
class PluginServices:
    """The `services` that a plugin's `register` is given."""

    egress: Egress


def catalogue(kernel: Kernel, heavy: HeavyParts) -> Catalogue:
    found = Catalogue()
    workspace = Workspace(
        Storages(kernel.store, kernel.backend.blobs, kernel.backend.env),
        partial(heavy.git, kernel.egress),
        kernel.attachments,
    )
    for capability in (*_of_kernel(kernel, workspace), *_of_features(kernel, heavy, workspace)):
        found.add(capability)
    for kind in _definition_kinds(kernel, heavy, workspace):
        found.add_kind(kind)
    found.shipped = frozenset(found.builtins)
    for entry_point in entry_points(group=ENTRY_POINT_GROUP):
        entry_point.load()(found, PluginServices(kernel.egress))
    return found


def _of_kernel(kernel: Kernel, files: ContextFiles) -> list[Capability]:
    limits = kernel.backend.limits
    stream_procedures = StreamProcedures(kernel.backend, kernel.streams, kernel.agents)
    return [
        Caps(
            kernel.registry,
            kernel.definitions,
            kernel.links,
            kernel.secrets,
            kernel.tokens,
            kernel.callers,
            kernel.clock,
        ),
        CancelScript(kernel.executions, kernel.canceller),
        Chat(
            Asking(kernel.questions, kernel.people, kernel.agents),
            kernel.streams,
            limits,
            files,
            kernel.attachments,
            kernel.parsers.limits.check_file,
        ),
        Debug(kernel.agents, kernel.address, lambda: kernel.models.default_name),
        Describe(kernel.registry),
        Search(kernel.registry),
        Fetch(kernel.egress),
        Fork(kernel.registry, kernel.claims),
        Os(kernel.procedures, kernel.registry, kernel.callers, limits),
        Sleeping(),
        StartAfresh(),
        State(kernel.backend),
        EventStreams(
            kernel.streams,
            stream_procedures,
            kernel.callers,
            limits,
            kernel.executions.stream_waits,
            partial(is_fed_by_webhook, kernel.store),
        ),
        OwnThread(kernel.lifecycle),
        WhoAsks(kernel.people),
        Withdraw(kernel.approvals, kernel.executions, kernel.canceller),
    ]


def _of_features(kernel: Kernel, heavy: HeavyParts, workspace: Workspace) -> list[Capability]:
    return [
        Ai(
            lambda: kernel.models,
            heavy.reply_schema,
            kernel.agents,
            kernel.budgets,
            kernel.backend.limits,
            kernel.clock,
        ),
        Aws(heavy.aws_catalogue, partial(heavy.aws_planner, kernel.backend)),
        Files(
            workspace,
            kernel.parsers,
            Fetch(kernel.egress),
            kernel.backend.limits,
            Viewer(kernel.streams, kernel.attachments, kernel.parsers),
        ),
        Gmail(
            gmail_accounts(kernel),
            kernel.clock,
            kernel.backend.limits,
            workspace,
            MailReader(kernel.parsers, workspace, kernel.attachments, kernel.clock),
        ),
        Memory(notes(kernel), note_places(kernel)),
        Scheduling(
            schedules(kernel),
            run_outcomes(kernel),
            schedule_worker(kernel),
            kernel.backend.limits,
            kernel.clock,
            lambda: kernel.sandboxes,
        ),
        SkillReader(Skills(kernel.store), kernel.agents),
        Slack(
            slack_workspaces(kernel),
            kernel.agents,
            kernel.streams,
            kernel.clock,
            kernel.backend.limits,
        ),
        SubAgents(
            kernel.agents,
            kernel.registry,
            kernel.executions,
            kernel.callers,
            kernel.claims,
            kernel.clock,
            kernel.backend.limits,
            SubAgentLimits.from_env(kernel.backend.env),
        ),
        workspace,
    ]


def _definition_kinds(
    kernel: Kernel, heavy: HeavyParts, files: ContextFiles
) -> list[DefinitionKind]:
    limits = kernel.backend.limits
    asking = Asking(kernel.questions, kernel.people, kernel.agents)
    known_tools = KnownTools(kernel.store, kernel.clock)
    return [
        ApiKind(kernel.store, limits, kernel.egress, files),
        LiveKind(kernel.backend, kernel.executions),
        McpKind(
            kernel.store, limits, mcp_sessions(kernel, heavy.mcp_sessions), known_tools, asking
        ),
        BridgeKind(live_providers(kernel), asking),
        SourceKind(limits, kernel.clock, lambda: kernel.sandboxes),
    ]
