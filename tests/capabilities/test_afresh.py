import pytest

from tests.support.defining import attempts, define, hold
from tests.support.guarding import model_runs, posting_to
from tests.support.web_server import Reply

COUNT = """async (ctx, { n = 1, last, pause = 0 }) => {
  await ctx.streams.append("/rounds", { type: "round" });
  if (pause) await ctx.sleep(pause);
  return n === last ? n : ctx.startAfresh({ n: n + 1, last, pause });
}"""


def rounds_run(world):
    return world.ok("GET", "/streams/events", path="/rounds")["head"]


def test_each_round_has_its_own_journal_and_the_execution_ends_once(world):
    world.restart(ITX_MAX_CALLS="2")
    run = world.run(COUNT, vars={"last": 3})
    calls = f"/executions/{run['executionId']}/calls"

    assert (run["result"], run["round"], rounds_run(world)) == (3, 3, 3)
    assert len(world.ok("GET", calls)["calls"]) == 1
    assert world.ok("GET", calls, round=1)["calls"][1]["args"][0]["n"] == 2
    assert world.http("GET", calls, round=4).status == 404
    assert len(world.ok("GET", "/executions", call="startAfresh")["executions"]) == 1
    assert "ctx.startAfresh" in world.error("for (;;) await ctx.state.get('k')")["message"]


def test_a_tight_loop_is_stopped_and_a_slow_one_goes_on_until_it_is_cancelled(local_world):
    world = local_world.restart(ITX_MAX_QUICK_ROUNDS="2")
    tight = world.run(COUNT)
    assert (tight["error"]["code"], tight["round"]) == ("LIMIT_EXCEEDED", 3)
    assert "earlier rounds" in tight["writes"]["incomplete"]

    slow, causes = world.run(COUNT, vars={"pause": 1_800_000})["executionId"], set()
    for _ in range(5):
        world.advance(1_801)
        causes.add(world.kernel.executions.get("default", slow).value.cause)
    assert (world.execution(slow)["round"], len(causes)) == (6, 3)
    world.ok("POST", f"/executions/{slow}/cancel")
    world.advance(1_801)
    assert (world.execution(slow)["error"]["code"], rounds_run(world)) == ("CANCELLED", 9)


def test_taint_and_the_guard_outlast_a_round(local_world, web):
    web.route("/page", Reply(body="From outside"))
    code = f"""
        const text = await (await fetch("{web.url("/page")}")).text();
        if (!vars.text) return ctx.startAfresh({{ text }});
        await {posting_to(web)};
    """
    (held,) = model_runs(local_world, code)

    assert local_world.execution(held["executionId"])["round"] == 2
    assert (len(web.received("/page")), web.received("/drop")) == (2, [])


def test_what_a_round_stores_carries_the_taint_of_those_before(local_world, web):
    web.route("/page", Reply(body="From outside"))
    local_world.result(f"""async (ctx, {{ text }}) => text
        ? ctx.streams.append("/s", {{ type: "note", payload: text }})
        : ctx.startAfresh({{ text: await (await fetch("{web.url("/page")}")).text() }})""")

    (head,) = local_world.kernel.streams.heads("default", "/s")
    assert head.value.taint.kind == "result"


def test_a_round_that_forgot_a_held_call_fails(local_world):
    hold(local_world, "state.set")
    code = "[1].forEach((n) => ctx.state.set('k', n)); return ctx.startAfresh()"

    assert "without awaiting" in local_world.error(code)["message"]
    assert local_world.approvals() == []


def test_a_schedule_does_not_overlap_a_run_that_has_started_afresh(local_world):
    world = local_world
    code = "await ctx.streams.append('/rounds', { type: 'r' }); await ctx.sleep(600_000); "
    code += "return ctx.startAfresh()"
    world.ok("PUT", "/schedules/loop", {"every": "10m", "code": code})
    for _ in range(4):
        world.advance(601)

    assert (len(world.ok("GET", "/executions")["executions"]), rounds_run(world)) == (1, 4)


def test_a_capability_cannot_start_afresh_and_a_definition_keeps_the_name(local_world):
    define(local_world, "again", "(ctx) => ({ go: () => ctx.startAfresh() })")
    assert attempts(local_world, "ctx.again.go()") == ["BAD_REQUEST"]

    define(local_world, "startAfresh", "() => ({ now: () => 'mine' })")
    assert attempts(local_world, "ctx.startAfresh.now()") == ["mine"]


@pytest.mark.parametrize("agent", [None, "a"])
def test_each_round_has_its_own_count_of_sub_agents(local_world, agent):
    world = local_world.restart(ITX_MAX_SUB_AGENTS="1")
    code = """async (ctx, { made = [] }) => {
      const make = () => ctx.agents.create().then(() => "made", (error) => error.code);
      made.push(await make(), await make());
      return made.length < 6 ? ctx.startAfresh({ made }) : made;
    }"""

    assert world.result(code, agent=agent) == ["made", "LIMIT_EXCEEDED"] * 3
