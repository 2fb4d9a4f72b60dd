"""A message with a schema gets data that fits it, or a clear failure."""

import pytest

from tests.support.model_server import Failure, Gate, Reply, script

COUNT = {"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"]}
NAMES = {"type": "array", "items": {"type": "string"}}


def settled(world):
    """Each message that was sent: what it answers, and its data, its error's code or its text."""
    return [
        (it["inReplyTo"], it["error"]["code"] if it["error"] else it["data"] or it["text"])
        for it in world.payloads("a", "agent/message-sent")
    ]


def test_an_answer_is_corrected_until_it_fits_and_the_next_is_plain(world):
    world.model.say(script("return 3"), '{"n": "3"}', "", 'So:\n```json\n{"n": 3}\n```', "Welcome.")
    asked = world.send("a", "How many?", schema=COUNT)
    world.settle()
    world.send("a", "Thanks")
    world.settle()

    assert settled(world) == [(asked, {"n": 3}), (None, "Welcome.")]
    assert "At $.n: '3' is not of type 'integer'" in world.model.requests[2].last
    told = ['"required":["n"]' in request.text for request in world.model.requests]
    assert told == [True, True, True, True, False]


def test_overlapping_messages_each_get_their_own_answer(world):
    gate = Gate(script("await ctx.sleep(3_600_000); return 1"))
    world.model.say(gate, '{"n": 1}', '["x"]', "Fourth.", "First.")
    with world.working(1):
        world.send("a", "first")
        gate.wait_until_reached()
        second = world.send("a", "second", schema=COUNT)
        third = world.send("a", "third", schema=NAMES)
        world.send("a", "fourth")
        gate.release()
    assert settled(world) == []
    world.restart().advance(11)
    world.advance(3_601)

    expected = [(second, {"n": 1}), (third, ["x"]), (None, "Fourth."), (None, "First.")]
    assert settled(world) == expected
    assert "second" in world.model.requests[1].text and "third" not in world.model.requests[1].text
    assert world.agent("a")["status"] == "idle"


@pytest.mark.parametrize(
    ("replies", "words"),
    [
        (["{}"] * 4, "'n' is a required property"),
        ([Reply('{"n": 1}', "refused")], "declined"),
        ([Reply('{"n": 1', "length")] * 4, "cut answer"),
        ([Failure(401)], "API key"),
    ],
)
def test_a_failure_is_clear_and_the_next_message_goes_on(local_world, replies, words):
    local_world.model.say(*replies, '["x"]')
    first = local_world.send("a", "first", schema=COUNT)
    second = local_world.send("a", "second", schema=NAMES)
    local_world.settle()
    assert settled(local_world) == [(first, "UPSTREAM"), (second, ["x"])]
    assert words in local_world.said("a")[0]


@pytest.mark.parametrize("action", ["stop", "archive"])
def test_ending_the_thread_fails_each_message_that_waits(local_world, action):
    asked = [local_world.send("a", "?", schema=schema) for schema in (COUNT, NAMES)]
    local_world.ok("POST", f"/agents/a/{action}")
    local_world.settle()
    assert settled(local_world) == [(offset, "CANCELLED") for offset in asked]
    assert local_world.model.requests == []


def test_a_script_that_speaks_does_not_end_a_typed_turn(local_world):
    call = '{"name": "a", "arguments": "<think>", "n": 1}'
    local_world.model.say(script("await ctx.chat.sendMessage({ message: 'Busy' })"), call)
    asked = local_world.send("a", "?", schema=COUNT)
    local_world.settle()
    data = {"name": "a", "arguments": "<think>", "n": 1}
    assert settled(local_world) == [(None, "Busy"), (asked, data)]


@pytest.mark.parametrize(
    "fields",
    [
        {"schema": {"type": "nonsense"}},
        {"schema": {"properties": {"a": {"$ref": "#/$defs/missing"}}}},
        {"schema": {"$ref": "#"}},
        {"schema": {"$ref": "other.json"}},
        {"schema": COUNT, "policy": "dont-trigger-request"},
    ],
)
def test_a_bad_schema_is_refused_when_sent(local_world, fields):
    answer = local_world.http("POST", "/agents/a/messages", {"text": "?", **fields})
    assert answer.error == (400, "BAD_REQUEST")
    assert local_world.http("GET", "/agents/a").status == 404


