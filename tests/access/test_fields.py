"""A secret fills the query, form and JSON fields that it names, and no other text."""

import json
from email import message_from_bytes
from urllib.parse import parse_qs, quote

import pytest

from itx.executions import executions
from tests.support.model_server import script
from tests.support.web_server import Reply, WebServer, redirect

VALUE = 'a&b=c d+"é\\/%20;key'
KEY = 'getSecret("KEY")'
JSON, FORM = "application/json", "application/x-www-form-urlencoded"
EACH = """async (ctx, { requests }) => {
    const seen = [];
    for (const [url, init] of requests) {
        seen.push(await fetch(url, init).then(
            async (got) => [got.url, got.headers.get("location"), await got.text()].join(" "),
            (error) => `${error.code} ${error.message}`,
        ));
    }
    return seen;
}"""


@pytest.fixture
def world(local_world, web):
    secret = {"value": VALUE, "hosts": [web.host], "fields": ["api_key", "auth.token"]}
    local_world.ok("PUT", "/secrets/KEY", secret)
    web.route("/*", lambda request: Reply(body=request.target.encode() + b" " + request.body))
    return local_world


def post(url, content_type, body):
    text = body if isinstance(body, str) else json.dumps(body)
    return [url, {"method": "POST", "headers": {"content-type": content_type}, "body": text}]


def fetched(world, *requests):
    return world.result(EACH, vars={"requests": requests})


def test_each_kind_of_field_is_encoded_in_its_own_way_and_masked(world, web):
    body = '{ "id": 12345678901234567890.0, "auth": {"token": "Bearer getSecret(\'KEY\')"} }'
    seen = fetched(
        world,
        [web.url(f"/query?q=a+b%2F&api_key={KEY}"), {}],
        post(web.url("/form"), FORM, f"q=a+b&api_key={quote(KEY)};text=x"),
        post(web.url("/json"), f"{JSON}; charset=utf-8", body),
    )

    query, form, sent = web.requests
    assert query.target == f"/query?q=a+b%2F&api_key={quote(VALUE, safe='')}"
    assert parse_qs(form.body.decode()) == {"q": ["a b"], "api_key": [f"{VALUE};text=x"]}
    assert b";" not in form.body
    assert sent.json()["auth"] == {"token": f"Bearer {VALUE}"}
    assert sent.body.startswith(b'{ "id": 12345678901234567890.0, "auth": {"token": "')
    assert [each.count("[secret:KEY]") for each in seen] == [2, 1, 1]
    assert not any(";key" in text or "%3Bkey" in text for text in world.stored_texts())


def test_a_multipart_form_has_its_field_filled_and_its_file_left_alone(world, web):
    code = """async (ctx, { url }) => {
        const body = new FormData();
        body.set("api_key", getSecret("KEY"));
        body.set("file", new Blob([getSecret("KEY"), new Uint8Array([255])]), "a.bin");
        await fetch(url, { method: "POST", body });
    }"""
    world.result(code, vars={"url": web.url()})
    (request,) = web.requests
    head = f"content-type: {request.headers['content-type']}\r\n\r\n".encode()
    parts = message_from_bytes(head + request.body).get_payload()
    assert [it.get_payload(decode=True) for it in parts] == [VALUE.encode(), KEY.encode() + b"\xff"]


def test_anywhere_else_it_is_refused_and_nothing_is_sent(world, web):
    world.ok("PUT", "/secrets/PLAIN", {"value": "header-only", "hosts": [web.host]})
    url = web.url()
    cases = [
        ([web.url(f"/bot{KEY}/send"), {}], "in a URL"),
        ([web.url(f"/?{KEY}=1"), {}], "in a URL"),
        ([web.url(f"/?q={KEY}"), {}], "in the field 'q'"),
        ([web.url('/?api_key=getSecret("PLAIN")'), {}], "fills only headers"),
        ([web.url('/?api_key=getSecret("TYPO")'), {}], "NOT_FOUND"),
        (post(url, JSON, {"api_key": 'getSecret("TYPO")'}), "NOT_FOUND"),
        (post(url, JSON, {"api_key": KEY, "text": f"It is {KEY}"}), "in the field 'text'"),
        (post(url, JSON, {"comment": {"api_key": KEY}}), "'comment.api_key'"),
        (post(url, JSON, {"text": [{"api_key": 1}, KEY]}), "in the field 'text'"),
        (post(url, JSON, {KEY: 1}), "in a body"),
        (post(url, JSON, f"api_key={KEY}"), "in a body"),
        (post(url, "text/plain", {"api_key": KEY}), "content-type"),
        (post(url, FORM, {"api_key": f"&text={KEY}"}), "in a body"),
        (post(url, JSON, {"api_key": json.dumps({"a": KEY})}), "in a body"),
        ([web.url(f"/?api_key={KEY}", "localhost"), {}], "may not be sent to localhost"),
        (post(url, JSON, {"api_key": [KEY] * 4000}), "LIMIT_EXCEEDED"),
        (post(url, "text/plain", " ".join(f"getSecret('K{n}')" for n in range(101))), "100"),
    ]
    seen = fetched(world, *(request for request, _ in cases))
    assert [
        (words, it) for (_, words), it in zip(cases, seen, strict=True) if words not in it
    ] == []
    assert "itx secrets set KEY --field NAME" in seen[2]
    assert web.requests == []


