"""The soak's verdicts, each of which can fail."""

from collections import Counter

import pytest

from benchmarks.soak_audit import Job, Memory, Span, faults, latency_row, memory_rows, work_row

KILL = [Span(100, 102)]


@pytest.mark.parametrize(
    ("began", "outcomes", "writes", "fault"),
    [
        (0, ["done"], 1, None),
        (0, ["done"], 0, "lost"),
        (0, ["done"], 2, "doubled"),
        (0, ["done", "done"], 1, "doubled"),
        (0, ["OUTCOME_UNKNOWN"], 1, "lost"),
        (99, [], 1, "lost"),
        (99, ["INTERNAL"], 0, "lost"),
        (99, ["OUTCOME_UNKNOWN"], 0, None),
        (99, ["OUTCOME_UNKNOWN"], 1, None),
        (99, ["OUTCOME_UNKNOWN"], 2, "doubled"),
    ],
)
def test_a_job_needs_one_write_and_one_answer(began, outcomes, writes, fault):
    jobs = [Job("a", began, began + 5, outcomes)]
    found = faults(jobs, Counter(["a"] * writes), KILL)
    assert [each.partition(":")[0] for each in found] == ([fault] if fault else [])
    assert work_row(1, jobs, found, KILL).met is (fault is None)


@pytest.mark.parametrize(("slow", "met"), [([3, 3], True), ([4], True), ([4, 4], False)])
def test_the_p99_leaves_out_only_the_jobs_across_a_kill(slow, met):
    idle = [Job("a", 0, 1)] * 100
    loaded = [*idle, Job("killed", 99, 150), *(Job("b", 103, 103 + each) for each in slow)]
    row = latency_row(idle, loaded, KILL)
    assert row.met is met
    assert "1 across a kill took 51.0 s" in row.result


def test_a_quiet_project_that_never_ran_is_a_miss():
    assert latency_row([Job("a", 0, 1)], [Job("b", 99)], KILL).met is False


@pytest.mark.parametrize(
    ("server", "total", "met"),
    [(120, 1200, [True, True]), (121, 1021, [False, True]), (100, 1201, [True, False])],
)
def test_the_server_or_its_sandboxes_may_not_grow(server, total, met):
    samples = [Memory(0, 1, 1), Memory(90, 100, 1000), Memory(330, server, total)]
    assert [row.met for row in memory_rows(samples, Span(60, 120), Span(300, 360))] == met
