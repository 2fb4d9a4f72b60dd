"""A value as YAML of a bounded size: what is too big is cut by structure, each cut marked."""

import re
import sys
from collections.abc import Iterable, Iterator
from itertools import chain

import yaml

from itx.platform.jsontext import Json, dump_json

# What YAML forbids unescaped, and the line breaks other than "\n", which it would normalize.
_NEEDS_ESCAPES = re.compile(
    r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff\ufeff\ufffe\uffff]|\A\n*\t"
)
# PyYAML follows YAML 1.1, for which these are text; to 1.2, and to a model, they are numbers.
_NUMBER = re.compile(r"[-+]?[\d.]++(?:[eE][-+]?\d++)?|0o[0-7]++")


class _Dumper(yaml.SafeDumper):
    """This is PyYAML's Python dumper, since the C one escapes emoji and chooses its own styles."""

    def ignore_aliases(self, data: Json) -> bool:
        return True

    def choose_scalar_style(self) -> str:
        # PyYAML would quote text with a tab or a trailing space, which a block holds just as well.
        if getattr(self.event, "style", None) == "|" and not self.simple_key_context:
            return "|"
        return super().choose_scalar_style()


def _represent_text(dumper: _Dumper, text: str) -> yaml.ScalarNode:
    style = None
    if _NEEDS_ESCAPES.search(text) or ("\n" in text and text.isspace()):
        style = '"'
    elif "\n" in text:
        style = "|"
    elif _NUMBER.fullmatch(text):
        style = "'"
    return dumper.represent_scalar("tag:yaml.org,2002:str", text, style)


_Dumper.add_representer(str, _represent_text)


def readable_yaml(value: Json) -> str:
    text = yaml.dump(value, Dumper=_Dumper, allow_unicode=True, sort_keys=False, width=sys.maxsize)
    return text.removesuffix("...\n") if text.endswith("\n...\n") else text


_MARK_CHARS = 40
_LEAST_SHARE = 80
_ITEM_SHARE = 240
_KEY_CHARS = 120
# PyYAML recurses, so a value that is deeper than this counts as too big.
_MAX_DEPTH = 150
# Past this depth, indentation would take most of the room.
_MAX_SHRUNK_DEPTH = 30


def shrunk_yaml(value: Json, max_chars: int) -> tuple[str, bool]:
    """The YAML, never longer than `max_chars`, and whether anything was cut."""
    if _least_size(value, 0, max_chars) <= max_chars:
        text = readable_yaml(value)
        if len(text) <= max_chars:
            return text, False
    # Sizes leave out quotes and escapes, so aim lower by as much as the last try ran over.
    budget = max_chars
    while budget > 0:
        text = readable_yaml(_shrunk(value, 0, budget))
        if len(text) <= max_chars:
            return text, True
        budget = int(budget * 0.9 * max_chars / len(text))
    return "…"[: max(max_chars, 0)], True


def shrunk_json(value: Json, max_chars: int) -> Json:
    """The value with the same cuts, so that its JSON is no longer than `max_chars`."""
    budget = max_chars
    shown = value
    while (size := len(dump_json(shown))) > max_chars:
        if budget <= 0:
            return "…"
        if shown is not value:
            budget = int(budget * 0.9 * max_chars / size)
        shown = _shrunk(value, 0, budget)
        if shown is value:
            budget //= 2
    return shown


def _shrunk(value: Json, depth: int, budget: int) -> Json:
    if _least_size(value, depth, budget) <= budget:
        return value
    if isinstance(value, str):
        return _shrunk_text(value, depth, budget)
    if not isinstance(value, (list, dict)) or not value:
        return value
    room = budget - _MARK_CHARS - 2 * depth if depth < _MAX_SHRUNK_DEPTH else 0
    if isinstance(value, list):
        return _shrunk_list(value, depth, room)
    return _shrunk_object(value, depth, room)


def _shrunk_text(text: str, depth: int, budget: int) -> str:
    """Keeps the start and the end, where a log or a stack trace says how it went."""
    sample = text[:budget]
    indentation = 1 + 2 * depth * sample.count("\n") / max(len(sample), 1)
    kept = max(int((budget - _MARK_CHARS) / indentation), 0)
    if len(text) - kept <= _MARK_CHARS:
        return text
    tail = kept // 5
    mark = _mark(len(text) - kept, "character")
    return f"{text[: kept - tail]}{mark}{text[len(text) - tail :]}"


