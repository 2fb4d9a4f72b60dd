"""What the guard needs to know of the conversation in which a script runs."""

import re
from dataclasses import dataclass

_URL = re.compile(r"https?://[^\s<>\"`|]+", re.IGNORECASE)
_MAX_URL_CHARS = 2_000
MAX_TYPED_URLS = 100
"""A thread remembers this many, the latest."""


@dataclass(frozen=True)
class ThreadFacts:
    outsiders_can_read: bool = False
    """It lives in a shared channel, or a guest has spoken in it."""
    typed_urls: frozenset[str] = frozenset()
    """The URLs that the project's own people wrote in it, as they wrote them."""
    channel: str | None = None
    """The place that it shares with other threads, such as `slack:C0123`."""
    preset: str | None = None
    """The most specific of its presets."""


def urls_in(text: str) -> list[str]:
    """The URLs in a person's text, without the punctuation of the sentence around them."""
    found = (_trimmed(url) for url in _URL.findall(text) if len(url) <= _MAX_URL_CHARS)
    return list(dict.fromkeys(found))[:MAX_TYPED_URLS]


def _trimmed(url: str) -> str:
    url = url.partition("](")[0]  # A Markdown link may have a URL as its label.
    while url[-1] in ".,;:!?'*" or any(
        url[-1] == closing and url.count(closing) > url.count(opening)
        for opening, closing in ("()", "[]", "{}")
    ):
        url = url[:-1]
    return url
