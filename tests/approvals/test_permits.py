"""Approvals that reach beyond one call."""

import pytest

from tests.support.guarding import approve, model_runs, reasons
from tests.support.in_process import run_cli


@pytest.fixture
def post(web, other):
    return lambda path="/", to=web, method="POST": (
        f'await fetch("{to.url(path)}", {{ method: "{method}" }});'
    )


def tainted(world, code, **options):
    return model_runs(world, code, untrusted=True, **options)


def deny_all(world):
    for each in world.approvals():
        world.ok("POST", f"/approvals/{each['approvalId']}", {"decision": "deny"})
    world.settle()


@pytest.mark.parametrize(
    ("scope", "still_asks"),
    [
        ("call", ["script", "thread", "preset", "stranger"]),
        ("script", ["thread", "preset", "stranger"]),
        ("thread", ["preset", "stranger"]),
        ("always", ["stranger"]),
    ],
)
def test_a_scope_covers_calls_like_it_that_far_and_no_further(world, post, scope, still_asks):
    world.ok("PUT", "/presets/team", {"prefix": "a"})
    (held,) = tainted(world, post("/1") + post("/2"))
    asked = {"script": approve(world.restart(), held, scope=scope)}
    for where, agent in {"thread": "a", "preset": "ab", "stranger": "b"}.items():
        deny_all(world)
        asked[where] = tainted(world, post("/3"), agent=agent)

    assert [where for where, approvals in asked.items() if approvals] == still_asks


def test_a_permit_covers_no_other_host_method_or_credential(local_world, web, other, post):
    world = local_world.restart(ITX_EGRESS_ALLOW=f"{web.host},{other.host}")
    world.ok("PUT", "/secrets/KEY", {"value": "the-value", "hosts": [web.host], "agents": ["a"]})
    approve(world, tainted(world, post())[0], scope="thread")
    with_secret = f"""await fetch("{web.url()}",
        {{ method: "POST", headers: {{ authorization: 'getSecret("KEY")' }} }})"""

    for code in (post(to=other), post(method="DELETE"), with_secret):
        assert len(tainted(world, code)) == 1
        deny_all(world)
    assert (len(web.requests), other.requests) == (1, [])


def test_a_wide_approval_answers_the_calls_like_it_that_already_wait(local_world, web, post):
    send = f'(n) => fetch("{web.url()}" + n, {{ method: "POST" }})'
    held = tainted(local_world, f"await Promise.all([1, 2, 3].map({send}))")

    assert (len(held), approve(local_world, held[0], scope="script")) == (3, [])
    assert sorted(request.path for request in web.requests) == ["/1", "/2", "/3"]


def test_a_permit_does_not_outrank_a_later_rule(local_world, post):
    approve(local_world, tainted(local_world, post())[0], scope="always")
    local_world.ok("PUT", "/approval-rules", {"rules": [{"path": "fetch"}]})
    (held,) = tainted(local_world, post())

    answer = local_world.http(
        "POST", f"/approvals/{held['approvalId']}", {"decision": "approve", "scope": "thread"}
    )
    assert (reasons([held]), answer.error) == ([["rule"]], (400, "BAD_REQUEST"))


def test_the_commands_explain_approve_widely_and_withdraw(local_world, web, post):
    (held,) = tainted(local_world, post())
    listed = run_cli(local_world, "approvals").out
    assert f"Goes to: POST {web.host}" in listed and "--scope script|thread|always" in listed
    assert "Why it waits: Untrusted text has been read" in listed

    assert (
        run_cli(local_world, "approvals", "approve", held["approvalId"], "--scope=always").code == 0
    )
    local_world.settle()
    assert tainted(local_world, post()) == []
    (permit,) = local_world.ok("GET", "/permits")["permits"]
    assert permit["permitId"] in run_cli(local_world, "permits").out

    assert run_cli(local_world, "permits", "delete", permit["permitId"]).code == 0
    (held,) = tainted(local_world, post())
    run_cli(local_world, "approvals", "deny", held["approvalId"], "--reason", "Not on a Friday.")
    local_world.settle()
    assert "Not on a Friday." in local_world.model.requests[-1].last


def test_a_threads_permits_end_with_it(local_world, post):
    approve(local_world, tainted(local_world, post())[0], scope="thread")
    with local_world.working():
        local_world.ok("DELETE", "/agents/a")

    assert len(tainted(local_world, post())) == 1


def test_time_spent_waiting_does_not_count_against_a_time_out(world, web, other):
    init = '{ method: "POST", signal: AbortSignal.timeout(5_000) }'
    (held,) = tainted(world, f'return (await fetch("{web.url()}", {init})).status')
    world.restart().advance(3_600)

    assert approve(world, held) == []
    assert world.execution(held["executionId"])["result"] == 200
