"""Wake-ups, which say only where to look. Losing, repeating or delaying one changes no outcome."""

import logging
import threading
from dataclasses import dataclass, field

from itx.platform.backend import Backend
from itx.platform.clock import Clock
from itx.platform.ids import new_id
from itx.platform.jsontext import dump_json
from itx.platform.records import Record

logger = logging.getLogger(__name__)

_RUNNER_KINDS = ("lane", "execution", "explanation")

GRACE_SECONDS = 5
"""How long a wake-up gets to arrive before the timer behind it counts as due."""


class Wake(Record):
    kind: str
    project: str
    target: str


def send_wake(backend: Backend, wake: Wake, *, fresh_group: bool = False) -> None:
    """Never fails: the work is already committed with a timer, which covers a lost wake-up."""
    queue = backend.executions if wake.kind in _RUNNER_KINDS else backend.turns
    group = new_id("tick") if fresh_group else f"{wake.project}/{wake.kind}/{wake.target}"
    try:
        queue.send(group, dump_json(wake.to_json()))
    except Exception:
        logger.warning(
            "Could not wake %s %s; its timer will", wake.kind, wake.target, exc_info=True
        )


@dataclass(frozen=True)
class WorkDeadline:
    """How long a worker may go on: until Lambda's deadline, or until it is told to stop."""

    deadline: float = float("inf")
    """A reading of the monotonic clock."""
    stopping: threading.Event = field(default_factory=threading.Event)

    def has_room(self, clock: Clock, seconds: float) -> bool:
        return not self.stopping.is_set() and clock.monotonic() + seconds < self.deadline
