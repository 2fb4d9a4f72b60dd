import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from itx.api import polling
from itx.api.polling import poll
from itx.app.local.long_polls import LongPoll, Places
from itx.platform.table import Key, Put
from itx.platform.waiting import current_waiter
from itx.streams.wakes import WorkDeadline

each_step = pytest.mark.parametrize("step", [-3600, 3600])


@each_step
def test_a_poll_lasts_as_long_as_asked_though_the_clock_is_set(local_backend, clock, step):
    steps, began = iter([0, step]), clock.monotonic()
    poll(local_backend, 5, lambda: clock.step(next(steps, 0)), bool)
    assert clock.monotonic() - began == pytest.approx(5)


def test_a_served_poll_reads_again_only_once_its_row_is_written(local_backend, monkeypatch):
    monkeypatch.setattr(polling, "_UNCHANGED_SECONDS", 25)
    table, key, waits, reads = local_backend.table, Key("rows", "a"), threading.Event(), []

    def read():
        reads.extend(table.get([key]))
        return reads[-1]

    def request():
        current_waiter.set(LongPoll(Places(), "owner", waits.set, may_refuse=True))
        return poll(local_backend, 25, read, bool)

    with ThreadPoolExecutor(1) as thread:
        answer = thread.submit(request)
        assert waits.wait(10)
        table.write([Put(key, "{}")])
        assert (answer.result(10).key, len(reads)) == (key, 2)


@each_step
def test_a_worker_has_the_same_time_left_though_the_clock_is_set(clock, step):
    deadline = WorkDeadline(clock.monotonic() + 10)
    clock.step(step)
    assert (deadline.has_room(clock, 9), deadline.has_room(clock, 11)) == (True, False)


@each_step
def test_a_message_stays_hidden_as_long_as_asked_though_the_clock_is_set(
    local_backend, clock, step
):
    queue = local_backend.turns
    queue.send("group", "wake")
    queue.receive(0, 10)
    clock.step(step)
    assert queue.receive(0, 10) is None
    clock.advance(10)
    assert queue.receive(0, 10).body == "wake"
