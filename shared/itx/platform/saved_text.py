"""The text of an attachment or a page, which may have been saved in Windows-1252, as Excel does.

This is apart from `decoding.py`, so that a function which meets no such file has no chardet.
"""

from typing import NamedTuple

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


class SavedText(NamedTuple):
    text: str
    is_assumed: bool
    """It is not Unicode, and nothing in the bytes can prove that it is Windows-1252."""


def saved_text(data: bytes, encoding: str | None = None, errors: str = "strict") -> SavedText:
    """This raises UnicodeError if the bytes are not text, and LookupError for a wrong name."""
    import chardet

    found = (
        encoding
        or chardet.detect(data, max_bytes=len(data) + 1, include_encodings=_CANDIDATES)["encoding"]
    )
    text = data.decode(found or "utf-8", errors).lstrip("\ufeff")
    return SavedText(text, is_assumed=not encoding and found == "Windows-1252")


def page_encoding(data: bytes) -> str | None:
    """A page may be in any of the Web's encodings. chardet weighs the one that its markup names."""
    import chardet

    return chardet.detect(
        data,
        max_bytes=len(data) + 1,
        encoding_era=chardet.EncodingEra.MODERN_WEB,
        prefer_superset=True,
    )["encoding"]
