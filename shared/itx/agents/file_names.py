"""The names under which attached files are kept. Pure."""

import re
import unicodedata
from collections.abc import Iterator
from itertools import count

FOLDER = "inbox"
SENT_FOLDER = "outbox"

_MAX_STEM_BYTES = 150
_EXTENSION = re.compile(r"(\.tar)?\.[A-Za-z0-9]{1,10}$")
# Quotes would end a script's string. Windows refuses the rest, or takes `~` for a short name.
# API Gateway decodes a path before the router does, so `%20` in a name could not be downloaded.
_AWKWARD = re.compile(r"""["'`<>:|?*~]|%(?=[0-9A-Fa-f]{2})""")


def safe_name(given: str) -> str:
    """The last part of a path, as a name that is safe in a workspace, a script and a download."""
    last = re.split(r"[/\\]", given.rstrip("/\\"))[-1]
    spaced = " ".join(unicodedata.normalize("NFC", last).split())
    stem, extension = split_name(_AWKWARD.sub("_", "".join(filter(str.isprintable, spaced))))
    stem = stem.encode()[:_MAX_STEM_BYTES].decode(errors="ignore").strip(". ")
    return (stem or "file") + extension


def split_name(name: str) -> tuple[str, str]:
    found = _EXTENSION.search(name, 1)
    return (name[: found.start()], found[0]) if found else (name, "")


def paths_for(name: str, folder: str = FOLDER) -> Iterator[str]:
    """`inbox/a.csv`, then `inbox/a-2.csv`, and so on."""
    stem, extension = split_name(name)
    yield f"{folder}/{name}"
    yield from (f"{folder}/{stem}-{number}{extension}" for number in count(2))
