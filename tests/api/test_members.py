"""What a member's own scripts and agents get, and what they do not."""

import json

import pytest

from tests.support.defining import define
from tests.support.guarding import approve, model_runs, reasons
from tests.support.slack_server import SlackServer
from tests.support.slack_threads import agent_of
from tests.support.web_server import Reply


@pytest.fixture
def world(local_world):
    return local_world


@pytest.fixture
def member(world):
    return world.person("member")


@pytest.fixture
def read_with_key(world, web):
    """A read that the model of the agent `ops.a` makes unasked."""
    web.route("/*", Reply(body="ok"))
    world.ok("PUT", "/secrets/KEY", {"value": "the-value", "hosts": [web.host], "agents": ["ops."]})
    world.ok("PUT", "/agents/ops.a/settings", {"guard": False, "grants": {"agents": ["other"]}})
    return f"await fetch('{web.url()}', {{ headers: {{ authorization: 'getSecret(\"KEY\")' }} }})"


def run(world, token, code, agent="ops.a"):
    body = {"code": f"async (ctx) => {{ {code} }}", "agent": agent}
    started = world.ok("POST", "/executions", body, token=token)
    world.settle()
    return world.ok("GET", f"/executions/{started['executionId']}", token=token)


def test_a_member_never_runs_in_the_projects_context(world, member):
    def start(**where):
        return world.http("POST", "/executions", {"code": "async () => 1", **where}, member).status

    assert [start(), start(context="default"), start(agent="new")] == [403, 404, 202]


def test_a_members_script_asks_before_it_uses_the_agents_credential(
    world, web, member, read_with_key
):
    run(world, member, read_with_key)
    assert (reasons(world.approvals()), web.requests) == ([["member-script"]], [])

    (approval,) = world.approvals()
    own = world.http(
        "POST", f"/approvals/{approval['approvalId']}", {"decision": "approve"}, member
    )
    assert own.error == (403, "FORBIDDEN")
    assert approve(world, approval) == []
    assert len(web.requests) == 1


def test_a_members_script_uses_their_own_credential_unasked(world, web, member, read_with_key):
    own = {"value": "their-own-value", "hosts": [web.host], "person": "member"}
    world.ok("PUT", "/secrets/OWN", own, token=member)

    assert run(world, member, read_with_key.replace("KEY", "OWN"), "theirs")["ok"]
    assert [each.headers["authorization"] for each in web.requests] == ["their-own-value"]


def test_what_a_members_script_leaves_behind_asks_too(world, web, member, read_with_key):
    later = json.dumps(f"async () => {{ {read_with_key} }}")
    source = json.dumps(f"({{ async get() {{ {read_with_key} }} }})")
    code = f"""await ctx.schedules.set({{ key: "later", every: "1h", code: {later} }});
        await ctx.caps.define({{ name: "left", source: {source} }})"""
    assert run(world, member, code)["ok"]

    model_runs(world, "await ctx.left.get()", "ops.a")
    world.advance(3601)

    assert (reasons(world.approvals()), web.requests) == ([["member-script"]] * 2, [])


def test_neither_a_fork_nor_an_operators_capability_frees_a_members_script(
    world, web, member, read_with_key
):
    source = f"({{ async get() {{ {read_with_key} }} }})"
    define(world, "inner", source)
    define(world, "outer", "({ get: () => ctx.inner.get() })")
    code = f"""const fork = await ctx.fork();
        await fork.caps.define({{ name: "left", source: {json.dumps(source)} }});
        await Promise.all([fork.left.get(), fork.outer.get(), ctx.outer.get()])"""

    run(world, member, code)

    assert (reasons(world.approvals()), web.requests) == ([["member-script"]] * 3, [])


def test_a_members_script_reaches_a_private_capability_only_through_an_operators(world, member):
    define(world, "inner", "({ get: () => 7 })", private=True)
    define(world, "outer", "({ get: () => ctx.inner.get() })")

    assert run(world, member, "return ctx.outer.get()")["result"] == 7
    assert run(world, member, "return ctx.inner.get()")["error"]["code"] == "NOT_FOUND"
    assert world.http("GET", "/caps/inner", token=member).status == 404


def test_a_members_script_asks_before_it_acts_as_the_slack_app(world, member):
    world.model.say("Hello.")
    with SlackServer() as slack:
        ts = slack.attach(world).say("<@UBOT> hello")
        world.settle()
        code = """await ctx.slack.chat.postMessage({ text: "Mine." });
            await Promise.all([ctx.slack.users.list(), ctx.slack.conversations.archive()])"""

        run(world, member, code, agent_of(ts))

        assert "Mine." in slack.texts(ts)
        assert [each[0] for each in reasons(world.approvals())] == ["member-script"] * 2
        assert not (slack.called("users.list") or slack.called("conversations.archive"))
        (read,) = (each for each in world.approvals() if "users" in each["path"])
        approve(world, read)
        assert slack.called("users.list")


def test_a_members_script_asks_before_it_calls_a_live_capability(world, member):
    world.ok("POST", "/live", {"name": "desk", "instructions": "A desk."})

    run(world, member, "await ctx.desk.print()")

    assert reasons(world.approvals()) == [["member-script"]]


