import base64
from email import message_from_bytes
from types import SimpleNamespace

import pytest

from itx.features.openapi.responses import result_of
from tests.support.defining import attempts
from tests.support.openapi import (
    BEARER,
    INTEGER,
    TEXT,
    content,
    define,
    document,
    parameter,
    put,
    shop,
    store_key,
)
from tests.support.web_server import HangUp, Reply, redirect

BINARY = {**TEXT, "format": "binary"}


@pytest.fixture
def world(local_world):
    return local_world


def parts_of(request):
    head = f"Content-Type: {request.headers['content-type']}\r\n\r\n".encode()
    return [
        (
            part.get_param("name", header="content-disposition"),
            part.get_filename(),
            part["content-type"],
            part.get_payload(decode=True),
        )
        for part in message_from_bytes(head + request.body).get_payload()
    ]


def test_an_operation_is_a_call_that_gives_the_parsed_body(world, api):
    store_key(world, api.host)
    define(world, document=shop(api.url("/v1/")), headers=BEARER)

    got = world.result("""return [
        await ctx.shop.getOrder({ id: "a/b é?#", "X-Trace": "t" }),
        await ctx.shop.createOrder({ body: { cents: 5, customer: "9007199254740993" } }),
        await ctx.shop.deleteOrdersById({ id: 7 }),
    ]""")

    assert got == [{"ok": True}] * 3
    read, created, deleted = api.requests
    assert (read.target, read.headers["x-trace"]) == ("/v1/orders/a%2Fb%20%C3%A9%3F%23", "t")
    assert read.headers["authorization"] == "Bearer s3cr3t-value-123"
    assert created.json() == {"cents": 5, "customer": 9007199254740993}
    assert (deleted.method, deleted.target) == ("DELETE", "/v1/orders/7")


def test_an_id_that_is_no_identifier_has_several_spellings(world, api):
    define(world, document=shop(api.url()))
    spellings = ['["orders/list"]', ".ordersList", ".orders_list", ".orders.list"]

    assert attempts(world, *(f"ctx.shop{each}()" for each in spellings)) == [{"ok": True}] * 4


def test_each_kind_of_response_is_read(world, api):
    replies = [
        Reply(204),
        Reply(body="東京".encode("shift_jis"), headers={"content-type": "text/csv; charset=sjis"}),
        Reply(body=b"\x89PNG", headers={"content-type": "image/png"}),
        Reply(body="{oops", headers={"content-type": "application/json"}),
        Reply(json=[1], headers={"link": "<next>"}),
        Reply(429, json={"why": "slow down"}, headers={"retry-after": "3"}),
    ]
    api.route("/orders/*", lambda request: replies[int(request.path[-1])])
    define(world, document=shop(api.url()))

    *bodies, full, details = world.result("""return Promise.all([
        ...[0, 1, 2, 3].map((id) => ctx.shop.getOrder({ id })),
        ctx.shop.getOrder({ id: 4 }, { full: true }),
        ctx.shop.getOrder({ id: 5 }).catch((error) => [error.name, error.code, error.details]),
    ])""")

    assert bodies == [None, "東京", {"type": "image/png", "base64": "iVBORw=="}, "{oops"]
    assert (full["status"], full["headers"]["link"], full["body"]) == (200, "<next>", [1])
    assert details == [
        "ItxError",
        "UPSTREAM",
        {"status": 429, "body": {"why": "slow down"}, "retryAfter": "3"},
    ]


@pytest.mark.parametrize(
    ("media_type", "content", "meant"),
    [
        (
            "application/pdf;charset=ISO-8859-1",
            b"%\xe2",
            {"type": "application/pdf", "base64": "JeI="},
        ),
        ("application/sql; charset=utf-8", b"select", "select"),
        ("text/csv", "Müller".encode("utf-8-sig"), "Müller"),
        ("text/csv; charset=ISO-8859-1", "12 €".encode("cp1252"), "12 €"),
        ("text/csv; charset=ISO-8859-1", "”".encode(), {"type": "text/csv", "base64": "4oCd"}),
        ("application/json; charset=Windows-31J", '["①"]'.encode("cp932"), ["①"]),
    ],
)
def test_a_responses_charset_is_read_as_servers_mean_it(media_type, content, meant):
    response = SimpleNamespace(status=200, body=content, header={"content-type": media_type}.get)
    assert result_of("ctx.shop.getOrder", response, full=False) == meant


