import base64
import hmac
import json

import pytest

from itx.features.outgoing_webhooks import worker
from itx.features.outgoing_webhooks.signing import new_secret, signed_headers
from itx.features.outgoing_webhooks.worker import RETRY_SECONDS
from itx.streams.wakes import WorkDeadline
from tests.support.applying import applied, run_apply, write
from tests.support.faults import Fault, Process
from tests.support.in_process import run_cli
from tests.support.model_server import Failure, script
from tests.support.web_server import Reply

PATH = "/outgoing-webhooks/crm"


def hook(world, web, **fields):
    web.route("/hook", Reply(204))
    return world.ok("PUT", PATH, {"url": web.url("/hook"), **fields})["secret"]


def received(web):
    return [json.loads(each.body) for each in web.received("/hook")]


def deliveries(world):
    return world.ok("GET", f"{PATH}/deliveries")["deliveries"]


def is_signed(request, secret):
    headers, key = request.headers, base64.b64decode(secret.removeprefix("whsec_"))
    signed = f"{headers['webhook-id']}.{headers['webhook-timestamp']}.".encode() + request.body
    expected = base64.b64encode(hmac.digest(key, signed, "sha256")).decode()
    return f"v1,{expected}" in headers["webhook-signature"].split()


def turn(world, *replies, agent="a", **fields):
    world.model.say(*replies)
    offset = world.send(agent, "Go.", **fields)
    world.settle()
    return offset


def test_the_signature_is_that_of_the_standards_own_example():
    secret, body = "whsec_MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw", b'{"test": 2432232314}'
    headers = signed_headers([secret], "msg_p5jXN8AQM9LWM0D4loKWxJek", 1614265330, body)
    assert headers["webhook-signature"] == "v1,g0hM9SsE+OTPJTGt/tmIKtSyZlE3uFJELVlNIOLJ1OE="


def test_an_answer_is_sent_signed_and_progress_is_not(world, web):
    secret = hook(world, web)
    turn(world, script("await ctx.chat.sendMessage({ message: 'Hm.' }); throw 1"), "Été.")

    [event] = received(web)
    offset = world.events("a", "agent/message-sent")[-1]["offset"]
    data = {"project": "default", "agent": "a", "offset": offset, "text": "Été."}
    assert event["type"] == "agent.answered"
    assert event["data"] == {**data, "data": None, "inReplyTo": None}
    assert is_signed(web.requests[0], secret)
    assert [(each["status"], each["attempts"]) for each in deliveries(world)] == [("delivered", 1)]
    assert not any(secret in text for text in world.stored_texts())


def test_a_scripts_last_word_a_typed_answer_and_a_huge_one(local_world, web):
    hook(local_world, web)
    turn(local_world, script("await ctx.chat.sendMessage({ message: 'Done.' })"))
    asked = turn(local_world, "7", schema={"type": "integer"})
    turn(local_world, "word " * 30_000)

    last_word, typed, huge = (each["data"] for each in received(web))
    assert last_word["text"] == "Done."
    assert (typed["data"], typed["inReplyTo"]) == (7, asked)
    assert huge["omitted"] == ["text"] and "text" not in huge


def test_failures_of_a_model_and_of_an_unattended_script(world, web):
    hook(world, web)
    turn(world, Failure(401, "Wrong key"))
    run = world.run("throw new RangeError('no')")

    model, unattended = received(web)
    assert (model["type"], model["data"]["error"]["code"]) == ("agent.failed", "UPSTREAM")
    assert unattended["type"] == "execution.failed"
    assert unattended["data"]["executionId"] == run["executionId"]


def test_an_approval_is_sent_when_it_is_asked_for_and_when_it_is_decided(world, web):
    hook(world, web)
    world.ok("PUT", "/approval-rules", {"rules": [{"path": "state.set"}]})
    world.run("await ctx.state.set('n', 1)")
    approval_id = world.approvals()[0]["approvalId"]
    world.ok("POST", f"/approvals/{approval_id}", {"decision": "approve"})
    world.settle()

    assert [(it["type"], it["data"]["status"], it["data"]["args"]) for it in received(web)] == [
        ("approval.requested", "pending", ["n", 1]),
        ("approval.decided", "approved", ["n", 1]),
    ]


def test_only_the_chosen_events_and_agents_are_sent(local_world, web):
    hook(local_world, web, events=["agent.answered"], agents=["support-"])
    turn(local_world, "No.")
    turn(local_world, Failure(401), agent="support-1")
    turn(local_world, "Yes.", agent="support-1")
    assert [each["data"]["text"] for each in received(web)] == ["Yes."]


