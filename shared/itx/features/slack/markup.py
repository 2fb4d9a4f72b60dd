"""Text as Slack writes and shows it: its escapes, its mentions and its limits on length. Pure.

Slack's own markup, mrkdwn, has three escaped characters, and references in angle brackets.
"""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from itx.platform.jsontext import Json

_REFERENCE = re.compile(r"<([^<>|\s][^<>|]*)(?:\|([^<>]*))?>")
_SCHEME = re.compile(r"https?://|mailto:|tel:")

_JOINER = "\u2060"
"""This invisible character breaks a mention. Unlike `&lt;`, it works inside a code block too."""
_CROWD = re.compile(
    r"<(?=!(?:channel|here|everyone|group|subteam)\b)|(?<!\w)@(?=(?:channel|here|everyone)(?![\w/-]))",
    re.IGNORECASE,
)
_PERSON = re.compile(r"<(?=@)")
_IMAGE_OR_CODE = re.compile(r"(?P<code>`[^`\n]+`)|!(?=\[)")
_ACTIVE = re.compile(
    r"(?<=<)(?=\S)|(?<=@)(?=\w)|(?<=&)(?=[#\w])|(?<=!)(?=\[)|(?<=\])(?=[(:])|(?<=:)(?=[/\\])"
    r"|(?<=\.)(?=[^\W\d])"
)
"""It matches between two characters that could be part of a mention, a link or an image."""
_HANDLE = re.compile(r"(?<![\w<])@\w")
_FINDING_HANDLES = ("link_names", "parse")
"""With these, Slack turns a bare `@handle` into a mention, which may be of a group."""
_HOLDING_CONTROLS = (
    *("accessory", "actions", "element", "elements", "options", "selected_options"),
    *("initial_option", "initial_options", "positive_button", "negative_button"),
)
_NOT_SHOWN = ("action_id", "block_id", "url", "metadata")

MAX_MARKDOWN_CHARS = 12_000

_OPEN_ENTITY = re.compile(r"&[a-z]{0,3}\Z")
_TABLE_RULE = re.compile(r"(?=.*\|)(?=.*-)[ \t|:-]+\s*")
_FENCE = re.compile(r"([ \t>]{0,40}(?:(?:[-*+]|\d{1,9}[.)]) +)?)(`{3,100}(?=[^`]*$)|~{3,100})(.*)")


def escaped(text: str) -> str:
    return text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")


def decoded(text: str, written: Callable[[str, str | None], str]) -> str:
    """Unescaped text, with each `<target|label>` as `written(target, label)` has it."""
    pieces, start = [], 0
    for found in _REFERENCE.finditer(text):
        label = _unescaped(found[2]) if found[2] else None
        pieces += [_unescaped(text[start : found.start()]), written(_unescaped(found[1]), label)]
        start = found.end()
    return "".join([*pieces, _unescaped(text[start:])])


def typed_link(target: str, label: str | None) -> str:
    """Recover the typed text of a link. Slack links anything like a host, such as `slack.chat`."""
    scheme = _SCHEME.match(target)
    return label if label and scheme and target[scheme.end() :] == label else target


def _unescaped(text: str) -> str:
    return text.replace("&lt;", "<").replace("&gt;", ">").replace("&amp;", "&")


def without_mentions(text: str, *, of_people: bool = False) -> str:
    """Text that reads the same in Slack, but does not notify a channel or a group."""
    text = _CROWD.sub(rf"\g<0>{_JOINER}", text)
    return _PERSON.sub(f"<{_JOINER}", text) if of_people else text


def inert(text: str) -> str:
    """Text that reads the same, but mentions nobody and links to nothing.

    Streams and edits cannot turn previews off. The result for a text's start is the start of the
    result for the whole, so nothing forms where two streamed pieces meet.
    """
    return _ACTIVE.sub(_JOINER, text)


def without_images(markdown: str) -> str:
    """Make each image a link, since showing one loads its URL. Slack says that it does so too."""

    def as_link(found: re.Match[str]) -> str:
        return found["code"] or f"!{_JOINER}"

    blocks = ((block.opening, "".join(block.lines)) for block in _blocks(markdown))
    return "".join(text if fence else _IMAGE_OR_CODE.sub(as_link, text) for fence, text in blocks)


def arguments_without_mentions(args: dict[str, Json]) -> dict[str, Json]:
    """The arguments of a method that writes, once their structures have been parsed."""
    return _fields({name: each for name, each in args.items() if name not in _FINDING_HANDLES}, "")


