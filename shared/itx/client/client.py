"""The client: a typed method for each procedure, and the jobs that take more than one request."""

import os
import shutil
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar, overload

from pydantic import BaseModel, ValidationError

from itx.client.asking import Answer, OwnTurn, Update, follow_message
from itx.client.attaching import File
from itx.client.following import Deadline, follow_events, follow_execution
from itx.client.providing import Provider, provide
from itx.client.results import Event, ExecutionInfo, Receipt
from itx.client.subscribing import Subscription
from itx.client.thread_files import export_lines, import_file
from itx.client.typed import Typed
from itx.platform.errors import ItxError

Model = TypeVar("Model", bound=BaseModel)
Schema = Mapping[str, Any] | type[BaseModel]


class Client(Typed):
    """A connection to one project of one server. Threads may share it.

    What is not given comes from ITX_URL, ITX_TOKEN and ITX_PROJECT, in the environment or in
    `.env`, or else from an `itx serve` on this machine. Every failure is an ItxError.
    """

    def run(
        self,
        code: str,
        vars: Any = None,
        *,
        agent: str | None = None,
        context: str | None = None,
        timeout: float | None = None,
    ) -> ExecutionInfo:
        """Run a script and wait for it, approvals included. One that throws has `ok` False."""
        *_, completed = self._run_steps(code, vars, agent=agent, context=context, timeout=timeout)
        return completed

    def _run_steps(
        self,
        code: str,
        vars: Any = None,
        *,
        agent: str | None = None,
        context: str | None = None,
        timeout: float | None = None,
    ) -> Iterator[ExecutionInfo]:
        deadline = Deadline(timeout)
        execution = self.call(
            "executions.run",
            code=code,
            vars=vars,
            agent=agent,
            context=context,
            wait=deadline.wait(),
        )
        return map(ExecutionInfo.model_validate, follow_execution(self, execution, deadline))

    @overload
    def ask(
        self,
        agent: str,
        text: str,
        *,
        files: Sequence[File] = (),
        person: str | None = None,
        timeout: float | None = None,
    ) -> str: ...
    @overload
    def ask(
        self,
        agent: str,
        text: str,
        *,
        schema: type[Model],
        files: Sequence[File] = (),
        person: str | None = None,
        timeout: float | None = None,
    ) -> Model: ...
    @overload
    def ask(
        self,
        agent: str,
        text: str,
        *,
        schema: Mapping[str, Any],
        files: Sequence[File] = (),
        person: str | None = None,
        timeout: float | None = None,
    ) -> Any: ...
    def ask(
        self,
        agent: str,
        text: str,
        *,
        schema: Schema | None = None,
        files: Sequence[File] = (),
        person: str | None = None,
        timeout: float | None = None,
    ) -> Any:
        """Send a message, and return the answer to it: its text or, with a schema, its data.

        Each of `files` is a path, bytes, or a name with its bytes.
        Raises if the agent's model fails, or it is paused or stopped.
        """
        *_, answer = self._message_steps(agent, text, schema, files, person, timeout, drafts=False)
        return answer_of(answer, schema)

    def stream(
        self,
        agent: str,
        text: str,
        *,
        schema: Schema | None = None,
        files: Sequence[File] = (),
        person: str | None = None,
        timeout: float | None = None,
    ) -> Iterator[Update]:
        """Send a message now, and give each Draft, Progress and Question, and last its Answer."""
        return filter(
            None, self._message_steps(agent, text, schema, files, person, timeout, drafts=True)
        )

    def _message_steps(
        self,
        agent: str,
        text: str,
        schema: Schema | None,
        files: Sequence[File],
        person: str | None,
        timeout: float | None,
        *,
        drafts: bool,
    ) -> Iterator[Update | None]:
        deadline = Deadline(timeout)
        json_schema = schema.model_json_schema() if isinstance(schema, type) else schema
        sent = self.agents.send_message(
            agent, text, files=files, person=person, schema=json_schema, own_turn=True
        )
        turn = OwnTurn(sent.offset, has_schema=schema is not None, agent=agent)
        steps = follow_message(self, agent, turn, deadline, drafts=drafts)
        return (_parsed(each, schema) if isinstance(each, Answer) else each for each in steps)

    def tail(self, agent: str, after: int = 0) -> Iterator[Event]:
        """An agent's events after an offset, and then each new one as it comes."""
        return map(Event.model_validate, follow_events(self, agent, after))

    def subscribe(
        self, path: str, after: int = 0, *, agent: str | None = None, context: str | None = None
    ) -> Subscription:
        """A stream's events after an offset, each once and in order, as they come."""
        return Subscription(self, path, after, agent, context)

    def provide(
        self,
        name: str,
        obj: object,
        *,
        instructions: str | None = None,
        agent: str | None = None,
        context: str | None = None,
        concurrency: int = 8,
        private: bool | None = None,
    ) -> Provider:
        """Offer an object's public methods to scripts as `ctx.NAME`, until the result is closed."""
        return provide(
            self,
            name,
            obj,
            instructions=instructions,
            agent=agent,
            context=context,
            concurrency=concurrency,
            private=private,
        )

    def export_thread(self, agent: str, path: str | Path) -> None:
        """The file is written once all has been read, so a failure leaves it as it was."""
        with tempfile.TemporaryFile() as whole:
            whole.writelines(line.encode() for line in export_lines(self, agent))
            whole.seek(0)
            with open(path, "wb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
                shutil.copyfileobj(whole, file)

    def import_thread(self, agent: str, path: str | Path) -> Receipt:
        with open(path, "rb") as file:
            return Receipt.model_validate(import_file(self, agent, file, str(path)))


def answer_of(last: Update | None, schema: Schema | None) -> Any:
    assert isinstance(last, Answer)
    return last.text if schema is None else last.data


def _parsed(answer: Answer, schema: Schema | None) -> Answer:
    """A model's own validators may refuse data that fits its JSON Schema."""
    if not isinstance(schema, type):
        return answer
    try:
        return Answer(answer.text, schema.model_validate_json(answer.text))
    except ValidationError as error:
        why = f"The answer is not a valid {schema.__name__}. {error}"
        raise ItxError("UPSTREAM", why, {"data": answer.data}) from None
