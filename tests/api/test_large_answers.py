import gzip
import json
import random

import httpx
import pytest

from itx.platform.errors import ItxError
from itx.platform.gateway import Request, Response, http_handler
from itx.platform.settings import Limits
from tests.support.defining import define
from tests.support.in_process import answer, client_of
from tests.support.refusals import refused

LAMBDA_BYTES = 6 * 1024 * 1024
QUOTES = """'"'.repeat(2_450_000)"""
GZIP, IDENTITY = ({"accept-encoding": coding} for coding in ("gzip, deflate", "identity"))


def handled(respond, headers):
    """A response as its client sees it, once it is known that Lambda would have carried it."""
    result = http_handler(Limits(), respond)(Request("GET", "/", "", headers).to_event("r"), None)
    assert len(json.dumps(result, ensure_ascii=False).encode()) <= LAMBDA_BYTES
    response = Response.of(result)
    return httpx.Response(response.status, headers=response.headers, content=response.body)


def uncompressed(world, request):
    """Without compression a test needs no megabytes of noise to pass the limit."""
    request.headers.update(IDENTITY)
    return answer(world, request)


@pytest.mark.parametrize("character", ["x", '"', "\\", "\0", "日", "😀"])
@pytest.mark.parametrize("headers", [GZIP, {}], ids=["gzip", "unsaid"])
def test_the_largest_value_fits_however_it_is_escaped(character, headers):
    width = len(Response.json(character).body) - 2
    whole = Response.json(character * (Limits().max_value_bytes // width))

    assert handled(lambda _: whole, headers).content == whole.body


@pytest.mark.parametrize("coding", ["identity", "br", "gzip;q=0", "gzip; q=0.0, br"])
def test_a_client_that_refuses_gzip_never_gets_it(coding):
    def get(quotes):
        return handled(lambda _: Response.json('"' * quotes), {"accept-encoding": coding})

    assert "content-encoding" not in get(2_000_000).headers
    assert get(2_450_000).json()["error"]["code"] == "TOO_LARGE"


def test_an_error_or_noise_that_cannot_fit_is_an_error_that_does():
    def fail(_):
        raise ItxError("UPSTREAM", "It failed.", "x" * LAMBDA_BYTES)

    noise = Response(body=random.Random(1).randbytes(5_000_000))
    assert handled(fail, GZIP).status_code == 502
    assert handled(fail, IDENTITY).status_code == 413
    assert handled(lambda _: noise, GZIP).status_code == 413


def test_a_large_result_is_read_compressed_or_in_parts_wherever_it_is_shown(local_world, tmp_path):
    client = client_of(local_world, through=uncompressed)
    code = f"async (ctx) => {{ await ctx.state.set('k', {QUOTES}); return ctx.state.get('k') }}"
    quotes = '"' * 2_450_000

    execution = client.run(code, agent="a")

    assert execution.result == quotes
    which = {"execution_id": execution.execution_id}
    assert client.call("executions.cancel", **which)["result"] == quotes
    assert [call["result"] for call in client.items("executions.calls", **which)] == [None, quotes]
    compressed = local_world.http("GET", f"/executions/{execution.execution_id}", headers=GZIP)
    assert json.loads(gzip.decompress(compressed.body))["result"] == quotes
    client.export_thread("a", tmp_path / "a.jsonl")
    lines = (tmp_path / "a.jsonl").read_text().splitlines()
    assert len(lines) == 1 + client.call("agents.events", agent="a", limit=1)["head"]


def test_parts_of_two_different_answers_are_never_joined(local_world):
    path = f"/executions/{local_world.start(QUOTES)}"
    local_world.settle()
    versions = iter("abcdef")

    def changing(world, request):
        response = uncompressed(world, request)
        response.headers["etag"] = next(versions) if "range" in request.headers else ""
        return response

    with refused("CONFLICT", "kept changing"):
        client_of(local_world, through=changing).call("executions.get", execution_id=path[12:])
    assert local_world.http("GET", path, headers={"range": "bytes=2-12"}).body == b"executionId"
    assert local_world.http("GET", path, headers={"range": "bytes=9999999-"}).status == 416


def test_an_mcp_result_that_cannot_fit_keeps_its_text_and_says_so(local_world):
    local_world.restart(ITX_MAX_RESULT_CHARS="9000000")
    execution_id = local_world.start(QUOTES)
    local_world.settle()
    params = {"name": "get_execution", "arguments": {"executionId": execution_id}}
    call = {"jsonrpc": "2.0", "id": 7, "method": "tools/call", "params": params}

    whole, cut = (
        local_world.http(
            "POST", "//mcp", call, headers={"content-type": "application/json", **each}
        )
        for each in (GZIP, IDENTITY)
    )

    structure = json.loads(gzip.decompress(whole.body))["result"]["structuredContent"]
    assert len(structure["result"]) == 2_450_000
    result = cut.json["result"]
    assert (cut.json["id"], result["structuredContent"]["error"]["code"]) == (7, "TOO_LARGE")
    assert result["isError"] and execution_id in result["content"][0]["text"]


def test_an_exposed_page_that_is_dense_with_quotes_is_served(local_world):
    page = define(local_world, "site", f"() => ({{ fetch: () => {QUOTES} }})", http=True)["url"]
    local_world.clock.sleep = lambda _: local_world.settle()

    served = local_world.http("GET", "/" + httpx.URL(page).path, headers=GZIP)

    assert gzip.decompress(served.body) == b'"' * 2_450_000


def test_the_local_gateway_refuses_what_lambda_would(local_world, monkeypatch):
    def post(text):
        body, as_json = {"code": "1", "vars": text}, {"content-type": "application/json"}
        return local_world.http("POST", "/executions", body, headers=as_json)

    assert "Lambda's limit" not in post("x" * 4_900_000).body.decode()
    assert "Lambda's limit" in post('"' * 2_450_000).json["error"]["message"]

    result = {"statusCode": 200, "body": '"' * (LAMBDA_BYTES // 2)}
    monkeypatch.setattr(local_world.gateway, "handler", lambda _: lambda *_: result)
    assert local_world.http("GET", "/agents").error == (500, "INTERNAL")


def test_an_export_that_fails_midway_leaves_the_file_as_it_was(local_world, tmp_path):
    def failing(world, request):
        return httpx.Response(400) if "/events" in request.url.path else answer(world, request)

    local_world.result("1", agent="a")
    (tmp_path / "a.jsonl").write_text("Yesterday's export")

    with refused("OFFLINE"):
        client_of(local_world, through=failing).export_thread("a", tmp_path / "a.jsonl")
    assert (tmp_path / "a.jsonl").read_text() == "Yesterday's export"
