"""Files that are text already."""

from itx.parsers.tasks import unreadable
from itx.platform.errors import ItxError
from itx.platform.saved_text import SavedText, saved_text


def read_plain(name: str, data: bytes, encoding: str | None, errors: str = "strict") -> SavedText:
    try:
        found = saved_text(data, encoding, errors)
    except LookupError:
        raise ItxError("BAD_REQUEST", f"There is no encoding {encoding!r}.") from None
    except UnicodeError:
        found = None
    if found is None or "\0" in found.text:
        why = ", since it has a NUL" if found else ""
        raise unreadable(
            name,
            f"is not text in {encoding or 'UTF-8, UTF-16 or Windows-1252'}{why}. If it is text, "
            'name its encoding, as in { encoding: "shift_jis" }.',
        )
    return found


def certain_text(name: str, saved: SavedText) -> str:
    """A result that is only a string has no place for a note, so an assumed encoding is refused."""
    if saved.is_assumed:
        raise unreadable(
            name,
            f"is not Unicode and names no encoding. {saved.doubt} If it is right, give "
            '{ encoding: "windows-1252" }.',
        )
    return saved.text
