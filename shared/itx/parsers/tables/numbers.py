"""Numbers as people write them."""

import math
import re
from collections.abc import Callable
from typing import NamedTuple

_UNIT = (
    r"[A-Z]{0,2}[$€£¥₹₩₽₺₪]|zł|Kč|kr\.?|Fr\."
    r"|AUD|BRL|CAD|CHF|CNY|CZK|DKK|EUR|GBP|HUF|INR|JPY|MXN|NOK|NZD|PLN|SEK|SGD|USD|ZAR"
)
_GROUP_MARKS = "'’ \xa0\u202f\u2009"
NUMBER = re.compile(
    rf"(?P<open>\()?(?P<sign>[-+−–])?(?:(?P<before>{_UNIT})\s*(?P<inner>[-−(])?)?"
    r"(?P<digits>[.,]?[0-9](?:[0-9.,'’ \xa0\u202f\u2009]{0,40}[0-9])?)"
    r"(?:(?P<power>[eE][-+]?[0-9]{1,3})|(?P<no_cents>[.,])[-–—]{1,2})?"
    rf"(?P<trailing>-)?(?:\s?(?P<after>%|{_UNIT}))?(?P<close>\))?"
)
_PLAIN = re.compile(r"-?(?:0|[1-9][0-9]{0,14})(?:\.[0-9]+)?")
"""A number as JSON writes it."""
GROUP_OR_FRACTION = re.compile(r"-?[1-9][0-9]{0,2}\.[0-9]{3}")
IDENTIFIER = re.compile(r"0[0-9][0-9 .,]*|-?[0-9]{16,}|\+[0-9][0-9 ]{6,}|(?:[0-9]{4} ){2,}[0-9]+")
"""Digits that a number would damage: `007`, a long id, or a telephone's or a card's number."""
LIKE_AN_ADDRESS = re.compile(r"[0-9]{1,3}(?:\.[0-9]{3}){3}")
ROUNDED_BY_EXCEL = re.compile(r"1[.,][01]{1,5}E\+11")
"""The shape that Excel gives to twelve digits or more when it saves a CSV file."""


def _digits(mark: str, group: str) -> re.Pattern[str]:
    # The second form is India's: 12,34,567.
    grouped = rf"[1-9]\d{{0,2}}(?:[{group}{_GROUP_MARKS}]\d{{3}})+|[1-9]\d?(?:,\d\d)+,\d{{3}}"
    return re.compile(rf"(?P<whole>\d*|{grouped})(?:[{mark}](?P<fraction>\d+))?")


_DIGITS = {".": _digits(".", ","), ",": _digits(",", ".")}
_ONLY_DIGITS = {
    mark: {**dict.fromkeys(map(ord, f".,{_GROUP_MARKS}")), ord(mark): "."} for mark in _DIGITS
}
_NOT_A_DIGIT = re.compile(r"\D")
_MOST_DIGITS = 15
"""A spreadsheet keeps no more of a number."""
FIRST_TOO_LONG = 10**_MOST_DIGITS


class Number(NamedTuple):
    readings: dict[str, float]
    """Its value under each decimal mark that it could have been written with."""
    unit: str


def read_number(text: str) -> Number | None:
    found = NUMBER.fullmatch(text)
    if not found or ("(" in (found["open"], found["inner"])) != bool(found["close"]):
        return None
    power = found["power"] or ""
    if power[1:].isdigit() and found["digits"].isdigit():
        return None  # 12E3 is more often a code than a number.
    # The dash of `12,-` stands for the cents.
    digits = f"{found['digits']}{found['no_cents']}00" if found["no_cents"] else found["digits"]
    readings = {}
    for mark, pattern in _DIGITS.items():
        parts = pattern.fullmatch(digits)
        is_short = parts and len(_NOT_A_DIGIT.sub("", parts["whole"])) <= _MOST_DIGITS
        if is_short and (value := _reader(found, mark)(text)) is not None:
            readings[mark] = value
    return Number(readings, found["before"] or found["after"] or "") if readings else None


def reader(shape: str, mark: str) -> Callable[[str], float | None]:
    """It reads any number that has the shape of one which `read_number` took with this mark."""
    found = NUMBER.fullmatch(shape)
    return _reader(found, mark) if found else lambda _: None


def as_json(texts: str, mark: str) -> str:
    """Numbers without their groups and currency signs, and with a point for their decimal mark."""
    for each in f".,{_GROUP_MARKS}$€£".replace(mark, ""):
        texts = texts.replace(each, "")
    return texts.replace(mark, ".")


def is_simple(shape: str, mark: str) -> bool:
    """`as_json` is all that it needs."""
    return bool(_PLAIN.fullmatch(as_json(shape, mark)))


def _reader(found: re.Match[str], mark: str) -> Callable[[str], float | None]:
    is_negative = found["sign"] not in (None, "+") or any(found.group("close", "inner", "trailing"))
    sign, shift = "-" * is_negative, -2 * (found["after"] == "%")
    digits, table = slice(*found.span("digits")), _ONLY_DIGITS[mark]
    power = slice(found.start("power") + 1, found.end("power")) if found["power"] else None

    def read(text: str) -> float | None:
        exponent = shift + int(text[power]) if power else shift
        value = float(f"{sign}{text[digits].translate(table)}e{exponent}")
        return value if math.isfinite(value) else None

    return read
