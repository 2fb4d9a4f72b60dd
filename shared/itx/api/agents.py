"""Messaging agents, and listing, reading, stopping, archiving and deleting their threads."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Literal

from pydantic import Field, model_validator

from itx.access.people import People
from itx.agents.agents import Agents
from itx.agents.answering import Answering, Reply
from itx.agents.arrivals import MAX_MESSAGE_FILES
from itx.agents.directory import AgentInfo, Directory
from itx.agents.events import InputAdded, Policy
from itx.agents.lifecycle import ArchiveResult, Lifecycle
from itx.agents.reply_drafts import read_draft
from itx.agents.reply_schema import ParseSchema
from itx.agents.thread import Summary
from itx.api.attaching import Attaching, NewFile
from itx.api.caller import Caller
from itx.api.paging import MAX_PAGE, Limit, Paged, page
from itx.api.polling import Wait, pause, poll
from itx.api.procedure import Done, procedure
from itx.api.speaking import Speech, message_of, sender_of
from itx.platform.actors import PersonRef
from itx.platform.backend import Backend
from itx.platform.errors import ItxError
from itx.platform.jsontext import Json
from itx.platform.records import Input, Record
from itx.platform.taint import Taint
from itx.streams.events import Event
from itx.streams.heads import Head, StreamId
from itx.streams.streams import Streams

Source = Literal["api", "cli", "slack", "mcp", "webhook", "agent"]


class OneAgent(Input):
    agent: str


class SendMessage(Speech, OneAgent):
    text: str = Field(description="With files, it may be empty or left out.")
    files: list[NewFile] = Field(
        [], max_length=MAX_MESSAGE_FILES, description="Each lands at `inbox/NAME`."
    )
    policy: Policy = "after-current-request"
    source: Source | None = Field(None, description="The label of the agent, if this creates it.")
    json_schema: dict[str, Json] | None = Field(
        None, alias="schema", description="A JSON Schema that the answer's `data` must fit."
    )
    own_turn: bool = Field(
        False, description="If the model is answering other input, wait for that turn to end."
    )
    direct: bool = Field(
        False, description="Only its person and admins may see the thread, which this creates."
    )

    @property
    def is_ordinary(self) -> bool:
        """Only an ordinary message answers a question, since the others expect their own reply."""
        has_own_turn = self.own_turn or self.json_schema is not None
        return self.policy == "after-current-request" and not has_own_turn

    @model_validator(mode="before")
    @classmethod
    def _files_need_no_text(cls, given: Json) -> Json:
        return {"text": "", **given} if isinstance(given, dict) and given.get("files") else given


class Sent(Record):
    offset: int
    files: list[str] = []
    """These are the paths at which its files were stored."""
    answered: str | None = Field(None, exclude_if=lambda question_id: question_id is None)
    """This is the id of the question that it answered, if it did. It then starts no turn."""


class ListAgents(Paged):
    archived: bool | Literal["all"] = Field(False, description="True lists only the archived.")
    prefix: str = Field("", max_length=100)
    order: Literal["name", "recent"] = "name"
    search: str = Field(
        "",
        max_length=200,
        description="Each word begins one in the name or title. Newest first, whatever `order`.",
    )


class AgentPage(Record):
    agents: list[AgentInfo]
    next: str | None


class ReadEvents(OneAgent):
    after: int = Field(0, ge=0, le=10**11, description="The offset of the last event already read.")
    limit: Limit = MAX_PAGE
    wait: Wait = 0


class EventPage(Record):
    events: list[Event]
    head: int
    """This is the offset of the stream's latest event."""

    @classmethod
    def read(cls, streams: Streams, head: Head, after: int, limit: int) -> "EventPage":
        found = ((str(each.offset), each) for each in streams.events(head, after, limit))
        return cls(events=page(found, limit)[0], head=head.offset)


class ReadDraft(OneAgent):
    after: int = Field(0, ge=0, description="The `length` of the draft already read.")
    request_id: str | None = Field(None, description="The request of the draft already read.")
    head: int | None = Field(None, ge=0, description="An event after this also ends the wait.")
    wait: Wait = 0


