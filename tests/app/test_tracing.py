import json
import logging
import os
import signal
import subprocess
import sys
import threading
from dataclasses import replace
from types import SimpleNamespace
from unittest import mock

import pytest

from itx.app import lambdas
from itx.app.tracing import traced
from itx.platform.aws.clients import Clients
from itx.platform.otlp import WAIT_WINDOW_SECONDS
from itx.platform.tracing import Span, SpanRef
from tests.support.collector import PATH, Collector
from tests.support.faults_probe import Probe
from tests.support.guarding import approve, let_past_the_guard, model_runs
from tests.support.model_server import Failure, script
from tests.support.moto_server import fresh_aws_backend
from tests.support.planning import HOLD_POSTS, planned, with_post
from tests.support.served import Served
from tests.support.web_server import Reply
from tests.support.world import World, eventually

CHAT = "  chat scripted"


@pytest.fixture
def collector():
    with Collector() as server:
        yield server


@pytest.fixture
def tracer_with(local_backend, collector):
    made = []

    def make(**env):
        made.append(traced(replace(local_backend, env={**collector.env, **env})).tracer)
        return made[-1]

    yield make
    for tracer in filter(None, made):
        tracer.close()


@pytest.fixture
def world(backend, model, web, sandboxes, tracer_with):
    backend = replace(backend, tracer=tracer_with())
    return World(backend, model, sandboxes, ITX_EGRESS_ALLOW=web.host)


@pytest.fixture
def traces(world, collector):
    def sent():
        drain(world.backend.tracer)
        return collector.traces()

    return sent


def drain(tracer):
    """Unlike `flush`, this waits however busy the machine is."""
    tracer._provider.force_flush()


def span(name):
    return Span(name, SpanRef.under(None, name), None, 1, 2, {})


def test_a_turn_is_one_trace_across_a_park_an_approval_and_a_sub_agent(world, traces, collector):
    world.ok("PUT", "/approval-rules", {"rules": [{"path": "state.delete"}]})
    code = """await ctx.state.set('k', 1); await ctx.sleep(600_000); await ctx.state.delete('k');
        await ctx.ai.run(null, { prompt: 'Hm?' }); return ctx.agents.create('kid').ask('Go.')"""
    world.model.say(script(code), "Hm.", script("return ctx.state.get('x')"), "None.", "Done.")
    world.send("a", "Begin.")
    world.settle()
    world.advance(601)
    world.advance(30)
    approve(world, *world.approvals())

    assert traces() == [
        [
            "invoke_agent a",
            CHAT,
            "  script",
            "    execute_tool state.set",
            "    execute_tool sleep",
            "    execute_tool state.delete",
            "    execute_tool ai.run",
            "      chat scripted",
            "    execute_tool agents.create",
            "    execute_tool agents.ask",
            "      invoke_agent a.kid",
            "        chat scripted",
            "        script",
            "          execute_tool state.get",
            "        chat scripted",
            CHAT,
        ]
    ]
    (turn,), (held,) = map(collector.named, ("invoke_agent a", "execute_tool state.delete"))
    chat = collector.named("chat scripted")[0].attributes
    assert turn.seconds > 630
    assert 40 > held.seconds >= held.attributes["itx.call.held_seconds"] >= 30
    assert held.attributes["gen_ai.tool.name"] == "state.delete"
    assert (chat["gen_ai.operation.name"], chat["gen_ai.provider.name"]) == ("chat", "openai")
    assert chat["gen_ai.usage.input_tokens"] > 0
    assert world.kernel.agents.thread("default", "a").head.open_spans == []


def test_a_parked_turn_keeps_its_trace_while_another_is_answered(world, traces):
    world.model.say(script("await ctx.sleep(600_000); return 1"), "Still at it.", "Done.")
    for text in ("Begin.", "Well?"):
        world.send("a", text)
        world.settle()
    world.advance(601)

    assert traces() == [
        ["invoke_agent a", CHAT],
        ["invoke_agent a", CHAT, "  script", "    execute_tool sleep", CHAT],
    ]


def test_a_crash_and_its_replay_repeat_no_span(world, traces, collector):
    probe = Probe(world)
    probe.crash_at(2)
    let_past_the_guard(world, "probe")
    world.model.say(script("await ctx.probe.read(1); return ctx.probe.keyed(2)"), "Done.")
    world.send("a", "Begin.")
    probe.recover()

    calls = ["    execute_tool probe.read", "    execute_tool probe.keyed"]
    assert probe.runs == [1, 2, 2]
    assert traces() == [["invoke_agent a", CHAT, "  script", *calls, CHAT]]
    assert collector.named("script")[0].attributes["itx.execution.attempts"] == 2


def test_a_stopped_turn_ends_with_its_open_calls(world, traces, collector):
    model_runs(world, "await ctx.sleep(600_000)")
    world.ok("POST", "/agents/a/stop")
    world.settle()

    assert traces() == [["invoke_agent a", CHAT, "  script", "    execute_tool sleep"]]
    assert collector.named("script")[0].attributes["error.type"] == "CANCELLED"
    assert collector.named("execute_tool sleep")[0].attributes["itx.call.settled"] is False