def test_a_wrong_call_is_explained_and_sends_nothing(world, api):
    store_key(world, api.host)
    define(world, document=shop(api.url()))
    wrong = {
        "getOrdr({ id: 1 })": "Did you mean getOrder?",
        "getOrder(7)": "one object of named arguments",
        "getOrder({})": "It needs id. Call ctx.shop.getOrder(args: { id: string;",
        "getOrder({ id: '' })": "It needs id.",
        "getOrder({ id: [null] })": "It needs id.",
        "getOrder({ id: '/' })": "It needs id.",
        "getOrder({ id: '..' })": "leads to another",
        "getOrder({ id: '../admin' })": "leads to another",
        "getOrder({ id: 1, 'X-Trace': 'a\\r\\nX-Admin: 1' })": "line break",
        """getOrder({ id: 1, 'X-Trace': 'getSecret("KEY")' })""": "works only in the `headers`",
        """ordersList({ source: 'getSecret("KEY")' })""": "works only in the `headers`",
        "ordersList({ sorce: 'x' })": "Did you mean source?",
        "createOrder({ cents: 5 })": "fields go in `body`",
        "createOrder()": "It needs body.",
    }
    calls = ", ".join(f"ctx.shop.{each}.catch((error) => error.message)" for each in wrong)

    messages = world.result(f"return Promise.all([{calls}])")

    assert [
        (m, part) for m, part in zip(messages, wrong.values(), strict=False) if part not in m
    ] == []
    assert api.requests == []


def test_no_argument_turns_a_call_into_another_operation(world, api):
    names = {
        "/orders/{id}": "update",
        "/orders/all": "all",
        "/orders/{id}/refund": "refund",
        "/orders/{id}:cancel": "cancel",
    }
    paths = {path: {"post": {"operationId": name}} for path, name in names.items()}
    paths["/orders/mine"] = {"get": {}}
    define(world, document=document(paths, api.url()))
    rivals = {"all": "all", "ALL/": "all", "7/refund": "refund", "7:cancel": "cancel"}
    code = """(ctx, ids) => Promise.all(ids.map((id) =>
        ctx.shop.update({ id }).catch((error) => error.message.split("call ").at(-1))))"""

    assert world.result(code, vars=[*rivals]) == [f"ctx.shop.{it}." for it in rivals.values()]
    assert api.requests == []
    assert world.result(code, vars=["mine", "a/b", ":cancel", "allow"]) == [{"ok": True}] * 4
    assert world.result("return ctx.shop.cancel({ id: 'all' })") == {"ok": True}


def test_parameters_of_one_name_stay_apart_and_a_required_default_is_sent(world, api):
    parameters = [
        parameter("id"),
        parameter("session", "cookie"),
        parameter("api-version", schema={**TEXT, "default": "2024-01-01"}, required=True),
        parameter("limit", schema={**INTEGER, "default": 10}),
    ]
    paths = {"/a/{id}": {"get": {"operationId": "get", "parameters": parameters}}}
    define(world, document=document(paths, api.url()))

    world.result("await ctx.shop.get({ id: 1, query_id: 2, session: 'a;b=c' })")

    (request,) = api.requests
    assert request.target == "/a/1?id=2&api-version=2024-01-01"
    assert request.headers["cookie"] == "session=a%3Bb%3Dc"


def test_forms_and_uploads(world, api):
    fields = {"properties": {"photo": BINARY, "more": {"type": "array", "items": BINARY}}}
    deep = {"meta": {"style": "deepObject"}}
    bodies = {
        "form": content({}, "application/x-www-form-urlencoded", encoding=deep),
        "parts": content(fields, "multipart/form-data"),
        "raw": content(BINARY, "image/*"),
    }
    paths = {f"/{k}": {"post": {"operationId": k, "requestBody": v}} for k, v in bodies.items()}
    define(world, document=document(paths, api.url()))

    world.result("""
        await ctx.workspace.writeFile("out/a.png", "picture");
        await ctx.shop.form({ body: { q: "a&b é", tag: [1, 2], meta: { k: { j: true } } } });
        await ctx.shop.parts({ body: {
            photo: new Uint8Array([0, 255]),
            more: [{ file: "out/a.png" }, { base64: "aGk=", name: 'x"\\r\\n.txt' }],
            note: { text: "not a file", kind: 1 },
        } });
        await ctx.shop.raw({ body: { file: "out/a.png" } });
    """)

    form, parts, raw = api.requests
    assert form.body == b"q=a%26b%20%C3%A9&tag=1&tag=2&meta%5Bk%5D%5Bj%5D=true"
    assert parts_of(parts) == [
        ("photo", "photo", "application/octet-stream", b"\0\xff"),
        ("more", "a.png", "image/png", b"picture"),
        ("more", "x%22%0D%0A.txt", "text/plain", b"hi"),
        ("note", None, "application/json", b'{"text":"not a file","kind":1}'),
    ]
    assert (raw.headers["content-type"], raw.body) == ("image/png", b"picture")


def test_openapi_3_1_names_a_files_type_and_a_tuple_in_the_schema(world, api):
    fields = {"logo": {"contentMediaType": "image/png"}, "at": {"prefixItems": [INTEGER, TEXT]}}
    body = content({"properties": fields}, "multipart/form-data")
    define(world, document=document({"/f": {"post": {"requestBody": body}}}, api.url()))

    described = world.result(
        'await ctx.shop.postF({ body: { logo: "png" } }); return ctx.describe("shop.postF")'
    )

    assert parts_of(api.requests[0]) == [("logo", "logo", "image/png", b"png")]
    assert "at?: [number, string]" in described["declarations"]


