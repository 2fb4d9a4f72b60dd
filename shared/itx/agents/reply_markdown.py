"""Splitting a model's reply into prose, fenced code and reasoning.

Models are looser than CommonMark, and a fence or a think tag inside a script's string is neither,
so a Markdown parser would cut in the wrong places.

Each family of models marks its reasoning and its tool calls in its own way, and a server that does
not know a model's template passes the marks on as text. Their patterns hold no space and no `#`, so
that each can be part of a verbose pattern.
"""

import re
from dataclasses import dataclass, field
from typing import NamedTuple

from itx.agents import javascript

_ASSISTANT = r"(?:<\|start\|>assistant)?"
_FINAL_CHANNEL = rf"{_ASSISTANT}<\|channel\|>final<\|message\|>"
_TAGS = ("(?:\\w{1,20}:)?think(?:ing)?", "reasoning", "thoughts?", "scratchpad")

_THOUGHTS = {
    **{rf"<{tag}(?:\s[^<>\n]*+)?>": rf"</{tag}\s*+>" for tag in _TAGS},
    r"<\|channel>thought": r"<channel\|>",  # Gemma
    rf"{_ASSISTANT}<\|channel\|>analysis<\|message\|>": rf"<\|end\|>|{_FINAL_CHANNEL}",  # gpt-oss
    r"\[THINK\]": r"\[/THINK\]",  # Mistral
    "◁think▷": "◁/think▷",  # Kimi
    r"<\|START_THINKING\|>": r"<\|END_THINKING\|>",  # Cohere
    r"<\|begin_of_thought\|>": r"<\|end_of_thought\|>",
}

_THOUGHT_START_PATTERN = "|".join(_THOUGHTS)
_THOUGHT_END_PATTERN = "|".join(_THOUGHTS.values()).replace(r"<\|end\|>|", "")
"""It leaves out `<|end|>`, since other models end an answer with that."""

_TOOL_CALL_PATTERN = "|".join(
    [
        r"<\|?(?:\w{1,20}:)?(?:tool_(?:calls?|use|code)|function_calls?)\|?>",
        r"<function=|<invoke\sname=",
        r"\[TOOL_(?:CALLS|REQUEST)\]",  # Mistral, LM Studio
        r"<\|(?:python_tag|tool_calls_section_begin|tool_call_begin)\|>",  # Llama, Kimi
        r"<\uff5ctool\u2581calls?\u2581begin\uff5c>",  # DeepSeek
        rf"{_ASSISTANT}<\|channel\|>\w++\sto=",  # gpt-oss
    ]
)
_TOOL_CALL_LANGUAGES = ("tool_call", "tool_code")
BARE_TOOL_CALL = re.compile(
    r'\[?\s*+\{\s*+"name"\s*+:\s*+"[\w.-]++"\s*+,\s*+"(?:arguments|parameters)"\s*+:'
)
"""A tool call with no marks, which counts only at the start of a reply."""


def _end_of(thought_start: str) -> re.Pattern[str]:
    ends = (end for start, end in _THOUGHTS.items() if re.match(start, thought_start, re.I))
    return re.compile(next(ends), re.IGNORECASE)


_SCRIPT_LANGUAGES = "javascript|typescript|jsx?|tsx?|[mc][jt]s|node|nodejs"
_MARK = re.compile(
    rf"""^(?P<indent>[ \t]*+(?:(?:[-*+]|\d{{1,3}}[.)])[ ]++)?)
           (?P<fence>`{{3,}}+|~{{3,}}+)[ \t]*+(?P<language>[\w+\#-]*+)
           (?:[ \t]++(?=async\b)|(?P<info>[^`\n]*+)(?:\n|\Z))
       | (?<![`>])(?<!>[ ])(?P<late_fence>`{{3,}}+)(?P<late_language>{_SCRIPT_LANGUAGES})
           (?P<late_info>[ ]show)?[ \t]*+\n
       | `[^`\n]++`
       | (?<=\w[ ])</?[\w:]++>(?:[ ]and[ ]</[\w:]++>)?[ ](?:tag|block|token|element|section)s?\b
       | (?<=\w[ ])<[\w:]++>(?:[ ]and[ ]|[ ]?(?:\.\.\.|…)[ ]?)</[\w:]++>
       | (?P<thought>{_THOUGHT_START_PATTERN}) | (?P<thought_end>{_THOUGHT_END_PATTERN})
       | (?P<tool_call>{_TOOL_CALL_PATTERN})""",
    re.IGNORECASE | re.MULTILINE | re.VERBOSE,
)
THOUGHT_START = re.compile(rf"\s*+({_THOUGHT_START_PATTERN})", re.IGNORECASE)
_THOUGHT_END = re.compile(_THOUGHT_END_PATTERN, re.IGNORECASE)
_MID_SENTENCE = re.compile(r"\w ")
_BEFORE_MENTION = re.compile(r"""(?:[\w,:] |["'(\u201c\u2018])\Z""")
_AFTER_MENTION = re.compile(r"""[.,;:!?)"'\u201d\u2019](?!\w)| (?!async\b)[a-z]""")
_FENCE_LINE = re.compile(r"^[ \t]*+(`{3,}+|~{3,}+)[ \t]*+$", re.MULTILINE)
_SHOW = re.compile(r"[ \t]?(?<![\w=./-])show(?![\w=./-])", re.IGNORECASE)


class Prose(NamedTuple):
    written: str


