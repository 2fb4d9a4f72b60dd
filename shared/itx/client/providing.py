"""Offering a Python object to scripts, for as long as this process stays connected."""

import asyncio
import inspect
import logging
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from types import ModuleType, SimpleNamespace
from typing import Any, Protocol, Self, get_type_hints

from pydantic import PydanticUserError, TypeAdapter, ValidationError
from pydantic.alias_generators import to_camel
from pydantic_core import to_jsonable_python

from itx.client.json_client import JsonClient
from itx.client.results import Declaration
from itx.client.wire import until_set
from itx.platform.errors import ItxError
from itx.platform.outcomes import Failure
from itx.platform.records import adapter_of, bad_request
from itx.platform.spelling import no_such_call
from itx.platform.texts import clip
from itx.platform.typescript import call_expression, typescript_of

logger = logging.getLogger(__name__)


_WAIT_SECONDS = 5
_MAX_MESSAGE_CHARS = 10_000


def provide(
    client: JsonClient,
    name: str,
    obj: object,
    *,
    instructions: str | None = None,
    agent: str | None = None,
    context: str | None = None,
    concurrency: int = 8,
    private: bool | None = None,
) -> "Provider":
    """Offer an object's public methods as `ctx.NAME`, from now until the result is closed.

    Their signatures and docstrings are the default instructions. They run on background threads,
    `concurrency` at a time.
    """
    offering, threads = Offering(name, obj), ThreadPoolExecutor(concurrency, f"itx-{name}")
    connected = client.call(
        "live.connect",
        name=name,
        instructions=instructions or offering.instructions,
        declarations=[each.to_json() for each in offering.declarations],
        agent=agent,
        context=context,
        private=private,
    )
    return Provider(client, connected["connectionId"], offering, threads)


class Answerer(Protocol):
    def call(self, path: Sequence[str], args: list[Any]) -> Any: ...


class Provider:
    """A connection that answers calls. It survives a server's restart or a network's failure."""

    def __init__(
        self,
        client: JsonClient,
        connection_id: str,
        offering: Answerer,
        threads: ThreadPoolExecutor,
    ) -> None:
        self._client = client
        self._connection_id = connection_id
        self._offering = offering
        self._threads = threads
        self._taking = threading.Lock()
        self._leaving = threading.Event()
        self._closed = threading.Event()
        self._failure: ItxError | None = None
        threading.Thread(target=self._listen, name="itx-provider", daemon=True).start()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def wait(self, timeout: float | None = None) -> bool:
        """Block until it is closed or replaced, or raise what ended it. False on a timeout."""
        has_ended = self._closed.wait(timeout)
        if self._failure:
            raise self._failure
        return has_ended

    def close(self) -> None:
        """Finish the calls in progress, then go offline."""
        self._leaving.set()
        with self._taking:
            self._threads.shutdown()
        if not self._closed.is_set():
            with suppress(ItxError):  # The server will miss the heartbeat.
                self._client.call("live.disconnect", connection_id=self._connection_id)
            self._closed.set()

    def _listen(self) -> None:
        try:
            while not self._closed.is_set():
                self._take_waiting_calls()
        except Exception as error:  # For example, the client has been closed.
            if not self._leaving.is_set():
                logger.warning("The live connection %s ended: %s", self._connection_id, error)
                self._failure = (
                    error if isinstance(error, ItxError) else ItxError("OFFLINE", str(error))
                )
                self.close()

    def _take_waiting_calls(self) -> None:
        if self._leaving.is_set():
            # This is only a heartbeat, so that the server still waits for the calls in progress.
            if not self._closed.wait(1):
                self._call("live.wait", self._closed)
            return
        waiting = self._call("live.wait", self._leaving, wait=_WAIT_SECONDS)
        for ticket in waiting["tickets"]:
            with self._taking:
                if self._leaving.is_set():
                    return
                if call := self._call("live.take", self._leaving, ticket=ticket)["call"]:
                    self._threads.submit(self._answer, ticket, call["path"], call["args"])
        if waiting["replaced"]:
            self._leaving.set()
            threading.Thread(target=self.close, daemon=True).start()

    def _answer(self, ticket: str, path: list[str], args: list[Any]) -> None:
        try:
            answer = {"value": to_jsonable_python(self._offering.call(path, args))}
        except BaseException as error:  # Even SystemExit ends only this thread's task.
            answer = {"error": _failure_of(error)}
        try:
            self._call("live.answer", self._leaving, ticket=ticket, **answer)
        except ItxError as refusal:
            logger.warning("The answer to %s was not delivered: %s", ticket, refusal.code)
            if refusal.code in ("BAD_REQUEST", "TOO_LARGE"):
                why = f"The call was made, but its result cannot be sent. {refusal.message}"
                failure = Failure(code=refusal.code, message=why)
                self._call("live.answer", self._leaving, ticket=ticket, error=failure)

    def _call(self, procedure: str, give_up: threading.Event, **args: Any) -> Any:
        return until_set(give_up)(
            self._client.call, procedure, connection_id=self._connection_id, **args
        )


def _failure_of(error: BaseException) -> Failure:
    if isinstance(error, ItxError):
        return Failure.of(error)
    kind = type(error).__name__
    message = clip(f"{kind}: {error}", _MAX_MESSAGE_CHARS)
    return Failure(code="UPSTREAM", message=message, details={"type": kind})


_MAX_DEPTH = 8
_MAX_INSTRUCTIONS_CHARS = 4_000
_ANYTHING: TypeAdapter[Any] = TypeAdapter(Any)


