"""The queues' handler as Lambda runs it: among other processes, on a queue that cannot choose."""

import dataclasses
import threading
from types import SimpleNamespace

import pytest

from itx.app.consuming import queue_handler
from itx.app.local.queue_poller import sqs_event
from itx.platform.clock import iso_time
from itx.streams.seats import Seat, read_shares
from itx.streams.wakes import Wake, WorkDeadline, queue_named, send_wake, send_wake_at
from tests.support.faults_probe import Probe

LAMBDA = SimpleNamespace(get_remaining_time_in_millis=lambda: 900_000)
WAKE = Wake(kind="execution", project="default", target="a")


@pytest.fixture
def shared(world):
    world.backend = dataclasses.replace(world.backend, sole_owner=False)
    return world.restart(ITX_RUNNER_CONCURRENCY="4", ITX_AGENT_CONCURRENCY="4")


def deliver(world, workers=None, queue="executions", waited=0, receives=1):
    """Whether the handler kept the message, or None if there was none."""
    source = queue_named(world.backend, queue)
    if (message := source.receive(0, 60)) is None:
        return None
    message = dataclasses.replace(message, sent_at=world.clock.now() - waited, receives=receives)
    handler = queue_handler(world.backend, queue, workers or world.workers, None)
    kept = handler(sqs_event(message), LAMBDA)["batchItemFailures"]
    if kept:
        assert kept == [{"itemIdentifier": message.receipt[:36]}]
        source.extend(message.receipt, 0)  # moto's queue does not follow the test's clock.
    else:
        source.delete(message.receipt)
    return bool(kept)


def seat(world, project="default", queue="executions"):
    give_way = threading.Event()
    taken = Seat(world.backend, queue, project, give_way)
    taken.take()
    world.clock.advance(0.01)
    return taken, give_way


def test_an_early_wake_up_is_hidden_until_its_time(shared, clock, monkeypatch):
    woken, hidden, at = [], [], clock.now() + 50.5
    workers = {"execution": lambda *_: woken.append(clock.now())}
    queue, extend = shared.backend.executions, shared.backend.executions.extend
    monkeypatch.setattr(queue, "extend", lambda it, time: hidden.append(time) or extend(it, time))
    send_wake_at(shared.backend, WAKE, at)
    assert (deliver(shared, workers), woken) == (True, [])
    assert 50 <= hidden[0] < 50.51
    clock.advance(hidden[0])
    assert deliver(shared, workers) is False
    assert woken == [pytest.approx(at + 0.001, abs=0.001)]


def test_a_delay_from_a_clock_that_was_ahead_is_not_kept_to(shared, clock):
    send_wake_at(shared.backend, WAKE, clock.now() + 30)
    clock.step(-86_400)
    assert deliver(shared) is False


def test_quick_work_with_no_backlog_asks_for_no_seat(shared):
    for _ in range(3):
        seat(shared)
    run = shared.start("await ctx.state.set('n', 1)")
    assert (deliver(shared), shared.execution(run)["ok"]) == (False, True)


def test_a_call_to_the_outside_waits_for_a_seat_and_is_made_once(shared):
    probe, seats = Probe(shared), [seat(shared)[0] for _ in range(3)]
    run = shared.start("return await ctx.probe.unsafe(7)")
    assert (deliver(shared), probe.runs, shared.execution(run)["status"]) == (True, [], "queued")
    seats[0].leave()
    while deliver(shared, waited=1) is not None:
        pass
    assert (shared.execution(run)["result"], probe.runs) == (7, [7])
    assert read_shares(shared.backend, "executions", 0).held == {"default": 2}


@pytest.mark.parametrize(("queue", "kind"), [("executions", "lane"), ("turns", "agent")])
def test_a_backlog_is_put_off_for_the_project_that_has_its_share_only(shared, queue, kind):
    woken = []
    workers = {kind: lambda wake, _: woken.append(wake.project)}
    for _ in range(3):
        seat(shared, queue=queue)
    send_wake(shared.backend, WAKE.replace(kind=kind, project="quiet"))
    assert deliver(shared, workers, queue, waited=1) is False
    send_wake(shared.backend, WAKE.replace(kind=kind))
    assert (deliver(shared, workers, queue, waited=1), woken) == (True, ["quiet"])

    # Before SQS would take it for a dead letter, a new message takes its place.
    assert deliver(shared, workers, queue, waited=1, receives=6) is False
    shared.clock.advance(20)  # The seats' holders have died.
    assert (deliver(shared, workers, queue, waited=1), woken) == (False, ["quiet", "default"])


def test_the_seats_of_a_large_pool_come_in_blocks_with_the_same_share_in_all(local_world):
    local_world.restart(ITX_RUNNER_CONCURRENCY="128")
    taken = 0
    for _ in range(400):
        each, _ = seat(local_world)
        taken += not each.is_refused
        if each.is_refused:
            each.leave()
    assert (taken, seat(local_world, "quiet")[0].is_refused) == (112, False)


def test_a_long_worker_gives_way_once_another_project_is_refused(shared):
    (first, give_way), _, _ = (seat(shared) for _ in range(3))
    first.keep()
    assert not give_way.is_set()
    seat(shared, "other")
    first.keep()
    assert give_way.is_set()


def test_a_script_that_gives_way_finishes_its_open_call_and_goes_on_later(world):
    probe, deadline = Probe(world), WorkDeadline()
    probe.on_run = lambda _: deadline.give_way.set()
    run = world.start("await ctx.probe.unsafe(1); await ctx.probe.unsafe(2)")
    world.step(world.backend.executions, deadline)
    assert (probe.runs, world.execution(run)["status"]) == ([1], "queued")
    world.settle()
    assert (probe.runs, world.execution(run)["ok"]) == ([1, 2], True)


def test_an_agent_that_gives_way_hands_its_turn_over(world):
    deadline = WorkDeadline()
    deadline.give_way.set()
    world.model.say("Hello.")
    world.send("a", "Hi.")
    world.step(world.backend.turns, deadline)
    assert world.model.requests == []
    world.settle()
    assert world.said("a") == ["Hello."]


def test_no_worker_waits_for_a_one_off(world, clock):
    began = clock.now()
    world.ok("PUT", "/schedules/soon", {"at": iso_time(began + 50), "code": "1"})
    assert (deliver(world, queue="turns"), clock.now()) == (True, began)
    world.settle()
    (schedule,) = world.ok("GET", "/schedules")["schedules"]
    assert (schedule["lastRun"]["result"], round(clock.now() - began)) == (1, 50)


def test_no_worker_waits_out_a_long_debounce(world, clock):
    began = clock.now()
    world.model.say("Hello.")
    world.ok("PUT", "/presets/all", {"prefix": "", "debounceMs": 10_000})
    world.send("a", "Hi.")
    while deliver(world, queue="turns") is False:
        pass
    assert (world.said("a"), clock.now()) == ([], began)
    world.settle()
    assert (world.said("a"), round(clock.now() - began)) == (["Hello."], 10)
