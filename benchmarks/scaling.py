"""The same small job beside a little stored data, and beside ten times as much."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from benchmarks.product import product
from benchmarks.sampling import Side, milliseconds, side_by_side
from benchmarks.table import Row, expect
from itx.app.features import notes
from itx.executions.attempt import Attempt
from itx.features.workspace.files import REGULAR, File
from itx.features.workspace.manifest import Manifest
from itx.platform.local.backend import open_local_backend
from tests.support.clock import ManualClock
from tests.support.model_server import ModelServer, script

MOST = 1.3
_SAMPLES = 41
_QUIET = "dont-trigger-request"


@dataclass(frozen=True)
class Case:
    work: str
    """`{}` stands for the two sizes."""
    size: int
    grow: Callable[[Any, int], None]
    job: Callable[[Any], None]
    repeats: int = 1
    """One sample holds this many jobs, so that each has its share of the snapshots."""
    factor: int = 10
    most: float = MOST


def _message(world: Any) -> None:
    world.send("a", "Please look into this. " * 10, policy=_QUIET)
    world.settle()


def _messages(world: Any, count: int) -> None:
    for _ in range(count):
        _message(world)


def _files(world: Any, count: int) -> None:
    registry = world.kernel.registry
    storage = registry.catalogue.builtins["workspace"].storages.of(
        registry.scope("default").context
    )

    def edit(old: Manifest) -> Manifest:
        files = {
            f"src/{n}.txt": File.of(b"text", storage.keep(b"text"), REGULAR) for n in range(count)
        }
        return old.replace(files=old.files.changed(files))

    storage.change(edit)


def _file(world: Any) -> None:
    code = """async (ctx) => {
        for (let n = 0; n < 10; n++) await ctx.workspace.writeFile(`src/${n}.txt`, "new");
        return ctx.workspace.readFile("src/5.txt");
    }"""
    expect("The file", world.result(code), "new")


def _keys(world: Any, count: int) -> None:
    for start in range(0, count, 200):
        loop = (
            f"for (let n = {start}; n < {start + 200}; n++) await ctx.state.set(`key-${{n}}`, n);"
        )
        world.result(f"async (ctx) => {{ {loop} }}")


def _page_of_keys(world: Any) -> None:
    found = world.result("ctx.state.list('', { after: 'key-1', limit: 10 })")
    expect("The page's length", len(found), 10)


def _trail(world: Any, count: int) -> None:
    """One rare execution and one rare entry lie under many of each that are common."""
    world.result("ctx.state.get('k')", agent="rare")
    world.ok("POST", "/agents/rare/stop")
    for number in range(count):
        world.clock.advance(0.01)
        world.start("1", agent=f"busy-{number // 20}")


def _executions(world: Any) -> None:
    for query in ({"agent": "rare"}, {"call": "state"}, {"actor": "admin", "call": "state.get"}):
        found = world.ok("GET", "/executions", **query)["executions"]
        expect("The executions", [each["agent"] for each in found], ["rare"])


def _audit(world: Any) -> None:
    for query in ({"action": "agents."}, {"agent": "rare", "action": "agents.stop"}):
        found = world.ok("GET", "/audit", **query)["entries"]
        expect("The entries", [each["action"] for each in found], ["agents.stop"])


def _agents(archived: bool) -> Callable[[Any, int], None]:
    """The agent `rare` is archived, or is the only one that is not."""

    def grow(world: Any, count: int) -> None:
        for name in ["rare", *(f"busy-{number}" for number in range(count))]:
            world.clock.advance(0.01)
            world.send(name, "Hello.", policy=_QUIET)
            if (name == "rare") == archived:
                world.ok("POST", f"/agents/{name}/archive")

    return grow


def _listing(archived: bool) -> Callable[[Any], None]:
    def job(world: Any) -> None:
        for order in ("name", "recent"):
            found = world.ok("GET", "/agents", archived=archived, order=order)["agents"]
            expect("The agents", [each["name"] for each in found], ["rare"])

    return job


def _parked(world: Any, count: int) -> None:
    """Park each as a runner would, without the time that it takes to start a sandbox."""
    executions, until = world.kernel.executions, world.clock.now() + 86_400
    for _ in range(count):
        stored = executions.get("default", world.start("ctx.sleep(864e5)", agent="a"))
        Attempt.claim(world.backend, executions, stored).release(until, 0, [], ["sleep"])
    world.settle()


def _script(world: Any) -> None:
    expect("The result", world.result("6 * 7", agent="a"), 42)


def _notes(world: Any, count: int) -> None:
    """The oldest note is the one that is searched for."""
    world.ok("PUT", "/presets/team", {"prefix": "team."})
    world.send("team.a", "Hello.", policy=_QUIET)
    oldest = {"agent": "team.a", "text": "Ask the DBA before a migration."}
    world.ok("POST", "/memory", oldest, headers={"idempotency-key": "oldest"})
    store = notes(world.kernel)
    first = next(store.index("default").newest(None))
    for number in range(1, count):
        text = f"The service s{number} belongs to team t{number % 50}."
        store.add("default", first.replace(id=f"note_{number}", text=text))


def _turn(world: Any) -> None:
    """A new thread, whose model searches the notes and answers."""
    world.model.say(script("return (await ctx.memory.search('migration'))[0].text"), "Done.")
    world.send(f"team.{len(world.model.requests)}", "May I migrate?")
    world.settle()
    expect("The search's success", "Ask the DBA" in world.model.requests[-1].last, True)


# A thread's job is repeated until each sample holds a snapshot, or the median would leave it out.
CASES = {
    "unread": Case("A message to a thread with {} unread", 200, _messages, _message, 32),
    "files": Case("Ten writes and a read in a workspace of {} files", 400, _files, _file),
    "state": Case("A page of `ctx.state.list` among {} keys", 200, _keys, _page_of_keys),
    "executions": Case("Three searches among {} executions", 200, _trail, _executions, 5),
    "audit": Case("Two searches among {} audit entries", 200, _trail, _audit, 5),
    "archived": Case("Listing the archived among {} agents", 100, _agents(True), _listing(True), 5),
    "active": Case("Listing the active among {} archived", 100, _agents(False), _listing(False), 5),
    "parked": Case("An agent's next script with {} parked", 20, _parked, _script, 7),
    "crowded": Case("The same near the limit, with {} parked", 90, _parked, _script, 7),
    "notes": Case("A turn that searches {} notes", 100, _notes, _turn, 2, factor=100, most=1.2),
}


def measure(folder: Path) -> list[Row]:
    return [_row(folder / name, case) for name, case in CASES.items()]


def _row(folder: Path, case: Case) -> Row:
    with (
        _grown(folder / "large", case, case.factor * case.size) as large,
        _grown(folder / "small", case, case.size) as small,
    ):
        pair = side_by_side(large, small, _SAMPLES)
    return Row(
        work=case.work.format(f"{case.factor * case.size:,} (against {case.size:,})") + ": CPU",
        result=f"{milliseconds(pair.ours)} against {milliseconds(pair.theirs)}: "
        f"{pair.ratio:.2f}× (n = {pair.samples})",
        target=f"≤ {case.most}×",
        met=pair.ratio <= case.most,
    )


@contextmanager
def _grown(folder: Path, case: Case, size: int) -> Iterator[Side]:
    with (
        ModelServer() as model,
        open_local_backend(folder, {}, ManualClock()) as backend,
        product(backend, model) as world,
    ):
        case.grow(world, size)

        def seconds() -> float:
            began = time.process_time()
            for _ in range(case.repeats):
                case.job(world)
            return (time.process_time() - began) / case.repeats

        yield seconds
