"""All that HTTP, MCP and `ctx.os` can call: the kernel's procedures and the features'."""

from itx.agents.file_uploads import FileUploads
from itx.api.access import AccessProcedures
from itx.api.agents import AgentProcedures
from itx.api.applied import AppliedProcedures
from itx.api.apply_lock import ApplyLock
from itx.api.approvals import ApprovalProcedures
from itx.api.attaching import Attaching
from itx.api.budgets import BudgetProcedures
from itx.api.caps import CapabilityProcedures
from itx.api.connections import ConnectionProcedures
from itx.api.contexts import ContextProcedures
from itx.api.describing import DescribingProcedures
from itx.api.doctor import DoctorProcedures
from itx.api.executions import ExecutionProcedures
from itx.api.explanations import ExplanationProcedures
from itx.api.pausing import PauseProcedures
from itx.api.people import PeopleProcedures
from itx.api.permits import PermitProcedures
from itx.api.questions import QuestionProcedures
from itx.api.replays import ReplayProcedures
from itx.api.reporting import ReportingProcedures
from itx.api.rule_checks import RuleChecks
from itx.api.rule_preview import RulePreviews
from itx.api.sessions import SessionProcedures
from itx.api.settings import SettingsProcedures
from itx.api.streams import StreamProcedures
from itx.api.ungranted import UngrantedProcedures
from itx.app.belongings import departures, mergers
from itx.app.candidates import CandidateProcedures
from itx.app.features import gmail_accounts, live_providers, note_places, notes, slack_workspaces
from itx.app.kernel import Kernel
from itx.app.reply_schemas import reply_schema
from itx.app.retention import eraser
from itx.app.triggers import run_outcomes, schedule_worker, schedules, triggers
from itx.approvals.permits import Permits
from itx.executions.pausing import Pauses
from itx.features.aws.procedures import AwsProcedures
from itx.features.gmail.procedures import GmailProcedures
from itx.features.history.procedures import HistoryProcedures
from itx.features.live.procedures import LiveProcedures
from itx.features.mcp_client.accounts import ServerAccounts
from itx.features.mcp_client.bridged import BridgeProcedures
from itx.features.mcp_client.procedures import FindClient, McpServerProcedures
from itx.features.memory.procedures import MemoryProcedures
from itx.features.outgoing_webhooks.endpoints import MAX_ENDPOINTS, Endpoints
from itx.features.outgoing_webhooks.procedures import OutgoingWebhookProcedures
from itx.features.retention.procedures import RetentionProcedures
from itx.features.schedules.procedures import ScheduleProcedures
from itx.features.skills.procedures import SkillProcedures
from itx.features.skills.records import MAX_SKILLS
from itx.features.skills.store import Skills
from itx.features.slack.procedures import ChannelProcedures, WorkspaceProcedures
from itx.features.webhooks.procedures import WebhookProcedures
from itx.features.workspace.downloads import DownloadProcedures
from itx.features.workspace.procedures import RepositoryProcedures
from itx.features.workspace.storage import Storages


def procedures(kernel: Kernel) -> list[object]:
    return [*_of_kernel(kernel), *_of_features(kernel)]


def _of_kernel(kernel: Kernel) -> list[object]:
    attaching = Attaching(kernel.arrivals, FileUploads(kernel.backend))
    return [
        AccessProcedures(
            kernel.projects, kernel.tokens, kernel.secrets, kernel.registry, kernel.people
        ),
        AgentProcedures(
            kernel.backend,
            kernel.streams,
            kernel.agents,
            kernel.directory,
            kernel.lifecycle,
            reply_schema,
            kernel.people,
            attaching,
            kernel.answering,
        ),
        attaching,
        AppliedProcedures(
            kernel.store,
            kernel.registry,
            {
                "schedule": schedules(kernel).limits.max_schedules,
                "outgoing webhook": MAX_ENDPOINTS,
                "skill": MAX_SKILLS,
                "person": kernel.backend.limits.max_people,
                "connection": kernel.backend.limits.max_connections,
            },
        ),
        ApplyLock(kernel.backend),
        ApprovalProcedures(
            kernel.store,
            kernel.approvals,
            RuleChecks(
                kernel.registry, kernel.procedures, kernel.people, kernel.conditions.compile
            ),
            kernel.stopper,
            RulePreviews(kernel.backend, kernel.executions, kernel.conditions),
        ),
        ReplayProcedures(kernel.store),
        CapabilityProcedures(
            kernel.backend, kernel.registry, kernel.definitions, kernel.executions, kernel.canceller
        ),
        _connection_procedures(kernel),
        ContextProcedures(kernel.registry),
        DescribingProcedures(kernel.registry, kernel.definitions, kernel.links),
        doctor_procedures(kernel),
        _execution_procedures(kernel),
        ExplanationProcedures(kernel.backend, kernel.agents),
        PauseProcedures(Pauses(kernel.backend)),
        BudgetProcedures(kernel.store, kernel.budgets, kernel.people, kernel.streams.channel_kinds),
        PeopleProcedures(kernel.people, departures(kernel), mergers(kernel)),
        PermitProcedures(Permits(kernel.store)),
        QuestionProcedures(kernel.clock, kernel.questions, kernel.answering, kernel.people),
        ReportingProcedures(
            kernel.store, kernel.clock, kernel.budgets, kernel.executions, kernel.people
        ),
        SessionProcedures(kernel.backend.env, kernel.tokens.sessions, kernel.people),
        SettingsProcedures(
            kernel.store, kernel.backend.limits, kernel.registry, kernel.agents, kernel.budgets
        ),
        StreamProcedures(kernel.backend, kernel.streams, kernel.agents),
        UngrantedProcedures(
            kernel.store,
            kernel.registry,
            kernel.definitions,
            kernel.secrets,
            kernel.connections,
            kernel.tokens,
            [schedules(kernel).ungranted],
        ),
    ]


