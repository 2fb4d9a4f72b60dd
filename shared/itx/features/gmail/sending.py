"""Sending a letter: its files, what an approval holds of it, and its place in a thread."""

import base64
import hashlib
import secrets
from collections.abc import Sequence

from itx.access.egress import EgressRequest
from itx.contexts.calls import Call
from itx.contexts.files import ContextFiles, StoredFile
from itx.features.gmail.arguments import Letter
from itx.features.gmail.composing import Enclosure, Original, compose
from itx.features.gmail.requests import MESSAGES, REQUEST_SECONDS, THREADS, Requests
from itx.features.gmail.searching import header_in, metadata_query
from itx.platform.errors import ItxError
from itx.platform.jsontext import Json, dump_json
from itx.platform.settings import MB, readable_size

SEND = f"{MESSAGES}/send"

_MAX_ATTACHED_BYTES = 25 * MB
"""This is Gmail's limit."""
_MAX_INLINE_BYTES = 3 * MB
"""A larger message goes to Gmail's address for uploads."""
_UPLOAD_SECONDS = 60


def enclosures(files: ContextFiles, call: Call, paths: Sequence[str]) -> list[Enclosure]:
    """They are read for the plan, so what is sent is what the approval was compared with."""
    found: list[Enclosure] = []

    def enclose(file: StoredFile) -> Enclosure:
        if file.size + sum(len(each.content) for each in found) > _MAX_ATTACHED_BYTES:
            limit = readable_size(_MAX_ATTACHED_BYTES)
            why = f"With {file.path}, the attachments are over Gmail's limit of {limit}."
            raise ItxError("TOO_LARGE", why, {"limit": _MAX_ATTACHED_BYTES})
        return Enclosure(file.path.rpartition("/")[2], file.content())

    for path in paths:
        found.append(files.read(call, path, enclose))
    return found


def recipients(letter: Letter) -> str:
    """The bare addresses, since a name can pass for another address."""
    everyone = [*letter.to, *letter.cc, *letter.bcc]
    return ", ".join(sorted({each.address for each in everyone}))


def pinned(letter: Letter, files: Sequence[Enclosure], account: str | None) -> dict[str, str]:
    pins = {"account": account} if account else {}
    pins["recipients"] = recipients(letter)
    if letter.subject is None:
        pins["subject"] = "Re: and the subject of the message that it answers"
    for number, file in enumerate(files, 1):
        sha = hashlib.sha256(file.content).hexdigest()
        pins[f"attachment {number}"] = f"{file.name}, {len(file.content):,} bytes, SHA-256 {sha}"
    return pins


def send(requests: Requests, letter: Letter, files: Sequence[Enclosure]) -> Json:
    original = _original(requests, letter) if letter.is_reply else None
    message = compose(letter, files, original)
    fields = {"threadId": original.thread_id} if original else {}
    if len(message) <= _MAX_INLINE_BYTES:
        target, seconds, type = SEND, REQUEST_SECONDS, "application/json"
        body = dump_json({"raw": base64.urlsafe_b64encode(message).decode(), **fields}).encode()
    else:
        target, seconds = f"/upload{SEND}?uploadType=multipart", _UPLOAD_SECONDS
        type, body = _upload(fields, message)
    url = requests.accounts.url(target)
    sent = requests.data(
        EgressRequest("POST", url, {"Content-Type": type}, body, "manual", seconds)
    )
    return {"id": sent.get("id"), "threadId": sent.get("threadId")}


def _original(requests: Requests, letter: Letter) -> Original:
    """Given only a thread, a letter answers its latest message that is not a draft."""
    query = metadata_query("Subject", "Message-ID", "References", "In-Reply-To")
    if letter.in_reply_to:
        message = requests.get(f"{MESSAGES}/{letter.in_reply_to}?{query}")
    else:
        listed = requests.get(f"{THREADS}/{letter.thread_id}?{query}").get("messages", [])
        sent = [each for each in listed if "DRAFT" not in each.get("labelIds", [])]
        if not sent:
            raise ItxError("NOT_FOUND", f"The thread {letter.thread_id} has no message to answer.")
        message = sent[-1]
    if letter.thread_id not in (None, message["threadId"]):
        why = f"The message {letter.in_reply_to} is not in that thread. Leave out threadId."
        raise ItxError("BAD_REQUEST", why)
    return Original(
        thread_id=message["threadId"],
        subject=header_in(message, "Subject"),
        message_id=header_in(message, "Message-ID"),
        references=header_in(message, "References") or header_in(message, "In-Reply-To"),
    )


def _upload(fields: dict[str, str], message: bytes) -> tuple[str, bytes]:
    boundary = secrets.token_hex(16)
    parts = {"application/json": dump_json(fields).encode(), "message/rfc822": message}
    body = b"".join(
        f"--{boundary}\r\nContent-Type: {type}\r\n\r\n".encode() + content + b"\r\n"
        for type, content in parts.items()
    )
    return f"multipart/related; boundary={boundary}", body + f"--{boundary}--\r\n".encode()
