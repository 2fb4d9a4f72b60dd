"""Old work goes, open work stays, and the sweep costs what it removes."""

import base64
import hmac
from itertools import count
from unittest import mock

import pytest

from itx.features.retention import rounds, worker
from itx.platform.local.backend import open_local_backend
from itx.streams.timers import tick
from tests.features.webhooks.test_webhooks import github
from tests.features.webhooks.test_webhooks import put as put_webhook
from tests.fixtures.formats import load_aws, unpack
from tests.support.cutting import cut_after
from tests.support.model_server import script
from tests.support.moto_server import fresh_aws_backend
from tests.support.web_server import Reply
from tests.support.world import World

DAY = 24 * 3600
MARKER = "zebra-crossing"
NAP = "await ctx.sleep(20 * 86_400_000)"


def holding(world, text=MARKER):
    return [each[:200] for each in world.stored_texts() if text in each]


def names(world):
    return [each["name"] for each in world.ok("GET", "/agents", archived="all")["agents"]]


def exists(world, execution):
    return world.http("GET", f"/executions/{execution['executionId']}").status == 200


def keep(world, **retention):
    world.ok("PUT", "/retention", retention)
    world.settle()


def chat(world, name, text="Hello.", **fields):
    world.model.say("Noted.")
    world.send(name, text, **fields)
    world.settle()


def test_nothing_goes_until_it_is_set_and_then_only_what_is_older(world):
    file = {"name": "a.txt", "base64": base64.b64encode(MARKER.encode()).decode()}
    chat(world, "old", MARKER, files=[file])
    world.result(f"ctx.workspace.writeFile('b.txt', '{MARKER}')", agent="old")
    world.result("ctx.agents.create('kid')", agent="old")
    chat(world, "shelved", MARKER)
    world.ok("POST", "/agents/shelved/archive")
    old = world.run(f"'{MARKER}'")
    world.advance(400 * DAY)
    assert exists(world, old)
    chat(world, "young")
    young = world.run("1")
    world.advance(29 * DAY)

    keep(world, days=30)

    assert (names(world), exists(world, old), exists(world, young)) == (["young"], False, True)
    assert holding(world) == []
    expired = world.ok("GET", "/audit", action="agents.expired")["entries"]
    assert sorted(each["agent"] for each in expired) == ["old", "old.kid", "shelved"]
    assert len(world.ok("GET", "/audit", action="message.sent")["entries"]) == 3
    world.advance(2 * DAY)
    assert (names(world), exists(world, young)) == ([], False)


def test_a_thread_that_is_in_use_stays_until_it_no_longer_is(world):
    world.ok("PUT", "/approval-rules", {"rules": [{"path": "state.set", "ttlSeconds": 20 * DAY}]})
    world.run(NAP, agent="parked")
    world.run("ctx.state.set('k', 1)", agent="held")
    world.run(
        f"ctx.chat.ask({{ question: 'Well?', timeoutMs: {20 * DAY * 1000} }})", agent="asking"
    )
    world.result("ctx.agents.create('kid')", agent="parent")
    world.run(NAP, agent="parent.kid")
    world.ok("PUT", "/schedules/s", {"every": "300d", "code": "1", "agent": "scheduled"})
    world.ok("PUT", "/agents/limited/settings", {"capabilities": []})
    for name in ("hooked", "with-token", "idle", "unread"):
        chat(world, name)
    world.ok("PATCH", "/agents/idle/settings", {"temperature": 0.5})
    world.ok("PUT", "/webhooks/w", {"verify": "github", "agent": "hooked"})
    world.ok("POST", "/tokens", {"agent": "with-token", "ttlSeconds": 20 * DAY})
    world.ok("PUT", "/budget", {"dailyTokens": 1})
    world.send("unread", "Are you there?")
    everyone = names(world)

    keep(world, days=1)
    world.advance(3 * DAY)

    assert sorted({*everyone} - {*names(world)}) == ["idle"]
    assert (len(world.approvals()), len(world.questions())) == (1, 1)
    world.advance(20 * DAY)
    world.advance(3 * DAY)
    assert names(world) == ["hooked", "limited", "scheduled", "unread"]