class Fence(NamedTuple):
    written: str
    language: str
    code: str
    is_shown: bool
    """It is marked `show`, so it is for the user to read, whatever it holds."""

    @property
    def may_run(self) -> bool:
        return _is_javascript(self.language) and not self.is_shown

    @property
    def unmarked(self) -> str:
        """The fence as an ordinary code block."""
        return _SHOW.sub("", self.written, count=1) if self.is_shown else self.written


@dataclass
class Parts:
    blocks: list[Prose | Fence] = field(default_factory=list)
    """Everything but the reasoning, up to the first tool call."""
    ends_in_thought: bool = False
    has_tool_call: bool = False

    @property
    def written(self) -> str:
        return "".join(each.written for each in self.blocks).strip()

    @property
    def for_user(self) -> str:
        texts = (each.unmarked if isinstance(each, Fence) else each.written for each in self.blocks)
        return "".join(texts).strip()

    @property
    def prose(self) -> list[str]:
        return [each.written for each in self.blocks if isinstance(each, Prose)]

    @property
    def fences(self) -> list[Fence]:
        return [each for each in self.blocks if isinstance(each, Fence)]


def _is_mentioned(text: str, tag: re.Match[str]) -> bool:
    """A sentence goes on around a tag that it names. After reasoning, a new one begins."""
    before = _BEFORE_MENTION.search(text, max(tag.start() - 2, 0), tag.start())
    return bool(before and _AFTER_MENTION.match(text, tag.end()))


def after_leading_thoughts(text: str) -> str:
    position = 0
    while (start := THOUGHT_START.match(text, position)) and (
        end := _end_of(start[1]).search(text, start.end())
    ):
        position = end.end()
    return text[position:]


def split_reply(text: str) -> Parts:
    parts, closings = Parts(), _Closings(text)
    start = position = 0
    has_script = False  # If in doubt, a script before a closing tag is a draft, and must not run.
    while mark := _MARK.search(text, position):
        position = mark.end()
        marker = mark["fence"] or mark["late_fence"]
        if not (marker or mark["thought"] or mark["thought_end"] or mark["tool_call"]):
            continue  # a tag that is only mentioned: in inline code, or as "the <think> tag"
        parts.blocks.append(Prose(text[start : mark.start()]))
        language = mark["language"] or mark["late_language"] or ""
        if mark["tool_call"] or language in _TOOL_CALL_LANGUAGES:
            # It may be a draft, in reasoning whose opening tag was in the prompt.
            if not (end := _THOUGHT_END.search(text, position)):
                parts.has_tool_call = True
                return parts
            parts, position = Parts(), end.end()
        elif marker:
            code_end, position = closings.find(marker, language, position)
            code = _dedented(text[mark.end() : code_end], len(mark["indent"] or ""))
            is_shown = bool(_SHOW.search(language + (mark["info"] or mark["late_info"] or "")))
            fence = Fence(text[mark.start() : position], language, code, is_shown)
            parts.blocks.append(fence)
            has_script |= fence.may_run and "async" in code
        elif mark["thought_end"] and _is_mentioned(text, mark) and not has_script:
            parts.blocks.append(Prose(mark[0]))
        elif mark["thought_end"]:
            # Some chat templates put the opening tag in the prompt, so all so far was reasoning.
            parts = Parts()
        elif end := closings.of_thought(mark["thought"], position):
            position = end.end()
        elif _MID_SENTENCE.fullmatch(text, max(mark.start() - 2, 0), mark.start()):
            parts.blocks.append(Prose(mark[0]))  # Nothing closes it, so it is only mentioned.
        else:
            parts.ends_in_thought = True
            return parts
        start = position
    parts.blocks.append(Prose(text[start:]))
    return parts


class _Closings:
    """Finds where a fence's code or some reasoning ends, and where the reply goes on after it."""

    def __init__(self, text: str) -> None:
        self._text = text
        # A search that failed has read to the end; doing that for every fence would be quadratic.
        self._lexes = True
        self._unclosed_thoughts: set[re.Pattern[str]] = set()

    def of_thought(self, opening: str, start: int) -> re.Match[str] | None:
        closing = _end_of(opening)
        end = None if closing in self._unclosed_thoughts else closing.search(self._text, start)
        if end is None:
            self._unclosed_thoughts.add(closing)
        return end

    def find(self, marker: str, language: str, start: int) -> tuple[int, int]:
        text = self._text
        if self._lexes and _is_javascript(language):
            for span in javascript.spans(text, start):
                if span.kind == "fence" and text.startswith(marker, span.start):
                    opens_another = text[span.end : span.end + 1].isalpha()
                    return span.start, span.start if opens_another else span.end
            self._lexes = False
        for line in _FENCE_LINE.finditer(text, start):
            if line[1].startswith(marker):
                return line.span()
        return self._unclosed(start)

    def _unclosed(self, start: int) -> tuple[int, int]:
        """An unclosed block ends where the reasoning around it ends, or else with the reply."""
        ends = [end.start() for end in _THOUGHT_END.finditer(self._text, start)]
        own_line = (end for end in reversed(ends) if self._text[end - 1] == "\n")
        end = next(own_line, len(self._text))
        return end, end


def _is_javascript(language: str) -> bool:
    return bool(re.fullmatch(_SCRIPT_LANGUAGES, language, re.IGNORECASE))


def _dedented(code: str, indent: int) -> str:
    lines = code.split("\n")
    return "\n".join(line[:indent].lstrip(" \t") + line[indent:] for line in lines).strip()
