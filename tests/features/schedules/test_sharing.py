"""The threads of a channel share their schedules, and none gains another's authority by it."""

import json

import pytest

from itx.features.schedules.records import schedule_key
from itx.platform.table import Delete, Put
from tests.support.guarding import model_runs, taint_after, tainted_model_runs

A, B, ELSEWHERE = "slack.t1.c100.1.1", "slack.t1.c100.2.2", "slack.t1.c200.3.3"
COUNT = "ctx.state.update('runs', (runs) => (runs ?? 0) + 1)"


def setting(**task):
    return f"ctx.schedules.set({json.dumps({'key': 'digest', **task})})"


def only(world):
    (schedule,) = world.ok("GET", "/schedules")["schedules"]
    return schedule


def runs(world):
    return [world.result("ctx.state.get('runs')", agent=agent) for agent in (A, B)]


def test_another_thread_moves_the_time_and_makes_no_second_schedule(world):
    world.result(setting(cron="0 8 * * *", timezone="Europe/Paris", code=COUNT), agent=A)
    assert world.result("ctx.schedules.list()", agent=ELSEWHERE) == []
    assert world.error("ctx.schedules.cancel('digest')", agent=ELSEWHERE)["code"] == "NOT_FOUND"
    world.result(setting(cron="0 9 * * *"), agent=B)

    moved = only(world)
    assert (moved["agent"], moved["nextAt"][11:16]) == (A, "08:00")
    world.advance(24 * 3600)
    assert runs(world) == [1, None]
    (seen,) = world.result("ctx.schedules.list()", agent=B)
    assert (seen["lastRun"]["ok"], seen["lastRun"]["result"]) == (True, None)
    assert not seen["readOnly"]

    world.result("ctx.schedules.cancel('digest')", agent=B)
    assert world.error("ctx.schedules.cancel('digest')", agent=A)["code"] == "NOT_FOUND"


def test_new_text_runs_in_the_thread_that_gave_it(world):
    world.result(setting(every="1h", code="'private'"), agent=A)
    world.advance(3_601)
    due = only(world)["nextAt"]
    taken = world.result(setting(every="1h", code=COUNT, overwrite=True), agent=B)
    assert (taken["agent"], taken["nextAt"], taken["lastRun"]["result"]) == (B, due, None)
    world.advance(3_601)
    assert (only(world)["agent"], runs(world)) == (B, [None, 1])


def test_another_threads_job_is_replaced_only_on_purpose(local_world):
    world, new = local_world, {"cron": "0 9 * * *", "message": "New."}
    world.result(setting(cron="0 8 * * *", timezone="Europe/Paris", message="Old."), agent=A)

    assert world.error(setting(**new), agent=B)["code"] == "CONFLICT"
    assert (only(world)["message"], only(world)["cron"]) == ("Old.", "0 8 * * *")
    taken = world.result(setting(**new, overwrite=True), agent=B)
    assert (taken["message"], taken["timezone"]) == ("New.", "Europe/Paris")


def test_a_schedule_that_another_thread_makes_again_waits_for_the_old_run(local_world):
    world = local_world
    world.result(setting(every="1h", code="ctx.sleep(5_400_000)"), agent=A)
    world.advance(3_601)
    world.result("ctx.schedules.cancel('digest')", agent=B)
    world.result(setting(every="1h", code=COUNT), agent=B)
    world.advance(3_601)
    assert runs(world) == [None, None]
    world.advance(1_800)
    world.advance(1_800)
    assert runs(world) == [None, 1]


def test_a_change_of_times_neither_cleans_a_schedule_nor_makes_it_an_operators(world):
    tainted_model_runs(world, f"await {setting(every='1h', code=COUNT)}; return 1", agent=A)
    assert taint_after(world, "ctx.schedules.list()", agent=B) is not None
    for task in ({"every": "2h"}, {"every": "3h", "code": COUNT}):
        world.result(setting(**task), agent=B)
        assert only(world)["guarded"] and only(world)["tainted"]


