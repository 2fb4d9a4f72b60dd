"""An id past 2^53 keeps its digits on every way into a script, and out again."""

import json

import pytest
from botocore.model import Shape

from itx.agents.truncation import readable_yaml
from itx.features.aws.values import to_aws
from itx.platform.schema_values import with_integers
from tests.features.webhooks.test_webhooks import github, given_to_script, put
from tests.mcp_server.test_tools import Mcp
from tests.support.connected import FlowingClock, client_of
from tests.support.defining import define
from tests.support.in_process import run_cli
from tests.support.mcp_server import McpServer, text
from tests.support.web_server import Reply

ID = 1234567890123456789
TEXT = str(ID)
BOTH_FORMS = "[vars.id, JSON.rawJSON(vars.id)]"


def test_from_a_webhook_through_an_api_and_back(local_world, web):
    web.route("/orders", Reply(json={"next": ID + 1}))
    put(
        local_world,
        code=f"""async (ctx, {{ payload: {{ id }} }}) => {{
            const body = JSON.stringify({{ id: JSON.rawJSON(id) }});
            const response = await fetch("{web.url("/orders")}", {{ method: "POST", body }});
            return [id, await response.json()];
        }}""",
    )
    result = given_to_script(local_world, github(local_world, {"id": ID}))
    assert result == [TEXT, {"next": str(ID + 1)}]
    assert json.loads(web.received("/orders")[0].body) == {"id": ID}


def test_through_state_streams_and_capabilities_and_a_replay(world):
    define(world, "echo", "() => ({ back: (value) => value })")
    run = world.run(
        f"""const sent = [...{BOTH_FORMS}, 1.5e18];
        await ctx.state.set("k", sent);
        const event = await ctx.streams.get("/ids").append({{ type: "id", payload: sent }});
        const back = [await ctx.state.get("k"), event.payload, await ctx.echo.back(sent)];
        await ctx.sleep(1e6);
        return back""",
        vars={"id": ID},
    )
    world.advance(1_000)
    assert world.execution(run["executionId"])["result"] == [[TEXT, TEXT, 1.5e18]] * 3
    (event,) = client_of(world).call("streams.read", path="/ids")["events"]
    assert event["payload"] == [TEXT, ID, 1.5e18]


def test_through_the_command_line_the_mcp_server_and_what_a_model_reads(local_world):
    ran = run_cli(local_world, "run", BOTH_FORMS, "--vars", json.dumps({"id": ID}))
    assert json.loads(ran.out) == [TEXT, ID]
    answer = Mcp(local_world).run(BOTH_FORMS, vars={"id": ID})
    assert answer["structuredContent"]["result"] == [TEXT, ID]
    assert readable_yaml([TEXT, ID]) == f"- '{ID}'\n- {ID}\n"


@pytest.mark.parametrize("clock", [FlowingClock()], ids=["flowing"])
def test_through_an_exposed_capability(local_world):
    source = (
        f"() => ({{ async fetch(it) {{ const vars = await it.json(); return {BOTH_FORMS} }} }})"
    )
    url = define(local_world, "ids", source, http="public")["url"]
    with local_world.working():
        answer = local_world.http("POST", "//" + url.split("/", 3)[3], {"id": ID})
    assert answer.json == [TEXT, ID]


def test_from_an_mcp_tool_and_back_to_it(local_world, web):
    server = McpServer(web)
    server.tool("find", text("", structuredContent={"id": ID}))
    schema = {"type": "object", "properties": {"id": {"type": "integer"}}}
    server.tool("show", lambda args: text(f"got {args['id']!r}"), inputSchema=schema)
    local_world.result("ctx.caps.define(vars)", vars={"name": "shop", "mcp": {"url": server.url}})
    assert local_world.result("ctx.shop.show(await ctx.shop.find())") == f"got {ID}"


@pytest.mark.parametrize(
    ("schema", "given", "sent"),
    [
        ({"anyOf": [{"$ref": "#/$defs/id"}, {"type": "null"}]}, f"-{ID}", -ID),
        ({"items": {"additionalProperties": {"type": "number"}}}, [{"a": TEXT}], [{"a": ID}]),
        ({"type": "integer"}, 1.7e18, 1_700_000_000_000_000_000),
        ({"type": ["integer", "string"]}, TEXT, TEXT),
        ({"type": "integer"}, "12", "12"),
        ({"$ref": "#/properties/x"}, TEXT, TEXT),
        ({"properties": 7, "anyOf": 7}, {"a": TEXT}, {"a": TEXT}),
    ],
)
def test_a_tool_gets_a_number_only_where_its_schema_asks_for_one(schema, given, sent):
    root = {"properties": {"x": schema}, "$defs": {"id": {"type": "integer"}}}
    assert repr(with_integers({"x": given}, root)) == repr({"x": sent})


def test_aws_gets_a_number_for_a_long():
    assert to_aws(TEXT, Shape("Id", {"type": "long"}), "Id") == ID
    assert to_aws(TEXT, Shape("Id", {"type": "string"}), "Id") == TEXT
