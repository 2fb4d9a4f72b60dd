import json
import logging
from concurrent.futures import ThreadPoolExecutor

import pytest

from itx.agents.agent_lease import NO_TIME
from itx.features.schedules.schedules import Schedules
from itx.platform.clock import epoch_seconds, iso_time
from itx.streams.wakes import Wake, WorkDeadline

COUNT = """async (ctx) => {
  const n = (await ctx.state.get("n")) + 1;
  await ctx.state.set("n", n);
  return n;
}"""


def put(world, key="job", **fields):
    return world.ok("PUT", f"/schedules/{key}", fields)


def listed(world, **query):
    return world.ok("GET", "/schedules", **query)["schedules"]


def only(world):
    (schedule,) = listed(world)
    return schedule


def setting(**task):
    return f"ctx.schedules.set({json.dumps(task)})"


def route_of(world, agent):
    route = world.kernel.agents.thread("default", agent).state.route
    return route and route.address


@pytest.fixture
def quiet_slack(monkeypatch):
    """These tests read what an agent says from its stream, so its deliveries are left undone."""
    monkeypatch.setattr("itx.agents.channel_jobs.ChannelJobs.deliver", lambda *_: NO_TIME)
    monkeypatch.setattr("itx.agents.status_indicator.StatusIndicator.update", lambda _: None)


def test_it_runs_at_its_interval_and_all_that_were_missed_fire_once(world):
    start = world.clock.now()
    put(world, every="10m", code=COUNT)
    world.advance(599)
    assert only(world)["lastRun"] is None
    world.advance(2)
    assert only(world)["lastRun"]["result"] == 1
    world.advance(3_000)
    assert only(world)["lastRun"]["result"] == 2
    assert epoch_seconds(only(world)["nextAt"]) == start + 4_200


def test_a_one_off_seconds_away_needs_no_tick_and_is_shown_for_a_week(local_world):
    start = local_world.clock.now()
    local_world.result('ctx.schedules.set({ key: "soon", at: Date.now() + 2000, code: "7" })')
    schedule = only(local_world)
    assert (schedule["status"], schedule["lastRun"]["result"]) == ("finished", 7)
    assert 2 <= epoch_seconds(schedule["lastRun"]["at"]) - start < 3
    local_world.advance(7 * 24 * 3600 + 1)
    assert listed(local_world) == []


def test_code_that_cannot_compile_is_refused_and_replaces_nothing(local_world):
    local_world.result(setting(key="job", every="1h", code="1"))
    error = local_world.error(setting(key="job", every="1h", code="const a = 1;\nreturn a +;"))
    assert error["code"] == "BAD_REQUEST"
    assert "SyntaxError" in error["message"] and "line 2" in error["message"]
    assert only(local_world)["code"] == "1"


def test_setting_the_same_times_again_keeps_the_next_run(local_world):
    first = put(local_world, every="1h", code="1")
    local_world.advance(100)
    assert put(local_world, every="60m", code="2")["nextAt"] == first["nextAt"]
    assert put(local_world, every="2h", code="2")["nextAt"] > first["nextAt"]
    local_world.advance(3_600)
    assert only(local_world)["lastRun"] is None


def test_a_finished_one_off_that_is_set_again_does_not_run_again(local_world):
    now = local_world.clock.now()
    for at in (iso_time(now), now * 1000):
        put(local_world, at=at, code=COUNT, managed=True)
        local_world.settle()
        local_world.advance(8 * 24 * 3600)
    assert only(local_world)["lastRun"]["result"] == 1


@pytest.mark.parametrize("what", [{"code": "1"}, {"message": "Hello"}])
def test_a_crash_between_starting_and_moving_on_runs_it_once(world, monkeypatch, what):
    world.model.say("Hi.")
    context = put(world, every="1h", agent="a", **what)["context"]
    world.clock.advance(3_601)
    wake = Wake(kind="schedule", project="default", target=f"{context}#job")
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(Schedules, "update", lambda *_: 1 / 0)
        world.workers["schedule"](wake, WorkDeadline())
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(lambda _: world.workers["schedule"](wake, WorkDeadline()), range(3)))
    world.advance(1)
    started = [e for e in world.events("a") if e["payload"].get("actor") == "schedule:job"]
    assert len(started) == 1
    assert only(world)["lastRun"]["ok"] is True


def test_a_message_wakes_its_agent_and_the_answer_is_its_outcome(local_world):
    local_world.model.say("Time to stand up.")
    local_world.result(setting(key="nag", every="1h", message="Remind me"), agent="a")
    local_world.advance(3_601)
    assert local_world.payloads("a", "agent/input-added")[-1]["origin"] == "schedule"
    assert only(local_world)["lastRun"]["result"] == "Time to stand up."


def test_a_message_that_cannot_be_answered_shows_as_failed(local_world):
    local_world.restart(ITX_MODEL="")
    put(local_world, every="1h", agent="a", message="Hello")
    local_world.advance(3_601)
    assert only(local_world)["lastRun"]["ok"] is False


