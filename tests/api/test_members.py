"""What a member's own scripts and agents get, and what they do not."""

import json

import pytest

from tests.support.guarding import approve, model_runs, reasons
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

    def statuses(name):
        note = {"text": "Hello.", "policy": "dont-trigger-request"}
        return {
            world.http("POST", f"/agents/{name}/messages", note, member).status,
            world.http(
                "POST", "/executions", {"code": "async () => 1", "agent": name}, member
            ).status,
        }

    for name in ("ops.b", "triage-1", "coder-1", "alerts", "slack.t1.d1.1.1"):
        assert statuses(name) == {403}, name
    assert statuses("ops.a") == statuses("team.notes") == {202}
