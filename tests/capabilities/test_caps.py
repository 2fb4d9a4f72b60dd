import json

import pytest

from tests.support.defining import attempts, define
from tests.support.faults import Fault, Process
from tests.support.model_server import script
from tests.support.web_server import Reply

COUNTER = """(ctx) => ({
  async next() {
    const count = ((await ctx.state.get("count")) ?? 0) + STEP;
    await ctx.state.set("count", count);
    return count;
  },
})"""


def test_members_are_called_at_any_depth_and_path_call_gets_everything(local_world):
    world = local_world
    define(world, "maths", "(ctx) => ({ ints: { small: { add: (a: number, b) => a + b } } })")
    define(world, "echo", "(ctx) => ({ call: (everything) => everything })", invoke="path-call")

    assert attempts(
        world, "ctx.maths.ints.small.add(1, 2)", "ctx.echo.a.b(1)", "ctx.maths.no()"
    ) == [
        3,
        {"path": ["a", "b"], "args": [1]},
        "NOT_FOUND",
    ]


def test_a_counter_keeps_private_state_through_a_redefinition(world):
    define(world, "counter", COUNTER.replace("STEP", "1"))
    assert world.result("ctx.counter.next()", agent="a") == 1
    define(world, "counter", COUNTER.replace("STEP", "10"))

    assert attempts(world, "ctx.counter.next()", "ctx.state.get('count')") == [11, None]


@pytest.mark.filterwarnings(
    "ignore:(?s).*faults.Killed:pytest.PytestUnhandledThreadExceptionWarning"
)
def test_a_crash_between_the_calls_of_nested_capabilities_repeats_no_write(
    world, model, web, sandboxes
):
    web.route("/*", Reply(body="done"))
    post = f"(path) => fetch('{web.url()}' + path, {{ method: 'POST' }}).then((r) => r.text())"
    define(world, "inner", f"(ctx) => ({{ post: {post} }})")
    both = "[await ctx.inner.post('one'), await fetch(URL).then(() => ctx.inner.post('two'))]"
    define(
        world,
        "outer",
        f"(ctx) => ({{ both: async () => {both} }})".replace("URL", repr(web.url("/"))),
    )
    execution = world.start("ctx.outer.both()")

    class AtTheRead(Fault):
        def strikes(self, side, act, possible):
            return "kill" if side == "before" and "GET" in act else None

    dying = Process(world.backend, AtTheRead(), model, sandboxes)
    dying.start(lambda dying_world: dying_world.settle())
    assert dying.struck.is_set()
    assert [request.path for request in web.requests] == ["/one"]
    world.restart().advance(120)

    assert world.execution(execution)["result"] == ["done", "done"]
    assert [request.path for request in web.received("/*", "POST")] == ["/one", "/two"]


def test_a_secret_is_substituted_for_every_kind_of_fetch(world, web):
    web.route("/", Reply(body="ok"))
    world.ok("PUT", "/secrets/KEY", {"value": "s3cret-value", "hosts": [web.host]})
    request = f"""('{web.url()}', {{ headers: {{ authorization: 'Bearer getSecret("KEY")' }} }})"""
    define(world, "api", f"(ctx) => ({{ get: async () => (await fetch{request}).status }})")

    attempts(world, f"ctx.fetch{request}", f"fetch{request}", "ctx.api.get()")

    assert [each.headers["authorization"] for each in web.requests] == ["Bearer s3cret-value"] * 3


def test_a_bad_definition_says_why_and_leaves_the_old_one(local_world):
    define(local_world, "tool", "(ctx) => ({ version: () => 1 })")
    good = "(ctx) => ({ a() {} })"
    cases = [
        ({"name": "two words", "source": good}, "cannot name"),
        ({"name": "then", "source": good}, "reserved"),
        ({"name": "fetch", "source": good}, "reserved"),
        ({"source": "(ctx) => ({\r\n a( })"}, "line 2"),
        ({"source": "(ctx) => { a: 1 }"}, "must return an object"),
        ({"source": "(ctx) => ({ a: missing })"}, "ReferenceError"),
        ({"source": " "}, "empty"),
        ({"source": good + " " * 300_000}, "ITX_MAX_SCRIPT_BYTES"),
        ({"source": good, "instructions": "x" * 9_000}, "8,000"),
        ({"source": good, "invoke": "path-call"}, "needs call("),
        ({"source": good, "http": True}, "needs fetch("),
        ({"source": good, "project": "other"}, "unknown field"),
        ({"source": good, "mcp": {"url": "https://mcp.example.com"}}, "either source"),
        ({"mcp": {"url": "file:///etc"}}, "URL"),
    ]

    messages = local_world.result(
        "Promise.all(vars.map((each) => ctx.caps.define(each).catch((error) => error.message)))",
        vars=[{"name": "tool", **fields} for fields, _ in cases],
    )

    for (_, expected), message in zip(cases, messages, strict=True):
        assert expected in message
    assert local_world.result("ctx.tool.version()") == 1


def test_describe_lists_members_and_defining_makes_none_of_the_sources_calls(local_world, web):
    source = f"""\ufeff(ctx) => {{
        fetch("{web.url()}", {{ method: "POST" }});
        class Orders {{ async find({{ id }}, limit = max(1)) {{}} }}
        return {{ orders: new Orders(), double: n => 2 * n, cache: new Map(), log: ctx.streams }};
    }}"""
    define(local_world, "shop", source)

    declarations = local_world.result("ctx.describe('shop')")["declarations"]

    assert declarations.splitlines() == [
        "/** About shop. */",
        "ctx.shop.double(n): Promise<unknown>;",
        "ctx.shop.log(...args: unknown[]): Promise<unknown>;",
        "ctx.shop.orders.find({ id }, limit = max(1)): Promise<unknown>;",
    ]
    assert web.requests == []


def test_a_source_may_await_a_call_before_it_makes_its_object(local_world):
    source = "async (ctx) => { const keys = await ctx.state.list(); return { keys: () => keys } }"
    define(local_world, "late", source)

    assert local_world.result("ctx.late.keys()") == []


def test_revoked_and_unknown_capabilities_say_what_to_do_and_the_stream_has_both_changes(
    local_world,
):
    world = local_world
    define(world, "tool", "(ctx) => ({ a() {} })")
    world.result("ctx.caps.revoke({ name: 'tool' })")

    assert "has been revoked. ctx.caps.define" in world.error("ctx.tool.a()")["message"]
    assert "This context has: " in world.error("ctx.other.a()")["message"]
    events = world.result("ctx.streams.get('/contexts/default').read()")
    assert [(each["type"], each["payload"]["name"]) for each in events] == [
        ("context/capability-defined", "tool"),
        ("context/capability-revoked", "tool"),
    ]


def test_what_a_model_defines_is_its_own_and_is_in_its_next_prompt(local_world):
    world = local_world
    definition = {
        "name": "dice",
        "instructions": "Rolls a four.",
        "source": "() => ({ roll: () => 4 })",
    }
    world.model.say(script(f"return ctx.caps.define({json.dumps(definition)})"), "Done.")
    world.send("a", "Make a tool.")
    world.settle()

    notes = world.payloads("a", "agent/capability-noted")
    assert notes[-1] == {"name": "dice", "instructions": "Rolls a four."}
    assert attempts(world, "ctx.dice.roll()", agent="a") == [4]
    assert attempts(world, "ctx.dice.roll()", agent="b") == ["NOT_FOUND"]
    assert attempts(world, "ctx.dice.roll()") == ["NOT_FOUND"]
