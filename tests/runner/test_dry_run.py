"""A run that replays a journal, and has its further calls answered without making them."""

import threading

import pytest

from itx.executions.journal import read_journal
from itx.executions.records import Script
from itx.platform.outcomes import Outcome
from itx.runner.call_planner import CallPlanner
from itx.runner.dry_run import UNANSWERED, DryRun
from itx.runner.opening import Opening

HOUR = "await ctx.sleep(3_600_000);"


@pytest.fixture
def carry_on(local_world, probe):
    """Run a script until it parks, and then dry from there."""

    def play(code, answer=lambda entry: Outcome(value="said"), edit=str, seconds=60, **options):
        kernel, store = local_world.kernel, local_world.backend.store
        execution_id = local_world.run(code)["executionId"]
        execution = kernel.executions.get("default", execution_id).value
        script = store.read(execution.script_key, Script)
        planner = CallPlanner(kernel.registry, store, execution)
        scope = kernel.registry.scope(execution.project, execution.context)
        run = DryRun(
            local_world.backend.limits,
            kernel.sandboxes,
            execution.round_id,
            read_journal(store, execution),
            lambda issued: planner.plan(issued).without_the_world() or answer(issued.entry),
            local_world.clock.now(),
            **options,
        )
        stored = local_world.stored_texts()
        opening = Opening.of(execution, script.replace(code=edit(script.code)), scope)
        result = run.play(opening, seconds)
        assert local_world.stored_texts() == stored
        return result

    return play


def test_the_journal_answers_first_and_nothing_further_is_made(carry_on, probe):
    result = carry_on(f"""
        const first = await ctx.probe.unsafe("real"), began = Date.now();
        {HOUR}
        return [first, await ctx.probe.unsafe("dry"), Math.round((Date.now() - began) / 60_000)];
    """)

    assert result.outcome.value == ["real", "said", 60]
    assert probe.runs == ["real"]


def test_a_source_capability_runs_and_its_calls_are_answered(carry_on, local_world, probe):
    source = "(ctx) => ({ async shout(x) { return (await ctx.probe.unsafe(x)).toUpperCase(); } })"
    local_world.result(f"await ctx.caps.define({{ name: 'loud', source: {source!r} }})")

    result = carry_on(f"{HOUR} return ctx.loud.shout('a')")

    assert result.outcome.value == "SAID"
    assert probe.runs == []


@pytest.mark.parametrize(("last_first", "winner"), [(False, "a"), (True, "c")])
def test_calls_settle_in_either_order(carry_on, last_first, winner):
    code = f"{HOUR} return Promise.race(['a', 'b', 'c'].map((x) => ctx.probe.read(x)))"

    result = carry_on(code, lambda entry: Outcome(value=entry.args[0]), last_first=last_first)

    assert result.outcome.value == winner


def test_an_unanswered_call_stays_open(carry_on):
    result = carry_on(f"{HOUR} await ctx.probe.read('x')", lambda entry: UNANSWERED)

    assert result.outcome is None
    assert [call.args for call in result.calls if call.outcome is None] == [["x"]]


def test_a_script_that_leaves_its_journal_diverges(carry_on):
    code = f"await ctx.probe.read('one'); {HOUR}"

    result = carry_on(code, edit=lambda text: text.replace("one", "two"))

    assert result.outcome.error.code == "REPLAY_DIVERGED"


def test_it_ends_when_its_time_is_up(carry_on):
    def slowly(entry):
        threading.Event().wait(0.05)
        return Outcome(void=True)

    result = carry_on(f"{HOUR} for (;;) await ctx.probe.read(1)", slowly, seconds=0.2)

    assert result.outcome.error.code == "TIMEOUT"