def test_running_now_leaves_the_next_run_and_honours_its_idempotency_key(local_world):
    first = put(local_world, every="1h", code=COUNT)
    for _ in range(2):
        local_world.ok("POST", "/schedules/job/run", headers={"idempotency-key": "k"})
        local_world.settle()
    assert only(local_world)["lastRun"]["result"] == 1
    local_world.result('ctx.schedules.run({ key: "job" })')
    assert only(local_world)["lastRun"]["result"] == 2
    assert only(local_world)["nextAt"] == first["nextAt"]


def test_each_context_sees_and_cancels_only_its_own(local_world):
    put(local_world, every="1h", code="1")
    local_world.result(setting(key="job", every="1h", code="2"), agent="a")
    assert [s["code"] for s in local_world.result("ctx.schedules.list()", agent="a")] == ["2"]
    assert [s["code"] for s in listed(local_world, agent="a")] == ["2"]
    assert len(listed(local_world)) == 2
    local_world.result('ctx.schedules.cancel("job")', agent="a")
    assert only(local_world)["code"] == "1"
    assert local_world.http("DELETE", "/schedules/job", agent="a").error == (404, "NOT_FOUND")
    local_world.ok("DELETE", "/schedules/job")
    assert listed(local_world) == []


def test_it_rests_while_its_thread_is_archived_and_goes_with_it(local_world):
    put(local_world, every="1h", agent="a", code=COUNT)
    local_world.ok("POST", "/agents/a/archive")
    local_world.advance(3 * 3_600)
    assert (only(local_world)["status"], only(local_world)["lastRun"]) == ("resting", None)
    assert local_world.http("POST", "/schedules/job/run", agent="a").error == (409, "CONFLICT")
    local_world.ok("POST", "/agents/a/unarchive")
    local_world.settle()
    assert (only(local_world)["status"], only(local_world)["lastRun"]["result"]) == ("scheduled", 1)
    local_world.ok("DELETE", "/agents/a")
    local_world.settle()
    assert listed(local_world) == []


def test_a_scheduled_run_cannot_set_off_another_at_once(local_world):
    chain = """async (ctx) => {
      await ctx.schedules.set({ key: "next", at: Date.now(), code: "1" });
      await ctx.schedules.run({ key: "next" });
    }"""
    put(local_world, "first", at=iso_time(local_world.clock.now()), code=chain)
    local_world.settle()
    first, following = listed(local_world)
    assert first["lastRun"]["error"]["code"] == "FORBIDDEN"
    assert epoch_seconds(following["nextAt"]) - epoch_seconds(first["lastRun"]["at"]) >= 59.99


def test_runs_that_a_script_sets_off_at_once_share_one_allowance(local_world):
    local_world.result(
        """async (ctx) => {
          for (const key of "ab") await ctx.schedules.set({ key, at: Date.now(), code: "1" });
        }"""
    )
    ids = [each["lastRun"]["executionId"] for each in listed(local_world)]
    first, second = local_world.kernel.executions.get_many("default", ids)
    assert first.value.cause == second.value.cause


def test_the_limit_holds_against_racing_writers(world):
    world.restart(ITX_MAX_SCHEDULES="3")
    body = {"every": "1h", "code": "1"}
    with ThreadPoolExecutor(6) as pool:
        answers = list(pool.map(lambda n: world.http("PUT", f"/schedules/{n}", body), range(6)))
    assert sorted(answer.status for answer in answers) == [200] * 3 + [429] * 3
    kept = listed(world)[0]["key"]
    put(world, kept, every="2h", code="2")
    world.ok("DELETE", f"/schedules/{kept}")
    put(world, "another", **body)


def test_a_run_that_waits_for_room_says_why_until_it_starts(world):
    world.restart(ITX_MAX_AGENT_EXECUTIONS="1")
    parked = world.run("ctx.sleep(864e5)", agent="a")["executionId"]
    put(world, every="1h", agent="a", code="1")
    world.advance(3_601)
    assert "ITX_MAX_AGENT_EXECUTIONS" in only(world)["heldUpBy"]
    world.ok("POST", f"/executions/{parked}/cancel")
    world.advance(400)
    assert (only(world)["heldUpBy"], only(world)["lastRun"]["ok"]) == (None, True)


def test_a_finished_one_off_gives_up_its_place(local_world):
    local_world.restart(ITX_MAX_SCHEDULES="1")
    put(local_world, at=iso_time(local_world.clock.now()), code="1")
    local_world.settle()
    put(local_world, "new", every="1h", code="1")
    assert only(local_world)["key"] == "new"


def test_a_large_message_outlives_each_rewrite_of_its_schedule(local_world):
    for every in ("1h", "1h", "2h"):
        put(local_world, every=every, agent="a", message="x" * 400_000)
    assert len(only(local_world)["message"]) == 400_000