def test_retries_keep_the_id_end_in_failure_and_can_be_begun_again(world, web):
    secret = hook(world, web)
    web.route("/hook", Reply(302, headers={"Location": "/elsewhere"}))
    turn(world, "Here.")
    for attempts, seconds in enumerate(RETRY_SECONDS, 1):
        world.advance(seconds - 1)
        assert len(web.requests) == attempts
        world.restart().advance(7)

    [failed] = deliveries(world)
    assert (failed["status"], failed["attempts"], failed["responseStatus"]) == ("failed", 11, 302)
    web.route("/hook", Reply(200))
    world.ok("POST", f"{PATH}/deliveries/{failed['deliveryId']}/retry")
    world.settle()
    assert deliveries(world)[0]["status"] == "delivered"
    assert len({(each.headers["webhook-id"], each.body) for each in web.requests}) == 1
    assert int(web.requests[-1].headers["webhook-timestamp"]) == int(world.clock.now())
    assert all(is_signed(each, secret) for each in web.requests)


def test_a_retry_that_a_wrong_clock_put_off_is_made_once_the_clock_is_right(world, web):
    year = 365 * 86_400
    hook(world, web)
    web.route("/hook", Reply(500))
    world.clock.step(year)
    world.advance(0)
    turn(world, "Here.")
    web.route("/hook", Reply(200))
    world.clock.step(-year)
    world.advance(1)
    assert [(each["status"], each["attempts"]) for each in deliveries(world)] == [("delivered", 2)]


def test_a_sender_gives_its_worker_up_to_another_project(local_world, web):
    hook(local_world, web)
    local_world.ok("POST", f"{PATH}/test")
    deadline = WorkDeadline()
    deadline.give_way.set()
    assert local_world.step(local_world.backend.turns, deadline) and not web.requests
    local_world.settle()
    assert deliveries(local_world)[0]["status"] == "delivered"


def test_an_event_past_the_limit_of_pending_ones_fails_and_can_be_retried(world, web, monkeypatch):
    monkeypatch.setattr(worker, "MAX_PENDING", 1, raising=False)
    hook(world, web)
    web.route("/hook", Reply(500))
    turn(world, "One.")
    turn(world, "Two.")
    [refused] = [each for each in deliveries(world) if each["status"] == "failed"]
    assert refused["attempts"] == 0 and "limit of 1 pending" in refused["error"]

    web.route("/hook", Reply(200))
    world.advance(60)
    turn(world, "Three.")
    world.ok("POST", f"{PATH}/deliveries/{refused['deliveryId']}/retry")
    world.settle()
    assert [each["data"]["text"] for each in received(web)][-3:] == ["One.", "Three.", "Two."]


def test_retry_after_is_honoured_and_gone_turns_it_off(local_world, web):
    hook(local_world, web)
    web.route("/hook", Reply(429, headers={"Retry-After": "600"}))
    turn(local_world, "One.")
    local_world.advance(590)
    assert len(web.requests) == 1
    web.route("/hook", Reply(410))
    local_world.advance(20)
    turn(local_world, "Two.")
    assert len(web.requests) == 2
    assert local_world.ok("GET", "/outgoing-webhooks")["webhooks"][0]["enabled"] is False


def test_a_webhook_that_is_made_again_gets_nothing_of_the_deleted_one(world, web):
    hook(world, web)
    web.route("/hook", Reply(500))
    turn(world, "Here.")
    world.ok("DELETE", PATH)
    hook(world, web)
    world.advance(3600)
    assert (len(web.requests), deliveries(world)) == (1, [])
    assert not any('outgoing-webhook"' in text for text in world.stored_texts())


def test_a_replaced_secret_signs_for_another_day(local_world, web):
    old = hook(local_world, web)
    assert hook(local_world, web) is None
    new = local_world.ok("PATCH", PATH, {"rotateSecret": True})["secret"]
    for seconds in (0, 24 * 3600):
        local_world.advance(seconds)
        local_world.ok("POST", f"{PATH}/test")
        local_world.settle()
    signed = [(is_signed(each, old), is_signed(each, new)) for each in web.requests]
    assert signed == [(True, True), (False, True)]


def test_a_worker_that_is_killed_at_any_point_loses_no_answer(local_world, web, model, sandboxes):
    hook(local_world, web)
    model.respond = lambda _: "Here."

    def play(agent, fault):
        local_world.send(agent, "Go.")
        Process(local_world.backend, fault, model, sandboxes).start(lambda world: world.settle())
        for _ in range(3):
            local_world.restart().advance(60)
        sent = [each for each in web.requests if json.loads(each.body)["data"]["agent"] == agent]
        assert len({each.headers["webhook-id"] for each in sent}) == 1, fault.at
        return fault.points

    points = play("whole", Fault())
    asked = next(n for n, point in enumerate(points) if point[:2] == ("after", "ask the model"))
    for number, point in enumerate(points[asked:]):
        play(f"cut{number}", Fault(point))
    assert {each["status"] for each in deliveries(local_world)} == {"delivered"}