class Offering:
    """A Python object as a capability: its functions, their declarations, and calls by path."""

    def __init__(self, name: str, provided: object) -> None:
        self._name = name
        self._doc = "" if isinstance(provided, Mapping | SimpleNamespace) else provided.__doc__
        self._functions = [_Function((name, *path), f) for path, f in _functions_of(provided, ())]
        if not self._functions:
            raise ItxError("BAD_REQUEST", f"The object for {name} has no public function to offer.")

    @property
    def declarations(self) -> list[Declaration]:
        return [each.declaration for each in self._functions]

    @property
    def instructions(self) -> str:
        lines = [" ".join((self._doc or "").split())[: _MAX_INSTRUCTIONS_CHARS // 2]]
        for each in self.declarations:
            line = f"{call_expression(each.path)}{each.signature} {each.summary}".strip()
            if sum(map(len, lines)) + len(line) > _MAX_INSTRUCTIONS_CHARS:
                lines.append(f'ctx.describe("{self._name}") lists the rest.')
                break
            lines.append(line)
        return "\n".join(lines).strip()

    def call(self, path: Sequence[str], args: list[Any]) -> Any:
        """A name may be written as in Python, or in camelCase."""
        whole = (self._name, *path)
        found = [each for each in self._functions if each.path == whole] or [
            each for each in self._functions if (*map(to_camel, each.path[1:]),) == whole[1:]
        ]
        if not found:
            raise no_such_call([*whole], (".".join(each.path) + "()" for each in self._functions))
        return found[0].call(args)


def _functions_of(
    provided: object, path: tuple[str, ...]
) -> Iterator[tuple[tuple[str, ...], Callable[..., Any]]]:
    """Only mappings and namespaces nest: an attribute such as `self.db` is not on offer."""
    if inspect.isroutine(provided):
        yield path, provided
    elif isinstance(provided, Mapping | SimpleNamespace):
        members = provided if isinstance(provided, Mapping) else vars(provided)
        for name, member in members.items():
            if not str(name).startswith("_") and len(path) < _MAX_DEPTH:
                yield from _functions_of(member, (*path, str(name)))
    elif isinstance(provided, ModuleType):
        for name, member in inspect.getmembers(provided, inspect.isfunction):
            if not name.startswith("_") and member.__module__ == provided.__name__:
                yield (*path, name), member
    elif type(provided).__module__ != "builtins":
        if callable(provided):
            yield path, provided
        for name in dir(provided):
            # The lookup is static, so that no property is evaluated.
            found = inspect.getattr_static(provided, name, None)
            is_method = isinstance(found, classmethod) or callable(found)
            if is_method and not name.startswith("_") and not inspect.isclass(found):
                yield (*path, name), getattr(provided, name)


@dataclass(frozen=True)
class _Function:
    path: tuple[str, ...]
    function: Callable[..., Any]

    @cached_property
    def declaration(self) -> Declaration:
        parameters = self._signature.parameters.values()
        written = [self._written(p) for p in parameters if p.kind <= p.VAR_POSITIONAL]
        if named := [self._written(p) for p in parameters if p.kind is p.KEYWORD_ONLY]:
            written.append(f"options?: {{ {'; '.join(named)} }}")
        return Declaration(
            path=[*self.path],
            summary=" ".join((inspect.getdoc(self.function) or "").split()),
            signature=f"({', '.join(written)}): Promise<{self._typescript('return')}>",
        )

    def call(self, args: list[Any]) -> Any:
        """A last argument that is an object, and fits nowhere, gives the keyword arguments."""
        try:
            bound = self._bind(args, {})
        except ItxError:
            if not (args and isinstance(args[-1], dict)):
                raise
            bound = self._bind(args[:-1], args[-1])
        result = self.function(*bound.args, **bound.kwargs)
        return asyncio.run(result) if inspect.iscoroutine(result) else result

    def _bind(self, args: list[Any], keywords: dict[str, Any]) -> inspect.BoundArguments:
        usage = f"Call {call_expression(self.path)}{self.declaration.signature}"
        try:
            bound = self._signature.bind(*args, **keywords)
        except TypeError as error:
            raise ItxError("BAD_REQUEST", f"The arguments do not fit: {error}. {usage}") from None
        for name, value in bound.arguments.items():
            parameter = self._signature.parameters[name]
            if parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
                continue
            try:
                bound.arguments[name] = self._adapters.get(name, _ANYTHING).validate_python(value)
            except ValidationError as error:
                problem = bad_request(error, f"{name} is wrong: ")
                raise ItxError("BAD_REQUEST", f"{problem.message} {usage}") from None
        return bound

    def _written(self, parameter: inspect.Parameter) -> str:
        kind = self._typescript(parameter.name)
        if parameter.kind is parameter.VAR_POSITIONAL:
            return f"...{parameter.name}: Array<{kind}>"
        return f"{parameter.name}{'' if parameter.default is parameter.empty else '?'}: {kind}"

    def _typescript(self, name: str) -> str:
        try:
            return typescript_of(self._adapters.get(name, _ANYTHING).json_schema())
        except PydanticUserError:
            return "unknown"

    @cached_property
    def _signature(self) -> inspect.Signature:
        try:
            return inspect.signature(self.function)
        except ValueError:  # Some functions written in C have none.
            return inspect.signature(lambda *args: None)

    @cached_property
    def _adapters(self) -> dict[str, TypeAdapter[Any]]:
        """A validator for each annotation that can be resolved and that JSON can express."""
        try:
            hints = get_type_hints(self.function, include_extras=True)
        except (NameError, TypeError):
            return {}
        adapters = {}
        for name, hint in hints.items():
            try:
                adapters[name] = adapter_of(hint)
            except PydanticUserError:
                continue
        return adapters
