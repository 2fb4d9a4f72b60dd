"""Every procedure, MCP tool and call of `ctx.os`, tried in each role against someone's DM.

The calls are made from the table of procedures, so a new procedure is tried without being listed.
"""

import json
import re
from typing import get_args
from urllib.parse import quote, urlencode

import pytest

from itx.access.people import Role
from itx.api.openapi import route_of
from itx.api.procedure import TOOL_PROCEDURES
from itx.platform.gateway import Request
from tests.support.guarding import model_runs
from tests.support.model_server import script
from tests.support.slack_server import SlackServer
from tests.support.world import Answer

CANARY = "canary7f3a"
ROLES = get_args(Role)
MCP_HEADERS = {"content-type": "application/json", "accept": "application/json"}
PLAIN_ARGUMENTS = {
    "text": "Hello.",
    "code": "async () => 1",
    "type": "note/added",
    "path": "/notes",
    "name": "kept",
    "words": "kept",
    "decision": "approve",
}
LEAVES_TRACES = f"""
    const text = "{CANARY}";
    await ctx.state.set(text, text);
    await ctx.streams.get("/notes").append({{ type: "note/added", payload: text }});
    await ctx.streams.get("/" + text).append({{ type: "note/added" }});
    await ctx.caps.define({{ name: "kept", instructions: text, source: "({{ get() {{}} }})" }});
    await ctx.fork({{ name: text }});
    await ctx.schedules.set({{ key: text, every: "1d", message: text }});
    await ctx.agents.create({{ name: "helper", instructions: text }});
    await ctx.chat.sendMessage({{ message: text }});
    await ctx.memory.save({{ text }});
    await Promise.all([ctx.chat.ask(text), ctx.state.delete(text)]);
"""


class Scene:
    """A DM that has left its text in every kind of record, and the arguments that point at them."""

    def __init__(self, world, slack):
        self.world = world
        self.tokens = {role: world.person(role, role) for role in ("viewer", "member")}
        self.owner = world.person("owner", slack="UBOB")
        world.ok("PUT", "/approval-rules", {"rules": [{"path": "state.delete"}]})
        world.model.say(script(LEAVES_TRACES))
        ts = slack.say(CANARY, user="UBOB", channel="D100")
        world.settle()
        (approval,) = world.approvals()
        self.dm = dm = approval["agent"]
        context, execution = world.agent(dm)["contextId"], approval["executionId"]
        reading = f"return (await ctx.os.agents.get({{ agent: '{dm}' }})).title"
        operators = world.run(f"async (ctx) => {{ {reading} }}")
        assert CANARY in operators["result"]
        everything = {"agents": ["*"], "streams": ["*"], "memberScripts": True}
        world.ok("PUT", "/agents/shared/settings", {"grants": everything})
        self.pointers = {
            "agent": [dm, f"{dm}.helper"],
            "context": [context],
            "executionId": [execution, operators["executionId"]],
            "approvalId": [approval["approvalId"]],
            "questionId": [world.questions()[0]["questionId"]],
            "approvalIds": [[approval["approvalId"]]],
            "permalink": [f"https://x.slack.com/archives/D100/p{ts.replace('.', '')}"],
            "path": [
                *(f"/agents/{dm}", f"/agents/{dm}/notes", f"/private/{context}/notes"),
                *(f"/contexts/{context}", f"/executions/{operators['executionId']}"),
            ],
        }

    def attempts(self, schema):
        """Sets of arguments: one that points at nothing, and one for each pointer that fits."""
        plain = {name: PLAIN_ARGUMENTS.get(name, "x") for name in schema.get("required", [])}
        yield plain
        for name in schema["properties"].keys() & self.pointers.keys():
            for pointer in self.pointers[name]:
                yield {**plain, name: pointer}
                if name == "path":
                    yield {**plain, name: pointer, "agent": "shared"}
        if {"agent", "prefix"} <= schema["properties"].keys():
            yield {**plain, "agent": "shared"}

    def is_pointing(self, arguments):
        return any(each in self.pointers.get(name, ()) for name, each in arguments.items())

    def http(self, procedure, arguments, token):
        rest = {"project": "default", **arguments}
        path = re.sub(r"\{(\w+)\}", lambda it: quote(rest.pop(it[1]), ""), route_of(procedure))
        rest.pop("project", None)
        headers = {"authorization": f"Bearer {token}"}
        if procedure.method in ("GET", "DELETE"):
            request = Request(procedure.method, path, urlencode(rest), headers, b"")
        else:
            request = Request(procedure.method, path, "", headers, json.dumps(rest).encode())
        response = self.world.gateway.answer(request)
        return Answer(response.status, response.body, {})

    def mcp(self, token, method, **params):
        body = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
        return self.world.ok("POST", "//mcp", body, token=token, headers=MCP_HEADERS)["result"]

    def check(self, label, arguments, answer):
        """An error may repeat a name that it was given. Nothing else may mention the DM."""
        assert CANARY not in answer, (label, arguments)
        assert self.is_pointing(arguments) or self.dm not in answer, (label, arguments)


