"""What a handler is told of its invocation, when it is not Lambda that invokes it."""

import threading
from dataclasses import dataclass, field

from itx.platform.ids import new_id


@dataclass(frozen=True)
class LocalInvocation:
    aws_request_id: str = field(default_factory=lambda: new_id("req"))
    give_way: threading.Event = field(default_factory=threading.Event)
    """Set when another project needs this worker's place."""

    def get_remaining_time_in_millis(self) -> float:
        return float("inf")
