"""A server that runs as a child process, and answers the requests that a bridge takes.

Before the protocol of 2026, a server asks for input while its call is open. Such a request is
passed on as a result that asks for input, and the call goes on here when the answer comes back.
So a script parks for a person whichever protocol the server speaks.
"""

import sys
from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass, field

import anyio
from anyio.abc import TaskGroup
from mcp import Client, MCPError, StdioServerParameters, stdio_client
from mcp.shared.exceptions import ConnectionClosedError
from mcp.types.version import MODERN_PROTOCOL_VERSIONS

from itx.features.mcp_client import operations
from itx.features.mcp_client.forms import CANCEL
from itx.features.mcp_client.tools import Tool
from itx.platform.errors import ErrorCode, ItxError
from itx.platform.ids import new_id
from itx.platform.jsontext import Json
from itx.platform.texts import clip

START_SECONDS = 120
"""A command such as npx may first have to download the server."""
_CALL_SECONDS = 600
_ANSWER_SECONDS = 7 * 86_400


@dataclass
class _Question:
    params: dict[str, Json]
    response: dict[str, Json] = field(default_factory=lambda: CANCEL)
    answered: anyio.Event = field(default_factory=anyio.Event)


@dataclass(eq=False)
class _OpenCall:
    scope: anyio.CancelScope = field(default_factory=anyio.CancelScope)
    changed: anyio.Event = field(default_factory=anyio.Event)
    question: _Question | None = None
    outcome: dict[str, Json] | ItxError | None = None


class StdioServer:
    def __init__(self, name: str, tasks: TaskGroup) -> None:
        self._name, self._tasks = name, tasks
        self._open: set[_OpenCall] = set()
        self._asking: dict[str, tuple[_OpenCall, _Question]] = {}
        self._client: Client

    @classmethod
    @asynccontextmanager
    async def started(
        cls, name: str, command: Sequence[str], env: dict[str, str]
    ) -> AsyncIterator["StdioServer"]:
        """The child gets `env`, and inherits only a few variables, such as PATH and HOME."""
        program = StdioServerParameters(command=command[0], args=[*command[1:]], env=env)
        async with anyio.create_task_group() as tasks, AsyncExitStack() as stack:
            server = cls(name, tasks)
            stack.callback(tasks.cancel_scope.cancel)
            with anyio.CancelScope(deadline=anyio.current_time() + START_SECONDS) as limit:
                async with AsyncExitStack() as connection:
                    await server._connect(connection, program)
                    limit.deadline = float("inf")
                    yield server
            if limit.cancelled_caught:
                raise TimeoutError

    async def _connect(self, stack: AsyncExitStack, program: StdioServerParameters) -> None:
        """The handshake is tried first, since a message of 2026 ends some older servers."""
        for handshake in (True, False):
            transport = stdio_client(program, sys.__stderr__ or sys.stderr)
            try:
                client = operations.client_of(transport, self._elicit, handshake=handshake)
                self._client = await stack.enter_async_context(client)
                return
            except Exception as error:
                if not (handshake and operations.refuses_handshake(error)):
                    raise

    async def tools(self, seconds: float) -> list[Tool]:
        with anyio.fail_after(seconds):
            return await operations.list_tools(self._client)

    async def answer(self, method: str, params: dict[str, Json]) -> dict[str, Json]:
        state = params.get("requestState")
        if state is None or self._client.protocol_version in MODERN_PROTOCOL_VERSIONS:
            call = _OpenCall()
            self._open.add(call)
            self._tasks.start_soon(self._perform, call, method, params)
        elif resumed := self._asking.pop(state, None):
            call, question = resumed
            if call.question is question:
                call.question, question.response = None, params["inputResponses"]["input"]
                question.answered.set()
        else:
            raise self._error("OUTCOME_UNKNOWN", "is no longer waiting for that answer")
        while call.outcome is None and call.question is None:
            call.changed = anyio.Event()
            await call.changed.wait()
        if isinstance(call.outcome, ItxError):
            raise call.outcome
        if call.outcome is not None:
            return call.outcome
        assert call.question is not None
        self._asking[state := new_id("asked")] = call, call.question
        request = {"method": "elicitation/create", "params": call.question.params}
        asked = {"inputRequests": {"input": request}, "requestState": state}
        return {"resultType": "input_required", **asked}

    async def _perform(self, call: _OpenCall, method: str, params: dict[str, Json]) -> None:
        unknown = "The call may have taken effect, and was not repeated"
        call.scope.deadline = anyio.current_time() + _CALL_SECONDS
        try:
            with call.scope:
                call.outcome = await operations.perform(self._client, method, params)
        except ItxError as error:
            call.outcome = error
        except ConnectionClosedError:
            call.outcome = self._error("OUTCOME_UNKNOWN", f"ended before it answered. {unknown}")
        except MCPError as error:
            said = f"refused the request: {clip(error.message, 2_000).rstrip('.')}"
            call.outcome = self._error("UPSTREAM", said, rpcCode=error.code, data=error.data)
        except Exception:
            call.outcome = self._error("OUTCOME_UNKNOWN", f"broke the protocol. {unknown}")
        finally:
            if call.outcome is None:
                call.outcome = self._error("OUTCOME_UNKNOWN", f"did not answer in time. {unknown}")
            self._open.discard(call)
            call.changed.set()

    async def _elicit(self, params: dict[str, Json]) -> dict[str, Json]:
        """Nothing on stdio says which call asks, and a guess could show it in the wrong thread."""
        running = [each for each in self._open if each.question is None]
        if len(running) != 1:
            return CANCEL
        (call,), question = running, _Question(params)
        call.question, call.scope.deadline = question, anyio.current_time() + _ANSWER_SECONDS
        call.changed.set()
        try:
            await question.answered.wait()
        finally:  # The server may have stopped waiting.
            if call.question is question:
                call.question = None
            call.scope.deadline = anyio.current_time() + _CALL_SECONDS
        return question.response

    def _error(self, code: ErrorCode, text: str, **details: Json) -> ItxError:
        return ItxError(code, f"The MCP server {self._name} {text}.", details)