def test_a_thread_stays_with_a_capability_that_is_managed(local_world):
    for name in ("managed", "plain"):
        chat(local_world, name)
        with local_world.working():
            definition = {"source": "({ one: () => 1 })", "managed": name == "managed"}
            local_world.ok("PUT", "/caps/c", {"agent": name, **definition})

    keep(local_world, days=1)
    local_world.advance(2 * DAY)

    assert names(local_world) == ["managed"]


def test_a_script_is_kept_from_its_end_and_its_entry_for_as_long(world):
    parked = world.run(NAP)
    keep(world, days=5, auditDays=1)
    for _ in range(4):
        world.advance(5 * DAY + 1)
    world.advance(4 * DAY)

    (listed,) = world.ok("GET", "/executions")["executions"]
    assert (listed["status"], exists(world, parked)) == ("completed", True)
    world.advance(2 * DAY)
    assert not exists(world, parked)
    assert holding(world, "execution.ran") == []


def test_a_message_that_arrives_as_its_thread_is_judged_keeps_it(world):
    chat(world, "a")
    world.advance(2 * DAY)
    lifecycle = type(world.kernel.lifecycle)
    delete = lifecycle.delete_as_read

    def overtaken(*arguments):
        world.send("a", "One more thing.")
        delete(*arguments)

    world.model.say("Yes?")
    with mock.patch.object(lifecycle, "delete_as_read", overtaken):
        keep(world, days=1)

    assert world.said("a") == ["Noted.", "Yes?"]


@pytest.mark.parametrize("where", [{}, {"agent": "a"}])
def test_the_store_stays_level_under_a_script_that_runs_for_ever(local_world, web, where):
    world, sizes = local_world, []
    web.route("/page", Reply(body="x" * 20_000))
    code = f"(await fetch('{web.url('/page')}')).text()"
    world.ok("PUT", "/schedules/s", {"every": "12h", "code": code, **where})
    keep(world, days=1, auditDays=2)
    for _ in range(3):
        for _ in range(6):
            world.advance(DAY / 2)
        texts = world.stored_texts()
        sizes.append((len(texts), sum(map(len, texts))))

    assert len(web.received("/page")) == 18
    assert sizes[2][0] == sizes[1][0]
    assert sizes[2][1] < sizes[1][1] * 1.01


def test_the_old_rounds_of_a_script_that_never_ends_go(world, monkeypatch):
    monkeypatch.setattr(rounds, "_ROWS_A_STEP", 1)
    code = """async (ctx, { round = 1 }) => {
      await ctx.state.get(round < 3 ? ['zebra', 'crossing'].join('-').repeat(9) : 'young');
      await ctx.sleep(round < 3 ? 1_000 : 2 * 86_400_000);
      return ctx.startAfresh({ round: round + 1 });
    }"""
    execution = world.run(code)["executionId"]
    for seconds in (60, 60, 2 * DAY + 60):
        world.advance(seconds)
    assert holding(world)

    keep(world, days=1)
    for _ in range(6):
        world.advance(700)

    calls = [world.http("GET", f"/executions/{execution}/calls", round=n) for n in (1, 2, 3, 4)]
    assert [each.status for each in calls] == [404, 404, 200, 200]
    assert holding(world) == []
    world.advance(2 * DAY)
    assert world.execution(execution)["round"] == 5


