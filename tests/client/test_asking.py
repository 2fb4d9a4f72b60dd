import asyncio
import re
import threading
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest
from pydantic import BaseModel

from itx import Answer, AsyncClient, Client, Draft, ItxError, Progress
from itx.streams.timers import tick
from tests.support.in_process import client_of, run_cli
from tests.support.model_server import Failure, Gate, ModelServer, Stream, script
from tests.support.served import Served
from tests.support.world import ADMIN_TOKEN, eventually

SAY = "await ctx.chat.sendMessage({{ message: '{}' }});"


class Verdict(BaseModel):
    healthy: bool


@pytest.fixture
def client(world):
    return client_of(world)


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    with ModelServer() as model, Served(tmp_path_factory.mktemp("asking"), **model.env) as served:
        served.model = model
        yield served


@pytest.fixture
def live(served):
    with Client(served.url, ADMIN_TOKEN, env={}) as client:
        yield client


def test_messages_sent_at_once_each_get_their_own_turn(client, model):
    model.say(script(SAY.format("Hm.") + "return 1"), "One.", Failure(401), "Three.")
    first, second, third = [client.stream("a", text) for text in ("First?", "Second?", "Third?")]

    assert list(third) == [Answer("Three.")]
    assert list(first) == [Progress("Hm."), Answer("One.")]
    with pytest.raises(ItxError, match="HTTP 401"):
        list(second)
    assert "Second?" not in model.requests[1].text


def test_an_interrupted_ask_does_not_take_the_answer_of_the_next(world, client, model):
    gate = Gate("Never sent.")
    model.say(gate, "Two.", "Three.")
    first, second = [client.stream("a", text) for text in ("First?", "Second?")]
    with world.working(1):
        gate.wait_until_reached()
        world.send("a", "Third!", policy="interrupt-current-request")
        eventually(lambda: len(world.said("a")) == 2)
        gate.release()

    with pytest.raises(ItxError, match="interrupted"):
        list(first)
    assert list(second) == [Answer("Two.")]
    assert "Answer only what follows" in model.requests[1].text.partition("Second?")[0]


def test_a_message_is_answered_while_an_earlier_ones_script_is_parked(world, client, model):
    model.say(script("await ctx.sleep(9e6); return 1"), "Meanwhile.", "Awake.")
    first = client.stream("a", "Sleep.")
    world.settle()
    assert client.ask("a", "Still there?") == "Meanwhile."
    world.advance(9_010)
    assert list(first) == [Answer("Awake.")]


def test_a_script_that_ends_as_another_message_comes_has_a_request_to_itself(world, client, model):
    model.say(script("await ctx.sleep(9e6); return 'rested'"), "Meanwhile.", "Awake.")
    first = client.stream("a", "Sleep.", timeout=30)
    world.settle()
    world.clock.advance(9_010)
    second = client.stream("a", "Still there?", timeout=30)
    tick(world.backend)
    while world.step(world.backend.executions):
        pass
    world.settle()
    assert (list(first), list(second)) == ([Answer("Awake.")], [Answer("Meanwhile.")])
    assert "results will follow" in model.requests[1].last


def test_two_callers_scripts_that_end_together_are_answered_apart(world, client, model):
    model.say(*[script(f"await ctx.sleep(9e6); return {n}") for n in (111, 222)])
    model.respond = lambda request: re.findall(r"result: (\d+)", request.last)[-1]
    asked = []
    for text in ("First?", "Second?"):
        asked.append(client.stream("a", text, timeout=30))
        world.settle()
    world.clock.advance(9_010)
    world.restart().advance(1)
    assert [list(each) for each in asked] == [[Answer("111")], [Answer("222")]]


@pytest.mark.parametrize(
    ("replies", "answer"),
    [
        ([script(SAY.format("Looking.") + SAY.format("Done."))], "Done."),
        ([""], ""),
        ([script("return 1") + "\n" + script("return 2"), "Corrected."], "Corrected."),
    ],
    ids=["on a script", "in silence", "after a correction"],
)
def test_the_ways_in_which_a_turn_ends(client, model, replies, answer):
    model.say(*replies)
    assert client.ask("a", "Go.", timeout=30) == answer


def test_a_fallbacks_answer_counts(world, client, model):
    world.ok("PUT", "/presets/all", {"prefix": "", "fallbackModels": ["openai:other"]})
    model.say(Failure(401), "Here.")
    assert client.ask("a", "Go.", timeout=30) == "Here."


def test_a_pause_and_a_stop_raise(world, client, model):
    world.ok("PUT", "/presets/all", {"prefix": "", "limits": {"requestsInARow": 1}})
    model.say(script("return 1"), "Here.")
    with pytest.raises(ItxError, match="in a row"):
        client.ask("a", "Go.", timeout=30)
    assert client.ask("a", "Go on.", timeout=30) == "Here."
    stopped = client.stream("a", "Again.", timeout=30)
    client.agents.stop("a")
    with pytest.raises(ItxError, match="stopped"):
        list(stopped)


