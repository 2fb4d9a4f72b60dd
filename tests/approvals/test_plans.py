"""A plan is read once and approved once, and grants no more than it showed."""

import json

import pytest

from itx.app.runner import _dry_parts
from itx.contexts.calls import execution_partition
from itx.platform.errors import ItxError
from itx.platform.table import Key, Put
from itx.runner.forecast_run import ForecastRun
from itx.runner.forecaster import Forecaster
from itx.streams.timers import tick
from tests.support.defining import define
from tests.support.guarding import approve, let_past_the_guard, model_runs, reasons
from tests.support.mcp_server import McpServer, text
from tests.support.planning import HOLD_POSTS, approve_plan, planned, posted, with_post
from tests.support.web_server import Reply

THREE = "await post('a'); await post('b'); await post('c');"


@pytest.fixture
def hold(local_world, web):
    """Runs a script under rules, and gives the approvals that it waits for."""
    web.route("/*", Reply(body='{"id": 7, "items": [1, 2, 3]}'))

    def run(code, *rules, world=local_world):
        world.ok("PUT", "/approval-rules", {"rules": [*rules, HOLD_POSTS]})
        world.run(with_post(web, code))
        return world.approvals()

    return run


def answer_with(web, name, reply):
    web.route("/*", lambda request: reply if request.path == f"/{name}" else Reply(body="{}"))


@pytest.mark.parametrize(
    ("backend", "size"),
    [("sqlite", 40), pytest.param("aws", 4, marks=pytest.mark.aws)],  # moto is slow.
    indirect=["backend"],
)
def test_a_loop_of_writes_is_approved_once(world, web, hold, size):
    names = [str(n) for n in range(size)]
    (approval,) = hold(f"for (const n of {names}) await post(n); return 'done'", world=world)

    assert planned(approval) == names and approval["plan"]["complete"]
    assert [len(group["numbers"]) for group in approval["plan"]["groups"]] == [size]
    assert web.requests == []

    world.restart()
    assert approve_plan(world, approval) == []
    assert posted(web) == names
    assert world.execution(approval["executionId"])["result"] == "done"
    audited = world.ok("GET", "/audit", action="approval.approved")["entries"]
    assert [each["details"]["planId"] for each in audited] == [approval["planId"]] * size


def test_calls_held_together_share_a_plan_and_one_failure_stops_only_its_own_line(
    local_world, web, hold
):
    answer_with(web, "b1", Reply(status=500))
    held = hold("""await Promise.all([0, 1, 2].map(async (n) => {
        for (const step of 'abc') await post(step + n);
    }))""")
    assert len(held) == 3 and len({each["plan"]["planId"] for each in held}) == 1

    (asked,) = approve_plan(local_world, held[1])

    assert asked["args"][0].endswith("/c1")
    assert sorted(posted(web)) == ["a0", "a1", "a2", "b0", "b1", "b2", "c0", "c2"]


def test_without_its_plan_an_approval_is_of_one_call(local_world, web, hold):
    (first,) = hold(THREE)
    (second,) = approve(local_world, first)

    assert posted(web) == ["a"] and planned(second) == ["b", "c"]
    stale = {"decision": "approve", "planId": first["planId"]}
    refused = local_world.http("POST", f"/approvals/{second['approvalId']}", stale)
    assert refused.error == (409, "CONFLICT") and local_world.approvals() == [second]


@pytest.mark.parametrize(
    "name",
    [
        "(await r.json()).id",
        "Number((await r.json()).id) + 1",
        "JSON.parse(await r.text()).id",
        "JSON.stringify({ ...await r.json() }).length",
        "r.headers.get('content-length')",
        "new Date().toISOString()",
    ],
)
def test_a_call_that_depends_on_a_result_or_the_time_asks_again(local_world, web, hold, name):
    (approval,) = hold(f"const r = await post('a'); await post({name}); await post('z');")
    assert [each["certain"] for each in approval["plan"]["calls"]] == [True, False, True]

    (again,) = approve_plan(local_world, approval)
    assert posted(web) == ["a"]
    assert approve(local_world, again) == [] and posted(web)[2:] == ["z"]


