"""Streams, options and images on every provider, through its real SDK."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from itx.app.model_sdks import model_provider
from itx.models.catalog import Models
from itx.models.model import (
    Cancelled,
    ImagePart,
    Message,
    ModelError,
    ModelRequest,
    TextPart,
    Usage,
)
from itx.platform.errors import ItxError
from tests.support.model_server import API_KEY, Failure, ModelServer, Raw, Reply, Stream
from tests.support.world import eventually

HELLO = ModelRequest(system="Be brief.", messages=[Message.of("user", "Hello")])
ADAPTIVE = {"thinking": {"type": "adaptive"}, "output_config": {"effort": "high"}}
BUDGET = {"thinking": {"type": "enabled", "budget_tokens": 8_192}}

each_provider = pytest.mark.parametrize("provider", ["openai", "anthropic", "bedrock"])


@pytest.fixture
def connect(model, clock):
    def connect(provider, model_id="scripted", **env):
        return Models(model.env_for(provider, model_id) | env, clock, model_provider).get(None)

    return connect


def ask(remote, request=HELLO, on_waste=None):
    return remote.complete(request, threading.Event(), on_waste)


@each_provider
def test_text_is_seen_as_it_comes_and_reasoning_is_not(model, connect, provider):
    model.say(stream := Stream().think("secret").send("One "))
    seen = []
    with ThreadPoolExecutor() as pool:
        reply = pool.submit(connect(provider).stream, HELLO, threading.Event(), seen.append)
        eventually(lambda: "One " in seen)
        stream.send("二\u2028")
        eventually(lambda: "One 二\u2028" in seen)
        stream.end(output_tokens=7)
    assert set(seen) <= {"", "One ", "One 二\u2028"}
    assert reply.result().text == "One 二\u2028"
    assert reply.result().usage == Usage(input_tokens=100, output_tokens=7)


@each_provider
@pytest.mark.parametrize(
    ("spoil", "code"),
    [
        (Stream.break_off, "OFFLINE"),
        (lambda stream: stream.break_off(cleanly=True), "UPSTREAM"),
        (Stream.fail, "UPSTREAM"),
        (lambda stream: stream, "TIMEOUT"),
    ],
    ids=["broken", "ended early", "error", "stalled"],
)
def test_half_a_stream_is_paid_for_and_never_an_answer(model, connect, provider, spoil, code):
    remote, wasted = connect(provider, ITX_MODEL_STALL_SECONDS="0.2"), []
    model.say(spoil(Stream("The total is 1")), "The total is 120.")
    assert ask(remote, on_waste=wasted.append).text == "The total is 120."
    assert [usage.output_tokens for usage in wasted] == [5]
    model.respond = lambda _: spoil(Stream("The total is 1"))
    with pytest.raises(ModelError) as caught:
        ask(remote)
    assert (caught.value.code, len(model.requests)) == (code, 6)


@each_provider
def test_cancelling_ends_the_stream_and_gives_its_usage(model, connect, provider):
    model.say(stream := Stream("x" * 300))
    cancelled = threading.Event()
    with pytest.raises(Cancelled) as caught:
        connect(provider).stream(HELLO, cancelled, lambda text: text and cancelled.set())
    assert stream.abandoned.wait(30)
    assert caught.value.usage.output_tokens == 100
    assert caught.value.usage.input_tokens == (100 if provider == "anthropic" else 5)


@each_provider
def test_a_server_that_ignores_the_wish_to_stream_works(model, connect, provider):
    model.streams = False
    model.say(Reply("Whole.", output_tokens=3))
    reply = ask(connect(provider))
    assert (reply.text, reply.usage.output_tokens, len(model.requests)) == ("Whole.", 3, 1)


@pytest.mark.parametrize(
    ("provider", "refusal"),
    [
        ("openai", Failure(400, "Your organization must be verified to stream this model.")),
        ("openai", Failure(400, "Unsupported value: 'stream' does not support true.")),
        ("anthropic", Failure(501, "Streaming is not implemented.")),
        ("bedrock", Failure(400, "The model is unsupported for streaming.")),
        (
            "bedrock",
            Failure(403, "not authorized to perform: bedrock:InvokeModelWithResponseStream"),
        ),
        ("bedrock", Raw({"detail": "Not Found"}, 404)),
    ],
)
def test_a_refusal_to_stream_is_learnt(model, connect, provider, refusal):
    remote = connect(provider)
    model.say(refusal, "a", "b")
    assert [ask(remote).text, ask(remote).text] == ["a", "b"]
    assert [request.streams for request in model.requests] == [True, False, False]


@pytest.mark.parametrize("provider", ["openai", "anthropic"])
def test_a_server_that_streams_unasked_works(model, connect, provider):
    model.streams = True
    model.say(Failure(400, "stream is not supported"), "Whole.")
    assert ask(connect(provider)).text == "Whole."
    assert not model.requests[1].streams


def test_a_stream_with_the_wrong_label_and_no_finish_reason_is_read(model, connect):
    model.say(Raw('data: {"choices": [{"delta": {"content": "Hi"}}]}\n\ndata: [DONE]\n\n'))
    assert ask(connect("openai")).text == "Hi"


def test_a_server_that_refuses_stream_options_still_streams(model, connect):
    model.say(Failure(422, "stream_options: Extra inputs are not permitted"), "abcdef")
    assert ask(connect("openai")).usage == Usage(input_tokens=5, output_tokens=2)
    assert model.requests[1].streams and "stream_options" not in model.requests[1].body


def test_a_model_that_leaves_out_the_opening_tag_is_learnt(model, connect):
    remote, seen, cancelled = connect("openai"), [], threading.Event()
    model.say("Hm.\n</think>\nHi", Stream("Secret"))
    ask(remote)
    with pytest.raises(Cancelled):
        remote.stream(HELLO, cancelled, lambda text: text and (seen.append(text), cancelled.set()))
    assert seen == ["<think>Secret"]


@pytest.mark.parametrize(
    ("provider", "model_id", "fields"),
    [
        ("openai", "gpt-5", {"reasoning_effort": "high"}),
        ("anthropic", "claude-sonnet-5-6", ADAPTIVE),
        ("anthropic", "claude-opus-4-6", ADAPTIVE),
        ("anthropic", "claude-haiku-4-5-20251001", BUDGET),
        ("bedrock", "us.anthropic.claude-sonnet-4-20250514-v1:0", BUDGET),
        ("bedrock", "global.anthropic.claude-opus-4-6-v1", ADAPTIVE),
        ("bedrock", "openai.gpt-oss-120b-1:0", {"reasoning_effort": "high"}),
        (
            "bedrock",
            "us.amazon.nova-2-lite-v1:0",
            {"reasoningConfig": {"type": "enabled", "maxReasoningEffort": "high"}},
        ),
    ],
)
def test_effort_and_temperature_are_sent_in_the_models_words(
    model, connect, provider, model_id, fields
):
    model.say("ok")
    ask(connect(provider, model_id), HELLO.replace(reasoning_effort="high", temperature=0))
    body = model.requests[0].body
    assert body.get("inferenceConfig", body)["temperature"] == 0
    assert {name: body.get("additionalModelRequestFields", body)[name] for name in fields} == fields


@each_provider
def test_a_model_that_takes_neither_option_works_without(model, connect, provider):
    remote, request = connect(provider), HELLO.replace(reasoning_effort="low", temperature=0.2)
    model.say(
        Failure(400, "`temperature` is deprecated for this model."),
        Failure(400, "This model does not support the effort parameter."),
        "a",
        "b",
    )
    assert [ask(remote, request).text, ask(remote, request).text] == ["a", "b"]
    bodies = [json.dumps(each.body) for each in model.requests]
    sent = [("temperature" in body, "effort" in body) for body in bodies]
    assert sent == [(True, True), (False, True), (False, False), (False, False)]


def test_a_temperature_out_of_the_models_range_is_a_clear_error(model, connect):
    model.say(Failure(400, "temperature: range: 0..1"))
    with pytest.raises(ModelError, match="Change the setting temperature"):
        ask(connect("anthropic"), HELLO.replace(temperature=1.5))


@pytest.mark.parametrize(
    ("provider", "field", "image"),
    [
        ("openai", "image_url", {"url": "data:image/png;base64,cG5n"}),
        ("anthropic", "source", {"type": "base64", "media_type": "image/png", "data": "cG5n"}),
        ("bedrock", "image", {"format": "png", "source": {"bytes": "cG5n"}}),
    ],
)
def test_an_image_is_sent_in_its_place(model, connect, provider, field, image):
    parts = [ImagePart(format="png", base64="cG5n"), TextPart(text="What is it?")]
    model.say("ok")
    ask(connect(provider), HELLO.replace(messages=[Message(role="user", content=parts)]))
    first, second = model.requests[0].body["messages"][-1]["content"]
    assert (first[field], second["text"]) == (image, "What is it?")


def test_a_model_may_have_its_own_server_key_and_window(model, clock):
    with ModelServer() as other:
        other.say("a", "b")
        endpoints = {
            "openai:keyed": {"baseUrl": other.url, "apiKey": "own-key", "contextTokens": 9_000},
            "openai:open": {"baseUrl": other.url},
        }
        env = model.env | {"ITX_MODEL_ENDPOINTS": json.dumps(endpoints)}
        models = Models(env, clock, model_provider)
        assert [ask(models.get(name)).text for name in endpoints] == ["a", "b"]
    assert other.requests[0].headers["authorization"] == "Bearer own-key"
    assert API_KEY not in str(other.requests[1].headers)
    assert [models.context_tokens(name) for name in endpoints] == [9_000, 32_000]
    with pytest.raises(ItxError, match="ITX_MODEL_ENDPOINTS is not valid") as caught:
        Models({"ITX_MODEL_ENDPOINTS": '{"openai:a": {"apiKey": "own-key"'}, clock, model_provider)
    assert "own-key" not in caught.value.message


@pytest.mark.parametrize("provider", ["openai", "anthropic"])
def test_a_models_own_server_is_sent_nothing_of_the_providers_account(
    provider, model, clock, monkeypatch
):
    account = {
        "OPENAI_ORG_ID": "org-ours",
        "OPENAI_PROJECT_ID": "proj-ours",
        "OPENAI_CUSTOM_HEADERS": "X-Gateway: ours",
        "ANTHROPIC_WORKSPACE_ID": "wrkspc_ours",
        "ANTHROPIC_CUSTOM_HEADERS": "X-Gateway: ours",
    }
    for name, value in account.items():
        monkeypatch.setenv(name, value)
    env = account | {
        "ITX_MODEL": f"{provider}:usual",
        "ITX_MODEL_BASE_URL": model.url,
        "ITX_MODEL_ENDPOINTS": json.dumps({f"{provider}:own": {"baseUrl": model.url}}),
    }
    model.say("a", "b")
    models = Models(env, clock, model_provider)
    for name, workspace in (("usual", "wrkspc_ours"), ("own", None)):
        model.workspace = workspace
        ask(models.get(f"{provider}:{name}"))
    assert ["ours" in f"{each.headers} {each.body}" for each in model.requests] == [True, False]
