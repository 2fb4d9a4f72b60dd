"""Refusing with a reason, needing two people, withdrawing, stopping and pausing."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.model_server import script
from tests.support.web_server import Reply
from tests.support.world import eventually

CALL = "await ctx.state.delete('plan')"


def hold(world, path="state.delete", **rule):
    world.ok("PUT", "/approval-rules", {"rules": [{"path": path, **rule}]})


def decide(world, approval, decision="approve", token=None, **fields):
    path, options = f"/approvals/{approval['approvalId']}", {"token": token} if token else {}
    return world.http("POST", path, {"decision": decision, **fields}, **options)


def asked_by_model(world, agent="a"):
    world.model.say(f"The plan is stale.\n{script(CALL)}")
    world.send(agent, "Tidy up.")
    world.settle()
    return world.approvals()[-1]


def test_a_denials_reason_reaches_the_script(local_world):
    hold(local_world)
    run = local_world.run(CALL)
    (approval,) = local_world.approvals()
    assert decide(local_world, approval, "deny", reason="x" * 1001).error == (400, "BAD_REQUEST")
    decide(local_world, approval, "deny", reason="Not on a Friday.")
    local_world.settle()
    error = local_world.execution(run["executionId"])["error"]
    assert error["details"]["reason"] == "Not on a Friday." and "Friday" in error["message"]


def test_a_waiting_execution_names_its_approval_and_links_to_it(local_world):
    local_world.restart(ITX_PUBLIC_URL="https://itx.example.com")
    hold(local_world)
    (awaited,) = local_world.run(CALL)["approvals"]
    id = local_world.approvals()[0]["approvalId"]
    assert awaited["approvalId"] == id
    assert awaited["url"] == f"https://itx.example.com/#/default/approvals/{id}"


def test_an_approval_says_who_asked_and_what_the_model_claims(local_world):
    hold(local_world)
    approval = asked_by_model(local_world)
    assert (approval["askedBy"], approval["claim"]) == (["admin"], "The plan is stale.")


def test_one_person_approving_many_times_at_once_is_not_two(world):
    hold(world, quorum=2)
    run = world.run(CALL)
    (approval,) = world.approvals()
    with ThreadPoolExecutor(3) as pool:
        answers = list(pool.map(lambda _: decide(world, approval).json["status"], range(3)))
    world.settle()
    assert answers == ["pending"] * 3 and world.approvals()[0]["approvedBy"] == ["admin"]
    other = world.ok("POST", "/tokens", {})["token"]
    assert decide(world, approval, token=other).json["status"] == "approved"
    world.settle()
    assert world.execution(run["executionId"])["ok"]


def test_one_denial_ends_what_another_has_approved(local_world):
    hold(local_world, quorum=2)
    local_world.run(CALL)
    (approval,) = local_world.approvals()
    decide(local_world, approval)
    assert decide(local_world, approval, "deny").json["status"] == "denied"


@pytest.mark.parametrize("named", [True, False])
def test_an_agent_withdraws_its_request_under_any_preset_and_rule(local_world, named):
    world = local_world
    world.ok("PUT", "/presets/narrow", {"prefix": "a", "capabilities": ["state"]})
    hold(world, "*")
    id = asked_by_model(world)["approvalId"]
    world.model.say(script(f"return ctx.withdrawApproval({repr(id) if named else ''})"))
    world.model.respond = lambda _: "I will not."
    world.send("a", "Don't.")
    world.settle()
    approval = world.ok("GET", f"/approvals/{id}")
    assert (approval["status"], approval["decidedBy"]) == ("withdrawn", "agent:a")
    assert world.approvals() == [] and "I will not." in world.said("a")


def test_an_agent_withdraws_nobody_elses_request(local_world):
    hold(local_world)
    asked_by_model(local_world, "b")
    local_world.run(CALL, agent="a")
    for approval in local_world.approvals():
        error = local_world.error(f"ctx.withdrawApproval('{approval['approvalId']}')", agent="a")
        assert error["code"] == "NOT_FOUND"
    assert local_world.result("ctx.withdrawApproval()", agent="a") == {"withdrawn": []}
    assert len(local_world.approvals()) == 2


def test_stopping_an_approval_ends_the_turn(local_world):
    hold(local_world)
    id = asked_by_model(local_world)["approvalId"]
    stopped = local_world.ok("POST", f"/approvals/{id}/stop")
    local_world.settle()
    assert (stopped["status"], stopped["decidedBy"]) == ("withdrawn", "admin")
    assert len(local_world.events("a", "agent/llm-request-started")) == 1


def test_a_pause_holds_everything_across_a_restart_and_loses_nothing(world):
    hold(world)
    approved = world.run(CALL)["executionId"]
    world.ok("PUT", "/schedules/once", {"every": "10m", "code": "ctx.state.set('ran', 1)"})
    assert world.ok("POST", "/pause", {"reason": "An incident."})["by"] == "admin"
    decide(world, world.approvals()[0])
    world.model.say("Hello.")
    world.send("a", "Hi.")
    queued = world.start("6 * 7")
    world.settle()
    world.restart()
    world.advance(3600)
    world.advance(3600)
    assert world.events("a", "agent/llm-request-started") == []
    assert [each["ok"] for each in world.ok("GET", "/executions")["executions"]] == [None] * 3
    assert world.execution(queued)["paused"]

    world.ok("POST", "/resume")
    world.settle()
    assert world.said("a") == ["Hello."] and world.execution(approved)["ok"]
    assert (world.execution(queued)["result"], world.result("ctx.state.get('ran')")) == (42, 1)


def test_a_pause_parks_a_running_script_between_its_calls(local_world, web):
    world, done = local_world, []
    web.route("/step", lambda _: Reply(body="done" if done else "more"))
    run = world.start(f"while (await (await fetch('{web.url('/step')}')).text() == 'more');")
    with world.working():
        eventually(lambda: web.requests)
        world.ok("POST", "/pause")
        eventually(lambda: world.execution(run)["status"] == "queued")
    made = len(web.requests)
    world.advance(600)
    assert len(web.requests) == made
    done.append(True)
    world.ok("POST", "/resume")
    world.settle()
    assert world.execution(run)["ok"] and len(web.requests) == made + 1


def test_a_running_script_ends_when_its_person_is_deleted(local_world, web):
    world = local_world
    web.route("/step", Reply(body="more"))
    world.ok("PUT", "/people/ada", {"name": "Ada", "role": "admin"})
    token = world.ok("POST", "/tokens", {"person": "ada"})["token"]
    code = f"async (ctx) => {{ for (;;) await fetch('{web.url('/step')}') }}"
    run = world.http("POST", "/executions", {"code": code}, token=token).json["executionId"]
    with world.working():
        eventually(lambda: web.requests)
        world.ok("DELETE", "/people/ada")
        eventually(lambda: world.execution(run)["status"] == "completed")
    assert "ada, who has been deleted" in world.execution(run)["error"]["message"]


def test_no_script_and_no_agents_token_can_pause_or_resume(local_world):
    token = local_world.ok("POST", "/tokens", {"agent": "a"})["token"]
    for name, route in (("start", "/pause"), ("end", "/resume")):
        assert local_world.error(f"ctx.os.pause.{name}()")["code"] == "FORBIDDEN"
        assert local_world.http("POST", route, token=token).status == 403


def test_the_doctor_and_explain_say_that_the_project_is_paused(local_world):
    local_world.ok("POST", "/pause")
    checks = {each["name"]: each for each in local_world.ok("GET", "/doctor")["checks"]}
    code = 'await ctx.state.get("a"); await ctx.state.get("b")'
    asked = local_world.ok("POST", "/explanations", {"agent": "a", "call": code})
    local_world.settle()
    answer = local_world.ok("GET", f"/explanations/{asked['explanationId']}")

    assert all("is paused" in checks[part]["detail"] for part in ("sandbox", "model"))
    assert (answer["paused"], answer["partial"], len(answer["calls"])) == (True, True, 1)


def test_a_pause_during_the_debounce_holds_the_request(local_world, monkeypatch):
    world, sleep = local_world, local_world.clock.sleep

    def pause_and_sleep(seconds):
        world.ok("POST", "/pause")
        sleep(seconds)

    world.ok("PUT", "/presets/all", {"prefix": "", "debounceMs": 500})
    world.run("1", agent="a")
    world.send("a", "One")
    world.send("a", "Two")
    monkeypatch.setattr(world.clock, "sleep", pause_and_sleep)
    world.step(world.backend.turns)
    assert world.ok("GET", "/pause")["paused"] and world.model.requests == []