def test_a_definitions_calls_are_its_children_and_each_round_has_a_trace(world, traces):
    definition = {"name": "own", "source": "({ get: () => ctx.state.get('k') })"}
    world.result(f"await ctx.caps.define({json.dumps(definition)})")
    world.result(
        "async (ctx, vars) => vars?.again ? ctx.own.get() : ctx.startAfresh({ again: true })"
    )

    assert traces()[1:] == [
        ["script", "  execute_tool startAfresh"],
        ["script", "  execute_tool own.get", "    execute_tool state.get"],
    ]


def test_a_dry_run_has_no_spans(world, traces):
    asked = world.ok("POST", "/explanations", {"agent": "a", "call": "ctx.state.set('k', 1)"})
    world.settle()

    assert len(world.ok("GET", f"/explanations/{asked['explanationId']}")["calls"]) == 1
    assert traces() == []


def test_a_forecast_has_no_spans(world, traces, web):
    world.ok("PUT", "/approval-rules", {"rules": [HOLD_POSTS]})
    world.run(with_post(web, "await post('a'); await ctx.state.get('k'); await post('b')"))

    assert planned(world.approvals()[0]) == ["a", "b"]
    assert traces() == []


def test_no_text_of_a_prompt_an_argument_a_secret_or_an_error_is_sent(
    world, traces, collector, web
):
    web.route("/*", Reply(body="hush-result"))
    world.ok("PUT", "/secrets/KEY", {"value": "hush-secret", "hosts": [web.host]})
    code = f"""await ctx.state.set('hush-key', 'hush-value');
        await fetch('{web.url("/hush-path")}', {{ headers: {{ key: 'getSecret("KEY")' }} }});
        await fetch('hush://url').catch(() => {{}});
        throw Object.assign(new Error('hush-message'), {{ name: 'hush-name', code: 'hush' }})"""
    world.model.say(script(code), Failure(401, "hush-refusal"))
    world.send("a", "hush-prompt")
    world.settle()
    for approval in world.approvals():
        approve(world, approval)
    traces()

    assert web.requests[0].headers["key"] == "hush-secret"
    assert "traceparent" not in web.requests[0].headers
    assert {it.name: it.attributes["error.type"] for it in collector.spans if it.failed} == {
        "execute_tool fetch": "BAD_REQUEST",
        "script": "_OTHER",
        "chat scripted": "UPSTREAM",
        "invoke_agent a": "UPSTREAM",
    }
    assert not any(b"hush" in request.body for request in collector.requests)


def test_the_standard_variables_apply(tracer_with, collector, caplog):
    collector.route("/own", Reply())
    tracer = tracer_with(
        OTEL_EXPORTER_OTLP_HEADERS="x-key=a%20b,hush",
        OTEL_SERVICE_NAME="helpdesk",
        OTEL_RESOURCE_ATTRIBUTES="team=ops",
    )
    elsewhere = tracer_with(OTEL_EXPORTER_OTLP_TRACES_ENDPOINT=collector.url("/own"))
    for each in (tracer, elsewhere):
        each.record(span("one"))
        drain(each)

    (sent,) = collector.spans
    assert (sent.resource["service.name"], sent.resource["team"]) == ("helpdesk", "ops")
    assert [it.headers.get("x-key") for it in collector.requests] == ["a b", None]
    assert "name=value" in caplog.text and "hush" not in caplog.text
    assert "OTEL_EXPORTER_OTLP_HEADERS" not in os.environ


def test_processes_that_sample_keep_the_same_traces_whole(tracer_with, collector):
    half = {"OTEL_TRACES_SAMPLER": "parentbased_traceidratio", "OTEL_TRACES_SAMPLER_ARG": "0.5"}
    one, other = tracer_with(**half), tracer_with(**half)
    for root in map(span, map(str, range(100))):
        one.record(root)
        other.record(Span("child", SpanRef.under(root.ref, "child"), root.ref, 1, 2, {}))
    drain(one), drain(other)

    assert 30 < len(collector.traces()) < 70
    assert {len(each) for each in collector.traces()} == {2}


@pytest.mark.parametrize(
    ("name", "value", "warning"),
    [
        ("OTEL_SDK_DISABLED", "TRUE", ""),
        ("OTEL_TRACES_EXPORTER", "none", ""),
        ("OTEL_EXPORTER_OTLP_ENDPOINT", " ", ""),
        ("OTEL_EXPORTER_OTLP_ENDPOINT", "collector:4318", "must be a URL"),
        ("OTEL_EXPORTER_OTLP_PROTOCOL", "grpc", "only http/protobuf"),
        ("OTEL_BSP_MAX_QUEUE_SIZE", "-1", "max_queue_size"),
    ],
)
def test_these_turn_it_off(tracer_with, caplog, name, value, warning):
    assert tracer_with(**{name: value}) is None
    assert warning in caplog.text and bool(caplog.text) == bool(warning)


