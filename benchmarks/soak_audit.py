"""What a soak saw, and the verdicts on it. Times are readings of the monotonic clock."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from statistics import median
from typing import NamedTuple

from benchmarks.sampling import milliseconds, percentile
from benchmarks.table import Row, WrongAnswer

MAX_SLOWDOWN = 3
MAX_GROWTH = 1.2


class Span(NamedTuple):
    began: float
    ended: float

    def overlaps(self, other: "Span") -> bool:
        return self.began <= other.ended and other.began <= self.ended


@dataclass
class Job:
    """A script or an agent's turn that makes one write, under its own name."""

    name: str
    began: float
    ended: float = math.inf
    outcomes: list[str] = field(default_factory=list)
    """What the server says of it at the end: `done`, or an error's code, for each answer."""

    @property
    def span(self) -> Span:
        return Span(self.began, self.ended)

    def met(self, outages: Sequence[Span]) -> bool:
        return any(map(self.span.overlaps, outages))


class Memory(NamedTuple):
    at: float
    server: int
    with_sandboxes: int


def faults(jobs: Sequence[Job], writes: Counter[str], outages: Sequence[Span]) -> list[str]:
    """Only a kill excuses an unknown outcome, and then the write is made once or not at all."""
    found = [
        f"doubled: {name} was never asked for" for name in writes.keys() - {j.name for j in jobs}
    ]
    for job in jobs:
        seen = f"{job.name} has {writes[job.name]} writes and the outcomes {job.outcomes}"
        is_done = job.outcomes == ["done"] and writes[job.name] == 1
        if writes[job.name] > 1 or len(job.outcomes) > 1:
            found.append(f"doubled: {seen}")
        elif not (is_done or (job.outcomes == ["OUTCOME_UNKNOWN"] and job.met(outages))):
            found.append(f"lost: {seen}")
    return found


def work_row(
    minutes: float, jobs: Sequence[Job], found: Sequence[str], outages: Sequence[Span]
) -> Row:
    kinds = Counter(fault.partition(":")[0] for fault in found)
    unknown = sum(job.outcomes == ["OUTCOME_UNKNOWN"] for job in jobs)
    return Row(
        work=f"Four projects for {minutes:g} min, with the server killed {len(outages)}×",
        result=f"{len(jobs):,} jobs: {kinds['lost']} lost, {kinds['doubled']} doubled; "
        f"{unknown} reported a write's outcome as unknown",
        target="none lost or doubled",
        met=not found,
    )


def latency_row(idle: Sequence[Job], loaded: Sequence[Job], outages: Sequence[Span]) -> Row:
    """A job that a kill interrupted times the restart, so it is shown apart."""
    alone = [job.ended - job.began for job in idle]
    shared = [job.ended - job.began for job in loaded if not job.met(outages)]
    killed = [job.ended - job.began for job in loaded if job.met(outages)]
    work, target = "The quiet project's script, p99", f"≤ {MAX_SLOWDOWN}×"
    if not (alone and shared):
        return Row(work=work, result="None ran between the kills", target=target, met=False)
    ratio = percentile(shared, 99) / percentile(alone, 99)
    return Row(
        work=work,
        result=f"{_times(shared)}; idle {_times(alone)}: {ratio:.2f}×. The longest of "
        f"{len(killed)} across a kill took {max(killed, default=0):.1f} s",
        target=target,
        met=ratio <= MAX_SLOWDOWN,
    )


def memory_rows(samples: Sequence[Memory], early: Span, late: Span) -> list[Row]:
    """The sandboxes outweigh the server, and would hide its growth if it had no row of its own."""

    def row(what: str, part: str) -> Row:
        before, after = (
            [getattr(each, part) for each in samples if span.began <= each.at <= span.ended]
            for span in (early, late)
        )
        if not (before and after):
            raise WrongAnswer("The server's memory was not sampled.")
        ratio = median(after) / median(before)
        return Row(
            work=f"Memory of {what}, at the end against its second minute",
            result=f"{median(after) / 2**20:,.0f} MB against {median(before) / 2**20:,.0f} MB: "
            f"{ratio:.2f}×",
            target=f"≤ {MAX_GROWTH}×",
            met=ratio <= MAX_GROWTH,
        )

    return [row("the server", "server"), row("the server with its sandboxes", "with_sandboxes")]


def _times(seconds: Sequence[float]) -> str:
    p99, p50 = (milliseconds(percentile(seconds, percent)) for percent in (99, 50))
    return f"{p99} (p50 {p50}, n = {len(seconds)})"
