"""The order of executions, parking, handing over and cancelling."""

import threading

import pytest

from itx.platform.outcomes import Outcome
from itx.runner.live_run import HANDOVER_SECONDS
from itx.streams.wakes import Wake, WorkDeadline
from tests.support.faults_probe import Probe
from tests.support.world import eventually

LANE = Wake(kind="lane", project="default", target="a")


def test_a_lane_runs_in_order_and_a_parked_execution_blocks_nothing(world):
    probe = Probe(world)
    parks = "await ctx.probe.unsafe(0); await ctx.sleep(3_600_000); await ctx.probe.unsafe(3)"
    parked = world.start(parks, agent="a")
    for number in (1, 2):
        world.start(f"await ctx.sleep(10); await ctx.probe.unsafe({number})", agent="a")
    world.settle()
    assert (probe.runs, world.execution(parked)["status"]) == ([0, 1, 2], "waiting")

    world.advance(3_600)
    assert (probe.runs, world.execution(parked)["ok"]) == ([0, 1, 2, 3], True)


def test_the_holder_of_a_lane_takes_what_came_while_it_worked(local_world, probe):
    work = local_world.workers["lane"]

    def meanwhile(value):
        if value == "first":
            local_world.start("ctx.probe.read('second')", agent="a")
            work(LANE, WorkDeadline())
            probe.runs.append("turned away")

    probe.on_run = meanwhile
    local_world.start("ctx.probe.read('first')", agent="a")
    work(LANE, WorkDeadline())
    assert probe.runs == ["first", "turned away", "second"]


def test_a_loop_of_short_sleeps_gives_way_to_its_lane(local_world, probe):
    polling = "for (let n = 0; n < 20; n++) await ctx.sleep(10_000); await ctx.probe.read('loop')"
    local_world.start(polling, agent="a")
    local_world.run("ctx.probe.read('next')", agent="a")
    local_world.advance(60)
    assert probe.runs == ["next", "loop"]


def test_a_call_that_hangs_cannot_keep_the_process_from_ending(local_world, probe):
    probe.on_run = lambda _: probe.runs.append(threading.current_thread().daemon)
    local_world.run("ctx.probe.unsafe('call')")
    assert probe.runs == ["call", True]


def test_a_slow_call_keeps_its_lease(local_world, probe, clock):
    def take_a_minute(_):
        for _ in range(6):
            clock.advance(10)
            eventually(lambda: record().lease.expires_at == clock.now() + 20)
            local_world.workers["lane"](LANE, WorkDeadline())

    def record():
        return local_world.kernel.executions.get("default", execution_id).value

    probe.on_run = take_a_minute
    execution_id = local_world.start("ctx.probe.unsafe(1)", agent="a")
    local_world.settle()
    assert (local_world.execution(execution_id)["result"], record().attempt) == (1, 1)


def test_a_reply_resumes_a_parked_call_and_the_first_one_stands(local_world, probe):
    run = local_world.run("ctx.probe.wait(1)")
    assert run["status"] == "waiting"
    for value in ("first", "second"):
        local_world.kernel.executions.reply(
            "default", run["executionId"], probe.ids[0], Outcome(value=value)
        )
    local_world.settle()
    assert local_world.execution(run["executionId"])["result"] == "first"


def test_a_reply_that_comes_as_the_execution_parks_is_not_lost(local_world, probe, monkeypatch):
    table = local_world.backend.table
    write = table.write

    def reply_just_before_parking(actions):
        if any(action.key.sort == "output" for action in actions):
            monkeypatch.undo()
            executions = local_world.kernel.executions
            executions.reply("default", execution_id, probe.ids[0], Outcome(value=1))
        write(actions)

    execution_id = local_world.start("ctx.probe.wait(1)")
    monkeypatch.setattr(table, "write", reply_just_before_parking)
    local_world.settle()
    assert local_world.execution(execution_id)["result"] == 1


