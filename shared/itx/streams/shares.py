"""How the workers of one queue are shared among projects. Pure."""

from collections.abc import Mapping
from dataclasses import dataclass


@dataclass(frozen=True)
class Shares:
    """A project may start a worker if that leaves as many free as it holds, or the reserve.

    So a lone project gets all but the reserve, and the reserve goes to those that hold least.
    """

    capacity: int
    held: Mapping[str, int]

    @property
    def reserve(self) -> int:
        return max(self.capacity // 8, 1)

    def may_start(self, project: str) -> bool:
        free = self.capacity - sum(self.held.values())
        return free > min(self.held.get(project, 0), self.reserve)

    def crowds_out(self, project: str, other: str) -> bool:
        """Whether `other` is refused a worker, and one of `project`'s would even things out."""
        gap = self.held.get(project, 0) - self.held.get(other, 0)
        return gap > 1 and not self.may_start(other)
