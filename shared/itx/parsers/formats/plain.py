"""Files that are text already."""

import codecs

from itx.parsers.tasks import unreadable
from itx.platform.errors import ItxError
from itx.platform.saved_text import SavedText, saved_text

# Windows writes these wider sets under the older names, and browsers read them so.
_SUPERSETS = {"shift_jis": "cp932", "gb2312": "gb18030", "gbk": "gb18030", "euc_kr": "cp949"}


def read_plain(name: str, data: bytes, encoding: str | None, errors: str = "strict") -> SavedText:
    try:
        found = saved_text(data, encoding, errors)
    except LookupError:
        raise ItxError("BAD_REQUEST", f"There is no encoding {encoding!r}.") from None
    except UnicodeError:
        found = None
    if found is None or "\0" in found.text:
        raise unreadable(
            name,
            f"is not text in {encoding or 'UTF-8, UTF-16 or Windows-1252'}. If it is text, name "
            'its encoding, as in { encoding: "shift_jis" }.',
        )
    return found


def declared_encoding(charset: str | None) -> str | None:
    """What a mail or a page says of itself. Those that say Latin-1 or ASCII seldom are."""
    try:
        name = codecs.lookup(charset or "ascii").name
    except LookupError:
        return None
    return None if name in ("ascii", "iso8859-1") else _SUPERSETS.get(name, name)
