"""What requests may hold on `itx serve`, over real connections to a server in this process."""

import http.client
import socket
import threading
from contextlib import ExitStack, closing
from dataclasses import replace

import pytest
import uvicorn

from itx import Client
from itx.api.cors import Cors
from itx.app.local import front_door
from itx.app.local.connections import ConnectionSettings, bounded_protocol
from itx.app.local.front_door import FrontDoor
from itx.app.local.long_polls import Places
from itx.app.local.uploads import Upload, Uploads
from itx.platform.clock import SystemClock
from itx.platform.gateway import Response
from tests.support.world import ADMIN_TOKEN, PROJECT, World, eventually


class Site:
    def __init__(self, world, stack, **settings):
        self.world, self.stack = world, stack
        self.answer = world.gateway.answer
        settings = ConnectionSettings(**settings)
        self.door = FrontDoor(
            lambda request: self.answer(request),
            world.kernel.tokens.authenticate,
            world.backend.limits,
            settings,
            Cors.from_env(world.backend.env),
            world.gateway.uploads.awaited_at,
        )
        protocol = bounded_protocol(settings)
        config = uvicorn.Config(self.door, http=protocol, lifespan="off", log_config=None)
        self.server = uvicorn.Server(config)
        listener = socket.create_server(("127.0.0.1", 0))
        self.address = listener.getsockname()
        thread = threading.Thread(target=self.server.run, args=([listener],), daemon=True)
        thread.start()
        stack.callback(thread.join, 30)
        stack.callback(setattr, self.server, "should_exit", True)

    def connect(self, data=b""):
        connection = self.stack.enter_context(socket.create_connection(self.address, timeout=20))
        connection.sendall(data)
        return connection

    def begin(self, line, token=None, body=b"", length=None):
        bearer = f"authorization: Bearer {token}\r\n" if token else ""
        head = f"{line} HTTP/1.1\r\nhost: localhost\r\ncontent-length: {length or len(body)}\r\n"
        return self.connect(f"{head}{bearer}\r\n".encode() + body)

    def status(self, *request, **options):
        return status_of(self.begin(*request, **options))

    def polls(self, number):
        """No worker runs, so the execution that they wait for stays queued."""
        line = f"GET {PROJECT}/executions/{self.world.start('() => 1')}?wait=25"
        polls = [self.begin(line, ADMIN_TOKEN) for _ in range(number)]
        eventually(lambda: self.waiting == number, 20)
        return line, polls

    @property
    def waiting(self):
        return self.door._places.held_by("admin")


def status_of(connection):
    with closing(http.client.HTTPResponse(connection)) as response:
        response.begin()
        response.read()
        return response.status


def is_closed(connection):
    try:
        return connection.recv(1) == b""
    except ConnectionResetError:
        return True


@pytest.fixture
def site(local_backend, monkeypatch):
    monkeypatch.setattr(front_door, "_WORKING_AT_ONCE", 2)
    monkeypatch.setattr(front_door, "_STRANGERS_BODY_BYTES", 1)
    monkeypatch.setattr(front_door, "Places", lambda: Places(16))
    world = World(replace(local_backend, clock=SystemClock()), ITX_MAX_BODY_BYTES="1000")
    with ExitStack() as stack:
        yield lambda **settings: Site(world, stack, **settings)


def test_polls_hold_up_nobody_and_end_when_their_callers_go(site):
    site = site()
    _, polls = site.polls(8)
    assert site.status("GET /healthz") == 200
    assert site.status(f"GET {PROJECT}/agents", ADMIN_TOKEN) == 200
    assert site.waiting == 8
    for poll in polls:
        poll.close()
    eventually(lambda: site.waiting == 0, 10)


def test_a_poll_past_its_share_is_refused_and_another_project_still_has_one(site):
    site = site()
    line, _ = site.polls(8)
    assert site.status(line, ADMIN_TOKEN) == 429
    token = site.world.ok("POST", "/tokens")["token"]
    assert site.status(line.replace("wait=25", "wait=0.05"), token) == 200
    # A script that has been accepted must not look refused.
    run = b'{"code": "() => 1", "wait": 0.05}'
    assert site.status(f"POST {PROJECT}/executions", ADMIN_TOKEN, run) == 202


