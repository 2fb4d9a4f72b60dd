"""The limits on users' streams: how many a project has, and how long each is."""

from itx.platform.quota import Quota
from itx.streams.heads import AGENT_PREFIX, StreamId
from itx.streams.streams import Streams


def admit_stream(streams: Streams, stream: StreamId) -> None:
    """Raise LIMIT_EXCEEDED unless the project has room for one more."""
    backend, partition = streams.backend, stream.head_key.partition

    def count() -> dict[str, int]:
        rows = backend.store.table.query(partition)
        return {"rows": sum(not row.key.sort.startswith(AGENT_PREFIX) for row in rows)}

    advice = "Append to one that exists."
    Quota(backend, partition).admit(
        {"rows": 1},
        count,
        lambda total: backend.limits.check_count(
            "The project", total["rows"], "streams", "max_streams", advice
        ),
    )


def admit_event(streams: Streams, stream: StreamId, idempotency_key: str | None) -> None:
    """Raise LIMIT_EXCEEDED unless the event fits, or has been appended already."""
    limits, head = streams.backend.limits, streams.head(stream)
    if head is None:
        admit_stream(streams, stream)
    elif head.value.offset >= limits.max_stream_events and not (
        idempotency_key and streams.find(head.value, idempotency_key)
    ):
        limits.check_count(
            "The stream", head.value.offset + 1, "events", "max_stream_events", "Start another."
        )
