"""`ctx.streams`: append-only logs of events."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import islice

from pydantic import Field

from itx.api.caller import Callers
from itx.api.contexts import InContext
from itx.api.streams import (
    Append,
    NewEvent,
    StreamInfo,
    StreamPaths,
    StreamProcedures,
    clean_path,
    private_prefix,
)
from itx.capabilities.builtin import Builtin
from itx.capabilities.whole_lists import all_items
from itx.contexts.arguments import Arguments
from itx.contexts.calls import Call, Effect, Pending, Plan
from itx.contexts.contexts import Context
from itx.contexts.methods import method
from itx.contexts.reach import WITHIN
from itx.executions.stream_waits import StreamWaits
from itx.platform.errors import ItxError
from itx.platform.jsontext import Json
from itx.platform.outcomes import Handle, Outcome
from itx.platform.settings import Limits
from itx.streams.events import Event
from itx.streams.heads import StreamId
from itx.streams.streams import Streams

_HANDLE = (
    "(path: string): { append(event: { type: string; payload?: unknown; idempotencyKey?: string "
    "}): Promise<Event>; read(range?: { after?: number; limit?: number }): Promise<Event[]>; "
    "wait(match?: { after?: number; type?: string; timeoutMs?: number }): Promise<Event> }"
)
_YEAR_MS = 365 * 86_400_000
_UNLIMITED_MS = 100 * _YEAR_MS


class EventRange(Arguments):
    after: int = Field(0, ge=0, le=10**11, description="The offset of the last event already read.")
    limit: int | None = Field(None, ge=1, le=10**11)


class Awaited(Arguments):
    shorthand = "type"
    after: int = Field(0, ge=0, le=10**11, description="The offset of the last event already read.")
    type: str | None = Field(None, min_length=1, max_length=200)
    timeout_ms: float | None = Field(None, le=_YEAR_MS)


class PathRange(Arguments):
    shorthand = "prefix"
    prefix: str = Field("", max_length=400)
    after: str | None = Field(None, max_length=500, description="The last path already read.")
    limit: int | None = Field(None, ge=1, le=10**11)


@dataclass(eq=False)
class EventStreams(Builtin):
    name = "streams"
    reach = WITHIN

    streams: Streams
    procedures: StreamProcedures
    callers: Callers
    limits: Limits
    waits: StreamWaits
    is_fed: Callable[[str, str], bool]
    """Whether the project's stream of a path is set up to take events from outside."""

    @method(Effect.READ, signature=_HANDLE)
    def get(self, call: Call, path: str) -> Outcome:
        """A stream of events. A path such as /notes is this context's own."""
        path = clean_path(path)
        return Outcome(value={"path": path}, handle=Handle(path=[self.name], args=[path]))

    @method(Effect.KEYED)
    def append(self, call: Call, path: str, event: NewEvent) -> Event:
        """Append an event to a stream, which is created on first use."""
        return self.procedures.append_event(
            self.callers.of_call(call), Append(path=path, **dict(event))
        )

    @method(Effect.READ)
    def read(self, call: Call, path: str, range: EventRange | None = None) -> list[Event]:
        """Read all of a stream's events after an offset, or the first `limit` of them."""
        span, stream = range or EventRange(), self._paths(call).to_read(path)
        head = self.streams.head(stream)
        if head is None or head.value.deleted:
            return []
        call.take_in(head.value.taint)
        events = self.streams.events(head.value, span.after, span.limit)
        advice = "Pass { limit }, and the last offset as `after` to read on."
        return all_items(events, self.limits, advice)

    @method(
        None,
        signature="(path: string, match?: { after?: number; type?: string; timeoutMs?: number }): "
        "Promise<Event>",
    )
    def wait(self, call: Call, path: str, match: Awaited | None = None) -> Plan:
        """The first such event, even one that came earlier. Waiting for it costs nothing."""
        # Giving it up takes no work, since the end of the round removes all of its waits.
        look = partial(self._look, call, path, match or Awaited())
        return Plan(Effect.READ, look, give_up=lambda: None)

    def _look(self, call: Call, path: str, wanted: Awaited) -> Json | Pending:
        stream, path = self._paths(call).to_read(path), clean_path(path)
        is_own = stream.path == private_prefix(call.scope.context) + path
        if is_own:
            self._refuse_namesake(stream, path)
        timeout_ms = _UNLIMITED_MS if wanted.timeout_ms is None else max(wanted.timeout_ms, 0)
        deadline = call.issued_at + timeout_ms / 1000
        if found := self.waits.look(call, stream, wanted.after, wanted.type, deadline):
            return found if isinstance(found, Pending) else found.to_json()
        message = f"No such event came to {path} within {timeout_ms:,.0f} ms (timeoutMs)."
        whose = " That is this context's own stream. The project's needs grants.streams."
        raise ItxError("TIMEOUT", message + whose if is_own else message)

    def _refuse_namesake(self, own: StreamId, path: str) -> None:
        """A script that lacks a grant would otherwise wait for ever at a stream of its own.

        Only the set-up is consulted, so nobody learns here which streams the project has.
        """
        head = self.streams.head(own)
        if not (head and head.value.offset) and self.is_fed(own.project, path):
            raise ItxError(
                "FORBIDDEN",
                f"Events from outside go to the project's stream {path}, which this context may "
                "not read. An operator can add it to the agent's grants.streams. To wait for "
                f"this context's own stream of that name, write {own.path}.",
            )

    @method(Effect.READ, path="list")
    def list_streams(self, call: Call, range: PathRange | None = None) -> list[StreamInfo]:
        """List all the streams that this context may read, or the first `limit` of them."""
        span = range or PathRange()
        heads = self._paths(call).listed(span.prefix, span.after)
        seen = (StreamInfo(path=path, head=head.offset) for path, head in heads if head)
        found = islice(seen, span.limit)
        advice = "Pass { limit }, and the last path as `after` to read on."
        return all_items(found, self.limits, advice)

    def forget(self, context: Context) -> None:
        for head in list(self.streams.heads(context.project, f"{private_prefix(context)}/")):
            self.streams.erase(StreamId(context.project, head.key.sort), head)

    def _paths(self, call: Call) -> StreamPaths:
        return self.procedures.paths(self.callers.of_call(call), InContext())