@pytest.fixture
def scene(local_world):
    world = local_world
    with SlackServer() as slack:
        scene = Scene(world, slack.attach(world))
        world.ok("GET", "/caps", agent=scene.dm)  # The first look brings its notes up to date.
        before = world.events(scene.dm)
        yield scene
        assert world.events(scene.dm) == before


def test_no_route_gives_a_role_more_than_its_due_or_shows_anothers_dm(scene):
    shown_to_owner = set()
    for name, procedure in scene.world.kernel.procedures.items():
        for arguments in scene.attempts(procedure.input_type.model_json_schema()):
            for role, token in scene.tokens.items():
                answer = scene.http(procedure, arguments, token)
                scene.check((role, name), arguments, answer.body.decode())
                if ROLES.index(role) < ROLES.index(procedure.role):
                    assert answer.status in (403, 404), (role, name)
                elif scene.is_pointing(arguments):
                    is_empty = answer.status == 200 and not any(answer.json.values())
                    assert answer.status == 404 or is_empty, (role, name, arguments, answer.body)
                else:
                    assert answer.status < 500, (role, name, answer.body)
            if procedure.method == "GET":
                answer = scene.http(procedure, arguments, scene.owner)
                shown_to_owner |= {name} if CANARY in answer.body.decode() else set()

    assert shown_to_owner >= {
        *("agents.list", "agents.get", "agents.events", "agents.getSettings", "agents.byPermalink"),
        *("executions.calls", "executions.script", "approvals.list", "approvals.get"),
        "memory.list",
        *("streams.read", "streams.list", "contexts.list", "caps.list", "caps.get"),
        *("questions.list", "questions.get"),
    }


def test_no_mcp_tool_shows_anothers_dm(scene):
    offered = {}
    for role, token in scene.tokens.items():
        tools = {each["name"]: each for each in scene.mcp(token, "tools/list")["tools"]}
        offered[role] = set(tools)
        for name in TOOL_PROCEDURES:
            schema = tools[name]["inputSchema"] if name in tools else {"properties": {}}
            for arguments in scene.attempts(schema):
                now = {"wait": 0} if "wait" in schema["properties"] else {}
                result = scene.mcp(token, "tools/call", name=name, arguments=arguments | now)
                scene.check((role, name), arguments, json.dumps(result))
                if name not in tools or scene.is_pointing(arguments):
                    code = result["structuredContent"]["error"]["code"]
                    assert code == ("NOT_FOUND" if name in tools else "FORBIDDEN")

    assert offered["member"] - offered["viewer"] == {
        "run_script",
        "send_message",
        "answer_question",
    }


def test_no_script_of_a_shared_thread_reads_a_dm_even_for_its_person(scene):
    world = scene.world
    calls = [
        (["os", *name.split(".")], arguments)
        for name, procedure in world.kernel.procedures.items()
        if procedure.scripts
        for arguments in scene.attempts(procedure.input_type.model_json_schema())
        # Streams are tried in the script's own context anyway.
        if arguments.get("agent") != "shared"
    ]
    calls += [(["agents", "get"], scene.dm), (["streams", "list"], {}), (["search"], "kept")]
    calls += [(["streams", "read"], path) for path in scene.pointers["path"]]
    code = f"""const call = ([path, given]) => path.reduce((it, name) => it[name], ctx)(given);
        const results = await Promise.allSettled({json.dumps(calls)}.map(call));
        return results.map((it) => it.value ?? it.reason.code)"""

    model_runs(world, code, "shared", person="owner")

    (done,) = world.payloads("shared", "itx/execution-completed")
    for (path, arguments), result in zip(calls, done["result"], strict=True):
        assert CANARY not in json.dumps(result), (path, arguments)
        if isinstance(arguments, dict) and not scene.is_pointing(arguments):
            assert scene.dm not in json.dumps(result), path
        elif path != ["search"]:
            assert result == "NOT_FOUND" or not any(result.values()), (path, arguments, result)
