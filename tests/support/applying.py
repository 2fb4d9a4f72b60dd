"""Running `itx apply` against a World."""

from pathlib import Path
from textwrap import dedent
from unittest import mock

from tests.support.in_process import answer, run_cli

EXAMPLES = Path(__file__).parents[2] / "examples"


def with_runner(world, request):
    """Defining a capability waits for a runner, so the workers run while it waits."""
    sleep = world.clock.sleep

    def work(seconds):
        with mock.patch.object(world.clock, "sleep", sleep):
            world.settle()
        sleep(seconds)

    may_define = request.method in ("PUT", "PATCH")
    with mock.patch.object(world.clock, "sleep", work if may_define else sleep):
        return answer(world, request)


def run_apply(world, folder, *options, through=with_runner, **env):
    return run_cli(world, "apply", folder, *options, through=through, **env)


def applied(world, folder, *options, **env):
    """Its output, if it succeeds."""
    ran = run_apply(world, folder, *options, **env)
    assert ran.code == 0, ran.err
    return ran.out


def write(folder, text, name="itx.yaml"):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / name).write_text(dedent(text).lstrip("\n"), encoding="utf-8")
    return folder


def apply_example(world, name, **env):
    ran = run_apply(world, EXAMPLES / name, **env)
    assert (ran.code, ran.err) == (0, "")
    assert applied(world, EXAMPLES / name, **env) == "No changes.\n"
    assert world.ok("GET", "/ungranted")["ungranted"] == []
    return ran.out
