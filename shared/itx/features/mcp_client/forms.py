"""A server's request for input as a series of questions, and the answers as its response. Pure."""

import math
import re
from collections.abc import Generator
from contextlib import suppress
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from pydantic import AnyUrl, AwareDatetime, ValidationError

from itx.capabilities.asking import MAX_OPTION_CHARS, MAX_OPTIONS, MAX_QUESTION_CHARS
from itx.executions.questions import spelling
from itx.platform.errors import ItxError
from itx.platform.jsontext import Json, dump_json
from itx.platform.records import Record, adapter_of
from itx.platform.texts import clip

CANCEL: dict[str, Json] = {"action": "cancel"}
_DECLINED: dict[str, Json] = {"action": "decline"}
_DECLINE, _SKIP, _AGAIN = "Decline", "Skip", "Start again"
_MAX_FIELDS = 25
_MAX_URL_CHARS = 1_500
_TRIES = 3
_FORMATS = {
    "email": "an email address",
    "uri": "a URL",
    "date": "a date, such as 2030-01-31",
    "date-time": "a time with its zone, such as 2030-01-31T09:00:00Z",
}


@dataclass(frozen=True)
class Prompt:
    text: str
    options: list[str] = field(default_factory=list)


Interview = Generator[Prompt, str, dict[str, Json]]
"""It yields each question, is sent its answer, and returns the response for the server."""


class _Choice(Record):
    const: Json
    title: str | None = None

    @property
    def label(self) -> str:
        written = self.const if isinstance(self.const, str) else dump_json(self.const)
        return " ".join((self.title or written).split())


class _Choices(Record):
    enum: list[Json] = []
    enum_names: list[str] = []
    one_of: list[_Choice] = []
    any_of: list[_Choice] = []

    @property
    def listed(self) -> list[_Choice]:
        titles = dict(enumerate(self.enum_names))
        plain = [_Choice(const=each, title=titles.get(n)) for n, each in enumerate(self.enum)]
        return self.one_of or self.any_of or plain


class _Field(_Choices):
    type: str = "string"
    title: str | None = None
    description: str | None = None
    default: Json = None
    format: str | None = None
    minimum: float = -math.inf
    maximum: float = math.inf
    min_length: int = 0
    max_length: float = math.inf
    min_items: int = 0
    max_items: float = math.inf
    items: _Choices = _Choices()

    @property
    def choices(self) -> list[_Choice]:
        if self.type == "boolean":
            return [_Choice(const=True, title="Yes"), _Choice(const=False, title="No")]
        return self.items.listed if self.type == "array" else self.listed

    @property
    def wanted(self) -> str:
        if self.type == "array":
            count = _range(self.min_items or -math.inf, self.max_items, " of them")
            return f"the numbers of your choices, with commas between{count}"
        if self.choices:
            return "the number of your choice"
        if self.type in ("number", "integer"):
            kind = "a whole number" if self.type == "integer" else "a number"
            return kind + _range(self.minimum, self.maximum, "")
        length = _range(self.min_length or -math.inf, self.max_length, " characters")
        return _FORMATS.get(self.format or "", "text") + length

    def value_of(self, answer: str, *, numbered: bool) -> Json:
        """ValueError if the answer does not fit."""
        if self.type == "array":
            chosen = [self._chosen(each, numbered) for each in answer.split(",")]
            values = [each for n, each in enumerate(chosen) if each not in chosen[:n]]
            return _if(self.min_items <= len(values) <= self.max_items, values)
        if self.choices:
            return self._chosen(answer, numbered)
        if self.type in ("number", "integer"):
            is_whole = self.type == "integer" or re.fullmatch(r"[+-]?\d+", answer)
            number = int(answer) if is_whole else float(answer)
            return _if(abs(number) < math.inf and self.minimum <= number <= self.maximum, number)
        fits = self.min_length <= len(answer) <= self.max_length
        return _if(fits and _has_format(answer, self.format), answer)

    def _chosen(self, answer: str, numbered: bool) -> Json:
        by_name = {spelling(each.label): each for each in self.choices}
        by_name |= {str(n): each for n, each in enumerate(self.choices, 1) if numbered}
        _if(spelling(answer) in by_name, None)
        return by_name[spelling(answer)].const


class _Form(Record):
    properties: dict[str, _Field] = {}
    required: list[str] = []


class _Elicitation(Record):
    message: str = ""
    url: str | None = None
    requested_schema: _Form = _Form()


