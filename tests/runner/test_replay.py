"""What a script sees, and what is done again, when it is run a second time from its journal."""

import os
import signal
import threading

import pytest

from itx.executions.attempt import InfrastructureError
from itx.executions.journal import read_journal
from itx.executions.records import Script
from itx.platform.errors import ItxError
from itx.platform.store import put
from itx.runner import runner
from tests.support.faults import Killed


def test_parallel_calls_replay_in_the_order_in_which_they_settled(local_world, probe):
    fast_has_won = threading.Event()

    def hold_the_slow_one(value):
        if value == "slow":
            fast_has_won.wait(60)
        elif value == "after fast":
            fast_has_won.set()

    probe.on_run = hold_the_slow_one
    run = local_world.run("""
        const order = [];
        const both = ["slow", "fast"].map((name) => ctx.probe.read(name));
        both.forEach((call) => call.then((name) => order.push(name)));
        await ctx.probe.unsafe(`after ${await Promise.race(both)}`);
        const all = await Promise.all(both);
        await ctx.sleep(3_600_000);
        return { order, all };
    """)
    local_world.advance(3_600)

    result = local_world.execution(run["executionId"])["result"]
    assert result == {"order": ["fast", "slow"], "all": ["slow", "fast"]}
    assert sorted(probe.runs) == ["after fast", "fast", "slow"]


def test_clocks_and_randomness_replay(local_world, probe, clock):
    code = """
        const look = () => [
            Date.now(), Temporal.Now.instant().toString(), performance.now(), Math.random(),
            crypto.randomUUID(), [...crypto.getRandomValues(new Uint8Array(8))],
        ];
        const first = look();
        await ctx.probe.unsafe(first);
        await ctx.sleep(3_600_000);
        return [first, look()];
    """
    began = clock.now()
    runs = [local_world.run(code), local_world.run(code)]
    local_world.advance(3_700)

    first, later = local_world.execution(runs[0]["executionId"])["result"]
    assert first == probe.runs[0]
    assert (first[0], later[0]) == (began * 1000, (began + 3_700) * 1000)
    assert all(a != b for a, b in zip(first, later, strict=True))
    assert all(a != b for a, b in zip(probe.runs[0][3:], probe.runs[1][3:], strict=True))


def test_a_script_that_leaves_its_journal_fails_and_calls_nothing_new(local_world, probe):
    run = local_world.run("await ctx.probe.read('old'); await ctx.sleep(3_600_000)")
    execution = local_world.kernel.executions.get("default", run["executionId"]).value
    changed = Script(code="await ctx.probe.unsafe('new').catch(() => {})")
    local_world.backend.store.write(put(execution.script_key, changed))
    local_world.advance(3_600)

    assert local_world.execution(execution.id)["error"]["code"] == "REPLAY_DIVERGED"
    assert probe.runs == ["old"]


@pytest.mark.parametrize("effect", ["read", "keyed"])
def test_a_read_or_keyed_call_cut_by_a_crash_is_made_again_with_its_id(probe, effect):
    probe.crash_at("b")
    run = probe.run(f"[await ctx.probe.unsafe('a'), await ctx.probe.{effect}('b')]")

    assert (run["result"], probe.runs) == (["a", "b"], ["a", "b", "b"])
    assert probe.ids[1] == probe.ids[2]


def test_an_unsafe_call_cut_by_a_crash_is_unknown_and_the_script_may_try_again(probe):
    probe.crash_at("a")
    run = probe.run(
        "[await ctx.probe.unsafe('a').catch((e) => e.code), await ctx.probe.unsafe('a')]"
    )

    assert (run["result"], probe.runs) == (["OUTCOME_UNKNOWN", "a"], ["a", "a"])
    assert probe.ids[0] != probe.ids[1]


def test_a_bug_in_a_capability_says_whether_anything_may_have_changed(local_world, probe):
    probe.on_run = lambda _: 1 / 0
    code = "Promise.all(['read', 'unsafe'].map((how) => ctx.probe[how](1).catch((e) => e.code)))"
    assert local_world.result(code) == ["INTERNAL", "OUTCOME_UNKNOWN"]


def test_a_bug_in_planning_a_call_fails_only_that_call(local_world, probe, monkeypatch):
    monkeypatch.setattr(probe, "plan", lambda _: 1 / 0)
    assert local_world.result("ctx.probe.unsafe(1).catch((e) => e.code)") == "INTERNAL"


