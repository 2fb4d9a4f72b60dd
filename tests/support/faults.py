"""Processes that can be killed or frozen just before or after anything that they do to the world.

A killed process can do nothing more from any of its threads, as after `kill -9`. A frozen one
stops in all of them, as a paused machine does, and goes on unaware when it is thawed.
"""

import dataclasses
import re
import threading
from collections import Counter
from concurrent.futures import Future, wait
from contextlib import nullcontext
from functools import partial
from typing import NamedTuple

from itx.executions.journal import Batch
from itx.platform.table import Check, Delete, Put
from tests.support.world import World


class Killed(SystemExit):
    """No `except Exception` catches it, and it ends a thread without a traceback."""


class Point(NamedTuple):
    side: str
    """`before` or `after`."""
    act: str
    occurrence: int


class Fault:
    """Notes every point that any process passes, and strikes the one that reaches `at`."""

    def __init__(self, at=None, how="kill"):
        self.at, self.how = at, how
        self.points = []
        self.struck = False
        self.partitions = set()
        """All that any process has tried to write to."""
        self._counts = Counter()
        self._lock = threading.Lock()

    def strikes(self, side, act):
        with self._lock:
            self._counts[side, act] += 1
            point = Point(side, act, self._counts[side, act])
            self.points.append(point)
            self.struck |= point == self.at
            return point == self.at


class Process:
    """The whole product on shared storage, behind ports that a fault can cut."""

    def __init__(self, backend, fault, model, sandboxes, **env):
        self.struck = threading.Event()
        self._fault = fault
        self._thawed = threading.Event()
        # So that no write of another thread lands after the point at which the process is killed.
        self._writing = threading.Lock()
        table, blobs = backend.table, backend.blobs
        backend = dataclasses.replace(
            backend,
            table=self._port(table, write=self._note_write, increment=lambda _: "increment"),
            blobs=self._port(blobs, put=lambda *_: "put a blob", delete=lambda _: "delete a blob"),
            turns=self._port(backend.turns, send=lambda *_: "wake an agent"),
            executions=self._port(backend.executions, send=lambda *_: "wake a runner"),
        )
        self.world = World(backend, model, sandboxes, **env)
        egress, models = self.world.kernel.egress, self.world.kernel.models
        egress.send = self._outside(egress.send, _describe_request)
        remote = models.get(None)
        remote.stream = self._outside(remote.stream, lambda *_: "ask the model")

    def start(self, job):
        """Run `job(world)` until it ends or the process is struck."""
        ended = Future()

        def run():
            try:
                ended.set_result(job(self.world))
            except BaseException as error:
                ended.set_exception(error)

        threading.Thread(target=run, daemon=True).start()
        while not (wait([ended], 0.01).done or self.struck.is_set()):
            pass
        return ended

    def thaw(self):
        self._thawed.set()

    def _note_write(self, actions):
        self._fault.partitions.update(action.key.partition for action in actions)
        return _describe_write(actions)

    def _port(self, port, **writes):
        return _Proxy(port, partial(self._guarded, writes))

    def _guarded(self, writes, name, method, *args, **options):
        if name in writes:
            return self._act(writes[name](*args), self._writing, partial(method, *args, **options))
        self._go_on()
        return method(*args, **options)

    def _outside(self, method, describe):
        """A request that has left when another thread is struck still arrives, as it would."""
        return lambda *args, **options: self._act(
            describe(*args), nullcontext(), partial(method, *args, **options)
        )

    def _act(self, act, lock, perform):
        while True:
            self._go_on()
            with lock:
                if self._is_stopped or self._strikes("before", act):
                    continue
                try:
                    result = perform()
                finally:
                    self._strikes("after", act)
            self._go_on()
            return result

    def _strikes(self, side, act):
        if self._fault.strikes(side, act):
            self.struck.set()
            return True
        return False

    @property
    def _is_stopped(self):
        return self.struck.is_set() and not self._thawed.is_set()

    def _go_on(self):
        if self._is_stopped and self._fault.how == "kill":
            raise Killed
        if self._is_stopped:
            self._thawed.wait()


class _Proxy:
    def __init__(self, target, call):
        self._target, self._call = target, call

    def __getattr__(self, name):
        return partial(self._call, name, getattr(self._target, name))


def _describe_write(actions):
    """The kinds of row that a write touches, which are the same in every run, unlike their ids."""
    kinds = set()
    for action in actions:
        kind = re.match(r"[a-z]*", action.key.partition)[0]
        if kind == "execution":
            kind = action.key.sort.partition("#")[0]
        if kind == "journal" and isinstance(action, Put) and _has_intent(action):
            kind = "intent"
        if not isinstance(action, Check):
            kinds.add(f"-{kind}" if isinstance(action, Delete) else kind)
    return f"write {' '.join(sorted(kinds))}"


def _has_intent(row):
    """The entry with a write's outcome is marked as an intent too."""
    return any(e.intent and not e.outcome for e in Batch.model_validate_json(row.data).entries)


def _describe_request(_requester, request):
    return f"{request.method} /{request.url.rpartition('/')[2]}"
