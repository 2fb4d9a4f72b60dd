"""What someone answers to a connection's link. It is kept for a worker, and out of every thread."""

import re
from contextlib import suppress
from typing import Self

from itx.features.slack.records import Received
from itx.platform.backend import Backend
from itx.platform.ids import digest
from itx.platform.records import Record
from itx.platform.store import put
from itx.platform.table import Action, ConditionFailed, Delete, Expect, Key, Put
from itx.streams.timers import move_timer
from itx.streams.wakes import GRACE_SECONDS, Wake, send_wake

WAKE_KIND = "slack-code"

_ACTION = "itx_connect"
CODE_FIELD, CONFIRM, DECLINE = (f"{_ACTION}_{name}" for name in ("code", "confirm", "decline"))
_CODE = re.compile(r"[\s`*]*(ITX-[A-Z0-9]{4}-[A-Z0-9]{4})[\s`*.]*", re.IGNORECASE)
_CLAIM_SECONDS = 24 * 3600


class Answer(Record):
    user: str
    channel: str
    code: str | None
    """None declines."""
    invitation_id: str | None = None
    card_ts: str | None = None
    due_at: float = 0

    @classmethod
    def of(cls, received: Received) -> Self | None:
        press, typed = received.press, _typed_code(received)
        if received.user is None or received.only_change:
            return None
        answer = cls(user=received.user, channel=received.channel, code=typed)
        if press is None or press.action_id not in (CONFIRM, DECLINE):
            return answer if typed else None
        code = ""
        match press.inputs:
            case {"itx_connect_code": {"itx_connect_code": {"value": str(entered)}}}:
                code = entered[:100]
        return answer.replace(
            code=code if press.action_id == CONFIRM else None,
            invitation_id=str(press.value)[:100],
            card_ts=press.message_ts,
        )

    @staticmethod
    def key_of(wake: Wake) -> Key:
        return Key(f"slack-codes#{wake.project}", wake.target)

    def removed(self, wake: Wake) -> list[Action]:
        return [Delete(self.key_of(wake)), *move_timer(wake.body, wake, self.due_at, None)]


def is_about_a_link(received: Received) -> bool:
    """People also send the code as a direct message, where a model would otherwise read it."""
    if received.press:
        return received.press.action_id.startswith(_ACTION)
    return _typed_code(received) is not None


def pass_on_answer(backend: Backend, project: str, received: Received) -> None:
    if (answer := Answer.of(received)) is None:
        return
    now, name = backend.clock.now(), digest(received.channel, received.ts, answer.user)
    wake = Wake(kind=WAKE_KIND, project=project, target=name)
    answer, key = answer.replace(due_at=now + GRACE_SECONDS), Answer.key_of(wake)
    claim = Key(key.partition, f"claim#{name}")
    with suppress(ConditionFailed):  # Slack has delivered it before.
        backend.store.write(
            Put(claim, "{}", when=Expect.ABSENT, expires_at=now + _CLAIM_SECONDS),
            put(key, answer),
            *move_timer(wake.body, wake, None, answer.due_at, woken=True),
        )
        send_wake(backend, wake)


def _typed_code(received: Received) -> str | None:
    message = received.message
    if message is None or message.is_from_bot or not received.channel.startswith("D"):
        return None
    found = _CODE.fullmatch(message.text or "")
    return found[1] if found else None