def test_scripts_cannot_touch_what_is_for_operators(local_world):
    put(local_world, every="1h", code="1", managed=True)
    attempts = [
        setting(key="job", every="2h", code="2"),
        'ctx.schedules.cancel({ key: "job" })',
        'ctx.schedules.run({ key: "job" })',
        setting(key="x", every="1h", code="1", channel="C1"),
        setting(key="x", every="1h", code="1", preset="p"),
        setting(key="x", every="1h", code="1", managed=True),
    ]
    calls = ", ".join(f"{each}.catch((e) => e.code)" for each in attempts)
    assert local_world.result(f"Promise.all([{calls}])") == ["FORBIDDEN"] * 3 + ["BAD_REQUEST"] * 3
    assert only(local_world)["code"] == "1"


@pytest.mark.parametrize(
    ("fields", "saying"),
    [
        ({"message": "Hi"}, "needs an agent"),
        ({"message": "Hi", "code": "1"}, "exactly one"),
        ({"code": " "}, "empty"),
        ({"code": "1", "preset": "nope"}, "no preset nope"),
        ({"code": "1", "channel": "#general"}, "channel"),
        ({"code": "1", "channel": "C1", "agent": "slack.t1.c2.1.2"}, "Slack thread"),
    ],
)
def test_a_bad_schedule_is_refused(local_world, fields, saying):
    answer = local_world.http("PUT", "/schedules/job", {"every": "1h", **fields})
    assert answer.status == 400
    assert saying in answer.json["error"]["message"]


def test_a_failure_is_said_in_its_thread_or_else_logged(local_world, caplog):
    failing = {"every": "1h", "code": "throw new Error('no digest')"}
    put(local_world, "own", agent="a", **failing)
    put(local_world, "homeless", **failing)
    local_world.advance(3_601)
    (said,) = local_world.said("a")
    assert "schedule:own" in said and "no digest" in said
    assert [s["lastRun"]["error"]["message"] for s in listed(local_world)] == ["no digest"] * 2
    errors = [each.getMessage() for each in caplog.records if each.levelno == logging.ERROR]
    assert any("schedule:homeless" in each for each in errors)


def test_a_script_keeps_its_state_as_its_destination_changes(local_world, quiet_slack):
    local_world.ok("PUT", "/presets/p", {})
    destinations = [{"channel": "C1"}, {"channel": "C2", "preset": "p"}, {"preset": "p"}]
    seen = []
    for destination in destinations:
        put(local_world, every="1h", code=COUNT, **destination)
        local_world.advance(3_601)
        run = only(local_world)["lastRun"]
        preset = local_world.kernel.agents.thread("default", run["agent"]).state.created.preset
        seen.append((run["result"], route_of(local_world, run["agent"]), preset))
    assert seen == [(1, {"channel": "C1"}, None), (2, {"channel": "C2"}, "p"), (3, None, "p")]
    assert len(local_world.said(run["agent"])) == 2


def test_a_message_with_a_destination_gets_a_new_agent_each_time(local_world, quiet_slack):
    local_world.model.say("One.", "Two.")
    local_world.ok("PUT", "/presets/p", {"instructions": "Be brief."})
    put(local_world, every="1h", message="Digest, please", preset="p", channel="C1")
    for _ in range(2):
        local_world.advance(3_601)
    names = [agent["name"] for agent in local_world.ok("GET", "/agents")["agents"]]
    assert sorted(local_world.said(name) for name in names) == [["One."], ["Two."]]
    assert route_of(local_world, names[0]) == {"channel": "C1"}
    settings = local_world.ok("GET", f"/agents/{names[0]}/settings")
    assert settings["effective"]["instructions"] == "Be brief."


def test_a_run_whose_preset_is_gone_fails_aloud_and_the_schedule_goes_on(local_world, quiet_slack):
    local_world.ok("PUT", "/presets/p", {})
    put(local_world, every="1h", code="1", preset="p", channel="C1")
    local_world.ok("DELETE", "/presets/p")
    local_world.advance(3_601)
    schedule = only(local_world)
    assert (schedule["status"], schedule["lastRun"]["ok"]) == ("scheduled", False)
    (agent,) = local_world.ok("GET", "/agents")["agents"]
    assert "no preset p" in local_world.said(agent["name"])[0]


@pytest.mark.parametrize("verb", ["PUT", "PATCH"])
def test_the_api_refuses_code_with_a_syntax_error_and_keeps_what_was_there(local_world, verb):
    local_world.ok("PUT", "/schedules/k", {"every": "1h", "code": "(ctx: unknown) => 1"})
    answer = local_world.http(verb, "/schedules/k", {"every": "1h", "code": "() => {\n  (;\n}"})

    assert (answer.error, answer.json["error"]["details"]) == ((400, "BAD_REQUEST"), {"line": 2})
    assert local_world.ok("GET", "/schedules")["schedules"][0]["code"] == "(ctx: unknown) => 1"
