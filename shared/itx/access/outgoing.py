"""A request as it goes out: checked, with its secrets in place, and changed by each redirect."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from urllib.parse import unquote_plus

from itx.access.masking import MIN_DISTINCTIVE_CHARS, Masker
from itx.access.own_requests import CAUSE_HEADER
from itx.access.placeholders import basic_pair, substitute
from itx.access.secrets import RevealedSecret
from itx.access.urls import Url
from itx.platform.errors import ItxError
from itx.platform.settings import KB, readable_size

MAX_HEADER_BYTES = 64 * KB

_TOKEN = re.compile(r"[A-Za-z0-9!#$%&'*+.^_`|~-]+")
_CONTROL = re.compile("[\x00-\x08\x0a-\x1f\x7f]")
_REFUSED_METHODS = {"CONNECT", "TRACE", "TRACK"}
# These are dropped silently, as the Web's fetch drops them. With Accept-Encoding a script could
# ask for an echo in a compression that masking cannot see through.
_TRANSPORT_HEADERS = {
    "accept-encoding",
    "connection",
    "content-length",
    "expect",
    "host",
    "keep-alive",
    "proxy-authorization",
    "proxy-connection",
    "te",
    "trailer",
    "transfer-encoding",
    "upgrade",
    CAUSE_HEADER,
}
_SAME_ORIGIN_HEADERS = {"authorization", "cookie"}
_BODY_HEADERS = {"content-encoding", "content-language", "content-location", "content-type"}
_DEFAULT_HEADERS = {"Accept": b"*/*", "Accept-Encoding": b"gzip, deflate", "User-Agent": b"itx"}


@dataclass(frozen=True, slots=True)
class Header:
    name: str
    value: bytes = field(repr=False)
    secrets: tuple[RevealedSecret, ...] = ()
    is_credential: bool = False

    def may_follow(self, source: Url, target: Url) -> bool:
        if source.origin == target.origin:
            return True
        if self.is_credential or self.name.lower() in _SAME_ORIGIN_HEADERS:
            return False
        return all(_may_follow(secret, source, target) for secret in self.secrets)

    def confidential(self) -> Iterator[tuple[str, str]]:
        """The labels and values to mask in whatever comes back."""
        yield from ((secret.key, secret.value) for secret in self.secrets)
        pair = basic_pair(self.value)
        if self.is_credential:
            yield "credential", self.value.decode(errors="replace")
            yield "credential", (pair or b"").decode(errors="replace")
        elif self.secrets and pair:
            yield self.secrets[0].key, self.value.split()[1].decode()


@dataclass(frozen=True, slots=True)
class FilledField:
    """A secret that was put into the query or the body."""

    secret: RevealedSecret
    is_in_body: bool
    text: str = field(repr=False)
    """The field's name and value, from which masking learns what stood beside the secret."""

    def is_repeated_in(self, url: Url) -> bool:
        """A redirect often keeps the query, and that gives away even a short secret."""
        return self.text in unquote_plus(url.target)


@dataclass(frozen=True, slots=True)
class Outgoing:
    method: str
    url: Url
    headers: tuple[Header, ...]
    body: bytes | None = field(repr=False)
    filled: tuple[FilledField, ...] = ()

    def wire_headers(self) -> list[tuple[bytes, bytes]]:
        given = {header.name.lower() for header in self.headers}
        pairs = [pair for pair in _DEFAULT_HEADERS.items() if pair[0].lower() not in given]
        pairs += [(header.name, header.value) for header in self.headers]
        return [(name.encode(), value) for name, value in pairs]

    def note_refusal(self) -> bool:
        """It was answered with 401. True if its access token may now be another."""
        for header in self.headers:
            is_known_form = header.value.lower().startswith((b"bearer ", b"token ", b"basic "))
            if header.name.lower() == "authorization" and is_known_form:
                return any(secret.note_refusal() for secret in header.secrets)
        return False

    def masker(self) -> Masker:
        pairs = [pair for header in self.headers for pair in header.confidential()]
        pairs += [(each.secret.key, each.secret.value) for each in self.filled]
        sent = b"\n".join(
            part
            for each in self.headers
            for part in (each.name.encode(), each.value, basic_pair(each.value) or b"")
        )
        texts = [sent.decode(errors="replace"), *(each.text for each in self.filled)]
        return Masker(pairs, "\n".join(texts))

    def redirected(self, status: int, target: Url) -> "Outgoing":
        """The next request, by the Fetch standard's rules. A header once dropped stays dropped."""
        for header in self.headers:
            if header.is_credential or not self._may_all_follow(header.secrets, target):
                self._check_location(header.confidential(), target)
        barred = [each for each in self.filled if not self._may_all_follow([each.secret], target)]
        self._check_location(((each.secret.key, each.secret.value) for each in barred), target)
        if any(each.is_repeated_in(target) for each in barred):
            raise _not_followed(target, "its URL")
        kept = tuple(header for header in self.headers if header.may_follow(self.url, target))
        if (status in (301, 302) and self.method == "POST") or (
            status == 303 and self.method not in ("GET", "HEAD")
        ):
            kept = tuple(header for header in kept if header.name.lower() not in _BODY_HEADERS)
            return replace(self, method="GET", url=target, headers=kept, body=None)
        if self.body and any(each.is_in_body for each in barred):
            raise _not_followed(target, "the request's body")
        return replace(self, url=target, headers=kept)

    def _may_all_follow(self, secrets: Iterable[RevealedSecret], target: Url) -> bool:
        return all(_may_follow(secret, self.url, target) for secret in secrets)

    def _check_location(self, confidential: Iterable[tuple[str, str]], target: Url) -> None:
        """A server that echoes a secret into Location would have the URL carry it elsewhere."""
        if self.url.origin == target.origin:
            return
        distinctive = (pair for pair in confidential if len(pair[1]) >= MIN_DISTINCTIVE_CHARS)
        if Masker(distinctive).mask_text(str(target)) != str(target):
            raise _not_followed(target, "its URL")


