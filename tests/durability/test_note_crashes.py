"""A script saves, corrects and forgets notes, under a fault at each point."""

from itertools import count

import pytest

from itx.features.memory.records import Overview, overview_key
from itx.platform.local.backend import open_local_backend
from tests.support.clock import ManualClock
from tests.support.faults import Fault
from tests.support.faults_turn import Turn

pytestmark = [
    pytest.mark.crash,
    pytest.mark.filterwarnings(
        "ignore:(?s).*faults.Killed:pytest.PytestUnhandledThreadExceptionWarning"
    ),
]

SCRIPT = """async (ctx) => {
  const kept = await ctx.memory.save({ text: "First." });
  const gone = await ctx.memory.save({ text: "Second." });
  await ctx.memory.correct(kept.id, { text: "Third." });
  await ctx.memory.forget(gone.id);
  return (await ctx.memory.search("first second third")).map((note) => note.text);
}"""


class Noting(Turn):
    def play(self):
        self.observer.send("a", "Hello.", policy="dont-trigger-request")
        self.post("/executions", {"code": SCRIPT, "agent": "a"})
        assert not all(self.step() for _ in range(300)), "The script never came to rest."
        return self

    def check(self):
        world = self.observer
        (listed,) = world.ok("GET", "/executions")["executions"]
        assert world.execution(listed["executionId"])["result"] == ["Third."]
        assert [note["text"] for note in world.ok("GET", "/memory")["notes"]] == ["Third."]
        overview = world.backend.store.read(overview_key("default", "agent:a"), Overview)
        assert (overview.count, [note.text for note in overview.latest]) == (1, ["Third."])


@pytest.mark.timeout(300)
def test_each_change_to_a_note_is_made_once_whenever_the_worker_dies(
    tmp_path, model, web, sandboxes
):
    numbers = count()

    def play(at=None):
        fault = Fault(at, "kill")
        with open_local_backend(tmp_path / str(next(numbers)), {}, ManualClock()) as backend:
            Noting(backend, model, web, sandboxes, fault, 7).play().check()
        return fault

    points = [point for point in sorted(play().points) if point.side == "after"]
    assert sum(play(point).struck for point in points) > 15
