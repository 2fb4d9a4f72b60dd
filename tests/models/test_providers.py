"""Every provider, through its real SDK, against the scripted server."""

import os
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from email.utils import formatdate

import pytest

from itx.app.model_sdks import model_provider
from itx.models.catalog import Models
from itx.models.model import Message, ModelError, ModelRequest, PromptTooLong, Usage
from itx.platform.errors import ItxError
from tests.support.model_server import API_KEY, Failure, Gate, HangUp, ModelServer, Raw, Reply

HELLO = ModelRequest(system="Be brief.", messages=[Message.of("user", "Hello")])
CLAUDE = "us.anthropic.claude-sonnet-4-5-20250929-v1:0"
START = 1_800_000_000

each_provider = pytest.mark.parametrize("provider", ["openai", "anthropic", "bedrock"])


class CountingClock:
    slept = 0.0

    def now(self):
        return START + self.slept

    def sleep(self, seconds):
        self.slept += seconds


@pytest.fixture(autouse=True)
def no_ambient_aws(monkeypatch, tmp_path):
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "testing")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "testing")
    monkeypatch.setenv("AWS_CONFIG_FILE", str(tmp_path / "none"))
    monkeypatch.setenv("AWS_SHARED_CREDENTIALS_FILE", str(tmp_path / "none"))


@pytest.fixture
def server():
    with ModelServer() as server:
        yield server


@pytest.fixture
def clock():
    return CountingClock()


@pytest.fixture
def connect(server, clock):
    def connect(provider, model_id="scripted", **env):
        return Models(server.env_for(provider, model_id) | env, clock, model_provider).get(None)

    return connect


def ask(model, request=HELLO, cancelled=None):
    return model.complete(request, cancelled or threading.Event())


def failure_of(model, **arguments):
    with pytest.raises(ItxError) as caught:
        ask(model, **arguments)
    assert API_KEY not in caught.value.message
    return caught.value


@each_provider
def test_a_reply_has_the_same_text_stop_reason_and_usage_everywhere(server, connect, provider):
    model = connect(provider)
    for stop in ("end", "length", "refused"):
        server.say(Reply("日本語 🎉", stop, 100, 20, 60, 30))
        reply = ask(model)
        assert (reply.text, reply.stop_reason) == ("日本語 🎉", stop)
        assert reply.usage == Usage(
            input_tokens=100, output_tokens=20, cache_read_tokens=60, cache_write_tokens=30
        )
    request = server.requests[0]
    assert (request.provider, request.text) == (provider, "Be brief.\n\nHello")
    assert request.headers["authorization"] == f"Bearer {API_KEY}"


@each_provider
def test_roles_alternate_and_no_message_is_blank(server, connect, provider):
    turns = [("assistant", "a"), ("user", "b"), ("assistant", " "), ("user", "c\ud83d")]
    messages = [Message.of(role, text) for role, text in [*turns, ("assistant", "d")]]
    server.say("ok")
    ask(connect(provider), ModelRequest(system=" ", messages=messages))
    [request] = server.requests
    assert [turn.role for turn in request.messages] == ["user", "assistant"] * 2 + ["user"]
    assert request.messages[2].content == "b\n\nc\ufffd"
    assert "system" not in str(request.body)


@pytest.mark.parametrize(
    ("provider", "body"),
    [
        ("openai", {"choices": [{"message": {"content": "Hi", "reasoning_content": "hm"}}]}),
        ("openai", {"choices": [{"message": {"content": [{"type": "thinking"}, {"text": "Hi"}]}}]}),
        ("anthropic", {"content": [{"type": "thinking"}, {"type": "text", "text": "Hi"}]}),
        (
            "bedrock",
            {
                "output": {
                    "message": {
                        "content": [
                            {"reasoningContent": {"reasoningText": {"text": "hm"}}},
                            {"text": "Hi"},
                        ]
                    }
                }
            },
        ),
    ],
)
def test_reasoning_is_dropped_and_missing_usage_is_estimated(server, connect, provider, body):
    server.say(Raw(body))
    reply = ask(connect(provider))
    assert (reply.text, reply.usage) == ("Hi", Usage(input_tokens=5, output_tokens=1))


