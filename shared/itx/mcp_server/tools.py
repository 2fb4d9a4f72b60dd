"""The MCP tools. A method's docstring is the description that a client's model reads."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, TypeVar, get_type_hints

from pydantic import AliasChoices, Field, field_validator

from itx.agents import events as e
from itx.agents.agents import Agents, Opening
from itx.agents.directory import Directory, Status
from itx.agents.lifecycle import ArchiveResult
from itx.agents.settings import ProjectSettings
from itx.api import agents, contexts, describing, executions, questions
from itx.api.attaching import NewFile
from itx.api.caller import Caller
from itx.api.paging import Limit
from itx.api.polling import Wait, poll
from itx.api.procedure import TOOL_PROCEDURES, Nothing, ProcedureTable
from itx.contexts.registry import Registry
from itx.contexts.scope import Scope
from itx.executions.events import (
    ExecutionCompleted,
    ExecutionRequested,
    QuestionAsked,
    QuestionClosed,
)
from itx.mcp_server.shrinking import ShownExecution, shrunk
from itx.platform.backend import Backend
from itx.platform.errors import ItxError, unless_gone
from itx.platform.jsontext import Json, parse_json
from itx.platform.outcomes import Failure
from itx.platform.records import Input, Record
from itx.streams.events import Event

R = TypeVar("R", bound=Record)

_WAIT_SECONDS = 20
"""This leaves room for a cold start before API Gateway cuts the request at 30 s."""

_CONVERSATION = {
    each.type
    for each in (
        *(e.InputAdded, e.MessageSent, e.Paused, e.Archived, e.Unarchived),
        *(ExecutionRequested, ExecutionCompleted, QuestionAsked, QuestionClosed),
    )
}


@dataclass(frozen=True)
class Tool:
    function: Callable[[Caller, Any], Record]
    title: str
    effect: Literal["read", "reversible", "open-ended"] = "read"
    agents_only: bool = False
    in_words: Callable[[Any], str] | None = None
    """This turns the result into a sentence for a person."""

    @property
    def name(self) -> str:
        return self.function.__name__

    @cached_property
    def input_type(self) -> type[Input]:
        kind: type[Input] = get_type_hints(self.function)["args"]
        return kind

    @cached_property
    def input_schema(self) -> dict[str, Json]:
        return self.input_type.model_json_schema()

    @cached_property
    def output_schema(self) -> dict[str, Json]:
        """The schema allows `{error}` as well, since clients check a failure against it too."""
        kind: type[Record] = get_type_hints(self.function)["return"]
        schema = kind.model_json_schema(mode="serialization")
        required = schema.pop("required", [])
        schema["properties"].setdefault("error", Failure.model_json_schema())
        either = {"anyOf": [{"required": required}, {"required": ["error"]}]}
        return schema | either if required else schema


class InContext(Input):
    agent: str | None = Field(None, description="Use this agent's context, not the default one.")

    def scope(self, caller: Caller) -> Scope:
        return contexts.InContext(agent=self.agent).scope(caller)


class RunScript(InContext):
    code: str = Field(description="JavaScript or TypeScript: `async (ctx, vars) => { … }`.")
    vars: dict[str, Json] | None = Field(None, description="The script's second argument.")
    wait: Wait = _WAIT_SECONDS

    @field_validator("vars", mode="before")
    @classmethod
    def _from_text(cls, given: Json) -> Json:
        """Many clients and models send an object whose fields are free as its JSON text."""
        if not isinstance(given, str):
            return given
        try:
            return parse_json(given) if given.strip() else None
        except ItxError as error:
            raise ValueError(f"give an object, or its JSON text. {error.message}") from None


class GetExecution(executions.OneExecution):
    wait: Wait = _WAIT_SECONDS


class Describe(InContext):
    name: str | None = Field(None, description="A capability, such as `state`, or one call of it.")


class Described(describing.Description):
    declarations: str | None = None


class Search(InContext):
    words: str = Field(
        validation_alias=AliasChoices("words", "query"),
        description="What you want to do, such as `create issue`.",
    )


class SendMessage(agents.OneAgent):
    text: str = Field(validation_alias=AliasChoices("text", "message"))
    files: list[NewFile] = Field([], description="Each lands at `inbox/NAME` in its workspace.")
    policy: e.Policy = "after-current-request"


class ReadThread(agents.OneAgent):
    after: int = Field(0, ge=0, le=10**11, description="The offset of the last event already read.")
    limit: Limit = 200
    wait: Wait = 0


class AnswerQuestion(questions.OneQuestion):
    answer: str = Field(description="One of its `options`, or any text if it has none.")


class ThreadPage(Record):
    status: Status
    archived: bool
    events: list[Event]
    next: int = Field(description="The `after` with which to read on.")
    more: bool = Field(description="Whether the thread already goes on after `next`.")


def _is_conversation(event: Event) -> bool:
    payload = event.payload if isinstance(event.payload, dict) else {}
    if event.type == e.OutputAdded.type:
        # Output with no request was imported, and no other event shows what it said.
        return not payload.get("requestId")
    # The input that reports a script's outcome to the model only repeats its completion.
    repeats = event.type == e.InputAdded.type and payload.get("origin") == "script"
    return event.type in _CONVERSATION and not repeats


@dataclass(frozen=True)
class Tools:
    backend: Backend
    procedures: ProcedureTable
    registry: Registry
    directory: Directory
    threads: Agents

    @cached_property
    def by_name(self) -> dict[str, Tool]:
        tools = (
            Tool(self.run_script, "Run a script", effect="open-ended"),
            Tool(self.get_execution, "Check on a script"),
            Tool(self.describe, "Describe capabilities"),
            Tool(self.search, "Search for calls"),
            Tool(self.send_message, "Message an agent", effect="open-ended"),
            Tool(self.read_thread, "Read a thread"),
            Tool(self.list_questions, "List open questions"),
            Tool(self.answer_question, "Answer a question", effect="open-ended"),
            Tool(self.list_agents, "List agents"),
            Tool(
                self.archive_thread,
                "Archive this thread",
                effect="reversible",
                agents_only=True,
                in_words=_archive_in_words,
            ),
        )
        return {tool.name: tool for tool in tools}

    def refusal(self, tool: Tool, caller: Caller) -> str | None:
        """A token lists and calls a tool only if it may call the procedure behind it."""
        if tool.agents_only and caller.own_agent is None:
            return f"{tool.name} acts on the caller's own thread, so it needs an agent's token."
        return self.procedures[TOOL_PROCEDURES[tool.name]].refusal(caller)

    def call(self, tool: Tool, caller: Caller, arguments: dict[str, Json]) -> Record:
        if refusal := self.refusal(tool, caller):
            raise ItxError("FORBIDDEN", refusal)
        if caller.own_agent and "agent" in tool.input_type.model_fields:
            arguments = {"agent": caller.own_agent, **arguments}
        editors = self._editors_agent(caller)
        if editors and issubclass(tool.input_type, InContext) and arguments.get("agent") is None:
            arguments = {**arguments, "agent": editors}
        return tool.function(caller, tool.input_type.parse(arguments))

    def _editors_agent(self, caller: Caller) -> str | None:
        """The private agent of a person's editor. It must exist before anything can taint it."""
        session = caller.principal.session if caller.principal else None
        if session is None or session.agent is None or not caller.has_role("member"):
            return None
        created = e.AgentCreated(source=caller.source, owner=session.person.account)
        self.threads.ready(caller.project, session.agent, Opening(created))
        return session.agent

    def run_script(self, caller: Caller, args: RunScript) -> ShownExecution:
        """Run a script against the capabilities on `ctx`, and get its result and its console
        output. If `status` is not `completed`, it is still running or awaits a person: pass its
        `executionId` to get_execution. If it failed, `writes` says what it had already done: do not
        repeat that. A large result is cut to fit, so return only what you need.
        """
        return self._execution("executions.run", caller, args)

    def get_execution(self, caller: Caller, args: GetExecution) -> ShownExecution:
        """Wait for a script that run_script started, and get its status or its result."""
        return self._execution("executions.get", caller, args)

    def describe(self, caller: Caller, args: Describe) -> Described:
        """List the capabilities on `ctx`. With `name`, get the TypeScript declarations of one."""
        scope = args.scope(caller)
        return Described(
            **dict(describing.describe(self.registry, scope, args.name, caller.take_in))
        )

    def search(self, caller: Caller, args: Search) -> describing.Matches:
        """Find the calls on `ctx` that best match some words, each with its signature."""
        matches = describing.search(self.registry, args.scope(caller), args.words, caller.take_in)
        return describing.Matches(matches=matches)

    def send_message(self, caller: Caller, args: SendMessage) -> agents.Sent:
        """Send a message to an itx agent, which is created on first use. To get its answer, pass
        the `offset` to read_thread as `after`, with a `wait`.
        """
        return self._forward("agents.sendMessage", caller, args, agents.Sent)

    def read_thread(self, caller: Caller, args: ReadThread) -> ThreadPage:
        """Read an agent's conversation: its inputs, its scripts, and its answers, which are the
        events of type `agent/message-sent`. `wait` waits for the agent to stop working.
        """
        agent = poll(
            self.backend,
            args.wait,
            lambda: self.directory.describe(caller.thread(args.agent)),
            lambda found: found.status != "working",
        )
        page = self._forward("agents.events", caller, args.replace(wait=0), agents.EventPage)
        read_to = page.events[-1].offset if page.events else args.after
        return ThreadPage(
            status=agent.status,
            archived=agent.archived,
            events=[event for event in page.events if _is_conversation(event)],
            next=read_to,
            more=read_to < page.head,
        )

    def list_questions(
        self, caller: Caller, args: questions.ListQuestions
    ) -> questions.QuestionPage:
        """List the questions that scripts have asked people, and are waiting on."""
        return self._forward("questions.list", caller, args, questions.QuestionPage)

    def answer_question(self, caller: Caller, args: AnswerQuestion) -> questions.QuestionInfo:
        """Give your user's answer to a question. It is meant for a person, so put it to them first,
        and do not decide it yourself. The first answer wins, and its script then goes on.
        """
        return self._forward("questions.answer", caller, args, questions.QuestionInfo)

    def list_agents(self, caller: Caller, args: agents.ListAgents) -> agents.AgentPage:
        """List the agents that this token sees, with their status. Archived ones are left out."""
        return self._forward("agents.list", caller, args, agents.AgentPage)

    def archive_thread(self, caller: Caller, args: Nothing) -> ArchiveResult:
        """Archive this thread. Use it only when asked to. During a turn it is `scheduled`: the
        thread is archived once the turn has ended, unless new input arrives first.
        """
        archive = agents.Archive(agent=caller.own_agent or "", after_turn=True)
        return self._forward("agents.archive", caller, archive, ArchiveResult)

    def _execution(self, name: str, caller: Caller, args: Input) -> ShownExecution:
        """An execution in an agent's context is held to that agent's limit."""
        execution, limit = self._forward(name, caller, args, executions.ExecutionInfo), None
        if execution.agent and execution.status == "completed":
            with unless_gone():
                project = ProjectSettings.read(self.backend.store, caller.project)
                limit = caller.thread(execution.agent).settings(project).limits.result_chars
        return shrunk(execution, limit or self.backend.limits.max_result_chars)

    def _forward(self, name: str, caller: Caller, args: Input, result_type: type[R]) -> R:
        result = self.procedures.call(name, caller, args.to_json())
        assert isinstance(result, result_type)
        return result


def _archive_in_words(result: ArchiveResult) -> str:
    if result.scheduled:
        return "This thread will be archived when its turn ends"
    return "This thread was already archived" if result.already_archived else "Archived this thread"
