"""With GitHub's OpenAPI document loaded: a call beside `fetch`, and a search beside `state.get`."""

import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from benchmarks import rival
from benchmarks.product import product
from benchmarks.sampling import Pair, milliseconds, side_by_side, timed
from benchmarks.table import Row, expect
from itx.platform.local.backend import open_local_backend
from tests.support.web_server import Reply, WebServer

CALLS = 50
QUERIES = [
    "create an issue",
    "list pull requests for a repository",
    "merge a pull request",
    "get the logs of a workflow run",
    "add a member to a team in an organization",
]
_SAMPLES = 11
_CALL = '(await ctx.github.issues.get({ owner: "o", repo: "r", issue_number: n })).number'
_FETCH = "(await (await fetch(`${base}/repos/o/r/issues/${n}`)).json()).number"
_SEARCH = "(await ctx.search(queries[n % queries.length])).length / 10"
_GET = 'await ctx.state.get("one")'


def measure(folder: Path) -> list[Row]:
    github = rival.npm_package("@octokit/openapi") / "generated/api.github.com.json"
    with (
        WebServer() as web,
        open_local_backend(folder / "itx", {}) as backend,
        product(backend, ITX_EGRESS_ALLOW=web.host) as world,
    ):
        web.route("/github.json", Reply(body=github.read_bytes()))
        web.route("/repos/*", Reply(json={"number": 1, "title": "Found a bug"}))
        definition = {"openapi": {"url": web.url("/github.json"), "baseUrl": web.url("")}}
        defining = timed(lambda: world.ok("PUT", "/caps/github", definition))
        first = timed(lambda: world.ok("GET", "/search", words=QUERIES[0]))
        world.result('await ctx.state.set("one", 1)')

        def compared(ours: str, theirs: str, clock: Callable[[], float]) -> Pair:
            each = partial(_seconds_each, world, web.url(""), clock)
            return side_by_side(partial(each, ours), partial(each, theirs), _SAMPLES)

        wall, cpu = time.perf_counter, time.process_time
        return [
            compared(_CALL, _FETCH, wall).row("A call of an operation", "`fetch`", most=1.5),
            compared(_CALL, _FETCH, cpu).row("The same: CPU", "`fetch`", most=1.5),
            compared(_SEARCH, _GET, wall).row("A search", "`state.get`", most=10),
            compared(_SEARCH, _GET, cpu).row("The same: CPU", "`state.get`", most=10),
            Row(
                work="Defining it by URL; a process's first search",
                result=f"{milliseconds(defining)}; {milliseconds(first)} (n = 1)",
            ),
        ]


def _seconds_each(world: Any, base: str, clock: Callable[[], float], expression: str) -> float:
    """The cost of one evaluation, less that of a script which makes none."""

    def run(times: int) -> float:
        code = (
            "async (ctx, { base, queries }) => { let total = 0; "
            f"for (let n = 0; n < {times}; n++) total += {expression}; return total; }}"
        )
        world.kernel.sandboxes.warm()
        began = clock()
        total = world.result(code, vars={"base": base, "queries": QUERIES})
        seconds = clock() - began
        expect("The script's total", total, times)
        return seconds

    return (run(CALLS) - run(0)) / CALLS
