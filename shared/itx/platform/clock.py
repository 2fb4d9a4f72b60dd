"""The clock port. Times are seconds since the epoch, and ISO 8601 where users see them."""

import time
from datetime import UTC, datetime
from typing import Protocol


class Clock(Protocol):
    def now(self) -> float:
        """The time of day, for what is stored or shown. It can step in either direction."""

    def monotonic(self) -> float:
        """Seconds that never step, for every wait and deadline that stays within the process."""

    def sleep(self, seconds: float) -> None: ...


class SystemClock:
    def now(self) -> float:
        return time.time()

    def monotonic(self) -> float:
        return time.monotonic()

    def sleep(self, seconds: float) -> None:
        time.sleep(seconds)


def iso_time(moment: float) -> str:
    text = datetime.fromtimestamp(moment, UTC).isoformat(timespec="milliseconds")
    return text.replace("+00:00", "Z")


def epoch_seconds(text: str) -> float:
    return datetime.fromisoformat(text).timestamp()
