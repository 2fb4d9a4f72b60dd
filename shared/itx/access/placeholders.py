"""`getSecret("KEY")` in a text, and its replacement."""

import base64
import binascii
import re
from collections.abc import Callable

from itx.platform.errors import ItxError

_QUOTED_KEY = rb"""(?P<quote>["'`])(?P<key>[^"'`]{1,200})(?P=quote)"""
_PLACEHOLDER = re.compile(
    rb"""getSecret\(\s*(?P<object>\{\s*["']?key["']?\s*:\s*)?%b(?(object)\s*(?:,\s*)?\})\s*\)"""
    % _QUOTED_KEY
)
_OPENING = b"getSecret("
_BASIC = re.compile(rb"basic +([A-Za-z0-9+/]+)={0,2}", re.IGNORECASE)


def substitute(text: bytes, value_of: Callable[[str], str]) -> bytes:
    """Replace each placeholder, also inside `Basic <base64>`. A value is never searched again."""
    pair = basic_pair(text)
    if pair and _OPENING in pair:
        return b"Basic " + base64.b64encode(_replace(pair, value_of))
    return _replace(text, value_of)


def fill(text: bytes, value_of: Callable[[str], str | None]) -> bytes:
    """Replace each placeholder for which there is a value, and leave the rest as text."""

    def replacement(found: re.Match[bytes]) -> bytes:
        value = value_of(found["key"].decode("latin-1"))
        return found[0] if value is None else value.encode()

    return _PLACEHOLDER.sub(replacement, text)


def is_placeholder(text: bytes) -> bool:
    return _PLACEHOLDER.fullmatch(text.strip()) is not None


def secret_keys(text: str) -> list[str]:
    """The keys that a text's placeholders name."""
    found = _PLACEHOLDER.finditer(text.encode("latin-1", "replace"))
    return [each["key"].decode("latin-1") for each in found]


def basic_pair(text: bytes) -> bytes | None:
    """The `user:password` of a Basic authorization, if the text is one."""
    basic = _BASIC.fullmatch(text)
    try:
        return base64.b64decode(basic[1] + b"==") if basic else None
    except binascii.Error:
        return None


def _replace(text: bytes, value_of: Callable[[str], str]) -> bytes:
    if _OPENING in _PLACEHOLDER.sub(b" ", text):
        raise ItxError(
            "BAD_REQUEST",
            "A header holds a malformed getSecret. Write the key in quotes, as part of the "
            """header's text: 'Bearer getSecret("KEY")'.""",
        )
    return fill(text, value_of)
