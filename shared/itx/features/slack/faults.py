"""Finding ids of the wrong kind in settings. An id's first letter says what it names. Pure."""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from itx.api.setting_checks import FieldProblem
from itx.features.slack.records import DIRECT_MESSAGES, SLACK_ID, Audience, ChannelSettings


class IdKind(NamedTuple):
    initials: str
    described: str

    def problem_with(self, text: str) -> str | None:
        is_id = re.fullmatch(SLACK_ID, text) and text != DIRECT_MESSAGES
        fits = is_id and text[0] in self.initials
        return None if fits else f"{text[:100]!r} is not {self.described}."


USER = IdKind("UW", "a Slack user's id, such as U0123456789")
APPROVER = IdKind("UWS", "the id of a Slack user or user group, such as U0123456789")
BOT = IdKind("BAUW", "the id of a bot, an app or a user, such as B0123456789")
CHANNEL = IdKind("CGD", "a channel's id, such as C0123456789")
CONVERSATION = CHANNEL._replace(initials="CGDUW")
"""A post to a user's id goes to their direct messages."""


def id_faults(field: str, ids: Iterable[str], kind: IdKind) -> Iterator[FieldProblem]:
    for each in ids:
        if problem := kind.problem_with(each):
            yield FieldProblem(field, problem)


def channel_faults(settings: ChannelSettings) -> Iterator[FieldProblem]:
    if settings.channel != DIRECT_MESSAGES:
        yield from id_faults("channel", [settings.channel], CHANNEL)
    elif settings.approvals:
        yield FieldProblem("approvals", "DM is not a channel's id, so it cannot take approvals.")
    yield from id_faults("bots", settings.bots, BOT)


def audience_faults(audience: Audience) -> Iterator[FieldProblem]:
    yield from id_faults("operators", audience.operators, USER)
    yield from id_faults("users", audience.users, USER)
    yield from id_faults("guests", audience.guests, USER)
    channels = (each for each in audience.channels if each != DIRECT_MESSAGES)
    yield from id_faults("channels", channels, CHANNEL)