@pytest.mark.parametrize("reason", ["deadline", "stop"])
def test_a_runner_finishes_its_open_call_and_hands_over(local_world, probe, clock, reason):
    deadline = WorkDeadline(deadline=clock.monotonic() + 2 * HANDOVER_SECONDS + 1)
    run_out_of_time = deadline.stopping.set if reason == "stop" else lambda: clock.advance(200)
    probe.on_run = lambda value: value == 1 and run_out_of_time()
    execution_id = local_world.start(
        "for (const n of [0, 1, 2]) console.log(await ctx.probe.unsafe(n))"
    )

    local_world.step(local_world.backend.executions, deadline)
    run = local_world.execution(execution_id)
    assert (run["status"], run["logs"], probe.runs) == ("queued", ["0", "1"], [0, 1])

    local_world.settle()
    assert (local_world.execution(execution_id)["logs"], probe.runs) == (["0", "1", "2"], [0, 1, 2])


def test_a_runner_with_no_time_left_starts_nothing(local_world, probe, clock):
    local_world.start("ctx.probe.read(1)")
    local_world.step(local_world.backend.executions, WorkDeadline(deadline=clock.monotonic() + 10))
    assert probe.runs == []
    local_world.settle()
    assert probe.runs == [1]


def cancel(world, execution_id):
    return world.ok("POST", f"/executions/{execution_id}/cancel")


def completion(world, execution_id):
    return eventually(lambda: world.execution(execution_id)["error"])


def test_a_queued_execution_that_is_cancelled_never_runs(local_world, probe):
    run = cancel(local_world, local_world.start("ctx.probe.read(1)", agent="a"))
    local_world.settle()
    assert (run["error"]["code"], probe.runs) == ("CANCELLED", [])


def test_cancelling_a_parked_execution_keeps_its_output_and_withdraws_its_approval(world):
    probe = Probe(world)
    world.ok("PUT", "/approval-rules", {"rules": [{"path": "probe"}]})
    parked = world.run("console.log('so far'); await ctx.probe.unsafe(1)", agent="a")
    (approval,) = world.approvals()

    run = cancel(world, parked["executionId"])
    assert (run["error"]["code"], run["logs"], world.approvals()) == ("CANCELLED", ["so far"], [])
    late = world.http("POST", f"/approvals/{approval['approvalId']}", {"decision": "approve"})
    world.advance(100_000)
    assert (late.error, probe.runs) == ((409, "CONFLICT"), [])
    assert len(world.events("a", "itx/execution-completed")) == 1


def test_cancelling_stops_a_busy_loop(local_world, probe):
    execution_id = local_world.start("await ctx.probe.read(1); console.log('busy'); while (true);")
    path = f"/executions/{execution_id}/calls"
    with local_world.working():
        eventually(lambda: local_world.ok("GET", path)["calls"])
        cancel(local_world, execution_id)
        assert completion(local_world, execution_id)["code"] == "CANCELLED"


def test_cancelling_does_not_wait_for_an_open_call(local_world, web, hang, calls):
    execution_id = local_world.start(f"fetch('{hang}', {{ method: 'POST' }})")
    with local_world.working():
        web.wait_for("/hang")
        run = cancel(local_world, execution_id)
        assert completion(local_world, execution_id)["code"] == "CANCELLED"
    assert [call["status"] for call in calls(run)] == ["unknown"]


def test_no_call_begins_after_a_cancellation_that_the_runner_has_not_polled_for(local_world):
    world = local_world.restart(ITX_POLL_SECONDS="1000")
    probe = Probe(world)
    probe.on_run = lambda _: cancel(world, execution_id)
    execution_id = world.start("await ctx.probe.read(1); await ctx.probe.keyed(2)")
    world.settle()
    assert (world.execution(execution_id)["error"]["code"], probe.runs) == ("CANCELLED", [1])


def test_stopping_an_agent_cancels_its_busy_script(local_world, probe):
    began = threading.Event()
    probe.on_run = lambda _: began.set()
    execution_id = local_world.start("await ctx.probe.read(1); while (true);", agent="a")
    with local_world.working():
        assert began.wait(60)
        local_world.ok("POST", "/agents/a/stop")
        assert completion(local_world, execution_id)["code"] == "CANCELLED"


def test_cancelling_a_completed_execution_changes_nothing(local_world):
    run = local_world.run("1")
    assert cancel(local_world, run["executionId"]) == run
