"""Commands that start with `!`: undoing Slack's formatting to recover the script. Pure."""

import re

from itx.features.slack.markup import decoded, typed_link
from itx.features.slack.records import Received

STOP, HELP, PAUSE, RESUME = "stop", "help", "pause", "resume"

_STRAIGHT_QUOTES = str.maketrans({"“": '"', "”": '"', "„": '"', "‘": "'", "’": "'"})
_STRING = re.compile(
    r"""(?P<straight>["'`]) (?: \\. | (?!(?P=straight))[^\\] )* (?P<closed>(?P=straight))?
      | [“”„] (?: \\. | [^\\"“”„] )* ["“”„]?
      | [‘’] (?: \\. | [^\\'‘’] )* ['‘’]?""",
    re.DOTALL | re.VERBOSE,
)
_IN_BACKTICKS = re.compile(r"```(?:(?:js|javascript|ts)?\n)?(.*)```|`(.*)`", re.DOTALL)
_WORD = re.compile(rf"({STOP}|{HELP})(?:\(\))?(?:[\s!,;].*|\.)?", re.IGNORECASE | re.DOTALL)
"""Whoever types `!stop please` in a hurry must not get a syntax error."""
_SWITCH = re.compile(rf"({PAUSE}|{RESUME})(?:\s.*|[.!])?", re.IGNORECASE | re.DOTALL)
_MEMORY = re.compile(r"memory(?:\s(.*)|[.?!])?", re.IGNORECASE | re.DOTALL)
_NAME = re.compile(r"[A-Za-z_$][\w$]*")
_PATH = re.compile(r"[\w$.]+")
_JAVASCRIPT = re.compile(
    r"ctx|async|await|const|let|var|for|if|try|new|return|throw|typeof|console|crypto|"
    r"Array|BigInt|Date|Intl|JSON|Math|Number|Object|Promise|String|URL|"
    r"atob|btoa|parseInt|parseFloat|(?:en|de)codeURI(?:Component)?"
)


def command_in(received: Received) -> str | None:
    """What follows the `!`, if a person's message starts with one and a letter."""
    if received.stop:
        return STOP
    message = received.message
    if message is None or message.is_from_bot or received.only_change:
        return None
    if "!" not in (message.text or ""):
        return None
    mention = f"@{received.bot_user}"
    text = decoded(
        message.text or "", lambda *link: mention if link[0] == mention else _typed(*link)
    )
    text = text.replace("\u00a0", " ").strip().removeprefix(mention).removesuffix(mention)
    text = _without_backticks(text.lstrip(" \n:,"))
    typed = _without_backticks(text[1:]) if text.startswith("!`") else text[1:]
    if not (text.startswith("!") and typed[:1].isascii() and typed[:1].isalpha()):
        return None
    word = _WORD.fullmatch(typed) or _SWITCH.fullmatch(typed)
    return word[1].lower() if word else _straightened(typed).rstrip("; ")


def asks_memory(command: str | None) -> str | None:
    """The words to search for, which may be none, if the command is `!memory`."""
    found = _MEMORY.fullmatch(command or "")
    return found and (found[1] or "").strip()


def script_of(command: str) -> str:
    """`debug` is `ctx.debug()`: the leading `ctx.` and a last `()` may be left out."""
    first = _NAME.match(command)
    code = command if first and _JAVASCRIPT.fullmatch(first[0]) else f"ctx.{command}"
    return f"{code}()" if _PATH.fullmatch(code) and code.startswith("ctx.") else code


def _typed(target: str, label: str | None) -> str:
    """A person or a channel becomes its id, which is what a call takes."""
    if target.startswith("!"):  # As in `<!here>`, which is no command.
        return label or f"@{target[1:]}"
    return target[1:] if target[0] in "@#" else typed_link(target, label)


def _straightened(code: str) -> str:
    """Undo a keyboard's curling of quotes. Between straight ones, a curly one was meant."""
    return _STRING.sub(
        lambda string: string[0] if string["closed"] else string[0].translate(_STRAIGHT_QUOTES),
        code,
    )


def _without_backticks(text: str) -> str:
    found = _IN_BACKTICKS.fullmatch(text.strip())
    return (found[1] or found[2] or "").strip() if found else text.strip()
