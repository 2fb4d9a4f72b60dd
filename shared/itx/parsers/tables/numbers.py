"""Numbers as people write them."""

import math
import re
from typing import NamedTuple

_UNIT = (
    r"[A-Z]{0,2}[$€£¥₹₩₽₺₪]|zł|Kč|kr\.?|Fr\."
    r"|AUD|BRL|CAD|CHF|CNY|CZK|DKK|EUR|GBP|HUF|INR|JPY|MXN|NOK|NZD|PLN|SEK|SGD|USD|ZAR"
)
NUMBER = re.compile(
    rf"(?P<open>\()?(?P<sign>[-+−–])?(?:(?P<before>{_UNIT})\s*(?P<inner>[-−(])?)?"
    r"(?P<digits>[.,]?[0-9](?:[0-9.,'’ \xa0\u202f\u2009]{0,40}[0-9])?)"
    r"(?P<power>[eE][-+]?[0-9]{1,3})?"
    rf"(?P<trailing>-)?(?:\s?(?P<after>%|{_UNIT}))?(?P<close>\))?"
)
PLAIN = re.compile(r"-?(?:0|[1-9][0-9]{0,14})(?:\.[0-9]+)?")
"""A number as a program writes it. It means only one thing, unless it matches GROUP_OR_FRACTION."""
GROUP_OR_FRACTION = re.compile(r"-?[1-9][0-9]{0,2}\.[0-9]{3}")
IDENTIFIER = re.compile(r"0[0-9][0-9 .,]*|-?[0-9]{16,}|\+[0-9][0-9 ]{6,}|(?:[0-9]{4} ){2,}[0-9]+")
"""Digits that a number would damage: `007`, a long id, or a telephone's or a card's number."""


def _digits(mark: str, group: str) -> re.Pattern[str]:
    others = "'’ \xa0\u202f\u2009"
    # The second form is India's: 12,34,567.
    grouped = rf"[1-9]\d{{0,2}}(?:[{group}{others}]\d{{3}})+|[1-9]\d?(?:,\d\d)+,\d{{3}}"
    return re.compile(rf"(?P<whole>\d*|{grouped})(?:[{mark}](?P<fraction>\d+))?")


_DIGITS = {".": _digits(".", ","), ",": _digits(",", ".")}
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
    is_negative = found["sign"] not in (None, "+") or any(found.group("close", "inner", "trailing"))
    unit = found["before"] or found["after"] or ""
    exponent = int(power[1:] or 0) - 2 * (unit == "%")
    readings = {}
    for mark, pattern in _DIGITS.items():
        if parts := pattern.fullmatch(found["digits"]):
            whole = _NOT_A_DIGIT.sub("", parts["whole"])
            value = float(f"{'-' * is_negative}0{whole}.{parts['fraction'] or 0}e{exponent}")
            if len(whole) <= _MOST_DIGITS and math.isfinite(value):
                readings[mark] = value
    return Number(readings, unit) if readings else None
