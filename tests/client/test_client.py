import subprocess
import sys
from itertools import islice

import httpx
import pytest
from pydantic.alias_generators import to_snake

from itx import ItxError, Question
from itx.api.downloads import Download
from itx.client import results
from itx.client.routes import ROUTES
from itx.client.target import Target
from itx.client.wire import Wire
from itx.platform.records import Record
from scripts.generate_client import sources
from scripts.procedures import declared_procedures
from tests.support.in_process import URL, answer, client_of
from tests.support.model_server import Failure, script


@pytest.fixture
def client(local_world):
    return client_of(local_world)


def refusal(call, *args, **kwargs):
    with pytest.raises(ItxError) as caught:
        call(*args, **kwargs)
    return caught.value


def test_every_procedure_has_an_up_to_date_typed_method(client):
    stale = [path.name for path, text in sources().items() if path.read_text("utf-8") != text]
    assert not stale, "Run `python -m scripts.generate_client`."
    for name in declared_procedures():
        group, _, method = map(to_snake, name.rpartition("."))
        owner = getattr(client, group) if group else client
        assert hasattr(owner, method) or hasattr(owner, f"{method}_"), name


def test_an_actor_is_typed_as_text_in_results():
    assert results.ExecutionInfo.model_fields["actor"].annotation is str


def test_importing_the_package_does_not_load_the_client():
    check = "import itx, sys; assert not {'httpx', 'pydantic'} & set(sys.modules); itx.Client"
    subprocess.run([sys.executable, "-c", check], check=True)


FIRST_USE = """
import sys, httpx, itx
event = {"offset": 1, "type": "a/b", "createdAt": "1970-01-01T00:01:00.000Z"}
answer = {"head": 1, "events": [event], "connectionId": "c", "tickets": [], "replaced": True}
transport = httpx.MockTransport(lambda _: httpx.Response(200, json=answer))
client = itx.Client("http://127.0.0.1:1", "token", "default", transport=transport, env={})
assert client.agents.events("a").events[0].at == 60
assert next(client.subscribe("/a")).type == "a/b"
client.provide("text", {"shout": lambda text: text.upper()}).close()
print(*{name.split(".")[1] for name in sys.modules if name.startswith("itx.")})
"""


def test_the_client_loads_none_of_the_server():
    loaded = subprocess.check_output([sys.executable, "-c", FIRST_USE], text=True)
    assert set(loaded.split()) == {"client", "platform"}


def test_each_result_has_the_json_names_that_the_server_uses():
    def names(model):
        schema = model.model_json_schema(mode="serialization")
        return {
            frozenset(each["properties"]) for each in [schema, *schema.get("$defs", {}).values()]
        }

    generated = [each for each in vars(results).values() if isinstance(each, type(Record))]
    known = set().union(*map(names, generated))
    for name, procedure in declared_procedures().items():
        assert procedure.output_type is Download or names(procedure.output_type) <= known, name


def test_a_result_keeps_its_properties_and_can_be_sent_back(client, model):
    model.say("Here.")
    client.ask("a", "Hello?")
    usage = client.agents.get("a").usage
    assert usage.total_tokens == usage.input_tokens + usage.output_tokens > 0
    saved = client.approval_rules.set([{"path": "fetch", "methods": ["POST"]}])
    assert client.approval_rules.set(saved.rules) == saved


def test_run_waits_and_a_script_that_throws_is_a_result(client):
    assert client.run("(ctx, vars) => vars.some_key * 2", {"some_key": 21}).result == 42
    assert client.run("throw new RangeError('no')").error.name == "RangeError"


def test_run_gives_up_at_its_timeout_and_names_the_execution(client):
    error = refusal(client.run, "await ctx.sleep(9e8)", timeout=0)
    assert error.code == "TIMEOUT"
    assert client.executions.get(error.details["executionId"]).status == "waiting"


