import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from itx.features.slack.markup import arguments_without_mentions, split_markdown, without_mentions


def code_in(text):
    return "".join(token.content for token in MarkdownIt().parse(text) if token.type == "fence")


def test_a_text_at_the_limit_is_one_message():
    assert [len(part) for part in split_markdown("x" * 12_000)] == [12_000]
    assert len(split_markdown("x" * 12_001)) == 2


def test_a_code_block_that_fits_moves_whole_to_the_next_part():
    block = "```py\n" + "a = 1\n\n" * 10 + "```"
    assert split_markdown("word " * 12 + "\n" + block, 100) == ["word " * 12, block]


def test_a_longer_one_is_closed_and_opened_again():
    code = "".join(f"  line {n}\n```\n" for n in range(3_000))
    parts = split_markdown(f"Here:\n````md\n{code}````\nThat is all.")
    assert "".join(map(code_in, parts)) == code
    assert all(part.count("````") in (0, 2) for part in parts)
    assert parts[-1].endswith("````\nThat is all.")


LINES = st.sampled_from(
    ["```", "~~~js", "", "- ```", "  a", "b " * 70, "😀" * 90, "c" * 250, "d\r"]
)


@settings(derandomize=True, max_examples=150, deadline=None, database=None)
@given(st.lists(LINES, max_size=25))
def test_every_part_fits_and_no_text_is_lost(lines):
    text = "\n".join(lines)
    parts = split_markdown(text, 100)
    assert all(part.strip() and len(part.encode("utf-16-le")) <= 200 for part in parts)
    assert [c for c in "".join(parts) if c in "abcd😀"] == [c for c in text if c in "abcd😀"]


@pytest.mark.parametrize("ping", ["<!channel>", "<!here|here>", "<!subteam^S1>", "@everyone"])
def test_a_crowd_is_never_pinged_and_the_text_looks_the_same(ping):
    safe = without_mentions(f"> {ping} `{ping}`")
    assert ping not in safe
    assert safe.replace("\u2060", "") == f"> {ping} `{ping}`"


def test_other_text_is_left_alone():
    text = "<!DOCTYPE html> <@UBOB> me@here.example @here/sdk a < b"
    assert without_mentions(text) == text


def test_a_cut_does_not_fall_inside_an_escape():
    assert split_markdown("&lt;" * 30, 100) == ["&lt;" * 24, "&lt;" * 6]


def test_no_part_of_a_message_pings_and_a_buttons_value_is_kept():
    button = {"type": "button", "text": {"text": "Go"}, "value": "@here"}
    blocks = [{"elements": [{"type": "broadcast", "range": "here"}, button]}]
    attachments = [{"fields": [{"value": "<!here>"}]}]
    assert arguments_without_mentions({"blocks": blocks, "attachments": attachments}) == {
        "blocks": [{"elements": [{"type": "text", "text": "@\u2060here"}, button]}],
        "attachments": [{"fields": [{"value": "<\u2060!here>"}]}],
    }
