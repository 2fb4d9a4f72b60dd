"""Whatever users can grow is refused past its limit, and the refusal names the setting."""

import pytest

from itx.agents.events import MessageSent
from itx.api import applied
from itx.approvals.permits import admit_permits
from itx.platform.errors import ItxError
from itx.platform.quota import Quota
from itx.platform.table import Key, Put
from itx.streams.events import Draft

REQUESTS = {
    "ITX_MAX_PROJECTS": lambda n: ("POST", "//v1/projects", {"id": f"p{n}"}),
    "ITX_MAX_TOKENS": lambda n: ("POST", "/tokens", {}),
    "ITX_MAX_SECRETS": lambda n: (
        "PUT",
        f"/secrets/K{n}",
        {"value": "v" * 20, "hosts": ["a.test"]},
    ),
    "ITX_MAX_WEBHOOKS": lambda n: ("PUT", f"/webhooks/w{n}", {"verify": "github", "code": "1"}),
    "ITX_MAX_SLACK_CHANNELS": lambda n: (
        "PUT",
        f"/slack/channels/C0000000{n}",
        {"threadsPerHour": 5},
    ),
    "ITX_MAX_AGENTS": lambda n: ("POST", f"/agents/a{n}/messages", {"text": "Hi"}),
    "ITX_MAX_OPEN_EXECUTIONS": lambda n: ("POST", "/executions", {"code": "1"}),
    "ITX_MAX_AGENT_EXECUTIONS": lambda n: ("POST", "/executions", {"code": "1", "agent": "a"}),
    "ITX_MAX_STREAMS": lambda n: ("POST", "/streams/events", {"path": f"/s{n}", "type": "t"}),
    "ITX_MAX_STREAM_EVENTS": lambda n: ("POST", "/streams/events", {"path": "/s", "type": "t"}),
}
CALLS = {
    "ITX_MAX_STATE_KEYS": "ctx.state.set('k{n}', 1)",
    "ITX_MAX_FORKS": "ctx.fork()",
    "ITX_MAX_REVISIONS": "ctx.caps.define({{ name: 'c', source: '() => ({{ f: () => {n} }})' }})",
}


@pytest.mark.parametrize("variable", REQUESTS)
def test_the_api_refuses_one_too_many(world, variable):
    world.restart(**{variable: "2"})
    for n in range(2):
        world.ok(*REQUESTS[variable](n))
    refusal = world.http(*REQUESTS[variable](2))
    assert refusal.error == (429, "LIMIT_EXCEEDED") and variable.encode() in refusal.body


@pytest.mark.parametrize("variable", CALLS)
def test_a_script_is_refused_one_too_many(world, variable):
    world.restart(**{variable: "2"})
    first, second = (CALLS[variable].format(n=n) for n in range(2))
    world.result(f"async (ctx) => {{ await {first}; await {second} }}")
    assert variable in world.error(CALLS[variable].format(n=2))["message"]


@pytest.mark.parametrize("variable", ["ITX_MAX_OPEN_EXECUTIONS", "ITX_MAX_AGENT_EXECUTIONS"])
def test_a_repeat_is_not_refused_and_room_comes_back(local_world, variable):
    world, request = local_world.restart(**{variable: "1"}), REQUESTS[variable](0)
    first, again = (world.ok(*request, headers={"idempotency-key": "k"}) for _ in range(2))
    assert first["executionId"] == again["executionId"]
    world.settle()
    world.ok(*request)


def test_a_schedule_waits_for_room_without_failing_its_worker(local_world):
    world = local_world.restart(ITX_MAX_OPEN_EXECUTIONS="1")
    sleeper = world.run("ctx.sleep(86_400_000)")["executionId"]
    world.ok("PUT", "/schedules/s", {"every": "1h", "code": "6 * 7"})
    world.advance(3601)
    assert world.ok("GET", "/schedules")["schedules"][0]["lastRun"] is None
    world.ok("POST", f"/executions/{sleeper}/cancel")
    world.settle()
    world.advance(300)
    run = world.ok("GET", "/schedules")["schedules"][0]["lastRun"]
    assert world.execution(run["executionId"])["result"] == 42


def test_a_script_cannot_add_to_a_full_outbox(local_world):
    world = local_world.restart(ITX_MAX_UNDELIVERED_MESSAGES="2")
    execution_id = world.start("ctx.chat.sendMessage('Third')", agent="a")
    route = Draft("slack/thread-route-configured", {"channel": "C1"})
    sent = [MessageSent(text=text).draft() for text in ("First", "Second")]
    world.kernel.agents.append("default", "a", lambda _: [route, *sent])
    world.step(world.backend.executions)
    assert "ITX_MAX_UNDELIVERED_MESSAGES" in world.execution(execution_id)["error"]["message"]


def test_only_a_new_standing_permit_is_refused(local_world):
    backend = local_world.restart(ITX_MAX_PERMITS="1").backend
    first, second = (Put(Key("permits#default", f"permit#{n}"), "{}") for n in range(2))
    backend.store.write(first)
    admit_permits(backend, "default", [first, Put(Key("guard#default#a", "permit#1"), "{}")])
    with pytest.raises(ItxError, match="ITX_MAX_PERMITS"):
        admit_permits(backend, "default", [second])


def test_only_a_new_set_up_is_refused(world, monkeypatch):
    monkeypatch.setattr(applied, "MAX_SETUPS", 1, raising=False)
    owned = {"owns": ["preset p"]}
    for _ in range(2):
        world.ok("PUT", "/applied/first", owned)
    assert world.http("PUT", "/applied/second", owned).error == (429, "LIMIT_EXCEEDED")
    world.ok("PUT", "/applied/first", {"owns": []})
    world.ok("PUT", "/applied/second", owned)


def test_full_state_can_still_shrink(world):
    world.restart(ITX_MAX_STATE_BYTES="1000000")
    world.result("ctx.state.set('a', 'x'.repeat(9e5))")
    assert "ITX_MAX_STATE_BYTES" in world.error("ctx.state.set('b', 'x'.repeat(4e5))")["message"]
    world.result("ctx.state.set('a', 'x'.repeat(5e5))")
    world.result("ctx.state.set('b', 'x'.repeat(4e5))")


def test_state_is_listed_in_pages_when_it_is_too_long_for_one(world):
    world.result("Promise.all([...'abcde'].map((key) => ctx.state.set(key.repeat(400), 1)))")
    world.restart(ITX_MAX_VALUE_BYTES="1500")
    assert "after: lastKey" in world.error("ctx.state.list()")["message"]
    assert world.result(
        """async (ctx) => {
            const pages = [];
            for (let after, page; (page = await ctx.state.list("", { after, limit: 2 })).length;) {
                pages.push(page.map((key) => key[0]).join(""));
                after = page.at(-1);
            }
            return pages;
        }"""
    ) == ["ab", "cd", "e"]


def test_a_quota_counts_older_rows_and_seldom_counts_to_refuse(local_backend, clock):
    counts = []

    def admit():
        def check(total):
            local_backend.limits.check_count("It", total["rows"], "rows", "max_tokens", "")

        Quota(local_backend, "p").admit({"rows": 1}, lambda: counts.append(1) or stored, check)

    stored = {"rows": 10_000}
    for _ in range(5):
        with pytest.raises(ItxError):
            admit()
    assert len(counts) == 1
    stored = {"rows": 5}
    clock.advance(10)
    admit()
    admit()
    assert len(counts) == 2
