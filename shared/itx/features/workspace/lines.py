"""Comparing and merging files line by line. Pure."""

import re
from difflib import SequenceMatcher, unified_diff
from itertools import pairwise

from itx.features.workspace.files import REGULAR

_MAX_BYTES = 1_000_000
_MAX_LINES = 10_000
"""Comparing takes time that can grow with the square of the lines."""
_LINE = re.compile(r"[^\n]*\n|[^\n]+")
_NO_NEWLINE = "\n\\ No newline at end of file\n"

_Edit = tuple[int, int, tuple[str, ...]]
"""A range of the old lines, and the lines that take its place."""


def patch(path: str, old: bytes | None, new: bytes | None, mode: int = REGULAR) -> str:
    """One file's part of a unified diff. None stands for a file that is absent."""
    names = "/dev/null" if old is None else f"a/{path}", "/dev/null" if new is None else f"b/{path}"
    heading = f"diff --git a/{path} b/{path}\n"
    if old is None or new is None:
        heading += f"{'new' if old is None else 'deleted'} file mode {mode:o}\n"
    before, after = _lines(old or b""), _lines(new or b"")
    if before is None or after is None:
        return f"{heading}Binary or large files {names[0]} and {names[1]} differ\n"
    lines = unified_diff(before, after, *names)
    return heading + "".join(line if line.endswith("\n") else line + _NO_NEWLINE for line in lines)


def merged(base: bytes, ours: bytes, theirs: bytes) -> bytes | None:
    """Both sides' edits, or None if two of them overlap or touch, or a file is not text."""
    lines, left, right = _lines(base), _lines(ours), _lines(theirs)
    if lines is None or left is None or right is None:
        return None
    edits = sorted(_edits(lines, left) | _edits(lines, right))
    if any(later[0] <= earlier[1] for earlier, later in pairwise(edits)):
        return None
    for start, end, replacement in reversed(edits):
        lines[start:end] = replacement
    return "".join(lines).encode()


def _edits(old: list[str], new: list[str]) -> set[_Edit]:
    return {
        (start, end, tuple(new[first:last]))
        for kind, start, end, first, last in SequenceMatcher(None, old, new).get_opcodes()
        if kind != "equal"
    }


def _lines(content: bytes) -> list[str] | None:
    if len(content) > _MAX_BYTES or b"\0" in content or content.count(b"\n") > _MAX_LINES:
        return None
    try:
        return _LINE.findall(content.decode())
    except UnicodeDecodeError:
        return None
