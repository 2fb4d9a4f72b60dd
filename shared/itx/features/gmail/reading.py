"""Reading one message, and keeping its attachments as files."""

import base64
import hashlib
from contextlib import suppress
from dataclasses import dataclass, replace

from itx.agents.attachments import Attachments
from itx.agents.events import AttachedFile
from itx.agents.file_names import paths_for, safe_name
from itx.contexts.calls import Call
from itx.contexts.files import ContextFiles
from itx.features.gmail.requests import MESSAGES, Requests
from itx.parsers.parsers import Parsers
from itx.platform.clock import Clock
from itx.platform.errors import ItxError
from itx.platform.jsontext import Json
from itx.platform.settings import MB
from itx.platform.taint import Taint
from itx.streams.heads import StreamId

_MAX_SAVED = 100
_NOT_SAVED = ("LIMIT_EXCEEDED", "TOO_LARGE", "CONFLICT")
"""With these the text is still worth having, so the attachment says what became of it."""


@dataclass(frozen=True)
class MailReader:
    parsers: Parsers
    files: ContextFiles
    attachments: Attachments
    clock: Clock

    def may_save(self, call: Call) -> bool:
        with suppress(ItxError):
            return bool(self.files.authorise_reading(call))
        return False

    def read(self, call: Call, requests: Requests, id: str, saves: bool) -> Json:
        room = self.parsers.limits.max_file_bytes * 4 // 3 + MB
        message = requests.get(f"{MESSAGES}/{id}?format=raw", room)
        if not isinstance(raw := message.get("raw"), str):
            raise ItxError("UPSTREAM", f"Gmail gave the message {id} without its content.")
        data = base64.urlsafe_b64decode(f"{raw}==")
        outline, contents = self.parsers.of(call.project).mail(f"The message {id}", data)
        attachments: list[Json] = []
        used: set[str] = set()
        for index, (part, content) in enumerate(zip(outline.attachments, contents, strict=True)):
            place = self._place(call, id, index, part.name, content, used) if saves else {}
            attachments.append({**part.to_json(), "path": None, **place})
        headers = outline.headers
        return {
            "id": id,
            "threadId": message.get("threadId"),
            **{name: headers.get(name, "") for name in ("from", "to", "cc", "bcc")},
            "replyTo": headers.get("reply-to") or None,
            **{name: headers.get(name, "") for name in ("date", "subject")},
            "text": outline.text,
            "labels": message.get("labelIds", []),
            "attachments": attachments,
        }

    def _place(
        self, call: Call, id: str, index: int, name: str, content: bytes, used: set[str]
    ) -> dict[str, str]:
        if index >= _MAX_SAVED:
            return {"problem": f"Only a message's first {_MAX_SAVED} attachments are saved."}
        # The call's own taint is from before it read the message.
        call = replace(call, taint=call.taint or Taint.of("file", "gmail", self.clock.now()))
        try:
            if call.scope.agent:
                return {"path": self._attach_to_thread(call, safe_name(name), content)}
            paths = paths_for(safe_name(name), f"mail/{id}")
            used.add(path := next(each for each in paths if each not in used))
            self.files.write(replace(call, id=f"{call.id}:{index}"), path, lambda: content)
            return {"path": path}
        except ItxError as error:
            if error.code not in _NOT_SAVED:
                raise
            return {"problem": error.message}

    def _attach_to_thread(self, call: Call, name: str, content: bytes) -> str:
        """The key is the file's own, so reading a message again stores nothing more."""
        stream = StreamId.of_agent(call.project, call.scope.agent or "")
        head = self.attachments.streams.head(stream)
        if head is None or head.value.deleted:
            raise ItxError("NOT_FOUND", "The thread has been deleted.")
        key = f"gmail:{hashlib.sha256(content).hexdigest()}:{name}"
        about = AttachedFile(name=name, size=len(content))
        if (saved := self.attachments.added(head.value, key)) is None:
            staged = self.attachments.stage(head.value, key, about, [], (content, call.taint))
            saved = self.attachments.add(stream, head.value, staged)
        return str(saved.path)
