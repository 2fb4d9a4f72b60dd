import gzip
import random
import socket
import threading
import zlib

import pytest

from itx.access.egress import Egress, EgressRequest
from itx.access.incoming import decompress
from itx.access.secrets import Requester
from tests.support.certificates import self_signed
from tests.support.refusals import refused
from tests.support.web_server import HangUp, Reply, WebServer, redirect


@pytest.fixture
def secure_web(net, tmp_path):
    """A server whose certificate is for api.test alone, and which `net` trusts."""
    path = tmp_path / "server.pem"
    with WebServer(self_signed("api.test", path)) as server:
        net.env["SSL_CERT_FILE"] = str(path)
        net.ports.add(server.port)
        yield server


def hang_up(request):
    raise HangUp


def test_bytes_go_out_and_come_back_unchanged(net, web):
    body = random.Random(1).randbytes(1_000_000)
    web.route("/caf%C3%A9", lambda request: Reply(418, request.body, {"X-Name": "é"}))
    got = net.send("/café?q=a b#part", "put", body=body, headers={"X-Name": "é"})
    assert (got.status, got.reason, got.header("x-name")) == (418, "I'm a Teapot", "é")
    assert got.body == body
    (sent,) = web.requests
    assert (sent.method, sent.query, sent.headers["x-name"]) == ("PUT", {"q": "a b"}, "é")


def test_the_system_resolver_and_connector_ignore_proxy_settings(net, web, monkeypatch):
    with WebServer() as proxy:
        monkeypatch.setenv("HTTP_PROXY", proxy.url())
        monkeypatch.setitem(net.backend.env, "ITX_EGRESS_ALLOW", f"localhost:{web.port}")
        web.route("/", Reply(body="direct"))
        request = EgressRequest("GET", web.url("/", "localhost"))
        got = Egress(net.backend, net.secrets).send(Requester("default"), request)
    assert (got.body, proxy.requests) == (b"direct", [])


def test_a_script_cannot_set_the_transports_headers(net, web):
    headers = {"hOst": "other.test", "Transfer-Encoding": "chunked", "Content-Length": "1"}
    net.send("/", "POST", body=b"whole", headers=headers | {"Upgrade": "h2c"})
    (sent,) = web.requests
    assert (sent.headers["host"], sent.body) == (f"api.test:{web.port}", b"whole")
    assert not {"upgrade", "transfer-encoding"} & set(sent.headers)


@pytest.mark.parametrize(
    "wrong",
    [
        {"where": "file:///x"},
        {"where": "api.test/x"},
        {"where": "http://"},
        {"where": "http://ada:pw@api.test/"},
        {"where": "/a\r\nX: y"},
        {"where": "/\ud800"},
        {"method": "GET /x"},
        {"method": "trace"},
        {"body": b"on a GET"},
        {"headers": {"X": "a\r\nY: b"}},
        {"headers": {"X: a\r\nY": "b"}},
        {"headers": {"X": "☃"}},
    ],
)
def test_a_malformed_request_is_not_sent(net, wrong):
    with refused("BAD_REQUEST"):
        net.send(**{"where": "/"} | wrong)
    assert net.connections == []


def test_oversized_headers_are_not_sent(net):
    with refused("LIMIT_EXCEEDED", "64 KB"):
        net.send("/", headers={"X": "x" * 70_000})


def test_tls_verifies_the_name_although_an_address_is_connected_to(net, secure_web):
    secure_web.route("/", lambda request: Reply(body=request.body))
    body = bytes(500_000)
    assert net.send(secure_web.url("/", "api.test"), "POST", body=body).body == body
    with refused("UPSTREAM", "not valid for 'other.test'"):
        net.send(secure_web.url("/", "other.test"), "POST")
    del net.env["SSL_CERT_FILE"]
    with refused("UPSTREAM", "signed certificate"):
        net.send(secure_web.url("/", "api.test"), "POST")
    assert len(secure_web.requests) == 1


