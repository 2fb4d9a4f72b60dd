"""Agents as people and programs see them: one, or a list."""

from collections.abc import Iterator
from itertools import islice
from typing import Literal

from itx.agents.state import Spend
from itx.agents.thread import Summary, Thread
from itx.executions.executions import Executions
from itx.platform.records import Record
from itx.platform.store import Store
from itx.platform.taint import Taint
from itx.streams.heads import AGENT_PREFIX, Head, StreamId
from itx.streams.retired import read_source_forward
from itx.streams.streams import Streams

Status = Literal["idle", "working", "waiting", "paused"]


class AgentInfo(Record):
    name: str
    status: Status
    archived: bool
    context_id: str | None
    source: str
    label: str | None = None
    """What people call the source, where that is not its name."""
    parent: str | None
    title: str | None
    tainted: Taint | None
    """The first untrusted thing that it took in."""
    usage: Spend
    created_at: str | None
    updated_at: str | None


class Directory:
    def __init__(self, store: Store, streams: Streams, executions: Executions) -> None:
        self._streams = streams
        self._store = store
        self._executions = executions

    def describe(self, thread: Thread) -> AgentInfo:
        return self.info(thread.project, thread.name, Summary.of(thread.state), thread.head.taint)

    def by_name(
        self, project: str, prefix: str, after: str | None
    ) -> Iterator[tuple[str, str, Head]]:
        """Each agent's cursor, name and head."""
        start = AGENT_PREFIX + after if after else None
        for head in self._streams.heads(project, AGENT_PREFIX + prefix, start):
            name = head.key.sort.removeprefix(AGENT_PREFIX)
            yield name, name, head.value

    def by_recency(
        self, project: str, prefix: str, after: str | None
    ) -> Iterator[tuple[str, str, Head]]:
        """As `by_name`, with the agent that last had outside input first."""
        rows = self._store.table.query(f"recent#{project}", before=after, descending=True)
        named = ((row.key.sort, row.key.sort.partition("#")[2]) for row in rows)
        matching = (pair for pair in named if pair[1].startswith(prefix))
        while batch := list(islice(matching, 50)):
            keys = [StreamId.of_agent(project, name).head_key for _, name in batch]
            heads = {head.key: head for head in self._store.get_many(keys, Head)}
            for (cursor, name), key in zip(batch, keys, strict=True):
                if key in heads and not heads[key].value.deleted:
                    yield cursor, name, heads[key].value

    def info(self, project: str, name: str, summary: Summary, taint: Taint | None) -> AgentInfo:
        status: Status = summary.activity
        if summary.executions and status == "idle":
            records = self._executions.get_many(project, summary.executions)
            status = "waiting" if all(r.value.status == "waiting" for r in records) else "working"
        source, label = read_source_forward(summary.source)
        shown = summary.model_dump(exclude={"activity", "executions", "source"})
        return AgentInfo(
            name=name, status=status, source=source, label=label, tainted=taint, **shown
        )
