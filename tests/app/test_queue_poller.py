import threading
from collections import Counter

import pytest

from itx.app.local.queue_poller import QueuePoller
from itx.platform.local.queue import MemoryQueue
from tests.support.world import eventually


class Pool:
    """Workers that run until the test ends them."""

    def __init__(self, clock, concurrency=32, cores=1_000):
        self.queue, self.running, self.sent = MemoryQueue(clock), [], 0
        stopping = threading.Event()
        self.poller = QueuePoller(self.queue, self.handle, concurrency, stopping, clock, 1, cores)
        self.failure = None

    def handle(self, event, invocation):
        worker = event["Records"][0]["body"], invocation.give_way, threading.Event()
        self.running.append((*worker, threading.current_thread()))
        worker[2].wait()
        if self.failure:
            raise self.failure
        return {"batchItemFailures": []}

    def send(self, project, count=1):
        for _ in range(count):
            self.sent += 1
            self.queue.send(f"{project}/{self.sent}", project)

    def fill(self):
        count = len(self.running)
        while self.poller.poll(0):
            count += 1
        eventually(lambda: len(self.running) == count)
        return Counter(project for project, *_ in self.running)

    def end(self, only_those_asked=False):
        ended = [each for each in self.running if each[1].is_set() or not only_those_asked]
        for each in ended:
            self.running.remove(each)
            each[2].set()
            each[3].join()
        return len(ended)


@pytest.fixture
def pool(clock):
    pools = []
    yield lambda **options: pools.append(Pool(clock, **options)) or pools[-1]
    for each in pools:
        each.end()


def test_a_quiet_project_gets_a_worker_at_once_beside_a_backlog(pool, clock):
    pool = pool()
    pool.send("greedy", 1_000)
    assert pool.fill() == {"greedy": 28}
    clock.advance(5)
    pool.send("quiet")
    assert pool.fill() == {"greedy": 28, "quiet": 1}
    assert pool.end(only_those_asked=True) == 0


def test_two_greedy_projects_end_up_with_half_each(pool, clock):
    pool = pool()
    pool.send("first", 100)
    pool.fill()
    pool.send("second", 100)
    assert pool.fill() == {"first": 28, "second": 2}
    assert pool.end(only_those_asked=True) == 0
    clock.advance(1)
    for _ in range(40):
        pool.fill()
        pool.end(only_those_asked=True)
    assert pool.fill() == {"first": 14, "second": 14}


def test_a_full_pool_makes_room_for_a_project_that_has_none(pool, clock):
    pool = pool(concurrency=8)
    for project, count in (("a", 7), ("b", 1), ("c", 1)):
        pool.send(project, count)
        pool.fill()
    clock.advance(1)
    pool.fill()
    assert pool.end(only_those_asked=True) == 1
    assert pool.fill() == {"a": 6, "b": 1, "c": 1}


def test_a_flood_leaves_a_core_free_only_while_it_has_company(pool, clock):
    pool = pool(cores=3)
    pool.send("quiet")
    pool.fill()
    pool.end()
    pool.send("greedy", 100)
    assert pool.fill() == {"greedy": 2}
    clock.advance(1)
    assert pool.fill() == {"greedy": 4}
    clock.advance(9)
    assert pool.fill() == {"greedy": 28}


def test_a_drain_waits_once_for_all_and_those_left_fail_in_silence(pool, clock, caplog):
    pool = pool()
    pool.send("a", 3)
    pool.fill()
    assert pool.poller.drain(clock.monotonic() + 0.01) == 3
    pool.failure = RuntimeError("Cannot operate on a closed database.")
    pool.end()
    assert (pool.poller.drain(clock.monotonic() + 600), caplog.text) == (0, "")