def test_a_webhooks_old_events_go_and_then_each_stream_that_nobody_waits_for(world):
    def heads():
        return {it["path"]: it["head"] for it in world.ok("GET", "/streams")["streams"]}

    def deliver(key, text):
        return github(world, {"id": key, "text": text}, id=f"{key}-{text[:5]}").json["status"]

    put_webhook(world, stream="/all")
    deliver("any", MARKER)
    put_webhook(world, stream="/paid", streamKey="id")
    for key in ("done", "awaited", "busy"):
        deliver(key, MARKER * 30_000)
    waiting = world.run(
        f"ctx.streams.wait('/paid/awaited', {{ after: 1, timeoutMs: {3 * DAY}e3 }})"
    )
    world.advance(2 * DAY)
    deliver("busy", "young")

    keep(world, days=1)

    assert (heads(), holding(world)) == ({"/all": 1, "/paid/awaited": 1, "/paid/busy": 2}, [])
    assert world.execution(waiting["executionId"])["status"] == "waiting"
    assert world.result("ctx.streams.wait('/paid/busy')")["payload"]["text"] == "young"
    assert deliver("done", MARKER) == "duplicate"
    for _ in range(2):
        world.advance(2 * DAY)
    assert heads() == {"/all": 1}


def test_a_pass_is_bounded_and_serves_every_kind_and_project(local_world, monkeypatch):
    world = local_world
    monkeypatch.setattr(worker, "STEPS_A_PASS", 4)
    world.ok("POST", "//v1/projects", {"id": "other"})
    theirs = world.ok("POST", "//v1/projects/other/executions", {"code": "1"})["executionId"]
    runs = [world.run("1") for _ in range(8)]
    chat(world, "a")
    world.ok("PUT", "//v1/projects/other/retention", {"days": 1})
    keep(world, days=1)

    world.advance(2 * DAY)

    assert 0 < sum(not exists(world, each) for each in runs) <= 4
    assert names(world) == []
    assert world.http("GET", f"//v1/projects/other/executions/{theirs}").status == 404
    for _ in range(3):
        world.advance(60)
    assert not any(exists(world, each) for each in runs)


def test_a_pass_reads_neither_what_is_young_nor_what_it_has_passed(local_world):
    def rows_read():
        table, rows = local_world.backend.table, []
        query = table.query

        def noting(*arguments, **options):
            return (rows.append(row) or row for row in query(*arguments, **options))

        with mock.patch.object(table, "query", noting):
            local_world.advance(3600)
        return len(rows)

    def add_entries():
        for n in range(30):
            local_world.ok("PUT", "/budget", {"dailyTokens": n + 1})

    keep(local_world, days=1)
    local_world.advance(3600)
    when_empty = rows_read()
    add_entries()
    local_world.advance(2 * DAY)
    add_entries()

    assert rows_read() == when_empty


def test_turning_it_off_stops_a_pass_that_has_begun(local_world):
    world = local_world
    runs = [world.run("1") for _ in range(3)]
    world.advance(2 * DAY)
    erase = world.kernel.streams.erase

    def erase_and_regret(*arguments):
        erase(*arguments)
        world.ok("PUT", "/retention", {"days": None})

    with mock.patch.object(world.kernel.streams, "erase", erase_and_regret):
        keep(world, days=1)
    world.advance(DAY)

    assert sum(exists(world, each) for each in runs) == 2
    assert holding(world, "timers#") == []


def test_nothing_goes_while_the_project_is_paused(local_world):
    world = local_world
    run = world.run("1")
    keep(world, days=1)
    world.ok("POST", "/pause", {})

    world.advance(2 * DAY)
    assert exists(world, run)
    world.ok("POST", "/resume")
    world.advance(60)
    assert not exists(world, run)


def test_an_entry_that_was_passed_goes_once_the_audit_trail_has_a_period_again(local_world):
    world = local_world
    run = world.run("1")
    keep(world, auditDays=1)
    world.advance(2 * DAY)
    keep(world, days=1)
    world.advance(31 * DAY)
    assert not exists(world, run)

    keep(world, days=1, auditDays=1)

    assert holding(world, "execution.ran") == []