def test_ask_returns_the_answer_without_progress_messages(client, model):
    model.say(script("await ctx.chat.sendMessage({ message: 'Hm.' }); return 1"), "One.", "Two.")
    assert client.ask("a", "First?") == "One."
    assert client.ask("a", "Second?") == "Two."
    assert [event.offset for event in islice(client.tail("a", after=2), 3)] == [3, 4, 5]


def test_a_stream_gives_a_question_and_goes_on_with_its_answer(client, model):
    model.say(
        script("return ctx.chat.ask({ question: 'Colour?', options: ['Red'] })"), "Red it is."
    )
    updates = client.stream("a", "Paint it.", timeout=30)

    question = next(each for each in updates if isinstance(each, Question))
    assert (question.text, question.options) == ("Colour?", ("Red",))
    assert client.questions.answer(question.question_id, "Red").status == "answered"
    assert list(updates)[-1].text == "Red it is."


def test_ask_does_not_wait_for_somebody_elses_parked_script(client, model):
    client.executions.run("await ctx.sleep(9e8)", agent="a")
    model.say("Here.")
    assert client.ask("a", "Hello?", timeout=30) == "Here."


def test_ask_raises_when_the_model_fails(client, model):
    model.say(Failure(401, "Wrong key"))
    assert refusal(client.ask, "a", "Hello?").code == "UPSTREAM"


def test_lists_are_followed_through_their_pages(client):
    for name in "abcde":
        client.agents.send_message(name, "Hi.", policy="dont-trigger-request")
    assert [each["name"] for each in client.items("agents.list", limit=2)] == list("abcde")
    assert [each.name for each in client.agents.iterate(prefix="c")] == ["c"]
    assert [each["offset"] for each in client.items("agents.events", agent="a", limit=1)] == [1, 2]


def test_an_error_arrives_intact(client):
    error = refusal(client.call, "agents.sendMessage", agent="a", txet="Hi.")
    assert error.code == "BAD_REQUEST"
    assert {"field": "txet", "problem": "unknown field"} in error.details["problems"]


@pytest.mark.parametrize("name", ["..", "", "a/../b", "a?x=1", "a#b"])
def test_a_name_cannot_lead_to_another_route(client, name):
    client.agents.send_message("a", "Hi.", policy="dont-trigger-request")
    assert refusal(client.agents.get, name).code == "BAD_REQUEST"


def test_a_projects_token_finds_its_own_project(local_world, client):
    client.projects.create("other")
    token = local_world.ok("POST", "//v1/projects/other/tokens")["token"]
    assert client_of(local_world, token).run("1").context == "other"


def test_a_procedure_that_only_the_server_knows_can_be_called(client, monkeypatch):
    monkeypatch.delitem(ROUTES, "budget.get")
    assert client.call("budget.get")["usedToday"] == 0
    assert refusal(client.call, "budget.spend").code == "NOT_FOUND"


def test_a_post_whose_answer_was_lost_takes_effect_once(local_world):
    losses = [httpx.ReadError("reset")]

    def lossy(world, request):
        response = answer(world, request)
        if request.method == "POST" and losses:
            raise losses.pop()
        return response

    client_of(local_world, through=lossy).agents.send_message("a", "Once.")
    assert not losses
    assert len(local_world.events("a", "agent/input-added")) == 1


@pytest.mark.parametrize(
    ("response", "code", "pauses"),
    [
        (httpx.Response(502, text="<html>"), "OFFLINE", [0.25, 0.5]),
        (httpx.Response(429, headers={"retry-after": "3"}), "RATE_LIMITED", [3, 3]),
        (httpx.Response(200, text="<html>"), "OFFLINE", []),
        (httpx.Response(302, headers={"location": URL}), "OFFLINE", []),
        (httpx.Response(502, json={"error": {"code": "UPSTREAM", "message": ""}}), "UPSTREAM", []),
    ],
)
def test_only_a_gateways_passing_trouble_is_retried(response, code, pauses):
    slept = []
    wire = Wire(Target(URL, "token"), 1, 2, httpx.MockTransport(lambda _: response), slept.append)
    assert refusal(wire.send, "GET", "/v1/whoami", {}).code == code
    assert slept == pauses
