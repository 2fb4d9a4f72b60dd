"""Which paths a thread's workspace uses, so that no attached or sent file is given one."""

from dataclasses import dataclass

from itx.agents.thread import Summary
from itx.contexts.registry import Registry
from itx.features.workspace.storage import Storages
from itx.streams.heads import StreamId
from itx.streams.streams import Streams


@dataclass(frozen=True)
class OwnFiles:
    storages: Storages
    streams: Streams
    registry: Registry

    def has(self, thread: StreamId, path: str) -> bool:
        head = self.streams.head(thread)
        context_id = Summary.stored_in(head.value).context_id if head else None
        if context_id is None:
            return False
        context = self.registry.scope(thread.project, context_id).context
        return self.storages.of(context).read(lambda now: now.holds(path))