def test_no_script_and_no_agents_token_may_set_one_up(local_world, web):
    url = web.url("/hook")
    assert local_world.error(f"await ctx.os.outgoingWebhooks.put({{ name: 'x', url: '{url}' }})")
    token = local_world.ok("POST", "/tokens", {"agent": "a"})["token"]
    assert local_world.http("PUT", PATH, {"url": url}, token).error == (403, "FORBIDDEN")
    assert local_world.ok("GET", "/outgoing-webhooks")["webhooks"] == []


def test_egress_refuses_a_private_address_that_is_not_allowed(local_world, web):
    hook(local_world, web)
    turn(local_world.restart(ITX_EGRESS_ALLOW=""), "Here.")
    assert web.requests == [] and "ITX_EGRESS_ALLOW" in deliveries(local_world)[0]["error"]
    assert local_world.http("PUT", PATH, {"url": web.url("/hook")}).status == 403


@pytest.mark.parametrize(
    "fields",
    [
        {"url": "crm"},
        {"events": ["agent.sang"]},
        {"secret": "hunter2"},
        {"secret": new_secret(), "rotateSecret": True},
    ],
    ids=["url", "events", "secret", "both"],
)
def test_bad_fields_are_refused(local_world, web, fields):
    answer = local_world.http("PUT", PATH, {"url": web.url("/hook"), **fields})
    assert answer.error == (400, "BAD_REQUEST")


def test_the_command(local_world, web):
    def itx(*arguments):
        ran = run_cli(local_world, "outgoing-webhooks", *arguments)
        assert ran.code == 0, ran.err
        return ran.out

    web.route("/hook", Reply(204))
    assert "whsec_" in itx("set", "crm", "--url", web.url("/hook"), "--event", "agent.failed")
    itx("test", "crm")
    assert "delivered" in itx("deliveries", "crm")
    assert "whsec_" not in itx("set", "crm", "--off")
    [listed] = local_world.ok("GET", "/outgoing-webhooks")["webhooks"]
    assert (listed["enabled"], listed["events"]) == (False, ["agent.failed"])
    assert "crm" in itx()
    itx("delete", "crm")


def test_a_set_up_applies_and_prunes_one(local_world, web, tmp_path):
    secret, url = new_secret(), web.url("/hook")
    folder = write(
        tmp_path / "setup", f"outgoingWebhooks: [{{name: crm, url: '{url}', secretName: K}}]"
    )
    assert run_apply(local_world, folder).code != 0
    local_world.ok("PUT", "/secrets/K", {"value": secret, "hosts": [web.host]})
    assert "outgoing webhook crm" in applied(local_world, folder)
    assert "outgoing webhook crm" not in applied(local_world, folder)
    turn(local_world, "Here.")
    assert is_signed(web.requests[0], secret)
    applied(local_world, write(folder, "presets: [{name: other}]"), "--prune")
    assert local_world.ok("GET", "/outgoing-webhooks")["webhooks"] == []


def test_a_private_threads_events_go_only_to_a_webhook_that_asks_for_them(world, web):
    hook(world, web)
    world.person("author")
    world.ok("PUT", "/approval-rules", {"rules": [{"path": "state.delete"}]})
    turn(world, "Private.", person="author", direct=True)
    world.run("async () => { throw 1 }", agent="a")
    world.run("(ctx) => ctx.state.delete('private')", agent="a")
    assert received(web) == []

    run_cli(world, "outgoing-webhooks", "set", "crm", "--private-threads")
    turn(world, "Asked for.")

    assert [each["data"]["text"] for each in received(web)] == ["Asked for."]


@pytest.mark.parametrize("status", [500, 410])
def test_an_undelivered_events_text_goes_with_its_thread_or_execution(world, web, status):
    hook(world, web)
    web.route("/hook", Reply(status))
    turn(world, "The zebra.")
    world.ok("PATCH", PATH, {"enabled": True})
    execution = world.run("throw new Error('The zebra.')")["executionId"]
    offset = received(web)[0]["data"]["offset"]

    world.ok("DELETE", "/agents/a")
    world.ok("DELETE", f"/executions/{execution}")
    world.settle()

    assert not any("zebra" in text for text in world.stored_texts())
    web.route("/hook", Reply(204))
    world.ok("PATCH", PATH, {"enabled": True})
    for each in deliveries(world):
        world.ok("POST", f"{PATH}/deliveries/{each['deliveryId']}/retry")
    world.settle()
    last = {each["type"]: each["data"] for each in received(web)}
    answered, failed = last["agent.answered"], last["execution.failed"]
    assert (answered["offset"], answered["omitted"]) == (offset, ["text", "data"])
    assert (failed["executionId"], failed["omitted"]) == (execution, ["actor", "error"])