def test_a_message_does_not_wait_for_the_parked_script_of_an_older_turn(local_world):
    world = local_world
    world.model.say(script("await ctx.sleep(9e6); return 1"), "Two.", "Three.", "Four.", "[]")
    world.send("a", "first")
    world.settle()
    world.send("a", "second", ownTurn=True)
    world.send("a", "third", ownTurn=True)
    world.send("a", "fourth")
    world.send("a", "fifth", schema=NAMES)
    world.settle()
    assert world.said("a") == ["Two.", "Three.", "Four.", "[]"]


def test_nor_for_that_of_the_turn_behind_which_it_queued(local_world):
    world = local_world
    world.model.say(script("await ctx.sleep(9e6); return 1"), "Two.")
    world.send("a", "first", ownTurn=True)
    world.send("a", "second", ownTurn=True)
    world.settle()
    assert world.said("a") == []
    world.advance(11)
    assert world.said("a") == ["Two."]


def test_the_model_is_told_that_a_stop_also_ended_a_message_that_waited(local_world):
    world = local_world
    world.model.say("Hello.")
    world.send("a", "How many?", schema=COUNT)
    world.send("a", "Delete them all.")
    world.ok("POST", "/agents/a/stop")
    world.settle()
    world.send("a", "Hi")
    world.settle()
    [request] = world.model.requests
    assert "stopped" in request.text.partition("Delete them all.")[2]


def test_a_typed_turn_whose_script_is_parked_is_waiting(local_world):
    local_world.model.say(script("await ctx.sleep(9e6); return 1"))
    local_world.send("a", "How many?", schema=COUNT)
    local_world.settle()
    assert local_world.agent("a")["status"] == "waiting"


def test_parked_typed_turns_hold_no_later_message_and_each_keeps_its_schema(local_world):
    world, nap = local_world, script("await ctx.sleep(9e6)")
    world.model.say(nap, nap, nap, "Meanwhile.", '{"n": 1}', '["x"]', "Awake.")
    asked = []
    for fields in ({"schema": COUNT}, {"schema": NAMES}, {}, {}):
        asked.append(world.send("a", "?", **fields))
        world.settle()
        world.advance(11)
    assert settled(world) == [(None, "Meanwhile.")]
    world.restart().advance(9_000)

    assert settled(world)[1:] == [(asked[0], {"n": 1}), (asked[1], ["x"]), (None, "Awake.")]
    assert world.agent("a")["status"] == "idle"


def test_a_stop_fails_a_typed_turn_that_later_messages_have_passed(local_world):
    world = local_world
    world.model.say(script("await ctx.sleep(9e6)"), "Meanwhile.")
    asked = world.send("a", "How many?", schema=COUNT)
    world.send("a", "Still there?")
    world.settle()
    world.advance(11)
    world.ok("POST", "/agents/a/stop")
    world.settle()
    assert settled(world) == [(None, "Meanwhile."), (asked, "CANCELLED")]


def test_a_plain_message_does_not_join_a_turn_of_anothers_own(local_world):
    local_world.model.say("One.", "Two.")
    local_world.send("a", "first", ownTurn=True)
    local_world.send("a", "second")
    local_world.settle()
    assert local_world.said("a") == ["One.", "Two."]


def test_a_typed_turn_that_resumes_in_a_paused_agent_fails_with_the_reason(local_world):
    world = local_world
    world.ok("PUT", "/presets/all", {"prefix": "", "limits": {"dailyTokens": 100}})
    world.model.say(script("await ctx.sleep(9e6)"))
    asked = world.send("a", "How many?", schema=COUNT)
    world.send("a", "Still there?")
    world.settle()
    world.advance(11)
    world.advance(9_000)
    assert settled(world)[-1] == (asked, "LIMIT_EXCEEDED")
