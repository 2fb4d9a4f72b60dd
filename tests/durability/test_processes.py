"""`itx serve` as a real process, ended by real signals."""

import re
import signal
import socket
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from itertools import count
from pathlib import Path

import httpx
import pytest

from tests.support.model_server import Gate
from tests.support.served import Served
from tests.support.web_server import Reply
from tests.support.world import ADMIN_TOKEN, PROJECT, eventually

POST_TWENTY = """async (ctx, url) => {
    const outcomes = [];
    for (let n = 0; n < 20; n++) {
        const sent = fetch(url, { method: "POST", body: String(n) });
        outcomes.push(await sent.then((response) => response.status, (error) => error.code));
    }
    return outcomes;
}"""


@pytest.fixture
def served(tmp_path, model, web):
    with Served(tmp_path, ITX_EGRESS_ALLOW=web.host, **model.env) as server:
        yield server


def start(served, code, vars):
    answer = served.api.post("/executions", json={"code": code, "vars": vars})
    return f"/executions/{answer.json()['executionId']}"


def once(served, execution, status):
    def look():
        found = served.api.get(execution).json()
        return found["status"] == status and found

    return eventually(look)


def answers(served, agent):
    eventually(lambda: served.api.get(f"/agents/{agent}").json()["status"] == "idle")
    events = served.api.get(f"/agents/{agent}/events?limit=1000").json()["events"]
    return [each["payload"]["text"] for each in events if each["type"] == "agent/message-sent"]


def hold_the_eighth(web):
    release = threading.Event()

    def answer(request):
        if request.body == b"7":
            release.wait(60)
        return Reply()

    web.route("/orders", answer)
    return release


def test_a_script_killed_among_its_posts_finishes_and_repeats_none(served, web):
    release = hold_the_eighth(web)
    execution = start(served, POST_TWENTY, web.url("/orders"))
    web.wait_for("/orders", 8)
    served.kill()
    release.set()

    result = once(served.start(), execution, "completed")["result"]
    assert result == [200] * 7 + ["OUTCOME_UNKNOWN"] + [200] * 12
    assert [int(request.body) for request in web.requests] == list(range(20))


def test_sigterm_lets_the_open_call_end_and_hands_over(served, web, model):
    release, thinking = hold_the_eighth(web), Gate()
    model.say(thinking, "Hello.")
    served.api.post("/agents/a/messages", json={"text": "Hello?"})
    thinking.wait_until_reached()
    execution = start(served, POST_TWENTY, web.url("/orders"))
    web.wait_for("/orders", 8)
    served.process.send_signal(signal.SIGTERM)
    assert thinking.abandoned.wait(60)  # By which the workers have been told to stop.
    release.set()

    assert served.process.wait(60) == 0
    assert len(web.requests) == 8
    assert once(served.start(), execution, "completed")["result"] == [200] * 20
    assert [int(request.body) for request in web.requests] == list(range(20))
    assert answers(served, "a") == ["Hello."]


def test_sigterm_answers_the_open_polls_and_waits_for_no_stalled_caller(served):
    execution = start(served, "(ctx) => ctx.sleep(3_600_000)", None)
    once(served, execution, "waiting")
    url = httpx.URL(served.url)
    requests = [
        f"GET {PROJECT}{execution}?wait=25 HTTP/1.1\r\nauthorization: Bearer {ADMIN_TOKEN}\r\n",
        "POST /slack/events HTTP/1.1\r\ncontent-length: 9\r\n",
    ] * 3
    with ExitStack() as stack:
        callers = [
            stack.enter_context(socket.create_connection((url.host, url.port), 60))
            for _ in requests
        ]
        for caller, request in zip(callers, requests, strict=True):
            caller.sendall(f"{request}host: localhost\r\n\r\n".encode())
        served.api.get(f"{execution}?wait=1")  # By its end the others have been taken in.
        served.process.send_signal(signal.SIGTERM)
        assert [caller.recv(12)[-3:] for caller in callers] == [b"200", b"503"] * 3
        assert served.process.wait(60) == 0
    assert "Traceback" not in served.output
    assert "did not end" not in served.output


@pytest.mark.crash
def test_sigterm_gives_up_on_a_call_that_hangs(served, web, hang):
    code = "(ctx, url) => fetch(url, { method: 'POST' }).catch((error) => error.code)"
    execution = start(served, code, hang)
    web.wait_for("/hang")
    served.kill(signal.SIGTERM)
    assert served.process.returncode == 0
    assert "did not end within 20 s" in served.output
    assert "Traceback" not in served.output
    assert once(served.start(), execution, "completed")["result"] == "OUTCOME_UNKNOWN"


def children(served):
    found = set()
    for listing in Path(f"/proc/{served.process.pid}/task").glob("*/children"):
        with suppress(OSError):  # The thread has ended.
            found.update(listing.read_text().split())
    return found


def test_scripts_parked_on_approval_hold_no_process_and_outlive_the_server(served, web):
    web.route("/*", Reply(body="done"))
    served.api.put("/approval-rules", json={"rules": [{"path": "fetch", "methods": ["DELETE"]}]})
    code = """async (ctx, url) => {
        await fetch(url, { method: "POST" });
        return (await fetch(url, { method: "DELETE" })).text();
    }"""
    executions = [start(served, code, web.url(f"/{n}")) for n in range(4)]
    for execution in executions:
        once(served, execution, "waiting")
    if Path("/proc/self/task").exists():
        eventually(lambda: len(children(served)) <= 3)  # The sandboxes that are started ahead.

    served.kill()
    approvals = served.start().api.get("/approvals").json()["approvals"]
    assert [request.method for request in web.requests] == ["POST"] * 4
    for approval in approvals:
        served.api.post(f"/approvals/{approval['approvalId']}", json={"decision": "approve"})
    assert [once(served, each, "completed")["result"] for each in executions] == ["done"] * 4
    assert [request.method for request in web.requests] == ["POST"] * 4 + ["DELETE"] * 4


def test_every_message_acknowledged_before_a_kill_is_answered_once(served, model):
    def name_each_unanswered(request):
        unanswered = ""
        for turn in request.messages:
            unanswered = unanswered + turn.content if turn.role == "user" else ""
        return " ".join(re.findall(r"note-\w-\d+", unanswered))

    def chatter(agent):
        with suppress(httpx.TransportError):
            for number in count():
                text = f"note-{agent}-{number}"
                served.api.post(f"/agents/{agent}/messages", json={"text": text}).raise_for_status()
                acknowledged.append(text)
                if number == 2:  # So that the kill finds some answered, and others not.
                    eventually(lambda text=text: any(text in r.text for r in model.requests))

    model.respond = name_each_unanswered
    acknowledged = []
    with ThreadPoolExecutor() as pool:
        senders = [pool.submit(chatter, agent) for agent in "abc"]
        eventually(lambda: all(f"note-{agent}-6" in acknowledged for agent in "abc"))
        served.process.kill()
    for sender in senders:
        sender.result()
    served.kill()
    served.start()

    answered = Counter(" ".join(text for agent in "abc" for text in answers(served, agent)).split())
    assert set(acknowledged) <= set(answered)
    assert set(answered.values()) == {1}
