"""The `agent` function: model requests, deliveries, notices, schedules and outgoing webhooks."""

import threading
from functools import cache, partial
from typing import TYPE_CHECKING, Any

from itx.access.departures import WAKE_KIND as DEPARTURE
from itx.access.mergers import WAKE_KIND as MERGER
from itx.agents.channel import Channel
from itx.agents.erasing import WAKE_KIND as ERASURE
from itx.agents.file_uploads import WAKE_KIND as UPLOAD
from itx.agents.file_uploads import FileUploads
from itx.agents.prompt_sources import PromptSources
from itx.agents.worker import AgentWorker
from itx.app.belongings import departures, mergers
from itx.app.consuming import Worker, queue_handler
from itx.app.features import note_places, notes, slack_workspaces
from itx.app.heavy_parts import HeavyParts
from itx.app.kernel import Kernel
from itx.app.model_sdks import model_provider
from itx.app.reply_schemas import reply_schema
from itx.app.retention import eraser, sweeper
from itx.app.triggers import schedule_worker
from itx.app.wiring import wire
from itx.approvals.messenger import OpenMessenger
from itx.approvals.notices import WAKE_KIND as NOTICES
from itx.approvals.notifier import Notifier
from itx.connections.invitations import WAKE_KIND as INVITATION
from itx.connections.notifier import InvitationNotifier
from itx.executions.pausing import Pauses
from itx.executions.wait_notifier import WaitNotifier
from itx.features.history.importing import clear_abandoned_import
from itx.features.memory.notebook import ChannelNotebook
from itx.features.memory.prompt import NotesInPrompt
from itx.features.outgoing_webhooks.contents import Contents
from itx.features.outgoing_webhooks.endpoints import Endpoints
from itx.features.outgoing_webhooks.records import WAKE_KIND as OUTGOING_WEBHOOK
from itx.features.outgoing_webhooks.worker import Sender
from itx.features.retention.records import WAKE_KIND as RETENTION
from itx.features.skills.prompt import SkillsInPrompt
from itx.features.slack.codes import WAKE_KIND as SLACK_CODE
from itx.platform.backend import Backend
from itx.platform.gateway import Handler
from itx.streams.announcements import WAKE_KIND as ANNOUNCEMENT
from itx.streams.watches import WAKE_KIND as WAITERS

if TYPE_CHECKING:
    from itx.features.slack.connecting import SlackConnecting

HEAVY_PARTS = HeavyParts(model_provider=model_provider)


def build(backend: Backend, stopping: threading.Event | None = None) -> Handler:
    return queue_handler(backend, "turns", workers(wire(backend, HEAVY_PARTS)), stopping)


def workers(kernel: Kernel) -> dict[str, Worker]:
    @cache
    def slack() -> Channel[Any]:
        """It is imported on first use, since an agent with no Slack thread never needs it."""
        from itx.features.slack.channel import SlackChannel

        return SlackChannel(
            slack_workspaces(kernel),
            kernel.streams,
            kernel.store,
            kernel.clock,
            kernel.approvals,
            Pauses(kernel.backend),
            kernel.attachments,
            kernel.arrivals,
            kernel.answering,
            ChannelNotebook(notes(kernel), note_places(kernel)),
        )

    @cache
    def slack_messengers() -> OpenMessenger:
        from itx.features.slack.messenger import SlackMessengers

        workspaces = slack_workspaces(kernel)
        return SlackMessengers(
            kernel.backend, workspaces, kernel.agents, kernel.approvals, kernel.stopper
        ).open

    @cache
    def slack_connecting() -> "SlackConnecting":
        from itx.features.slack.connecting import SlackConnecting

        return SlackConnecting(
            kernel.store,
            slack_workspaces(kernel),
            kernel.agents,
            kernel.invitations,
            kernel.code_flow,
        )

    couriers = [lambda invitation, link: slack_connecting().deliver(invitation, link)]
    inviter = InvitationNotifier(kernel.backend, kernel.invitations, kernel.executions, couriers)
    notifier = Notifier(kernel.backend, kernel.approvals, {"slack": slack_messengers})

    channels = {"slack": slack}
    agent = AgentWorker(
        kernel.backend,
        kernel.agents,
        kernel.lifecycle,
        kernel.registry,
        kernel.executions,
        kernel.canceller,
        kernel.questions,
        kernel.budgets,
        kernel.models,
        channels,
        PromptSources(
            kernel.store,
            kernel.secrets,
            kernel.executions,
            kernel.approvals,
            channels,
            kernel.attachments,
            kernel.registry,
            [SkillsInPrompt(kernel.store), NotesInPrompt(kernel.store, kernel.people)],
        ),
        reply_schema,
    )
    sender = Sender(
        kernel.backend,
        Endpoints(kernel.store),
        kernel.vault,
        kernel.secrets,
        kernel.egress,
        kernel.agents,
        Contents(kernel.backend, kernel.streams, kernel.executions),
    )
    return {
        "agent": agent.work,
        NOTICES: notifier.work,
        WAITERS: WaitNotifier(kernel.backend, kernel.streams, kernel.executions).work,
        INVITATION: inviter.work,
        SLACK_CODE: lambda wake, deadline: slack_connecting().work(wake, deadline),
        ANNOUNCEMENT: sender.fan_out,
        OUTGOING_WEBHOOK: sender.deliver,
        "schedule": schedule_worker(kernel).work,
        UPLOAD: FileUploads(kernel.backend).expire,
        DEPARTURE: departures(kernel).work,
        MERGER: mergers(kernel).work,
        ERASURE: eraser(kernel).work,
        RETENTION: lambda wake, deadline: sweeper(kernel).work(wake, deadline),
        "import": partial(clear_abandoned_import, kernel.backend, kernel.streams),
    }
