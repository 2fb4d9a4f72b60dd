"""Whom scripts act for, on each path by which one comes to run."""

import pytest

from tests.support.model_server import script

WHO = "async (ctx) => (await ctx.person())?.id ?? null"


def results(world, agent):
    return [each["result"] for each in world.payloads(agent, "itx/execution-completed")]


def turns(world, agent):
    ids = [each["executionId"] for each in world.payloads(agent, "itx/execution-requested")]
    return [world.kernel.executions.get("default", id).value.turn for id in ids]


def test_a_turn_and_its_sub_agent_act_for_whoever_an_app_says_wrote_the_message(world):
    world.person("ada", email="ada@example.com")
    ask = 'const it = await ctx.agents.create("kid"); await it.ask("Who?"); return ctx.person()'
    world.model.say(script(ask), script("return ctx.person()"), "Ada.", "Ada.")

    world.send("a", "Who am I?", person="ada")
    world.settle()

    ada = {"id": "ada", "name": "Ada", "email": "ada@example.com", "timezone": None}
    assert results(world, "a") == results(world, "a.kid") == [ada]
    assert turns(world, "a") == turns(world, "a.kid")
    assert not turns(world, "a")[0].others_spoke
    assert 'Message from admin ("Ada")' in world.model.requests[0].text


def test_only_a_projects_own_token_may_name_the_sender(local_world):
    world = local_world
    admin, agents = world.person("ada", "admin"), world.ok("POST", "/tokens", {"agent": "a"})
    world.person("val", "viewer")

    def refusal(person, **options):
        body = {"text": "Hi", "person": person}
        return world.http("POST", "/agents/a/messages", body, **options).error

    assert refusal("ada", token=admin) == refusal("ada", token=agents["token"]) == refusal("val")
    assert (refusal("val"), refusal("nobody")) == ((403, "FORBIDDEN"), (404, "NOT_FOUND"))
    code = 'ctx.os.agents.sendMessage({ agent: "a", text: "Hi", person: "ada" })'
    assert world.error(code)["code"] == "FORBIDDEN"


def test_a_script_acts_for_whoever_ran_it_in_forks_and_messages(local_world):
    world = local_world
    world.model.say(script("return (await ctx.person()).id"), "")
    code = """async (ctx) => {
      await ctx.os.agents.sendMessage({ agent: "b", text: "Who?" });
      return (await (await ctx.fork()).person()).id;
    }"""
    token = world.person("ada", "admin")
    id = world.ok("POST", "/executions", {"code": code}, token=token)["executionId"]
    world.settle()

    assert [world.execution(id)["result"], *results(world, "b")] == ["ada", "ada"]
    assert turns(world, "b")[0].id != id
    assert world.result(WHO) is None


@pytest.fixture
def scheduled(local_world):
    """Ada's agent has set a schedule that says whom it acts for."""
    local_world.person("ada")
    task = f'{{ key: "who", every: "1h", code: {WHO!r} }}'
    local_world.model.say(script(f"await ctx.schedules.set({task}); return 0"), "Set.")
    local_world.send("a", "Every hour.", person="ada")
    local_world.settle()
    return local_world


def test_a_schedule_acts_for_whoever_last_set_it_or_ran_it(scheduled):
    world, ben = scheduled, scheduled.person("ben", "admin")
    world.advance(3600)
    world.ok("POST", "/schedules/who/run", {"agent": "a"})
    world.settle()
    world.ok("PATCH", "/schedules/who", {"agent": "a", "every": "10m"}, token=ben)
    world.advance(600)

    assert results(world, "a") == [0, "ada", None, "ben"]
    assert [turn.others_spoke for turn in turns(world, "a")] == [False, False, True, True]


def test_a_schedule_does_not_run_for_a_viewer_and_goes_with_its_person(scheduled):
    world = scheduled
    world.ok("PUT", "/people/ada", {"name": "Ada", "role": "viewer"})
    world.advance(3600)
    assert results(world, "a") == [0]
    assert "It acts for ada, who is now a viewer." in world.said("a")[-1]

    world.ok("DELETE", "/people/ada")
    assert world.ok("GET", "/schedules")["schedules"] == []


def test_an_operators_definition_may_take_the_name_but_an_agents_may_not(local_world):
    define = 'ctx.caps.define({ name: "person", source: "({ find: () => 7 })" })'
    local_world.model.say(script(f"await {define}"), "It failed.")
    local_world.send("a", "Define it.")
    local_world.settle()
    (done,) = local_world.payloads("a", "itx/execution-completed")
    assert "reserved" in done["error"]["message"]

    local_world.result(define)
    assert local_world.result("ctx.person.find()", agent="a") == 7
