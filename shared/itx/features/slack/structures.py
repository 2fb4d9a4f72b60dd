"""The arguments that Slack reads as JSON, brought into the one form that the checks see. Pure.

Slack also takes a structure as the text of its JSON, in which escapes can hide anything. So each is
parsed here, and what is sent is what was checked.
"""

import re
from contextlib import suppress

from itx.platform.errors import ItxError
from itx.platform.jsontext import Json, parse_json

_LIST = re.compile(r"(\w+_)?(blocks|attachments|chunks)")
_OBJECTS = ("metadata", "unfurls", "view")
_TEXT = re.compile(r"(\w+_)?(text|value|id|metadata)|title|pretext|fallback|footer|details|output")
"""A string in one of these fields is shown or handed back as it is, even if it looks like JSON."""
_MAX_DEPTH = 40


def is_structured(name: str) -> bool:
    return name in _OBJECTS or bool(_LIST.fullmatch(name))


def with_structures_parsed(args: dict[str, Json]) -> dict[str, Json]:
    return args | {
        name: _argument(name, value)
        for name, value in args.items()
        if value and is_structured(name)
    }


def _argument(name: str, value: Json) -> Json:
    if name not in _OBJECTS:
        return _node(name, value, 0)
    if not isinstance(parsed := _parsed(name, value), dict):
        raise ItxError("BAD_REQUEST", f"`{name}` must be an object.")
    # Nobody is shown a message's metadata, and its payload is the script's own data.
    return parsed if name == "metadata" else _node(name, parsed, 0)


def _node(name: str, value: Json, depth: int) -> Json:
    if depth > _MAX_DEPTH:
        raise ItxError("BAD_REQUEST", f"`{name[:70]}` is nested too deeply for a message.")
    if value and _LIST.fullmatch(name):
        return [_node("", each, depth + 1) for each in _objects(name, value)]
    match value:
        case dict():
            return {key: _node(key, each, depth + 1) for key, each in value.items()}
        case list():
            return [_node(name, each, depth + 1) for each in value]
        case str() if value.lstrip()[:1] in ("[", "{") and not _TEXT.fullmatch(name):
            parsed = None
            with suppress(ItxError):
                parsed = parse_json(value)
            return value if parsed is None else _node(name, parsed, depth + 1)
    return value


def _objects(name: str, value: Json) -> list[Json]:
    parsed = _parsed(name, value)
    items = [_parsed(name, each) for each in parsed] if isinstance(parsed, list) else [parsed]
    if not all(isinstance(each, dict) for each in items):
        raise ItxError("BAD_REQUEST", f"`{name[:70]}` must be a list of objects.")
    return items


def _parsed(name: str, value: Json) -> Json:
    try:
        return parse_json(value) if isinstance(value, str) else value
    except ItxError as error:
        raise ItxError("BAD_REQUEST", f"`{name[:70]}` holds text. {error.message}") from None
