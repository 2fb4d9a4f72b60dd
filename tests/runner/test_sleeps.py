import pytest

DAY = 86_400


@pytest.mark.parametrize("ms", [0, 5, 1_000])
def test_a_short_sleep_is_waited_out_in_the_process(local_world, guests, ms):
    slept = local_world.result(
        f"const t = Date.now(); await ctx.sleep({ms}); return Date.now() - t"
    )
    assert ms <= slept <= ms + 1
    assert len(guests) == 1


@pytest.mark.parametrize("ms", [1_001, 3_000, 59_000])
def test_a_longer_sleep_holds_no_runner_and_needs_no_tick(world, clock, ms):
    began = clock.now()
    run = world.start(f"const t = Date.now(); await ctx.sleep({ms}); return Date.now() - t")
    world.step(world.backend.executions)
    assert (world.execution(run)["status"], clock.now()) == ("waiting", began)
    world.settle()
    assert ms <= world.execution(run)["result"] <= ms + 2


def test_a_loop_of_brief_sleeps_leaves_its_runner_every_three_seconds(world, clock):
    began = clock.now()
    run = world.start("for (let n = 0; n < 16; n++) await ctx.sleep(500)")
    world.step(world.backend.executions)
    assert world.execution(run)["status"] != "running"
    assert clock.now() - began == pytest.approx(3, abs=0.11)
    world.settle()
    assert world.execution(run)["ok"]
    assert clock.now() - began == pytest.approx(8, abs=0.01)


@pytest.mark.parametrize("seconds", [61, 30 * DAY])
def test_a_long_sleep_parks_until_its_time_across_a_restart(local_world, seconds):
    run = local_world.run(f"await new Promise((wake) => setTimeout(wake, {seconds * 1000}))")
    local_world.restart().advance(seconds - 1)
    assert local_world.execution(run["executionId"])["status"] == "waiting"
    local_world.advance(1)
    assert local_world.execution(run["executionId"])["ok"]


def test_a_sleep_until_a_time_that_has_passed_ends_at_once(local_world):
    assert (
        local_world.result("const at = Date.now(); await ctx.sleep(-5); return Date.now() - at")
        == 0
    )


def test_a_sleep_that_is_too_long_or_no_number_is_refused(local_world):
    refusals = local_world.result(f"""
        const wrong = [{30 * DAY * 1000 + 1}, "5", NaN, undefined];
        return Promise.all(wrong.map((ms) => ctx.sleep(ms).catch((e) => [e.code, e.message])));
    """)
    assert [code for code, _ in refusals] == ["BAD_REQUEST"] * 4
    assert "30 days" in refusals[0][1]


def test_timers_fire_by_time_and_then_by_issue(local_world):
    code = """
        const fired = [];
        for (const [name, ms] of [["d", 30], ["b", 20], ["c", 20], ["a", 0]]) {
            setTimeout(() => fired.push(name), ms);
        }
        clearTimeout(setTimeout(() => fired.push("cleared"), 10));
        await ctx.sleep(40);
        return fired.join("");
    """
    assert local_world.result(code) == "abcd"


def test_timers_end_with_the_script_and_the_log_says_so(local_world, probe):
    run = local_world.run("""
        let beats = 0;
        setInterval(() => beats++, 100);
        setTimeout(() => ctx.probe.unsafe("late"), 86_400_000);
        await ctx.sleep(350);
        return beats;
    """)
    local_world.advance(2 * DAY)
    assert (run["result"], probe.runs) == (3, [])
    assert run["logs"] == ["[itx] ctx.sleep was cancelled: the script had returned."] * 2


def test_a_timer_that_is_due_with_the_one_that_ends_the_script_does_not_fire(local_world, probe):
    run = local_world.run(
        "setTimeout(() => ctx.probe.unsafe(1), 200_000); await ctx.sleep(100_000)"
    )
    local_world.advance(DAY)
    assert (local_world.execution(run["executionId"])["ok"], probe.runs) == (True, [])
