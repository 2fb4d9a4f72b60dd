"""Dates as people write them, to ISO 8601."""

import calendar
import re
from contextlib import suppress
from datetime import date, datetime, time

_MONTHS = {
    name.lower(): number
    for names in (calendar.month_name, calendar.month_abbr)
    for number, name in enumerate(names)
} | {"sept": 9}

DATE = re.compile(
    r"(?:(?P<iso>\d{4}([-/.])\d\d?\2\d\d?)"
    r"|(?P<dotted>\d\d?\. ?\d\d?\. ?\d{4}|\d\d\.\d\d\.\d\d)"
    r"|(?P<either>\d\d?([-/])\d\d?\5(?:\d{4}|\d\d))"
    r"|(?P<named>\d\d?[- ][a-z]{3,9}\.?[- ](?:\d{4}|\d\d)|[a-z]{3,9}\.? \d\d?,? \d{4}))"
    r"(?:(?:T|,? )(?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d)(?:\.(?P<part>\d{1,6}))?)?"
    r"(?:[ \u202f]?(?P<half>[ap])m)?)?",
    re.IGNORECASE | re.ASCII,
)
_NUMBERS, _WORD = re.compile(r"\d+"), re.compile(r"[a-z]+")
_LAST_YEAR_OF_THIS_CENTURY = 68
"""A year of two digits is read as POSIX reads it."""


def read_date(text: str) -> dict[str, str]:
    """Its value under each order that it could have been written in. Empty if it is no date."""
    if not (found := DATE.fullmatch(text)):
        return {}
    readings = {}
    for order, (year, month, day) in _candidates(found).items():
        with suppress(ValueError):
            readings[order] = _iso(date(_in_full(year), int(month), int(day)), found)
    return readings


def _candidates(found: re.Match[str]) -> dict[str, tuple[str, str | int, str]]:
    if found["iso"]:
        year, month, day = _NUMBERS.findall(found["iso"])
        return dict.fromkeys(("dmy", "mdy"), (year, month, day))
    if found["named"]:
        (word,), (day, year) = (
            _WORD.findall(found["named"].lower()),
            _NUMBERS.findall(found["named"]),
        )
        return dict.fromkeys(("dmy", "mdy"), (year, _MONTHS.get(word, 0), day))
    first, second, year = _NUMBERS.findall(found["dotted"] or found["either"])
    return {"dmy": (year, second, first), "mdy": (year, first, second)}


def is_dotted(text: str) -> bool:
    """Wherever dates are written as 03.04.2026, the day comes first."""
    found = DATE.fullmatch(text)
    return bool(found and found["dotted"])


def _in_full(year: str) -> int:
    if len(year) == 4:
        return int(year)
    return int(year) + (2000 if int(year) <= _LAST_YEAR_OF_THIS_CENTURY else 1900)


def _iso(day: date, found: re.Match[str]) -> str:
    if not found["hour"]:
        return day.isoformat()
    hour = int(found["hour"])
    if found["half"]:
        hour = hour % 12 + 12 * (found["half"].lower() == "p")
    microseconds = int((found["part"] or "").ljust(6, "0"))
    at = time(hour, int(found["minute"]), int(found["second"] or 0), microseconds)
    return datetime.combine(day, at).isoformat()
