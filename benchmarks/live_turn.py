"""A whole turn whose script makes many calls, beside @earendil-works/pi-durable."""

from functools import partial
from pathlib import Path
from typing import Any

from benchmarks import rival
from benchmarks.product import product
from benchmarks.sampling import side_by_side, timed
from benchmarks.sandbox import CALLING, CALLS, TOTAL
from benchmarks.table import Row, expect
from itx.platform.local.backend import open_local_backend
from tests.support.model_server import ModelServer, script


def measure(folder: Path) -> list[Row]:
    with (
        open_local_backend(folder / "itx", {}) as backend,
        ModelServer() as model,
        product(backend, model) as world,
        rival.node("pi-durable", "pi_durable.mjs", folder) as pi,
    ):
        theirs = partial(pi.seconds, {"code": CALLING.replace("ctx.", "")}, TOTAL)
        turns = side_by_side(partial(_turn, world), theirs, samples=15, warm_ups=3)
        world.ok("PUT", "/agents/agent/settings", {"debounceMs": 0})
        eager = side_by_side(partial(_turn, world), theirs, samples=15)
    return [
        turns.row(f"A turn with a script of {CALLS} calls, on SQLite", "pi-durable", most=0.4),
        eager.row("The same without the default debounce of 200 ms", "pi-durable"),
    ]


def _turn(world: Any) -> float:
    def work() -> None:
        world.send("agent", "Add them up.")
        world.settle()

    world.model.say(script(CALLING), "Done.")
    world.kernel.sandboxes.warm()
    seconds = timed(work)
    world.kernel.sandboxes.warm()
    shown = world.model.requests[-1].last
    expect("Whether the model saw the result", f"result: {TOTAL}" in shown, True)
    expect("The last event", world.events("agent")[-1]["payload"].get("text"), "Done.")
    return seconds
