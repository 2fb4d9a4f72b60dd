"""JSON values as YAML that a person can read and edit, and back."""

import io
import json
import re
import sys
from math import isfinite
from typing import Any

import yaml

from itx.apply.documents import Node
from itx.platform.jsontext import Json, dump_json

_NUMBER = re.compile(r"-?(0|[1-9][0-9]{0,999})(\.[0-9]+)?([eE][-+]?[0-9]+)?")
_TRUTHS = {"true": True, "false": False}
_LOST_IN_A_BLOCK = re.compile(r"[ \t\xa0](\n|\Z)|(\A|\n)\n\Z|[\x85\u2028\u2029\ufeff]")
_MOST_INLINE_CHARS = 70
_MAP = "tag:yaml.org,2002:map"


def value_of(node: Node) -> Json:
    """Only JSON's spellings are numbers and booleans, so `no` and `09:00` stay text."""
    if isinstance(node.value, dict):
        return {name: value_of(each) for name, each in node.value.items()}
    if isinstance(node.value, list):
        return [value_of(each) for each in node.value]
    return _plain(node.value) if node.value is not None and node.is_plain else node.value


def _plain(text: str) -> Json:
    if _NUMBER.fullmatch(text):
        number = json.loads(text)
        return number if isinstance(number, int) or isfinite(number) else text
    return _TRUTHS.get(text.lower(), text)


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True

    def increase_indent(self, flow: bool = False, indentless: bool = False) -> None:
        super().increase_indent(flow, indentless=False)

    def represent_text(self, text: str) -> yaml.Node:
        style = None
        if _LOST_IN_A_BLOCK.search(text) or _plain(text) != text:
            style = '"'
        elif "\n" in text:
            style = "|"
        return self.represent_scalar("tag:yaml.org,2002:str", text, style)

    def represent_items(self, items: list[Json]) -> yaml.Node:
        return self.represent_sequence("tag:yaml.org,2002:seq", items, self._is_inline(items))

    def represent_fields(self, fields: dict[str, Json]) -> yaml.Node:
        return self.represent_mapping(_MAP, fields.items(), self._is_inline(fields))

    def _is_inline(self, value: Json) -> bool:
        if not self.default_flow_style:
            return False
        text = dump_json(value)
        return len(text) <= _MOST_INLINE_CHARS and "\\n" not in text and '"call":' not in text


_Dumper.add_representer(str, _Dumper.represent_text)
_Dumper.add_representer(list, _Dumper.represent_items)
_Dumper.add_representer(dict, _Dumper.represent_fields)


def as_yaml(fields: dict[str, Json], *, inline: bool = True) -> str:
    """Each of the fields begins a line. With `inline`, a short value stays on that line."""
    text = io.StringIO()
    dumper = _Dumper(text, default_flow_style=inline, allow_unicode=True, width=sys.maxsize)
    dumper.open()
    dumper.serialize(dumper.represent_mapping(_MAP, fields.items(), flow_style=False))
    dumper.close()
    return text.getvalue().removesuffix("...\n")
