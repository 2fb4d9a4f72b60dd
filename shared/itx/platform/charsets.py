"""What the name of a charset means when a mail or a page gives it."""

import codecs
import re
from contextlib import suppress

# Mail programs and servers write these names, which Python does not know.
_ALIASES = {
    "iso-8859-8-i": "iso8859-8",
    "windows-31j": "cp932",
    "windows-874": "cp874",
    "windows-949": "cp949",
    "x-euc-jp": "euc_jp",
    "x-gbk": "gbk",
    "x-sjis": "cp932",
}
# Windows writes these wider sets under the older names, and browsers read them so.
_SUPERSETS = {
    "big5": "cp950",
    "euc_kr": "cp949",
    "gb2312": "gb18030",
    "gbk": "gb18030",
    "iso2022_jp": "iso2022_jp_ext",
    "iso8859-1": "cp1252",
    "iso8859-9": "cp1254",
    "shift_jis": "cp932",
    "tis-620": "cp874",
}


def _as_windows_reads(error: UnicodeError) -> tuple[str, int]:
    """Windows adds characters such as ① to ISO-2022-JP, in the rows that they have in cp932."""
    assert isinstance(error, UnicodeDecodeError)
    unread = error.object[error.start : error.end]
    if error.encoding.startswith("iso2022_jp") and re.fullmatch(rb"[!-~]{2}", unread):
        lead, trail = divmod((unread[0] - 0x21) * 94 + unread[1] - 0x21, 188)
        shifted = [lead + (0x81 if lead < 31 else 0xC1), trail + (0x40 if trail < 63 else 0x41)]
        with suppress(UnicodeError):
            return bytes(shifted).decode("cp932"), error.end
    return "\ufffd", error.end


LENIENTLY = "itx.leniently"
"""As the `errors` of `decode`, it replaces only what a mail program could not read either."""
codecs.register_error(LENIENTLY, _as_windows_reads)


def widest_encoding(charset: str) -> str | None:
    """The codec that reads all that is written under this name. None if it names no charset."""
    name = _codec(charset)
    return name and _SUPERSETS.get(name, name)


def declared_encoding(charset: str | None) -> str | None:
    """What a mail or a page says of itself. Those that say Latin-1 or ASCII seldom are."""
    if charset is None or _codec(charset) in ("ascii", "iso8859-1"):
        return None
    return widest_encoding(charset)


def _codec(charset: str) -> str | None:
    try:
        name = codecs.lookup(_ALIASES.get(charset.lower(), charset)).name
        # Python also has codecs that are not charsets, such as base64 and idna.
        b"\xff".decode(name, "replace")
    except (LookupError, ValueError):
        return None
    return name
