"""Whether a piece of code is a script, a failed attempt at one, or a sample for the user."""

import re
from collections.abc import Collection
from enum import Enum
from typing import NamedTuple

from itx.agents.javascript import escape_quoted_fences, outline, top_level

_NAME = r"[\w$]++"
_CTX = r"(?<![\w$.])(?:ctx|itx)(?![\w$])"
_MAY_BE_MEANT_TO_RUN = re.compile("async|ctx|itx")

# These read a top level, where the inside of every bracket is blank.
_HEAD = rf"""(?<![\w$.])async\b\s*+(?:
      (?P<keyword>function)\b\s*+(?P<name>{_NAME})?\s*+(?:<[^<>]*+>)?\s*+(?P<parameters>\(\ *+\))
    | (?:<[^<>]*+>)?\s*+(?P<arrow_parameters>\(\ *+\)|{_NAME})(?=\s*+(?::|=>)))"""
_ANY_HEAD = re.compile(_HEAD, re.VERBOSE)
_FIRST_HEAD = re.compile(
    rf"""[\s;]*+(?:export\s++(?:default\s++)?)?
    (?:(?:const|let|var)\s++(?P<variable>{_NAME})\s*+=\s*+)?(?P<function>{_HEAD})""",
    re.VERBOSE,
)
_RETURN_TYPE = r"(?:\s*+:\s*+[\w$.]++\s*+(?:<(?:[^<>]++|<(?:[^<>]++|<[^<>]*+>)*+>)*+>)?)?\s*+"
_BLOCK = r"\{ *+(?:\}|\Z)"
_EXPRESSION = r"(?:[^;\n]++|\n(?!(?:async|const|let|var|function)\b))*+"
_FUNCTION_BODY = re.compile(_RETURN_TYPE + _BLOCK)
_ARROW_BODY = re.compile(rf"{_RETURN_TYPE}=>\s*+(?:{_BLOCK}|{_EXPRESSION})")
_PARENTHESIZED = re.compile(r"[\s;]*+(?:await\s*+)?\((?P<inside> *+)\)")

# These read an outline.
_FIRST_PARAMETER = re.compile(rf"\(?\s*+({_NAME}|\S)")
_CALL = rf"\(\s*+(?:{_CTX}\s*+(?:,\s*+vars\s*+)?)?\)"
_ONLY_A_CALL = re.compile(rf"[\s;]*+(?:(?:await|return)\s++)?(?P<callee>{_NAME})?{_CALL}[\s;]*+")
_NOT_ASYNC = re.compile(rf"\s*+(?:function\s*+\(\s*+{_CTX}|\(?\s*+{_CTX}[^\n()=]*+\)?\s*+=>)")
_MEMBER_CALL = rf"\??\.({_NAME})(?:\.\w++)*+\("
_TAKES_NEXT = re.compile(r"[^(]*+\([^(),]*+,\s*+next\b")
_EMPTY_BODY = re.compile(
    r"[^{}]*+\{[\s;]*+(?:return\b[\s;]*+)?\}[\s;]*+",
)
_OWN_CTX = re.compile(rf"(?:[(,]|\b(?:const|let|var|async))\s*+{_CTX}\s*+[),:=;]")
_AWAITS_CTX = re.compile(
    rf"\b(?:await|return)\s++{_CTX}|{_CTX}(?:\.\w++){{2,}}+\(|=\s*+{_CTX}\s*+;"
)


class Mistake(Enum):
    """Each value names a text in prompts/feedback."""

    NO_FUNCTION = "no_function"
    CODE_OUTSIDE_FUNCTION = "code_outside_function"
    SEVERAL_SCRIPTS = "several_scripts"
    NOT_FENCED = "not_fenced"
    CUT_SCRIPT = "cut_script"
    CUT_ANSWER = "cut_answer"
    UNFINISHED_THINKING = "unfinished_thinking"
    ONLY_REASONING = "only_reasoning"
    TOOL_CALL = "tool_call"
    SHOWN_BESIDE_SCRIPT = "shown_beside_script"
    SCRIPT_OR_SAMPLE = "script_or_sample"


class Found(NamedTuple):
    code: str
    is_clear: bool
    """Unclear code could also be a sample, so it runs only if the reply holds nothing else."""
    is_named: bool
    """The prompt teaches scripts with no name, while samples usually have one."""


