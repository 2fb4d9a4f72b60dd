from concurrent.futures import ThreadPoolExecutor

import pytest

from itx.approvals.rules import Rule, RuleSet
from itx.contexts.calls import HttpTarget
from itx.platform.outcomes import Outcome
from tests.support.faults_probe import Probe
from tests.support.web_server import Reply, redirect
from tests.support.world import eventually


def hold(world, *rules):
    world.ok("PUT", "/approval-rules", {"rules": list(rules)})


def decide(world, approval, decision="approve"):
    return world.http("POST", f"/approvals/{approval['approvalId']}", {"decision": decision})


def ended(world, run):
    world.settle()
    return world.execution(run["executionId"])


def test_a_held_call_parks_its_script_until_it_is_approved(world):
    probe = Probe(world)
    hold(world, {"path": "probe.unsafe"})
    run = world.run("[await ctx.probe.read(1), await ctx.probe.unsafe({ to: 'b' })]", agent="a")

    (approval,) = world.approvals()
    assert (approval["path"], approval["args"]) == (["probe", "unsafe"], [{"to": "b"}])
    assert (run["status"], world.agent("a")["status"], probe.runs) == ("waiting", "waiting", [1])

    assert decide(world, approval).status == 200
    assert ended(world, run)["result"] == probe.runs == [1, {"to": "b"}]
    assert world.approvals() == []


def test_the_first_of_many_decisions_wins(world):
    probe = Probe(world)
    hold(world, {"path": "probe"})
    run = world.run("ctx.probe.unsafe('ran').catch((error) => error.code)", agent="a")
    (approval,) = world.approvals()

    with ThreadPoolExecutor(4) as pool:
        answers = pool.map(lambda how: decide(world, approval, how).status, ["approve", "deny"] * 2)
    outcome = list(answers), ended(world, run)["result"], probe.runs
    assert outcome in [([200, 409] * 2, "ran", ["ran"]), ([409, 200] * 2, "DENIED", [])]
    assert len(world.events("a", "approval/decided")) == 1


def test_a_denial_says_who_denied(local_world, probe):
    hold(local_world, {"path": "probe"})
    run = local_world.run("ctx.probe.unsafe(1)")
    decide(local_world, local_world.approvals()[0], "deny")

    error = ended(local_world, run)["error"]
    assert (error["code"], probe.runs) == ("DENIED", [])
    assert "denied by admin" in error["message"]


@pytest.mark.parametrize("decided_late", [False, True])
def test_an_approval_expires_after_a_day(local_world, probe, clock, decided_late):
    hold(local_world, {"path": "probe"})
    run = local_world.run("ctx.probe.unsafe(1)")
    local_world.advance(86_399)
    (approval,) = local_world.approvals()
    clock.advance(1)
    assert local_world.approvals() == []
    if decided_late:
        assert decide(local_world, approval).error == (409, "CONFLICT")
    local_world.advance(0)

    error = ended(local_world, run)["error"]
    assert (error["code"], error["details"]["status"], probe.runs) == ("DENIED", "expired", [])


def test_a_rule_can_let_its_approvals_wait_for_days(local_world, probe):
    week = 7 * 86_400
    too_long = {"rules": [{"path": "probe", "ttlSeconds": 5 * week}]}
    assert local_world.http("PUT", "/approval-rules", too_long).error == (400, "BAD_REQUEST")
    hold(local_world, {"path": "probe", "ttlSeconds": week})
    run = local_world.run("await ctx.probe.unsafe(1); await ctx.probe.unsafe(2)")
    local_world.advance(week - 1)
    decide(local_world, local_world.approvals()[0])
    local_world.settle()
    local_world.advance(week)
    assert (ended(local_world, run)["error"]["code"], probe.runs) == ("DENIED", [1])


def test_an_approval_is_for_one_call_and_outlasts_its_rule(local_world, probe):
    hold(local_world, {"path": "probe"})
    run = local_world.run("await ctx.probe.unsafe(1); await ctx.probe.unsafe(1)")
    decide(local_world, local_world.approvals()[0])
    assert (ended(local_world, run)["status"], probe.runs) == ("waiting", [1])

    hold(local_world)
    decide(local_world, local_world.approvals()[0], "deny")
    assert (ended(local_world, run)["error"]["code"], probe.runs) == ("DENIED", [1])


def test_a_fan_out_is_decided_at_once(local_world, probe):
    hold(local_world, {"path": "probe"})
    run = local_world.run("""
        const sent = Array.from({ length: 40 }, (_, n) => ctx.probe.unsafe(n));
        return (await Promise.allSettled(sent)).filter((each) => each.reason).length;
    """)
    ids = [each["approvalId"] for each in local_world.approvals()]
    assert len(ids) == 40

    local_world.ok("POST", "/approvals", {"decision": "deny", "approvalIds": ids[:3]})
    local_world.ok("POST", "/approvals", {"decision": "approve", "executionId": run["executionId"]})
    assert (ended(local_world, run)["result"], len(set(probe.runs)), len(probe.runs)) == (3, 37, 37)


def test_decisions_reach_more_held_calls_than_fit_in_flight_while_a_script_runs(
    local_world, probe, hang
):
    hold(local_world, {"path": "probe"})
    execution_id = local_world.start(f"""
        const control = new AbortController();
        fetch("{hang}", {{ signal: control.signal }}).catch(() => {{}});
        await Promise.all(Array.from({{ length: 40 }}, (_, n) => ctx.probe.unsafe(n)));
        control.abort();
    """)
    with local_world.working():
        eventually(lambda: len(local_world.approvals()) == 40)
        local_world.ok("POST", "/approvals", {"decision": "approve", "executionId": execution_id})
        assert eventually(lambda: local_world.execution(execution_id)["ok"], seconds=30)
    assert sorted(probe.runs) == list(range(40))


