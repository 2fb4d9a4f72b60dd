"""Sharing a message's files in its thread once, whatever became of an earlier try."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

from itx.agents.channel import TryLater
from itx.agents.events import AttachedFile
from itx.features.slack.markup import escaped
from itx.features.slack.posting import PROGRESS_SECONDS, Posting
from itx.features.slack.web_api import File, SlackError, send_bytes
from itx.platform.errors import ItxError
from itx.platform.records import Record
from itx.platform.store import put
from itx.platform.table import Key

_MAX_FAILURES = 5
"""The thread's later messages wait behind an upload, so it is not tried for long."""
_SETTLE_SECONDS = 5
"""Slack shares a file a moment after it has answered."""


class _Slot(Record):
    id: str | None = None
    problem: str | None = None


class _Progress(Record):
    slots: list[_Slot] = []
    """There is one for each file that has been uploaded or given up, in order."""
    failures: int = 0
    in_doubt: bool = False
    """An earlier try may have shared the files."""
    has_waited: bool = False
    """Slack has had time to show that it did."""
    is_settled: bool = False


@dataclass
class Uploading:
    """Nobody sees a file until it is shared, and Slack shares each id once. So ids are recorded."""

    posting: Posting
    content: Callable[[AttachedFile], bytes]
    _progress: _Progress = field(default_factory=_Progress, init=False)

    def upload(self, files: Sequence[AttachedFile]) -> None:
        """A file that does not arrive is named in the thread, and then raised as an ItxError."""
        self._progress = self.posting.store.read(self._key, _Progress) or _Progress()
        for file in files[len(self._progress.slots) :]:
            slot = self._uploaded(file)
            self._record(slots=[*self._progress.slots, slot])
        if not self._progress.is_settled:
            slots = self._shared(files)
            self._record(slots=slots, is_settled=True)
        pairs = zip(files, self._progress.slots, strict=True)
        if failed := [f"`{file.name}`: {slot.problem}" for file, slot in pairs if slot.problem]:
            notice = "\n".join(f"I could not upload {each}" for each in failed)
            owed = self.posting.owed._replace(series=f"{self.posting.owed.series}-files")
            replace(self.posting, owed=owed).post([{"text": escaped(notice)}])
            raise ItxError("UPSTREAM", " ".join(failed))

    def _uploaded(self, file: AttachedFile) -> _Slot:
        if not file.size:
            return _Slot(problem="Slack takes no empty file.")
        data = self.content(file)
        try:
            slot = self.posting.api.call(
                "files.getUploadURLExternal", filename=file.name, length=len(data)
            )
            send_bytes(slot["upload_url"], data)
        except ItxError as error:
            self._try_later_if_temporary(error)
            return _Slot(problem=error.message)
        return _Slot(id=slot["file_id"])

    def _shared(self, files: Sequence[AttachedFile]) -> list[_Slot]:
        route, slots, in_doubt = self.posting.route, self._progress.slots, self._progress.in_doubt
        pairs = zip(files, slots, strict=True)
        ready = [{"id": slot.id, "title": file.name} for file, slot in pairs if slot.id]
        try:
            if ready and not (in_doubt and self._is_shared(ready[0]["id"])):
                if in_doubt and not self._progress.has_waited:
                    self._record(has_waited=True)
                    raise TryLater(_SETTLE_SECONDS)
                self._record(in_doubt=True, has_waited=False)
                self.posting.api.call(
                    "files.completeUploadExternal",
                    files=ready,
                    channel_id=route.channel,
                    thread_ts=route.thread_ts,
                )
        except SlackError as error:
            # A refusal may only mean that the earlier try has since gone through.
            self._try_later_if_temporary(error, in_doubt)
            return [_Slot(problem=slot.problem or error.message) for slot in slots]
        return slots

    def _is_shared(self, file_id: str) -> bool:
        try:
            file = File.model_validate(
                self.posting.api.call("files.info", file=file_id).get("file")
            )
        except SlackError as error:
            if error.is_temporary:
                raise
            return False
        return bool(file.channels or file.groups or file.ims)

    def _try_later_if_temporary(self, error: ItxError, in_doubt: bool = False) -> None:
        if isinstance(error, SlackError) and error.code == "RATE_LIMITED":
            raise TryLater(error.retry_after) from error
        is_refusal = isinstance(error, SlackError) and not (
            error.is_temporary or error.reason == "file_update_failed"
        )
        if (in_doubt or not is_refusal) and self._progress.failures < _MAX_FAILURES:
            self._record(failures=self._progress.failures + 1, has_waited=True)
            raise TryLater(_SETTLE_SECONDS) from error

    def _record(self, **changes: object) -> None:
        self.posting.check()
        self._progress = self._progress.replace(**changes)
        expires_at = self.posting.owed.since + PROGRESS_SECONDS
        self.posting.store.write(put(self._key, self._progress, expires_at=expires_at))

    @property
    def _key(self) -> Key:
        owed = self.posting.owed
        return Key(f"slack-uploaded#{owed.series}", str(owed.number))
