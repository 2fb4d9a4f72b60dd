"""What is shown of a reply at each character of its writing."""

import itertools

import pytest

from itx.agents.draft_text import draft_text

SCRIPT = "async (ctx) => {\n  return SECRET;\n}"


def drafts_of(reply):
    return [draft_text(reply[:end]) for end in range(len(reply) + 1)]


@pytest.mark.parametrize(
    "answer",
    [
        "Hello, world.\n\n- a < b\n- see [this](https://example.com) and `code`.",
        "Run:\n```sh\nls -l\n```\nand then\n```js\nconsole.log(1)\n```\nDone.",
        "Two things:\nlet me know (soon)\n(and) return it\nThanks.",
        "日本語 🎉",
    ],
)
def test_an_answer_only_grows(answer):
    drafts = drafts_of(answer)
    assert all(later.startswith(earlier) for earlier, later in itertools.pairwise(drafts))
    assert drafts[-1] == answer


@pytest.mark.parametrize(
    "thought",
    [
        "<think>SECRET</think>",
        '<thinking mode="x">SECRET\n</thinking>',
        "[THINK]SECRET[/THINK]",
        "◁think▷SECRET◁/think▷",
        "<|channel>thought SECRET<channel|>",
        "<|start|>assistant<|channel|>analysis<|message|>SECRET<|end|>",
    ],
)
@pytest.mark.parametrize("before", ["", "Well ", "Well.\n"])
def test_no_character_of_reasoning_is_shown(before, thought):
    drafts = drafts_of(f"{before}{thought}Yes.")
    assert all(f"{before}Yes.".startswith(draft) for draft in drafts), drafts
    assert drafts[-1] == f"{before}Yes."


@pytest.mark.parametrize(
    "script",
    [
        SCRIPT,
        f"```js\n{SCRIPT}\n```\nIt gave SECRET.",
        f"```\n{SCRIPT}\n```",
        f"~~~typescript\n// SECRET\n{SCRIPT}\n~~~",
        "const found = await ctx.fetch(SECRET);",
        "await ctx.fetch(SECRET);",
        "return ctx.fetch(SECRET);",
        "const { body } = await ctx.fetch(SECRET);",
        f"// SECRET\n{SCRIPT}",
        f"/* SECRET */\n{SCRIPT}",
        f"export default {SCRIPT}",
        f"({SCRIPT})(ctx)",
        '<tool_call>{"name": "SECRET"}',
    ],
)
@pytest.mark.parametrize("before", ["", "I will look.\n"])
def test_no_character_of_a_script_is_shown_and_its_preamble_is_withdrawn(before, script):
    drafts = drafts_of(before + script)
    assert all(before.startswith(draft) for draft in drafts), drafts
    assert (before.strip() in drafts, drafts[-1]) == (True, "")


def test_code_that_is_marked_for_showing_is_shown():
    assert draft_text(f"Here:\n```js show\n{SCRIPT}") == f"Here:\n```js\n{SCRIPT}"


def test_nor_is_a_script_that_follows_reasoning_on_the_same_line():
    assert set(drafts_of(f"Well <think>x</think>{SCRIPT}")) <= {"", "W", "We", "Wel", "Well"}
