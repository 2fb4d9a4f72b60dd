"""The benchmarks' own sums and checks. Nothing here runs a rival or looks at a time."""

import pytest

from benchmarks import sampling
from benchmarks.bill import Bill
from benchmarks.crowd_audit import problems
from benchmarks.product import product
from benchmarks.sampling import Pair, percentile, side_by_side
from benchmarks.table import BEGIN, END, Measurement, Results, with_table
from benchmarks.turn import MAX_SENDS, MAX_WITH_POLLS, ONE_CALL, billed_turn
from tests.support.moto_server import fresh_aws_backend

STEPS = [
    ("agent/input-added", {"content": "a first"}),
    ("agent/input-added", {"content": "a second"}),
    ("agent/output-added", {}),
    ("itx/execution-requested", {}),
    ("agent/message-sent", {"text": "a working"}),
    ("itx/execution-completed", {}),
    ("agent/output-added", {}),
    ("agent/message-sent", {"text": "a done"}),
]
POSTED = ["a first posted", "a second posted"]


def numbered(steps):
    return [{"offset": n, "type": kind, "payload": it} for n, (kind, it) in enumerate(steps, 1)]


@pytest.mark.parametrize("index", range(len(STEPS)))
def test_the_crowds_audit_sees_any_step_lost_doubled_or_moved(index):
    def faults(steps):
        return [problem.partition(":")[0] for problem in problems("a", numbered(steps), POSTED)]

    swapped = list(STEPS)
    swapped[index - 1], swapped[index] = swapped[index], swapped[index - 1]
    assert faults(STEPS) == []
    assert faults(STEPS[:index] + STEPS[index + 1 :]) == ["lost"]
    assert faults(STEPS[: index + 1] + STEPS[index:]) == ["doubled"]
    assert faults(swapped) == ["out of order"]


def test_the_crowds_audit_sees_what_reached_the_outside_and_gaps_in_offsets():
    events = numbered(STEPS)
    assert problems("a", events, POSTED[:1]) == ["lost: a second posted"]
    assert problems("a", events, [POSTED[0], *POSTED]) == ["doubled: a first posted"]
    assert problems("a", events, POSTED[::-1])[0].startswith("out of order")
    events[-1]["offset"] += 1
    assert problems("a", events, POSTED) == ["lost: offset 8", "unexpected: offset 9"]


def test_the_sides_alternate_and_warm_ups_are_left_out(monkeypatch):
    monkeypatch.setattr(sampling, "_PAUSE_SECONDS", 0)
    order = []

    def side(name, measures):
        return lambda: order.append(name) or measures.pop(0)

    pair = side_by_side(side("a", [99, 1, 2, 9]), side("b", [99, 4, 8, 9]), samples=3)
    assert (pair, "".join(order)) == (Pair(2, 8, 3), "abbaabba")
    assert [percentile(range(200, 0, -1), percent) for percent in (50, 99)] == [100, 198]


def test_the_table_gives_a_verdict_and_leaves_the_rest_of_the_page():
    rows = [Pair(0.001, 0.002, 5).row("Fast", "X", 0.5), Pair(0.3, 0.2, 5).row("Slow", "X", 1.0)]
    results = Results(benchmarks={"one": Measurement(rows=rows, machine="here", versions="V 1")})
    page = with_table(f"Before\n{BEGIN}\nstale\n{END}\nAfter\n", results)
    assert "| `one` | Fast | 1.0 ms; X 2.0 ms: 0.50× (n = 5) | ≤ 0.5× | met |" in page
    assert "|  | Slow | 300 ms; X 200 ms: 1.50× (n = 5) | ≤ 1.0× | **missed** |" in page
    assert page.startswith("Before\n") and page.endswith("\nAfter\n") and "stale" not in page
    assert with_table(page, results) == page
    with pytest.raises(ValueError, match="needs the lines"):
        with_table("No markers", results)


def test_units_are_rounded_up_as_dynamodb_rounds_them():
    bill, item = Bill(), {"payload": {"S": "x" * 1_500}}
    actions = [{"Put": {"Item": item}}, {"ConditionCheck": {}}]
    bill.add_request("TransactWriteItems", {"TransactItems": actions}, None)
    bill.add_request("Query", {}, {"Items": [item] * 3})
    wanted = {"RequestItems": {"t": {"Keys": [{}] * 3}}}
    bill.add_request("BatchGetItem", wanted, {"Responses": {"t": [item] * 2}})
    assert (bill.requests, bill.write_units, bill.read_units) == (3, 2 * (2 + 1), 2 + 3)


def test_a_turn_keeps_to_its_budget_of_requests(moto_env, clock, model):
    with product(fresh_aws_backend(moto_env, clock), model) as world:
        model.say("Hi.")
        world.send("a", "Hello.")
        world.settle()
        bill = billed_turn(world, "a", ONE_CALL)
    assert 0 < bill.requests + bill.polls <= MAX_WITH_POLLS, bill.dynamodb
    assert 0 < bill.sends <= MAX_SENDS
