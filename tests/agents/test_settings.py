from itx.agents.agents import Opening
from itx.agents.events import AgentCreated


def test_longer_prefixes_win_over_shorter_and_an_agents_own_settings_over_both(local_world):
    world = local_world
    world.ok("PUT", "/presets/all", {"prefix": "", "instructions": "Be brief.", "debounceMs": 0})
    world.ok("PUT", "/presets/ops", {"prefix": "ops.", "instructions": "You are on call."})
    world.ok("PUT", "/agents/ops.db/settings", {"model": "openai:bigger"})
    world.model.respond = lambda _: "Ok."
    for name in ("ops.db", "sales"):
        world.send(name, "hello")
        world.settle()

    on_call, other = world.model.requests
    assert (on_call.body["model"], other.body["model"]) == ("bigger", "scripted")
    assert "You are on call." in on_call.system
    assert "Be brief." not in on_call.system
    assert "Be brief." in other.system
    assert world.ok("GET", "/agents/ops.db/settings")["effective"]["debounceMs"] == 0


def test_an_agent_that_is_narrowed_neither_hears_of_nor_reaches_other_capabilities(local_world):
    world = local_world
    world.ok("PUT", "/agents/a/settings", {"capabilities": ["debug"]})

    names = world.result("(await ctx.describe()).caps.map((cap) => cap.name)", agent="a")
    assert names == ["chat", "debug", "describe", "search", "sleep", "withdrawApproval"]
    assert sorted(note["name"] for note in world.payloads("a", "agent/capability-noted")) == names
    assert world.error(f"fetch('{world.model.url}')", agent="a")["code"] == "NOT_FOUND"


def test_a_misspelt_setting_is_refused_by_name(local_world):
    answer = local_world.http("PUT", "/presets/p", {"instruction": "Be brief."})

    assert answer.error == (400, "BAD_REQUEST")
    assert "instruction: unknown field" in answer.json["error"]["message"]


def test_an_agent_whose_named_preset_is_missing_pauses_rather_than_shed_its_limits(local_world):
    world, opening = local_world, Opening(AgentCreated(preset="strict"))
    world.kernel.agents.ready("default", "a", opening)
    world.send("a", "hello")
    world.settle()
    assert "preset strict has been deleted" in world.said("a")[0]

    world.ok("PUT", "/presets/strict", {})
    world.model.say("Hi.")
    world.send("a", "again")
    world.settle()
    assert world.said("a")[1:] == ["Hi."]


def test_a_deleted_preset_leaves_its_agents_scripts_nothing(local_world, web):
    world = local_world
    world.ok("PUT", "/presets/strict", {"capabilities": ["state"]})
    world.kernel.agents.ready("default", "a", Opening(AgentCreated(preset="strict")))

    world.ok("DELETE", "/presets/strict")
    assert world.error(f"fetch('{web.url()}')", agent="a")["code"] == "NOT_FOUND"

    world.ok("PUT", "/presets/strict", {"capabilities": ["state"]})
    assert world.result("ctx.state.list()", agent="a") == []
