"""Both ends of a call to a Lambda function whose role allows nothing.

An event holds at most 6 MB, so a larger message or answer goes through the bucket, by a presigned
URL for that one object.
"""

import base64
import secrets
from collections.abc import Callable
from typing import TYPE_CHECKING
from urllib.request import Request, urlopen

from botocore.exceptions import BotoCoreError, ClientError

from itx.platform.blobs import TRANSFERS
from itx.platform.errors import ItxError
from itx.platform.function import MAX_ANSWER_BYTES, Died, Function
from itx.platform.records import Record

if TYPE_CHECKING:
    from itx.platform.aws.clients import Clients

FOLDER = f"{TRANSFERS}/"
"""The bucket's lifecycle rule deletes whatever a crash leaves here."""

_MAX_INLINE_BYTES = 4_000_000
_LINK_SECONDS = 900
_TRANSFER_SECONDS = 30


class Event(Record):
    seconds: float
    base64: str = ""
    message_url: str | None = None
    answer_url: str | None = None


class Reply(Record):
    base64: str = ""
    is_stored: bool = False
    timed_out: bool = False
    died: bool = False


class LambdaFunction:
    def __init__(self, clients: "Clients", name: str, bucket: Callable[[], str]) -> None:
        self._clients, self._name, self._bucket = clients, name, bucket

    def call(self, message: bytes, seconds: float, owner: str = "") -> bytes:
        try:
            return self._call(message, seconds)
        except (BotoCoreError, ClientError) as error:
            problem = f"The function {self._name} could not be called: {error}"
            raise ItxError("UPSTREAM", problem) from error

    def _call(self, message: bytes, seconds: float) -> bytes:
        s3, bucket = self._clients.s3, self._bucket()
        sent, answered = (FOLDER + secrets.token_hex(16) for _ in range(2))
        event = Event(seconds=seconds, answer_url=self._link("put_object", bucket, answered))
        stored = []
        try:
            if len(message) <= _MAX_INLINE_BYTES:
                event = event.replace(base64=base64.b64encode(message).decode())
            else:
                stored.append(sent)
                s3.put_object(Bucket=bucket, Key=sent, Body=message)
                event = event.replace(message_url=self._link("get_object", bucket, sent))
            reply = self._invoke(event)
            if not reply.is_stored:
                return base64.b64decode(reply.base64)
            stored.append(answered)
            answer = s3.get_object(Bucket=bucket, Key=answered)
            if answer["ContentLength"] > MAX_ANSWER_BYTES:
                raise Died
            return answer["Body"].read()
        finally:
            for key in stored:
                s3.delete_object(Bucket=bucket, Key=key)

    def _invoke(self, event: Event) -> Reply:
        response = self._clients.functions.invoke(
            FunctionName=self._name, Payload=event.model_dump_json()
        )
        payload = response["Payload"].read()
        if response.get("FunctionError"):
            raise Died(payload[:500])
        reply = Reply.model_validate_json(payload)
        if reply.timed_out:
            raise TimeoutError
        if reply.died:
            raise Died
        return reply

    def _link(self, operation: str, bucket: str, key: str) -> str:
        return self._clients.s3_for_links.generate_presigned_url(
            operation, {"Bucket": bucket, "Key": key}, _LINK_SECONDS
        )


def reply_to(event: Event, function: Function) -> Reply:
    """The end that runs in the called function."""
    message = base64.b64decode(event.base64)
    if event.message_url:
        with urlopen(event.message_url, timeout=_TRANSFER_SECONDS) as response:
            message = response.read()
    try:
        answer = function.call(message, event.seconds)
    except TimeoutError:
        return Reply(timed_out=True)
    except Died:
        return Reply(died=True)
    if len(answer) <= _MAX_INLINE_BYTES or not event.answer_url:
        return Reply(base64=base64.b64encode(answer).decode())
    headers = {"Content-Type": "application/octet-stream"}
    upload = Request(event.answer_url, answer, headers, method="PUT")
    urlopen(upload, timeout=_TRANSFER_SECONDS).close()
    return Reply(is_stored=True)