def test_the_client_sends_a_refused_poll_again(site):
    site = site()
    line, polls = site.polls(8)
    execution_id = line.rpartition("/")[2].partition("?")[0]
    statuses = []

    def answer(request):
        response = site.world.gateway.answer(request)
        if "wait=25" not in request.query_string:
            statuses.append(response.status)
            polls.pop().close()
        return response

    site.answer = answer
    client = Client(f"http://127.0.0.1:{site.address[1]}", ADMIN_TOKEN, "default", env={})
    assert client.call("executions.get", executionId=execution_id, wait=0.05)["status"] == "queued"
    assert (statuses[0], statuses[-1]) == (429, 200)


@pytest.mark.parametrize(
    ("busy", "token"), [("POST /webhooks/a/b", None), (f"GET {PROJECT}/agents", ADMIN_TOKEN)]
)
def test_slow_requests_hold_up_only_their_own_kind(site, busy, token):
    site, release, stuck = site(), threading.Event(), []
    site.stack.callback(release.set)

    def answer(request):
        if request.query_string:
            stuck.append(request)
            release.wait()
        return Response()

    site.answer = answer
    for _ in range(5):
        site.begin(f"{busy}?slow", token)
    eventually(lambda: len(stuck) == 2)
    other = site.world.ok("POST", "/tokens")["token"]
    assert [site.status(line) for line in ("GET /healthz", "POST /slack/events")] == [200, 200]
    assert site.status(f"GET {PROJECT}/agents", other) == 200
    assert len(stuck) == 2


@pytest.mark.parametrize("token", [None, "wrong"])
@pytest.mark.parametrize("path", [f"{PROJECT}/executions", "/mcp", "/console/render"])
def test_a_token_is_checked_before_the_body_is_read(site, path, token):
    assert site().status(f"POST {path}", token, length=1000) == 401


def test_stalled_uploads_give_way_to_a_new_one(site):
    site = site()
    site.answer = lambda request: Response(200 if len(request.body) == 900 else 400)
    held, stalled = site.door._strangers_uploads["/slack/"]._held, []
    for number in (1, 2):
        stalled.append(site.begin("POST /slack/events", body=b"x" * 899, length=900))
        eventually(lambda number=number: held.total() == 899 * number)
    assert site.status("POST /slack/events", body=b"x" * 900) == 200
    assert status_of(stalled[0]) == 429
    stalled[1].sendall(b"x")
    assert status_of(stalled[1]) == 200
    eventually(lambda: held.total() == 0)


def test_the_owner_who_holds_most_loses_an_upload():
    uploads = Uploads(10)
    first, second, third = (Upload(owner, lambda: None) for owner in ("quiet", "greedy", "quiet"))
    with uploads.holding(first), uploads.holding(second), uploads.holding(third):
        for upload, size in ((first, 2), (second, 7), (third, 2)):
            uploads.add(upload, b"x" * size)
        assert [each.is_dropped for each in (first, second, third)] == [False, True, False]


def test_a_body_has_a_deadline(site):
    upload = site(body_seconds=0.1).begin(f"POST {PROJECT}/executions", ADMIN_TOKEN, b"{", 9)
    assert status_of(upload) == 408
    assert is_closed(upload)


def test_headers_have_a_deadline_and_a_poll_may_outlast_it(site):
    site = site(header_seconds=0.5)
    poll = site.begin(f"GET {PROJECT}/executions/{site.world.start('() => 1')}?wait=1", ADMIN_TOKEN)
    assert is_closed(site.connect())
    assert status_of(poll) == 200
    poll.sendall(b"GET /healthz HT")
    assert is_closed(poll)


def test_an_answer_that_is_not_read_is_given_up(site):
    site, asked = site(body_seconds=0.2), threading.Event()
    site.answer = lambda _: asked.set() or Response(body=bytes(30_000_000))
    site.begin("GET /")
    assert asked.wait(20)
    eventually(lambda: not site.server.server_state.connections, 10)


def test_past_the_cap_the_oldest_silent_connection_makes_room(site):
    site = site(max_http_connections=3, header_seconds=60)
    site.polls(1)
    silent = [site.connect(), site.connect()]
    assert site.status("GET /healthz") == 200
    assert is_closed(silent[0])
    assert site.waiting == 1
