"""`itx init` with no API key, and a server that follows what it writes."""

import pytest

from itx.app.local.model_env import ModelEnv
from itx.app.model_sdks import model_provider
from itx.client.env_file import with_env_file
from itx.models.catalog import Models
from itx.models.settings import Endpoint, ModelSettings
from tests.support.in_process import run_cli
from tests.support.served import Served
from tests.support.web_server import Reply


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_enter_takes_ollamas_model_with_the_window_that_it_really_has(web):
    names = [
        {"name": "large:cloud", "remote_host": "https://ollama.example"},
        {"name": "nomic-embed-text:latest"},
        {"name": "bge-m3:latest", "details": {"family": "bert"}},
        {"name": "ranker:latest", "capabilities": ["embedding"]},
        {"name": "qwen3:8b", "details": {"family": "qwen3"}},
    ]
    web.route("/api/tags", Reply(json={"models": names}))
    web.route("/api/generate", Reply(json={"done": True}), method="POST")
    web.route("/api/ps", Reply(json={"models": [{"name": "qwen3:8b", "context_length": 4096}]}))

    ran = run_cli(None, "init", stdin=b"\n", OLLAMA_HOST=web.host)

    assert with_env_file({}) == {
        "ITX_MODEL": "openai:qwen3:8b",
        "ITX_MODEL_BASE_URL": web.url("/v1"),
        "ITX_MODEL_API_KEY": "no-key",
        "ITX_MODEL_CONTEXT_TOKENS": "4096",
    }
    assert "OLLAMA_CONTEXT_LENGTH" in ran.err and ran.out.count("on this machine") == 1
    run_cli(None, "init", "--model", "anthropic:large")
    assert with_env_file({}) == {"ITX_MODEL": "anthropic:large"}


def test_llama_cpp_is_found_and_another_program_on_its_port_is_not(web):
    port = {"LLAMA_ARG_PORT": web.host.partition(":")[2]}
    web.route("/*", Reply(body="<h1>My shop</h1>"))
    assert "this machine" not in run_cli(None, "init", stdin=b"\n\n\n", **port).out

    web.route("/props", Reply(json={"default_generation_settings": {"n_ctx": 16384}}))
    web.route("/v1/models", Reply(json={"data": [{"id": "small"}]}))
    assert run_cli(None, "init", stdin=b"\n", **port).err == ""
    saved = with_env_file({})
    assert (saved["ITX_MODEL"], saved["ITX_MODEL_CONTEXT_TOKENS"]) == ("openai:small", "16384")


def test_a_model_that_ollama_cannot_run_is_not_saved(web):
    web.route("/api/tags", Reply(json={"models": []}))
    web.route("/api/generate", Reply(404, json={"error": "model 'qwen' not found"}))

    ran = run_cli(None, "init", "--model", "openai:qwen", "--base-url", web.url("/v1"))

    assert (ran.code, with_env_file({})) == (1, {})
    assert "model 'qwen' not found" in ran.err


def test_llama_cpp_is_noticed_while_it_loads_and_is_asked_about_the_chosen_model(web):
    port = {"LLAMA_ARG_PORT": str(web.port)}
    loading = {"code": 503, "message": "Loading model", "type": "unavailable_error"}
    web.route("/*", Reply(503, json={"error": loading}))
    assert "has not loaded a model yet" in run_cli(None, "init", stdin=b"\n\n\n", **port).err

    def props(request):
        size = {"org/a": 8192, "org/b:Q4": 32768}.get(request.query.get("model"), 0)
        return Reply(json={"default_generation_settings": {"n_ctx": size}})

    web.route("/props", props)
    web.route("/v1/models", Reply(json={"data": [{"id": "org/a"}, {"id": "org/b:Q4"}]}))
    for answer, window in ((b"5\n", "8192"), (b"6\n", "32768")):
        run_cli(None, "init", stdin=answer, **port)
        assert with_env_file({})["ITX_MODEL_CONTEXT_TOKENS"] == window


def test_a_server_for_which_no_key_was_given_is_not_sent_openais(web):
    run_cli(None, "init", stdin=f"4\n{web.url('/v1')}\nsmall\n\n".encode())
    env = with_env_file({"OPENAI_API_KEY": "sk-for-openai"})

    assert Endpoint.resolve("openai:small", ModelSettings.from_env(env), env).api_key == "no-key"


def test_a_running_server_uses_the_model_that_init_chose(tmp_path, model):
    model.say("Hello from the model.")
    name, url = model.env["ITX_MODEL"], model.env["ITX_MODEL_BASE_URL"]
    with Served(tmp_path / "served") as served:
        served.itx("init", "--model", name, "--base-url", url, "--api-key-stdin", stdin="key")
        assert "Hello from the model." in served.itx("chat", stdin="Hi\n").stdout
        elsewhere = run_cli(
            None, "init", "--model", name, XDG_STATE_HOME=served.env["XDG_STATE_HOME"]
        )
        assert f"reads the .env of {served.folder}" in elsewhere.err


def test_the_shell_wins_and_a_broken_edit_changes_nothing(tmp_path, clock):
    file = tmp_path / ".env"
    file.write_text("ITX_MODEL=openai:first\nITX_MODELS=openai:gone\n")
    env = with_env_file({"ITX_MODEL_CONTEXT_TOKENS": "9000"}, file)
    models = Models(env, clock, model_provider, ModelEnv(env, file))

    file.write_text("ITX_MODEL=openai:second\nITX_MODEL_CONTEXT_TOKENS=5\n")
    assert (models.names(), models.context_tokens(None)) == (["openai:second"], 9000)
    for broken in ("ITX_MODEL=${UNSET}\n", "ITX_MODEL=openai:third\nITX_MODEL_TEMPERATURE=hot\n"):
        file.write_text(broken)
        assert models.names() == ["openai:second"]
