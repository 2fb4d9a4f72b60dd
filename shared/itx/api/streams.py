"""Appending to users' own streams, and reading those and the system's.

A plain path such as `/notes` belongs to the calling context. The project's is stored as written,
and any other context's under `/private/CONTEXT`, so two agents can use the same name. A stream
that the caller may not see is reported as not found.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from heapq import merge

from pydantic import Field

from itx.agents.agents import Agents
from itx.api.agents import EventPage
from itx.api.caller import Caller
from itx.api.contexts import InContext
from itx.api.paging import MAX_PAGE, Limit, Paged
from itx.api.polling import Wait, poll
from itx.api.procedure import procedure
from itx.contexts.arguments import Arguments
from itx.contexts.contexts import Context, granted
from itx.contexts.scope import Scope
from itx.platform.backend import Backend
from itx.platform.errors import ItxError
from itx.platform.jsontext import Json, dump_json
from itx.platform.records import Input, Record
from itx.streams.events import Draft, Event, system_type_prefixes
from itx.streams.heads import AGENT_PREFIX, UNLISTED_PREFIXES, Head, StreamId
from itx.streams.retired import is_retired_type
from itx.streams.room import admit_event
from itx.streams.streams import Streams

_PRIVATE = "/private/"
_RESERVED = (AGENT_PREFIX, _PRIVATE, *UNLISTED_PREFIXES)
_MAX_PATH_BYTES = 400
_PATH = re.compile(r"(/(?!\.\.?(?:/|$))[\w.:@+=~-]+)+")


def private_prefix(context: Context) -> str:
    return f"{_PRIVATE}{context.id}"


def is_reserved(path: str) -> bool:
    return f"{path}/".startswith(_RESERVED)


def clean_path(path: str) -> str:
    cleaned = "/" + path.strip("/")
    if len(cleaned.encode()) > _MAX_PATH_BYTES:
        raise ItxError("TOO_LARGE", f"A stream's path is limited to {_MAX_PATH_BYTES} bytes.")
    if not _PATH.fullmatch(cleaned):
        raise ItxError(
            "BAD_REQUEST",
            f"{path!r} is not a stream's path. Write one like /notes or /orders/2027: letters, "
            "digits and . : @ + = ~ _ - between the slashes, and no `..`.",
        )
    return cleaned


@dataclass(frozen=True)
class StreamPaths:
    """Resolves the paths that a caller gives to the streams that are stored."""

    streams: Streams
    agents: Agents
    caller: Caller
    scope: Scope
    """Plain paths belong to this context."""

    def to_read(self, path: str) -> StreamId:
        path = clean_path(path)
        found = self._resolve(path)
        if found is None:
            raise ItxError("NOT_FOUND", f"There is no stream {path} within this context's reach.")
        return StreamId(self.scope.project, found)

    def to_append(self, path: str) -> StreamId:
        stream = self.to_read(path)
        if stream.path.startswith(UNLISTED_PREFIXES):
            raise ItxError(
                "FORBIDDEN",
                f"Only itx appends to {stream.path}. Choose a path of your own, such as /notes.",
            )
        return stream

    def listed(self, prefix: str, after: str | None) -> Iterator[tuple[str, Head | None]]:
        """The streams in reach, ordered by the caller's paths. A hidden one has no head."""
        for path, head in self._listed(prefix, after):
            name = path.removeprefix(AGENT_PREFIX) if path.startswith(AGENT_PREFIX) else None
            if name and not self.caller.sees_agent(name, head):
                yield path, None
            else:
                self.caller.take_in(head.taint)  # Whoever tainted it may have chosen its path.
                yield path, head

    def _listed(self, prefix: str, after: str | None) -> Iterator[tuple[str, Head]]:
        if self.scope.is_project and self.caller.sees_all:
            return self._under("", prefix, after)
        own = self._under(private_prefix(self.scope.context), prefix, after)
        shared = (
            each
            for start in self._shared_prefixes()
            if start.startswith(prefix) or prefix.startswith(start)
            for each in self._under("", max(start, prefix, key=len), after)
        )
        return merge(
            (each for each in own if not self._is_granted(each[0])),
            (each for each in shared if self._is_listed(each[0])),
            key=lambda each: each[0],
        )

    def _is_listed(self, path: str) -> bool:
        if path.startswith(AGENT_PREFIX):
            return self._is_granted(path) or self.caller.spans_agent(path[len(AGENT_PREFIX) :])
        return self._resolve(path) == path

    def _resolve(self, path: str) -> str | None:
        kind, name, rest = [*path[1:].split("/", 2), "", ""][:3]
        try:
            match f"/{kind}/":
                case "/agents/":
                    return self._of_agent(name, rest)
                case "/executions/":
                    return None if rest else self._of_execution(name)
                case "/contexts/":
                    return None if rest else self.caller.context(name).context.stream.path
                case "/private/":
                    return self._own(self.caller.context(name), rest) if rest else None
        except ItxError as error:
            if error.code not in ("NOT_FOUND", "BAD_REQUEST"):
                raise
            return None
        return path if self._is_granted(path) else self._own(self.scope, path[1:])

    def _of_agent(self, name: str, rest: str) -> str | None:
        """`/agents/NAME` is the agent's thread, and the paths below it are its context's."""
        caller, path = self.caller, AGENT_PREFIX + name
        if not self._is_listed(path):
            return None
        thread = self.agents.thread(caller.project, name).require()
        if not caller.sees_agent(name, thread.head):
            return None
        if not rest:
            return path
        context = thread.state.context_id
        return self._own(caller.context(context), rest) if context else None

    def _of_execution(self, execution_id: str) -> str | None:
        execution = self.caller.execution(execution_id)
        self.caller.context(execution.context)
        return None if execution.agent else execution.stream.path

    def _own(self, scope: Scope, rest: str) -> str | None:
        if not scope.is_project:
            return f"{private_prefix(scope.context)}/{rest}"
        is_hidden = is_reserved(f"/{rest}") or not self.caller.sees_all
        return None if is_hidden else f"/{rest}"

    def _is_granted(self, path: str) -> bool:
        return granted(self.scope.grants.streams, path)

    def _shared_prefixes(self) -> list[str]:
        """The sorted prefixes of others' streams that the caller may see. None overlap."""
        grants = self.scope.grants
        agents = [self.scope.root_agent or "", *filter(None, grants.agents)]
        starts = {*filter(None, grants.streams), *(AGENT_PREFIX + each for each in agents)}
        ordered = sorted({each.removesuffix("*") for each in starts})
        return [each for n, each in enumerate(ordered) if not each.startswith(tuple(ordered[:n]))]

    def _under(self, root: str, prefix: str, after: str | None) -> Iterator[tuple[str, Head]]:
        heads = self.streams.heads(self.scope.project, root + prefix, after and root + after)
        # A stream that is only waited for has a head and no events.
        return ((it.key.sort.removeprefix(root), it.value) for it in heads if it.value.offset)