def _shrunk_list(items: list[Json], depth: int, room: int) -> list[Json]:
    """Keeps the first items and the last. A few whole items say more than many cut ones."""
    last = len(items) - 1
    share = max(_LEAST_SHARE, min(_ITEM_SHARE, room - _line(depth)), room // 10)
    order = chain([0, last] if last else [0], range(1, last))
    needs = ((i, _line(depth) + min(_least_size(items[i], depth + 1, share), share)) for i in order)
    indexes = sorted(_admitted(needs, room))
    kept = _sharing([items[i] for i in indexes], depth + 1, room - _line(depth) * len(indexes))
    if missing := len(items) - len(kept):
        kept.insert(max(len(kept) - 1, 1), _mark(missing, "item"))
    return kept


def _shrunk_object(fields: dict[str, Json], depth: int, room: int) -> dict[str, Json]:
    """Keeps the small fields first, since a status or an id is usually one of them."""
    keys, values = list(fields), list(fields.values())

    def label_size(index: int) -> int:
        return _line(depth) + min(len(keys[index]), _KEY_CHARS + _MARK_CHARS)

    def needs() -> Iterator[tuple[int, int]]:
        large = []
        for index, value in enumerate(values):
            if (size := _least_size(value, depth + 1, _LEAST_SHARE)) <= _LEAST_SHARE:
                yield index, label_size(index) + size
            else:
                large.append(index)
        yield from ((index, label_size(index) + _LEAST_SHARE) for index in large)

    indexes = sorted(_admitted(needs(), room))
    room -= sum(map(label_size, indexes))
    shrunk = _sharing([values[index] for index in indexes], depth + 1, room)
    entries = [(_shrunk_key(keys[i]), value) for i, value in zip(indexes, shrunk, strict=True)]
    if missing := len(fields) - len(entries):
        entries.append(("…", _mark(missing, "field")))
    kept: dict[str, Json] = {}
    for key, value in entries:
        while key in kept:
            key += "…"
        kept[key] = value
    return kept


def _shrunk_key(key: str) -> str:
    missing = len(key) - _KEY_CHARS
    return key if missing <= _MARK_CHARS else key[:_KEY_CHARS] + _mark(missing, "character")


def _admitted(needs: Iterable[tuple[int, int]], room: int) -> Iterator[int]:
    for index, need in needs:
        room -= need
        if room < 0:
            return
        yield index


def _sharing(values: list[Json], depth: int, room: int) -> list[Json]:
    """Each value gets an equal share, and what a small one leaves goes to the larger ones."""
    sizes = [_least_size(value, depth, room) for value in values]
    shrunk = list(values)
    for place, index in enumerate(sorted(range(len(values)), key=sizes.__getitem__)):
        share = room // (len(values) - place)
        if sizes[index] > share:
            shrunk[index] = _shrunk(values[index], depth, share)
        room -= min(sizes[index], share)
    return shrunk


def _least_size(value: Json, depth: int, enough: int) -> int:
    """The YAML has at least this many characters. Counting stops once it passes `enough`."""
    if isinstance(value, str):
        return len(value)
    if not isinstance(value, (list, dict)) or not value:
        return len(str(value))
    if depth > _MAX_DEPTH:
        return enough + 1
    # A list is not indented under its key, and the first line of an item is shared with its dash.
    size = -2 * depth
    for entry in value:
        if isinstance(value, dict):
            child = value[entry]
            size += len(entry) + (not isinstance(child, (list, dict)))
            child_depth = depth if isinstance(child, list) else depth + 1
        else:
            child, child_depth = entry, depth + 1
            size += not isinstance(child, (list, dict))
        size += 2 * depth + 2
        size += _least_size(child, child_depth, enough - size)
        if size > enough:
            break
    return size


def _line(depth: int) -> int:
    return 2 * depth + 3


def _mark(missing: int, noun: str) -> str:
    return f"…[{missing:,} {noun}{'' if missing == 1 else 's'} cut]…"