def test_text_that_only_mentions_a_placeholder_can_be_sent(world, web):
    prose = {"api_key": KEY, "text": 'Call getSecret("db-password") or getSecret(name).'}
    fetched(world, post(web.url(), JSON, prose))
    as_bytes = "new TextEncoder().encode(getSecret('KEY'))"
    world.result(f"await fetch('{web.url()}', {{ method: 'POST', body: {as_bytes} }}); return 1")
    assert web.requests[0].json() == {**prose, "api_key": VALUE}
    assert web.requests[1].body == KEY.encode()


def test_a_redirect_carries_it_only_to_its_own_hosts(world, web):
    with WebServer() as other:
        world.restart(ITX_EGRESS_ALLOW=f"{web.host},{other.host}")
        world.ok("PUT", "/secrets/PIN", {"value": "1234", "hosts": [web.host], "fields": ["pin"]})
        other.route("/*", Reply(body="elsewhere"))
        web.route("/keep", lambda request: redirect(other.url(request.target)))
        for status in (303, 307):
            web.route(f"/{status}", redirect(other.url(), status))
        web.route("/own", redirect("/after", 307))
        *refused, manual, dropped, own = fetched(
            world,
            [web.url(f"/keep?api_key={KEY}"), {}],
            [web.url('/keep?pin=getSecret("PIN")'), {}],
            post(web.url("/307"), JSON, {"api_key": KEY}),
            [web.url(f"/keep?api_key={KEY}"), {"redirect": "manual"}],
            post(web.url("/303"), JSON, {"api_key": KEY}),
            post(web.url("/own"), JSON, {"api_key": KEY}),
        )
    assert all(each.startswith("FORBIDDEN") and "%3Bkey" not in each for each in refused)
    assert manual.count("[secret:KEY]") == 2 and "elsewhere" in dropped and "[secret:KEY]" in own
    assert [(each.target, each.body) for each in other.requests] == [("/", b"")]


def test_the_model_is_told_of_the_fields_and_the_guard_counts_the_secret(world, web):
    world.model.say(script(f"await fetch('{web.url()}?api_key=' + getSecret('KEY'))"))
    world.send("helper", "Look it up")
    world.settle()
    assert "(fields: api_key, auth.token)" in world.model.requests[0].system
    (approval,) = world.approvals()
    assert "the secret KEY" in json.dumps(approval) and web.requests == []


def test_a_script_of_the_release_before_still_sends_it_as_written(world, web, monkeypatch):
    monkeypatch.setattr(executions, "CURRENT_VERSION", 1)
    fetched(world, post(web.url(f"/?api_key={KEY}"), JSON, {"text": KEY}))
    assert (web.requests[0].query, web.requests[0].json()) == ({"api_key": KEY}, {"text": KEY})


def test_fields_change_only_with_the_value_and_are_kept_if_left_out(world):
    assert world.ok("PUT", "/secrets/KEY", {"value": "new"})["fields"] == ["api_key", "auth.token"]
    assert world.http("PATCH", "/secrets/KEY/binding", {"fields": ["text"]}).status == 400
    assert world.http("PUT", "/secrets/KEY", {"value": "new", "fields": ["*"]}).status == 400
    assert world.ok("PUT", "/secrets/KEY", {"value": "new", "fields": None})["fields"] is None
