import re

import pytest

from tests.support.model_server import Failure, Gate, script

NAP = script("await ctx.sleep(3_600_000); return 'rested'")
ASK = "ctx.agents.create({ name: 'kid' }).ask({ message: 'Go.' })"


def park(world, code=ASK):
    """Leave agent `a` waiting for `a.kid`, which sleeps for an hour."""
    world.model.say(NAP)
    execution = world.run(code, agent="a")
    assert execution["status"] == "waiting"
    return execution["executionId"]


def test_a_parent_asks_three_sub_agents_at_once_and_sums_their_answers(world):
    def respond(request):
        if asked := re.search(r"Square (\d)", request.last):
            return str(int(asked[1]) ** 2)
        return "It is " + re.search(r"result: (\d+)", request.last)[1]

    world.model.respond = respond
    world.model.say(
        script(
            "const answers = await Promise.all([2, 3, 4].map((n) =>"
            " ctx.agents.create({ instructions: 'Digits only.' })"
            ".ask({ message: `Square ${n}` })));"
            " return answers.reduce((sum, answer) => sum + Number(answer), 0)"
        )
    )
    world.send("a", "Add the squares.")
    world.settle()

    assert world.said("a") == ["It is 29"]
    children = [child["name"] for child in world.payloads("a", "agent/child-created")]
    assert [world.agent(name)["source"] for name in children] == ["agent"] * 3
    assert sum("Digits only." in request.system for request in world.model.requests) == 3


def test_sub_agents_wait_for_the_model_at_the_same_time(local_world):
    gates = [Gate("one"), Gate("two")]
    local_world.model.say(*gates)
    with local_world.working():
        execution_id = local_world.start(
            "Promise.all([1, 2].map(() => ctx.agents.create().ask({ message: 'Go.' })))"
        )
        for gate in gates:
            gate.wait_until_reached()
        for gate in gates:
            gate.release()

    assert sorted(local_world.execution(execution_id)["result"]) == ["one", "two"]


def test_a_sub_agent_is_found_again_by_either_name_and_remembers(local_world):
    local_world.model.say("First.", "Second.", "Third.")
    local_world.result(ASK, agent="a")

    again = "(await ctx.agents.get('kid')).ask({ message: 'Again.' })"
    assert local_world.result(f"return {again}", agent="a") == "Second."
    local_world.result("ctx.agents.get('a.kid').sendMessage({ message: 'More.' })", agent="a")

    assert local_world.said("a.kid") == ["First.", "Second.", "Third."]
    assert "First." in local_world.model.requests[2].text


def test_silence_is_null_and_a_failure_is_an_error(local_world):
    local_world.model.say(script(""), Failure(400, "Out of credit."))

    assert local_world.result(ASK, agent="a") is None
    assert local_world.error(ASK, agent="a")["code"] == "UPSTREAM"


def test_the_family_shares_one_allowance_and_a_pause_ends_the_ask(local_world):
    world = local_world.restart(ITX_MAX_REQUESTS_PER_INPUT="3")
    world.model.respond = lambda request: script("return 'more'")
    world.model.say(script(f"return {ASK}"))
    world.send("a", "Go.")
    world.settle()

    (done,) = world.payloads("a", "itx/execution-completed")
    assert done["error"]["code"] == "LIMIT_EXCEEDED"
    assert len(world.model.requests) == 3
    assert [world.agent(name)["status"] for name in ("a", "a.kid")] == ["paused", "paused"]


def test_a_parked_ask_survives_a_restart_and_sends_its_message_once(world):
    execution_id = park(world)
    world.model.say("Awake.")

    world.restart().advance(3_601)

    assert world.execution(execution_id)["result"] == "Awake."
    inputs = world.payloads("a.kid", "agent/input-added")
    assert [each["actor"] for each in inputs if each["origin"] == "agent"] == ["agent:a"]


@pytest.mark.parametrize(
    ("method", "path", "code"),
    [("DELETE", "", "NOT_FOUND"), ("POST", "/stop", "CANCELLED"), ("POST", "/archive", "CONFLICT")],
)
def test_whatever_ends_the_child_ends_the_ask(local_world, method, path, code):
    execution_id = park(local_world)

    local_world.ok(method, f"/agents/a.kid{path}")
    local_world.settle()

    assert local_world.execution(execution_id)["error"]["code"] == code


def test_an_ask_gives_up_at_its_deadline(local_world):
    execution_id = park(local_world, ASK.replace("'Go.'", "'Go.', timeoutMs: 600_000"))

    local_world.advance(601)

    assert local_world.execution(execution_id)["error"]["code"] == "TIMEOUT"


def test_stopping_the_parent_stops_its_descendants_and_deleting_it_deletes_them(local_world):
    local_world.model.say(script(f"return {ASK}"))
    park(local_world)

    local_world.ok("POST", "/agents/a/stop")
    local_world.settle()

    (nap,) = local_world.payloads("a.kid.kid", "itx/execution-completed")
    assert nap["error"]["code"] == "CANCELLED"
    assert {local_world.agent(name)["status"] for name in ("a", "a.kid", "a.kid.kid")} == {"idle"}
    local_world.ok("DELETE", "/agents/a")
    local_world.settle()
    assert local_world.ok("GET", "/agents")["agents"] == []


