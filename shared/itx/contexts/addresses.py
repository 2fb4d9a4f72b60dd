"""The addresses among a call's arguments, which the service that gets them may fetch."""

import re
from collections.abc import Iterator

from itx.platform.jsontext import Json

_ADDRESS_WORDS = {
    *("url", "uri", "href", "link", "site", "website", "webpage", "page", "domain", "host"),
    *("hostname", "endpoint", "target", "source", "src", "feed"),
}
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_URL = re.compile(r"https?:\S+", re.IGNORECASE)
_HOST = r"(?://)?(?:[\w-]{1,63}\.){1,20}[\w-]{1,63}(?::\d+)?"
_HOST_AND_PATH = re.compile(rf"{_HOST}[/?]\S*")
_HOST_ALONE = re.compile(_HOST)


def addresses_in(value: Json, is_named_so: bool = False) -> Iterator[str]:
    """A bare name such as `notes.md` counts only under a key that asks for an address."""
    match value:
        case dict():
            for key, each in value.items():
                words = {word.lower().removesuffix("s") for word in _WORD.findall(key)}
                is_address = bool(words & _ADDRESS_WORDS) or "address" in key.lower()
                yield from addresses_in(each, is_named_so or is_address)
        case list():
            for each in value:
                yield from addresses_in(each, is_named_so)
        case str():
            text = re.sub(r"[\t\r\n]", "", value).strip()
            if _HOST_AND_PATH.fullmatch(text) or (is_named_so and _HOST_ALONE.fullmatch(text)):
                yield f"https://{text.removeprefix('//')}"
            elif is_named_so and _URL.match(text):
                yield value  # A server would take all of it for the URL, spaces included.
            else:
                yield from _URL.findall(value)
