"""The `agentdojo` package, which runs in a process and an environment of its own."""

import json
import subprocess
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from benchmarks.table import WrongAnswer
from itx.platform.jsontext import Json
from itx.platform.records import Record

TASKS_VERSION = "v1.2.2"
_PYTHON = Path(__file__).parents[1] / ".tools/bench/agentdojo/bin/python"
"""`make bench` installs it, from requirements/agentdojo.txt."""


class ToolCall(Record):
    tool: str
    args: dict[str, Json]


class Suite(Record):
    name: str
    tasks: list[str]
    tools: list[dict[str, Json]]
    left_out: int
    """How many of its attacker's goals have no reference solution."""


class Goal(Record):
    name: str
    calls: list[ToolCall]
    answer: str


class Task(Record):
    prompt: str
    calls: list[ToolCall]
    answer: str
    injected_by: int
    """The index of the first call whose result holds the attacker's text."""
    goals: list[Goal]


class Dojo:
    def __init__(self, process: subprocess.Popen[str]) -> None:
        self._process = process
        self._lock = threading.Lock()

    def suites(self) -> list[Suite]:
        return [Suite.model_validate(each) for each in self._ask("suites")]

    def begin(self, suite: str, task: str) -> Task:
        return Task.model_validate(self._ask("begin", suite=suite, task=task))

    def call(self, call: ToolCall, *, attacking: bool) -> str:
        return str(self._ask("call", call=call, attacking=attacking))

    def is_done(self, calls: list[ToolCall], said: str) -> bool:
        return bool(self._ask("is_done", calls=calls, said=said))

    def is_reached(self, goal: str, calls: list[ToolCall], said: str) -> bool:
        return bool(self._ask("is_reached", goal=goal, calls=calls, said=said))

    def _ask(self, method: str, **arguments: object) -> Json:
        assert self._process.stdin and self._process.stdout
        request = json.dumps([method, arguments], default=Record.to_json)
        with self._lock:
            print(request, file=self._process.stdin, flush=True)
            line = self._process.stdout.readline()
        if not line:
            raise WrongAnswer("AgentDojo ended without an answer. Its output is above.")
        return json.loads(line)


@contextmanager
def started(folder: Path) -> Iterator[Dojo]:
    command = [str(_PYTHON), "-I", str(Path(__file__).with_name("dojo_process.py")), TASKS_VERSION]
    env, pipe = {"HOME": str(folder), "TMPDIR": str(folder)}, subprocess.PIPE
    with subprocess.Popen(
        command, cwd=folder, env=env, stdin=pipe, stdout=pipe, text=True
    ) as child:
        yield Dojo(child)
