from collections import Counter

import pytest

from itx.executions.records import transition
from itx.executions.stream_waits import StreamWaits, Waiter
from itx.platform.store import put
from itx.streams.heads import StreamId
from itx.streams.timers import tick
from tests.support.defining import attempts, define
from tests.support.guarding import model_runs, taint_after

WAIT = "(ctx, { path = '/s', ...match }) => ctx.streams.get(path).wait(match)"


def waiting(world, code=WAIT, agent=None, **vars):
    execution = world.run(code, vars=vars, agent=agent)
    assert execution["status"] == "waiting", execution
    return execution["executionId"]


def append(world, type="note", path="/s", **fields):
    world.ok("POST", "/streams/events", {"path": path, "type": type, **fields})


def leftovers(world):
    kinds = ("stream-wait#", "timers#", '"watch":{')
    return [kind for kind in kinds if any(kind in text for text in rows(world))]


def rows(world):
    table = world.backend.table
    heads = list(table.query("streams#default"))
    listed = world.ok("GET", "/executions")["executions"]
    partitions = [
        *(f"timers#{n}" for n in range(16)),
        *(f"execution#default#{each['executionId']}" for each in listed),
    ]
    found = [*heads, *(row for each in partitions for row in table.query(each))]
    return [f"{row.key} {row.data}" for row in found]


def requests_during(world, monkeypatch, act):
    counts = Counter()
    with monkeypatch.context() as patch:
        for name in ("get", "query", "write", "increment"):

            def counted(*args, name=name, real=getattr(world.backend.table, name), **options):  # noqa: B008
                counts[name] += 1
                return real(*args, **options)

            patch.setattr(world.backend.table, name, counted)
        act()
        world.settle()
    return counts


def test_a_wait_gives_the_first_match_whether_it_came_before_or_comes_later(world):
    append(world, "paid", payload=1)
    assert world.result(WAIT, vars={})["payload"] == 1
    later = waiting(world, type="paid", after=1)

    append(world, "other")
    world.settle()
    assert world.kernel.executions.get("default", later).value.attempt == 1
    append(world, "paid", payload=2)
    append(world, "paid", payload=3)
    world.settle()

    assert world.execution(later)["result"]["payload"] == 2
    assert leftovers(world) == []


def test_an_append_between_the_look_and_the_parking_is_not_lost(world, monkeypatch):
    register = StreamWaits._register

    def after_an_append(*args):
        append(world)
        register(*args)

    monkeypatch.setattr(StreamWaits, "_register", after_an_append)
    assert world.result(WAIT, vars={})["offset"] == 1


@pytest.mark.parametrize("ending", ["race", "timeout", "cancel"])
def test_a_wait_that_ends_without_an_event_leaves_nothing(world, ending):
    race = "Promise.race([ctx.streams.get('/s').wait(), ctx.sleep(600_000).then(() => 'late')])"
    run = waiting(world, race if ending == "race" else WAIT, timeoutMs=600_000)
    assert world.ok("GET", "/streams")["streams"] == []
    if ending == "cancel":
        world.ok("POST", f"/executions/{run}/cancel")
    world.advance(601)

    ended = world.execution(run)
    wanted = {"race": "late", "timeout": "TIMEOUT", "cancel": "CANCELLED"}[ending]
    assert (ended["result"] or ended["error"]["code"]) == wanted
    assert leftovers(world) == []
    assert world.kernel.streams.head(StreamId("default", "/s")) is None


def test_of_two_waits_in_a_race_the_one_with_an_event_wins(local_world):
    world = local_world
    define(world, "on", "(ctx) => ({ next: (path) => ctx.streams.get(path).wait() })")
    run = waiting(world, "Promise.race([ctx.on.next('/a'), ctx.streams.get('/b').wait()])")
    append(world, "won", "/b")
    world.settle()

    assert world.execution(run)["result"]["type"] == "won"
    assert leftovers(world) == []


def test_a_thread_wakes_its_waiters_with_the_systems_events_and_its_taint(local_world):
    world = local_world
    attempts(world, "1", agent="a")
    match = {"path": "/agents/a", "type": "agent/input-added"}
    run = waiting(world, **match, after=len(world.events("a")))
    world.model.say("Hello.")
    world.send("a", "Hi", untrusted=True)
    world.settle()

    assert world.execution(run)["result"]["payload"]["content"] == "Hi"
    assert world.kernel.executions.get("default", run).value.taint
    assert taint_after(world, WAIT, vars={**match, "after": 99, "timeoutMs": 0}) is None


@pytest.mark.parametrize("path", ["/agents/a", "/agents/a/unused"])
def test_a_wait_rejects_when_its_stream_is_deleted(local_world, path):
    world = local_world
    attempts(world, "1", agent="a")
    run = waiting(world, path=path, type="never")
    world.ok("DELETE", "/agents/a")
    world.settle()

    assert world.execution(run)["error"]["code"] == "NOT_FOUND"
    assert leftovers(world) == []


def test_a_wait_reaches_only_what_a_read_would_when_it_wakes(local_world):
    world = local_world
    attempts(world, "1", agent="b")
    world.ok("PUT", "/agents/a/settings", {"grants": {"streams": ["/s"]}})
    granted, own = waiting(world, agent="a"), waiting(world, agent="b")
    world.ok("PUT", "/agents/a/settings", {"grants": {"streams": []}})
    append(world)
    world.settle()

    assert [world.execution(each)["status"] for each in (granted, own)] == ["waiting"] * 2
    assert attempts(world, "ctx.streams.get('/agents/a').wait()", agent="b") == ["NOT_FOUND"]


def test_a_long_stream_is_searched_in_several_looks(local_world, monkeypatch):
    monkeypatch.setattr("itx.executions.stream_waits._EVENTS_A_LOOK", 2)
    for type in "aaaaab":
        append(local_world, type)

    assert local_world.result(WAIT, vars={"type": "b", "timeoutMs": 0})["offset"] == 6


@pytest.mark.parametrize("many", [120, pytest.param(1_000, marks=pytest.mark.crash)])
def test_waiting_scripts_cost_nothing_and_one_append_wakes_all(local_world, monkeypatch, many):
    world = local_world
    append(world, path="/unwatched")

    def a_month_and_an_append():
        world.advance(30 * 86_400)
        append(world, path="/unwatched")

    idle = requests_during(world, monkeypatch, a_month_and_an_append)
    first = world.kernel.executions.get("default", waiting(world)).value
    model_runs(world, "return ctx.streams.get('/own').wait()")
    copies = [park_a_copy(world, first, f"exe_{n}") for n in range(many - 1)]

    assert requests_during(world, monkeypatch, a_month_and_an_append) == idle
    assert tick(world.backend) == 0
    append(world)
    assert world.step(world.backend.turns)
    woken = world.kernel.executions.get_many("default", [first.id, *copies])
    assert Counter(each.value.status for each in woken) == {"queued": many}


def park_a_copy(world, parked, id):
    """A sandbox for each would take a minute."""
    store, copy = world.backend.store, parked.replace(id=id)
    (row,) = store.query(parked.partition, Waiter, prefix="stream-wait#")
    waiter = row.value.replace(execution_id=id, call_id=f"call_{id}")
    store.write(*transition(None, copy)[1], put(waiter.key_with_stream, waiter))
    return id