def test_a_script_that_keeps_killing_its_runner_fails_and_its_lane_goes_on(local_world, probe):
    probe.crash_at("poison", times=99)
    poisoned = local_world.start("ctx.probe.read('poison')", agent="a")

    assert probe.run("'next'", agent="a")["result"] == "next"
    error = local_world.execution(poisoned)["error"]
    assert error["code"] == "LIMIT_EXCEEDED" and "ITX_MAX_CRASHES" in error["message"]
    assert probe.runs == ["poison"] * 3


def test_a_journal_that_kills_whoever_reads_it_does_not_block_its_lane(
    local_world, probe, monkeypatch
):
    def out_of_memory(*_):
        raise Killed

    local_world.ok("PUT", "/approval-rules", {"rules": [{"path": "probe"}]})
    run = local_world.run("Promise.all([ctx.probe.unsafe(1), ctx.sleep(1e6)])", agent="a")
    monkeypatch.setattr(runner, "read_journal", out_of_memory)
    local_world.clock.advance(1_001)

    assert probe.run("'next'", agent="a")["result"] == "next"
    assert local_world.execution(run["executionId"])["error"]["code"] == "LIMIT_EXCEEDED"
    assert local_world.approvals() == []


def test_crashes_do_not_count_while_the_script_gets_further(probe):
    def crash(_):
        raise Killed

    probe.on_run = crash
    run = probe.run("for (let n = 0; n < 5; n++) await ctx.probe.unsafe(n).catch(() => {})")
    assert (run["ok"], probe.runs) == (True, [0, 1, 2, 3, 4])


def test_a_store_that_is_too_busy_leads_to_a_replay(local_world, probe, monkeypatch):
    def refuse(_):
        raise ItxError("RATE_LIMITED", "Too busy.")

    probe.on_run = lambda _: monkeypatch.setattr(local_world.backend.table, "write", refuse)
    execution_id = local_world.start("ctx.probe.read(1)")
    with pytest.raises(InfrastructureError):
        local_world.settle()
    monkeypatch.undo()
    probe.on_run = lambda _: None
    local_world.advance(21)
    assert local_world.execution(execution_id)["result"] == 1


@pytest.mark.parametrize("row", ["script", "approval-rules"])
def test_a_read_that_the_store_refuses_leads_to_a_replay(local_world, probe, monkeypatch, row):
    get = local_world.backend.table.get

    def refuse_once(keys):
        if any(key.sort == row for key in keys):
            monkeypatch.undo()
            raise ItxError("RATE_LIMITED", "Too busy.")
        return get(keys)

    execution_id = local_world.start("ctx.probe.unsafe(1)")
    monkeypatch.setattr(local_world.backend.table, "get", refuse_once)
    with pytest.raises(InfrastructureError):
        local_world.settle()
    local_world.advance(21)
    assert (local_world.execution(execution_id)["result"], probe.runs) == (1, [1])


def test_a_sandbox_killed_from_outside_leads_to_a_replay(local_world, probe, guests):
    probe.on_run = lambda _: os.kill(guests[0].pid, signal.SIGKILL)
    execution_id = local_world.start("ctx.probe.unsafe(1)")
    with pytest.raises(InfrastructureError):
        local_world.settle()
    local_world.advance(21)
    assert (local_world.execution(execution_id)["result"], probe.runs) == (1, [1])


def test_calls_that_settle_together_share_a_write(local_world):
    run = local_world.run("await Promise.all(Array.from({ length: 50 }, () => ctx.sleep(5)))")
    execution = local_world.kernel.executions.get("default", run["executionId"]).value
    history = read_journal(local_world.backend.store, execution)
    assert (len(history.latest), history.length) == (50, 1)


def test_the_journal_shows_each_call_a_page_at_a_time(local_world, probe, calls):
    run = local_world.run("""
        await ctx.probe.unsafe({ n: 1 });
        await ctx.missing().catch(() => {});
        await ctx.sleep(3_600_000);
    """)
    shown = [(c["path"], c["args"], c["status"], c["ok"], c["result"]) for c in calls(run)]
    assert shown == [
        (["probe", "unsafe"], [{"n": 1}], "settled", True, {"n": 1}),
        (["missing"], [], "settled", False, None),
        (["sleep"], [3_600_000], "waiting", None, None),
    ]

    path = f"/executions/{run['executionId']}/calls"
    first = local_world.ok("GET", path, limit=2)
    rest = local_world.ok("GET", path, after=first["next"])
    assert (first["calls"] + rest["calls"], rest["next"]) == (calls(run), None)
