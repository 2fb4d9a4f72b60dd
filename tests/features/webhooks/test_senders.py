import base64
import hmac
import json

import pytest

from itx.platform.clock import iso_time
from tests.support.applying import applied, write
from tests.support.in_process import run_cli

SECRET = "whsec_c2VjcmV0LWZvci10ZXN0cw=="
ECHO = "async (ctx, { id, event }) => [id, event]"


def mac(signed, secret=SECRET, algorithm="sha256"):
    return hmac.digest(secret.encode(), signed.encode(), algorithm)


def stripe(now, number, attempt, secret):
    body = json.dumps({"id": f"evt_{number}", "type": "invoice.paid", "pending_webhooks": attempt})
    good = mac(f"{int(now)}.{body}", secret).hex()
    return body, {"stripe-signature": f"t={int(now)},v1={'0' * 64},v1={good},v0=00"}


def linear(now, number, attempt, secret):
    fields = {"type": "Issue", "action": "create", "data": {"number": number}}
    body = json.dumps(fields | {"webhookTimestamp": int(now * 1000)})
    return body, {"linear-signature": mac(body, secret).hex(), "linear-delivery": f"d{attempt}"}


def sentry(now, number, attempt, secret, action="created"):
    body = json.dumps({"action": action, "data": {"issue": {"id": number}}})
    headers = {"request-id": f"r{attempt}", "sentry-hook-resource": "issue"}
    return body, headers | {"sentry-hook-signature": mac(body, secret).hex()}


def pagerduty(now, number, attempt, secret, type="incident.triggered"):
    body = json.dumps({"event": {"id": f"E{number}", "event_type": type}})
    signatures = f"v1={'0' * 64}, v1={mac(body, secret).hex()}"
    return body, {"x-pagerduty-signature": signatures, "x-webhook-id": f"w{attempt}"}


def bearer(now, number, attempt, secret):
    headers = {"authorization": f"bearer {secret}", "idempotency-key": f"k{number}"}
    return '{"type": "deploy"}', headers


def put(world, verify, **fields):
    return world.ok(
        "PUT", "/webhooks/w", {"verify": verify, "secret": SECRET, "code": ECHO} | fields
    )


def post(world, body, headers):
    return world.http("POST", "//webhooks/default/w", body.encode(), token=None, headers=headers)


def deliver(world, sender, number=1, attempt=1, secret=SECRET, age=0):
    return post(world, *sender(world.clock.now() - age, number, attempt, secret))


def seen(world, answer):
    world.settle()
    return world.execution(answer.json["executionId"])["result"]


@pytest.mark.parametrize(
    ("sender", "status", "given"),
    [
        (stripe, 202, ["evt_1", "invoice.paid"]),
        (linear, 200, ["d1", "Issue.create"]),
        (sentry, 202, ["r1", "issue.created"]),
        (pagerduty, 202, ["E1", "incident.triggered"]),
        (bearer, 202, ["k1", "deploy"]),
    ],
)
def test_each_sender_is_checked_and_its_retries_are_known(local_world, sender, status, given):
    world = local_world
    put(world, sender.__name__, events=[given[1]])
    assert deliver(world, sender, secret="another").status == 401
    assert post(world, "{}", {}).status == 401

    first = deliver(world, sender)
    assert (first.status, first.json["status"], seen(world, first)) == (status, "accepted", given)
    world.clock.advance(3_600)
    assert deliver(world, sender, attempt=2).json["status"] == "duplicate"
    assert deliver(world, sender, number=2).json["status"] == "accepted"


@pytest.mark.parametrize(("by", "again"), [("id", "accepted"), ("body", "duplicate")])
def test_a_sentry_issue_that_is_resolved_again_is_no_repeat(world, by, again):
    put(world, "sentry", events=["issue.resolved"], deduplicateBy=by)
    steps = [
        (1, 1, "resolved", "accepted"),
        (2, 2, "resolved", "accepted"),
        (1, 3, "resolved", "duplicate"),
        (1, 4, "unresolved", "ignored"),
        (1, 3, "resolved", "duplicate"),
        (1, 5, "resolved", again),
        (1, 6, "resolved", "duplicate"),
    ]
    for issue, request, action, status in steps:
        assert post(world, *sentry(0, issue, request, SECRET, action)).json["status"] == status


@pytest.mark.parametrize(("sender", "tolerance"), [(stripe, 300), (linear, 60)])
def test_a_signed_time_must_be_recent(local_world, sender, tolerance):
    put(local_world, sender.__name__)
    ages = (tolerance + 5, -tolerance - 5, tolerance - 5)
    assert [deliver(local_world, sender, age=age).status < 300 for age in ages] == [0, 0, 1]


@pytest.mark.parametrize("body", ["{}", "[]", "x", f'{{"webhookTimestamp": {10**400}}}'])
def test_linear_must_say_when(local_world, body):
    put(local_world, "linear", code=None, agent="a")
    assert post(local_world, body, {"linear-signature": mac(body).hex()}).status == 401


def test_pagerdutys_ping_wakes_nobody(local_world):
    put(local_world, "pagerduty")
    ping = pagerduty(0, 1, 1, SECRET, "pagey.ping")
    assert post(local_world, *ping).json == {"status": "ignored"}


