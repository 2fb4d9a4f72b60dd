import pytest

from tests.support.in_process import run_cli


@pytest.mark.parametrize(
    "command",
    [
        ("presets", "set", "p", "--capability", "stream", "--capability", "state"),
        ("agents", "settings", "a", "--set", '{"capabilities": ["stream", "state"]}'),
        ("presets", "set", "p", "--settings", '{"grants": {"capabilities": ["stream"]}}'),
        ("presets", "set", "p", "--settings", '{"trusted": ["a.test", "B0123456789", "stream"]}'),
    ],
)
def test_a_capability_that_is_not_there_is_refused_unless_it_comes_later(local_world, command):
    ran = run_cli(local_world, *command)
    assert ran.code == 1
    assert "no capability stream. Did you mean streams? Nothing was changed." in ran.err
    assert local_world.ok("GET", "/presets")["presets"] == []
    assert local_world.ok("GET", "/agents")["agents"] == []

    assert run_cli(local_world, *command, "--later").code == 0


@pytest.mark.parametrize("name", ["shop", "satte"], ids=["plain", "like a misspelt built-in"])
def test_a_capability_of_a_parent_context_is_there_for_its_sub_agent(local_world, name):
    code = f"""await ctx.caps.define({{ name: "{name}", source: "({{ get: () => 1 }})" }});
        await ctx.agents.create({{ name: "kid" }}); return 1"""
    local_world.result(code, agent="a")
    listing = ("--set", f'{{"capabilities": ["{name}"]}}')

    ran = run_cli(local_world, "agents", "settings", "a.kid", *listing)
    assert ran.code == 0, ran.err
    assert local_world.result(f"ctx.{name}.get()", agent="a.kid") == 1
    assert run_cli(local_world, "agents", "settings", "a.kid", *listing).code == 0
    assert run_cli(local_world, "agents", "settings", "b", *listing).code == 1


def test_a_secret_may_be_stored_before_its_capability(local_world):
    command = ("secrets", "set", "KEY", "--host", "a.test", "--capability", "shop")
    ran = run_cli(local_world, *command, stdin=b"a-long-value")

    assert ran.code == 0 and "no capability shop" in ran.err
