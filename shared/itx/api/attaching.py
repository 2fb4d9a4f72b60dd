"""The files of a message, as a request gives them: in base64, or as uploads."""

import base64
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from pydantic import Field

from itx.agents.arrivals import Arrivals, Incoming
from itx.agents.file_names import safe_name
from itx.agents.file_uploads import FileUploads, UploadLink
from itx.api.caller import Caller
from itx.api.procedure import procedure
from itx.platform.errors import ItxError
from itx.platform.ids import new_id
from itx.platform.records import Input


class NewFile(Input):
    name: str = Field(max_length=1_000)
    base64: str | None = Field(None, description="Its bytes.")
    upload_id: str | None = Field(
        None, max_length=100, description="In place of `base64`, from POST /uploads."
    )


class NewUpload(Input):
    size: int = Field(gt=0, description="In bytes.")


@dataclass(frozen=True)
class Attaching:
    arrivals: Arrivals
    uploads: FileUploads

    @procedure(
        "uploads.create",
        "POST /uploads",
        role="member",
        access="agent",
        capability="agents",
        status=201,
    )
    def create_upload(self, caller: Caller, args: NewUpload) -> UploadLink:
        """Get a link for a large file's bytes. A message then names it by its `uploadId`."""
        self.arrivals.check_size("The file", args.size)
        return self.uploads.begin(caller.project, caller.actor, args.size)

    def incoming(self, caller: Caller, files: Sequence[NewFile]) -> list[Incoming]:
        """This refuses what it can before anything is stored."""
        key = caller.idempotency_key or new_id("msg")
        return [self._one(caller, each, f"{key}:{index}") for index, each in enumerate(files)]

    def release(self, caller: Caller, files: Sequence[NewFile]) -> None:
        """The message is stored, so its uploads can go."""
        for id in {each.upload_id for each in files if each.upload_id}:
            self.uploads.take(self.uploads.require(caller.project, caller.actor, id))

    def _one(self, caller: Caller, file: NewFile, key: str) -> Incoming:
        name = safe_name(file.name)
        if (file.base64 is None) == (file.upload_id is None):
            raise ItxError("BAD_REQUEST", f"files: {name} needs either `base64` or `uploadId`.")
        if file.upload_id is not None:
            upload = self.uploads.require(caller.project, caller.actor, file.upload_id)
            content = partial(self.uploads.content, upload)
            check = partial(self.uploads.check_ready, upload)
            return Incoming(upload.id, name, upload.size, content, caller.actor, check)
        try:
            data = base64.b64decode("".join((file.base64 or "").split()), validate=True)
        except ValueError:
            raise ItxError("BAD_REQUEST", f"files: {name} is not valid base64.") from None
        self.arrivals.check_size(name, len(data))
        return Incoming(key, name, len(data), lambda: data, caller.actor)
