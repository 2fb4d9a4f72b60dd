"""Dates as people write them, to ISO 8601."""

import calendar
import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from datetime import date, time
from functools import lru_cache

_MONTHS = {
    name.lower(): number
    for names in (calendar.month_name, calendar.month_abbr)
    for number, name in enumerate(names)
} | {"sept": 9}

CLOCK = re.compile(
    r"(?:T|,? )(?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d)(?:\.(?P<part>\d{1,6}))?)?"
    r"(?:[ \u202f]?(?P<half>[ap])m)?",
    re.IGNORECASE | re.ASCII,
)
DATE = re.compile(
    r"(?P<day>(?P<iso>\d{4}([-/.])\d\d?\3\d\d?)"
    r"|(?P<dotted>\d\d?\. ?\d\d?\. ?\d{4}|\d\d\.\d\d\.\d\d)"
    r"|(?P<either>\d\d?([-/])\d\d?\6(?:\d{4}|\d\d))"
    r"|(?P<named>\d\d?[- ][a-z]{3,9}\.?[- ](?:\d{4}|\d\d)|[a-z]{3,9}\.? \d\d?,? \d{4}))"
    rf"(?:{CLOCK.pattern})?",
    re.IGNORECASE | re.ASCII,
)
_NUMBERS, _WORD = re.compile(r"\d+"), re.compile(r"[a-z]+")
_ORDERS = ("dmy", "mdy", "ymd")
_SHORT_ISO = re.compile(r"\d\d-\d\d-\d\d")
_SECONDS_A_DAY = 86_400
_LAST_YEAR_OF_THIS_CENTURY = 68
"""A year of two digits is read as POSIX reads it."""


def is_date(text: str) -> bool:
    return bool(read_day(text))


def read_day(text: str, given: str | None = None) -> dict[str, str]:
    """Its day under each order that it could have been written in. Empty if it is no date."""
    if not (found := DATE.fullmatch(text)):
        return {}
    readings = {}
    for order, (year, month, day) in _candidates(found, given).items():
        with suppress(ValueError):
            readings[order] = date(_in_full(year), int(month), int(day)).isoformat()
    return readings


def _candidates(found: re.Match[str], given: str | None) -> dict[str, tuple[str, str | int, str]]:
    if found["iso"]:
        year, month, day = _NUMBERS.findall(found["iso"])
        return dict.fromkeys(_ORDERS, (year, month, day))
    if found["named"]:
        (word,), (day, year) = (
            _WORD.findall(found["named"].lower()),
            _NUMBERS.findall(found["named"]),
        )
        return dict.fromkeys(_ORDERS, (year, _MONTHS.get(word, 0), day))
    first, second, year = _NUMBERS.findall(found["dotted"] or found["either"])
    # Few write `26/03/24` with the year first, so that is tried only when a script says so.
    may_lead = _SHORT_ISO.fullmatch(found["day"]) or (given == "ymd" and len(year) == 2)
    year_first = {"ymd": (first, second, year)} if may_lead else {}
    return {"dmy": (year, second, first), "mdy": (year, first, second), **year_first}


def has_short_year(day: str) -> bool:
    return max(map(len, _NUMBERS.findall(day))) < 4


def is_dotted(text: str) -> bool:
    """Wherever dates are written as 03.04.2026, the day comes first."""
    found = DATE.fullmatch(text)
    return bool(found and found["dotted"])


def has_no_usual_order(text: str) -> bool:
    """Countries differ on whether 03/04/2026 begins with its day."""
    found = DATE.fullmatch(text)
    return bool(found and found["either"])


def _in_full(year: str) -> int:
    if len(year) == 4:
        return int(year)
    return int(year) + (2000 if int(year) <= _LAST_YEAR_OF_THIS_CENTURY else 1900)


def reader(shape: str, days: Mapping[str, str]) -> Callable[[str], str | None]:
    """It reads any date of this shape, given the value of each day."""
    if not (clock := CLOCK.search(shape)):
        return days.get
    cut = clock.start()

    def read(text: str) -> str | None:
        day, at = days.get(text[:cut]), _time_of(text[cut:])
        return day and at and f"{day}T{at}"

    return read


@lru_cache(_SECONDS_A_DAY)
def _time_of(text: str) -> str | None:
    if not (found := CLOCK.fullmatch(text)):
        return None
    hour, minute, second, part, half = found.groups("")
    hours = int(hour)
    if half and hours <= 12:
        hours = hours % 12 + 12 * (half.lower() == "p")
    elif half.lower() == "a":
        return None
    try:
        return time(hours, int(minute), int(second or 0), int(part.ljust(6, "0"))).isoformat()
    except ValueError:
        return None
