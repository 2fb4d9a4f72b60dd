"""What a model's reply asks for: a script to run, an answer to send, a correction, or nothing."""

import re
from collections.abc import Collection
from dataclasses import dataclass, field, replace

from itx.agents.reply_markdown import (
    BARE_TOOL_CALL,
    Fence,
    Parts,
    Prose,
    after_leading_thoughts,
    split_reply,
)
from itx.agents.script_shape import Found, Mistake, find_script
from itx.models.model import StopReason
from itx.platform.decoding import without_bom
from itx.platform.jsontext import Json
from itx.platform.texts import packaged_text

_DECLINED = "The model declined to answer this. Try putting it another way."
_STARTS_AS_CODE = re.compile(r"[/(]|(?:async|export|const|let|var)\b")
_UNFENCED_CODE = re.compile(
    r"""^[ \t]*+(?:
        async\s*+(?:function\b[\w$ ]*+)?\(?\s*+(?:ctx|itx)\b[^\n{]*+\{[ \t]*+(?:$|[^\n]*\};?$)
      | (?:(?:const|let)\ \w++\ =\ )?(?:await|return)\ (?:ctx|itx)(?:\.\w++)++\(
    )""",
    re.MULTILINE | re.VERBOSE,
)


@dataclass(frozen=True)
class _ParsedReply:
    remembered: str = field(default="", kw_only=True, compare=False)
    """The reply as later prompts show it."""


@dataclass(frozen=True)
class Script(_ParsedReply):
    code: str
    purpose: str = field(default="", compare=False)
    """The text before it, which anyone who is asked to approve one of its calls is shown."""


@dataclass(frozen=True)
class Answer(_ParsedReply):
    """The text is sent to the user."""

    text: str
    data: Json = None


@dataclass(frozen=True)
class Feedback(_ParsedReply):
    """The model is told what to correct. Nothing runs and nothing is sent."""

    text: str
    partial_answer: str | None = None
    """What the user can be given instead, if the model has had this correction already."""
    mistake: str = ""


@dataclass(frozen=True)
class Quiet(_ParsedReply):
    """The turn ends."""


ParsedReply = Script | Answer | Feedback | Quiet


def read_reply(
    text: str, stop_reason: StopReason = "end", capabilities: Collection[str] = ()
) -> ParsedReply:
    """`capabilities` are the names on the agent's `ctx`, which tell it from any other `ctx`."""
    whole = without_bom(text).replace("\r\n", "\n")
    text = after_leading_thoughts(whole)
    parts = split_reply(text)
    found: str | Mistake | None
    if bare := _bare_script(text.strip(), parts.written, capabilities):
        found, remembered, parts = bare, bare, Parts([Prose(bare)])
    else:
        found, remembered = _fenced_script(parts, capabilities)
    has_reasoning = stop_reason == "reasoning_only" or parts.written != whole.strip()
    parsed = replace(_parsed(parts, found, stop_reason, has_reasoning), remembered=remembered)
    if isinstance(parsed, Script) and not bare and isinstance(parts.blocks[0], Prose):
        return replace(parsed, purpose=parts.blocks[0].written.strip())
    return parsed


def summary_in(text: str, stop_reason: StopReason) -> str | None:
    """The summary that a model was asked for, if it wrote a whole one."""
    parts = split_reply(after_leading_thoughts(text))
    is_whole = stop_reason == "end" and not parts.ends_in_thought and not parts.has_tool_call
    return (parts.written or None) if is_whole else None


def _parsed(
    parts: Parts, found: str | Mistake | None, stop_reason: StopReason, has_reasoning: bool
) -> ParsedReply:
    visible = parts.for_user
    if stop_reason == "refused":
        return Answer(visible if visible and not found else _DECLINED)
    if stop_reason == "tool_call" or parts.has_tool_call or BARE_TOOL_CALL.match(visible):
        return _feedback(Mistake.TOOL_CALL)
    # What was cut off may have been the rest of the script, or a second one that replaced it.
    if stop_reason == "length":
        if found or visible.startswith("async "):
            return _feedback(Mistake.CUT_SCRIPT)
        if not visible:
            return _feedback(Mistake.UNFINISHED_THINKING)
        return replace(_feedback(Mistake.CUT_ANSWER), partial_answer=visible)
    if found:
        return Script(found) if isinstance(found, str) else _feedback(found)
    if any(map(str.strip, parts.prose)) or any(fence.code for fence in parts.fences):
        return Answer(visible)
    if parts.ends_in_thought:
        return _feedback(Mistake.UNFINISHED_THINKING)
    return _feedback(Mistake.ONLY_REASONING) if has_reasoning else Quiet()


def _bare_script(whole: str, visible: str, capabilities: Collection[str]) -> str | None:
    """The whole reply comes first, since a think tag in a script's string is no think tag."""
    for text in dict.fromkeys((whole, visible)):
        found = find_script(text, capabilities) if _STARTS_AS_CODE.match(text) else None
        if isinstance(found, Found):
            return found.code
    return None


def _fenced_script(parts: Parts, capabilities: Collection[str]) -> tuple[str | Mistake | None, str]:
    """The script or what is wrong with it, and the reply as it is to be remembered."""
    is_alone = len(parts.fences) == 1 and not any(map(str.strip, parts.prose))
    scripts: list[Found] = []
    mistakes, remembered = [], ""
    for block in parts.blocks:
        found = None
        if isinstance(block, Fence) and block.may_run:
            found = find_script(block.code, capabilities)
        if isinstance(found, Found) and (found.is_clear or is_alone):
            remembered += f"\n{block.written}" if scripts else block.written
            scripts.append(found)
        elif not scripts:  # What follows a script was written without its result, so is a guess.
            remembered += block.written
        if isinstance(found, Mistake):
            mistakes.append(found)
    if len(scripts) == 1 and scripts[0].is_named and not is_alone:
        return Mistake.SCRIPT_OR_SAMPLE, parts.written
    return _script_or_mistake(parts, scripts, mistakes), remembered.strip()


def _script_or_mistake(
    parts: Parts, scripts: list[Found], mistakes: list[Mistake]
) -> str | Mistake | None:
    if len(scripts) > 1:
        return Mistake.SEVERAL_SCRIPTS
    # Other code beside a script, even code that uses ctx, is there to explain it.
    if scripts:
        shows = any(fence.is_shown for fence in parts.fences)
        return Mistake.SHOWN_BESIDE_SCRIPT if shows else scripts[0].code
    if mistakes:
        return mistakes[0]
    unmarked = [fence.code for fence in parts.fences if not fence.language]
    if any(map(_UNFENCED_CODE.search, [*unmarked, *parts.prose])):
        return Mistake.NOT_FENCED
    return None


def _feedback(mistake: Mistake) -> Feedback:
    text = packaged_text("itx.agents", f"prompts/feedback/{mistake.value}.txt")
    return Feedback(text, mistake=mistake.value.replace("_", " "))
