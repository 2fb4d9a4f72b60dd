"""Writing a value in each of OpenAPI's styles of parameter. Pure."""

from collections.abc import Callable, Iterator
from functools import partial
from urllib.parse import quote

from itx.features.openapi.operations import Parameter
from itx.platform.jsontext import Json, dump_json

Escape = Callable[[str], str]

_DELIMITERS = {"spaceDelimited": " ", "pipeDelimited": "|", "tabDelimited": "\t"}
_RESERVED = ":/?@!$'*,"
"""`allowReserved` spares only those that cannot end a value or start another parameter."""


def escaped(text: str) -> str:
    return quote(text, safe="")


def as_text(value: Json) -> str:
    return value if isinstance(value, str) else "" if value is None else dump_json(value)


def in_path(parameter: Parameter, value: Json) -> str:
    value = dump_json(value) if parameter.is_json else value
    if parameter.style == "matrix":
        pairs = _pairs(parameter, value, escaped)
        return "".join(f";{name}={text}" if text else f";{name}" for name, text in pairs)
    if parameter.style == "label":
        return "." + ("." if parameter.explode else ",").join(_items(parameter, value, escaped))
    return _delimiter(parameter, escaped).join(_items(parameter, value, escaped))


def in_header(parameter: Parameter, value: Json) -> str:
    value = dump_json(value) if parameter.is_json else value
    return _delimiter(parameter, str).join(_items(parameter, value, str))


def in_query(parameter: Parameter, value: Json) -> list[str]:
    """Each `name=value`, as a query, a form and a cookie have them."""
    escape = partial(quote, safe=_RESERVED if parameter.allows_reserved else "")
    return [f"{name}={text}" for name, text in named_texts(parameter, value, escape)]


def named_texts(parameter: Parameter, value: Json, escape: Escape) -> list[tuple[str, str]]:
    value = dump_json(value) if parameter.is_json else value
    if parameter.style == "deepObject":
        return [(escape(name), escape(text)) for name, text in _deep(parameter.name, value)]
    return _pairs(parameter, value, escape)


def _pairs(parameter: Parameter, value: Json, escape: Escape) -> list[tuple[str, str]]:
    name = escape(parameter.name)
    if parameter.explode and isinstance(value, dict):
        return [
            (escape(key), escape(as_text(item)))
            for key, each in value.items()
            for item in (each if isinstance(each, list) else [each])
            if item is not None
        ]
    if parameter.explode and isinstance(value, list):
        return [(name, escape(as_text(each))) for each in value]
    return [(name, _delimiter(parameter, escape).join(_items(parameter, value, escape)))]


def _items(parameter: Parameter, value: Json, escape: Escape) -> list[str]:
    if isinstance(value, dict):
        joint = "=" if parameter.explode else _delimiter(parameter, escape)
        return [escape(key) + joint + escape(as_text(each)) for key, each in value.items()]
    return [escape(as_text(each)) for each in (value if isinstance(value, list) else [value])]


def _delimiter(parameter: Parameter, escape: Escape) -> str:
    return escape(_DELIMITERS[parameter.style]) if parameter.style in _DELIMITERS else ","


def _deep(name: str, value: Json) -> Iterator[tuple[str, str]]:
    """OpenAPI defines one level. Further ones are written as Stripe and Rails read them."""
    if isinstance(value, dict | list):
        for key, each in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _deep(f"{name}[{key}]", each)
    elif value is not None:
        yield name, as_text(value)