def test_the_loser_of_a_race_is_withdrawn_and_never_acts(local_world, probe):
    hold(local_world, {"path": "probe"})
    run = local_world.run("Promise.race([ctx.probe.unsafe(1), ctx.sleep(1e6).then(() => 'late')])")
    (approval,) = local_world.approvals()
    local_world.advance(1_000)

    assert decide(local_world, approval).error == (409, "CONFLICT")
    run = ended(local_world, run)
    assert (run["result"], probe.runs) == ("late", [])
    assert run["logs"] == ["[itx] ctx.probe.unsafe was cancelled: the script had returned."]


@pytest.mark.parametrize("approved_after", [999, 1_001])
def test_an_approved_call_is_not_begun_once_its_script_has_timed_out(
    local_world, probe, clock, approved_after
):
    hold(local_world, {"path": "probe"})
    run = local_world.run("Promise.race([ctx.probe.unsafe(1), ctx.sleep(1e6).then(() => 'late')])")
    clock.advance(approved_after)
    assert decide(local_world, local_world.approvals()[0]).status == 200
    clock.advance(30)  # No runner comes until both have happened.

    run = ended(local_world, run)
    assert (run["result"], probe.runs) == ("late", [])
    assert run["logs"] == ["[itx] ctx.probe.unsafe was cancelled: the script had returned."]


def test_an_approved_call_that_has_begun_finishes_after_its_script_returns(local_world, probe):
    hold(local_world, {"path": "probe"})
    run = local_world.run("ctx.probe.wait(1).then(console.log); await ctx.sleep(1e6)")
    decide(local_world, local_world.approvals()[0])
    local_world.settle()
    local_world.advance(1_000)

    executions = local_world.kernel.executions
    executions.reply("default", run["executionId"], probe.ids[0], Outcome(value="answered"))
    assert ended(local_world, run)["logs"] == ["answered"]


def test_an_aborted_request_is_withdrawn_while_its_script_goes_on(local_world, web):
    hold(local_world, {"path": "fetch"})
    run = local_world.run(f"""
        const controller = new AbortController();
        setTimeout(() => controller.abort(), 1e6);
        await fetch("{web.url()}", {{ signal: controller.signal }}).catch(() => {{}});
        await ctx.sleep(1e7);
    """)
    assert len(local_world.approvals()) == 1
    local_world.advance(1_000)
    assert (ended(local_world, run)["status"], local_world.approvals()) == ("waiting", [])


def test_a_redirect_cannot_get_round_a_rule(local_world, web):
    elsewhere = f"localhost:{web.port}"
    world = local_world.restart(ITX_EGRESS_ALLOW=f"{web.host},{elsewhere}")
    hold(world, {"path": "fetch", "hosts": [web.host]})
    web.route("/hop", redirect(web.url("/held"), 307))
    web.route("/held", Reply(body="reached"))

    assert world.error(f"fetch('http://{elsewhere}/hop')")["code"] == "DENIED"
    assert web.received("/held") == []

    run = world.run(f"(await fetch('{web.url('/hop')}')).text()")
    decide(world, world.approvals()[0])
    assert ended(world, run)["result"] == "reached"


POST = HttpTarget("POST", "https://api.example.com/a")


@pytest.mark.parametrize(
    ("rule", "path", "target", "held"),
    [
        ({"path": "*"}, "ops.restart", None, True),
        ({"path": "ctx.ops.*"}, "ops.db.drop", None, True),
        ({"path": "ops"}, "ops.restart", None, True),
        ({"path": "ops.restart"}, "ops.restartAll", None, False),
        ({"path": "ops.get-sum"}, "ops.getSum", None, True),
        ({"path": "fetch", "methods": ["post"]}, "fetch", POST, True),
        ({"path": "fetch", "methods": ["DELETE"]}, "fetch", POST, False),
        ({"path": "fetch", "hosts": ["*.example.com"]}, "fetch", POST, True),
        ({"path": "fetch", "hosts": ["example.org"]}, "fetch", POST, False),
        ({"path": "fetch", "methods": ["POST"]}, "crm.update", POST, True),
        ({"path": "*", "methods": ["POST"]}, "ops.restart", None, False),
    ],
)
def test_what_a_rule_matches(rule, path, target, held):
    assert Rule(**rule).matches(path.split("."), target) is held


def test_the_first_rule_that_matches_decides():
    rules = RuleSet(rules=[Rule(path="ops.status", hold=False), Rule(path="ops.*")])
    assert rules.holding(["ops", "status"], None) is None
    assert rules.holding(["ops", "restart"], None).path == "ops.*"
    assert rules.holding(["other"], None) is None


def test_bad_rules_and_decisions_are_refused(local_world):
    for rule in [{"path": "a.*.b"}, {"path": "fetch", "hosts": []}, {"path": "a", "host": "b"}]:
        assert local_world.http("PUT", "/approval-rules", {"rules": [rule]}).status == 400
    for unknown in ("none", "apr_a_b"):
        assert decide(local_world, {"approvalId": unknown}).status == 404
    assert local_world.http("POST", "/approvals", {"decision": "approve"}).status == 400