def test_a_secret_does_not_follow_a_redirect_down_to_http(net, web, secure_web):
    net.secret("KEY", "sk-live-0123456789")
    secure_web.route("/", redirect(web.url("/", "api.test")))
    net.send(secure_web.url("/", "api.test"), headers={"X-Key": 'getSecret("KEY")'})
    assert "x-key" in secure_web.requests[0].headers
    assert "x-key" not in web.requests[0].headers


def test_a_write_that_never_left_is_upstream(net):
    def no_such_name(host, port):
        raise socket.gaierror

    net.resolve = no_such_name
    with refused("UPSTREAM", "could not be resolved") as caught:
        net.send("/", "POST")
    assert "had been sent" not in caught.value.message


@pytest.mark.parametrize(("method", "code"), [("GET", "UPSTREAM"), ("POST", "OUTCOME_UNKNOWN")])
def test_a_lost_connection_is_reported_and_never_retried(net, web, method, code):
    def cut_short():
        yield b"part"
        raise HangUp

    web.route("/at-once", hang_up)
    web.route("/midway", Reply(body=cut_short()))
    for path in ("/at-once", "/midway"):
        with refused(code, "hung up"):
            net.send(path, method)
        assert len(web.received(path)) == 1


def test_the_timeout_ends_a_slow_drip(net, web):
    def drip():
        while not web.closing.wait(0.01):
            yield b"."

    web.route("/", Reply(body=drip()))
    with refused("TIMEOUT", "0.2 s"):
        net.send("/", timeout_seconds=0.2)


def test_the_timeout_ends_a_stuck_look_up(net, web):
    net.resolve = lambda host, port: web.closing.wait()
    with refused("TIMEOUT"):
        net.send("/", timeout_seconds=0.05)


def test_cancelling_ends_a_wait_and_stops_what_has_not_begun(net, web):
    cancelled = threading.Event()

    def hang(request):
        cancelled.set()
        web.closing.wait()
        raise HangUp

    web.route("/", hang)
    with refused("CANCELLED", "had been sent"):
        net.send("/", "POST", options={"cancelled": cancelled})
    with refused("CANCELLED"):
        net.send("/", "POST", options={"cancelled": cancelled})
    assert len(net.connections) == 1


def test_a_body_past_the_limit_is_refused_however_it_is_sent(net, web):
    net.env["ITX_MAX_VALUE_BYTES"] = "102400"
    web.route("/exact", Reply(body=bytes(102_400)))
    web.route("/declared", Reply(headers={"Content-Length": "102401"}))
    web.route("/endless", Reply(body=iter(lambda: bytes(1000), None)))
    web.route(
        "/bomb", Reply(body=gzip.compress(bytes(10**7)), headers={"Content-Encoding": "gzip"})
    )
    assert len(net.send("/exact").body) == 102_400
    assert net.send("/declared", "HEAD").header("content-length") == "102401"
    for path in ("/declared", "/endless", "/bomb"):
        with refused("LIMIT_EXCEEDED", "100 KB", "ITX_MAX_VALUE_BYTES"):
            net.send(path)
    with refused("LIMIT_EXCEEDED", "10 bytes"):
        net.send("/exact", max_bytes=10)


@pytest.mark.parametrize("step", [1, 100, 10**6])
@pytest.mark.parametrize("size", [20, 65_536, 65_537, 200_000])
def test_each_kind_of_compression_is_read_in_bounded_pieces(step, size):
    text = b"a" * size
    for data in (
        gzip.compress(text),
        gzip.compress(text[:9]) + gzip.compress(text[9:]),
        zlib.compress(text),
        zlib.compress(text, wbits=-15),
    ):
        pieces = list(decompress(data[at : at + step] for at in range(0, len(data), step)))
        assert b"".join(pieces) == text
        assert max(map(len, pieces)) <= 65_536


@pytest.mark.parametrize("data", [gzip.compress(b"some text", mtime=0)[:-6], b"\x1f not gzip"])
def test_a_damaged_compressed_body_is_an_error(data):
    with refused("UPSTREAM", "damaged"):
        list(decompress([data]))