def test_a_cycle_is_refused(local_world):
    local_world.ok("PUT", "/agents/a/settings", {"grants": {"agents": ["*"]}})
    ask_a = "ctx.agents.get('a').ask({ message: 'And you?' })"
    local_world.model.say(script(f"return {ask_a}"), "I could not.")

    assert "cycle" in local_world.error(ask_a, agent="a")["message"]
    assert local_world.result(ASK, agent="a") == "I could not."
    assert "waiting for this agent" in local_world.model.requests[1].last


def test_a_sub_agent_has_no_more_authority_than_its_parent(local_world):
    local_world.ok("PUT", "/agents/a/settings", {"capabilities": ["agents"]})
    wide = {"prefix": "a.kid", "capabilities": ["fetch"], "grants": {"agents": ["*"]}}
    local_world.ok("PUT", "/presets/wide", wide)
    local_world.result(
        "Promise.all(['kid', 'sib'].map((name) => ctx.agents.create({ name })))",
        agent="a",
    )

    codes = local_world.result(
        "Promise.all([ctx.ai.models(), ctx.agents.get('a'), ctx.agents.get('a.sib'),"
        " ctx.agents.sendMessage('a.sib', { message: 'x' })].map((p) => p.catch((e) => e.code)))",
        agent="a.kid",
    )

    assert codes == ["NOT_FOUND"] * 4


def test_an_agent_that_is_not_ones_child_is_never_adopted(local_world):
    local_world.result("1", agent="a.kid")

    assert local_world.error(ASK, agent="a")["code"] == "CONFLICT"
    assert local_world.error("ctx.agents.get('kid')", agent="a")["code"] == "NOT_FOUND"
    assert local_world.payloads("a", "agent/child-created") == []


@pytest.mark.parametrize("where", [{"agent": "a"}, {}])
def test_fan_out_is_bounded_even_in_parallel(local_world, where):
    world = local_world.restart(ITX_MAX_SUB_AGENTS="3")
    make = "ctx.agents.create().then(() => 'ok', (e) => e.code)"

    codes = world.result(f"Promise.all([1, 2, 3, 4, 5, 6].map(() => {make}))", **where)

    assert sorted(codes) == ["LIMIT_EXCEEDED"] * 3 + ["ok"] * 3
    assert world.result(make, **where) == "ok"


def test_depth_is_bounded(local_world):
    world = local_world.restart(ITX_MAX_DEPTH="1")
    create = "ctx.agents.create({ name: 'kid' })"

    assert world.result(create, agent="a") == {"name": "a.kid"}
    assert "ITX_MAX_DEPTH" in world.error(create, agent="a.kid")["message"]


@pytest.mark.parametrize("by_model", [True, False])
def test_cancelling_a_script_stops_the_sub_agent_that_it_waits_for(world, by_model):
    world.model.say(
        script('return ctx.agents.create("b").ask("Find out.")'),
        script('return ctx.chat.ask({ question: "Go?", options: ["Yes"] })'),
    )
    world.send("a", "Go.")
    world.settle()
    asking = world.payloads("a", "itx/execution-requested")[0]["executionId"]
    assert len(world.questions()) == 1

    world.model.respond = lambda _: "Dropped."
    if by_model:
        world.result(f'ctx.cancelScript("{asking}")', agent="a")
    else:
        world.ok("POST", f"/executions/{asking}/cancel")
    world.settle()

    assert (world.questions(), world.said("a.b")) == ([], [])
    assert world.execution(asking)["error"]["code"] == "CANCELLED"


def test_a_sub_agent_goes_on_while_another_script_waits_for_it(local_world):
    world = local_world
    world.model.say(script('return ctx.chat.ask({ question: "Go?", options: ["Yes"] })'))
    world.model.respond = lambda _: "Soon."
    first, second = (
        world.run('ctx.agents.create("b").ask("Find out.")', agent="a")["executionId"]
        for _ in range(2)
    )
    for execution, still_open in ((first, 1), (second, 0)):
        world.ok("POST", f"/executions/{execution}/cancel")
        world.settle()
        assert len(world.questions()) == still_open


def test_a_script_can_be_cancelled_while_it_asks_a_name_that_no_agent_can_have(local_world):
    world = local_world
    world.ok("PUT", "/approval-rules", {"rules": [{"path": "agents.ask"}]})
    asking = world.run('ctx.agents.ask("The Helper", "Find out.")', agent="a")["executionId"]
    assert len(world.approvals()) == 1

    world.ok("POST", "/agents/a/stop")
    world.settle()

    assert world.execution(asking)["error"]["code"] == "CANCELLED"
    assert world.agent("a")["status"] == "idle"


@pytest.mark.parametrize("fields", [{"schema": {"type": "integer"}}, {"ownTurn": True}])
def test_an_ask_neither_waits_for_nor_gets_the_answer_of_a_turn_of_its_own(local_world, fields):
    world = local_world
    world.model.say(NAP, "For the script.", "7")
    world.send("a", "How many?", **fields)
    world.settle()
    asking = world.start('ctx.agents.get("a").ask("Who is there?")')
    world.settle()
    world.advance(11)
    assert world.execution(asking)["result"] == "For the script."

    world.advance(3_600)
    assert world.said("a") == ["For the script.", "7"]
