"""The arguments that Slack reads as JSON, brought into the one form that the checks see. Pure."""

from itx.platform.errors import ItxError
from itx.platform.jsontext import Json, parse_json

_LISTS = ("blocks", "attachments", "chunks")
_OBJECTS = ("metadata", "unfurls", "view")
STRUCTURED_ARGUMENTS = (*_LISTS, *_OBJECTS)


def with_structures_parsed(args: dict[str, Json]) -> dict[str, Json]:
    """Slack also takes a structure as the text of its JSON, in which escapes can hide anything."""
    given = {name: args[name] for name in _OBJECTS if args.get(name)}
    parsed = {name: _parsed(name, value) for name, value in given.items()}
    if isinstance(view := parsed.get("view"), dict):
        parsed["view"] = _with_lists_parsed(view)
    if isinstance(unfurls := parsed.get("unfurls"), dict):
        parsed["unfurls"] = {url: _object("unfurls", each) for url, each in unfurls.items()}
    return _with_lists_parsed(args) | parsed


def _with_lists_parsed(node: dict[str, Json]) -> dict[str, Json]:
    return node | {name: _objects(name, node[name]) for name in _LISTS if node.get(name)}


def _objects(name: str, value: Json) -> Json:
    items = _parsed(name, value)
    return [_object(name, each) for each in (items if isinstance(items, list) else [items])]


def _object(name: str, value: Json) -> Json:
    item = _parsed(name, value)
    if not isinstance(item, dict):
        raise ItxError("BAD_REQUEST", f"Each item of `{name}` must be an object.")
    return _with_lists_parsed(item)


def _parsed(name: str, value: Json) -> Json:
    try:
        parsed = parse_json(value) if isinstance(value, str) else value
    except ItxError as error:
        raise ItxError("BAD_REQUEST", f"`{name}` holds text. {error.message}") from None
    if not isinstance(parsed, list | dict) or (name in _OBJECTS and isinstance(parsed, list)):
        shape = "an object" if name in _OBJECTS else "a list of objects"
        raise ItxError("BAD_REQUEST", f"`{name}` must be {shape}.")
    return parsed
