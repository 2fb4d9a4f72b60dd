"""The examples are those of the table of styles in OpenAPI 3.1.1."""

import pytest

from itx.features.openapi.operations import Parameter
from itx.features.openapi.styles import in_path, in_query

VALUES = ["blue", ["blue", "black"], {"R": 100, "G": 200}]


@pytest.mark.parametrize(
    ("style", "explode", "expected"),
    [
        ("matrix", False, [";color=blue", ";color=blue,black", ";color=R,100,G,200"]),
        ("matrix", True, [";color=blue", ";color=blue;color=black", ";R=100;G=200"]),
        ("label", False, [".blue", ".blue,black", ".R,100,G,200"]),
        ("label", True, [".blue", ".blue.black", ".R=100.G=200"]),
        ("simple", False, ["blue", "blue,black", "R,100,G,200"]),
        ("simple", True, ["blue", "blue,black", "R=100,G=200"]),
    ],
)
def test_in_a_path(style, explode, expected):
    assert [in_path(Parameter("color", "path", style, explode), it) for it in VALUES] == expected


@pytest.mark.parametrize(
    ("style", "explode", "expected"),
    [
        ("form", False, ["color=blue,black", "color=R,100,G,200"]),
        ("form", True, ["color=blue&color=black", "R=100&G=200"]),
        ("spaceDelimited", False, ["color=blue%20black", "color=R%20100%20G%20200"]),
        ("pipeDelimited", False, ["color=blue%7Cblack", "color=R%7C100%7CG%7C200"]),
        ("deepObject", True, ["color%5BR%5D=100&color%5BG%5D=200"]),
    ],
)
def test_in_a_query(style, explode, expected):
    color = Parameter("color", "query", style, explode)
    assert ["&".join(in_query(color, it)) for it in VALUES[-len(expected) :]] == expected


def test_no_value_can_add_a_parameter():
    reserved = Parameter("q", "query", "form", True, allows_reserved=True)
    as_json = Parameter("q", "query", "form", True, is_json=True)

    assert in_query(reserved, "a/b&admin=1#") == ["q=a/b%26admin%3D1%23"]
    assert in_query(as_json, {"a": [1]}) == ["q=%7B%22a%22%3A%5B1%5D%7D"]
