import pytest

from itx.agents.agents import Opening
from itx.agents.events import AgentCreated
from itx.agents.seeding import make_ready
from itx.streams.streams import WriteConflict
from tests.support.model_server import script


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


@pytest.mark.parametrize("by_model", [True, False])
def test_a_script_that_has_yet_to_start_has_only_what_its_preset_now_allows(local_world, by_model):
    world, code = local_world, "return ctx.state.list()"
    world.ok("PUT", "/presets/all", {"prefix": "", "debounceMs": 0})
    world.model.say(script(code) if by_model else "Hi.")
    world.model.respond = lambda _: "Ok."
    world.send("a", "Go.")
    while world.step(world.backend.turns):
        pass
    if not by_model:
        world.start(f"async (ctx) => {{ {code} }}", agent="a")

    world.ok("PUT", "/presets/all", {"prefix": "", "capabilities": ["debug"]})
    world.settle()

    (done,) = world.payloads("a", "itx/execution-completed")
    assert not done["ok"] and done["error"]["code"] == "NOT_FOUND"


def test_a_worker_with_old_settings_does_not_give_back_what_was_taken_away(local_world):
    world, kernel = local_world, local_world.kernel
    world.run("1", agent="a")
    read_before = kernel.agents.thread("default", "a")
    world.ok("PUT", "/agents/a/settings", {"capabilities": ["debug"]})

    with pytest.raises(WriteConflict):
        make_ready(kernel.store, kernel.registry, read_before, read_before.submit)

    scope = kernel.registry.scope("default", read_before.state.context_id)
    assert not scope.admits("fetch")
