"""The blob port, for values too large for a row."""

from typing import Protocol

TRANSFERS = "transfers"
"""A bucket deletes what is in this folder after a day."""


class Blobs(Protocol):
    """Names are segments of `[a-z0-9]` joined by `/`."""

    def put(self, name: str, data: bytes) -> None:
        """The blob is durable once this returns."""

    def get(self, name: str) -> bytes | None: ...

    def size(self, name: str) -> int | None: ...

    def download_link(self, name: str, content_type: str, disposition: str) -> str | None:
        """A URL that gives the blob with these headers for a minute, if the storage has URLs."""

    def delete_under(self, folder: str) -> None:
        """Delete every blob whose name starts with `folder/`."""

    def delete(self, name: str) -> None: ...

    def upload_link(self, name: str, size: int, seconds: int) -> str | None:
        """A URL to which anyone may PUT a blob of exactly that size, if the storage has such."""
