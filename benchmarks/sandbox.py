"""The sandbox alone, with no journal, beside @cloudflare/codemode on workerd."""

import os
import subprocess
import time
from contextlib import closing
from pathlib import Path
from statistics import median

from benchmarks import rival
from benchmarks.sampling import milliseconds, side_by_side, timed
from benchmarks.table import Row, expect
from itx.platform.outcomes import Outcome
from itx.platform.settings import Limits
from itx.sandbox import isolation
from itx.sandbox.guest import Guest
from itx.sandbox.pool import SandboxPool
from itx.sandbox.protocol import Program

CALLS = 100
TOTAL = sum(range(CALLS))
CALLING = (
    f"let total = 0; for (let n = 0; n < {CALLS}; n++) "
    "total += (await ctx.tools.echo({ n })).n; return total;"
)
_TRIVIAL = "return 6 * 7;"
_IN_A_ROW = 15
_LEAST_RATE = 0.2
_ECHO = """
const bytes = new Uint8Array(100);
for (let size; size = Deno.stdin.readSync(bytes);) Deno.stdout.writeSync(bytes.subarray(0, size));
"""


def measure(folder: Path) -> list[Row]:
    pool, no_spares = SandboxPool(Limits()), SandboxPool(Limits(), ahead=0)
    with closing(pool), rival.node("codemode", "codemode.mjs", folder) as codemode:

        def ours(body: str, wanted: int, times: int = 1) -> float:
            pool.warm()
            seconds = sum(timed(lambda: run(pool, body, wanted)) for _ in range(times))
            pool.warm()  # Now, or the next process would start during the rival's sample.
            return seconds

        def theirs(body: str, wanted: int, times: int = 1, cold: bool = False) -> float:
            code = f"async () => {{ {body.replace('ctx.', '')} }}"
            return codemode.seconds({"code": code, "times": times, "cold": cold}, wanted)

        trivial = side_by_side(lambda: ours(_TRIVIAL, 42), lambda: theirs(_TRIVIAL, 42), 41, 10)
        calls = side_by_side(lambda: ours(CALLING, TOTAL), lambda: theirs(CALLING, TOTAL), 41, 10)
        cold = side_by_side(
            lambda: timed(lambda: run(no_spares, _TRIVIAL, 42)),
            lambda: theirs(_TRIVIAL, 42, cold=True),
            samples=7,
        )
        rate = side_by_side(
            lambda: _IN_A_ROW / ours(_TRIVIAL, 42, _IN_A_ROW),
            lambda: _IN_A_ROW / theirs(_TRIVIAL, 42, _IN_A_ROW),
            samples=7,
            warm_ups=0,
        )
    return [
        calls.row(f"{CALLS} live calls in turn", "codemode", most=0.8),
        _profile(no_spares),
        _bare_round_trips(folder),
        trivial.row("A trivial script, in a sandbox started ahead", "codemode", most=0.5),
        cold.row("A trivial script, from a cold start", "codemode"),
        Row(
            work=f"{_IN_A_ROW} trivial scripts back to back",
            result=f"{rate.ours:.0f} a second; codemode {rate.theirs:.0f}: "
            f"{rate.ratio:.2f} of its rate (n = {rate.samples})",
            target=f"≥ {_LEAST_RATE}",
            met=rate.ratio >= _LEAST_RATE,
        ),
    ]


def _profile(pool: SandboxPool, runs: int = 9) -> Row:
    samples = []
    for _ in range(runs):
        with pool.open() as guest:
            ours, its = time.thread_time(), isolation.cpu_seconds(guest.pid) or 0
            _drive(guest, CALLING, TOTAL)
            samples.append(
                (time.thread_time() - ours, (isolation.cpu_seconds(guest.pid) or 0) - its)
            )
    host, deno = (milliseconds(median(each)) for each in zip(*samples, strict=True))
    return Row(
        work="The CPU that those calls take", result=f"Python {host}; Deno {deno} (n = {runs})"
    )


def _bare_round_trips(folder: Path, runs: int = 21) -> Row:
    """What the machine charges for crossing between two processes, with none of itx's code."""
    (echo := folder / "echo.js").write_text(_ECHO)
    command = [*isolation.command(Limits())[:-1], str(echo)]
    pipe = subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, env=isolation.ENVIRONMENT) as deno:
        assert deno.stdin and deno.stdout
        sending, receiving = deno.stdin.fileno(), deno.stdout.fileno()

        def trips() -> None:
            for _ in range(CALLS):
                os.write(sending, b"call")
                expect("The echo", os.read(receiving, 100), b"call")

        seconds = median(timed(trips) for _ in range(runs))
    return Row(
        work=f"{CALLS} bare round trips between Python and an empty Deno",
        result=f"{milliseconds(seconds)} (n = {runs})",
    )


def run(pool: SandboxPool, body: str, wanted: int) -> None:
    with pool.open() as guest:
        _drive(guest, body, wanted)


def _drive(guest: Guest, body: str, wanted: int) -> None:
    """Run a script, answering each of its calls with the call's own argument."""
    step = guest.start(Program(code=f"async (ctx) => {{ {body} }}", seed="seed", now=0))
    while step.calls:
        (call,) = step.calls
        step = guest.deliver(call.id, Outcome(value=call.args[0]), 0)
    expect("itx's result", step.outcome and (step.outcome.error or step.outcome.value), wanted)