@each_provider
def test_reasoning_alone_and_a_tool_call_are_told_from_silence(server, connect, provider):
    model = connect(provider)
    for sent, text, stop in [
        (Reply(""), "", "end"),
        (Reply("Hi", reasoning="hm"), "Hi", "end"),
        (Reply(reasoning="hm"), "", "reasoning_only"),
        (Reply("\n", reasoning="hm"), "\n", "reasoning_only"),
        (Reply(stop="length", reasoning="hm"), "", "length"),
        (Reply(stop="tool_call"), "", "tool_call"),
        (Reply("Let me look.", "tool_call", reasoning="hm"), "Let me look.", "tool_call"),
    ]:
        server.say(sent)
        reply = ask(model)
        assert (reply.text, reply.stop_reason) == (text, stop)


def test_a_tool_call_counts_whatever_the_finish_reason(server, connect):
    for calls in ([{"id": "1"}], []):
        message = {"content": "Hi", "tool_calls": calls}
        server.say(Raw({"choices": [{"message": message, "finish_reason": "STOP"}]}))
    model = connect("openai")
    assert [ask(model).stop_reason, ask(model).stop_reason] == ["tool_call", "end"]


@each_provider
def test_a_reply_that_broke_off_is_never_an_answer(server, connect, provider):
    model = connect(provider)
    server.say(Reply("The total is 1", "error"), "The total is 120.")
    assert ask(model).text == "The total is 120."
    server.say(*[Reply("The total is 1", "out_of_memory")] * 4)
    error = failure_of(model)
    assert error.code == "UPSTREAM"
    assert "broke off the reply (stop reason: out_of_memory)" in error.message


def test_null_content_is_empty_text_or_the_refusal(server, connect):
    model = connect("openai")
    for message in ({"content": None}, {"content": None, "refusal": "No."}):
        server.say(Raw({"choices": [{"message": message}], "usage": None}))
    replies = [ask(model), ask(model)]
    assert [(r.text, r.stop_reason) for r in replies] == [("", "end"), ("No.", "refused")]


def test_the_name_that_a_server_wants_for_the_output_limit_is_learnt(server, connect):
    model, request = connect("openai"), HELLO.replace(max_output_tokens=9)
    server.say(Failure(400, "Unsupported parameter: 'max_tokens'."), "a", "b")
    assert [ask(model, request).text, ask(model, request).text] == ["a", "b"]
    limits = [{k: v for k, v in r.body.items() if "max" in k} for r in server.requests]
    assert limits == [{"max_tokens": 9}] + [{"max_completion_tokens": 9}] * 2


@pytest.mark.parametrize(
    ("provider", "model_id", "cached"),
    [("anthropic", "any", True), ("bedrock", CLAUDE, True), ("bedrock", "meta.llama3-3", False)],
)
def test_cache_points_follow_the_system_prompt_and_the_last_message(
    server, connect, provider, model_id, cached
):
    server.say("ok")
    messages = [*HELLO.messages, Message.of("assistant", "Hi"), *HELLO.messages]
    ask(connect(provider, model_id), HELLO.replace(messages=messages))
    body = server.requests[0].body
    points = ["cache" in str(part) for part in (body["system"], *body["messages"])]
    assert points == [cached, False, False, cached]


def test_bedrock_goes_on_without_a_cache_that_it_refuses(server, connect):
    server.say(Failure(403, "Your request did not allow prompt caching."), "ok")
    assert ask(connect("bedrock", CLAUDE)).text == "ok"
    assert "cachePoint" not in str(server.requests[1].body)


def test_bedrock_signs_with_aws_credentials_when_it_has_no_key(server, connect):
    server.say("ok")
    credentials = {"AWS_ACCESS_KEY_ID": "AKIDFROMENV", "AWS_SECRET_ACCESS_KEY": "dummy"}
    ask(connect("bedrock", ITX_MODEL_API_KEY="", **credentials))
    assert "Credential=AKIDFROMENV/" in server.requests[0].headers["authorization"]


@each_provider
def test_a_local_server_needs_no_key(server, connect, provider):
    server.say("ok")
    assert ask(connect(provider, ITX_MODEL_API_KEY="")).text == "ok"


@pytest.mark.parametrize("provider", ["openai", "anthropic"])
def test_a_missing_key_is_named(clock, provider):
    model = Models({"ITX_MODEL": f"{provider}:m"}, clock, model_provider).get(None)
    assert "Set ITX_MODEL_API_KEY" in failure_of(model).message


