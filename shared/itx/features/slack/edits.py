"""Keeping scripts from approvals' cards, which Slack lets the app edit like any post. Pure."""

import re
from typing import NamedTuple

from itx.features.slack.records import (
    APPROVAL_ACTION,
    DELIVERY_METADATA,
    NOTE_ACTION,
    QUESTION_ACTION,
)
from itx.platform.errors import ItxError
from itx.platform.jsontext import Json, dump_json

_NAMING_A_MESSAGE = ("ts", "message_ts", "timestamp")
_LEAVES_IT_ALONE = re.compile(
    r"(reactions|pins|stars)\.(add|remove)|conversations\.mark"
    r"|chat\.(postMessage|postEphemeral|meMessage|scheduleMessage|startStream)"
)
"""Slack keeps adding methods, so any other write that names a message is taken to change it."""
_CHANNEL = re.compile(r"[CGD][A-Z0-9_]{1,29}")
_TS = re.compile(r"[1-9][0-9]{0,11}\.[0-9]{6}")


class Edited(NamedTuple):
    channel: str
    ts: str


def edited_by(method: str, args: dict[str, Json]) -> Edited | None:
    """The message that a write changes or deletes.

    It must be spelt as Slack spells it, or Slack might find a message that the check did not.
    """
    stamps = [args[name] for name in _NAMING_A_MESSAGE if args.get(name) is not None]
    if not stamps or _LEAVES_IT_ALONE.fullmatch(method):
        return None
    channels = [args[name] for name in ("channel", "channel_id") if args.get(name) is not None]
    if not (_is_one(channels, _CHANNEL) and _is_one(stamps, _TS)):
        raise ItxError(
            "BAD_REQUEST",
            f"{method} needs one message, named as Slack gave it: a `channel` such as "
            '"C0123456789", and a `ts` such as "1700000000.000100".',
        )
    return Edited(channels[0], stamps[0])


def check_is_no_card(edited: Edited, page: dict[str, Json]) -> None:
    """`page` lists the message with its metadata, which marks every part of a card."""
    found = [each for each in page.get("messages") or [] if each.get("ts") == edited.ts]
    if not found:
        raise ItxError("NOT_FOUND", f"There is no message {edited.ts} in {edited.channel}.")
    if has_runtimes_marks([found[0].get("metadata"), found[0].get("blocks")]):
        raise ItxError(
            "FORBIDDEN",
            "No script may change or delete an approval's card, or another of the runtime's own "
            "messages. Post a new message instead.",
        )


def has_runtimes_marks(structure: Json) -> bool:
    text = dump_json(structure)
    marks = (APPROVAL_ACTION, QUESTION_ACTION, NOTE_ACTION, DELIVERY_METADATA)
    return any(f'"{mark}' in text for mark in marks)


def _is_one(given: list[Json], form: re.Pattern[str]) -> bool:
    spelt = (isinstance(each, str) and form.fullmatch(each) and each == given[0] for each in given)
    return bool(given) and all(spelt)
