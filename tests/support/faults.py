"""Processes that can be killed or frozen just before or after anything that they do to the world.

A killed process can do nothing more from any of its threads, as after `kill -9`. A frozen one
stops in all of them, as a paused machine does, and goes on unaware when it is thawed. A write
or a wake-up can also fail, before it takes effect or after, and leave its process running.
"""

import dataclasses
import random
import re
import threading
from collections import Counter
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import nullcontext
from functools import partial
from typing import NamedTuple

from itx.executions.journal import Batch
from itx.platform.room import StorageUnavailable
from itx.platform.table import Check, Delete, Put
from tests.support.world import World

_POINTS_IN_A_TURN = 110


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
        self.hows = {how}
        self.points = []
        self.struck = False
        self.partitions = set()
        """All that any process has tried to write to."""
        self._counts = Counter()
        self._lock = threading.Lock()

    def strikes(self, side, act, possible):
        """How the process that has reached this point is struck, if it is."""
        with self._lock:
            self._counts[side, act] += 1
            point = Point(side, act, self._counts[side, act])
            self.points.append(point)
            how = self._choose(point, possible)
            self.struck |= how is not None
            return how

    def clock_step(self):
        """By how much the time of day is set before the turn's next step."""
        return 0

    def _choose(self, point, possible):
        return self.how if point == self.at else None


class Schedule(Fault):
    """Two to six faults. Half come close behind the one before, so that they hit its recovery."""

    def __init__(self, seed):
        super().__init__(at=f"schedule {seed}")
        chance = random.Random(seed)
        self.planned, self.landed = [], []
        # One schedule in three has no freeze, so that its restarts are those of a sole owner.
        hows = ["kill", "fail", "fail", "step"] + ["freeze", "freeze"] * (seed % 3 > 0)
        at = 0
        for anywhere in sorted(chance.sample(range(1, _POINTS_IN_A_TURN), chance.randint(2, 6))):
            at = at + chance.randint(1, 6) if at and chance.random() < 0.5 else max(anywhere, at)
            self.planned.append((at, chance.choice(hows)))
        self.hows = {how for _, how in self.planned}
        self._steps = [chance.choice([-3600, -30, 30, 3600]) for _ in self.planned]
        self._step_due = 0

    def clock_step(self):
        with self._lock:
            seconds, self._step_due = self._step_due, 0
        return seconds

    def _choose(self, point, possible):
        if len(self.landed) == len(self.planned):
            return None
        at, how = self.planned[len(self.landed)]
        if len(self.points) < at or how not in (*possible, "step"):
            return None
        self.landed.append((how, point))
        if how == "step":
            self._step_due += self._steps.pop()
            return None
        return how


class Process:
    """The whole product on shared storage, behind ports that a fault can cut."""

    def __init__(self, backend, fault, model, sandboxes, **env):
        self.struck = threading.Event()
        self.how = None
        self._fault = fault
        self._stopped = Future()
        self._thawed = threading.Event()
        # So that no write of another thread lands after the point at which the process is killed.
        self._writing = threading.Lock()
        self._striking = threading.Lock()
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
        wait([ended, self._stopped], return_when=FIRST_COMPLETED)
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
        # The outside world's own failures are the script's or the model's to handle.
        is_outside = act == "ask the model" or "/" in act
        with self._striking:
            stops = [] if self.struck.is_set() else ["kill", "freeze"]
            how = self._fault.strikes(side, act, stops + ["fail"] * (not is_outside))
            if how == "fail":
                raise StorageUnavailable(f"It failed {side} it could {act}.")
            if how:
                self.how = how
                self.struck.set()
                self._stopped.set_result(None)
            return how is not None

    @property
    def _is_stopped(self):
        return self.struck.is_set() and not self._thawed.is_set()

    def _go_on(self):
        if self._is_stopped and self.how == "kill":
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