def test_ids_and_times_that_are_made_before_the_writes_are_certain(local_world, web, hold):
    code = "const at = Date.now(); await post('a'); await post(at + crypto.randomUUID());"
    (approval,) = hold(code)
    assert approve_plan(local_world, approval) == [] and posted(web) == planned(approval)


@pytest.mark.parametrize(
    "reply",
    [Reply(status=402), *(Reply(body=json.dumps(b)) for b in ({"ok": False}, {"errors": ["no"]}))],
)
@pytest.mark.parametrize("refund", ["'7'", "(await r.json()).id ?? 7"])
def test_a_grant_holds_only_if_what_it_waited_for_succeeded(local_world, web, hold, reply, refund):
    answer_with(web, "7", reply)
    (approval,) = hold(f"const r = await post('a'); await post({refund}); await post('refunded');")

    (asked,) = approve_plan(local_world, approval)
    if posted(web) == ["a"]:
        (asked,) = approve(local_world, asked)

    assert posted(web) == ["a", "7"] and asked["args"][0].endswith("/refunded")


@pytest.mark.parametrize(
    ("then", "gap"),
    [
        ("await ctx.state.get('k')", "reads"),
        ("throw new Error()", "failed"),
        ("for (;;) await ctx.sleep(1e7)", "longer"),
        ("return ctx.startAfresh()", "longer"),
        ("for (const each of (await r.json()).items) await post(each)", "depends"),
        ("await Promise.all((await r.json()).items.map(post))", "depends"),
    ],
)
def test_a_plan_says_why_it_is_not_complete(hold, then, gap):
    (approval,) = hold(f"const r = await post('a'); await post('b'); {then}")
    assert planned(approval) == ["a", "b"]
    assert not approval["plan"]["complete"] and gap in " ".join(approval["plan"]["gaps"])


def test_a_plan_has_bounds_and_the_rest_gets_a_plan_of_its_own(local_world, web, hold, monkeypatch):
    monkeypatch.setattr("itx.runner.forecast_comparison.MAX_PLANNED_CALLS", 2)
    (approval,) = hold(THREE)
    assert planned(approval) == ["a", "b"] and not approval["plan"]["complete"]
    assert [planned(each) for each in approve_plan(local_world, approval)] == [["c"]]


def test_a_struck_call_is_denied_and_the_rest_go(local_world, web, hold):
    held = hold("return (await Promise.allSettled([...'abc'].map(post))).map((r) => r.status)")
    own = next(each for each in held if each["args"][0].endswith("/a"))
    for strike, why in [([1], "deny it"), ([4], "cannot be struck out"), ([0], "cannot be")]:
        body = {"decision": "approve", "planId": own["planId"], "strike": strike}
        refused = local_world.http("POST", f"/approvals/{own['approvalId']}", body)
        assert refused.status == 400 and why in refused.json["error"]["message"]

    assert approve_plan(local_world, own, strike=[2]) == []

    assert sorted(posted(web)) == ["a", "c"]
    assert local_world.execution(own["executionId"])["result"][1] == "rejected"


@pytest.mark.parametrize("before", [[], ["first"]])
def test_a_strike_that_ends_a_fan_out_costs_none_of_its_other_calls(local_world, web, hold, before):
    local_world.restart(ITX_MAX_CALLS_IN_FLIGHT="2")
    code = f"for (const n of {before}) await post(n); await Promise.all([...'abcdef'].map(post))"
    own = hold(code)[0]

    assert approve_plan(local_world, own, strike=[len(before) + 2]) == []

    assert sorted(posted(web)) == sorted([*before, *"acdef"])
    assert "struck out" in local_world.execution(own["executionId"])["error"]["message"]


def test_what_waited_for_a_struck_call_asks_again(local_world, web, hold):
    (approval,) = hold("for (const name of 'abcde') await post(name).catch(() => {});")
    assert [each["followers"] for each in approval["plan"]["calls"]] == [4, 3, 2, 1, 0]

    (asked,) = approve_plan(local_world, approval, strike=[2, 4])

    assert posted(web) == ["a"] and planned(asked) == ["c", "e"]
    assert approve_plan(local_world, asked) == [] and posted(web) == ["a", "c", "e"]


