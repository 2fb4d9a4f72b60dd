"""The parts that delete executions and sweep old data, and what features tell them to keep."""

from functools import partial

from itx.agents.erasing import Eraser
from itx.app.kernel import Kernel
from itx.app.triggers import schedules
from itx.features.retention.entries import OldEntries
from itx.features.retention.threads import OldThreads
from itx.features.retention.worker import Sweeper
from itx.features.webhooks.appended import AppendedEvents
from itx.features.webhooks.records import KIND as WEBHOOK
from itx.features.webhooks.records import REPEAT_SECONDS, webhook_agents


def eraser(kernel: Kernel) -> Eraser:
    return Eraser(
        kernel.backend, kernel.streams, kernel.agents, kernel.executions, {WEBHOOK: REPEAT_SECONDS}
    )


def sweeper(kernel: Kernel) -> Sweeper:
    in_use = partial(_names_in_use, kernel)
    return Sweeper(
        kernel.backend,
        kernel.directory,
        OldEntries(kernel.backend, kernel.executions, eraser(kernel)),
        OldThreads(kernel.streams, kernel.agents, kernel.lifecycle, kernel.registry, in_use),
        [AppendedEvents(kernel.streams)],
    )


def _names_in_use(kernel: Kernel, project: str) -> set[str]:
    """Whoever holds a token or an editor's session has read the thread, and keeps its taint."""
    names = {
        *(token.agent for token in kernel.tokens.list(project)),
        *(session.agent for session in kernel.tokens.sessions.list(project)),
        *schedules(kernel).agents_in_use(project),
        *webhook_agents(kernel.store, project),
    }
    return set(filter(None, names))
