"""Sending files with a message: small ones in the request, and large ones ahead of it."""

import base64
import os
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

from itx.platform.errors import ItxError

File = str | os.PathLike[str] | bytes | tuple[str, bytes] | Mapping[str, Any]
"""A path, bytes, a name with its bytes, or what the API takes."""

_INLINE_BYTES = 2_500_000
"""This many bytes fit one request, in base64 and together with the longest text."""


def as_arguments(files: Iterable[File], upload: Callable[[bytes], str]) -> list[Mapping[str, Any]]:
    """`upload` sends bytes ahead, and gives their id."""
    if isinstance(files, str | bytes | os.PathLike):
        raise ItxError("BAD_REQUEST", "files: give a list, even for one file.")
    room, arguments = _INLINE_BYTES, list[Mapping[str, Any]]()
    for file in files:
        if isinstance(file, Mapping):
            arguments.append(file)
            continue
        name, data = _named(file)
        if len(data) > room:
            arguments.append({"name": name, "uploadId": upload(data)})
        else:
            arguments.append({"name": name, "base64": base64.b64encode(data).decode()})
            room -= len(data)
    return arguments


def _named(file: str | os.PathLike[str] | bytes | tuple[str, bytes]) -> tuple[str, bytes]:
    if isinstance(file, tuple):
        return file
    if isinstance(file, bytes):
        return "file", file
    try:
        return Path(file).name, Path(file).read_bytes()
    except OSError as error:
        raise ItxError("BAD_REQUEST", f"Cannot read {os.fspath(file)}: {error.strerror}.") from None