def test_a_model_that_moves_an_operators_schedule_puts_it_under_the_guard(world):
    world.result(setting(every="1h", code=COUNT), agent=A)
    model_runs(world, f"await {setting(every='2h')}; return 1", agent=B)
    assert (only(world)["every"], only(world)["guarded"]) == ("2h", True)


def test_a_paused_schedule_does_not_run_or_catch_up(world):
    world.result(setting(every="1h", code=COUNT), agent=A)
    assert world.result("ctx.schedules.pause('digest')", agent=B)["status"] == "paused"
    world.advance(3 * 3600 + 60)
    assert world.result("ctx.schedules.resume('digest')", agent=B)["status"] == "scheduled"
    world.advance(60)
    assert runs(world) == [None, None]
    world.advance(3600)
    assert runs(world) == [1, None]


@pytest.mark.parametrize("managed", [True, False])
def test_an_operators_schedule_for_the_channel_is_read_only(local_world, managed):
    fields = {"every": "1h", "message": "Digest", "channel": "C100", "managed": managed}
    local_world.ok("PUT", "/schedules/digest", fields)
    assert [s["readOnly"] for s in local_world.result("ctx.schedules.list()", agent=A)] == [True]
    calls = [f"ctx.schedules.{name}('digest')" for name in ("cancel", "pause", "resume", "run")]
    for code in (*calls, setting(every="2h", message="Mine")):
        assert local_world.error(code, agent=A)["code"] == "FORBIDDEN"


def test_two_schedules_of_format_1_with_one_key_can_be_told_apart(local_world):
    world, store = local_world, local_world.kernel.store
    for agent, key in ((A, "first"), ("slack.t1.c100.4.4", "second")):
        made = world.result(setting(key=key, every="1h", code=COUNT), agent=agent)
        (row,) = store.table.get([schedule_key("default", made["context"], key)])
        old = {k: v for k, v in json.loads(row.data).items() if k not in ("author", "paused")}
        old["spec"]["key"] = "digest"
        renamed = schedule_key("default", made["context"], "digest")
        store.write(Delete(row.key), Put(renamed, json.dumps(old)))

    assert world.error("ctx.schedules.cancel('digest')", agent=B)["code"] == "CONFLICT"
    world.result(f"ctx.schedules.cancel({{ key: 'digest', agent: '{A}' }})", agent=B)
    assert world.result(setting(every="2h"), agent=B)["tainted"]["kind"] == "upgrade"


def test_one_offs_that_have_one_key_by_chance_all_run(local_world):
    world, agents = local_world, (A, B, "slack.t1.c100.4.4")
    at = int(world.clock.now() + 3_600) * 1000
    for number, agent in enumerate(agents):
        code = f"ctx.state.set('runs', {number})"
        assert world.result(setting(at=at, code=code), agent=agent)["agent"] == agent
    world.advance(3_601)
    assert runs(world) == [0, 1]


def test_a_cancelled_one_offs_open_run_delays_no_other_threads(local_world):
    world, now = local_world, int(local_world.clock.now())
    world.result(setting(at=(now + 100) * 1000, code="ctx.sleep(86_400_000)"), agent=A)
    world.result(setting(at=(now + 300) * 1000, code=COUNT), agent=B)
    world.advance(101)
    world.ok("DELETE", "/schedules/digest", agent=A)
    world.advance(200)
    assert world.result("ctx.state.get('runs')", agent=B) == 1


def test_a_one_off_is_moved_by_another_thread_but_not_by_one_that_repeats_its_own(local_world):
    world, now = local_world, int(local_world.clock.now())
    world.result(setting(at=(now + 100) * 1000, code=COUNT), agent=A)
    assert world.result(setting(at=(now + 200) * 1000, code=COUNT), agent=B)["agent"] == A
    world.advance(300)
    for agent in (B, A):
        world.result(setting(at=(now + 900) * 1000, code=COUNT), agent=agent)
    world.advance(900)
    assert runs(world) == [2, 1]