def test_a_collector_that_hangs_is_waited_for_once_a_minute(world, collector, caplog):
    collector.route(PATH, lambda _: collector.closing.wait() and Reply())
    tracer = world.backend.tracer
    model_runs(world, "return 1")
    collector.wait_for(PATH)

    def waits():
        tracer.record(span("one"))
        tracer.flush()
        return caplog.text.count("slow or down")

    assert world.said("a") == ["Done."]
    assert [waits(), waits()] == [1, 1]
    world.clock.advance(WAIT_WINDOW_SECONDS)
    assert waits() == 2


def test_a_slow_collector_is_not_waited_for_every_time(tracer_with, clock, monkeypatch):
    monkeypatch.setattr("itx.platform.otlp.FLUSH_SECONDS", 40)
    tracer, waits = tracer_with(), []
    join = threading.Thread.join

    def waiting(thread, timeout=None):
        waits.append(timeout)
        join(thread)
        clock.advance(took)

    with mock.patch.object(threading.Thread, "join", waiting):
        tracer.flush()
        assert waits == []
        for took in (0.05, 0.05, 25, 15, 1):  # noqa: B007
            tracer.record(span("one"))
            tracer.flush()

    assert waits == [40, 40, 40, 15]


def test_a_collector_that_refuses_is_logged_once_a_minute(tracer_with, collector, caplog):
    collector.route(PATH, Reply(401))
    tracer = tracer_with()
    for name in ("one", "two"):
        tracer.record(span(name))
        drain(tracer)

    assert (len(collector.requests), caplog.text.count("401")) == (2, 1)


def test_a_function_sends_its_spans_before_it_returns(moto_env, collector, monkeypatch):
    env = dict(fresh_aws_backend(moto_env).env)
    settings = {**collector.env, "OTEL_BSP_SCHEDULE_DELAY": "600000"}
    name = f"{env['ITX_STAGE']}-settings"
    Clients(moto_env).secrets.create_secret(Name=name, SecretString=json.dumps(settings))
    for variable, value in {**env, "ITX_SETTINGS_SECRET": name}.items():
        monkeypatch.setenv(variable, value)
    monkeypatch.setattr("itx.platform.otlp.FLUSH_SECONDS", 60)
    for field in ("handlers", "propagate", "level"):  # The function takes the logger over.
        logger = logging.getLogger("itx")
        monkeypatch.setattr(logger, field, getattr(logger, field))

    def build(backend):
        return lambda event, _: backend.tracer.record(span(event["name"]))

    lambdas.lambda_handler(build, traced)({"name": "one"}, SimpleNamespace(aws_request_id="r"))

    assert [(it.name, it.resource["service.name"]) for it in collector.spans] == [("one", "itx")]


def test_without_an_endpoint_nothing_is_imported_or_stored(tmp_path, model):
    model.say(script("return ctx.state.get('k')"), "Done.")
    program = f"""
import sys
from pathlib import Path
from itx.app.tracing import traced
from itx.platform.local.backend import open_local_backend
from tests.support.world import World
with open_local_backend(Path({str(tmp_path)!r}), {model.env!r}) as backend:
    world = World(traced(backend))
    world.send("a", "Begin.")
    world.settle()
    assert world.said("a") == ["Done."]
    assert not [text for text in world.stored_texts() if "Span" in str(text)]
    world.kernel.sandboxes.close()
print([name for name in sys.modules if name.startswith(("opentelemetry", "google", "requests"))])
"""

    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "[]\n"


def test_a_server_sends_traces_and_shows_its_metrics(tmp_path, model, collector):
    model.say(script("return ctx.state.get('k')"), "Done.")
    scraper = "a-token-for-the-scraper"
    with Served(tmp_path, **model.env, **collector.env, ITX_METRICS_TOKEN=scraper) as server:
        server.api.post("/agents/a/messages", json={"text": "Begin."})
        eventually(lambda: collector.named("invoke_agent a"))
        project = server.api.post("/tokens", json={}).json()["token"]

        def get(token, url=f"{server.url}/metrics"):
            return server.api.get(url, headers={"authorization": f"Bearer {token}".strip()})

        assert [get(token).status_code for token in ("", "wrong", project)] == [401, 401, 403]
        assert get(scraper, "/agents").status_code == 401
        assert server.api.get(f"{server.url}/metrics").status_code == 200
        lines = get(scraper).text.splitlines()
        server.kill(signal.SIGTERM)

    assert {"itx_model_requests_total 2.0", "itx_executions_total 1.0"} <= set(lines)
    assert "itx_wake_delay_seconds_count 0.0" not in lines
    assert collector.traces() == [
        ["invoke_agent a", CHAT, "  script", "    execute_tool state.get", CHAT]
    ]