def interview(server: str, params: dict[str, Json]) -> Interview:
    try:
        request = _Elicitation.parse(params)
    except ItxError as error:
        raise _unfit(server, error.message.rstrip(".")) from None
    heading = f"The MCP server {server} asks: {clip(request.message, 1_000)}"
    form = request.requested_schema
    if len(form.properties) > _MAX_FIELDS:
        raise _unfit(server, f"its form has more than {_MAX_FIELDS} fields")
    if request.url is not None:
        place = f"It wants you to open this page at {_host(server, request.url)}:\n{request.url}"
        answer = yield Prompt(f"{heading}\n\n{place}", ["Done", _DECLINE])
        return _DECLINED if answer == _DECLINE else {"action": "accept"}
    if not form.properties:
        answer = yield Prompt(heading, ["Accept", _DECLINE])
        return _DECLINED if answer == _DECLINE else {"action": "accept", "content": {}}
    for _ in range(_TRIES):
        content: dict[str, Json] = {}
        for name, wanted in form.properties.items():
            response = yield from _ask(heading, name, wanted, name in form.required)
            if response["action"] != "accept":
                return response
            content |= response["content"]
        if len(form.properties) > 1:
            answer = yield Prompt(_review(server, form, content), ["Send", _AGAIN, _DECLINE])
            if answer == _AGAIN:
                continue
            if answer == _DECLINE:
                return _DECLINED
        return {"action": "accept", "content": content}
    return CANCEL


def _ask(heading: str, name: str, wanted: _Field, is_required: bool) -> Interview:
    """Ask for one field, and again if the answer does not fit."""
    may_skip = not is_required or wanted.default is not None
    labels = [each.label for each in wanted.choices]
    buttons = [*labels, *[_SKIP] * may_skip, _DECLINE]
    has_buttons = bool(labels) and wanted.type != "array" and _can_be_buttons(buttons)
    lines = [clip(": ".join(filter(None, [wanted.title or name, wanted.description])), 400)]
    if wanted.default is not None:
        lines.append(f"If you skip it, it is {clip(dump_json(wanted.default), 100)}.")
    if not has_buttons:
        ways_out = '"skip" or "decline"' if may_skip else '"decline"'
        lines.append(f"Answer with {wanted.wanted}. Or say {ways_out}.")
        lines += [f"{n}. {clip(label, 100)}" for n, label in enumerate(labels, 1)]
    text = "\n".join([heading, "", *lines])
    for complaint in ["", *["That answer does not fit. "] * (_TRIES - 1)]:
        shown = clip(complaint + text, MAX_QUESTION_CHARS - 100)
        answer = (yield Prompt(shown, buttons if has_buttons else [])).strip()
        if spelling(answer) == spelling(_DECLINE):
            return _DECLINED
        if may_skip and spelling(answer) == spelling(_SKIP):
            default = {} if wanted.default is None else {name: wanted.default}
            return {"action": "accept", "content": default}
        with suppress(ValueError):
            value = wanted.value_of(answer, numbered=not has_buttons)
            return {"action": "accept", "content": {name: value}}
    return CANCEL


def _review(server: str, form: _Form, content: dict[str, Json]) -> str:
    room = (MAX_QUESTION_CHARS - 500) // len(form.properties)
    lines = [
        clip(f"{form.properties[name].title or name}: {dump_json(value)}", room)
        for name, value in content.items()
    ]
    text = "\n".join([f"Send this to the MCP server {server}?", "", *lines])
    return clip(text, MAX_QUESTION_CHARS - 100)


def _can_be_buttons(labels: list[str]) -> bool:
    are_distinct = len(set(map(spelling, labels))) == len(labels) <= MAX_OPTIONS
    return are_distinct and all(0 < len(each) <= MAX_OPTION_CHARS for each in labels)


def _host(server: str, url: str) -> str:
    """The host as a browser would find it, so that a look-alike shows as Punycode."""
    with suppress(ValueError):
        is_plain = len(url) <= _MAX_URL_CHARS and url.isprintable() and " " not in url
        if is_plain and urlsplit(url).scheme in ("https", "http") and (host := AnyUrl(url).host):
            return host
    raise _unfit(server, f"its URL is not that of a web page, in {_MAX_URL_CHARS:,} characters")


def _has_format(text: str, format: str | None) -> bool:
    if format == "email":
        return re.fullmatch(r"[^@\s]+@[^@\s]+", text) is not None
    if format in ("date", "date-time") and not re.match(r"\d{4}-\d\d-\d\d(T|$)", text):
        return False
    try:
        if format == "uri":
            AnyUrl(text)
        elif format in ("date", "date-time"):
            adapter_of(AwareDatetime).validate_python(text + "T00:00Z" * (format == "date"))
    except ValidationError:
        return False
    return True


def _range(low: float, high: float, unit: str) -> str:
    bounds = [f"at least {low:.15g}"] * (low > -math.inf)
    bounds += [f"at most {high:.15g}"] * (high < math.inf)
    return f" ({' and '.join(bounds)}{unit})" if bounds else ""


def _if(fits: bool, value: Json) -> Json:
    if not fits:
        raise ValueError("The answer does not fit its field.")
    return value


def _unfit(server: str, why: str) -> ItxError:
    return ItxError("UPSTREAM", f"The MCP server {server} asked for input, but {why}.")
