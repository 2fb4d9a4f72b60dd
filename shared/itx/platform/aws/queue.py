"""The queue on SQS FIFO."""

import json
import math
import re
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import TYPE_CHECKING

from botocore.exceptions import ClientError

from itx.platform.aws.clients import Clients, error_code, missing_resource
from itx.platform.ids import digest, new_id
from itx.platform.queue import Choose, Message

if TYPE_CHECKING:
    from mypy_boto3_sqs.type_defs import SendMessageRequestTypeDef

_LEGAL_GROUP = re.compile(r"[!-~]{1,128}")
_MAX_WAIT_SECONDS = 20
_SHORT_POLL_SECONDS = 0.1
_STALE_RECEIPT = {
    "ReceiptHandleIsInvalid",
    "MessageNotInflight",
    "AWS.SimpleQueueService.MessageNotInflight",
    # A FIFO queue gives this answer once a receipt has expired.
    "InvalidParameterValue",
}


class SqsQueue:
    def __init__(self, clients: Clients, name_or_url: str, variable: str) -> None:
        self._clients = clients
        self._name_or_url = name_or_url
        self._variable = variable

    @cached_property
    def url(self) -> str:
        if "://" in self._name_or_url:
            return self._name_or_url
        sqs = self._clients.sqs
        try:
            return sqs.get_queue_url(QueueName=self._name_or_url)["QueueUrl"]
        except sqs.exceptions.QueueDoesNotExist as error:
            raise missing_resource(f"The queue {self._name_or_url}", self._variable) from error

    def send(self, group: str, body: str) -> None:
        request: SendMessageRequestTypeDef = {
            "QueueUrl": self.url,
            "MessageBody": body,
            "MessageGroupId": group,
            "MessageDeduplicationId": new_id("wake"),
        }
        if not _LEGAL_GROUP.fullmatch(group):
            request["MessageGroupId"] = digest(json.dumps(group))
            request["MessageAttributes"] = {
                "group": {"DataType": "String", "StringValue": json.dumps(group)}
            }
        self._clients.sqs.send_message(**request)

    def receive(
        self, wait_seconds: float, visibility_seconds: float, choose: Choose | None = None
    ) -> Message | None:
        # An emulator may serve one request at a time, and a long poll would hold up all the rest.
        longest_poll = 0 if self._clients.custom_endpoint("SQS") else _MAX_WAIT_SECONDS
        deadline = time.monotonic() + wait_seconds
        remaining = wait_seconds
        while True:
            poll_seconds = min(math.ceil(remaining), longest_poll)
            message = self._poll(poll_seconds, visibility_seconds)
            remaining = deadline - time.monotonic()
            if message or remaining <= 0:
                return message
            if not poll_seconds:
                time.sleep(min(remaining, _SHORT_POLL_SECONDS))

    def extend(self, receipt: str, visibility_seconds: float) -> None:
        with _ignoring_stale_receipt():
            self._clients.sqs.change_message_visibility(
                QueueUrl=self.url,
                ReceiptHandle=receipt,
                VisibilityTimeout=math.ceil(visibility_seconds),
            )

    def put_off(self, receipt: str, seconds: float) -> bool:
        if seconds >= 1:
            self.extend(receipt, math.floor(seconds))
        return seconds >= 1

    def is_waiting(self, body: str) -> bool:
        return False

    def delete(self, receipt: str) -> None:
        with _ignoring_stale_receipt():
            self._clients.sqs.delete_message(QueueUrl=self.url, ReceiptHandle=receipt)

    def _poll(self, wait_seconds: int, visibility_seconds: float) -> Message | None:
        answer = self._clients.sqs_for_long_polls.receive_message(
            QueueUrl=self.url,
            WaitTimeSeconds=wait_seconds,
            VisibilityTimeout=math.ceil(visibility_seconds),
            MessageSystemAttributeNames=[
                "MessageGroupId",
                "SentTimestamp",
                "ApproximateReceiveCount",
            ],
            MessageAttributeNames=["group"],
        )
        for message in answer.get("Messages", []):
            attributes = message["Attributes"]
            group = attributes["MessageGroupId"]
            if unhashed := message.get("MessageAttributes", {}).get("group"):
                group = json.loads(unhashed["StringValue"])
            return Message(
                group,
                message["Body"],
                message["ReceiptHandle"],
                sent_at=int(attributes["SentTimestamp"]) / 1000,
                receives=int(attributes["ApproximateReceiveCount"]),
            )
        return None


@contextmanager
def _ignoring_stale_receipt() -> Iterator[None]:
    try:
        yield
    except ClientError as error:
        if error_code(error) not in _STALE_RECEIPT:
            raise
