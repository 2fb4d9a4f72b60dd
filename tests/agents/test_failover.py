"""Fallback models, the models' options, and trying unattended input again."""

import json

import pytest

from itx.agents.agents import Opening
from itx.agents.events import InputAdded
from itx.streams.wakes import Wake, WorkDeadline
from tests.support.model_server import API_KEY, Failure, ModelServer, script

DOWN = Failure(503, "Overloaded")


def models_asked(world):
    return [request.body["model"] for request in world.model.requests]


def alert(world, origin="webhook"):
    added = InputAdded(content="Disk full", origin=origin)
    world.kernel.agents.send("default", "a", added, Opening.of("webhook"))
    world.settle()


def test_a_fallback_has_its_own_key_price_and_window_and_keeps_the_turn(world):
    with ModelServer() as other:
        own = {"baseUrl": other.url, "apiKey": "own-key", "contextTokens": 8_000}
        world.restart(
            ITX_MODEL_ENDPOINTS=json.dumps({"openai:spare": own}),
            ITX_MODEL_PRICES='{"openai:spare": {"input": 1, "output": 10}}',
        )
        world.ok("PUT", "/presets/all", {"prefix": "", "fallbackModels": ["openai:spare"]})
        world.model.say(*[DOWN] * 4, "Back.")
        other.say(script("return 1"), "From the spare.")
        world.send("a", "x" * 30_000)
        other.respond = lambda _: "From the spare."
        world.settle()
        assert world.said("a") == ["From the spare."]
        assert world.agent("a")["usage"]["costMicros"] == 300 * len(other.requests)
        world.send("a", "Again")
        world.settle()

    assert (world.said("a")[1:], len(world.model.requests)) == (["Back."], 5)
    assert "x" * 30_000 in world.model.requests[0].last
    assert "x" * 20_000 not in other.requests[0].last
    assert other.requests[0].headers["authorization"] == "Bearer own-key"
    assert API_KEY not in str(other.requests[0].headers)


def test_a_person_is_told_once_all_have_failed_and_nothing_is_tried_later(local_world):
    world = local_world.restart(ITX_FALLBACK_MODELS="openai:b, openai:c")
    world.model.say(Failure(429, headers={"Retry-After": "60"}), Failure(404), Failure(401))
    world.send("a", "Hi")
    world.settle()
    world.advance(86_400)
    assert models_asked(world) == ["scripted", "b", "c"]
    [notice] = world.said("a")
    assert "openai:c failed" in notice and "openai:scripted, openai:b failed too" in notice


def limited(seconds):
    return Failure(429, headers={"Retry-After": str(seconds)})


def wake(world):
    """Unlike `settle`, this does not move the clock on to a delayed wake-up."""
    world.workers["agent"](Wake(kind="agent", project="default", target="a"), WorkDeadline())


def test_a_rate_limit_holds_no_worker_and_draws_on_the_allowance_once(world):
    world.restart(ITX_MAX_REQUESTS_PER_INPUT="1")
    world.model.say(limited(60), limited(60), "Here.")
    began = world.clock.now()
    world.send("a", "Hi")
    wake(world)
    assert world.clock.now() < began + 3
    assert (len(world.model.requests), world.agent("a")["status"]) == (1, "working")

    for _ in range(2):
        world.restart().advance(61)
    assert (world.said("a"), len(world.model.requests)) == (["Here."], 3)
    assert world.model.requests[-1].text.count("Hi") == world.model.requests[0].text.count("Hi")


def test_a_message_during_the_wait_joins_the_next_try_and_does_not_hasten_it(local_world):
    world = local_world
    world.model.say(limited(60), "Both.")
    for text in ("First", "Second"):
        world.send("a", text)
        wake(world)
    assert len(world.model.requests) == 1
    world.advance(61)
    assert world.said("a") == ["Both."]
    assert all(text in world.model.requests[1].last for text in ("First", "Second"))


@pytest.mark.parametrize(("seconds", "attempts"), [(10, 5), (120, 3)])
def test_the_attempts_and_the_time_are_bounded_across_waits(local_world, seconds, attempts):
    local_world.model.respond = lambda _: limited(seconds)
    local_world.send("a", "Hi")
    for _ in range(7):
        local_world.advance(seconds + 1)
    [notice] = local_world.said("a")
    assert "I could not answer" in notice and len(local_world.model.requests) == attempts


def test_a_stop_ends_the_wait_and_the_next_message_does_not_inherit_it(local_world):
    world = local_world
    world.model.say(limited(60), "Fresh.")
    world.send("a", "Hi")
    wake(world)
    world.ok("POST", "/agents/a/stop")
    world.send("a", "Again")
    wake(world)
    assert world.said("a") == ["Fresh."]


@pytest.mark.parametrize("schema", [None, {"type": "integer"}], ids=["plain", "typed"])
def test_an_interrupt_ends_the_wait_as_it_would_end_the_request(world, schema):
    world.model.say(limited(60), "Fresh.")
    world.send("a", "Hi", schema=schema)
    wake(world)
    world.send("a", "No, this", policy="interrupt-current-request")
    wake(world)
    ends = world.payloads("a", "agent/llm-request-cancelled")
    assert [each["reason"] for each in ends] == ["put-off", "interrupted"]
    failed = ["I could not answer. The turn was interrupted."] if schema else []
    assert world.said("a") == [*failed, "Fresh."]


