"""Where a call of Slack's API reaches, for the guard. Pure."""

import re
from collections.abc import Iterator
from contextlib import suppress

from itx.contexts.reach import WITHIN, Outward, Reach, host_of
from itx.features.slack.permissions import Permissions
from itx.platform.errors import ItxError
from itx.platform.jsontext import Json, parse_json

_CONVERSING = re.compile(
    r"(chat|reactions|pins|assistant\.threads)\..*|conversations\.mark"
    r"|files\.(uploadV2|completeUploadExternal)"
)
"""In an agent's own channel, these show nothing to anyone who could not read its replies."""

_SHOWS_NO_PREVIEW = re.compile(r"chat\.(postEphemeral|delete\w*)|(reactions|pins)\..*")
_LOADED_FIELD = re.compile(r"(\w+_)?(image|icon|thumb|thumbnail|video|external)_url|\w+_icon")
# Slack also makes a link of a bare name. One like `report.csv` has no room for data.
_LINK = re.compile(
    r"https?://[^\s<>|]+|(?<![\w.@-])(?:[\w-]{1,63}\.){1,20}[^\W\d_]{2,63}(?::\d+)?[/?][^\s<>|]*"
    r"|(?<![\w.@-])(?:[\w-]{1,63}\.){2,20}[^\W\d_]{2,63}",
    re.IGNORECASE,
)


def reach_of_write(method: str, args: dict[str, Json], permissions: Permissions) -> Reach:
    """`args` are as they will be sent."""
    channel = args.get("channel") or args.get("channel_id")
    if loads := tuple(dict.fromkeys(_loaded(method, args))):
        hosts = sorted({host_of(each) or each[:100] for each in loads})
        place = f"{channel}, loading from {', '.join(hosts)}"
        return Outward(writes=True, url=loads[0], loads=loads, place=place, brings_text=False)
    is_own = permissions.is_in_own_channel(method, args) and _CONVERSING.fullmatch(method)
    if is_own or method == "files.getUploadURLExternal":
        return WITHIN
    return Outward(writes=True, place=str(channel or "") or None, brings_text=False)


def _loaded(method: str, args: dict[str, Json]) -> Iterator[str]:
    """The images and videos that are named, and the links of which Slack may make a preview."""
    previews_are_off = args.get("unfurl_links") is False and args.get("unfurl_media") is False
    may_preview = not (
        _SHOWS_NO_PREVIEW.fullmatch(method) or (method == "chat.postMessage" and previews_are_off)
    )
    for name, text in _fields("", args):
        if _LOADED_FIELD.fullmatch(name.lower()):
            yield text
        elif may_preview and name not in ("filename", "ts", "thread_ts"):
            links = _LINK.findall(text)
            yield from (each if "://" in each[:8] else f"http://{each}" for each in links)


def _fields(name: str, value: Json) -> Iterator[tuple[str, str]]:
    """Every text with the name of its field. Slack reads structure from JSON in a string too."""
    match value:
        case dict():
            for key, each in value.items():
                yield from _fields(key, each)
        case list():
            for each in value:
                yield from _fields(name, each)
        case str() if value:
            parsed = None
            if value.lstrip()[:1] in ("[", "{"):
                with suppress(ItxError, ValueError):
                    parsed = parse_json(value)
            yield from [(name, value)] if parsed is None else _fields(name, parsed)
