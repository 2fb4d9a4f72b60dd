"""Mixed load from several projects on a real `itx serve`, which is killed at random.

A kill resets memory. So the kills fall in the first four tenths of the run, and the process that
follows the last of them is measured: its last tenth against its own second.
"""

import math
import random
import ssl
import sys
import threading
import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path
from typing import Any

import httpx
import psutil

from benchmarks import soak_audit as audit
from benchmarks.soak_audit import Memory, Span
from benchmarks.soak_load import HANG_SECONDS, Caller, OutOfPatience, reply
from benchmarks.table import Row
from tests.support.model_server import ModelServer
from tests.support.served import Served
from tests.support.web_server import Reply, WebServer

MINUTES = 10

_GREEDY = {"hanging": 32, "polling": 32, "large": 1}
_STEADY_CALLERS = 2
_QUIET_PAUSE_SECONDS = 0.25
_STEADY_PAUSE_SECONDS = 2
_KILL_GAP_SECONDS = (5, 25)
_PATIENCE_SECONDS = 180
# Unused on loopback, but each client would otherwise spend CPU on loading certificates.
_TLS = ssl.create_default_context()


def measure(folder: Path, minutes: float = MINUTES, seed: int = 0) -> list[Row]:
    with ExitStack() as stack:
        model, web = stack.enter_context(ModelServer()), stack.enter_context(WebServer())
        model.respond = partial(reply, web.url(""))
        web.route("/write", Reply())
        web.route("/large", Reply(body="x" * 500_000))
        web.route("/hang", lambda _: Reply(json=web.closing.wait(HANG_SECONDS)))
        # The kills come faster than a script is allowed to meet them by default.
        env = {**model.env, "ITX_EGRESS_ALLOW": web.host, "ITX_MAX_CRASHES": "1000"}
        soak = _Soak(stack, stack.enter_context(Served(folder, **env)), web.url(""), minutes * 6)
        idle = soak.run_quiet_alone()
        quiet, last_life = soak.run_all(random.Random(seed))
        writes = Counter(request.body.decode() for request in web.received("/write"))
    jobs = [job for caller in soak.callers for job in caller.jobs]
    found = audit.faults(jobs, writes, soak.outages)
    if found:
        print(*found, *soak.logs, soak.served.output, sep="\n", file=sys.stderr)
    early = Span(last_life.began + soak.tenth, last_life.began + 2 * soak.tenth)
    late = Span(last_life.ended - soak.tenth, last_life.ended)
    return [
        audit.work_row(minutes, jobs, found, soak.outages),
        audit.latency_row(idle.jobs[1:], quiet.jobs, soak.outages),
        *audit.memory_rows(soak.memory, early, late),
    ]


class _Soak:
    def __init__(self, stack: ExitStack, served: Any, web: str, tenth: float) -> None:
        self.served, self.tenth = served, tenth
        self.callers: list[Caller] = []
        self.outages: list[Span] = []
        self.memory: list[Memory] = []
        self.logs: list[str] = []
        self._stack, self._web = stack, web
        self._tokens: dict[str, str] = {}
        self._stopping = threading.Event()
        self._give_up_at = math.inf

    def run_quiet_alone(self) -> Caller:
        """Its first job warms the server up, and is not timed."""
        idle = self._caller("quiet")
        self._give_up_at = time.monotonic() + self.tenth + _PATIENCE_SECONDS
        with suppress(OutOfPatience):
            idle.run_script("plain")
            ends = time.monotonic() + self.tenth
            while time.monotonic() < ends:
                time.sleep(_QUIET_PAUSE_SECONDS)
                idle.run_script("plain")
        self._give_up_at = math.inf
        return idle

    def run_all(self, chance: random.Random) -> tuple[Caller, Span]:
        """Returns the quiet project's caller, and the time under load of the last process."""
        quiet = self._caller("quiet")
        loads: list[tuple[Callable[[], None], float]] = [
            (partial(quiet.run_script, "plain"), _QUIET_PAUSE_SECONDS)
        ]
        for _ in range(_STEADY_CALLERS):
            loads.append((self._caller("chat").take_turn, _STEADY_PAUSE_SECONDS))
            stateful = partial(self._caller("scripts").run_script, "state")
            loads.append((stateful, _STEADY_PAUSE_SECONDS))
        for kind, callers in _GREEDY.items():
            loads += [(partial(self._caller("greedy").run_script, kind), 0) for _ in range(callers)]
        with ThreadPoolExecutor(len(loads)) as pool:
            running = [pool.submit(self._repeat, *load) for load in loads]
            try:
                self._kill_at_random(chance)
                last_life = self._sample_memory()
                self._stopping.set()
                wait(running, _PATIENCE_SECONDS)
            finally:
                self._stopping.set()
                self._give_up_at = 0
        self._read_outcomes(running)
        return quiet, last_life

    def _caller(self, project: str) -> Caller:
        admin, url = self.served.api, f"{self.served.url}/v1/projects"
        if project not in self._tokens:
            admin.post(url, json={"id": project}).raise_for_status()
            self._tokens[project] = admin.post(f"{url}/{project}/tokens").json()["token"]
        headers = {"authorization": f"Bearer {self._tokens[project]}"}
        api = httpx.Client(
            base_url=f"{url}/{project}", headers=headers, timeout=30, verify=_TLS, trust_env=False
        )
        self._stack.callback(api.close)
        name = f"{project}{len(self.callers)}"
        self.callers.append(
            Caller(name, api, self._web, lambda: time.monotonic() > self._give_up_at)
        )
        return self.callers[-1]

    def _repeat(self, job: Callable[[], None], pause: float) -> None:
        with suppress(OutOfPatience):
            while not self._stopping.wait(pause):
                job()

    def _kill_at_random(self, chance: random.Random) -> None:
        """The last kill comes at the end of the kills' time, so that there is always one."""
        ends = time.monotonic() + 4 * self.tenth
        while (left := ends - time.monotonic()) > 0:
            time.sleep(min(chance.uniform(*_KILL_GAP_SECONDS), left))
            killed_at = time.monotonic()
            self.served.kill()
            self.logs.append(self.served.output)
            self.served.start()
            self.outages.append(Span(killed_at, time.monotonic()))

    def _sample_memory(self) -> Span:
        server, began = psutil.Process(self.served.process.pid), time.monotonic()
        while time.monotonic() < began + 6 * self.tenth:
            own = total = server.memory_full_info().pss
            for sandbox in server.children():
                with suppress(psutil.Error):  # A sandbox can end at any moment.
                    total += sandbox.memory_full_info().pss
            self.memory.append(Memory(time.monotonic(), own, total))
            time.sleep(min(self.tenth / 10, 2))
        return Span(began, time.monotonic())

    def _read_outcomes(self, finished: list[Future[None]]) -> None:
        for each in finished:
            each.result()
        self._give_up_at = time.monotonic() + _PATIENCE_SECONDS
        with suppress(OutOfPatience):
            for caller in self.callers:
                caller.read_outcomes()
