"""What a script read is freed when it ends, without waiting for the cycle collector."""

import gc

import pytest

from itx.executions.journal import JournalEntry
from tests.support.world import eventually


@pytest.mark.parametrize("ending", ["return 1", "throw new Error('no')", "await ctx.sleep(1e7)"])
def test_a_journal_is_freed_when_its_attempt_ends(local_world, ending):
    def entries():
        return sum(type(each) is JournalEntry for each in gc.get_objects())

    gc.collect()
    gc.disable()
    try:
        before = entries()
        local_world.run(
            f"async (ctx) => {{ for (let n = 0; n < 20; n++) await ctx.state.get('k'); {ending} }}"
        )
        eventually(lambda: entries() <= before, seconds=5)
    finally:
        gc.enable()