class DraftInfo(Record):
    request_id: str | None
    """This is null, and the text empty, when there is no draft."""
    text: str
    length: int
    """This counts the text's code points."""
    head: int
    """This is the offset of the stream's latest event."""


class Archive(OneAgent):
    after_turn: bool = Field(False, description="Let a turn that is in progress end first.")


@dataclass(frozen=True)
class AgentProcedures:
    backend: Backend
    streams: Streams
    agents: Agents
    directory: Directory
    lifecycle: Lifecycle
    parse_schema: ParseSchema
    people: People
    attaching: Attaching
    answering: Answering

    @procedure(
        "agents.sendMessage",
        "POST /agents/{agent}/messages",
        role="member",
        access="agent",
        capability="agents",
        scripts=True,
        keyed=True,
        status=202,
    )
    def send_message(self, caller: Caller, args: SendMessage) -> Sent:
        """Send an agent a message. With a token, this creates the agent on first use."""
        if args.json_schema is not None:
            if args.policy == "dont-trigger-request":
                raise ItxError("BAD_REQUEST", "schema: this policy asks for no answer to fit it.")
            self.parse_schema(args.json_schema)
        now = self.backend.clock.now()
        added = message_of(caller, self.people, args, args.text, now).replace(
            policy=args.policy, json_schema=args.json_schema, own_turn=args.own_turn
        )
        if args.files and not added.taint:
            added = added.replace(taint=Taint.of("file", caller.actor, now))
        may_create = caller.scope is None or caller.scope.is_project
        name = caller.agent_name(args.agent)
        owner = self._owner(caller, name, added.person) if args.direct else None
        opening = caller.opening(name, args.source, owner) if may_create else None
        files, key = self.attaching.incoming(caller, args.files), caller.idempotency_key
        receive = partial(self.attaching.arrivals.receive, caller.project, name, files)

        def as_answer(message: InputAdded) -> Event | None:
            reply = Reply(sender_of(self.people, caller, message.person), args.text, message, key)
            return self.answering.reply(caller.project, name, reply)

        event = self.agents.send(
            caller.project,
            name,
            added,
            opening,
            key,
            attach=receive if files else None,
            as_answer=as_answer if args.is_ordinary and caller.scope is None else None,
        )
        self.attaching.release(caller, args.files)
        stored = InputAdded.model_validate(event.payload)
        return Sent(
            offset=event.offset,
            files=[each.path for each in stored.files if each.path],
            answered=stored.answers.question_id if stored.answers else None,
        )

    def _owner(self, caller: Caller, name: str, person: PersonRef | None) -> PersonRef:
        if person is None:
            raise ItxError("BAD_REQUEST", "direct: use a person's token, or give `person`.")
        caller.check_direct(self.agents.thread(caller.project, name), person)
        return person

    @procedure(
        "agents.list",
        "GET /agents",
        role="viewer",
        access="agent",
        capability="agents",
        scripts=True,
    )
    def list_agents(self, caller: Caller, args: ListAgents) -> AgentPage:
        """List the agents that are not archived."""
        directory, project, after = self.directory, caller.project, caller.place(args.after)
        listing: Iterator[tuple[str, str, Head | None]]
        if args.search.strip():
            listing = directory.search(project, args.search, args.archived, after)
        else:
            listing = directory.listed(project, args.order, args.archived, args.prefix, after)

        def found() -> Iterator[tuple[str, AgentInfo | None]]:
            for cursor, name, head in listing:
                if not (name.startswith(args.prefix) and caller.spans_agent(name)):
                    continue
                if head is None or not caller.sees_agent(name, head):
                    yield cursor, None
                else:
                    caller.take_in(head.taint)  # Its title is taken from what it was sent.
                    summary = Summary.stored_in(head)
                    yield cursor, directory.info(caller.project, name, summary, head.taint)

        agents, following = caller.page(found(), args.limit)
        return AgentPage(agents=agents, next=following)

    @procedure(
        "agents.get",
        "GET /agents/{agent}",
        role="viewer",
        access="agent",
        capability="agents",
        scripts=True,
    )
    def get_agent(self, caller: Caller, args: OneAgent) -> AgentInfo:
        """An agent's status, context, usage and taint."""
        return self.directory.describe(caller.thread(args.agent))

    @procedure(
        "agents.events",
        "GET /agents/{agent}/events",
        role="viewer",
        access="agent",
        capability="agents",
        scripts=True,
    )
    def read_events(self, caller: Caller, args: ReadEvents) -> EventPage:
        """An agent's events after an offset. `wait` waits for the first of them."""
        stream = StreamId.of_agent(caller.project, caller.agent_name(args.agent))

        def read_head() -> Head:
            head = self.streams.head(stream)
            if head is None or head.value.deleted or not caller.sees_agent(args.agent, head.value):
                raise ItxError("NOT_FOUND", f"There is no agent {args.agent}.")
            return head.value

        head = poll(self.backend, args.wait, read_head, lambda head: head.offset > args.after)
        caller.take_in(head.taint)
        return EventPage.read(self.streams, head, args.after, args.limit)

    @procedure(
        "agents.draft",
        "GET /agents/{agent}/draft",
        role="viewer",
        access="agent",
        capability="agents",
    )
    def get_draft(self, caller: Caller, args: ReadDraft) -> DraftInfo:
        """The whole of an agent's reply so far. `wait` waits for it to change."""
        name, clock = caller.agent_name(args.agent), self.backend.clock
        deadline = clock.monotonic() + args.wait
        while True:
            head, draft, pause_seconds = read_draft(self.backend, caller.project, name)
            request_id, text = (draft.request_id, draft.text) if draft else (None, "")
            has_news = (
                len(text) != args.after
                or (draft and args.request_id not in (None, request_id))
                or (args.head is not None and head.offset > args.head)
            )
            if has_news or not pause(self.backend, pause_seconds, deadline):
                caller.agent_name(name)  # It may have been made anew during the wait.
                caller.take_in(head.taint)
                return DraftInfo(
                    request_id=request_id, text=text, length=len(text), head=head.offset
                )

    @procedure(
        "agents.stop",
        "POST /agents/{agent}/stop",
        role="member",
        access="agent",
        capability="agents",
        scripts=True,
        keyed=True,
        audit="agent",
        stops=True,
    )
    def stop_agent(self, caller: Caller, args: OneAgent) -> Done:
        """End an agent's turn: its model request, its open executions and its sub-agents."""
        name = caller.agent_name(args.agent)
        self.agents.stop(caller.project, name, caller.actor, caller.idempotency_key)
        return Done()

    @procedure(
        "agents.archive",
        "POST /agents/{agent}/archive",
        role="member",
        access="agent",
        capability="thread",
        keyed=True,
        audit="agent",
    )
    def archive_agent(self, caller: Caller, args: Archive) -> ArchiveResult:
        """Take a thread out of the list. It takes no turns until it is unarchived."""
        return self.lifecycle.archive(
            caller.project,
            caller.agent_name(args.agent),
            caller.actor,
            after_turn=args.after_turn,
            by_operator=not caller.guarded,
            idempotency_key=caller.idempotency_key,
        )

    @procedure(
        "agents.unarchive",
        "POST /agents/{agent}/unarchive",
        role="member",
        access="agent",
        capability="thread",
        audit="agent",
    )
    def unarchive_agent(self, caller: Caller, args: OneAgent) -> Done:
        """Bring a thread back, or call off its deferred archive."""
        self.lifecycle.unarchive(caller.project, caller.agent_name(args.agent), caller.actor)
        return Done()

    @procedure("agents.delete", "DELETE /agents/{agent}", audit="agent")
    def delete_agent(self, caller: Caller, args: OneAgent) -> Done:
        """Delete a thread with its events, executions, tokens, sub-agents and all else it owns."""
        name = caller.agent_name(args.agent)
        self.lifecycle.delete(caller.project, name)
        # The worker purges it. Waiting for that lets the caller use the name again at once.
        stream = StreamId.of_agent(caller.project, name)
        poll(
            self.backend,
            10,
            lambda: self.streams.head(stream),
            lambda h: not (h and h.value.deleted),
        )
        return Done()
