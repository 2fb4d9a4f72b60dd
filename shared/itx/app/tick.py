"""The `tick` function: once a minute, wake whatever is due."""

from typing import Any

from itx.platform.backend import Backend
from itx.platform.gateway import Handler
from itx.platform.metrics import Metric, measure
from itx.streams.timers import tick
from itx.streams.wakes import WorkDeadline


def build(backend: Backend) -> Handler:
    def handler(_event: dict[str, Any], context: Any) -> dict[str, int]:
        ends_at = backend.clock.monotonic() + context.get_remaining_time_in_millis() / 1000
        woken = tick(backend, deadline=WorkDeadline(ends_at))
        measure(Metric.TIMERS_FIRED, woken)
        return {"woken": woken}

    return handler
