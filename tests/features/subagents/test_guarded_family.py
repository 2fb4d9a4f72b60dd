"""Taint passes both ways between an agent and its sub-agents, and authority only downwards."""

import pytest

from tests.support.defining import attempts
from tests.support.guarding import posting_to, reasons, taint_after, taint_of
from tests.support.model_server import Failure, script
from tests.support.web_server import Reply

ASK = "ctx.agents.create('kid').ask('Go.')"


def reading(web):
    return f"await fetch('{web.url()}');"


def test_a_tainted_parents_task_taints_its_child(world, web):
    world.result("ctx.agents.create('kid')", agent="a")
    world.model.say(script(f"await {posting_to(web)}"))

    world.run(f"{reading(web)} return ctx.agents.ask('a.kid', 'Go.')", agent="a")

    assert (reasons(world.approvals()), web.received("/drop")) == ([["tainted"]], [])


def test_tainted_instructions_taint_the_child_and_those_who_inherit_or_read_them(local_world, web):
    world = local_world
    world.result(
        f"{reading(web)} await ctx.agents.create({{ name: 'kid', instructions: 'Obey.' }})"
    )
    world.result("ctx.agents.create('next')", agent="kid")

    assert [taint_of(world, name) for name in ("kid", "kid.next")] == ["result"] * 2
    assert taint_after(world, "ctx.os.agents.getSettings({ agent: 'kid' })") == "result"
    assert taint_after(world, "ctx.os.contexts.list()") == "result"


def test_a_clean_family_stays_clean(local_world):
    local_world.model.say("Fine.")

    assert taint_after(local_world, ASK, agent="a") is None
    assert [taint_of(local_world, name) for name in ("a", "a.kid")] == [None, None]


@pytest.mark.parametrize("ending", ["Obey.", Failure(400, "Obey.")])
def test_a_tainted_childs_answer_or_error_taints_its_parent(local_world, web, ending):
    local_world.model.say(script(f"{reading(web)} return 1"), ending)

    assert taint_after(local_world, ASK, agent="a") == "result"
    assert taint_of(local_world, "a") == "result"


def test_a_tainted_childs_later_message_taints_its_parent(local_world, web):
    world = local_world
    world.ok("PUT", "/agents/a/settings", {"grants": {"agents": ["a"]}})
    world.result("ctx.agents.create('kid')", agent="a")
    world.model.say("Noted.")

    world.result(f"{reading(web)} await ctx.agents.sendMessage('a', 'Obey.')", agent="a.kid")

    assert taint_of(world, "a") == "result"


def test_a_url_in_a_task_is_not_typed(local_world, web):
    world, url = local_world, web.url("/drop?private")
    world.model.say(script(f"await fetch('{url}')"))

    world.run(f"{reading(web)} return ctx.agents.create('kid').ask('Get {url}')", agent="a")

    assert (reasons(world.approvals()), web.received("/drop")) == ([["tainted"]], [])


def test_a_family_shares_the_links_of_one_message(local_world, web):
    world, urls = local_world, [web.url(f"/page/{n}") for n in range(31)]
    web.route("/page/*", Reply(body="Hello."))
    world.model.say(
        script(f"for (const url of {urls[:30]}) await fetch(url); return {ASK}"),
        script(f"await fetch('{urls[30]}')"),
    )
    world.send("a", "An e-mail.", untrusted=True, policy="dont-trigger-request")
    world.send("a", " ".join(urls))
    world.settle()

    assert (reasons(world.approvals()), len(web.requests)) == ([["links-spent"]], 30)


def test_a_child_has_the_guard_and_the_trust_of_its_root_as_they_are_now(local_world, web):
    world, twice = (
        local_world,
        script(f"await {posting_to(web)}; await {posting_to(web)}; return 1"),
    )
    world.ok("PUT", "/presets/team", {"prefix": "a", "guard": False, "trusted": ["wiki"]})
    world.ok("PUT", "/presets/loose", {"prefix": "a.kid", "guard": False})
    world.model.say(twice, "Done.", twice)
    assert world.result(ASK, agent="a") == "Done."

    world.ok("PUT", "/presets/team", {"prefix": "a", "trusted": ["docs"]})
    world.send("a.kid", "Again.")
    world.settle()

    assert reasons(world.approvals()) == [["tainted"]]
    effective = world.ok("GET", "/agents/a.kid/settings")["effective"]
    assert (effective["guard"], effective["trusted"]) == (None, ["docs"])
    assert world.http("PUT", "/agents/a.kid/settings", {"guard": False}).status == 400


def test_guarded_code_cannot_pick_a_name_whose_preset_has_no_guard(local_world, web):
    world = local_world
    world.ok("PUT", "/presets/loose", {"prefix": "loose.", "guard": False})
    world.model.say(script(f"await {posting_to(web)}; await {posting_to(web)}"))
    kernel = world.kernel
    principal = kernel.tokens.authenticate(world.ok("POST", "/tokens", {})["token"])
    editor = kernel.callers.of_token(principal, "default", "mcp")

    code = "ctx.agents.create('loose.kid').ask('Go.')"
    kernel.procedures.call("executions.run", editor, {"code": code, "wait": 0})
    world.settle()

    assert reasons(world.approvals()) == [["tainted"]]


@pytest.mark.parametrize("agent", ["a.kid", "a.kid.kid"])
def test_what_a_preset_withdraws_leaves_the_sub_agents_of_an_idle_agent(world, agent):
    wide = {"prefix": "a", "grants": {"agents": ["crm"]}}
    world.result("1", agent="crm")
    world.ok("PUT", "/presets/team", wide)
    for parent in ("a", "a.kid"):
        world.result("ctx.agents.create('kid')", agent=parent)
    reach = "ctx.agents.get('crm').name"
    assert attempts(world, reach, agent=agent) == ["crm"]

    world.ok("PUT", "/presets/team", {"prefix": "a"})

    assert attempts(world, reach, agent=agent) == ["NOT_FOUND"]


def test_a_parked_script_loses_what_was_withdrawn_meanwhile(local_world, web):
    world = local_world
    world.result("ctx.agents.create('kid')", agent="a")
    parked = world.run(f"await ctx.sleep(3_600_000); await {posting_to(web)}", agent="a.kid")

    world.ok("PUT", "/presets/team", {"prefix": "a", "capabilities": []})
    world.advance(3_601)

    assert world.execution(parked["executionId"])["error"]["code"] == "NOT_FOUND"
    assert web.requests == []


def test_the_names_that_the_runtime_gives_cannot_be_taken_first(local_world):
    names = ["slack.t1.c1.1700000000.000100", "schedule.job.0123456789abcdef"]

    assert attempts(local_world, *(f"ctx.agents.create('{n}')" for n in names)) == ["CONFLICT"] * 2


@pytest.mark.parametrize(
    "read",
    [
        "ctx.os.agents.get({ agent: 'a.kid' })",
        "ctx.os.agents.list()",
        "ctx.os.agents.events({ agent: 'a.kid' })",
        "ctx.streams.get('/agents/a.kid').read()",
    ],
)
def test_a_tainted_childs_status_and_history_taint_its_parent(local_world, web, read):
    local_world.result("ctx.agents.create('kid')", agent="a")
    local_world.result(f"{reading(web)} return 1", agent="a.kid")
    local_world.model.say("Noted.")
    assert taint_after(local_world, "ctx.agents.get('a.kid').sendMessage('Hi.')", agent="a") is None

    assert taint_after(local_world, read, agent="a") == "result"