def test_bedrock_names_a_missing_region_and_missing_credentials(clock, monkeypatch):
    for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"):
        monkeypatch.delenv(name)
    for env, words in [({}, "No region"), ({"AWS_REGION": "eu-west-1"}, "No AWS credentials")]:
        assert words in failure_of(Models(env, clock, model_provider).get("bedrock:m")).message


def test_another_provider_gets_its_own_key_and_address(server, connect, clock):
    with ModelServer() as other:
        other.say("ok")
        env = server.env | {"ANTHROPIC_API_KEY": "own", "ANTHROPIC_BASE_URL": f"{other.url}/v1/"}
        ask(Models(env, clock, model_provider).get("anthropic:m"))
    [request] = other.requests
    assert (request.path, request.headers["x-api-key"]) == ("/v1/messages", "own")
    assert API_KEY not in str(request.headers)


@each_provider
def test_passing_failures_are_retried(server, connect, provider):
    server.say(Failure(529), HangUp(), Failure(429), "ok")
    assert ask(connect(provider)).text == "ok"


@pytest.mark.parametrize(
    ("provider", "headers"),
    [
        ("openai", {"Retry-After-Ms": "30000"}),
        ("anthropic", {"Retry-After": formatdate(START + 30, usegmt=True)}),
        ("bedrock", {"Retry-After": "30"}),
    ],
)
def test_retry_after_is_honoured(server, connect, clock, provider, headers):
    server.say(Failure(429, headers=headers), "ok")
    assert ask(connect(provider)).text == "ok"
    assert clock.slept == pytest.approx(30, abs=0.1)


@pytest.mark.parametrize(
    ("error", "seconds"),
    [
        ({"message": "Please retry in 2.5s.", "details": [{"retryDelay": "30s"}]}, 30),
        ({"message": "Please retry in 29.5s."}, 29.5),
        ({"message": "Rate limit reached. Please try again in 1m12.5s. Visit us."}, 72.5),
        ({"message": "Please try again in 9000ms."}, 9),
        ({"message": "Please retry after 45 seconds."}, 45),
        ({"message": "Wait 1 minute."}, 60),
        ({"message": "Slow down.", "retry_after": 20}, 20),
        ({"message": "The limit is 60 requests in 60s. Try again in 3 steps."}, 1),
    ],
)
def test_a_delay_that_the_body_names_is_honoured(server, connect, clock, error, seconds):
    server.say(Raw([{"error": error}], 429), "ok")
    assert ask(connect("openai")).text == "ok"
    assert clock.slept == pytest.approx(seconds, abs=0.31)


@pytest.mark.parametrize(
    ("retry_after", "attempts", "most_seconds"),
    [("3600", 1, 0), ("110", 4, 350), ("nan", 5, 20), ("soon", 5, 20)],
)
def test_waiting_is_bounded(server, connect, clock, retry_after, attempts, most_seconds):
    server.respond = lambda _: Failure(429, headers={"Retry-After": retry_after})
    assert failure_of(connect("openai")).code == "RATE_LIMITED"
    assert len(server.requests) == attempts
    assert clock.slept <= most_seconds


@each_provider
def test_a_lasting_failure_says_why_and_what_to_do(server, connect, clock, provider):
    model = connect(provider)
    for reply, attempts, code, words in [
        (Failure(401, f"Bad key {API_KEY[:9]}***"), 1, "UPSTREAM", "Set ITX_MODEL_API_KEY"),
        (Failure(404, "No such model"), 1, "BAD_REQUEST", "Check the model's name"),
        (Failure(429, "Pay up", "insufficient_quota"), 1, "RATE_LIMITED", "Add credit"),
        (Failure(400, f"Odd header {API_KEY}"), 1, "BAD_REQUEST", "Odd header [redacted]"),
        (Failure(500, "Boom"), 4, "UPSTREAM", "HTTP 500: Boom"),
        (Raw("<html>Bad gateway</html>", 502), 4, "UPSTREAM", "HTTP 502"),
        (Raw("<html>Sign in</html>"), 4, "UPSTREAM", "malformed"),
        (Raw({"choices": [], "content": 1, "output": 1}), 4, "UPSTREAM", "malformed"),
        (Raw([1]), 4, "UPSTREAM", "malformed"),
    ]:
        server.requests.clear()
        clock.slept = 0
        server.say(*[reply] * attempts)
        error = failure_of(model)
        assert (type(error), error.code, len(server.requests)) == (ModelError, code, attempts)
        assert words in error.message and API_KEY[:9] not in error.message
        assert clock.slept < 5


