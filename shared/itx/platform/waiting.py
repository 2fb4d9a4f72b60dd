"""How a request that waits keeps in touch with `itx serve`. On Lambda it has no waiter."""

from contextvars import ContextVar
from typing import Protocol


class Waiter(Protocol):
    def pause(self, seconds: float, at_most: float) -> bool:
        """Wait, for longer under load. False, at once, if the answer is wanted now or never."""

    def await_change(self, at_most: float) -> bool:
        """Wait as `pause` does, but until `note_change` has been called."""

    def note_change(self) -> None: ...


current_waiter: ContextVar[Waiter | None] = ContextVar("current_waiter", default=None)
