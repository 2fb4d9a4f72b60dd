from urllib.parse import parse_qs, urlsplit

import httpx

from itx.platform.settings import MB
from tests.support.in_process import client_of

QUIET = {"policy": "dont-trigger-request"}


def put(world, link, data):
    if link["url"].startswith("/"):
        return world.http("PUT", f"/{link['url']}", data, token=None).status
    return httpx.put(link["url"], content=data, trust_env=False).status_code


def send(world, link, agent="a", **options):
    body = {"files": [{"name": "a.txt", "uploadId": link["uploadId"]}], **QUIET}
    return world.http("POST", f"/agents/{agent}/messages", body, **options)


def test_the_client_sends_paths_and_bytes_and_uploads_what_is_large(world, tmp_path):
    (tmp_path / "big.bin").write_bytes(b"\0" * (7 * MB))
    files = [tmp_path / "big.bin", ("small.txt", b"hello"), b"bare"]
    client_of(world).agents.send_message("a", "", files=files, **QUIET)
    assert world.result("(ctx) => ctx.workspace.list('inbox')", agent="a") == [
        {"path": "inbox/big.bin", "size": 7 * MB},
        {"path": "inbox/file", "size": 4},
        {"path": "inbox/small.txt", "size": 5},
    ]


def test_an_upload_has_the_size_that_was_announced(world):
    assert world.http("POST", "/uploads", {"size": 50 * MB + 1}).error == (413, "TOO_LARGE")
    link = world.ok("POST", "/uploads", {"size": 3})
    assert "no bytes yet" in send(world, link).json["error"]["message"]
    if signed := parse_qs(urlsplit(link["url"]).query).get("X-Amz-SignedHeaders"):
        assert "content-length" in signed[0]
    # S3 would refuse this. Moto checks no signature, and leaves it to the message.
    assert 413 in (put(world, link, b"1234"), send(world, link).status)
    assert put(world, link, b"123") == 200
    assert send(world, link).json["files"] == ["inbox/a.txt"]


def test_an_upload_serves_one_thread_of_whoever_began_it(local_world):
    world, key = local_world, {"idempotency-key": "k"}
    link = world.ok("POST", "/uploads", {"size": 1})
    put(world, link, b"1")
    assert send(world, link, token=world.person("member")).status == 404
    assert send(world, link, headers=key).json == send(world, link, headers=key).json
    assert send(world, link, "b").status == 409 and put(world, link, b"2") == 404
    viewer = world.person("viewer", "viewer")
    assert world.http("POST", "/uploads", {"size": 1}, token=viewer).status == 403


def test_abandoned_uploads_are_bounded_and_expire(world):
    world.restart(ITX_MAX_OPEN_UPLOADS="1")
    link = world.ok("POST", "/uploads", {"size": 9})
    put(world, link, b"abandoned")
    blob = world.gateway.uploads.awaited_at(f"/uploads/default/{link['uploadId']}").blob
    assert world.http("POST", "/uploads", {"size": 1}).error == (429, "LIMIT_EXCEEDED")
    world.advance(3601)
    assert world.backend.blobs.get(blob) is None and send(world, link).status == 404
    assert world.http("POST", "/uploads", {"size": 1}).status == 201


def test_a_message_whose_upload_has_no_bytes_stores_none_of_its_files(world):
    link = world.ok("POST", "/uploads", {"size": 1})
    files = [{"name": "a", "base64": "MQ=="}, {"name": "b", "uploadId": link["uploadId"]}]
    body = {"files": files, **QUIET}
    assert world.http("POST", "/agents/a/messages", body).status == 409
    put(world, link, b"2")
    assert world.ok("POST", "/agents/a/messages", body)["files"] == ["inbox/a", "inbox/b"]