class _Function(NamedTuple):
    start: int
    end: int
    name: str | None
    parameter: str | None
    is_declared: bool
    """It is assigned to a variable."""


def does_nothing(script: str) -> bool:
    """Whether its body is empty, which is how a model that must reply says nothing."""
    return bool(_EMPTY_BODY.fullmatch(outline(script)))


def find_script(code: str, capabilities: Collection[str]) -> Found | Mistake | None:
    """The script, what is wrong with it, or None if it was not meant to run."""
    if not _MAY_BE_MEANT_TO_RUN.search(code):
        return None
    code = escape_quoted_fences(code)
    outlined = outline(code)
    top = top_level(outlined)
    wrapped = _PARENTHESIZED.match(top)
    start, end = wrapped.span("inside") if wrapped else (0, len(code))
    if wrapped:
        top = " " * start + top_level(outlined[start:end])
    function = _leading_function(outlined, top)
    uses_ctx = _uses_ctx(outlined, capabilities)
    if function and function.parameter in (None, "ctx", "itx"):
        if _TAKES_NEXT.match(outlined, function.start, function.end):
            return None  # It is middleware, as for Koa or Telegraf.
        is_clear = uses_ctx or bool(function.parameter and function.name in (None, "main", "run"))
        if function.name and not function.parameter and not uses_ctx:
            return _mistake(outlined, top, uses_ctx)
        after = outlined[function.end : end] + outlined[end + 1 :]
        is_named = function.name is not None
        # Stray closing brackets are left to the sandbox, whose syntax error gives their line.
        is_alone = not after.strip("; \t\n)]}")
        if is_alone and not (wrapped or function.is_declared):
            # Comments above it stay, so that an error's line number is the one the model wrote.
            is_exported = outlined[: function.start].strip()
            return Found(code[function.start :] if is_exported else code, is_clear, is_named)
        if function.parameter or uses_ctx or (wrapped and is_alone):
            call = _ONLY_A_CALL.fullmatch(after)
            if is_alone or (call and call["callee"] == (None if wrapped else function.name)):
                return Found(code[function.start : function.end], is_clear, is_named)
            return _mistake(outlined, top, uses_ctx) or Mistake.CODE_OUTSIDE_FUNCTION
        if not (function.name or wrapped):
            return _mistake(outlined, top, uses_ctx) or Mistake.CODE_OUTSIDE_FUNCTION
    elif function and function.parameter and not function.name:
        misnamed_ctx = rf"(?<![\w$.]){re.escape(function.parameter[:40])}"
        if _calls_a_capability(misnamed_ctx, outlined, capabilities):
            return Mistake.NO_FUNCTION
    return _mistake(outlined, top, uses_ctx)


def _leading_function(outlined: str, top: str) -> _Function | None:
    head = _FIRST_HEAD.match(top)
    body = head and (_FUNCTION_BODY if head["keyword"] else _ARROW_BODY).match(top, head.end())
    if not head or not body:
        return None
    name, parameter = head["variable"] or head["name"], _first_parameter(outlined, head)
    return _Function(head.start("function"), body.end(), name, parameter, bool(head["variable"]))


def _first_parameter(outlined: str, head: re.Match[str]) -> str | None:
    start = head.start("parameters" if head["keyword"] else "arrow_parameters")
    first = _FIRST_PARAMETER.match(outlined, start)
    return first[1] if first and first[1] != ")" else None


def _mistake(outlined: str, top: str, uses_ctx: bool) -> Mistake | None:
    scripts = sum(
        _first_parameter(outlined, head) in ("ctx", "itx") for head in _ANY_HEAD.finditer(top)
    )
    if scripts:
        return Mistake.SEVERAL_SCRIPTS if scripts > 1 else Mistake.CODE_OUTSIDE_FUNCTION
    return Mistake.NO_FUNCTION if _NOT_ASYNC.match(outlined) or uses_ctx else None


def _calls_a_capability(receiver: str, outlined: str, capabilities: Collection[str]) -> bool:
    return any(call[1] in capabilities for call in re.finditer(receiver + _MEMBER_CALL, outlined))


def _uses_ctx(outlined: str, capabilities: Collection[str]) -> bool:
    """Samples for a canvas, Koa or Telegraf have a `ctx` too, with other members."""
    if _calls_a_capability(_CTX, outlined, capabilities):
        return True
    return bool(_AWAITS_CTX.search(outlined)) and not _OWN_CTX.search(outlined)
