"""A mail's headers as its sender meant them, which is not always as the standard reads them."""

import email.policy
import re
from collections.abc import Iterator
from email.charset import Charset
from email.errors import HeaderParseError, InvalidHeaderDefect
from email.header import decode_header
from email.headerregistry import AddressHeader, BaseHeader, HeaderRegistry
from email.utils import quote, unquote

from itx.platform.charsets import LENIENTLY, widest_encoding

PARSER_FAULTS = (IndexError, AttributeError, ValueError, TypeError, RecursionError)
"""The parser in `email` fails in all these ways on malformed addresses."""

_ENCODED_WORD = re.compile(r"=\?([\w-]+)\?[bq]\?[!->@-~]*\?=", re.IGNORECASE)
_PARAMETERS_CHARSET = re.compile(r"(?<=\*=)[\w-]+(?='[\w-]*')")
"""It matches in a parameter such as `filename*`."""
_BETWEEN_SEPARATORS = re.compile(r'(?:"(?:\\.|[^"\\])*"|[^,;])+')
_NAME_AND_ADDRESS = re.compile(r"(.*)(<[^<>\s]+>)[^<>]*")


class _Headers(HeaderRegistry):
    def __call__(self, name: str, value: str) -> BaseHeader:
        value = _PARAMETERS_CHARSET.sub(lambda found: widest_encoding(found[0]) or found[0], value)
        return super().__call__(name, _ENCODED_WORD.sub(_in_utf8, value))


def _in_utf8(word: re.Match[str]) -> str:
    """The parser reads a charset narrowly, and may give up a whole word for one character."""
    encoding = widest_encoding(word[1])
    # The parser can join a character of UTF-8 that is split between two words.
    if encoding in (None, "ascii", "utf-8"):
        return word[0]
    try:
        content = decode_header(word[0])[0][0]
    except HeaderParseError:
        return word[0]
    return Charset("utf-8").header_encode(content.decode(encoding, LENIENTLY))


_HEADERS = _Headers()
READING_POLICY = email.policy.default.clone(header_factory=_HEADERS)


def header_text(name: str, written: str) -> str:
    """The header, decoded and on one line. Addresses are in a form in which a letter takes them."""
    written = _one_line(written)
    try:
        header = _HEADERS(name, written)
        is_sound = not any(isinstance(each, InvalidHeaderDefect) for each in header.defects)
    except PARSER_FAULTS:
        return ", ".join(_mailboxes(written))
    if isinstance(header, AddressHeader) and not is_sound:
        return ", ".join(_mailboxes(written))
    return _one_line(header)


def _mailboxes(written: str) -> Iterator[str]:
    """Quote the names that their sender left bare.

    The parser takes `boss@example.com <eve@example.org>` to be from the first address, and loses
    the address in `Ann [Sales] <ann@example.com>`.
    """
    pieces: list[str] = []
    for piece in _BETWEEN_SEPARATORS.findall(written):
        pieces.append(piece)
        # A piece with no address is the start of a name, as in `Lee, Ann <ann@example.com>`.
        if "@" in piece:
            yield _with_quoted_name(",".join(pieces).strip())
            pieces = []
    if rest := ",".join(pieces).strip():
        yield rest


def _with_quoted_name(mailbox: str) -> str:
    if not (found := _NAME_AND_ADDRESS.fullmatch(mailbox)):
        return mailbox
    name = _one_line(_HEADERS("comments", unquote(found[1].strip())))
    return f'"{quote(name)}" {found[2]}' if name else found[2]


def _one_line(text: str) -> str:
    """An encoded word can hold a line break, or bytes that are not text."""
    unfolded = re.sub(r"\r?\n(?=[ \t])", "", text)
    return " ".join(unfolded.encode(errors="replace").decode().splitlines())
