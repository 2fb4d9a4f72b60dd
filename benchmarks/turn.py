"""What one message, one script and one answer ask of AWS."""

import re
import time
from pathlib import Path
from statistics import mean
from typing import Any

from benchmarks.bill import GB_SECOND, Bill, metered
from benchmarks.product import product
from benchmarks.sampling import timed
from benchmarks.table import Row, expect
from itx.platform.aws.backend import aws_backend
from itx.platform.aws.resources import create_resources
from tests.support.ministack import ministack
from tests.support.model_server import ModelServer, script

MAX_REQUESTS, MAX_SENDS = 30, 4
MAX_WITH_POLLS = 24
_TURNS = 8
"""Enough for some of them to write a snapshot."""
_PLAIN = "return 6 * 7;"
ONE_CALL = "return await ctx.tools.echo(42);"
_TEMPLATE = Path(__file__).parents[1] / "template.yaml"


def measure(folder: Path) -> list[Row]:
    with ministack(folder) as aws, ModelServer() as model:
        create_resources(aws)
        with product(aws_backend(aws), model) as world:
            _play(world, "another", _PLAIN)  # Loads what a warm function has loaded.
            first = billed_turn(world, "agent", _PLAIN)
            later = [billed_turn(world, "agent", _PLAIN) for _ in range(_TURNS)]
            calling = [billed_turn(world, "agent", ONE_CALL) for _ in range(_TURNS)]
    return [
        Row(
            work="One message, one script, one answer",
            result=_most(later),
            target=f"≤ {MAX_REQUESTS} and ≤ {MAX_SENDS}",
            met=all(b.requests <= MAX_REQUESTS and b.sends <= MAX_SENDS for b in later),
        ),
        Row(
            work="The same, when the script makes a call",
            result=_most(calling),
            target=f"≤ {MAX_WITH_POLLS} with the polls",
            met=all(b.requests + b.polls <= MAX_WITH_POLLS for b in calling),
        ),
        Row(work="The same, as an agent's first turn", result=_most([first])),
        Row(
            work="AWS's price for 1,000 such turns, with a model that is free and instant",
            result=_price(later),
        ),
    ]


def billed_turn(world: Any, agent: str, body: str) -> Bill:
    with metered() as bill:
        invocations = _play(world, agent, body)
    for function, seconds in invocations:
        bill.add_invocation(_memory_mb(function), seconds)
    expect("The last event", world.events(agent)[-1]["payload"].get("text"), "It is 42.")
    expect("Whether the model saw the result", "result: 42" in world.model.requests[-1].last, True)
    return bill


def _play(world: Any, agent: str, body: str) -> list[tuple[str, float]]:
    """Each function that the turn invokes, and for how many seconds."""
    world.model.say(script(body), "It is 42.")
    invocations = [("Api", timed(lambda: world.send(agent, "What is six times seven?")))]
    queues = {"Agent": world.backend.turns, "Runner": world.backend.executions}
    before = 0
    while before < len(invocations):
        before = len(invocations)
        for function, queue in queues.items():
            began = time.perf_counter()
            if world.step(queue):
                # Lambda freezes an idle function, so each script pays for starting a sandbox.
                world.kernel.sandboxes.warm()
                invocations.append((function, time.perf_counter() - began))
    return invocations


def _memory_mb(function: str) -> int:
    pattern = rf"^  {function}Function:.*?MemorySize: [^\n]*?(\d+)\]?$"
    return int(re.findall(pattern, _TEMPLATE.read_text(), re.MULTILINE | re.DOTALL)[0])


def _most(bills: list[Bill]) -> str:
    requests, sends = max(b.requests for b in bills), max(b.sends for b in bills)
    of_many = f" (the most in {len(bills)} turns)" if len(bills) > 1 else ""
    polls = max(b.polls for b in bills)
    return f"{requests} DynamoDB requests and {sends} SQS sends{of_many}; polls: {polls}"


def _price(bills: list[Bill]) -> str:
    parts = {name: 1000 * mean(b.dollars[name] for b in bills) for name in bills[0].dollars}
    waiting = 1000 * _memory_mb("Agent") / 1024 * GB_SECOND
    return (
        f"${sum(parts.values()):.3f}: {', '.join(f'{k} ${v:.3f}' for k, v in parts.items())}. "
        f"A turn is {mean(b.write_units for b in bills):.0f} write units, "
        f"{mean(b.read_units for b in bills):.0f} read units and "
        f"{mean(b.gb_seconds for b in bills):.2f} GB-seconds. "
        f"Each second of waiting for the model adds ${waiting:.3f}"
    )
