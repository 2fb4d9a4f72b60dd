import json

import pytest

from tests.support.model_server import script
from tests.support.oauth_service import code_on, link_of, run_as, visit
from tests.support.world import ADMIN_TOKEN


@pytest.fixture
def ann(local_world, service):
    service.set_up(local_world)
    return local_world.person("ann", "admin")


def confirm(world, token, code):
    answer = world.http("POST", "/connections/SVC/confirm", {"code": code}, token)
    world.settle()
    return answer


def finish(world, service, token, account="ann"):
    assert (
        confirm(world, token, service.follow(world, link_of(world, token), account)).status == 200
    )


def test_scripts_share_one_link_and_go_on_after_a_restart(world, service):
    service.set_up(world)
    ann = world.person("ann", "admin")
    both = f"Promise.all([1, 2].map(async () => {service.call('POST')}))"
    first = run_as(world, ann, both)
    link = link_of(world, ann)
    second = run_as(world, ann, service.call())
    assert [(each["key"], each["person"]) for each in first["connections"]] == [("SVC", "ann")]
    assert (second["status"], link_of(world, ann), link_of(world, ADMIN_TOKEN)) == (
        "waiting",
        link,
        None,
    )

    code = service.follow(world.restart(), link, "ann")
    stored = "".join(world.stored_texts())
    assert not [each for each in (link[-64:], code, *service.issued) if each in stored]
    confirm(world.restart(), ann, code.lower())

    assert [world.execution(each["executionId"])["result"] for each in (first, second)] == [
        ["ann", "ann"],
        "ann",
    ]
    assert service.writes == ["ann", "ann"]


def test_a_lost_wake_up_only_delays_the_script(local_world, service, ann):
    world, waiting = local_world, run_as(local_world, ann, service.call())
    code = service.follow(world, link_of(world, ann), "ann")
    world.ok("POST", "/connections/SVC/confirm", {"code": code}, token=ann)
    while message := world.backend.turns.receive(0, 10):
        world.backend.turns.delete(message.receipt)

    world.advance(6)
    assert world.execution(waiting["executionId"])["result"] == "ann"


def test_a_forwarded_link_connects_nothing(local_world, service, ann):
    world, bob = local_world, local_world.person("bob")
    waiting = run_as(world, ann, service.call())
    code = service.follow(world, link_of(world, ann), "bob")

    assert confirm(world, bob, code).status == 404
    assert [confirm(world, ann, "ITX-AAAA-AAAA").status for _ in range(6)] == [403] * 5 + [404]
    assert confirm(world, ann, code).status == 404
    assert world.ok("GET", "/connections/SVC/accounts")["accounts"] == []
    finish(world, service, ann)
    assert world.execution(waiting["executionId"])["result"] == "ann"


def test_an_answer_counts_once_with_its_state_at_its_own_address(local_world, service, ann, web):
    world = local_world
    service.set_up(world, "OTHER")
    link = world.ok("POST", "/connections/SVC/connect", token=ann)["url"]
    world.ok("POST", "/connections/OTHER/connect", token=ann)
    back = service.answer_to(world, link, "ann")

    for wrong in (
        back[:-1],
        back.replace("/SVC/", "/OTHER/"),
        f"{back}&error=<b>no</b>",
        link[:-1],
    ):
        page = visit(world, wrong)
        assert page.status in (403, 404) and b"<b>" not in page.body
    assert web.received("/token") == []
    code = code_on(visit(world, back))
    assert visit(world, back).status == 404
    assert confirm(world, ann, code).status == 200
    assert b"has been used" in visit(world, link).body


def test_the_wait_ends_with_the_link_and_stops_a_scripts_time_out(local_world, service, ann):
    world = local_world
    patient = service.call().replace('{"method"', '{signal: AbortSignal.timeout(5000), "method"')
    first, link = run_as(world, ann, patient), link_of(world, ann)
    world.advance(600)
    late = run_as(world, ann, service.call())
    world.advance(301)

    error = world.execution(first["executionId"])["error"]
    assert error["code"] == "TIMEOUT" and "ann did not connect SVC" in error["message"]
    assert visit(world, link).status == 404
    finish(world, service, ann)
    assert world.execution(late["executionId"])["result"] == "ann"


def test_declining_fails_the_call_and_a_cancelled_script_stays_so(local_world, service, ann):
    world, declined = local_world, run_as(local_world, ann, service.call("POST"))
    world.ok("DELETE", "/connections/SVC/link", token=ann)
    world.settle()
    assert world.execution(declined["executionId"])["error"]["code"] == "DENIED"

    cancelled = run_as(world, ann, service.call("POST"))["executionId"]
    world.ok("POST", f"/executions/{cancelled}/cancel")
    finish(world, service, ann)
    assert (world.execution(cancelled)["error"]["code"], service.writes) == ("CANCELLED", [])


@pytest.mark.parametrize("has_refresh_token", [True, False])
def test_a_revoked_grant_asks_again_and_the_write_is_made_once(
    local_world, service, ann, has_refresh_token
):
    service.gives_refresh_tokens = has_refresh_token
    service.connect(local_world, "ann", ann)
    service.revoke()
    waiting = run_as(local_world, ann, service.call("POST"))

    finish(local_world.restart(), service, ann)
    assert local_world.execution(waiting["executionId"])["result"] == "ann"
    assert service.writes == ["ann"]


def test_a_request_that_is_always_refused_asks_only_once(local_world, service, ann):
    service.gives_refresh_tokens = False
    service.connect(local_world, "ann", ann)
    waiting = run_as(local_world, ann, service.call().replace("Bearer ", "Bearer x"))
    finish(local_world, service, ann)

    assert local_world.execution(waiting["executionId"])["result"] == "Who are you?"


def test_the_projects_connection_asks_an_operator(local_world, service, ann):
    service.set_up(local_world, per="project")
    waiting = local_world.run(service.call())
    assert link_of(local_world, local_world.person("bob")) is None

    finish(local_world, service, ann, "team")
    assert local_world.execution(waiting["executionId"])["result"] == "team"


def test_deleting_the_connection_ends_the_wait(local_world, service, ann):
    waiting = run_as(local_world, ann, service.call())
    local_world.ok("DELETE", "/connections/SVC")
    local_world.settle()

    assert local_world.execution(waiting["executionId"])["error"]["code"] == "NOT_FOUND"


def test_an_agents_write_is_approved_once_and_its_link_reaches_no_model(local_world, service):
    world, ann = local_world, local_world.person("ann", "admin")
    service.set_up(world, agents=["a"])
    world.model.say(script(f"return {service.call('POST')}"), "Done.")
    world.ok("POST", "/agents/a/messages", {"text": "Write."}, token=ann)
    world.settle()
    assert link_of(world, ann) is None
    (approval,) = world.approvals()
    world.ok("POST", f"/approvals/{approval['approvalId']}", {"decision": "approve"}, token=ann)
    world.settle()
    link = link_of(world, ann)
    finish(world, service, ann)

    assert (world.said("a"), service.writes, world.approvals()) == (["Done."], ["ann"], [])
    assert [each["key"] for each in world.payloads("a", "itx/connection-awaited")] == ["SVC"]
    prompts = repr(world.model.requests)
    assert "OAuth access tokens" in prompts
    assert link[-64:] not in prompts + json.dumps(world.events("a"))