def test_a_schema_gives_data_or_an_error(client, model):
    model.say("Seven.", "7", '{"healthy": true}', "null", *["No."] * 4)
    assert client.ask("a", "How many?", schema={"type": "integer"}) == 7
    assert client.ask("a", "Well?", schema=Verdict) == Verdict(healthy=True)
    assert client.ask("a", "Nothing?", schema={"type": "null"}) is None
    with pytest.raises(ItxError, match="schema"):
        client.ask("a", "Well?", schema=Verdict)


def test_piped_chat_with_a_schema_prints_only_the_data(local_world, model):
    model.say(script(SAY.format("Hm.") + "return 1"), '{ "n": 7 }', *["No."] * 4)
    chat = ("chat", "-m", "How many?", "--schema", '{"type": "object"}')
    ran, failed = run_cli(local_world, *chat), run_cli(local_world, *chat)
    assert (ran.code, ran.out.replace(" ", ""), ran.err) == (0, '{"n":7}\n', "Hm.\n")
    assert (failed.code, failed.out) == (1, "") and "could not answer" in failed.err


def test_a_draft_grows_is_withdrawn_before_a_script_and_gives_way_to_the_answer(served, live):
    first, second = Stream("Let me look."), Stream("It is 🙂")
    served.model.say(first, second)
    updates = live.stream("drafts", "Well?", timeout=60)

    assert next(updates) == Draft("Let me look.")
    first.send("\n" + script(SAY.format("Hm.") + "return 1")).end()
    assert [next(updates) for _ in range(3)] == [Draft(""), Progress("Hm."), Draft("It is 🙂")]
    second.send(" fine.")
    assert next(updates) == Draft("It is 🙂 fine.")
    second.end()
    assert list(updates) == [Answer("It is 🙂 fine.")]


def test_a_caller_that_comes_during_anothers_request_gets_its_own_answer(served, live):
    held = Gate("One.")
    served.model.say(held, "Two.")
    with ThreadPoolExecutor() as threads:
        first = threads.submit(live.ask, "overlap", "First?", timeout=60)
        held.wait_until_reached()
        second = live.stream("overlap", "Second?", timeout=60)
        held.release()
        assert (first.result(), list(second)[-1]) == ("One.", Answer("Two."))


def test_the_async_client_does_what_the_blocking_one_does(served):
    served.model.respond = lambda request: re.findall(r"Say (\w+)", request.last)[-1]

    async def use():
        async with AsyncClient(served.url, ADMIN_TOKEN, env={}) as client:
            asked = (client.ask("async", f"Say n{n}", timeout=60) for n in range(3))
            assert await asyncio.gather(*asked) == ["n0", "n1", "n2"]
            assert await client.ask("async", "Say 7", schema={"type": "integer"}) == 7
            assert [each async for each in client.stream("async", "Say ok")][-1] == Answer("ok")
            assert (await client.run("(ctx, vars) => vars * 2", 21)).result == 42
            assert [each.name async for each in client.agents.iterate(prefix="as")] == ["async"]
            assert (await anext(client.tail("async", after=2))).offset == 3
            await client.streams.append("a/b", "/news")
            assert (await anext(client.subscribe("/news"))).type == "a/b"
            with pytest.raises(ItxError, match="nobody"):
                await client.agents.get("nobody")

    asyncio.run(use())


def test_the_async_client_lacks_no_method():
    def public(kind):
        return {name for name in dir(kind) if not name.startswith("_")}

    assert public(Client) - public(AsyncClient) == {"project", "provide", "sending"}


def test_many_async_calls_wait_at_once_and_can_be_cancelled():
    all_waiting, released = threading.Barrier(51, timeout=30), threading.Event()

    def hold(_):
        all_waiting.wait()
        released.wait(30)
        return httpx.Response(200, json={"offset": 1})

    async def use():
        transport = httpx.MockTransport(hold)
        client = AsyncClient("http://127.0.0.1:1", "t", "default", transport=transport, env={})
        asks = [asyncio.create_task(client.ask("a", "Hi.")) for _ in range(50)]
        await asyncio.to_thread(all_waiting.wait)
        for each in asks:
            each.cancel()
        await asyncio.wait(asks)
        released.set()
        assert all(each.cancelled() for each in asks)

    asyncio.run(use())


def test_a_file_over_the_limit_on_a_body_reaches_a_real_server(served, live):
    served.model.say("Seen.")
    assert live.ask("files", "See.", files=[("a.log", b"line\n" * 1_500_000)]) == "Seen."
    assert '"inbox/a.log", 7,500,000 bytes' in served.model.requests[-1].last
    link = served.url + live.uploads.create(3).url
    assert httpx.put(link, content=b"1234", trust_env=False).status_code == 413
    assert httpx.put(f"{link}0", content=b"123", trust_env=False).status_code == 404
