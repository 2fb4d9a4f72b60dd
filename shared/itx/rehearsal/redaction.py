"""Taking credentials out of a recording, and naming the personal data that stays in it. Pure.

A journal never holds a stored secret. It can hold one that a service returned, or a person typed.
"""

import re
from collections.abc import Iterator
from urllib.parse import quote

from itx.access.credentials import carries_a_credential, is_credential
from itx.platform.jsontext import Json, dump_json
from itx.rehearsal.patterns import REDACTED
from itx.rehearsal.random_words import identifiers, random_words

_FURTHER_NAMES = re.compile(r"authorization|(set_)?cookie|secret_?(string|binary)", re.IGNORECASE)
_ABOUT_ONE = re.compile(r"_(type|at|in|expiry)$", re.IGNORECASE)
_SIGNING_PARAMETERS = re.compile(r"key|sig|auth|.*signature", re.IGNORECASE)
_SCHEME = re.compile(r"((?:bearer|basic|token) +)?(.+)", re.IGNORECASE | re.DOTALL)
_NAME = r"(?<![\w-])(?P<name>[\w-]{2,60})"
_NAMED = [
    re.compile(rf"""{_NAME}\\?["']? ?[:=] ?\\?["'`](?P<value>[^"'`\\\n]+)"""),
    re.compile(rf"""{_NAME}(?:=|: )(?P<value>[^\s&"'`;,()<>{{}}\[\]\\]{{6,}})(?![^\s&"';,\\])"""),
    re.compile(r"(?P<name>password|passphrase) is (?P<value>\S*[\d_!@#$%]\S*?)\.?(?!\S)", re.I),
]
_PARAMETER = re.compile(r"""[?&](?P<name>[\w-]{2,60})=(?P<value>[^\s&"'`#\\]{16,})""")
_FORMS = re.compile(
    r"-----BEGIN [A-Z ]*PRIVATE KEY[^-]*-----[\s\S]*?(?:-----END [A-Z ]*-----|\Z)"
    r"|(?<![\w-])eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]*"
    r"|\b(?:AKIA|ASIA)[A-Z0-9]{16}\b|\bAIza[\w-]{35}|(?<![\w-])sk-[A-Za-z0-9]{20,}"
    r"|(?<=[Bb]earer )(?=[\w.~+/-]*\d)[\w.~+/-]{12,}=*"
    r"|(?<=://)[^/\s:@\"']*:[^/\s@\"']+(?=@)"
    r"|(?<=hooks\.slack\.com/services/)[\w/]+"
)
_LONG_WORD = re.compile(r"[\w-]{20,}")
_LEAST_CHARS_TO_TRACE = 8


class Redactor:
    """A credential gets the same stand-in wherever it occurs, so a script can still pass it on."""

    def __init__(self) -> None:
        self._stand_ins: dict[str, str] = {}
        self._identifiers: set[str] = set()
        """These look random, but stay, so that a test still compares them."""

    @property
    def count(self) -> int:
        return len(self._stand_ins)

    def cleaned(self, value: Json) -> Json:
        self._identifiers |= identifiers(dump_json(value))
        found = self._by_place(value, in_headers=False)
        long = [each for each in self._stand_ins if len(each) >= _LEAST_CHARS_TO_TRACE]
        spellings = {form: it for it in long for form in (quote(it, safe=""), it)}
        if not spellings:
            return found
        known = re.compile("|".join(map(re.escape, sorted(spellings, key=len, reverse=True))))

        def traced(each: Json) -> Json:
            if isinstance(each, dict):
                return {traced(name): traced(it) for name, it in each.items()}
            if isinstance(each, list):
                return [traced(it) for it in each]
            if isinstance(each, str):
                return known.sub(lambda match: self._stand_ins[spellings[match[0]]], each)
            return each

        return traced(found)

    def _by_place(self, value: Json, in_headers: bool) -> Json:
        match value:
            case [str(name), str(text)] if in_headers:
                return [name, self._field(name, text, in_headers)]
            case list():
                return [self._by_place(each, in_headers) for each in value]
            case {"Type": "SecureString", "Value": str(text)}:
                return value | {"Value": self._stand_in(text)}
            case dict():
                return {name: self._field(name, it, in_headers) for name, it in value.items()}
            case str():
                return self._text(value)
        return value

    def _field(self, name: str, value: Json, in_headers: bool) -> Json:
        is_named = _is_named(name) or (in_headers and carries_a_credential(name))
        if is_named and isinstance(value, str) and value and "getSecret(" not in value:
            return self._after_scheme(value)
        return self._by_place(value, in_headers=name.lower() == "headers")

    def _text(self, text: str) -> str:
        text = _FORMS.sub(lambda match: self._stand_in(match[0]), text)
        text = _LONG_WORD.sub(
            lambda match: self._stand_in(match[0]) if is_credential("", match[0]) else match[0],
            text,
        )
        for expression in (*_NAMED, _PARAMETER):
            text = expression.sub(self._named_value, text)
        for word in random_words(text):
            if word not in self._identifiers:
                self._stand_in(word)  # `cleaned` then replaces it wherever it occurs.
        return text

    def _named_value(self, match: re.Match[str]) -> str:
        name, value = match["name"], match["value"]
        is_signing = match.re is _PARAMETER and _SIGNING_PARAMETERS.fullmatch(name)
        # In `token: body.token` the value is code, which only its lack of a digit tells apart.
        is_code = (
            match.re is _NAMED[1] and match[0][len(name)] == ":" and not re.search(r"\d", value)
        )
        is_filled_in = any(each in value for each in ("getSecret", "${", REDACTED))
        if is_code or is_filled_in or value.endswith(" ") or not (is_signing or _is_named(name)):
            return match[0]
        start, end = (at - match.start() for at in match.span("value"))
        return match[0][:start] + self._after_scheme(value) + match[0][end:]

    def _after_scheme(self, text: str) -> str:
        return _SCHEME.sub(lambda match: (match[1] or "") + self._stand_in(match[2]), text)

    def _stand_in(self, credential: str) -> str:
        if credential.startswith(REDACTED) or "getSecret" in credential or "${" in credential:
            return credential
        return self._stand_ins.setdefault(credential, f"{REDACTED}{self.count + 1}")


def _is_named(name: str) -> bool:
    name = name.replace("-", "_")
    is_about_one = _ABOUT_ONE.search(name)
    return bool(_FURTHER_NAMES.fullmatch(name)) or (is_credential(name, "") and not is_about_one)


_PERSONAL = {
    "e-mail addresses": re.compile(r"(?<![\w.+-])[\w.+-]{1,64}@[\w-]+(?:\.[\w-]+)*\.[A-Za-z]{2,}"),
    "phone numbers": re.compile(r"(?<!\w)\+\d[\d ().-]{7,18}\d|\(\d{3}\) ?\d{3}-\d{4}"),
    "IP addresses": re.compile(r"(?<![\d.])(?!127\.)(?:\d{1,3}\.){3}\d{1,3}(?![\d.])"),
    "chat users' ids": re.compile(r"\b[UW]0[A-Z0-9]{7,11}\b"),
}


def personal_data_in(text: str) -> Iterator[str]:
    """The kinds that have a form. Names and what people wrote have none."""
    for kind, expression in _PERSONAL.items():
        if count := len(set(expression.findall(text))):
            yield f"{kind} ({count})"
