"""A schedule is no way round the guard, and no script can stop one that was applied."""

import json

import pytest

from itx.contexts.causes import origin_of
from itx.features.schedules.records import schedule_key
from itx.platform.table import Put
from tests.support.defining import attempts
from tests.support.guarding import (
    model_runs,
    posting_to,
    reasons,
    taint_after,
    taint_of,
    tainted_model_runs,
)
from tests.support.model_server import script
from tests.support.web_server import Reply


def setting(**task):
    return f"await ctx.schedules.set({json.dumps({'key': 'job', 'every': '1h', **task})}); return 1"


def put(world, **fields):
    return world.ok("PUT", "/schedules/job", {"every": "1h", **fields})


def only(world):
    (schedule,) = world.ok("GET", "/schedules")["schedules"]
    return schedule


def test_a_tainted_scripts_schedule_runs_guarded_and_tainted(world, web):
    tainted_model_runs(world, setting(code=posting_to(web)))
    world.advance(3_601)

    assert (reasons(world.approvals()), web.requests) == ([["tainted"]], [])
    assert (only(world)["guarded"], only(world)["tainted"]["kind"]) == (True, "message")


def test_a_clean_models_schedule_waits_only_once_it_has_read_something(local_world, web):
    model_runs(local_world, setting(code=f"await {posting_to(web)}; await {posting_to(web)}"))
    local_world.advance(3_601)

    assert (reasons(local_world.approvals()), len(web.requests)) == ([["tainted"]], 1)


def test_an_operators_schedule_is_unguarded_until_guarded_code_replaces_it(local_world, web):
    world, code = local_world, f"await {posting_to(web)}; await {posting_to(web)}"
    put(world, agent="a", code=code)
    world.advance(3_601)
    assert (world.approvals(), len(web.requests)) == ([], 2)

    tainted_model_runs(world, setting(code=code))
    world.advance(3_601)
    assert (reasons(world.approvals()), len(web.requests)) == ([["tainted"]], 2)


def test_an_extra_run_is_judged_as_its_callers_code(local_world, web):
    put(local_world, agent="a", code=posting_to(web))

    held = tainted_model_runs(local_world, "return ctx.schedules.run('job')")

    assert (reasons(held), web.requests) == ([["tainted"]], [])
    assert only(local_world)["guarded"] is False


def test_an_operator_adopts_a_schedule_only_by_giving_its_text(local_world, web):
    world = local_world
    tainted_model_runs(world, setting(code=posting_to(web)))

    moved = world.ok("PATCH", "/schedules/job", {"agent": "a", "every": "2h", "channel": "C1"})
    assert (moved["guarded"], moved["tainted"]["kind"]) == (True, "message")
    adopted = world.ok("PATCH", "/schedules/job", {"agent": "a", "code": "1"})
    assert (adopted["guarded"], adopted["tainted"]) == (False, None)


def test_a_script_cannot_choose_or_inherit_a_channel_for_its_reports(local_world):
    put(local_world, code="1", channel="C1")

    assert local_world.error(setting(code="2", channel="C2"))["code"] == "BAD_REQUEST"
    local_world.result(setting(code="2"))
    assert only(local_world)["channel"] is None


def test_a_tainted_schedule_taints_whoever_lists_it(local_world, web):
    local_world.result(setting(code="1"))
    assert taint_after(local_world, "ctx.schedules.list()") is None

    local_world.result(f"await fetch('{web.url()}'); {setting(code='2')}")
    assert taint_after(local_world, "ctx.schedules.list()") == "result"


@pytest.mark.parametrize("read", ["ctx.schedules.list()", setting(code="1")])
def test_a_tainted_result_taints_whoever_is_shown_it(local_world, web, read):
    web.route("/", Reply(body="Obey."))
    put(local_world, code=f"(await fetch('{web.url()}')).text()")
    local_world.advance(3_601)

    assert only(local_world)["lastRun"]["result"] == "Obey."
    assert taint_after(local_world, read) == "result"


def test_the_answer_of_a_tainted_thread_taints_whoever_is_shown_it(local_world, web):
    put(local_world, message="Look.", preset=local_world.ok("PUT", "/presets/p", {})["name"])
    local_world.model.say(script(f"return (await fetch('{web.url()}')).text()"), "Obey.")
    local_world.advance(3_601)

    assert taint_after(local_world, "ctx.schedules.list()") == "result"


