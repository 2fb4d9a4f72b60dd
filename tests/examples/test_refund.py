import hmac
import json
from base64 import b64encode

from tests.support.applying import apply_example
from tests.support.guarding import approve, model_runs
from tests.support.web_server import Reply

SECRET = "signs deliveries!"


def deliver(world, refund, type):
    body, at = json.dumps({"type": type, "data": {"id": refund}}), int(world.clock.now())
    mac = b64encode(hmac.digest(SECRET.encode(), f"{refund}.{at}.{body}".encode(), "sha256"))
    headers = {
        "webhook-id": refund,
        "webhook-timestamp": str(at),
        "webhook-signature": f"v1,{mac.decode()}",
    }
    world.ok("POST", "//webhooks/default/payments", body.encode(), token=None, headers=headers)
    world.settle()


def test_a_refund_asks_is_approved_and_waits_for_its_own_webhook(local_world, web):
    world = local_world
    web.route("/refunds", Reply(json={"id": "re_1"}))
    world.ok("PUT", "/secrets/PAYMENTS_TOKEN", {"value": "payments-token", "hosts": [web.host]})
    signing = {"value": SECRET, "hosts": ["none.invalid"]}
    world.ok("PUT", "/secrets/PAYMENTS_WEBHOOK_SECRET", signing)
    apply_example(world, "refund", PAYMENTS_HOST=web.host, PAYMENTS_SCHEME="http")

    assert model_runs(world, "return ctx.refunds.refund('A-7')", "refunds.desk") == []
    (question,) = world.ok("GET", "/questions")["questions"]
    world.ok("POST", f"/questions/{question['questionId']}", {"answer": "Damaged"})
    world.settle()
    (held,) = world.approvals()
    assert web.requests == []
    assert approve(world, held) == []
    world.restart().advance(3 * 86_400)
    deliver(world, "re_2", "refund.failed")
    assert world.execution(held["executionId"])["status"] == "waiting"
    deliver(world, "re_1", "refund.succeeded")

    assert "Refund re_1 of order A-7: refund.succeeded" in world.model.requests[-1].last
    assert [json.loads(each.body) for each in web.requests] == [
        {"order": "A-7", "reason": "Damaged"}
    ]