def _not_followed(target: Url, holder: str) -> ItxError:
    return ItxError(
        "FORBIDDEN",
        f"The redirect to {target.origin} was not followed: {holder} holds a secret that may not "
        "go there.",
    )


def check_method(method: str, body: bytes | None) -> str:
    if not _TOKEN.fullmatch(method) or method.upper() in _REFUSED_METHODS:
        raise ItxError("BAD_REQUEST", f"{method[:40]!r} is not a method that can be sent.")
    method = method.upper()
    if body and method in ("GET", "HEAD"):
        raise ItxError("BAD_REQUEST", f"A {method} request cannot have a body. Use POST or PUT.")
    return method


def check_headers(headers: Mapping[str, str]) -> None:
    """Raise what sending them would, whatever the secrets' values."""
    for name, text in headers.items():
        substitute(_encode(name, text), lambda _: "")


def prepare_headers(
    given: Mapping[str, str],
    credentials: Mapping[str, str],
    reveal: Callable[[str], RevealedSecret],
) -> tuple[Header, ...]:
    """Credentials replace given headers of the same name, and are not searched for secrets."""
    _check_size(sum(len(name) + len(text) for name, text in given.items()))
    dropped = _TRANSPORT_HEADERS | {name.lower() for name in credentials}
    headers = [
        _with_secrets(name, _encode(name, text), reveal)
        for name, text in given.items()
        if name.lower() not in dropped
    ]
    headers += [
        Header(name, _encode(name, text), is_credential=True) for name, text in credentials.items()
    ]
    _check_size(sum(len(header.name) + len(header.value) for header in headers))
    return tuple(headers)


def _with_secrets(name: str, text: bytes, reveal: Callable[[str], RevealedSecret]) -> Header:
    used: dict[str, RevealedSecret] = {}
    value = substitute(text, lambda key: used.setdefault(key, reveal(key)).value)
    return Header(name, value, tuple(used.values()))


def _encode(name: str, text: str) -> bytes:
    if not _TOKEN.fullmatch(name):
        raise ItxError("BAD_REQUEST", f"{name[:80]!r} is not a valid name for a header.")
    text = text.strip(" \t\r\n")
    if _CONTROL.search(text):
        raise ItxError(
            "BAD_REQUEST", f"Header {name[:80]} holds a line break or a control character."
        )
    try:
        return text.encode("latin-1")
    except UnicodeEncodeError:
        raise ItxError(
            "BAD_REQUEST",
            f"Header {name[:80]} holds a character outside Latin-1. Percent-encode its value.",
        ) from None


def _check_size(size: int) -> None:
    if size > MAX_HEADER_BYTES:
        raise ItxError(
            "LIMIT_EXCEEDED",
            f"The request's headers are over the limit of {readable_size(MAX_HEADER_BYTES)}.",
            {"limit": MAX_HEADER_BYTES},
        )


def _may_follow(secret: RevealedSecret, source: Url, target: Url) -> bool:
    stays_encrypted = target.scheme == "https" or source.scheme == "http"
    return stays_encrypted and secret.belongs_at(target)