@pytest.mark.crash
def test_a_sweep_that_is_cut_off_anywhere_is_finished(local_world):
    world = local_world
    keep(world, days=1, auditDays=1)
    for writes in count(1):
        ids = [world.run(f"'{MARKER}'", agent=agent)["executionId"] for agent in (None, "a")]
        world.clock.advance(2 * DAY)
        tick(world.backend)
        with cut_after(world, writes) as made:
            world.settle()
        world.restart().advance(400)
        assert holding(world) == []
        assert not [row for it in ids for row in holding(world, it) if row.startswith("audit")]
        if len(made) < writes:
            break
    assert writes > 15


@pytest.mark.crash
def test_old_rounds_and_appended_events_go_wherever_the_sweep_is_cut_off(local_world):
    world = local_world
    put_webhook(world, stream="/paid", streamKey="id")
    keep(world, days=1)
    code = """async (ctx, { again }) => {
      await (again ? ctx.sleep(20 * 86_400_000) : ctx.state.get(['zebra', 'crossing'].join('-')));
      return ctx.startAfresh({ again: true });
    }"""
    for writes in count(1):
        execution = world.run(code)["executionId"]
        github(world, {"id": 1, "text": MARKER}, id=f"d{writes}")
        world.clock.advance(2 * DAY)
        tick(world.backend)
        with cut_after(world, writes) as made:
            world.settle()
        world.restart().advance(400)
        assert (holding(world), world.ok("GET", "/streams")["streams"]) == ([], [])
        world.ok("POST", f"/executions/{execution}/cancel")
        world.ok("DELETE", f"/executions/{execution}")
        if len(made) < writes:
            break
    assert writes > 8


def test_a_delivery_whose_answer_was_lost_is_not_run_again_weeks_later(world, web):
    web.route("/pay", Reply())
    hook = {"verify": "github", "secret": "s" * 20, "code": f"fetch('{web.url('/pay')}')"}
    world.ok("PUT", "/webhooks/w", hook)
    signature = hmac.new(b"s" * 20, b"{}", "sha256").hexdigest()
    headers = {"x-hub-signature-256": f"sha256={signature}", "x-github-delivery": "1"}
    keep(world, days=1, auditDays=1)
    with cut_after(world, 1):
        world.http("POST", "//webhooks/default/w", b"{}", None, headers)
    for seconds in (60, 2 * DAY, 20 * DAY, DAY):
        world.advance(seconds)
    assert world.ok("GET", "/executions")["executions"] == []

    assert world.http("POST", "//webhooks/default/w", b"{}", None, headers).status < 300
    world.advance(60)
    assert len(web.received("/pay")) == 1


def test_old_scripts_go_from_a_thread_that_people_still_use(world):
    world.model.say(script("return 'zebra' + '-crossing'"), "Done.")
    world.send("a", "Go.")
    keep(world, days=10)
    world.advance(6 * DAY)
    chat(world, "a")
    assert holding(world)

    world.advance(6 * DAY)

    assert (holding(world), world.said("a")) == ([], ["Done.", "Noted."])


@pytest.fixture(params=["sqlite", pytest.param("aws", marks=pytest.mark.aws)])
def format_1(request, tmp_path, clock, model, sandboxes):
    unpack(1, request.param, tmp_path)
    if request.param == "sqlite":
        with open_local_backend(tmp_path, {}, clock) as backend:
            yield World(backend, model, sandboxes)
    else:
        backend = fresh_aws_backend(request.getfixturevalue("moto_env"), clock)
        load_aws(tmp_path, backend)
        yield World(backend, model, sandboxes)


def test_what_format_1_stored_goes_too_once_its_open_work_has_ended(format_1):
    world = format_1
    world.model.respond = lambda _: "Carrying on."
    old = world.ok("GET", "/executions")["executions"]
    assert list(world.backend.table.query("audit#default"))
    keep(world, days=1, auditDays=1)

    for _ in range(4):
        world.advance(10 * DAY)

    assert old
    assert not any(exists(world, each) for each in old)
    assert list(world.backend.table.query("audit#default")) == []
    # The agent that was parked has a token.
    assert {"archived", "parked", "unanswered"} & {*names(world)} == {"parked"}
