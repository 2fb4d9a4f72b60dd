"""Comparing values with patterns, and finding what in a value follows from chance or the clock.

A pattern is JSON in which `{$any: …}`, `{$contains: TEXT}` and `{$matches: REGEX}` stand for many
values. Pure.
"""

import re
from collections.abc import Sequence
from itertools import takewhile

from itx.platform.jsontext import Json
from itx.platform.spelling import suggestion

ANY, CONTAINS, MATCHES = "$any", "$contains", "$matches"
REDACTED = "REDACTED_"
"""This prefix and a number replace a credential. As a pattern, they match any text."""

_REDACTION = re.compile(rf"{REDACTED}\d+")
_WORD = re.compile(r"[0-9A-Za-z]+")
_PIECE = re.compile(r"[0-9A-Za-z]+|[^0-9A-Za-z]")


def operator_of(pattern: Json) -> str | None:
    if isinstance(pattern, dict) and len(pattern) == 1:
        return next((name for name in (ANY, CONTAINS, MATCHES) if name in pattern), None)
    return None


def check_pattern(pattern: Json) -> None:
    """Raise ValueError for an operator that is misspelt or cannot be used."""
    match operator_of(pattern), pattern:
        case "$any", {"$any": kind} if kind is not True and kind != "number":
            raise ValueError(f"{ANY} takes true, or number")
        case "$contains" | "$matches" as name, _ if not isinstance(pattern[name], str):
            raise ValueError(f"{name} takes text, in quotes if it looks like a number")
        case "$matches", _:
            check_expression(pattern[MATCHES])
        case None, dict():
            for name, each in pattern.items():
                if name.lower() in ("$contain", "$match", "$regexp", "$anything"):
                    raise ValueError(
                        f"{name} is no operator.{suggestion(name, (CONTAINS, MATCHES))}"
                    )
                check_pattern(each)
        case None, list():
            for each in pattern:
                check_pattern(each)


def check_expression(text: str) -> str:
    try:
        re.compile(text)
    except re.error as error:
        raise ValueError(f"{text[:100]!r} is not a regular expression: {error}") from None
    return text


def fits(pattern: Json, value: Json, *, whole: bool = False) -> bool:
    """Unless `whole`, an object may have fields that its pattern leaves out."""
    if name := operator_of(pattern):
        return pattern == value or _fits_operator(name, pattern[name], value)
    if isinstance(pattern, dict):
        if not isinstance(value, dict) or (whole and len(pattern) != len(value)):
            return False
        return all(k in value and fits(it, value[k], whole=whole) for k, it in pattern.items())
    if isinstance(pattern, list):
        if not isinstance(value, list) or len(pattern) != len(value):
            return False
        return all(fits(*pair, whole=whole) for pair in zip(pattern, value, strict=True))
    if isinstance(pattern, str) and isinstance(value, str) and REDACTED in pattern:
        expression = ".+".join(map(re.escape, _REDACTION.split(pattern)))
        return re.fullmatch(expression, value, re.DOTALL) is not None
    return bool(pattern == value) and isinstance(pattern, bool) == isinstance(value, bool)


def _fits_operator(name: str, operand: Json, value: Json) -> bool:
    if name == ANY:
        return operand is True or _is_number(value)
    if not (isinstance(value, str) and isinstance(operand, str)):
        return False
    if name == CONTAINS:
        return operand.casefold() in value.casefold()
    return re.search(operand, value) is not None


def _is_number(value: Json) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


def common_pattern(samples: Sequence[Json]) -> Json:
    """The narrowest pattern for values that one script gave under different seeds and clocks."""
    first = samples[0]
    if all(each == first for each in samples):
        return first
    if all(isinstance(each, dict) and each.keys() == first.keys() for each in samples):
        return {name: common_pattern([each[name] for each in samples]) for name in first}
    if all(isinstance(each, list) and len(each) == len(first) for each in samples):
        return [common_pattern(column) for column in zip(*samples, strict=True)]
    if all(isinstance(each, str) for each in samples):
        return {MATCHES: rf"^{_common_expression(samples)}\Z"}
    if all(map(_is_number, samples)):
        return {ANY: "number"}
    return first  # Its shape has changed, which is more than an id or a time.


def _common_expression(texts: Sequence[str]) -> str:
    pieces = [_PIECE.findall(text) for text in texts]
    if len({_WORD.sub("w", text) for text in texts}) == 1:
        return "".join(map(_common_piece, zip(*pieces, strict=True)))
    start = _common_start(pieces)
    end = _common_start([each[len(start) :][::-1] for each in pieces])[::-1]
    return rf"{re.escape(''.join(start))}[\s\S]*{re.escape(''.join(end))}"


def _common_start(pieces: Sequence[list[str]]) -> list[str]:
    shared = takewhile(lambda column: len(set(column)) == 1, zip(*pieces, strict=False))
    return [column[0] for column in shared]


def _common_piece(words: Sequence[str]) -> str:
    if len(set(words)) == 1:
        return re.escape(words[0])
    return r"\d+" if all(each.isdecimal() for each in words) else "[0-9A-Za-z]+"


def reconciled(expected: Json, value: Json) -> Json:
    """`value`, with each part that fits `expected` written as that has it, so a diff omits it."""
    if fits(expected, value, whole=True):
        return expected
    if isinstance(expected, dict) and isinstance(value, dict):
        return {
            name: reconciled(expected[name], each) if name in expected else each
            for name, each in value.items()
        }
    if isinstance(expected, list) and isinstance(value, list):
        shared = [reconciled(*each) for each in zip(expected, value, strict=False)]
        return shared + value[len(shared) :]
    return value


def pinned(recorded: Json, played: Json, varying: Json) -> Json:
    """`recorded`, with each part that follows from chance or the clock as it is in `played`.

    `varying` is the `common_pattern` of `played`. Any other difference stays one.
    """
    if operator_of(varying):
        return played if fits(varying, recorded) else recorded
    if isinstance(recorded, dict) and isinstance(played, dict):
        return {
            name: pinned(each, played[name], varying[name]) if name in played else each
            for name, each in recorded.items()
        }
    if isinstance(recorded, list) and isinstance(played, list):
        shared = [pinned(*each) for each in zip(recorded, played, varying, strict=False)]
        return shared + recorded[len(shared) :]
    return recorded


def loosened(value: Json, pattern: Json) -> Json:
    """`value`, with the operators that a pattern of its shape has."""
    if operator_of(pattern):
        return pattern
    if isinstance(value, dict):
        return {name: loosened(each, pattern[name]) for name, each in value.items()}
    if isinstance(value, list):
        return [loosened(*pair) for pair in zip(value, pattern, strict=True)]
    return value


def words_of(text: str) -> frozenset[str]:
    return frozenset(_WORD.findall(text))