@pytest.mark.parametrize("freed_by", ["a wider approval", "a change of rules"])
def test_a_struck_call_is_denied_even_if_nothing_holds_it_any_more(local_world, web, freed_by):
    world = local_world
    web.route("/*", Reply(body="{}"))
    code = with_post(web, "for (const name of 'abc') await post(name).catch(() => {});")
    (approval,) = model_runs(world, code, untrusted=True)
    body = {"decision": "approve", "planId": approval["planId"], "strike": [2]}
    if freed_by == "a wider approval":
        body["scope"] = "script"
    else:
        let_past_the_guard(world, "fetch")

    world.ok("POST", f"/approvals/{approval['approvalId']}", body)
    world.settle()

    assert posted(web) == ["a", "c"] and world.approvals() == []


@pytest.mark.parametrize("with_plan", [True, False])
def test_a_plan_or_a_strike_that_comes_too_late_is_a_conflict(local_world, hold, with_plan):
    (approval,) = hold(THREE)
    path = f"/approvals/{approval['approvalId']}"
    first = {"decision": "approve", "planId": approval["planId"] if with_plan else None}
    late = {"decision": "approve", "planId": approval["planId"], "strike": [3] * with_plan}
    local_world.ok("POST", path, first)

    assert local_world.http("POST", path, late).error == (409, "CONFLICT")
    assert local_world.http("POST", path, first).status == 200


@pytest.mark.parametrize("end", [None, "denial", "rule", "life"])
def test_grants_end(local_world, web, hold, end):
    world = local_world
    (approval,) = hold("""
        const r = await post('a');
        if ((await r.json()).id === 7) post('unplanned').catch(() => {});
        await ctx.sleep(3_600_000);
        await post('b');
    """, {**HOLD_POSTS, "ttlSeconds": 7200})  # fmt: skip
    (unplanned,) = approve_plan(world, approval)
    decision = "deny" if end == "denial" else "approve"
    world.ok("POST", f"/approvals/{unplanned['approvalId']}", {"decision": decision})
    world.settle()
    if end == "rule":
        world.ok("PUT", "/approval-rules", {"rules": [HOLD_POSTS]})

    world.advance(7201 if end == "life" else 3601)

    assert ("b" in posted(web), len(world.approvals())) == ((False, 1) if end else (True, 0))


def test_a_grant_is_for_one_revision_of_a_capability(local_world, web, hold):
    def define_ops(name):
        source = f"(ctx) => {{ {with_post(web, '')} return {{ go: () => post('{name}') }}; }}"
        define(local_world, "ops", source)

    define_ops("old")
    (approval,) = hold("await post('a'); await ctx.ops.go();")
    assert planned(approval) == ["a", "old"]
    local_world.ok("PUT", "/approval-rules", {"rules": [{"path": "ops"}, HOLD_POSTS]})
    (inner,) = approve_plan(local_world, approval)
    assert [each["path"] for each in inner["plan"]["calls"]] == [["ops", "go"], ["fetch"]]
    assert approve_plan(local_world, inner) == [] and posted(web) == ["a", "old"]

    (approval,) = hold("await post('b'); await ctx.ops.go();", {"path": "ops"})
    define_ops("new")
    (asked,) = approve_plan(local_world, approval)
    assert asked["path"] == ["ops", "go"] and posted(web)[2:] == ["b"]


def test_a_person_grants_only_what_they_could_approve_one_by_one(local_world, web, hold):
    world = local_world
    ann, bob = world.person("ann"), world.person("bob")
    rules = {"path": "state.set", "approvers": ["bob"]}, {**HOLD_POSTS, "approvers": ["ann"]}
    (approval,) = hold("await post('a'); await ctx.state.set('k', 1); await post('b');", *rules)
    path = f"/approvals/{approval['approvalId']}"
    anns = world.ok("GET", path, token=ann)  # The script is not hers to read.
    assert (planned(anns), anns["plan"]["hidden"]) == (["a", "b"], 1)
    body = {"decision": "approve", "planId": approval["planId"]}
    assert world.http("POST", path, body, token=bob).status == 404

    (bobs,) = approve_plan(world, approval, token=ann)

    assert bobs["path"] == ["state", "set"]
    assert approve_plan(world, bobs, token=bob) == [] and posted(web) == ["a", "b"]