def test_an_error_inside_a_200_is_an_error(server, connect):
    server.say(Raw({"error": {"code": 402, "message": "Insufficient credits"}}))
    assert "Add credit" in failure_of(connect("openai")).message


@pytest.mark.parametrize(
    ("failure", "advice"),
    [
        (Failure(403, "Not authorized", "AccessDeniedException"), "bedrock:InvokeModel"),
        (Failure(403, "It has expired", "ExpiredTokenException"), "Renew them"),
        (Failure(400, "Retry with the ID of an inference profile"), "bedrock:us.scripted"),
        (Failure(400, "The provided model identifier is invalid."), "Check the model's name"),
    ],
)
def test_failures_that_only_bedrock_has_are_explained(server, connect, failure, advice):
    server.say(failure)
    assert advice in failure_of(connect("bedrock", ITX_MODEL_API_KEY="")).message


@each_provider
def test_a_prompt_that_is_too_long_is_told_apart(server, connect, provider):
    model = connect(provider)
    server.say(Failure(429, "Too many tokens, please wait before trying again."), "ok")
    assert ask(model).text == "ok"
    for failure in [
        Failure(400, "prompt is too long: 210000 tokens > 200000 maximum"),
        Failure(400, "input length and `max_tokens` exceed context limit: 199000 + 8192 > 200000"),
        Failure(400, "Input is too long for requested model."),
        Failure(400, "Input tokens exceed the configured limit of 272000 tokens."),
        Failure(400, "Too much.", "context_length_exceeded"),
        Failure(400, "This model's maximum context length is 4096 tokens."),
        Failure(400, "The prompt (length 9000) is longer than the maximum model length of 8192."),
        Failure(400, "request (9000 tokens) exceeds the available context size (8192 tokens)"),
        Failure(400, "invalid params, context window exceeds limit (2013)"),
        Failure(400, "Your request exceeded model token limit: 8192"),
        Failure(500, "Context size has been exceeded."),
        Raw("<html>Too large</html>", 413),
    ]:
        server.say(failure)
        assert isinstance(failure_of(model), PromptTooLong), failure


@each_provider
def test_a_server_that_is_down_is_named(connect, provider):
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{reserved.getsockname()[1]}"
        error = failure_of(connect(provider, ITX_MODEL_BASE_URL=f"http://me:hunter2@{address}"))
    assert error.code == "OFFLINE"
    assert address in error.message and "hunter2" not in error.message


@each_provider
def test_a_silent_server_times_out(server, connect, provider):
    server.respond = lambda _: Gate()
    error = failure_of(connect(provider, ITX_MODEL_TIMEOUT_SECONDS="0.1"))
    assert error.code == "TIMEOUT"
    assert "ITX_MODEL_TIMEOUT_SECONDS" in error.message


@each_provider
def test_cancelling_ends_one_request_and_leaves_another(server, connect, provider):
    model, cancelled = connect(provider), threading.Event()
    first, second = Gate("never"), Gate("ok")
    server.say(first, second)
    with ThreadPoolExecutor() as pool:
        failure = pool.submit(failure_of, model, cancelled=cancelled)
        first.wait_until_reached()
        reply = pool.submit(ask, model)
        second.wait_until_reached()
        cancelled.set()
        assert failure.result().code == "CANCELLED"
        second.release()
        assert reply.result().text == "ok"
    assert len(server.requests) == 2


@pytest.mark.parametrize("provider", ["openai", "anthropic"])
def test_cancelling_drops_the_connection(server, connect, provider):
    cancelled, gate = threading.Event(), Gate("never")
    server.say(gate)
    with ThreadPoolExecutor() as pool:
        pool.submit(failure_of, connect(provider), cancelled=cancelled)
        gate.wait_until_reached()
        cancelled.set()
        assert gate.abandoned.wait(30)


def test_cancelling_ends_the_wait_before_a_retry(server, connect, clock):
    cancelled = threading.Event()
    clock.sleep = lambda _: cancelled.set()
    server.say(Failure(429, headers={"Retry-After": "100"}))
    assert failure_of(connect("openai"), cancelled=cancelled).code == "CANCELLED"
    assert len(server.requests) == 1


def test_an_unscripted_request_fails_the_test_that_made_it(clock):
    with pytest.raises(AssertionError, match="no scripted reply"), ModelServer() as server:
        failure_of(Models(server.env, clock, model_provider).get(None))
