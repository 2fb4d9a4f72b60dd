"""Files that are too large for a request, on their way to a message.

On AWS the bytes go straight to the bucket. A timer deletes whatever no message has taken.
"""

import secrets
from dataclasses import dataclass

from itx.platform.actors import Actor
from itx.platform.backend import Backend
from itx.platform.blobs import TRANSFERS
from itx.platform.clock import iso_time
from itx.platform.errors import ItxError
from itx.platform.ids import digest
from itx.platform.records import Record
from itx.platform.store import put
from itx.platform.table import Action, Delete, Key
from itx.streams.timers import move_timer
from itx.streams.wakes import Wake, WorkDeadline

WAKE_KIND = "upload"
PATH_PREFIX = "/uploads/"
"""Where the bytes go on one machine, which has no bucket."""

_SEND_SECONDS = 15 * 60
_KEPT_SECONDS = 60 * 60
"""This is much longer than a link lasts, so no bytes arrive after the deletion."""


class FileUpload(Record):
    project: str
    id: str
    size: int
    created_at: float
    is_taken: bool = False

    @property
    def blob(self) -> str:
        """The bucket's lifecycle rule for this folder also removes old versions."""
        return f"{TRANSFERS}/{digest(self.project, self.id)}"


class UploadLink(Record):
    upload_id: str
    url: str
    """PUT exactly `size` bytes here, with no token. It may be relative to the server."""
    expires_at: str


@dataclass(frozen=True)
class FileUploads:
    backend: Backend

    def begin(self, project: str, actor: Actor, size: int) -> UploadLink:
        backend, prefix, now = self.backend, _prefix(actor), self.backend.clock.now()
        own = backend.store.query(_partition(project), FileUpload, prefix=prefix)
        backend.limits.check_count(
            "This caller",
            sum(not each.value.is_taken for each in own) + 1,
            "uploads that no message has taken",
            "max_open_uploads",
            "Each expires after an hour.",
        )
        id = prefix + secrets.token_hex(16)
        upload = FileUpload(project=project, id=id, size=size, created_at=now)
        backend.store.write(put(_key(project, id), upload), *_timer(upload, is_set=True))
        url = backend.blobs.upload_link(upload.blob, size, _SEND_SECONDS)
        return UploadLink(
            upload_id=id,
            url=url or f"{PATH_PREFIX}{project}/{id}",
            expires_at=iso_time(now + _SEND_SECONDS),
        )

    def awaited_at(self, path: str) -> FileUpload:
        """The upload that a link to this machine is for. Its id is its only credential."""
        project, _, id = path.removeprefix(PATH_PREFIX)[:300].partition("/")
        upload = self.backend.store.read(_key(project, id), FileUpload) if id else None
        now = self.backend.clock.now()
        if upload is None or upload.is_taken or now > upload.created_at + _SEND_SECONDS:
            raise ItxError("NOT_FOUND", "This link for an upload is not valid, or has expired.")
        return upload

    def fill(self, upload: FileUpload, data: bytes) -> None:
        check_length(upload, len(data))
        self.backend.blobs.put(upload.blob, data)

    def require(self, project: str, actor: Actor, id: str) -> FileUpload:
        is_own = id.startswith(_prefix(actor))
        upload = self.backend.store.read(_key(project, id), FileUpload) if is_own else None
        if upload is None:
            raise ItxError("NOT_FOUND", f"You have no upload {id}. One expires after an hour.")
        return upload

    def check_ready(self, upload: FileUpload) -> None:
        if upload.is_taken:
            raise ItxError("CONFLICT", f"Another message has taken the upload {upload.id}.")
        if (size := self.backend.blobs.size(upload.blob)) is None:
            raise ItxError("CONFLICT", f"The upload {upload.id} has no bytes yet. PUT them first.")
        check_length(upload, size)

    def content(self, upload: FileUpload) -> bytes:
        if (data := self.backend.blobs.get(upload.blob)) is None:
            raise ItxError("CONFLICT", f"Another message has taken the upload {upload.id}.")
        return data

    def take(self, upload: FileUpload) -> None:
        """The row stays until its time, so that the message can be repeated."""
        row = put(_key(upload.project, upload.id), upload.replace(is_taken=True))
        self.backend.store.write(row, *_timer(upload, is_set=True))
        self.backend.blobs.delete(upload.blob)

    def expire(self, wake: Wake, _: WorkDeadline) -> None:
        key = _key(wake.project, wake.target)
        upload = self.backend.store.read(key, FileUpload)
        if upload and self.backend.clock.now() >= upload.created_at + _KEPT_SECONDS:
            self.backend.blobs.delete(upload.blob)
            self.backend.store.write(Delete(key), *_timer(upload, is_set=False))


def check_length(upload: FileUpload, size: int) -> None:
    if size != upload.size:
        why = f"The upload was announced as {upload.size:,} bytes, and has {size:,}."
        raise ItxError("TOO_LARGE" if size > upload.size else "BAD_REQUEST", why)


def _timer(upload: FileUpload, *, is_set: bool) -> list[Action]:
    wake = Wake(kind=WAKE_KIND, project=upload.project, target=upload.id)
    due_at = upload.created_at + _KEPT_SECONDS
    return move_timer(upload.id, wake, *((None, due_at) if is_set else (due_at, None)))


def _prefix(actor: Actor) -> str:
    return f"upl_{digest(actor)}"


def _partition(project: str) -> str:
    return f"uploads#{project}"


def _key(project: str, id: str) -> Key:
    return Key(_partition(project), id)
