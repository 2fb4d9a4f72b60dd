from itertools import accumulate

import pytest

from itx.platform.errors import ItxError
from itx.platform.jsontext import arguments_text, dump_json, most_depth, parse_json


@pytest.mark.parametrize("text", ['\ufeff{"a":\r\n"é"}', '\ufeff{"a":\r\n"é"}\r\n'.encode()])
def test_a_byte_order_mark_and_crlf_are_read_past(text):
    assert parse_json(text) == {"a": "é"}


@pytest.mark.parametrize("text", ["", "{", "[1,]", "NaN", "[-Infinity]", "1e999", b"\xff"])
def test_what_is_not_json_is_a_bad_request(text):
    with pytest.raises(ItxError, match="not valid JSON") as error:
        parse_json(text)
    assert error.value.code == "BAD_REQUEST"


@pytest.mark.parametrize("depth", [101, 100_000])
def test_nesting_past_the_limit_names_it(depth):
    with pytest.raises(ItxError, match="limit of 100 levels"):
        parse_json("[" * depth + "]" * depth)


def test_nesting_at_the_limit_and_brackets_in_text_are_fine():
    text = "[" * 100 + '"' + "{" * 500 + '"' + "]" * 100
    assert dump_json(parse_json(text)) == text


def test_half_a_surrogate_pair_is_replaced_and_a_whole_one_kept():
    assert parse_json(r'{"\udc00": "\ud83d\ude00\ud83d"}') == {"\ufffd": "😀\ufffd"}


@pytest.mark.parametrize(
    "text", ["{}", "[[[]]]", '{"a":{"b":{"c":{}}}}', '[{"a":[{"b":{}}]}]', '{"a":[{},{"b":[{}]}]}']
)
def test_no_value_is_deeper_than_the_bound_that_its_text_gives(text):
    depth = max(accumulate((char in "[{") - (char in "]}") for char in text))
    assert most_depth(text.encode()) >= depth


def test_the_bound_on_a_tables_depth_does_not_grow_with_its_rows():
    assert most_depth(dump_json({"rows": [{"a": 1}] * 1_000}).encode()) == 3


def test_only_a_text_of_several_lines_leaves_json_and_each_line_is_marked():
    letter = {"to": "a@example.com", "text": 'Say "hi"\\n\r\n"to": "b@example.com"'}

    assert arguments_text([1, {"to": "a"}]) == '1, {"to": "a"}'
    assert arguments_text([letter]).splitlines() == [
        "{",
        '  "to": "a@example.com",',
        '  "text":',
        r'    │ Say "hi"\\n\r',
        '    │ "to": "b@example.com"',
        "}",
    ]
