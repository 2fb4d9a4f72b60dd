"""The callers of a soak, who outlast its kills as a real client would, and its model."""

import re
import time
from collections.abc import Callable
from itertools import count
from typing import Any

import httpx

from benchmarks.soak_audit import Job
from benchmarks.table import WrongAnswer
from tests.support.model_server import script

HANG_SECONDS = 8
_RETRY_SECONDS = 0.2

_WRITE = """await fetch(`${url}/write`, { method: "POST", body: name })
  .then(() => "done", (error) => error.code)"""
PREAMBLES = {
    "plain": "",
    "state": "await ctx.state.set(name, 1); await ctx.state.delete(name);",
    "hanging": "await fetch(`${url}/hang`);",
    "polling": "for (let n = 0; n < 4; n++) await ctx.sleep(3000);",
    "large": "for (let n = 0; n < 4; n++) await (await fetch(`${url}/large`)).text();",
}


class OutOfPatience(Exception):
    """The soak is over, and what has not finished is lost."""


class Caller:
    """One connection to one project, on which jobs follow each other."""

    def __init__(self, name: str, api: httpx.Client, web: str, is_over: Callable[[], bool]) -> None:
        self.jobs: list[Job] = []
        self._name, self._api, self._web, self._is_over = name, api, web, is_over
        self._numbers = count()
        self._executions: dict[str, str] = {}
        self._agents: dict[str, str] = {}

    def run_script(self, kind: str) -> None:
        job = self._begin()
        code = f"async (ctx, {{ url, name }}) => {{ {PREAMBLES[kind]} return {_WRITE}; }}"
        run = {"code": code, "vars": {"url": self._web, "name": job.name}}
        path = f"/executions/{self._post('/executions', run, job)['executionId']}"
        self._executions[job.name] = path
        while self._get(path, wait=20).get("status", "completed") != "completed":
            pass
        job.ended = time.monotonic()

    def take_turn(self) -> None:
        """Each has a new agent, since the guard would hold the second write of a thread."""
        job = self._begin()
        path = f"/agents/{job.name}"
        after = self._post(f"{path}/messages", {"text": f"Do {job.name}."}, job)["offset"]
        self._agents[job.name] = path
        while "events" in (page := self._get(f"{path}/events", after=after, wait=20)):
            if _answers(page["events"], job):
                break
            after += len(page["events"])
        job.ended = time.monotonic()

    def read_outcomes(self) -> None:
        """They are read at the end, so that one which was seen and later lost counts as lost."""
        for job in self.jobs:
            if path := self._executions.get(job.name):
                found = self._get(path)
                if found.get("status") == "completed":
                    job.outcomes = [found["result"] if found["ok"] else found["error"]["code"]]
            elif path := self._agents.get(job.name):
                events: list[Any] = []
                while page := self._get(f"{path}/events", after=len(events)).get("events"):
                    events += page
                job.outcomes = _answers(events, job)

    def _begin(self) -> Job:
        self.jobs.append(Job(f"job-{self._name}-{next(self._numbers)}", time.monotonic()))
        return self.jobs[-1]

    def _get(self, path: str, **query: int) -> Any:
        """What the server no longer has is empty."""
        response = self._send(self._api.build_request("GET", path, params=query))
        return {} if response.status_code == 404 else _answer_in(response)

    def _post(self, path: str, body: object, job: Job) -> Any:
        headers = {"idempotency-key": job.name}
        return _answer_in(
            self._send(self._api.build_request("POST", path, json=body, headers=headers))
        )

    def _send(self, request: httpx.Request) -> httpx.Response:
        while not self._is_over():
            try:
                response = self._api.send(request)
            except httpx.TransportError:
                response = None
            if response is not None and response.status_code not in (409, 429, 503):
                return response
            time.sleep(_RETRY_SECONDS)
        raise OutOfPatience


def reply(web: str, request: Any) -> str:
    """A model that answers a job with a script, and the script's result with that result."""
    if result := re.search(r"result: (job-\S+ \w+)", request.last):
        return result[1]
    if asked := re.search(r"Do (job-[\w-]+)\.", request.last):
        names = f'const url = "{web}", name = "{asked[1]}";'
        return str(script(f'{names} return name + " " + {_WRITE};'))
    return "There is no job here."


def _answers(events: list[Any], job: Job) -> list[str]:
    said = (each["payload"]["text"] for each in events if each["type"] == "agent/message-sent")
    return [text.partition(" ")[2] for text in said if text.startswith(f"{job.name} ")]


def _answer_in(response: httpx.Response) -> Any:
    if not response.is_success:
        raise WrongAnswer(f"{response.request.url.path} answered {response.text}")
    return response.json()