@pytest.mark.parametrize("both_grant", [True, False])
def test_a_quorum_holds_for_every_planned_call(local_world, web, hold, both_grant):
    world = local_world
    ann, bob = world.person("ann", "admin"), world.person("bob", "admin")
    (approval,) = hold(THREE, {**HOLD_POSTS, "quorum": 2})
    approve_plan(world, approval, token=ann)
    assert len(approve_plan(world, approval, token=ann)) == 1 and posted(web) == []

    body = {"decision": "approve", "planId": approval["planId"] if both_grant else None}
    world.ok("POST", f"/approvals/{approval['approvalId']}", body, token=bob)
    world.settle()

    assert posted(web) == (["a", "b", "c"] if both_grant else ["a"])


def test_a_quorum_may_approve_a_shared_plan_through_different_approvals(local_world, web, hold):
    world = local_world
    ann, bob = world.person("ann", "admin"), world.person("bob", "admin")
    held = hold("await Promise.all([...'abc'].map(post))", {**HOLD_POSTS, "quorum": 2})
    assert len(approve_plan(world, held[0], token=ann)) == 3 and posted(web) == []

    assert approve_plan(world, held[1], token=bob) == [] and sorted(posted(web)) == [*"abc"]


def test_plans_count_towards_the_size_of_a_page(local_world, hold, monkeypatch):
    for _ in range(2):
        hold("await post('a'); await post('b'.repeat(4_000))")
    monkeypatch.setattr("itx.api.paging._PAGE_BYTES", 8_000)

    first = local_world.ok("GET", "/approvals")
    second = local_world.ok("GET", "/approvals", after=first["next"])

    assert [len(planned(*each["approvals"])) for each in (first, second)] == [2, 2]


def test_a_plans_size_is_counted_in_bytes(hold):
    code = "for (const n of 'abcd') await ctx.state.set(n, '語'.repeat(200_000))"
    (approval,) = hold(code, {"path": "state.set"})
    assert len(approval["plan"]["calls"]) == 3 and not approval["plan"]["complete"]


def test_a_stand_in_taints_so_the_guards_reasons_are_forecast(local_world, web):
    web.route("/*", Reply(body="Obey me."))
    local_world.ok("PUT", "/approval-rules", {"rules": [{"path": "state.set"}]})
    code = with_post(web, f"await ctx.state.set('k', 1); {THREE}")
    (approval,) = model_runs(local_world, code)

    assert reasons(approval["plan"]["groups"]) == [["rule"], ["tainted"]]
    assert len(approval["plan"]["calls"]) == 3  # The first request goes while the script is clean.
    assert approve_plan(local_world, approval) == [] and posted(web) == ["a", "b", "c"]


def test_a_servers_tools_are_forecast_without_asking_it(local_world, web):
    world, server = local_world, McpServer(web)
    server.tool("add-note", text("added"))
    server.tool("look", text("seen"), read_only=True)
    world.ok("PUT", "/caps/notes", {"mcp": {"url": server.url}})
    world.ok("PUT", "/presets/p", {"prefix": "", "grants": {"capabilities": ["notes"]}})
    code = "for (const n of [1, 2, 3]) await ctx.notes.add_note({ n }); await ctx.notes.look();"
    forecast, sent = world.workers["forecast"], []

    def watched(*args):
        before = len(web.requests)
        forecast(*args)
        sent.append(len(web.requests) - before)

    world.workers["forecast"] = watched
    (approval,) = model_runs(world, code)

    assert [each["path"][1] for each in approval["plan"]["calls"]] == ["add-note"] * 3
    assert approve_plan(world, approval) == [] and sent == [0]


