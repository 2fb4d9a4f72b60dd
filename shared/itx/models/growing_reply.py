"""One attempt's reply, as its pieces arrive. One thread adds to it while another watches."""

import time
from collections.abc import Mapping

from itx.models.model import StopReason, Usage


class GrowingReply:
    def __init__(self) -> None:
        self._text: list[str] = []
        self.reasoning_chars = 0
        self.reasoned = False
        self.called_tool = False
        self.usage = Usage()
        """A count that the server has not given is 0."""
        self.grew_at: float | None = None
        """When it last grew, by the monotonic clock. It is None until the text has begun."""
        self.has_ended = False
        self.reason: str | None = None
        """The provider's own word for why it ended."""
        self._stop: StopReason | None = None

    @property
    def text(self) -> str:
        return "".join(self._text)

    @property
    def has_begun(self) -> bool:
        return bool(self._text or self.reasoned or self.has_ended or self.usage.total_tokens)

    @property
    def stop_reason(self) -> StopReason | None:
        """None unless it has ended in a way that is known."""
        if self._stop == "end" and self.called_tool:
            return "tool_call"
        if self._stop == "end" and self.reasoned and not self.text.strip():
            return "reasoning_only"
        return self._stop

    def add_text(self, text: str) -> None:
        if text:
            self._text.append(text)
            self.grew_at = time.monotonic()

    def add_reasoning(self, text: str = "") -> None:
        self.reasoned = True
        self.reasoning_chars += len(text)
        self.grew_at = self.grew_at and time.monotonic()

    def add_tool_call(self) -> None:
        self.called_tool = True
        self.grew_at = self.grew_at and time.monotonic()

    def end(self, reason: str | None, known: Mapping[str, StopReason]) -> None:
        """The first reason counts. Some compatible servers give none for a normal end."""
        if not self.has_ended:
            self.reason, self._stop = reason, known.get(reason.lower()) if reason else "end"
            self.has_ended = True
