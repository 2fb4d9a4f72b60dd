"""`itx explain` gives the verdict that the call would get, and makes no call."""

import json

import pytest

from tests.support.defining import define
from tests.support.in_process import run_cli
from tests.support.mcp_server import McpServer, text
from tests.support.model_server import script
from tests.support.web_server import Reply


def explain(world, call, agent="a", **fields):
    asked = world.ok("POST", "/explanations", {"agent": agent, "call": call, **fields})
    world.settle()
    return world.ok("GET", f"/explanations/{asked['explanationId']}")


def codes(call):
    return [reason["code"] for reason in call["reasons"]]


def sending(key, method):
    return f"fetch('URL', {{ method: '{method}', headers: {{ key: 'getSecret(\"{key}\")' }} }})"


@pytest.fixture
def project(world, web):
    web.route("/api", Reply(json={}))
    for key, limits in {
        "MINE": {"agents": ["a"]},
        "LOOSE": {},
        "THEIRS": {"agents": ["b"]},
    }.items():
        world.ok("PUT", f"/secrets/{key}", {"value": "a-long-value", "hosts": [web.host], **limits})
    post = sending("MINE", "POST").replace("URL", web.url("/api"))
    for name in ("named", "unnamed"):
        define(world, name, f"() => ({{ go: async () => (await {post}).status }})")
    server = McpServer(web)
    server.tool("look", text("Seen."), read_only=True)
    server.tool("change", text("Changed."))
    world.ok("PUT", "/caps/crm", {"mcp": {"url": server.url}})
    world.ok("PUT", "/presets/team", {"prefix": "a", "grants": {"capabilities": ["named", "crm"]}})
    rules = [{"path": "state.delete", "approvers": ["UBOB", "UEVE"], "quorum": 2}]
    world.ok("PUT", "/approval-rules", {"rules": rules})
    return world


CASES = [
    ("ctx.state.set('k', 1)", "goes", "goes"),
    ("ctx.state.delete('k')", "asks", "asks"),
    ("ctx.missing.go()", "refused", "refused"),
    ("fetch('URL')", "goes", "asks"),
    (sending("MINE", "GET"), "goes", "goes"),
    (sending("MINE", "POST"), "asks", "asks"),
    (sending("LOOSE", "GET"), "asks", "asks"),
    (sending("THEIRS", "GET"), "refused", "refused"),
    ("ctx.named.go()", "goes", "goes"),
    ("ctx.unnamed.go()", "asks", "asks"),
    ("ctx.crm.look()", "goes", "goes"),
    ("ctx.crm.change()", "asks", "asks"),
]


@pytest.mark.parametrize("backend", ["sqlite"], indirect=True)
@pytest.mark.parametrize("tainted", [False, True])
def test_it_agrees_with_what_then_happens_to_the_call(project, web, tainted):
    for index, (call, *wanted) in enumerate(CASES):
        agent, call = f"a{index}", call.replace("URL", web.url("/api"))
        supposed = explain(project, call, agent, tainted=tainted)
        project.send(agent, "Hello.", untrusted=tainted, policy="dont-trigger-request")
        sent = len(web.received("/api"))
        explained = explain(project, call, agent)
        assert len(web.received("/api")) == sent and project.approvals() == []
        assert (supposed["isNew"], explained["isNew"]) == (True, False)
        assert supposed["calls"] == explained["calls"]

        project.model.respond = lambda request, call=call: (
            script(f"await {call}; return 1") if "Go on." in request.last else "Done."
        )
        project.send(agent, "Go on.")
        project.settle()

        if held := project.approvals():
            real = "asks"
            assert held[0]["reasons"] == explained["calls"][-1]["reasons"]
            project.ok("POST", f"/agents/{agent}/stop")
            project.settle()
        else:
            (ended,) = project.payloads(agent, "itx/execution-completed")
            real = "goes" if ended["ok"] else "refused"
        assert explained["outcome"] == real == wanted[tainted], call


def test_it_changes_nothing_and_answers_while_the_project_is_paused(project):
    project.send("a", "Hello.", policy="dont-trigger-request")
    project.run("1", agent="a")
    events = project.events("a")
    project.ok("POST", "/pause")

    assert explain(project, "ctx.state.set('k', 1)")["outcome"] == "goes"
    assert explain(project, "ctx.chat.sendMessage('Hi')", "absent")["outcome"] == "goes"

    project.ok("POST", "/resume")
    assert project.events("a") == events
    assert project.http("GET", "/agents/absent").status == 404
    assert project.result("ctx.state.get('k')", agent="a") is None


def test_a_new_agent_can_be_given_a_preset(local_world):
    local_world.ok("PUT", "/presets/quiet", {"capabilities": ["state"]})
    local_world.send("old", "Hello.", policy="dont-trigger-request")

    def status(**fields):
        return local_world.http("POST", "/explanations", {"call": "ctx.a()", **fields}).status

    assert explain(local_world, "ctx.caps.list()", preset="quiet")["outcome"] == "refused"
    assert explain(local_world, "ctx.state.get('k')", preset="quiet")["outcome"] == "goes"
    assert [status(agent="a", preset="loud"), status(agent="old", preset="quiet")] == [404, 400]
    assert status(agent="No Name") == 400


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        ("ctx.state.get(", "SyntaxError"),
        ("state.get('k')", "state is not defined"),
        ("ctx.state", "makes no call"),
        ("6 * 7", "makes no call"),
        ("for (let n = 0; n < 99; n++) ctx.state.get('k')", "more than 50 calls"),
        ("ctx.loop.go()", "deeper than the limit"),
    ],
)
def test_text_that_gives_no_call_is_an_error_that_says_why(local_world, call, cause):
    define(local_world, "loop", "(ctx) => ({ go: () => ctx.loop.go() })")

    ran = run_cli(local_world, "explain", "--agent", "a", call)

    assert (ran.code, ran.out) == (1, "") and cause in ran.err


def test_the_command_says_why_who_approves_and_what_would_change_it(project, web):
    def shown(call, *options):
        ran = run_cli(project, "explain", "--agent", "a", call, *options)
        assert ran.code == 0, ran.err
        return ran.out

    inner = shown("ctx.unnamed.go()")
    assert inner.startswith("It would wait for approval.\n")
    assert f"\n  ctx.fetch (POST {web.host}) would wait for approval\n" in inner
    assert "the secret MINE" in inner and "To change that: Wrap it" in inner
    assert shown("ctx.named.go()").startswith("It would go, as far as can be told.\n")
    assert "Who may approve: UBOB, UEVE (2 must agree)" in shown("ctx.state.delete('k')")
    assert "or whoever asked" in shown(f"fetch('{web.url('/api')}')", "--tainted")
    assert codes(json.loads(shown("ctx.state.delete('k')", "--json"))["calls"][0]) == ["rule"]


def test_a_lost_wake_is_sent_again_for_whoever_still_asks(local_world):
    world = local_world
    asked = world.ok("POST", "/explanations", {"agent": "a", "call": "ctx.state.get('k')"})
    route, queue = f"/explanations/{asked['explanationId']}", world.backend.executions
    queue.delete(queue.receive(0, 10).receipt)

    world.advance(10)
    assert world.ok("GET", route)["status"] == "pending"
    world.settle()

    assert world.ok("GET", route)["outcome"] == "goes"


def test_an_agents_token_may_not_ask(local_world):
    token = local_world.ok("POST", "/tokens", {"agent": "a"})["token"]
    question = {"agent": "a", "call": "ctx.state.get('k')"}

    assert local_world.http("POST", "/explanations", question, token=token).status == 403
