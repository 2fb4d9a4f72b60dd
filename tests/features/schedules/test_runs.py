"""Past times, runs that would overlap, runs that were missed, and posts that were refused."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from itx.features.schedules.schedules import Schedules
from itx.platform.clock import iso_time
from itx.triggers.trigger import Triggers
from tests.support.applying import applied, run_apply, write
from tests.support.model_server import Failure, script
from tests.support.slack_server import CHANNEL, SlackServer, rate_limited, refusal

HELD = 'await ctx.state.delete("k"); return 1'
MISSED = "async (ctx, vars) => vars?.missed ?? 'none'"


def put(world, **fields):
    return world.ok("PUT", "/schedules/job", fields)


def job(world):
    (schedule,) = world.ok("GET", "/schedules")["schedules"]
    return schedule


def hold(world):
    world.ok("PUT", "/approval-rules", {"rules": [{"path": "state.delete"}]})


def approve(world):
    (approval,) = world.approvals()
    world.ok("POST", f"/approvals/{approval['approvalId']}", {"decision": "approve"})
    world.settle()


@pytest.fixture
def slack(local_world):
    with SlackServer() as server:
        yield server.attach(local_world)


def test_a_time_more_than_five_minutes_past_is_refused_and_replaces_nothing(local_world):
    now = local_world.clock.now()
    put(local_world, at=iso_time(now - 290), code="1")
    local_world.settle()
    answer = local_world.http("PUT", "/schedules/job", {"at": iso_time(now - 310), "code": "2"})
    assert answer.status == 400 and "in the past" in answer.json["error"]["message"]
    error = local_world.error('ctx.schedules.set({ key: "job", at: "2020-01-01", code: "3" })')
    assert iso_time(now)[:16] in error["message"]
    assert (job(local_world)["code"], job(local_world)["lastRun"]["result"]) == ("1", 1)


def test_a_time_that_passed_while_the_call_awaited_approval_still_runs(local_world):
    local_world.ok("PUT", "/approval-rules", {"rules": [{"path": "schedules.set"}]})
    local_world.run('ctx.schedules.set({ key: "job", at: Date.now() + 60_000, code: "7" })')
    local_world.advance(3_600)
    approve(local_world)
    assert job(local_world)["lastRun"]["result"] == 7


@pytest.mark.parametrize("owner", ["", "agent: a, "])
def test_apply_refuses_a_past_time_unless_it_was_applied_before(local_world, tmp_path, owner):
    def files(at, code):
        return write(tmp_path, f"schedules: [{{{owner}key: job, at: '{at}', code: '{code}'}}]")

    ran = run_apply(local_world, files("2020-01-01", 1), "--dry-run")
    assert ran.code == 1 and "itx.yaml:1" in ran.err and "in the past" in ran.err
    at = iso_time(local_world.clock.now() + 600)
    applied(local_world, files(at, 1))
    local_world.advance(7_200)
    applied(local_world, files(at, 2))
    local_world.advance(60)
    assert (job(local_world)["code"], job(local_world)["lastRun"]["result"]) == ("2", 1)


def test_runs_are_skipped_behind_a_parked_one_and_the_next_is_told(world):
    hold(world)
    put(world, every="10m", code='async (ctx, v) => v?.missed ?? await ctx.state.delete("k")')
    for seconds in (601, 600, 1_200):
        world.advance(seconds)
    assert (job(world)["missed"], job(world)["lastRun"]["status"]) == (3, "waiting")
    approve(world)
    world.advance(600)
    run = job(world)["lastRun"]
    assert (run["result"], run["missed"], job(world)["missed"]) == (3, 3, 0)


@pytest.mark.parametrize("times", [{"every": "1h"}, {"cron": "0 * * * *"}])
def test_a_run_is_told_of_those_missed_in_downtime_only_if_any_were(local_world, times):
    local_world.clock.advance(3_610 - local_world.clock.now() % 3_600)
    put(local_world, code=MISSED, **times)
    results = []
    for hours in (1, 5, 1):
        local_world.advance(hours * 3_600 + 1)
        results.append(job(local_world)["lastRun"]["result"])
    assert results == ["none", 4, "none"]


def test_times_that_pass_after_a_crash_are_told_to_the_next_run(local_world, monkeypatch):
    put(local_world, every="1h", code=MISSED)
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(Schedules, "update", lambda *_: 1 / 0)
        local_world.advance(3_601)
    local_world.advance(2 * 3_600)
    assert job(local_world)["lastRun"]["result"] == "none"
    local_world.advance(3_600)
    assert job(local_world)["lastRun"]["result"] == 2


@pytest.mark.parametrize("where", [{"agent": "a"}, {"preset": "p"}])
def test_a_message_is_skipped_while_its_turn_is_parked_whoever_speaks(local_world, where):
    hold(local_world)
    local_world.ok("PUT", "/presets/p", {})
    local_world.model.say(script(HELD), "Still waiting.", "Sent.", "Again.")
    put(local_world, every="10m", message="Send the mail.", **where)
    local_world.advance(601)
    local_world.send(job(local_world)["lastRun"]["agent"], "How is it going?")
    local_world.settle()
    for _ in range(2):
        local_world.advance(600)
    assert job(local_world)["lastRun"]["status"] == "waiting"
    approve(local_world)
    assert job(local_world)["lastRun"]["result"] == "Sent."
    local_world.advance(600)
    added = local_world.payloads(job(local_world)["lastRun"]["agent"], "agent/input-added")
    assert added[-1]["content"].endswith("missed since the last: 2.)")


def test_what_others_have_parked_in_its_agent_skips_no_run(local_world):
    hold(local_world)
    local_world.model.say("", script(HELD), "Two.")
    put(local_world, every="10m", message="Anything new?", agent="a")
    local_world.advance(601)
    local_world.run(HELD, agent="a")
    assert job(local_world)["lastRun"]["ok"] is True
    local_world.send("a", "Delete it.")
    local_world.settle()
    local_world.advance(600)
    assert (job(local_world)["lastRun"]["result"], len(local_world.approvals())) == ("Two.", 2)


def test_running_now_is_refused_while_a_run_is_open_even_in_a_race(world):
    hold(world)
    put(world, every="1h", code=HELD)
    with ThreadPoolExecutor(4) as pool:
        answers = list(pool.map(lambda _: world.http("POST", "/schedules/job/run"), range(4)))
    assert sorted(answer.status for answer in answers) == [202, 409, 409, 409]
    world.settle()
    error = world.error('ctx.schedules.run("job")')
    assert error["code"] == "CONFLICT" and job(world)["lastRun"]["executionId"] in error["message"]
    approve(world)
    world.ok("POST", "/schedules/job/run")


@pytest.mark.parametrize("is_starting", [False, True])
def test_a_schedule_that_is_made_again_waits_for_the_old_run(world, monkeypatch, is_starting):
    def make_again():
        for _ in range(2):
            world.ok("DELETE", "/schedules/job")
            put(world, every="1h", code=MISSED)

    def start_late(*arguments):
        monkeypatch.undo()
        make_again()
        return Triggers.run_script(*arguments)

    hold(world)
    put(world, every="1h", code=HELD)
    if is_starting:
        monkeypatch.setattr(Triggers, "run_script", start_late)
    world.advance(3_601)
    if not is_starting:
        make_again()

    world.advance(3_601)
    assert world.http("POST", "/schedules/job/run").status == 409
    approve(world)
    world.advance(3_600)
    assert job(world)["lastRun"]["result"] == 1


def test_a_run_that_could_not_start_keeps_no_other_out(local_world):
    local_world.ok("PUT", "/presets/p", {})
    put(local_world, every="1h", code="1", preset="p")
    local_world.ok("DELETE", "/presets/p")
    assert local_world.http("POST", "/schedules/job/run").status == 400
    local_world.ok("PUT", "/presets/p", {})
    local_world.ok("POST", "/schedules/job/run")


def test_a_one_off_waits_for_the_open_run_and_is_not_lost(local_world):
    hold(local_world)
    again = 'await ctx.schedules.set({ key: "job", at: Date.now() + 120_000, code: "2" });'
    put(local_world, at=iso_time(local_world.clock.now()), code=again + HELD)
    local_world.settle()
    local_world.advance(600)
    assert job(local_world)["lastRun"]["status"] == "waiting"
    approve(local_world)
    local_world.advance(61)
    assert (job(local_world)["status"], job(local_world)["lastRun"]["result"]) == ("finished", 2)


@pytest.mark.parametrize(
    "task",
    [
        {"code": "'News.'"},
        {"code": "await ctx.chat.sendMessage('First.'); return 'News.'"},
        {"message": "Any news?"},
    ],
)
def test_a_run_whose_post_slack_refuses_has_failed(local_world, slack, task):
    local_world.model.respond = lambda _: "News."
    slack.plan("chat.postMessage", refusal("not_in_channel"))
    put(local_world, every="1h", channel=CHANNEL, **task)
    local_world.advance(3_601)
    run = job(local_world)["lastRun"]
    assert (run["status"], run["ok"], run["result"]) == ("completed", False, "News.")
    assert "not_in_channel" in run["error"]["message"]
    local_world.advance(3_600)
    assert job(local_world)["lastRun"]["ok"] is True


def test_a_run_is_not_ok_until_it_has_posted_but_the_next_is_not_skipped(local_world, slack):
    slack.plan("chat.postMessage", rate_limited("900"))
    put(local_world, every="10m", channel=CHANNEL, code=MISSED)
    local_world.advance(601)
    run = job(local_world)["lastRun"]
    assert (run["status"], run["ok"]) == ("running", None)
    local_world.advance(600)
    local_world.advance(310)
    assert (job(local_world)["lastRun"]["ok"], slack.texts()) == (True, ["none", "none"])


def test_a_message_of_the_largest_size_is_still_sent_after_missed_runs(local_world):
    local_world.restart(ITX_MAX_MESSAGE_BYTES="2000")
    local_world.model.say("Read.")
    put(local_world, every="1h", agent="a", message="x" * 2_000)
    local_world.advance(3 * 3_600 + 1)
    assert (job(local_world)["lastRun"]["result"], job(local_world)["lastRun"]["missed"]) == (
        "Read.",
        2,
    )


def test_a_run_whose_models_all_failed_succeeds_with_its_later_try(local_world):
    world = local_world.restart(ITX_FALLBACK_MODELS="openai:spare")
    world.model.say(Failure(402), Failure(402), Failure(402), "The digest.")
    put(world, at=iso_time(world.clock.now()), agent="a", message="Write the digest.")
    world.settle()
    assert job(world)["lastRun"]["error"]["code"] == "RATE_LIMITED"
    world.advance(31)
    assert job(world)["lastRun"]["result"] == "The digest."


@pytest.mark.parametrize("typed_reply", ["7", Failure(401)], ids=["answered", "failed"])
def test_a_run_that_passes_a_parked_typed_turn_has_its_own_outcome(local_world, typed_reply):
    world = local_world
    world.model.say(script("await ctx.sleep(9e6); return 1"), "The digest.", typed_reply)
    world.send("a", "How many?", schema={"type": "integer"})
    world.settle()
    put(world, at=iso_time(world.clock.now()), agent="a", message="Write the digest.")
    world.settle()
    assert job(world)["lastRun"]["status"] == "waiting"
    for seconds in (11, 9_000):
        world.advance(seconds)
        last = job(world)["lastRun"]
        assert (last["ok"], last["result"]) == (True, "The digest.")
