"""Where a call of Slack's API reaches, for the guard. Pure."""

import html
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

from itx.contexts.reach import WITHIN, Credential, Outward, Reach, host_of
from itx.features.slack.markup import without_images
from itx.features.slack.permissions import Permissions
from itx.platform.errors import ItxError
from itx.platform.jsontext import Json, parse_json

_POSTING = re.compile(
    r"chat\.(postMessage|postEphemeral|meMessage|scheduleMessage|startStream)"
    r"|assistant\.threads\..*|files\.(uploadV2|completeUploadExternal)"
)
_WORDLESS = re.compile(r"(reactions|pins)\..*|conversations\.mark")

_SHOWS_NO_PREVIEW = re.compile(r"chat\.(postEphemeral|delete\w*)|(reactions|pins)\..*")
_LOADED_FIELD = re.compile(
    r"(?s).*((image|icon|thumb|thumbnail|video|preview|external)\w*[._]url|icon)", re.IGNORECASE
)
"""It matches the end of a field's path, such as `accessory.image_url` or `product_icon.url`."""
# Slack also makes a link of a bare name. One like `report.csv` has no room for data.
_LINK = re.compile(
    r"https?://[^\s<>|]+|(?<![\w.@-])(?:[\w-]{1,63}\.){1,20}[^\W\d_]{2,63}(?::\d+)?[/?][^\s<>|]*"
    r"|(?<![\w.@-])(?:[\w-]{1,63}\.){2,20}[^\W\d_]{2,63}",
    re.IGNORECASE,
)


def reach_of_write(
    method: str, args: dict[str, Json], permissions: Permissions, edits_own_post: bool
) -> Reach:
    """`args` are as they will be sent."""
    channel = args.get("channel") or args.get("channel_id")
    if loads := tuple(dict.fromkeys(_loaded(method, args))):
        hosts = sorted({host_of(each) or each[:100] for each in loads})
        place = f"{channel}, loading from {', '.join(hosts)}"
        return Outward(writes=True, url=loads[0], loads=loads, place=place, brings_text=False)
    if (route := permissions.route) and permissions.is_in_own_channel(method, args):
        # An agent that reports at a channel's top level has the whole channel as its thread.
        is_reply = _POSTING.fullmatch(method) and route.thread_ts in (None, args.get("thread_ts"))
        if is_reply or edits_own_post or _WORDLESS.fullmatch(method):
            return WITHIN
    if method == "files.getUploadURLExternal":
        return WITHIN
    return Outward(writes=True, place=str(channel or "") or None, brings_text=False)


def with_apps_token(reach: Reach, writes: bool) -> Outward:
    """Every agent's model may use the app's token. To a member's script it is the project's."""
    if not isinstance(reach, Outward):
        reach = Outward(writes, fixed=True, brings_text=False)
    return replace(reach, credentials=(Credential(kind="Slack", name="of the project"),))


def has_links(markdown: str) -> bool:
    """Whether Slack might find an address in it, however that is spelt."""
    spelt_out = html.unescape(markdown).replace("\\", "")
    return bool(_LINK.search(spelt_out)) or "](" in markdown or "]:" in markdown


def _loaded(method: str, args: dict[str, Json]) -> Iterator[str]:
    """The images and videos that are named, and the links of which Slack may make a preview."""
    previews_are_off = args.get("unfurl_links") is False and args.get("unfurl_media") is False
    may_preview = not (
        _SHOWS_NO_PREVIEW.fullmatch(method) or (method == "chat.postMessage" and previews_are_off)
    )
    for path, text in _fields("", args):
        if _LOADED_FIELD.fullmatch(path):
            yield text
        elif may_preview or without_images(text) != text:
            links = _LINK.findall(text)
            yield from (each if "://" in each[:8] else f"http://{each}" for each in links)


def _fields(path: str, value: Json) -> Iterator[tuple[str, str]]:
    """Every text with its field's path. A string of JSON may be read as structure or as text."""
    match value:
        case dict():
            for key, each in value.items():
                yield from _fields(f"{path[-100:]}.{key[-100:]}", each)
        case list():
            for each in value:
                yield from _fields(path, each)
        case str() if value:
            yield path, value
            if value.lstrip()[:1] in ("[", "{"):
                with suppress(ItxError):
                    yield from _fields(path, parse_json(value))