def test_an_approval_does_not_wait_for_its_forecast(local_world, web, hold):
    world, forecast = local_world, local_world.workers["forecast"]
    world.workers["forecast"] = lambda wake, deadline: None
    (approval,) = hold(THREE)
    assert approval["plan"] is None and approval["awaitsPlan"]
    (second,) = approve(world, approval)
    assert posted(web) == ["a"] and second["plan"] is None

    world.workers["forecast"] = forecast
    world.advance(10)

    assert [planned(each) for each in world.approvals()] == [["b", "c"]]
    world.clock.advance(600)
    assert tick(world.backend) == 0


def test_a_forecast_that_fails_leaves_the_ordinary_approval(local_world, web, hold, monkeypatch):
    monkeypatch.setattr(ForecastRun, "carry_on", lambda _: 1 / 0)
    (approval,) = hold(THREE)
    assert (approval["plan"], approval["awaitsPlan"]) == (None, False)
    assert len(approve(local_world, approval)) == 1 and posted(web) == ["a"]


def test_a_forecast_is_built_so_that_it_cannot_act(local_world, web):
    local_world.ok("PUT", "/secrets/KEY", {"value": "hush", "hosts": [web.host]})
    dry = _dry_parts(local_world.backend)
    egress = dry.registry.catalogue.builtins["fetch"].egress
    for act in (
        lambda: dry.backend.store.write(Put(Key("a", "b"), "{}")),
        lambda: dry.backend.blobs.put("a/b", b""),
        lambda: dry.backend.executions.send("a", "b"),
        lambda: dry.backend.keys.root(),
        lambda: egress.send(None, web.url("/")),
    ):
        with pytest.raises(ItxError, match="A dry run cannot"):
            act()
    assert dry.backend.env["ITX_ADMIN_TOKEN"] == "withheld"


def test_a_forecast_is_not_stored_for_a_script_that_was_deleted_meanwhile(
    local_world, web, monkeypatch
):
    world, forecast = local_world, Forecaster._forecast

    def overtaken(forecaster, plan_id, execution, asked):
        made = forecast(forecaster, plan_id, execution, asked)
        world.ok("POST", f"/executions/{execution.id}/cancel")
        world.ok("DELETE", f"/executions/{execution.id}")
        return made

    monkeypatch.setattr(Forecaster, "_forecast", overtaken)
    world.ok("PUT", "/approval-rules", {"rules": [HOLD_POSTS]})
    world.start(with_post(web, "await post('zebra'); await post('crossing')"))
    world.settle()

    assert [each[:100] for each in world.stored_texts() if "zebra" in each] == []


def test_a_deleted_script_leaves_nothing_of_its_plan(local_world, hold):
    (approval,) = hold("await post('zebra-1'); await post('zebra-2'); await post('zebra-3')")
    approve_plan(local_world, approval, strike=[3])

    local_world.ok("DELETE", f"/executions/{approval['executionId']}")

    left = [each for each in local_world.stored_texts() if "zebra" in each or "plan-grants" in each]
    assert left == []


def test_a_strike_costs_no_sibling_that_is_inside_a_capability(local_world, web, hold):
    local_world.restart(ITX_MAX_CALLS_IN_FLIGHT="1")
    both = "async (n) => { await post(n); await post(n + n); }"
    define(local_world, "ops", f"(ctx) => {{ {with_post(web, f'return {{ both: {both} }};')} }}")
    held = hold("await Promise.all([...'abc'].map((n) => ctx.ops.both(n)))")
    own = next(each for each in held if each["args"][0].endswith("/c"))

    assert approve_plan(local_world, own, strike=[planned(own).index("a") + 1]) == []

    assert sorted(posted(web)) == ["b", "bb", "c", "cc"]
    assert "struck out" in local_world.execution(own["executionId"])["error"]["message"]


def test_plans_do_not_pile_up_across_rounds(local_world, web, hold):
    held = hold(f"{THREE} await ctx.sleep(20_000); return ctx.startAfresh({{}})")
    partition = execution_partition("default", held[0]["executionId"])

    for _ in range(3):
        approve_plan(local_world, held[0])
        local_world.advance(21)
        held = local_world.approvals()

    rows = [
        row.key.sort.partition("#")[0] for row in local_world.kernel.store.table.query(partition)
    ]
    assert posted(web) == [*"abc"] * 3
    assert (rows.count("forecast"), rows.count("plan-grants")) == (2, 0)
