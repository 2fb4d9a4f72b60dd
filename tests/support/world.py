"""The whole product in one process, on a controlled clock, with workers that run when told to.

world.model.say(script("return 6 * 7"), "It is 42.")
world.send("a", "What is six times seven?")
world.settle()
assert world.said("a") == ["It is 42."]
"""

import dataclasses
import json
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from urllib.parse import urlencode

from itx.app import agent, runner
from itx.app.local.gateway import Gateway
from itx.app.wiring import wire
from itx.platform.gateway import Request
from itx.streams.timers import tick
from itx.streams.wakes import Delay, Wake, WorkDeadline
from tests.support.storage import stored_texts

ADMIN_TOKEN = "admin-token-for-tests"
PROJECT = "/v1/projects/default"


@dataclasses.dataclass
class Answer:
    status: int
    body: bytes
    headers: dict

    @property
    def json(self):
        return json.loads(self.body)

    @property
    def error(self):
        return self.status, self.json["error"]["code"]


class World:
    def __init__(self, backend, model=None, sandboxes=None, **env):
        self.model, self.clock = model, backend.clock
        self._sandboxes = sandboxes
        self.backend = backend
        defaults = {"ITX_ADMIN_TOKEN": ADMIN_TOKEN, "ITX_POLL_SECONDS": "0.05"}
        self.restart(**{**defaults, **(model.env if model else {}), **env})

    def restart(self, **env):
        """A new process on the same storage, with these settings changed."""
        env = {**self.backend.env, **env}
        self.backend = dataclasses.replace(self.backend, env=env, process_id=f"p{time.time_ns()}")
        self.kernel = wire(self.backend, runner.HEAVY_PARTS)
        if self._sandboxes:
            self.kernel.sandboxes = self._sandboxes(self.backend.limits)
        self.workers = agent.workers(self.kernel) | runner.workers(self.kernel)
        self.gateway = Gateway(self.backend)
        return self

    # HTTP

    def http(self, method, path, /, body=None, token=ADMIN_TOKEN, headers=None, **query):
        """`path` is under the default project unless it starts with `//`, which is the root."""
        path = path[1:] if path.startswith("//") else PROJECT + path
        data = (
            body if isinstance(body, bytes) else b"" if body is None else json.dumps(body).encode()
        )
        headers = {**({"authorization": f"Bearer {token}"} if token else {}), **(headers or {})}
        response = self.gateway.answer(Request(method, path, urlencode(query), headers, data))
        return Answer(response.status, response.body, dict(response.headers))

    def ok(self, method, path, /, body=None, **options):
        answer = self.http(method, path, body, **options)
        assert answer.status < 300, answer.body
        return answer.json

    def person(self, id, role="member", **fields):
        """Add a person, and give a token of theirs."""
        self.ok("PUT", f"/people/{id}", {"name": id.title(), "role": role, **fields})
        return self.ok("POST", "/tokens", {"person": id})["token"]

    def send(self, name, text, **fields):
        return self.ok("POST", f"/agents/{name}/messages", {"text": text, **fields})["offset"]

    def start(self, code, **fields):
        """Request an execution, and give its id."""
        return self.ok("POST", "/executions", {"code": code, **fields})["executionId"]

    def execution(self, execution_id):
        return self.ok("GET", f"/executions/{execution_id}")

    def run(self, code, **fields):
        """Run a script as far as it goes, and give its execution."""
        execution_id = self.start(code, **fields)
        self.settle()
        return self.execution(execution_id)

    def result(self, code, **fields):
        execution = self.run(code, **fields)
        assert execution["ok"], execution
        return execution["result"]

    def error(self, code, **fields):
        execution = self.run(code, **fields)
        assert execution["ok"] is False, execution
        return execution["error"]

    def agent(self, name):
        return self.ok("GET", f"/agents/{name}")

    def events(self, name, type=None):
        found = []
        while page := self.ok("GET", f"/agents/{name}/events", after=len(found))["events"]:
            found += page
        return [event for event in found if type in (None, event["type"])]

    def payloads(self, name, type):
        return [event["payload"] for event in self.events(name, type)]

    def said(self, name):
        return [payload["text"] for payload in self.payloads(name, "agent/message-sent")]

    def approvals(self):
        return self.ok("GET", "/approvals")["approvals"]

    def questions(self, **options):
        return self.ok("GET", "/questions", **options)["questions"]

    def stored_texts(self):
        return stored_texts(self.backend)

    # Workers

    def step(self, queue, deadline=None):
        """Give one wake-up to its worker. False if the queue has none.

        The clock moves on to the time of a wake-up that is delayed.
        """
        message = queue.receive(0, 10**4)
        if message is None:
            return False
        self._deliver(queue, message, deadline)
        return True

    def _deliver(self, queue, message, deadline=None):
        try:
            wake = Wake.model_validate_json(message.body)
            if (early := _due_at(message) - self.clock.now()) > 0:
                self.clock.sleep(early + 0.001)
            self.workers[wake.kind](wake, deadline or WorkDeadline())
        finally:
            queue.delete(message.receipt)

    def settle(self):
        """Work on this thread until both queues are empty."""
        for _ in range(2_000):
            if not (self.step(self.backend.turns) | self.step(self.backend.executions)):
                return
        raise AssertionError("The workers keep waking each other.")

    def wake_at_once(self, name, workers):
        """Give an agent to several workers at the same moment, as duplicated wake-ups would."""
        wake, start = Wake(kind="agent", project="default", target=name), threading.Barrier(workers)

        def work(_):
            start.wait()
            self.workers["agent"](wake, WorkDeadline())

        with ThreadPoolExecutor(workers) as pool:
            list(pool.map(work, range(workers)))
        self.settle()

    def advance(self, seconds):
        """Let time pass, then tick and settle."""
        self.clock.advance(seconds)
        tick(self.backend)
        self.settle()

    @contextmanager
    def working(self, threads=2):
        """Keep workers running in the background, for a test that acts while one is busy."""
        done, lock = threading.Event(), threading.Lock()
        both = [self.backend.turns, self.backend.executions]
        delayed, busy = [], []

        def receive(queue):
            while (message := queue.receive(0, 10**4)) and _due_at(message) > self.clock.now():
                delayed.append((queue, message))
            return message and (queue, message)

        def take(queue):
            """The clock jumps to a delayed wake-up only when there is nothing else to do."""
            if found := receive(queue):
                return found
            if not delayed:
                return None
            first = min(delayed, key=lambda each: _due_at(each[1]))
            if _due_at(first[1]) > self.clock.now():
                if busy:
                    return None
                if found := next(filter(None, map(receive, both)), None):
                    return found
            delayed.remove(first)
            return first

        def pump(queue):
            while not done.is_set():
                with lock:
                    if found := take(queue):
                        busy.append(found)
                if not found:
                    done.wait(0.01)
                    continue
                try:
                    self._deliver(*found)
                finally:
                    busy.remove(found)

        queues = both * threads
        with ThreadPoolExecutor(len(queues)) as pool:
            pumps = [pool.submit(pump, queue) for queue in queues]
            try:
                yield
            finally:
                done.set()
        for each in pumps:
            each.result()
        self.settle()
        for each in sorted(delayed, key=lambda each: _due_at(each[1])):
            self._deliver(*each)
            self.settle()


def _due_at(message):
    return Delay.model_validate_json(message.body).not_before


def eventually(look, seconds=60):
    """Wait for something that another thread or process is doing, and give it."""
    deadline = time.monotonic() + seconds
    while not (found := look()):
        assert time.monotonic() < deadline, "It never happened."
        time.sleep(0.02)
    return found
