"""Finding the words that look randomly generated, as a key of no known form does. Pure."""

import re
from base64 import urlsafe_b64decode
from collections.abc import Iterator

_MAX_KEY_CHARS = 200
"""A longer word is encoded data, such as an image."""

_TOKEN = re.compile(r"[\w+/-]{20,}={0,2}", re.ASCII)
_BASE64 = re.compile(r"[A-Za-z0-9+/]+={0,2}")
_WORD = re.compile(r"[\w-]{20,}={0,2}", re.ASCII)
_PIECE = re.compile(r"[A-Za-z0-9]+")
_CAMEL_CASE = re.compile(r"[a-z]*+([A-Z][a-z]++\d*+)+")
_SYLLABLE = re.compile(r"[A-Z]?[a-z]{3,}")
_MAX_SYLLABLE_SHARE = 0.6
"""Syllables cover about a quarter of a random word, and nearly all of a name in camel case."""
_MIN_MIXED_CASE_CHARS = 16
_MIN_ONE_CASE_CHARS = 32
"""Hexadecimal words that are shorter are nearly always ids."""

_FIELD = re.compile(
    r"""(?<![\w-])(?P<name>[\w-]{2,60})\\*["']? ?[:=] ?\\*["']?(?P<value>[\w+/-]{20,}={0,2})""",
    re.ASCII,
)
_NAME_OF_AN_ID = re.compile(
    r"[a-z]Id$|(?i:(^|[_-])o?id$|(sha\d*|hash|digest|checksum|etag|commit|revision|cursor|base64)$)"
)


def random_words(text: str) -> Iterator[str]:
    for token in _TOKEN.finditer(text):
        # A slash is a letter of base64, but in a URL it separates words.
        is_in_url = text[token.start() - 1 : token.start()] in (".", ":")
        is_one_word = _BASE64.fullmatch(token[0]) and not is_in_url
        yield from filter(_looks_random, [token[0]] if is_one_word else _WORD.findall(token[0]))


def identifiers(text: str) -> set[str]:
    """The long words that a field's name shows to be ids or digests. A session's id is a secret."""
    return {
        field["value"]
        for field in _FIELD.finditer(text)
        if _NAME_OF_AN_ID.search(field["name"]) and "sess" not in field["name"].lower()
    }


def _looks_random(word: str) -> bool:
    if len(word) > _MAX_KEY_CHARS or _CAMEL_CASE.fullmatch(word):
        return False
    pieces = _PIECE.findall(word)
    mixed = "".join(each for each in pieces if each not in (each.lower(), each.upper()))
    is_random = _is_scrambled(mixed) or any(map(_is_like_hexadecimal, pieces))
    return is_random and not _is_encoded_text(word)


def _is_scrambled(mixed_case: str) -> bool:
    in_syllables, size = sum(map(len, _SYLLABLE.findall(mixed_case))), len(mixed_case)
    return size >= _MIN_MIXED_CASE_CHARS and in_syllables < _MAX_SYLLABLE_SHARE * size


def _is_like_hexadecimal(piece: str) -> bool:
    is_one_case = piece in (piece.lower(), piece.upper())
    return is_one_case and len(piece) >= _MIN_ONE_CASE_CHARS and len(re.findall(r"\d+", piece)) >= 3


def _is_encoded_text(word: str) -> bool:
    """A line of base64 inside JSON text begins with the `n` of the `\\n` before it."""
    for letters in (word.rstrip("="), word.rstrip("=").removeprefix("n")):
        data = urlsafe_b64decode(letters[: len(letters) // 4 * 4])
        if sum(32 <= byte < 127 or byte in b"\t\r\n" for byte in data) >= 0.9 * len(data):
            return True
    return False
