"""Saving a file whose name an agent chose."""

import os
import re
from itertools import count
from pathlib import Path

from itx.platform.errors import ItxError

_MAX_STEM_BYTES = 200
_DEVICE = re.compile(r"(con|prn|aux|nul|com\d|lpt\d)(\.|$)", re.IGNORECASE)


def save_new(folder: Path, name: str, content: bytes) -> Path:
    """The file lies directly in the folder and is not hidden. It replaces no file and no link."""
    last = re.split(r"[/\\]", name.rstrip("/\\"))[-1]
    plain = re.sub(r"[^\w .()+,-]", "_", last).strip(". -") or "file"
    stem, extension = os.path.splitext(f"_{plain}" if _DEVICE.match(plain) else plain)
    stem, extension = stem.encode()[:_MAX_STEM_BYTES].decode(errors="ignore"), extension[:11]
    numbers = count(1)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        while True:
            number = next(numbers)
            path = folder / f"{stem}{f'-{number}' if number > 1 else ''}{extension}"
            try:
                with open(path, "xb", opener=lambda at, flags: os.open(at, flags, 0o600)) as file:
                    file.write(content)
            except FileExistsError:
                continue
            return path
    except OSError as error:
        raise ItxError(
            "BAD_REQUEST", f"Cannot save {plain} in {folder}: {error.strerror}."
        ) from None