def test_a_model_that_is_chosen_during_the_wait_has_attempts_of_its_own(local_world):
    world = local_world.restart(ITX_MODELS="openai:other")
    world.model.say(limited(60), *[DOWN] * 3, "Here.")
    world.send("a", "Hi")
    wake(world)
    world.ok("PUT", "/agents/a/settings", {"model": "openai:other"})
    world.advance(61)
    assert world.said("a") == ["Here."]


@pytest.mark.parametrize("origin", ["webhook", "schedule"])
def test_unattended_input_is_tried_again_after_a_restart(world, origin):
    world.model.say(*[DOWN] * 8, "Handled.")
    alert(world, origin)
    world.advance(20)
    assert (len(world.model.requests), world.agent("a")["status"]) == (4, "idle")
    world.restart().advance(11)
    assert len(world.model.requests) == 8
    world.restart().advance(61)
    world.advance(86_400)

    notice, answer = world.said("a")
    assert "I will try again" in notice and answer == "Handled."
    assert world.model.requests[-1].text.count("Disk full") == 1


def test_a_typed_message_does_not_swallow_an_alert_that_awaits_its_try(local_world):
    local_world.model.say(*[DOWN] * 4, "Handled.", "7")
    alert(local_world)
    local_world.send("a", "How many?", schema={"type": "integer"})
    local_world.settle()

    assert local_world.said("a")[1:] == ["Handled.", "7"]
    assert "How many?" not in local_world.model.requests[-2].text


def test_the_later_tries_are_bounded(local_world):
    local_world.model.respond = lambda _: Failure(402)
    alert(local_world)
    for _ in range(15):
        local_world.advance(3_601)
    assert len(local_world.model.requests) == 13
    assert ["try again by myself" in text for text in local_world.said("a")] == [True, False]


@pytest.mark.parametrize(
    ("failure", "action"), [(Failure(402), "stop"), (Failure(402), "archive"), (Failure(404), None)]
)
def test_no_later_try_follows_a_stop_an_archive_or_a_wrong_name(local_world, failure, action):
    local_world.model.say(failure)
    alert(local_world)
    if action:
        local_world.ok("POST", f"/agents/a/{action}")
    local_world.advance(3_601)
    assert len(local_world.model.requests) == 1


def test_options_come_from_the_call_the_agent_its_preset_and_the_installation(local_world):
    world = local_world.restart(ITX_MODEL_REASONING_EFFORT="low", ITX_MODEL_TEMPERATURE="0.7")
    world.ok("PUT", "/presets/p", {"prefix": "a", "reasoningEffort": "high", "temperature": 1})
    world.ok("PUT", "/agents/a/settings", {"temperature": 0})
    world.model.respond = lambda _: "Ok."
    for name in ("b", "a"):
        world.send(name, "Hi")
        world.settle()
    world.result("ctx.ai.run(null, { prompt: 'Hi', reasoningEffort: 'none' })", agent="a")
    world.result("ctx.ai.run(null, { prompt: 'Hi', temperature: 0.1 })")
    sent = [(it.body["reasoning_effort"], it.body["temperature"]) for it in world.model.requests]
    assert sent == [("low", 0.7), ("high", 0), ("none", 0), ("low", 0.1)]
    for bad in ({"temperature": 3}, {"reasoningEffort": "lots"}, {"fallbackModels": ["gpt"]}):
        assert world.http("PUT", "/presets/p", bad).error == (400, "BAD_REQUEST")


def test_a_script_falls_back_unless_it_names_its_model(local_world):
    world = local_world.restart(ITX_FALLBACK_MODELS="openai:b")
    world.model.respond = lambda it: Failure(402) if it.body["model"] == "scripted" else "Ok."
    assert world.result("ctx.ai.run(null, 'Hi').model") == "openai:b"
    assert world.error("ctx.ai.run('scripted', 'Hi')")["code"] == "RATE_LIMITED"
    named = "ctx.ai.run('scripted', {{ prompt: 'Hi', fallbackModels: ['{}'] }}).model"
    assert world.result(named.format("b")) == "openai:b"
    assert world.error(named.format("unlisted"))["code"] == "NOT_FOUND"


def test_a_bedrock_fallback_with_its_own_server_is_not_given_the_shared_key(
    local_world, monkeypatch
):
    monkeypatch.setenv("AWS_BEARER_TOKEN_BEDROCK", "shared-key")
    with ModelServer() as other:
        world = local_world.restart(
            AWS_ACCESS_KEY_ID="id",
            AWS_SECRET_ACCESS_KEY="secret",
            ITX_FALLBACK_MODELS="bedrock:spare",
            ITX_MODEL_ENDPOINTS=json.dumps({"bedrock:spare": {"baseUrl": other.url}}),
        )
        world.model.say(Failure(401))
        other.say("From the spare.")
        world.send("a", "Hi")
        world.settle()
    assert world.said("a") == ["From the spare."]
    signature = other.requests[0].headers["authorization"]
    assert signature.startswith("AWS4-HMAC-SHA256") and "/bedrock/aws4_request" in signature