@pytest.mark.parametrize(("by", "second"), [("id", "accepted"), ("body", "duplicate")])
def test_a_tokens_deliveries_with_no_id_are_all_new(local_world, by, second):
    put(local_world, "bearer", header="X-Gitlab-Token", deduplicateBy=by)
    assert post(local_world, "", {"authorization": f"Bearer {SECRET}"}).status == 401
    answers = [post(local_world, "", {"x-gitlab-token": SECRET}) for _ in range(2)]
    assert [each.json["status"] for each in answers] == ["accepted", second]


@pytest.mark.parametrize(
    ("fields", "write"),
    [
        ({}, bytes.hex),
        ({"algorithm": "sha1"}, lambda it: f"sha1={it.hex().upper()}"),
        ({"encoding": "base64"}, lambda it: base64.b64encode(it).decode()),
        (
            {"encoding": "base64", "algorithm": "sha512"},
            lambda it: "v1,old v1," + base64.urlsafe_b64encode(it).decode().rstrip("="),
        ),
    ],
)
def test_any_hmac(local_world, fields, write):
    put(local_world, "hmac", header="X-Sig", idHeader="X-Id", eventHeader="X-Topic", **fields)
    signature = write(mac("{}", algorithm=fields.get("algorithm", "sha256")))
    headers = {"x-sig": signature, "x-id": "1", "x-topic": "orders/create"}

    assert post(local_world, "[]", headers).status == 401
    assert post(local_world, "{}", headers | {"x-sig": signature[-8:]}).status == 401
    assert seen(local_world, post(local_world, "{}", headers)) == ["1", "orders/create"]
    assert post(local_world, "{}", headers).json["status"] == "duplicate"


@pytest.mark.parametrize("write", [lambda at: str(int(at)), lambda at: f"{int(at)}000", iso_time])
def test_an_hmac_may_cover_a_time(local_world, write):
    put(local_world, "hmac", header="X-Sig", timestampHeader="X-At", signed="v0:{timestamp}:{body}")

    def send(age, claimed_age):
        at, claimed = (write(local_world.clock.now() - each) for each in (age, claimed_age))
        headers = {"x-sig": "v0=" + mac(f"v0:{at}:{{}}").hex(), "x-at": claimed}
        return post(local_world, "{}", headers).status

    assert [send(400, 400), send(400, 0), send(9, 9), send(0, 0)] == [401, 401, 202, 200]


@pytest.mark.parametrize(
    ("fields", "saying"),
    [
        ({"verify": "hmac"}, "hmac needs header"),
        ({"verify": "github", "encoding": "hex"}, "encoding is only for hmac"),
        ({"verify": "hmac", "header": "S", "signed": "{timestamp}"}, "{body} once"),
        ({"verify": "hmac", "header": "S", "timestampHeader": "T"}, "proves nothing"),
        ({"verify": "stripe", "secret": None}, "/webhooks/default/w there"),
        ({"verify": "stripe", "secret": "sk_test_1"}, "API key"),
        ({"verify": "linear", "events": ["issue.created"]}, "Did you mean Issue.create?"),
        ({"verify": "sentry", "events": ["Issue"]}, "Did you mean issue?"),
        ({"verify": "bearer", "code": "async () => {\n  return (;\n}"}, "(line 2)"),
    ],
)
def test_a_webhook_that_could_never_work_is_refused(local_world, fields, saying):
    answer = local_world.http("PUT", "/webhooks/w", {"agent": "a", "secret": SECRET} | fields)
    assert answer.status == 400 and saying in answer.json["error"]["message"]


def test_another_scheme_drops_the_fields_of_the_last(local_world):
    put(local_world, "hmac", header="X-Sig", encoding="base64")
    assert local_world.ok("PATCH", "/webhooks/w", {"verify": "hmac"})["header"] == "X-Sig"
    assert local_world.ok("PATCH", "/webhooks/w", {"verify": "github"})["header"] is None


def test_a_change_to_a_sender_that_makes_its_secret_asks_for_it(local_world):
    put(local_world, "github")
    answer = local_world.http("PATCH", "/webhooks/w", {"verify": "stripe"})
    assert answer.status == 400 and "the sender makes the secret" in answer.json["error"]["message"]

    local_world.ok("PATCH", "/webhooks/w", {"verify": "stripe", "secret": "whsec_new"})
    local_world.ok("PATCH", "/webhooks/w", {"verify": "stripe", "events": ["invoice"]})
    assert deliver(local_world, stripe, secret="whsec_new").status == 202


def test_a_set_up_and_the_command_line_describe_an_hmac(local_world, tmp_path):
    local_world.ok("PUT", "/secrets/SHOP", {"value": SECRET, "hosts": ["shop.invalid"]})
    fields = "verify: hmac, header: X-Sig, encoding: base64, secretName: SHOP, stream: /shop"
    folder = write(tmp_path / "s", f"webhooks: [{{name: w, {fields}}}]")
    applied(local_world, folder)
    assert post(local_world, "{}", {"x-sig": base64.b64encode(mac("{}")).decode()}).status == 202
    assert applied(local_world, folder) == "No changes.\n"

    options = ["--verify", "hmac", "--header", "X-Sig", "--id-header", "X-Id", "--agent", "a"]
    assert "Secret (shown once)" in run_cli(local_world, "webhooks", "set", "x", *options).out
    run_cli(local_world, "webhooks", "set", "x", "--unset", "idHeader", "--algorithm", "sha1")
    saved = local_world.ok("GET", "/webhooks")["webhooks"][1]
    assert (saved["header"], saved["idHeader"], saved["algorithm"]) == ("X-Sig", None, "sha1")