def _of_features(kernel: Kernel) -> list[object]:
    outgoing_webhooks = OutgoingWebhookProcedures(
        kernel.backend, Endpoints(kernel.store), kernel.vault, kernel.secrets, kernel.egress
    )
    return [
        AwsProcedures(kernel.store),
        GmailProcedures(gmail_accounts(kernel), kernel.code_flow),
        CandidateProcedures(
            kernel, _schedule_procedures(kernel), _webhook_procedures(kernel), outgoing_webhooks
        ),
        HistoryProcedures(kernel.backend, kernel.streams),
        LiveProcedures(kernel.backend, live_providers(kernel)),
        BridgeProcedures(live_providers(kernel), kernel.backend.limits),
        McpServerProcedures(
            ServerAccounts(kernel.connections, kernel.grants),
            kernel.code_flow,
            kernel.registry,
            kernel.definitions,
            _mcp_clients,
        ),
        MemoryProcedures(notes(kernel), note_places(kernel), kernel.people),
        RetentionProcedures(kernel.backend),
        SkillProcedures(Skills(kernel.store)),
        _schedule_procedures(kernel),
        ChannelProcedures(
            kernel.backend, kernel.store, kernel.streams, kernel.agents, kernel.directory
        ),
        WorkspaceProcedures(slack_workspaces(kernel)),
        _webhook_procedures(kernel),
        outgoing_webhooks,
        RepositoryProcedures(kernel.store),
        DownloadProcedures(
            Storages(kernel.store, kernel.backend.blobs, kernel.backend.env),
            kernel.attachments,
            kernel.registry,
            kernel.procedures,
        ),
    ]


def _mcp_clients() -> FindClient:
    """It needs the MCP SDK, which is slow to import."""
    from itx.features.mcp_client.discovery import find_client

    return find_client


def doctor_procedures(kernel: Kernel) -> DoctorProcedures:
    slack = WorkspaceProcedures(slack_workspaces(kernel))
    checks = {"slack": slack.finding, "connections": _connection_procedures(kernel).finding}
    return DoctorProcedures(kernel.backend, _execution_procedures(kernel), kernel.canceller, checks)


def _connection_procedures(kernel: Kernel) -> ConnectionProcedures:
    return ConnectionProcedures(
        kernel.connections, kernel.grants, kernel.invitations, kernel.code_flow, kernel.people
    )


def _execution_procedures(kernel: Kernel) -> ExecutionProcedures:
    return ExecutionProcedures(
        kernel.backend,
        kernel.agents,
        kernel.registry,
        kernel.executions,
        kernel.approvals,
        kernel.canceller,
        eraser(kernel),
    )


def _schedule_procedures(kernel: Kernel) -> ScheduleProcedures:
    return ScheduleProcedures(
        schedules(kernel),
        run_outcomes(kernel),
        schedule_worker(kernel),
        triggers(kernel),
        kernel.agents,
        kernel.store,
        kernel.clock,
        lambda code: kernel.sandboxes.check_syntax(code),
    )


def _webhook_procedures(kernel: Kernel) -> WebhookProcedures:
    return WebhookProcedures(
        kernel.backend,
        kernel.store,
        kernel.backend.limits,
        kernel.address,
        kernel.vault,
        kernel.secrets,
        triggers(kernel),
        lambda code: kernel.sandboxes.check_syntax(code),
    )
