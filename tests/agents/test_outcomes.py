"""What the model is told of its scripts, and that its user hears something in the end."""

import pytest
import yaml

from tests.support.guarding import let_past_the_guard
from tests.support.model_server import Reply, script
from tests.support.web_server import Reply as WebReply


def turn(world, *replies, text="go"):
    world.model.say(*replies)
    world.send("a", text)
    world.settle()
    return world.model.requests[-1]


def outcome_in(request):
    return yaml.safe_load(request.last.split("```yaml\n")[1].split("\n```")[0])


def test_a_loop_that_throws_tells_the_model_which_refunds_were_made(world, web):
    for order in (1, 2, 3, 4):
        web.route(f"/refund/{order}", lambda _, order=order: WebReply(200 if order < 4 else 409))
    loop = f"""for (const id of [1, 2, 3, 4, 5]) {{
        const response = await fetch("{web.url("/refund/")}" + id, {{ method: "POST" }});
        if (!response.ok) throw new Error("x".repeat(100_000));
    }}"""
    let_past_the_guard(world, "fetch", hosts=[web.host])
    request = turn(world, script(loop), "Three are refunded.")

    writes = outcome_in(request)["writes"]
    assert writes["counts"] == {"made": 3, "failed": 1}
    assert all(f"/refund/{n}" in call for n, call in zip((1, 2, 3), writes["made"], strict=True))
    assert "/refund/4" in writes["failed"][0] and "HTTP 409" in writes["failed"][0]
    assert "Do not repeat" in request.last and "answer the user now" not in request.last


def test_the_model_learns_that_it_was_stopped_and_what_had_been_done(local_world):
    turn(local_world, script("await ctx.state.set('k', 1); await ctx.sleep(3_600_000)"))
    for _ in range(2):
        local_world.ok("POST", "/agents/a/stop")
        local_world.settle()
    request = turn(local_world, "I had set k.", text="what happened?")

    assert request.text.count("stopped you here") == 1
    assert request.last.index("stopped you here") < request.last.index("what happened?")
    assert outcome_in(request)["writes"]["counts"] == {"made": 1}


def test_stopping_an_idle_agent_tells_it_nothing(local_world):
    turn(local_world, "Hello.")
    local_world.ok("POST", "/agents/a/stop")
    assert "stopped you" not in turn(local_world, "Hello again.").text


def test_the_model_learns_what_an_open_script_waits_for(local_world):
    local_world.ok("PUT", "/approval-rules", {"rules": [{"path": "state.set"}]})
    turn(local_world, script("await Promise.all([ctx.state.set('k', 1), ctx.sleep(3_600_000)])"))
    waits = turn(local_world, "Waiting.").last.split("It is waiting for")[1]

    assert 'a person\'s approval of ctx.state.set("k",1' in waits
    assert "the end of a sleep, at 20" in waits


def test_a_message_from_one_script_does_not_speak_for_another(local_world):
    turn(local_world, script("await ctx.sleep(3_600_000)"))
    turn(local_world, script("await ctx.chat.sendMessage({ message: 'Soon.' })"))
    local_world.model.say("Done.")
    local_world.advance(3_601)

    assert local_world.said("a") == ["Soon.", "Done."]


def test_reasoning_and_an_invented_result_are_recorded_but_not_remembered(local_world):
    reply = f"<think>hmm</think>Checking.\n{script('return 1')}\nResult of a script: 999"
    request = turn(local_world, reply, "One.")

    assert request.messages[1].content == f"Checking.\n{script('return 1')}"
    assert local_world.payloads("a", "agent/output-added")[0]["content"] == reply


@pytest.mark.parametrize("stop", ["reasoning_only", "tool_call"])
def test_a_reply_with_no_text_is_corrected_and_at_last_explained(local_world, stop):
    turn(local_world, Reply(stop=stop), "Here.")
    assert local_world.said("a") == ["Here."]

    local_world.model.respond = lambda _: Reply(stop=stop)
    turn(local_world)
    assert local_world.said("a")[1].startswith("I could not answer.")
    assert (len(local_world.model.requests), local_world.agent("a")["status"]) == (6, "idle")


@pytest.mark.parametrize("capabilities", [["os"], ["state"]])
def test_a_cut_result_points_only_to_what_the_agent_has(local_world, capabilities):
    local_world.ok("PUT", "/presets/all", {"prefix": "", "capabilities": capabilities})
    request = turn(local_world, script("return 'x'.repeat(100_000)"), "Long.")

    assert "cut to fit" in request.last
    assert ("ctx.os" in request.text) == (capabilities == ["os"])


def test_the_prompt_lists_the_secrets_that_the_agents_scripts_can_use(world):
    def put(key, **scope):
        secret = {"value": "hunter2-9f8e7d6c", "hosts": ["api.example.com"], **scope}
        world.ok("PUT", f"/secrets/{key}", secret)

    assert "these secrets" not in turn(world, "Ok.").system
    put("ANYONES")
    put("MINE", agents=["a"])
    put("THEIRS", agents=["b"])
    put("BOUND", capabilities=["shop"])
    system = turn(world, "Ok.").system
    assert "ANYONES: api.example.com\nMINE: api.example.com\n```" in system
    assert not any(word in system for word in ("THEIRS", "BOUND", "hunter2"))

    world.ok("DELETE", "/secrets/MINE")
    assert "MINE" not in turn(world, "Ok.").system
    world.ok("PUT", "/presets/all", {"prefix": "", "capabilities": ["state"]})
    assert "ANYONES" not in turn(world, "Ok.").system


def test_whoever_asked_an_agent_that_failed_is_told_that_its_work_may_stand(local_world):
    local_world.model.say(script("await ctx.state.set('k', 1); return 1"))
    local_world.model.respond = lambda _: Reply(stop="tool_call")
    run = local_world.run("await ctx.agents.create().ask({ message: 'go' })", agent="a")

    assert "may have taken effect" in run["error"]["message"]
    assert [each["state"] for each in run["writes"]["calls"]] == ["made", "unknown"]
