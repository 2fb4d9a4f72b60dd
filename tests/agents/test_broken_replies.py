"""A reply that broke off is billed, so it counts against the budget and in the usage."""

import pytest

from itx.agents.budgets import Budgets
from tests.support.model_server import Reply


@pytest.mark.parametrize("through_a_script", [False, True])
def test_a_broken_reply_uses_up_the_budget_and_is_reported(local_world, through_a_script):
    local_world.ok("PUT", "/presets/all", {"prefix": "", "limits": {"dailyTokens": 1_000}})
    local_world.model.say(Reply("Hal", stop="error", output_tokens=5_000), "Whole.")
    if through_a_script:
        assert local_world.result("ctx.ai.run(null, 'Hi').text", agent="a") == "Whole."
    else:
        local_world.send("a", "Hi")
        local_world.settle()
    local_world.send("a", "Again")
    local_world.settle()

    assert local_world.said("a")[-1].startswith("I have paused.")
    (reported,) = local_world.ok("GET", "/usage")["usage"]
    assert reported["outputTokens"] == local_world.agent("a")["usage"]["outputTokens"] > 5_000


def test_a_failure_to_count_a_broken_reply_does_not_end_the_retries(local_world, monkeypatch):
    def fail(*_):
        raise OSError("The table is busy.")

    monkeypatch.setattr(Budgets, "spend", fail)
    local_world.model.say(Reply("Hal", stop="error"), "Whole.")
    local_world.send("a", "Hi")
    local_world.settle()
    assert local_world.said("a") == ["Whole."]
