"""How soon a reply's first words reach a client, and what streaming asks of DynamoDB."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import median
from typing import Any

from benchmarks.bill import metered
from benchmarks.sampling import milliseconds
from benchmarks.table import Row, expect
from itx.platform.aws.backend import aws_backend
from itx.platform.aws.resources import create_resources
from tests.support.ministack import ministack
from tests.support.model_server import Gate, ModelServer, Stream
from tests.support.served import Served
from tests.support.world import World

_MAX_FIRST_WORDS_SECONDS = 0.3
_MAX_REQUESTS_A_SECOND = 4
_SAMPLES = 20
_STREAM_SECONDS = 10
_WORD_SECONDS = 0.05


def measure(folder: Path) -> list[Row]:
    return [_first_words(folder / "served"), *_requests(folder)]


def _first_words(folder: Path) -> Row:
    with ModelServer() as model, Served(folder, **model.env) as served:
        warm_up_and_samples = range(_SAMPLES + 1)
        seconds = [_time_first_words(served, model, n) for n in warm_up_and_samples][1:]
    return Row(
        work="From the model's first words to a client's, on SQLite",
        result=f"{milliseconds(median(seconds))}; slowest {milliseconds(max(seconds))} "
        f"(n = {_SAMPLES})",
        target=f"≤ {milliseconds(_MAX_FIRST_WORDS_SECONDS)}",
        met=max(seconds) <= _MAX_FIRST_WORDS_SECONDS,
    )


def _time_first_words(served: Any, model: Any, number: int) -> float:
    path, stream = f"/agents/a{number}", Stream()
    model.say(stream)
    served.api.post(f"{path}/messages", json={"text": "Hello."}).raise_for_status()
    stream.wait_until_reached()
    with ThreadPoolExecutor(1) as pool:
        poll = pool.submit(served.api.get, f"{path}/draft", params={"wait": 25})
        time.sleep(0.3 + 0.007 * number)  # The words come at every phase of the polls.
        began = time.perf_counter()
        stream.send("First words")
        text = poll.result().json()["text"]
        seconds = time.perf_counter() - began
    stream.end()
    expect("The draft", text, "First words")
    return seconds


def _requests(folder: Path) -> list[Row]:
    with ministack(folder) as aws, ModelServer() as model:
        create_resources(aws)
        world: Any = World(aws_backend(aws), model, ITX_POLL_SECONDS="1")
        token = world.ok("POST", "/tokens", {})["token"]
        model.say("Hello.")
        world.send("a", "Hello.")  # An agent's first turn makes more requests.
        world.settle()
        instant, slow = _turn(world, "Hello."), _turn(world, Gate("Hello."))
        alone, followed = _turn(world, Stream()), _turn(world, Stream(), token)
    return [
        _rate("DynamoDB requests that a second of streaming adds to a turn", alone - instant),
        _rate("The same with a client following, beyond a reply that is as slow", followed - slow),
    ]


def _rate(work: str, requests: int) -> Row:
    rate = requests / _STREAM_SECONDS
    return Row(
        work=work,
        result=f"{rate:.1f} ({requests} in {_STREAM_SECONDS} s)",
        target=f"≤ {_MAX_REQUESTS_A_SECOND}",
        met=rate <= _MAX_REQUESTS_A_SECOND,
    )


def _turn(world: Any, reply: Any, token: str | None = None) -> int:
    """The requests of one turn. With a token, a client follows its draft."""
    world.model.say(reply)
    ended = threading.Event()
    with metered() as bill, ThreadPoolExecutor(2) as pool:
        world.send("a", "Hello.")
        worker = pool.submit(world.settle)
        if not isinstance(reply, str):
            reply.wait_until_reached()
            reader = pool.submit(_follow, world, token, ended) if token else None
            _write_slowly(reply)
            ended.set()
            if reader:
                expect("Whether the client saw the draft grow", reader.result() > 2, True)
        worker.result()
    expect("The last event", world.events("a")[-1]["payload"].get("kind"), "answer")
    return bill.dynamodb.total()


def _write_slowly(reply: Any) -> None:
    if isinstance(reply, Gate):
        time.sleep(_STREAM_SECONDS)
        reply.release()
        return
    deadline = time.monotonic() + _STREAM_SECONDS
    while time.monotonic() < deadline:
        reply.send("Word ")
        time.sleep(_WORD_SECONDS)
    reply.end()


def _follow(world: Any, token: str, ended: threading.Event) -> int:
    """How many drafts the client saw."""
    length = seen = 0
    while not ended.is_set():
        length = world.ok("GET", "/agents/a/draft", token=token, after=length, wait=5)["length"]
        seen += length > 0
    return seen