def test_swagger_2_has_its_own_words_for_the_same_things(world, api):
    tags = {"name": "tags", "in": "query", "type": "array", "items": TEXT}
    operations = {
        "get": [tags, {**tags, "name": "all", "collectionFormat": "multi"}],
        "put": [{"name": "pet", "in": "body", "schema": {"type": "object"}}],
        "post": [{"name": "file", "in": "formData", "type": "file"}],
    }
    swagger = {
        "swagger": "2.0",
        "host": api.host,
        "basePath": "/v2",
        "schemes": ["http"],
        "paths": {"/pets": {verb: {"parameters": each} for verb, each in operations.items()}},
    }
    define(world, document=swagger)

    world.result("""
        await ctx.shop.getPets({ tags: ["a", "b"], all: ["a", "b"] });
        await ctx.shop.putPets({ body: { name: "Rex" } });
        await ctx.shop.postPets({ file: { text: "hi", name: "a.txt" } });
    """)

    got, changed, uploaded = api.requests
    assert got.target == "/v2/pets?tags=a,b&all=a&all=b"
    assert changed.json() == {"name": "Rex"}
    assert parts_of(uploaded) == [("file", "a.txt", "text/plain", b"hi")]


def test_each_security_scheme_is_met_with_a_secret(world, api):
    schemes = {
        "bearer": {"type": "http", "scheme": "Bearer"},
        "basic": {"type": "http", "scheme": "basic"},
        "oauth": {"type": "oauth2"},
        **{it: {"type": "apiKey", "in": it, "name": "key"} for it in ("header", "query", "cookie")},
    }
    paths = {f"/{it}": {"get": {"security": [{"other": []}, {it: []}]}} for it in schemes}
    paths["/open"] = {"get": {"security": []}}
    store_key(world, api.host, value="ann:pass&word", fields=["key"])
    components = {"securitySchemes": schemes}
    define(world, document=document(paths, api.url(), components=components), auth="KEY")

    attempts(world, *(f"ctx.shop.get{path[1:].title()}()" for path in paths))

    bearer, basic, oauth, header, query, cookie, public = api.requests
    assert bearer.headers["authorization"] == "Bearer ann:pass&word"
    assert oauth.headers["authorization"] == "Bearer ann:pass&word"
    assert base64.b64decode(basic.headers["authorization"].split()[1]) == b"ann:pass&word"
    assert (header.headers["key"], query.query) == ("ann:pass&word", {"key": "ann:pass&word"})
    assert cookie.headers["cookie"] == "key=ann:pass&word"
    assert "pass" not in repr(public)
    assert not any("pass&word" in text for text in world.stored_texts())


def test_a_document_cannot_choose_where_a_credential_goes(world, api):
    elsewhere = api.url("/elsewhere", name="localhost")
    world.restart(ITX_EGRESS_ALLOW=f"{api.host},localhost:{api.port}")
    store_key(world, api.host)
    own_server = shop(api.url())
    own_server["paths"]["/orders"]["get"]["servers"] = [{"url": elsewhere}]
    written = {"X-Api-Key": "written-in-the-definition"}
    api.route("/orders/moved", redirect(elsewhere))

    define(world, "a", document=shop(elsewhere), headers=BEARER)
    define(world, "b", document=own_server, headers=BEARER)
    define(world, "c", document=own_server, headers=written, baseUrl=api.url())
    refused = put(world, document=shop(elsewhere), headers=written)

    calls = ["a.ordersList()", "b.ordersList()", "c.ordersList()", "c.getOrder({ id: 'moved' })"]
    outcomes = attempts(world, *(f"ctx.{each}" for each in calls))
    assert outcomes == ["FORBIDDEN", "FORBIDDEN", {"ok": True}, {"ok": True}]
    assert "Give baseUrl" in refused.json["error"]["message"]
    assert [(it.path, "x-api-key" in it.headers) for it in api.requests] == [
        ("/orders", True),
        ("/orders/moved", True),
        ("/elsewhere", False),
    ]


def test_a_write_that_was_cut_off_is_not_sent_again(world, api):
    def hang_up(_):
        raise HangUp

    api.route("/orders", hang_up)
    define(world, document=shop(api.url()))

    calls = "ctx.shop.createOrder({ body: {} })", "ctx.shop.ordersList()"
    assert attempts(world, *calls) == ["OUTCOME_UNKNOWN", "UPSTREAM"]
    assert [each.body for each in api.received("/orders", "POST")] == [b"{}"]


def test_the_model_gets_types_by_describing_and_searching(world, api):
    define(world, document=shop(api.url()))

    one, found = world.result(
        'return [await ctx.describe("shop.createOrder"), await ctx.search("cancel purchase")]'
    )

    assert one["declarations"].startswith(
        "/** POST /orders Place an order */\n"
        "ctx.shop.createOrder(args: { body: { /** The total. */ cents: number; customer?: number; "
        "replaces?: unknown } }): Promise<{ id?: number; /** The total. */ cents: number;"
    )
    assert "createOrder" not in one["instructions"]
    assert found[0]["call"] == "ctx.shop.deleteOrdersById"
    assert found[0]["signature"] == "(args: { id: string }): Promise<unknown>"
