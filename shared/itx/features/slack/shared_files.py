"""Bringing the files of Slack's messages into a thread's inbox."""

import time
from collections.abc import Sequence
from functools import partial

from itx.agents.arrivals import MAX_MESSAGE_FILES, Arrivals, Incoming, within_bound
from itx.agents.events import AttachedFile
from itx.agents.file_names import safe_name
from itx.features.slack.downloading import download
from itx.features.slack.lookups import Lookups
from itx.features.slack.message_text import files_in
from itx.features.slack.records import Message, actor_of
from itx.features.slack.web_api import File, SlackApi
from itx.platform.errors import ItxError
from itx.streams.heads import Head, StreamId

_BUDGET_SECONDS = 60
_MAX_FETCHED = 2 * MAX_MESSAGE_FILES
_TOO_MANY = "It was not fetched, as too many files came at once. Ask for it to be sent again."


class SharedFiles:
    """The files of one event, which share a deadline. Those asked for first are fetched first."""

    def __init__(
        self, api: SlackApi, lookups: Lookups, arrivals: Arrivals, stream: StreamId, head: Head
    ) -> None:
        self._api, self._lookups, self._arrivals = api, lookups, arrivals
        self._stream, self._head = stream, head
        self._until = time.monotonic() + _BUDGET_SECONDS
        self._found: dict[str, AttachedFile] = {}

    def of(self, messages: Sequence[Message]) -> list[AttachedFile]:
        files = {
            _key(file): (file, message)
            for message in messages
            for file in map(File.model_validate, files_in(message))
        }
        latest = list(files.items())[-_MAX_FETCHED:]
        for key, (file, message) in latest:
            if key not in self._found:
                self._found[key] = self._fetched(key, self._lookups.file(file), message)
        return within_bound([self._found[key] for key, _ in latest])

    def _fetched(self, key: str, file: File, message: Message) -> AttachedFile:
        arrivals, name = self._arrivals, safe_name(file.name or file.title or "")
        absent = AttachedFile(name=name, size=file.size, text=file.preview).as_preview()
        seconds = self._until - time.monotonic()
        if seconds < 0 or len(self._found) >= _MAX_FETCHED:
            return absent.replace(problem=_TOO_MANY)
        check_size = partial(arrivals.check_size, name)
        content = partial(download, self._api, file, check_size, self._until)
        incoming = Incoming(key, name, file.size or 0, content, actor_of(message))
        try:
            until = arrivals.clock.monotonic() + seconds
            return arrivals.store(self._stream, self._head, incoming, until)
        except ItxError as error:
            if error.code == "RATE_LIMITED":  # Storage is throttled, so the event is read again.
                raise
            return absent.replace(problem=error.message)


def _key(file: File) -> str:
    """A file that is shared twice in a thread, or read again after a crash, is stored once."""
    return f"slack:{file.id or file.url_private or file.name}"
