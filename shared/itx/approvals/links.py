"""The URLs that a page offers, and the hosts that a script's text names. Pure."""

import base64
import html
import re
import unicodedata
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from urllib.parse import parse_qsl, unquote, unquote_plus

from itx.access.urls import Url, parse_url
from itx.contexts.reach import host_of
from itx.contexts.threads import urls_in
from itx.platform.errors import ItxError

MAX_LINKS_A_PAGE = 3_000

_ABSOLUTE = re.compile(r"""https?://[^\s<>"`\\]{1,2000}""", re.IGNORECASE)
_RELATIVE = re.compile(
    r"""\b(?:href|src)\s{0,9}=\s{0,9}(?:"([^"]{1,2000})"|'([^']{1,2000})'|([^\s"'<>]{1,2000}))"""
    r"|\]\(([^\s()]{1,2000})\)",
    re.IGNORECASE,
)
_BASE = re.compile(r"""<base\s[^<>]{0,200}?href\s?=\s?["']([^"']{1,2000})""", re.IGNORECASE)
_IN_LINK_HEADER = re.compile(r"<([^<>]{1,2000})>")
_ENTITY = re.compile(r"&#?\w{1,10};")
_ESCAPE = re.compile(r"\\u([0-9a-fA-F]{4})|\\(/)")
_AUTHORITY = r"(?:[\w.-]{1,253}|\[[0-9a-f:]{2,45}\])(?::\d{1,5})?"
_ORIGIN = re.compile(rf"https?://{_AUTHORITY}", re.IGNORECASE)
_QUOTED_HOST = re.compile(r"""["'`]((?:[\w-]{1,63}\.){1,9}[\w-]{1,63}(?::\d{1,5})?)["'`/]""")
_BUILDS_AN_ORIGIN = re.compile(r"""https?://(\$\{|["'`]\s*\+)""")


def links_in(page: Url, headers: list[tuple[str, str]], body: str) -> list[Url]:
    """What HTML, Markdown, JSON or plain text links to, and the `Location` and `Link` headers."""
    base = page
    if declared := _BASE.search(body):
        base = _parsed(declared[1], page) or page
    in_headers = [value for name, value in headers if name == "location"]
    for name, value in headers:
        in_headers += _IN_LINK_HEADER.findall(value) if name == "link" else []
    written = dict.fromkeys(islice(_written_links(body), 10 * MAX_LINKS_A_PAGE))
    found = [_parsed(each, page) for each in in_headers]
    found += (_parsed(each, base) for each in islice(written, MAX_LINKS_A_PAGE))
    return list(dict.fromkeys(filter(None, found)))


def spellings(url: Url) -> set[str]:
    """The URL as it is sent, with the characters that only the guest's parser escapes.

    Other escapes must match exactly, since a choice among spellings could carry data.
    """
    path, mark, query = str(url).partition("?")
    escaped = path.translate({ord(c): f"%{ord(c):02X}" for c in "^`{}"})
    return {str(url), escaped + mark + query.replace("'", "%27")}


def occurs_in(host: str, request: str) -> bool:
    """Whether a request holds a host's name, in any of the encodings that servers commonly undo."""
    if any(each in unquote(request) for each in _in_base64(host)):
        return True
    names = {_letters(host), _letters(_in_unicode(host))}
    for _ in range(4):
        letters = _letters(request)
        if any(name in letters for name in names):
            return True
        request = html.unescape(_unescaped(unquote(request)))
    return False


def repeats_query(target: str, url: Url) -> bool:
    """Whether a redirect passes on a value from the query of the request that led to it."""
    values = (value or name for name, value in parse_qsl(target.partition("?")[2], True))
    return any(len(each) > 3 and each in unquote_plus(url.target) for each in values)


def hosts_named(text: str) -> frozenset[str]:
    """The hosts of the URLs in some code.

    A bare name counts only where the code builds URLs from names, since `notes.md` is one too.
    """
    origins = _ORIGIN.findall(text)
    if _BUILDS_AN_ORIGIN.search(text):
        origins += [f"https://{name}" for name in _QUOTED_HOST.findall(text)]
    return frozenset(filter(None, map(host_of, set(origins))))


def _letters(text: str) -> str:
    """Parsers of URLs drop tabs and the like from a host, and fold wide letters and dots."""
    return re.sub(r"[\W_]", "", unicodedata.normalize("NFKC", text).casefold())


def _in_unicode(host: str) -> str:
    with suppress(UnicodeError):
        return ".".join(
            each[4:].encode().decode("punycode") if each.startswith("xn--") else each
            for each in host.split(".")
        )
    return host


def _written_links(body: str) -> Iterator[str]:
    for found in _RELATIVE.finditer(body):
        yield _without_entities(next(filter(None, found.groups())))
    for found in _ABSOLUTE.finditer(_unescaped(body)):
        text = _without_entities(found[0])
        yield text
        yield from urls_in(text)


def _without_entities(text: str) -> str:
    """`html.unescape` alone would also read the `&copy` of `?a=1&copy=2`."""
    return _ENTITY.sub(lambda found: html.unescape(found[0]), text)


def _unescaped(text: str) -> str:
    return _ESCAPE.sub(lambda found: found[2] or chr(int(found[1], 16)), text)


def _in_base64(text: str) -> Iterator[str]:
    """The part of its encoding that does not depend on its neighbours, at each alignment."""
    for offset in range(3):
        whole = text.encode()[offset:]
        if len(whole) >= 3:
            yield base64.b64encode(whole[: len(whole) // 3 * 3]).decode()


def _parsed(text: str, base: Url) -> Url | None:
    with suppress(ItxError):
        return parse_url(text.strip(), base)
    return None
