"""JSON text, read strictly and written so that every store accepts it."""

import json
import math
import re
from decimal import Decimal
from itertools import chain
from typing import Any, NoReturn, TypeAlias

from itx.platform.decoding import decode, without_bom
from itx.platform.errors import ItxError

Json: TypeAlias = Any
"""A value that JSON can hold and whose shape belongs to a user or a script."""

_ESCAPED_SURROGATE = re.compile(r"\\u[dD][89a-fA-F]")
_SURROGATE = re.compile("[\ud800-\udfff]")
_STRING = r'"[^"\\\n]*(?:\\.[^"\\\n]*)*"'
_STRING_VALUE = re.compile(rf"^( *)(?:({_STRING}:) )?({_STRING}),?$", re.MULTILINE)
_UNSAFE = re.compile("[\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")

_FIRST_LONG = 2**53
"""From here on a JavaScript number cannot hold every integer."""
_FIRST_WITH_EXPONENT = 1e21
"""From here on JavaScript itself writes a number with an exponent."""
_DIGITS = re.compile(r"-?[1-9][0-9]{15,99}")


def dump_json(value: Json, *, sort_keys: bool = False) -> str:
    return _ENCODERS[sort_keys].encode(value)


def json_text(value: Any, indent: int | None = None) -> str:
    """JSON for people to read, with terminal controls and unusual line breaks escaped."""
    text = json.dumps(value, ensure_ascii=False, indent=indent)
    return _UNSAFE.sub(lambda match: f"\\u{ord(match[0]):04x}", text)


def arguments_text(args: list[Json], indent: int | None = None) -> str:
    """A call's arguments for an approver: JSON, but a text of several lines is laid out as text.

    Each of its lines is marked, so that none can pass for another field.
    """
    laid_out = []
    for each in args:
        spread = json_text(each, indent=2)
        blocks = _STRING_VALUE.sub(_as_block, spread)
        laid_out.append(json_text(each, indent) if blocks == spread else blocks)
    return ", ".join(laid_out)


def _as_block(found: re.Match[str]) -> str:
    margin, name, written = found.groups("")
    lines = json.loads(written).split("\n")
    if len(lines) == 1:
        return found[0]
    escaped = ('"'.join(json_text(part)[1:-1] for part in line.split('"')) for line in lines)
    block = "".join(f"\n{margin}  │{' ' * bool(line)}{line}" for line in escaped)
    return f"{margin}{name}{block}" + ("" if margin else "\n")


def parse_json(text: str | bytes, max_depth: int = 100) -> Json:
    """Parse text from outside. Half a surrogate pair, which UTF-8 cannot hold, becomes U+FFFD."""
    try:
        text = decode(text) if isinstance(text, bytes) else without_bom(text)
        value = _DECODER.decode(text)
    except RecursionError:
        raise _too_deep(max_depth) from None
    except ValueError as error:
        raise ItxError("BAD_REQUEST", f"This is not valid JSON: {error}.") from None
    if text.count("[") + text.count("{") > max_depth:
        check_depth(value, max_depth)
    if _ESCAPED_SURROGATE.search(text):
        return json.loads(_SURROGATE.sub("\ufffd", dump_json(value)))
    return value


def check_depth(value: Json, max_depth: int) -> None:
    level = [value]
    for _ in range(max_depth + 1):
        # The last level holds most of a table's values, and this spares a look at each.
        kinds = set(map(type, level))
        if not any(issubclass(kind, (dict, list)) for kind in kinds):
            return
        containers = (item for item in level if isinstance(item, (dict, list)))
        children = (item.values() if isinstance(item, dict) else item for item in containers)
        level = list(chain.from_iterable(map(dict.values, level) if kinds == {dict} else children))
    raise _too_deep(max_depth)


def most_depth(compact: bytes) -> int:
    """A depth that JSON with no spaces cannot exceed, found without a look at each value.

    An object is the outermost value, or follows a colon, or lies directly in an array.
    """
    return 1 + compact.count(b":{") + 2 * compact.count(b"[")


def _too_deep(max_depth: int) -> ItxError:
    return ItxError(
        "BAD_REQUEST",
        f"The JSON's nesting is deeper than the limit of {max_depth} levels (ITX_MAX_JSON_DEPTH).",
        {"limit": max_depth},
    )


def _refuse_constant(name: str) -> NoReturn:
    raise ValueError(f"{name} is not a JSON value")


def _finite_float(text: str) -> float:
    number = float(text)
    if math.isinf(number):
        raise ValueError(f"the number {text[:40]} is too large")
    return number


_DECODER = json.JSONDecoder(parse_constant=_refuse_constant, parse_float=_finite_float)
_ENCODERS = {
    order: json.JSONEncoder(
        ensure_ascii=False, allow_nan=False, separators=(",", ":"), sort_keys=order
    )
    for order in (False, True)
}


def long_integer(value: Json) -> int | None:
    """The long integer that a script has passed as text, or has computed as a number, if any."""
    is_text = isinstance(value, str) and _DIGITS.fullmatch(value)
    is_number = isinstance(value, float) and abs(value) < _FIRST_WITH_EXPONENT
    integer = int(Decimal(str(value))) if is_text or is_number else 0
    return integer if abs(integer) >= _FIRST_LONG else None