_TYPE = re.compile(r"[^\s\x00-\x1f\x7f]{1,200}")


class NewEvent(Input):
    type: str = Field(description="Your own, such as order/placed.")
    payload: Json = None
    idempotency_key: str | None = Field(None, description="Used again, it appends nothing.")


class Append(NewEvent, InContext):
    path: str


class ReadStream(Arguments, InContext):
    after: int = Field(0, ge=0, le=10**11, description="The offset of the last event already read.")
    limit: Limit = MAX_PAGE
    path: str
    wait: Wait = 0


class ListStreams(Paged, Arguments, InContext):
    prefix: str = Field("", max_length=400)
    limit: Limit = MAX_PAGE


class StreamInfo(Record):
    path: str
    head: int
    """The offset of its latest event."""


class StreamPage(Record):
    streams: list[StreamInfo]
    next: str | None


@dataclass(frozen=True)
class StreamProcedures:
    backend: Backend
    streams: Streams
    agents: Agents

    @procedure(
        "streams.append",
        "POST /streams/events",
        role="member",
        access="agent",
        capability="streams",
        keyed=True,
        status=201,
    )
    def append_event(self, caller: Caller, args: Append) -> Event:
        """Append an event, creating the stream on first use."""
        if not _TYPE.fullmatch(args.type):
            raise ItxError(
                "BAD_REQUEST",
                "An event's type is 1 to 200 characters with no spaces, like note/added.",
            )
        reserved = system_type_prefixes(self.streams.channel_kinds)
        if args.type.startswith(reserved) or is_retired_type(args.type):
            raise ItxError(
                "FORBIDDEN",
                f"The type {args.type} is the system's own, as are all that start with "
                f"{', '.join(reserved)}. Choose another, such as note/added.",
            )
        self.backend.limits.check_size("The payload", dump_json(args.payload), "max_message_bytes")
        stream = self.paths(caller, args).to_append(args.path)
        # The prefix keeps a user's key from using up one that the system will need.
        key = f"user:{args.idempotency_key}" if args.idempotency_key else caller.idempotency_key
        admit_event(self.streams, stream, key)
        (event,) = self.streams.append(stream, [Draft(args.type, args.payload, key, caller.taint)])
        is_anothers = (event.type, event.payload) != (args.type, args.payload)
        if is_anothers and (head := self.streams.head(stream)):
            caller.take_in(head.value.taint)
        return event

    @procedure(
        "streams.read",
        "GET /streams/events",
        role="viewer",
        access="agent",
        capability="streams",
        scripts=True,
    )
    def read_stream(self, caller: Caller, args: ReadStream) -> EventPage:
        """A stream's events after an offset. `wait` waits for the first of them."""
        streams = self.streams
        stream = self.paths(caller, args).to_read(args.path)
        head = poll(
            self.backend,
            args.wait,
            lambda: streams.head(stream),
            lambda found: found is not None and found.value.offset > args.after,
        )
        if head is None or head.value.deleted:
            return EventPage(events=[], head=0)
        if args.wait and not caller.sees_all:  # A thread may have been made anew during the wait.
            self.paths(caller, args).to_read(args.path)
        caller.take_in(head.value.taint)
        return EventPage.read(streams, head.value, args.after, args.limit)

    @procedure(
        "streams.list",
        "GET /streams",
        role="viewer",
        access="agent",
        capability="streams",
        scripts=True,
    )
    def list_streams(self, caller: Caller, args: ListStreams) -> StreamPage:
        """The streams that the caller may read, by path."""
        heads = self.paths(caller, args).listed(args.prefix, caller.place(args.after))
        infos = (
            (path, StreamInfo(path=path, head=head.offset) if head else None)
            for path, head in heads
        )
        found, following = caller.page(infos, args.limit)
        return StreamPage(streams=found, next=following)

    def paths(self, caller: Caller, where: InContext) -> StreamPaths:
        return StreamPaths(self.streams, self.agents, caller, where.scope(caller))