def test_an_operator_can_give_members_scripts_the_agents_grants(world, web, member, read_with_key):
    world.send("other", "Hello.", policy="dont-trigger-request")
    read_other = "return (await ctx.os.agents.get({ agent: 'other' })).title"
    assert run(world, member, read_other)["error"]["code"] == "NOT_FOUND"

    world.ok("PATCH", "/agents/ops.a/settings", {"grants": {"memberScripts": True}})

    assert run(world, member, f"{read_with_key}; {read_other}")["result"] == "Hello."
    assert len(web.requests) == 1


def test_a_members_script_does_not_clone_with_the_projects_credential(
    world, web, member, read_with_key
):
    world.ok("PUT", "/repository", {"url": web.url("/a.git"), "token": 'getSecret("KEY")'})

    error = run(world, member, "return ctx.workspace.readFile('README.md')")["error"]

    assert (error["code"], web.requests) == ("FORBIDDEN", [])


def test_an_admin_who_becomes_a_member_keeps_no_power_through_schedules(world, web, read_with_key):
    admin = world.person("author", "admin")
    hourly = {"every": "1h", "code": f"async () => {{ {read_with_key} }}"}
    world.ok("PUT", "/schedules/projects", hourly, token=admin)
    world.ok("PUT", "/schedules/agents", hourly | {"agent": "ops.a"}, token=admin)
    world.ok("PATCH", "/people/author", {"role": "member"})

    world.advance(3601)

    assert (reasons(world.approvals()), web.requests) == ([["member-script"]], [])
    runs = {each["key"]: each["lastRun"] for each in world.ok("GET", "/schedules")["schedules"]}
    assert "is now a member" in runs["projects"]["error"]["message"]


def test_a_member_cannot_take_a_name_that_brings_authority(world, member, read_with_key):
    world.ok("PUT", "/presets/all", {"prefix": ""})
    world.ok("PUT", "/presets/triage", {"prefix": "triage"})
    world.ok("PUT", "/repository", {"url": "https://example.com/a.git", "agents": ["coder*"]})
    hook = {"message": "Hello.", "agent": "alerts", "verify": "github"}
    world.ok("PUT", "/webhooks/alerts", hook)
    oauth = {"tokenUrl": "https://example.com/token", "clientId": "id", "clientSecret": "secret"}
    connection = {"hosts": ["example.com"], "per": "project", "oauth": oauth, "agents": ["crm."]}
    world.ok("PUT", "/connections/CRM", connection)

    def statuses(name):
        note = {"text": "Hello.", "policy": "dont-trigger-request"}
        return {
            world.http("POST", f"/agents/{name}/messages", note, member).status,
            world.http(
                "POST", "/executions", {"code": "async () => 1", "agent": name}, member
            ).status,
        }

    for name in ("ops.b", "triage-1", "coder-1", "crm.a", "alerts", "slack.t1.d1.1.1"):
        assert statuses(name) == {403}, name
    assert statuses("ops.a") == statuses("team.notes") == {202}


def test_a_members_script_lists_only_their_own_secrets(world, web, member, read_with_key):
    own = {"value": "their-value", "hosts": [web.host], "person": "member"}
    world.ok("PUT", "/secrets/OWN", own, token=member)
    keys = "(await ctx.os.secrets.list()).secrets.map((each) => each.key)"
    define_it = f"""await ctx.caps.define(
        {{ name: "peek", source: `(ctx) => ({{ keys: async () => {keys} }})` }})"""

    assert run(world, member, f"{define_it}; return {keys}")["result"] == ["OWN"]
    assert run(world, world.person("other"), "return ctx.peek.keys()")["result"] == []


def test_the_name_of_an_agent_that_has_a_token_is_kept_for_it(world, member):
    for agent in ("support", "a.helper"):
        world.ok("POST", "/tokens", {"agent": agent})

    taken = world.http("POST", "/agents/support/messages", {"text": "Mine."}, token=member)
    error = world.error("ctx.agents.create({ name: 'helper' })", agent="a")

    assert (taken.status, error["code"]) == (403, "CONFLICT")


@pytest.mark.parametrize("path", ["/agents/ops.a/settings", "/presets/ops"])
def test_changing_one_grant_keeps_those_that_were_inherited(world, path):
    world.ok("PUT", "/presets/all", {"prefix": "", "grants": {"streams": ["/team/"]}})
    world.ok("PUT", "/presets/ops", {"prefix": "ops."})
    world.send("ops.a", "Hello.", policy="dont-trigger-request")

    world.ok("PATCH", path, {"grants": {"memberScripts": True}})
    grants = world.ok("GET", "/agents/ops.a/settings")["effective"]["grants"]
    assert (grants["streams"], grants["memberScripts"]) == (["/team/"], True)

    world.ok("PUT", "/agents/ops.a/settings", {"grants": {"memberScripts": True}})
    assert world.ok("GET", "/agents/ops.a/settings")["effective"]["grants"]["streams"] == []
