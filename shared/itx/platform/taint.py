"""The mark on whatever has taken in untrusted text."""

from typing import Self

from itx.platform.clock import iso_time
from itx.platform.records import Record

_MAX_SOURCE_CHARS = 200


class Taint(Record):
    """The first untrusted thing that was taken in. It is passed on unchanged by every relay."""

    kind: str
    """What it was, such as `webhook`, `bot` or `file`. A feature names the kinds that it brings."""
    source: str
    """Its host or sender. Scripts and models read this, so it never holds the text itself."""
    at: str | None = None

    @classmethod
    def of(cls, kind: str, source: str, now: float) -> Self:
        return cls(kind=kind, source=source[:_MAX_SOURCE_CHARS], at=iso_time(now))

    def __str__(self) -> str:
        return f"{self.kind} ({self.source})"


OLDER = Taint(kind="upgrade", source="stored before itx tracked taint")
"""The default of stored fields: format 2 always writes them, so only format 1 leaves them out."""
