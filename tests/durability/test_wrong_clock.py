"""The clock jumps a year ahead, something is written by it, and it is put right."""

from contextlib import contextmanager

import pytest

from itx.platform.clock import epoch_seconds
from itx.streams.leases import Lease
from itx.streams.timers import move_timer, tick
from itx.streams.wakes import Wake
from tests.support.faults import Killed
from tests.support.faults_probe import Probe

YEAR = 365 * 86_400


@contextmanager
def a_year_ahead(world):
    world.clock.step(YEAR)
    tick(world.backend)
    yield
    world.clock.step(-YEAR)
    world.advance(0)


def lose_wake_ups(queue):
    while message := queue.receive(0, 60):
        queue.delete(message.receipt)


@pytest.mark.parametrize("times", [{"cron": "0 * * * *"}, {"every": "1h"}])
def test_a_schedule_goes_back_to_its_times(world, times):
    first = world.ok("PUT", "/schedules/job", {"code": "1", **times})["nextAt"]
    with a_year_ahead(world):
        world.settle()
    (schedule,) = world.ok("GET", "/schedules")["schedules"]
    assert schedule["nextAt"] == first

    world.advance(7_200)
    world.advance(3_600)
    (schedule,) = world.ok("GET", "/schedules")["schedules"]
    assert epoch_seconds(schedule["lastRun"]["at"]) == pytest.approx(world.clock.now(), abs=1)


def test_a_one_off_that_is_meant_to_be_far_off_stays_there(world):
    at = round(world.clock.now() + 2 * YEAR) * 1000
    first = world.ok("PUT", "/schedules/job", {"code": "1", "at": at})["nextAt"]
    with a_year_ahead(world):
        pass
    assert world.ok("GET", "/schedules")["schedules"][0]["nextAt"] == first
    assert tick(world.backend) == 0


@pytest.mark.parametrize("agent", [None, "a"])
def test_sleeps_last_as_long_as_they_were_meant_to(world, agent):
    code = """
        const t = Date.now();
        await ctx.sleep(600_000);
        await ctx.sleep(600_000);
        return Date.now() - t;
    """
    with a_year_ahead(world):
        run = world.run(code, agent=agent)["executionId"]
    world.advance(600)
    world.advance(599)
    assert world.execution(run)["status"] == "waiting"
    world.advance(1)
    assert world.execution(run)["result"] == 1_200_000


def test_the_work_of_a_runner_that_died_is_taken_over(world):
    probe = Probe(world)
    probe.crash_at(1)
    with a_year_ahead(world):
        run = world.start("return await ctx.probe.read(1)")
        with pytest.raises(Killed):
            world.settle()
    assert world.execution(run)["result"] == 1


def test_a_message_whose_wake_up_was_lost_is_answered(world):
    world.model.say("Hello.")
    with a_year_ahead(world):
        world.send("a", "Hi.")
        lose_wake_ups(world.backend.turns)
    assert world.said("a") == ["Hello."]


def test_a_back_off_does_not_last_the_year(backend, clock):
    wake = Wake(kind="agent", project="default", target="a")
    backend.store.write(*move_timer("owner", wake, None, clock.now()))
    for step in (YEAR, -YEAR, 0):
        clock.step(step)
        assert tick(backend) == 1
        lose_wake_ups(backend.turns)
    assert tick(backend) == 0


def test_a_lease_outlives_a_small_step_back_but_not_a_large_one(local_backend, clock):
    lease = Lease.grant(local_backend, "worker")
    clock.step(-60)
    assert lease.is_live(local_backend)
    clock.step(-1)
    assert not lease.is_live(local_backend) and lease.needs_renewal(local_backend)
