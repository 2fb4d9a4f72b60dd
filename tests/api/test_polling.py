import pytest

from itx.api.polling import poll
from itx.streams.wakes import WorkDeadline

each_step = pytest.mark.parametrize("step", [-3600, 3600])


@each_step
def test_a_poll_lasts_as_long_as_asked_though_the_clock_is_set(local_backend, clock, step):
    steps, began = iter([0, step]), clock.monotonic()
    poll(local_backend, 5, lambda: clock.step(next(steps, 0)), bool)
    assert clock.monotonic() - began == pytest.approx(5)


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
