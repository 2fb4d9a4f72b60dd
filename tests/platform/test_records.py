"""A long list or dict of wrong items costs one error, wherever it is sent."""

import pytest
from pydantic import ValidationError

from itx.platform.records import Input, Record, adapter_of


class Inner(Record):
    names: list[str] = []


class Outer(Input):
    default: list[int] | None = None
    inners: list[Inner] = []
    by_name: dict[str, tuple[int, ...]] = {}
    unique: frozenset[int] = frozenset()


MANY = ["x"] * 1_000


@pytest.mark.parametrize(
    "given",
    [
        {"default": MANY},
        {"inners": [{"names": [0] * 1_000}] * 100},
        {"byName": {str(n): MANY for n in range(100)}},
        {"unique": MANY},
        {str(n): 0 for n in range(1_000)},
    ],
)
def test_a_record_stops_at_the_first_wrong_item(given):
    with pytest.raises(ValidationError) as caught:
        Outer.model_validate(given)
    assert caught.value.error_count() == 1


@pytest.mark.parametrize("hint", [list[int], dict[str, int] | list[list[int]], list[Inner] | None])
def test_so_does_any_other_type(hint):
    with pytest.raises(ValidationError) as caught:
        adapter_of(hint).validate_python(MANY)
    assert caught.value.error_count() <= 2


def test_a_scripts_call_and_the_api_name_only_the_first(local_world):
    error = local_world.error("ctx.workspace.writeFile('f', Array(1e4).fill(null))")
    assert [each["field"][-2:] for each in error["details"]["problems"]] == ["tr", ".0"]
    answer = local_world.http("PUT", "/secrets/KEY", {"value": "v" * 20, "hosts": [0] * 50})
    assert [each["field"] for each in answer.json["error"]["details"]["problems"]] == ["hosts.0"]


def test_mcp_refuses_a_large_envelope_and_takes_large_arguments(local_world):
    def post(method, params):
        body = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
        headers = {"content-type": "application/json"}
        return local_world.http("POST", "//mcp", body, headers=headers).json

    client = {"name": "c", "version": "1", "icons": [0] * 5_000}
    assert post("initialize", {"clientInfo": client})["error"]["data"]["code"] == "TOO_LARGE"
    arguments = {"code": "1", "vars": {"many": [0] * 5_000}, "wait": 0}
    assert not post("tools/call", {"name": "run_script", "arguments": arguments})["result"][
        "isError"
    ]
