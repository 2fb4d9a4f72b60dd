"""`itx apply` says what each preset will be asked about."""

import json

import pytest

from tests.support.applying import applied, write

SETUP = """
presets:
  - {name: open}
  - {name: narrow, capabilities: [ops, crm]}
  - {name: quiet, capabilities: [state]}
  - {name: unguarded, guard: false}
  - {name: cloud, grants: {capabilities: [aws, payroll]}}
capabilities:
  - name: ops
    source: '() => ({ restart: () => fetch("https://ops.test/", { method: "POST" }) })'
mcpServers:
  - {name: crm, url: "https://crm.test/mcp"}
  - {name: payroll, url: "https://payroll.test/mcp", private: true}
approvalRules:
  - {path: ops.restart, approvers: [U0123456789]}
  - {path: gmail, hold: false, guard: false}
"""


@pytest.fixture
def folder(local_world, tmp_path):
    for key in ("LOOSE", "BOUND"):
        local_world.ok("PUT", f"/secrets/{key}", {"value": "a-value", "hosts": ["ops.test"]})
    return write(tmp_path / "s", SETUP + "secrets: [{key: BOUND, capabilities: [ops]}]")


def test_each_preset_is_told_only_of_what_it_can_meet(local_world, folder):
    report = json.loads(applied(local_world, folder, "--dry-run", "--json"))
    asks = {each["preset"]: "\n".join(each["asks"]) for each in report["presets"]}

    def told(words):
        return {preset for preset, text in asks.items() if words in text}

    assert told("ops.restart, by a rule, for U0123456789") == asks.keys() - {"quiet"}
    assert told("the tools of crm") == {"open", "narrow", "cloud"}
    assert told("first use of crm") == told("writes that ops makes") == {"open", "cloud"}
    assert told("bound to nobody: LOOSE") == told("untrusted text") == {"open", "cloud"}
    assert told("payroll") == told("AWS") == {"cloud"}
    assert told("BOUND") == told("Gmail") == set()
    assert asks["quiet"] == ""


def test_naming_a_capability_that_fetches_any_host_does_not_silence_it(local_world, tmp_path):
    setup = """
presets: [{name: reader, capabilities: [web]}]
capabilities: [{name: web, source: "() => ({ get: (url) => fetch(url) })"}]
"""
    shown = applied(local_world, write(tmp_path / "s", setup))
    assert "will ask before:\n  requests of web after outside text" in shown


def test_it_is_shown_with_the_changes(local_world, folder):
    shown = applied(local_world, folder)

    assert "The preset narrow will ask before:\n  ops.restart" in shown
    assert "The preset quiet will ask about nothing.\n" in shown
    assert "The preset unguarded, whose guard is off, will ask before:" in shown
    assert "  but not gmail, by a rule\n" in shown
    assert applied(local_world, folder) == "No changes.\n"
