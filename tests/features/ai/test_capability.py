import json

import pytest

from itx.agents.json_schema import Schema
from itx.agents.reply_schema import Mismatch
from itx.features.ai import capability
from tests.support.model_server import Failure, Gate, Reply
from tests.support.refusals import refused

COUNT = {"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"]}
ASK_FOR_COUNT = f"ctx.ai.run(null, {{ prompt: 'Count.', schema: {json.dumps(COUNT)} }})"
ASK = "ctx.ai.run(null, { prompt: 'Hello' })"


def test_an_answer_is_counted_in_the_agents_usage_and_the_projects_budget(world):
    world.model.say(Reply("<think>Hm.</think>\nHi.", input_tokens=7, output_tokens=3))

    answer = world.result(ASK, agent="a")

    assert (answer["text"], answer["usage"]["inputTokens"]) == ("Hi.", 7)
    assert "data" not in answer
    assert world.agent("a")["usage"]["outputTokens"] == 3
    assert [used["source"] for used in world.payloads("a", "agent/usage-recorded")] == ["ai"]
    assert world.ok("GET", "/budget")["usedToday"] == 10


def test_a_rate_limit_parks_the_script_and_no_request_is_paid_for_twice(world):
    world.restart(ITX_MAX_REQUESTS_PER_INPUT="2")
    limited = Failure(429, headers={"Retry-After": "30"})
    world.model.say("Not JSON.", limited, limited, '{"n": 1}')
    execution_id, began = world.start(ASK_FOR_COUNT), world.clock.now()

    world.step(world.backend.executions)
    assert (world.execution(execution_id)["status"], world.clock.now()) == ("waiting", began)

    for _ in range(2):
        world.advance(31)
    answer = world.execution(execution_id)["result"]
    assert (answer["data"], answer["usage"]["inputTokens"]) == ({"n": 1}, 200)
    assert len(world.model.requests) == 4 and "Not JSON." in world.model.requests[-1].text


def test_a_rate_limit_that_does_not_end_rejects_the_call(local_world):
    local_world.model.respond = lambda _: Failure(429, headers={"Retry-After": "50"})
    execution_id = local_world.start(ASK)
    for _ in range(4):
        local_world.advance(51)
    assert local_world.execution(execution_id)["error"]["code"] == "RATE_LIMITED"
    assert len(local_world.model.requests) == 3


def test_the_projects_context_can_send_a_conversation(local_world):
    local_world.model.say("Deux.")
    messages = [
        {"role": "system", "content": "In French."},
        {"role": "user", "content": "One"},
        {"role": "assistant", "content": "Un."},
        {"role": "user", "content": "Two"},
    ]

    answer = local_world.result(
        "(ctx, vars) => ctx.ai.run(null, vars)", vars={"messages": messages}
    )

    (request,) = local_world.model.requests
    assert (answer["text"], request.system, len(request.messages)) == ("Deux.", "In French.", 3)
    assert local_world.ok("GET", "/budget")["usedToday"] == 120


def test_json_that_does_not_fit_is_sent_back_for_correction(local_world):
    local_world.model.say('{"n": "three"}', 'Here:\n```json\n{"n": 3}\n```')

    answer = local_world.result(ASK_FOR_COUNT, agent="a")

    assert (answer["data"], answer["usage"]["outputTokens"]) == ({"n": 3}, 40)
    assert "At $.n: 'three' is not of type 'integer'" in local_world.model.requests[1].last
    assert local_world.agent("a")["usage"]["requests"] == 2


def test_corrections_end_after_three_attempts(local_world):
    local_world.model.respond = lambda request: "No."

    error = local_world.error(ASK_FOR_COUNT)

    assert (error["code"], error["details"]["text"]) == ("UPSTREAM", "No.")
    assert len(local_world.model.requests) == 3


@pytest.mark.parametrize(
    ("ask", "reply", "saying"),
    [
        (ASK, Reply("The total is 12", "length"), "cut off"),
        (ASK_FOR_COUNT, Reply('{"n": 1}', "length"), "cut off"),
        (ASK, Reply("I cannot help.", "refused"), "declined"),
        (ASK, Reply("", "reasoning_only"), "reasoned"),
        (ASK, Reply("", "tool_call"), "tool"),
        (ASK, Reply(" "), "empty"),
    ],
)
def test_a_reply_that_is_not_whole_is_an_error_and_is_paid_for(local_world, ask, reply, saying):
    local_world.model.say(reply)

    error = local_world.error(ask)

    assert error["code"] == "UPSTREAM" and saying in error["message"]
    assert error["details"]["text"].strip() == reply.text.strip()
    assert local_world.ok("GET", "/budget")["usedToday"] == 120


def test_only_the_listed_models_and_the_agents_own_are_offered(local_world):
    world = local_world.restart(ITX_MODELS="openai:small")
    world.ok("PUT", "/agents/a/settings", {"model": "openai:own"})
    world.model.say("Hi.")

    offered = world.result("ctx.ai.models()", agent="a")

    assert offered == ["openai:own", "openai:scripted", "openai:small"]
    assert world.result(ASK, agent="a")["model"] == "openai:own"
    assert world.error("ctx.ai.run('openai:own', { prompt: 'x' })")["code"] == "NOT_FOUND"
    assert [request.body["model"] for request in world.model.requests] == ["own"]


def test_parallel_calls_cannot_overdraw_the_allowance(local_world):
    world = local_world.restart(ITX_MAX_REQUESTS_PER_INPUT="3")
    world.model.respond = lambda request: "Hi."

    codes = world.result(
        f"Promise.all([1, 2, 3, 4, 5].map(() => {ASK}.then(() => 'ok', (e) => e.code)))", agent="a"
    )

    assert sorted(codes) == ["LIMIT_EXCEEDED"] * 2 + ["ok"] * 3


def test_a_call_ends_at_its_time_limit(local_world, monkeypatch):
    monkeypatch.setattr(capability, "CALL_SECONDS", 0.2)
    local_world.model.say(Gate())

    assert local_world.error(ASK)["code"] == "TIMEOUT"


def test_cancelling_the_script_hangs_up_on_the_model(local_world):
    gate = Gate()
    local_world.model.say(gate)
    with local_world.working(1):
        execution_id = local_world.start(ASK)
        gate.wait_until_reached()
        local_world.ok("POST", f"/executions/{execution_id}/cancel")
        assert gate.abandoned.wait(60)


@pytest.mark.parametrize(
    "reply",
    ['{"n": 1}', '<think>{"n": 2}</think>{"n": 1}', 'It is {"n": 1}.', '\ufeff{"n": 1}\r\n'],
)
def test_json_is_found_however_it_is_wrapped(reply):
    assert Schema(COUNT).read(reply) == {"n": 1}


def test_a_pattern_that_backtracks_badly_still_gives_its_verdict():
    schema = Schema({"type": "string", "pattern": "^(a+)+$"})

    assert schema.read('"aaa"') == "aaa"
    assert isinstance(schema.read(json.dumps("a" * 200 + "b")), Mismatch)


@pytest.mark.parametrize(
    ("schema", "saying"),
    [
        ({"type": "words"}, "$.type"),
        ({"$ref": "other.json"}, "within the schema"),
        ({"$ref": "#/$defs/missing"}, "points at nothing"),
        ({"$ref": "#"}, "circle"),
        ({"pattern": "(?=a)"}, "look-around"),
    ],
)
def test_an_unusable_schema_is_refused_with_the_reason(schema, saying):
    with refused("BAD_REQUEST", saying):
        Schema(schema).read("1")
