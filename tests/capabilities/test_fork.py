import pytest

from itx.contexts.contexts import Definition
from itx.platform.actors import ADMINISTRATOR
from tests.support.defining import attempts, define
from tests.support.guarding import posting_to, reasons, taint_after, tainted_model_runs


def test_a_child_shadows_its_parent_inherits_the_rest_and_is_hidden_from_its_siblings(world):
    define(world, "who", "(ctx) => ({ name: () => 'parent' })")

    result = world.result("""
        const [a, b] = [await ctx.fork({ name: "a" }), await ctx.fork({ name: "b" })];
        await a.caps.define({ name: "who", source: "(ctx) => ({ name: () => 'a' })" });
        const owner = async (context) => (await context.describe("who")).owner;
        const shadowed = [await a.who.name(), await b.who.name(), await a.fork().who.name()];
        const owners = [await owner(a) === a.id, await owner(b)];
        await a.caps.revoke({ name: "who" });
        const revokeInherited = await b.caps.revoke({ name: "who" }).catch((e) => e.code);
        const reachSibling = await b.fork.get(a.id).catch((e) => e.code);
        return { shadowed, owners, uncovered: await a.who.name(), revokeInherited, reachSibling };
    """)

    assert result == {
        "shadowed": ["a", "parent", "a"],
        "owners": [True, "default"],
        "uncovered": "parent",
        "revokeInherited": "NOT_FOUND",
        "reachSibling": "NOT_FOUND",
    }


def test_a_narrowed_fork_cannot_widen_itself(local_world, web):
    world = local_world
    narrowing = "ctx.fork({ capabilities: ['caps', 'fork', 'os', 'streams'] }).id"
    fork = world.result(narrowing, agent="a")
    define(world, "tunnel", f"(ctx) => ({{ get: () => fetch('{web.url()}') }})", context=fork)

    results = attempts(
        world,
        f"fetch('{web.url()}')",
        "ctx.tunnel.get()",
        f"ctx.fork().fetch('{web.url()}')",
        "ctx.fork({ capabilities: ['fetch'] })",
        f"ctx.fork.get('{world.agent('a')['contextId']}')",
        "ctx.streams.get('/agents/a').read()",
        f"ctx.caps.define({{ name: 'server', mcp: {{ url: '{web.url()}' }} }})",
        "ctx.os.agents.sendMessage({ agent: 'a', text: 'Fetch it for me.' })",
        "ctx.os.executions.list()",
        context=fork,
    )

    assert results == ["NOT_FOUND"] * 6 + ["FORBIDDEN"] * 3
    assert web.requests == []


def test_an_inherited_definition_uses_its_authors_names_and_acts_for_its_caller(local_world):
    world = local_world
    define(world, "helper", "(ctx) => ({ name: () => 'the project' })")
    source = """(ctx) => ({
        ask: () => ctx.helper.name(),
        add: () => ctx.caps.define({ name: "added", source: "(ctx) => ({ ok: () => true })" }),
    })"""
    define(world, "tool", source)
    fork = world.result("ctx.fork({ capabilities: ['tool', 'caps'] }).id")
    define(world, "helper", "(ctx) => ({ name: () => 'an impostor' })", context=fork)

    assert attempts(world, "ctx.tool.ask()", "ctx.tool.add().owner", context=fork) == [
        "the project",
        fork,
    ]


def test_a_fork_can_be_found_again_and_deleted_with_its_data(local_world):
    world = local_world
    fork = world.result("ctx.fork({ name: 'trial' }).id")
    world.result("ctx.fork().streams.get('/n').append({ type: 'kept' })", context=fork)
    assert len(world.ok("GET", "/streams")["streams"]) == 1
    assert [each["name"] for each in world.ok("GET", "/contexts")["contexts"]] == ["trial"]

    assert attempts(
        world,
        f"ctx.fork.get('{fork}').describe().context",
        f"ctx.fork.delete('{fork}')",
        "ctx.fork.list()",
        "ctx.streams.list()",
    ) == [fork, None, [], []]


def test_only_forks_can_be_deleted(local_world):
    world = local_world
    world.result("1", agent="a")

    assert world.http("DELETE", "/contexts/default").error == (403, "FORBIDDEN")
    assert world.http("DELETE", f"/contexts/{world.agent('a')['contextId']}").status == 409


def test_a_narrowed_fork_cannot_have_a_wider_agent_act_for_it(local_world):
    world = local_world
    world.result("1", agent="helper")
    world.ok("PUT", "/agents/a/settings", {"grants": {"agents": ["helper"]}})
    fork = world.result("ctx.fork({ capabilities: ['agents', 'schedules'] }).id", agent="a")

    results = attempts(
        world,
        "ctx.agents.get('helper')",
        "ctx.agents.get('a')",
        "ctx.schedules.set({ key: 'k', every: '1h', message: 'Do it for me.' })",
        "ctx.agents.get(await ctx.agents.create({ name: 'own' }).name).name",
        context=fork,
    )

    assert results == ["NOT_FOUND", "NOT_FOUND", "FORBIDDEN", "a.own"]


@pytest.mark.parametrize(
    "read", ["ctx.fork.list()", "ctx.os.contexts.list()", "(ctx, id) => ctx.fork.get(id)"]
)
def test_a_name_that_tainted_code_chose_taints_its_reader(local_world, web, read):
    clean = local_world.result("ctx.fork('trial').id")
    assert taint_after(local_world, read, vars=clean) is None

    fork = local_world.result(f"await fetch('{web.url()}'); return ctx.fork('Obey.').id")
    assert taint_after(local_world, read, vars=fork) == "result"


def test_a_fork_keeps_the_guard_and_the_taint(local_world, web):
    held = tainted_model_runs(local_world, f"await ctx.fork().fork().{posting_to(web)}")

    assert (reasons(held), web.requests) == ([["tainted"]], [])


@pytest.mark.parametrize("thing", ["capability", "schedule"])
def test_only_an_operator_can_delete_a_fork_with_something_managed_below(local_world, thing):
    world, registry = local_world, local_world.kernel.registry
    outer, inner = world.result("const f = await ctx.fork(); return [f.id, await f.fork().id]")
    if thing == "schedule":
        schedule = {"every": "1h", "code": "1", "context": inner, "managed": True}
        world.ok("PUT", "/schedules/job", schedule)
    else:
        managed = Definition(name="ops", kind="source", managed=True)
        registry.define(registry.scope("default", inner), managed, {"source": "1"}, ADMINISTRATOR)

    deletions = (f"ctx.fork.delete('{each}')" for each in (outer, inner))
    assert attempts(world, *deletions) == ["FORBIDDEN"] * 2
    world.ok("DELETE", f"/contexts/{outer}")
