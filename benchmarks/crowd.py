"""Many agents at once on a real `itx serve`, with a model that takes a second."""

import json
import re
import ssl
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import httpx
import psutil

from benchmarks.crowd_audit import problems
from benchmarks.sampling import Pair, percentile
from benchmarks.table import Row, expect
from itx.platform.clock import epoch_seconds
from tests.support.ministack import ministack
from tests.support.model_server import ModelServer, script
from tests.support.served import Served
from tests.support.web_server import Reply, WebServer

_AGENTS = 200
_MODEL_SECONDS = 1
_PATIENCE_SECONDS = 600
_MESSAGES = (("first", "dont-trigger-request"), ("second", "after-current-request"))
# Unused on loopback, but each client would otherwise spend CPU on loading certificates.
_TLS = ssl.create_default_context()
_RELEASE = "442b484"


@dataclass(frozen=True)
class Crowd:
    faults: int
    seconds: list[float]
    """The length of each agent's turn."""
    peak_bytes: int
    server_cpu: float
    sandbox_cpu: float

    @property
    def cpu(self) -> str:
        return f"server {self.server_cpu:.1f} s, sandboxes {self.sandbox_cpu:.1f} s"

    def row(self, backend: str) -> Row:
        p50, p99 = (percentile(self.seconds, percent) for percent in (50, 99))
        return Row(
            work=f"{len(self.seconds)} agents at once on {backend}, with a model that takes "
            f"{_MODEL_SECONDS} s",
            result=f"{self.faults} faults. A turn: p50 {p50:.1f} s, p99 {p99:.1f} s. "
            f"Peak memory {self.peak_bytes / 2**20:,.0f} MB",
            target="nothing lost, doubled or out of order",
            met=not self.faults,
        )


def measure(folder: Path) -> list[Row]:
    local = crowd(folder / "local", _AGENTS)
    # The older release runs on this one's libraries, so that only itx differs.
    old = crowd(folder / "old", _AGENTS, has_guard=False, PYTHONPATH=str(_released(folder)))
    expect("The faults of the last release", old.faults, 0)
    p50 = Pair(percentile(local.seconds, 50), percentile(old.seconds, 50), _AGENTS)
    with ministack(folder / "ministack") as aws:
        options = ("--backend", "aws", "--create-resources")
        on_aws = crowd(folder / "aws", _AGENTS, *options, **aws)
    return [
        local.row("SQLite"),
        p50.row("That p50, against the last release's", _RELEASE, most=0.5),
        Row(work="Where the CPU goes", result=f"{local.cpu}. {_RELEASE}: {old.cpu}"),
        on_aws.row("ministack"),
    ]


def _released(folder: Path) -> Path:
    """The package as it was released, from this checkout's history."""
    archive = ["git", "archive", "--prefix=released/", f"{_RELEASE}:shared"]
    packed = subprocess.check_output(archive, cwd=Path(__file__).parents[1])
    subprocess.run(["tar", "-x"], input=packed, cwd=folder, check=True)
    return folder / "released"


def crowd(folder: Path, agents: int, *options: str, has_guard: bool = True, **env: str) -> Crowd:
    names = [f"agent-{number}" for number in range(agents)]
    with (
        ModelServer() as model,
        WebServer() as web,
        Served(folder, *options, **model.env, **env, ITX_EGRESS_ALLOW=web.host) as served,
    ):
        model.respond = partial(_reply, web.url())
        web.route("/*", Reply())
        # Otherwise the answer to the first POST would taint the thread, and the second would wait.
        if has_guard:
            preset = {"prefix": "", "trusted": [web.host]}
            served.api.put("/presets/crowd", json=preset).raise_for_status()
        _wait_until_idle(served, [_begin(served, "warm-up")[0]])
        server = psutil.Process(served.process.pid)
        before = server.cpu_times()
        with _memory_of(served.process.pid) as memory, ThreadPoolExecutor(agents) as people:
            began = dict(people.map(partial(_begin, served), names))
            _wait_until_idle(served, names)
        used = [late - early for early, late in zip(before, server.cpu_times(), strict=True)]
        found, seconds = [], []
        for name in names:
            events = served.api.get(f"/agents/{name}/events", params={"limit": 200}).json()[
                "events"
            ]
            posted = [request.body.decode() for request in web.received(f"/{name}")]
            found += [f"{name}: {problem}" for problem in problems(name, events, posted)]
            seconds.append(epoch_seconds(events[-1]["createdAt"]) - began[name])
        if found:
            print(*found, served.output, sep="\n", file=sys.stderr)
    return Crowd(len(found), seconds, max(memory), sum(used[:2]), sum(used[2:4]))


def _begin(served: Any, name: str) -> tuple[str, float]:
    """Each person has a connection of their own."""
    api, began = served.api, time.time()
    with httpx.Client(
        base_url=api.base_url, headers=api.headers, timeout=120, verify=_TLS, trust_env=False
    ) as client:
        for text, policy in _MESSAGES:
            message = {"text": f"{name} {text}", "policy": policy}
            client.post(f"/agents/{name}/messages", json=message).raise_for_status()
    return name, began


def _reply(url: str, request: Any) -> str:
    """It knows only what its prompt says, so a wrong prompt shows in what the agent does."""
    time.sleep(_MODEL_SECONDS)
    if done := re.search(r"result: (\S+ done)", request.last):
        return done[1]
    heard = re.findall(r"Message from .*\n```text\n(\S+ \w+)", request.text)
    name = heard[0].split()[0]
    body = f"""
        for (const text of {json.dumps(heard)}) {{
          await fetch("{url}{name}", {{ method: "POST", body: text + " posted" }});
        }}
        await ctx.chat.sendMessage({{ message: "{name} working" }});
        return "{name} done";
    """
    return str(script(body))


def _wait_until_idle(served: Any, names: list[str]) -> None:
    """One agent at a time, to add little load. Whatever is still unfinished is then a fault."""
    deadline = time.monotonic() + _PATIENCE_SECONDS
    for name in names:
        while time.monotonic() < deadline:
            if served.api.get(f"/agents/{name}").json()["status"] in ("idle", "paused"):
                break
            time.sleep(0.5)


@contextmanager
def _memory_of(pid: int) -> Iterator[list[int]]:
    """Samples of a server's memory with its sandboxes', a shared page counting once."""
    samples: list[int] = []
    server, done = psutil.Process(pid), threading.Event()

    def watch() -> None:
        while not (samples and done.wait(0.5)):
            total = 0
            for process in [server, *server.children()]:
                with suppress(psutil.Error):  # A sandbox can end at any moment.
                    total += process.memory_full_info().pss
            samples.append(total)

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        yield samples
    finally:
        done.set()
        watcher.join()
