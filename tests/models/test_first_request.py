"""What a new account meets on the real services. The wordings are those that their users report."""

import json
import threading
from hashlib import sha256
from typing import get_args

import pytest
from anthropic.types import Model as ClaudeModel
from openai.types import ChatModel

from itx.app.model_sdks import model_provider
from itx.cli.init import _CHOICES
from itx.models.catalog import Models
from itx.models.model import Message, ModelError, ModelRequest, Usage
from itx.platform.clock import SystemClock
from tests.support.model_server import Failure, ModelServer

HELLO = ModelRequest(system="Be brief.", messages=[Message.of("user", "Hello")])
MILLION = Usage(output_tokens=1_000_000)
PROFILE = "arn:aws:bedrock:us-east-1:123456789012:application-inference-profile/a1b2c3"


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    with ModelServer() as server:
        yield server


def models_on(server, provider, model_id="scripted", **env):
    return Models(server.env_for(provider, model_id) | env, SystemClock(), model_provider)


def ask(models, request=HELLO):
    return models.get(None).complete(request, threading.Event())


def test_a_key_of_no_workspace_names_the_setting_and_then_works(server):
    server.workspace = "wrkspc_01"
    with pytest.raises(ModelError, match="Set ANTHROPIC_WORKSPACE_ID"):
        ask(models_on(server, "anthropic"))
    with pytest.raises(ModelError, match="ANTHROPIC_WORKSPACE_ID must be"):
        ask(models_on(server, "anthropic", ANTHROPIC_WORKSPACE_ID="“wrkspc_01”"))
    server.say("ok")
    assert ask(models_on(server, "anthropic", ANTHROPIC_WORKSPACE_ID="wrkspc_01")).text == "ok"


def test_a_limit_that_reasoning_used_up_is_a_cut_reply(server):
    server.reasoning_tokens = 500
    reply = ask(models_on(server, "openai"), HELLO.replace(max_output_tokens=16))
    assert (reply.text, reply.stop_reason, reply.usage.output_tokens) == ("", "length", 16)


@pytest.mark.parametrize(
    ("status", "message", "advice"),
    [
        (400, "data retention mode 'default' is not available for this model", "retention mode"),
        (429, "Too many tokens per day, please wait before trying again.", "often 0"),
        (400, "Operation not allowed", "AWS Support"),
        (404, "Access denied. This Model is marked by provider as Legacy.", "newer model"),
        (404, "This model version has reached the end of its life.", "newer model"),
        (403, "The model is not available for this account.", "AWS Support"),
        (403, "Not authorized to perform: bedrock:InvokeModel", "project/default"),
    ],
)
def test_a_new_bedrock_account_is_told_what_to_do(server, status, message, advice):
    server.say(Failure(status, message))
    with pytest.raises(ModelError) as caught:
        ask(models_on(server, "bedrock"))
    assert advice in caught.value.message.partition("). ")[2]


def test_a_retired_model_is_called_that(server):
    server.say(Failure(404, "The model `gpt-5` has been deprecated.", "model_not_found"))
    with pytest.raises(ModelError, match="retired"):
        ask(models_on(server, "openai"))


@pytest.mark.parametrize(("region", "dollars"), [("", 10), ("us-east-1", 11)])
def test_an_application_profile_is_treated_as_the_model_behind_it(server, region, dollars):
    model = f"arn:aws:bedrock:{region}::foundation-model/anthropic.claude-sonnet-5-5"
    server.profiles[PROFILE] = [model]
    models = models_on(server, "bedrock", PROFILE)
    assert models.context_tokens(None) == 200_000
    server.profiles.clear()
    server.say("ok")
    ask(models)
    assert models.cost_micros(f"bedrock:{PROFILE}", MILLION) == dollars * 1_000_000
    [request] = server.requests
    assert "a1b2c3" in request.path and "cachePoint" in str(request.body)
    assert request.body["inferenceConfig"] == {"maxTokens": 16_000}


def test_a_profile_that_may_not_be_read_still_answers(server, caplog):
    models = models_on(server, "bedrock", PROFILE)
    server.say("ok")
    assert (models.context_tokens(None), ask(models).text) == (128_000, "ok")
    assert models.cost_micros(f"bedrock:{PROFILE}", MILLION) is None
    assert caplog.text.count("bedrock:GetInferenceProfile") == 1


def test_the_models_that_init_offers_are_in_the_sdks_and_have_prices():
    listed = {"anthropic": get_args(get_args(ClaudeModel)[0]), "openai": get_args(ChatModel)}
    listed["bedrock"] = [f"global.anthropic.{model}" for model in listed["anthropic"]]
    hosted = [choice for choice in _CHOICES if not choice.base_url]
    assert len(hosted) == 3
    for choice in hosted:
        assert choice.model_id in listed[choice.provider]
        name = f"{choice.provider}:{choice.model_id}"
        assert Models({}, SystemClock(), model_provider).cost_micros(name, MILLION)


def test_a_profile_from_aws_login_signs_requests(server, monkeypatch, tmp_path):
    session = "arn:aws:iam::123456789012:user/me"
    (tmp_path / "config").write_text(f"[profile mine]\nlogin_session = {session}\n")
    credentials = {
        "accessKeyId": "AKIDFROMLOGIN",
        "secretAccessKey": "dummy",
        "sessionToken": "dummy",
        "accountId": "123456789012",
        "expiresAt": "2999-01-01T00:00:00Z",
    }
    token = {"accessToken": credentials, "refreshToken": "r", "dpopKey": "k", "clientId": "c"}
    (tmp_path / f"{sha256(session.encode()).hexdigest()}.json").write_text(json.dumps(token))
    monkeypatch.setenv("AWS_CONFIG_FILE", str(tmp_path / "config"))
    monkeypatch.setenv("AWS_SHARED_CREDENTIALS_FILE", str(tmp_path / "none"))
    monkeypatch.setenv("AWS_LOGIN_CACHE_DIRECTORY", str(tmp_path))
    server.say("ok")
    ask(models_on(server, "bedrock", ITX_MODEL_API_KEY="", AWS_PROFILE="mine"))
    assert "Credential=AKIDFROMLOGIN/" in server.requests[0].headers["authorization"]