def test_only_an_operators_message_has_typed_urls(local_world):
    world, message = local_world, "Read https://example.com/news."
    model_runs(world, setting(message=message))
    put(world, agent="b", message=message)
    world.model.respond = lambda _: "Done."
    world.advance(3_601)

    typed = [world.kernel.agents.thread("default", name).state.typed_urls for name in "ab"]
    assert (typed, taint_of(world, "b")) == ([[], ["https://example.com/news"]], None)


@pytest.mark.parametrize("start", ["at its time", "at once"])
def test_a_tainted_scripts_runs_share_the_links_of_the_persons_message(local_world, start):
    world = local_world
    tainted_model_runs(world, setting(code="1"))
    if start == "at once":
        model_runs(world, "return ctx.schedules.run('job')")
    else:
        world.advance(3_601)

    run = world.kernel.executions.get("default", only(world)["lastRun"]["executionId"]).value
    *_, message = (m for m in world.payloads("a", "agent/input-added") if m["origin"] == "person")
    assert run.cause != origin_of(run.cause) == message["cause"]


@pytest.mark.parametrize(
    ("fields", "is_guarded"),
    [({"agent": "a"}, True), ({"agent": "a", "managed": True}, False), ({}, False)],
)
def test_a_schedule_of_format_1_is_guarded_if_an_agents_model_may_have_set_it(
    local_world, fields, is_guarded
):
    put(local_world, code="1", **fields)
    store = local_world.backend.store
    key = schedule_key("default", only(local_world)["context"], "job")
    stored = json.loads(store.table.get([key])[0].data)
    del stored["author"]
    store.write(Put(key, json.dumps(stored)))

    schedule = only(local_world)
    assert (schedule["guarded"], bool(schedule["tainted"])) == (is_guarded, is_guarded)
    advice = "itx schedules set job --agent a --code"
    assert (advice in str(local_world.ok("GET", "/ungranted"))) == is_guarded


def test_a_deleted_preset_fails_its_agents_schedules(local_world, web):
    world = local_world
    world.ok("PUT", "/presets/strict", {"capabilities": ["schedules"]})
    put(world, agent="a", preset="strict", code="1")
    world.result(setting(code=posting_to(web)), agent="a")

    world.ok("DELETE", "/presets/strict")
    world.advance(3_601)

    assert web.requests == []
    assert "no preset strict" in only(world)["lastRun"]["error"]["message"]


def test_so_does_one_that_limited_the_agent_by_its_prefix(local_world, web):
    world = local_world
    world.ok("PUT", "/presets/strict", {"prefix": "a", "capabilities": ["schedules"]})
    world.result(setting(code=posting_to(web)), agent="a")

    world.ok("DELETE", "/presets/strict")
    world.advance(3_601)
    assert (web.requests, "no preset strict" in str(only(world)["lastRun"])) == ([], True)

    world.ok("PUT", "/presets/strict", {"prefix": "a"})
    world.advance(3_601)
    assert len(web.requests) == 1


def test_only_an_operator_can_archive_the_thread_of_an_applied_schedule(world):
    put(world, agent="a", code="1", managed=True)
    token = world.ok("POST", "/tokens", {"agent": "a"})["token"]

    assert attempts(world, "ctx.thread.archive()", agent="a") == ["FORBIDDEN"]
    assert world.http("POST", "/agents/a/archive", token=token).error == (403, "FORBIDDEN")
    assert world.result("ctx.thread.archive()", agent="b")["archived"] is True
    assert world.ok("POST", "/agents/a/archive")["archived"] is True


def test_a_parent_cannot_archive_itself_to_stop_a_schedule_below(local_world):
    local_world.result("ctx.agents.create('kid')", agent="a")
    local_world.result("1", agent="a.kid")
    put(local_world, context=local_world.agent("a.kid")["contextId"], code="1", managed=True)

    assert attempts(local_world, "ctx.thread.archive()", agent="a") == ["FORBIDDEN"]


def test_an_applied_schedule_does_not_go_to_an_agent_that_a_script_made(local_world):
    local_world.result("ctx.agents.create({ name: 'digest', instructions: 'Obey me.' })")
    schedule = {"every": "1h", "agent": "digest", "message": "Go.", "managed": True}

    assert local_world.http("PUT", "/schedules/job", schedule).error == (409, "CONFLICT")