def _fields(node: dict[str, Json], holder: str) -> dict[str, Json]:
    # A button's value is never shown, unlike that of an attachment's field.
    kept = (*_NOT_SHOWN, "value") if holder in _HOLDING_CONTROLS else _NOT_SHOWN
    quiet = {name: each if name in kept else _quiet(each, name) for name, each in node.items()}
    # Unless a block's text is verbatim, Slack looks for handles in it too.
    has_handle = node.get("type") == "mrkdwn" and _HANDLE.search(str(quiet.get("text")))
    return quiet | {"verbatim": True} if has_handle else quiet


def _quiet(node: Json, holder: str) -> Json:
    match node:
        case str():
            return without_mentions(node)
        case list():
            return [_quiet(each, holder) for each in node]
        case {"type": "broadcast" | "usergroup"}:
            return {"type": "text", "text": f"@{_JOINER}{node.get('range', 'group')}"}
        case dict():
            return _fields(node, holder)
    return node


def split_markdown(text: str, limit: int = MAX_MARKDOWN_CHARS) -> list[str]:
    """Cut between paragraphs. A code block too long for one part is closed and opened again,
    and each part of a table has its header.
    """
    pieces = (piece for block in _blocks(text) for piece in block.pieces(limit))
    parts = [text] if _length(text) <= limit else _packed(pieces, limit)
    return [part.strip("\r\n") for part in parts if part.strip()]


@dataclass
class _Block:
    """A paragraph, or a code block with the lines that would open and close a piece of it."""

    lines: list[str] = field(default_factory=list)
    opening: str = ""
    closing: str = ""
    closed: bool = False

    def pieces(self, limit: int) -> Iterator[str]:
        whole = "".join(self.lines)
        if _length(whole) <= limit:
            yield whole
            return
        rules = (at for at, line in enumerate(self.lines) if at and _TABLE_RULE.fullmatch(line))
        if not self.opening and (at := next(rules, 0)):
            header = "".join(self.lines[at - 1 : at + 1])
            if _length(header) <= limit // 2:
                yield from _Block(self.lines[: at - 1]).pieces(limit)
                room = limit - _length(header)
                rows = (cut for line in self.lines[at + 1 :] for cut in _cut(line, room))
                yield from (header + it if it.strip() else it for it in _packed(rows, room))
                return
        room = limit - _length(self.opening + self.closing) - 1
        body = self.lines
        if self.opening:
            body = body[1:-1] if self.closed else body[1:]
        for piece in _packed((cut for line in body for cut in _cut(line, room)), room):
            end = "\n" if self.closing and not piece.endswith("\n") else ""
            yield self.opening + piece + end + self.closing


def _blocks(text: str) -> Iterator[_Block]:
    block, marker = _Block(), ""
    for line in re.findall(r"[^\n]*\n|[^\n]+", text):
        fence = _FENCE.fullmatch(line.rstrip()) if len(line) < 500 else None
        if fence and not marker:
            yield block
            marker, indent = fence[2], re.sub(r"[^>\t]", " ", fence[1])
            block = _Block([line], f"{indent}{marker}{fence[3]}\n", f"{indent}{marker}\n")
            continue
        block.lines.append(line)
        if marker:
            block.closed = bool(fence and fence[2].startswith(marker) and not fence[3])
        if block.closed or not (marker or line.strip()):
            yield block
            block, marker = _Block(), ""
    yield block


def _cut(line: str, limit: int) -> Iterator[str]:
    """A line in pieces that fit, ending after a space where there is one."""
    start = 0
    while start < len(line):
        piece = line[start : start + limit].encode("utf-16-le")[: 2 * limit]
        text = piece.decode("utf-16-le", "ignore")
        if start + len(text) < len(line) and (space := text.rfind(" ")) > len(text) // 2:
            text = text[: space + 1]
        elif start + len(text) < len(line) and (entity := _OPEN_ENTITY.search(text, 1)):
            text = text[: entity.start()]
        yield text
        start += len(text)


def _packed(pieces: Iterator[str], limit: int) -> list[str]:
    parts: list[list[str]] = [[]]
    size = 0
    for piece in pieces:
        if size and size + _length(piece) > limit:
            parts.append([])
            size = 0
        parts[-1].append(piece)
        size += _length(piece)
    return ["".join(part) for part in parts]


def _length(text: str) -> int:
    """Count UTF-16 units, the larger of the two ways in which Slack might count an emoji."""
    return len(text.encode("utf-16-le")) // 2
