"""What people may see of a reply that is still being written. Pure."""

import re
from collections.abc import Collection

from itx.agents.replies import Answer, read_reply
from itx.agents.reply_markdown import (
    THOUGHT_START,
    Fence,
    Prose,
    after_leading_thoughts,
    split_reply,
)
from itx.platform.decoding import without_bom

_KEYWORDS = ("async", "await", "const", "export", "function", "let", "return", "var")
_OPENS_AS_CODE = re.compile(rf"[/({{]|\[\s*+(?:\{{|\Z)|(?:{'|'.join(_KEYWORDS)})\b")
_KEYWORD_STARTS = "|".join(each[:end] for each in _KEYWORDS for end in range(1, len(each)))
_LOOSE_CODE = re.compile(
    rf"""^[ \t]*+(?:
            \(?async\b | /[/*] | export\ (?:default|async|const)\b
          | (?:const|let|var)\ (?:\w++\ ?=|[{{\[]) | (?:await|return)\ (?:ctx|itx)\b
          # The last line could yet become one of those.
          | \(?(?:(?:{"|".join(_KEYWORDS)})\b[^\n]*+|{_KEYWORD_STARTS})\Z | [/(]\Z
        )
      | (?<!`)\basync\s*+(?:function\b[\w$ ]*+)?\(?\s*+(?:ctx|itx)\b""",
    re.MULTILINE | re.VERBOSE,
)
_SCRIPT_SIGN = re.compile(r"\b(?:ctx|itx)\b")
_UNFINISHED_MARK = re.compile(
    r"""(?: (?:<\|start\|>assistant)?<\|channel\|>[^<\n]{0,40}+(?:<[|\w]*+)?
          | <\|channel>\w*+ | <\|start\|>\w*+(?:<[|\w]*+)?
          | <(?:[/|\w\uff5c][^<>\n]{0,200}+)?
          | ◁/?\w*+ | \[/?[A-Z_]*+ | (?:```|~~~)[^\n]*+ | (?<!\S)[`~]{1,2}
        )\Z""",
    re.VERBOSE,
)


def draft_text(so_far: str, capabilities: Collection[str] = ()) -> str:
    """The answer so far, or nothing if the reply looks like a script or a mistake.

    Whatever could yet turn into reasoning, a tool call or a script is held back.
    """
    text = after_leading_thoughts(without_bom(so_far).replace("\r\n", "\n")).lstrip()
    if _OPENS_AS_CODE.match(text):
        return ""
    parts = split_reply(_without_unfinished_end(text))
    if parts.has_tool_call:
        return ""
    settled = ""
    for block in parts.blocks:
        if isinstance(block, Prose):
            if code := _LOOSE_CODE.search(block.written):
                if _SCRIPT_SIGN.search(block.written, code.start()):
                    return ""
                settled += block.written[: code.start()]
                break
            # A finished reply would only be mentioning it, but this one may yet close it.
            if THOUGHT_START.fullmatch(block.written):
                break
        elif _may_become_script(block):
            if _SCRIPT_SIGN.search(block.code):
                return ""
            break
        settled += block.written
    parsed = read_reply(settled, capabilities=capabilities)
    return parsed.text if isinstance(parsed, Answer) else ""


def _without_unfinished_end(text: str) -> str:
    mark = _UNFINISHED_MARK.search(text, text.rfind("\n") + 1)
    return text[: mark.start()] if mark else text


def _may_become_script(fence: Fence) -> bool:
    is_closed = "\n" in fence.written.strip() and fence.written.rstrip().endswith(("```", "~~~"))
    return (fence.may_run or not fence.language) and (not is_closed or "async" in fence.code)
