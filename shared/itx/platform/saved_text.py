"""The text of an attachment or a page, which may have been saved in Windows-1252, as Excel does.

This is apart from `decoding.py`, so that a function which meets no such file has no chardet.
"""

import re
from typing import NamedTuple

from itx.platform.charsets import widest_encoding

# With more candidates, a short Western file is often taken for Polish, Russian or Hebrew.
_CANDIDATES = (
    "ascii",
    "utf-8",
    "utf-8-sig",
    "utf-16",
    "utf-16-le",
    "utf-16-be",
    "utf-32",
    "cp1252",
)
# Japanese programs write a mail's headers in Shift_JIS whatever its body has.
_IN_HEADERS = {
    "utf-8": ("cp1252", "cp932"),
    "iso2022_jp_ext": ("cp932", "euc_jp"),
    "euc_jis_2004": ("cp932", "euc_jp"),
}
_DECLARED = re.compile(
    rb"""\s*(?:<\?xml[^>]*encoding|(?=<).*?<meta[^>]*charset) *= *["']?([\w.-]+)""",
    re.IGNORECASE | re.DOTALL,
)
_DECLARED_WITHIN_BYTES = 1_024
_NOT_ASCII = re.compile(r"[^\x00-\x7f]")

ASSUMED = "is not Unicode and names no encoding, so it was read as Windows-1252"


class SavedText(NamedTuple):
    text: str
    is_assumed: bool
    """Nothing in the bytes can prove Windows-1252, so a reader must say so or refuse the text."""

    @property
    def doubt(self) -> str:
        """Quotes the first line that depends on the encoding, so that the reader can judge it."""
        at = found.start() if (found := _NOT_ASCII.search(self.text)) else 0
        line = len(self.text[: at + 1].splitlines())
        before, after = self.text[max(at - 30, 0) : at + 1], self.text[at + 1 : at + 40]
        sample = re.split("[\r\n]", before)[-1] + re.split("[\r\n]", after)[0]
        return (
            f"In Windows-1252, line {line:,} has {sample!r}. If that is garbled, name the right "
            'encoding, as in { encoding: "windows-1251" }.'
        )


def saved_text(data: bytes, encoding: str | None = None, errors: str = "strict") -> SavedText:
    """This raises UnicodeError if the bytes are not text, and LookupError for a wrong name."""
    import chardet

    found = (
        encoding
        or chardet.detect(data, max_bytes=len(data) + 1, include_encodings=_CANDIDATES)["encoding"]
    )
    is_unicode_or_named = encoding or found not in ("Windows-1252", None)
    declared = None if is_unicode_or_named else _declared_in_markup(data)
    text = data.decode(declared or found or "utf-8", errors).lstrip("\ufeff")
    return SavedText(text, is_assumed=not (encoding or declared) and found == "Windows-1252")


def _declared_in_markup(data: bytes) -> str | None:
    """The legacy encoding that XML or HTML names. A claim to be Unicode has proved false by now."""
    found = _DECLARED.match(data[:_DECLARED_WITHIN_BYTES])
    encoding = widest_encoding(found[1].decode()) if found else None
    return None if encoding is None or encoding.startswith(("utf", "ascii")) else encoding


def page_encoding(data: bytes) -> str | None:
    """A page may be in any of the Web's encodings. chardet weighs the one that its markup names."""
    import chardet

    return chardet.detect(
        data,
        max_bytes=len(data) + 1,
        encoding_era=chardet.EncodingEra.MODERN_WEB,
        prefer_superset=True,
    )["encoding"]


def header_encoding(data: bytes, body_encoding: str | None) -> str | None:
    """The encoding of a mail's raw header. None if it could only be assumed to be Windows-1252."""
    if data.isascii():
        return "iso2022_jp_ext"  # It is written in seven bits, and reads ASCII as it is.
    import chardet
    from chardet.registry import lookup_encoding

    named = body_encoding and lookup_encoding(body_encoding)
    found = chardet.detect(
        data,
        include_encodings=("utf-8", *_IN_HEADERS.get(named or "utf-8", (str(named),))),
        no_match_encoding=None if named in _IN_HEADERS else named,
        compat_names=False,
    )["encoding"]
    if found and found == named:
        return body_encoding
    return None if found == "cp1252" else found
