"""Binding a secret to capabilities and agents, without its value."""

import pytest

from tests.support.applying import applied, run_apply, write
from tests.support.in_process import run_cli
from tests.support.web_server import Reply

OPS = """
capabilities:
  - name: ops
    source: |
      () => ({
        ping: async (url) => (await fetch(url, { headers: { key: 'getSecret("OPS")' } })).ok,
      })
"""


@pytest.fixture
def app(world, web):
    web.route("/ping", Reply())
    world.ok("PUT", "/secrets/OPS", {"value": "ops-token", "hosts": [web.host]})
    return world


def binding(world):
    (secret,) = world.ok("GET", "/secrets")["secrets"]
    return secret["capabilities"], secret["agents"]


def test_a_set_up_binds_a_secret_and_leaves_its_value(app, web, tmp_path):
    folder = write(tmp_path / "s", "secrets: [{key: OPS, capabilities: [ops]}]" + OPS)
    direct = f"fetch('{web.url('/ping')}', {{ headers: {{ key: 'getSecret(\"OPS\")' }} }})"

    assert "+ capabilities: [ops]" in applied(app, folder, "--dry-run")
    assert binding(app) == (None, None)
    applied(app, folder)

    assert app.error(direct)["code"] == "FORBIDDEN"
    assert app.result(f"ctx.ops.ping('{web.url('/ping')}')")
    assert [each.headers["key"] for each in web.received("/ping")] == ["ops-token"]
    assert applied(app, folder) == "No changes.\n"


def test_the_files_change_a_binding_but_pruning_never_lifts_it(app, tmp_path):
    folder = tmp_path / "s"
    applied(app, write(folder, "secrets: [{key: OPS, capabilities: [ops], agents: [a.]}]" + OPS))
    applied(app, write(folder, "secrets: [{key: OPS, agents: [b., b.]}]" + OPS))
    assert binding(app) == (None, ["b."])
    assert applied(app, folder) == "No changes.\n"

    applied(app, write(folder, "secrets: [OPS]"), "--prune")

    assert binding(app) == (None, ["b."])


def test_a_set_up_requires_the_fields_of_a_secret_and_cannot_allow_them(app, tmp_path):
    folder = write(tmp_path / "s", "secrets: [{key: OPS, fields: [api_key]}]" + OPS)
    assert "itx secrets set OPS --field api_key" in run_apply(app, folder).err

    assert run_cli(app, "secrets", "set", "OPS", "--field", "api_key", stdin=b"new").code == 0
    applied(app, folder)
    applied(app, write(folder, "secrets: [{key: OPS, fields: [api_key], agents: [a.]}]" + OPS))
    assert binding(app) == (None, ["a."])
    assert applied(app, folder) == "No changes.\n"


def test_a_limit_that_was_set_by_hand_is_not_dropped(app, tmp_path):
    assert run_cli(app, "secrets", "bind", "OPS", "--agent", "ops.").code == 0
    folder = write(tmp_path / "s", "secrets: [{key: OPS, capabilities: [ops]}]" + OPS)

    assert "itx secrets bind OPS --unset agents" in run_apply(app, folder).err
    assert binding(app) == (None, ["ops."])
    assert run_cli(app, "secrets", "bind", "OPS", "--unset", "agents").code == 0
    applied(app, folder)
    assert binding(app) == (["ops"], None)


@pytest.mark.parametrize(
    ("entry", "problem"),
    [
        ("{key: OTHER, agents: [a.]}", "no secret OTHER"),
        ("{key: OPS, capabilities: [opz]}", "no capability opz"),
        ("{key: OPS, capabilities: [fetch]}", "fetch is built in"),
        ("{key: OPS, agents: ['ops.*']}", "could never match"),
        ("{key: OPS, agents: []}", "from 1 to 100"),
        ("{key: OPS}", "capabilities or agents"),
        ("{key: OPS, value: hunter2}", "'value' is not a field"),
        ("{key: OPS, hosts: [other.test]}", "'hosts' is not a field"),
    ],
)
def test_a_binding_that_could_not_work_changes_nothing(local_world, tmp_path, entry, problem):
    local_world.ok("PUT", "/secrets/OPS", {"value": "ops-token", "hosts": ["ops.test"]})

    ran = run_apply(local_world, write(tmp_path / "s", f"secrets: [{entry}]"))

    assert ran.code == 1 and "itx.yaml:1: " in ran.err and problem in ran.err
    assert "hunter2" not in ran.err and binding(local_world) == (None, None)


def test_binding_needs_the_secret_and_cannot_change_its_hosts(app):
    assert app.http("PATCH", "/secrets/NONE/binding", {"agents": ["a."]}).status == 404
    assert app.http("PATCH", "/secrets/OPS/binding", {"hosts": ["other.test"]}).status == 400
    assert app.error("ctx.os.secrets.bind({ key: 'OPS' })")["code"] == "FORBIDDEN"


def test_a_set_up_needs_no_value_of_a_key_that_each_person_brings(local_world, tmp_path):
    server = "{url: 'https://tracker.example.com/mcp', headers: {key: 'getSecret(\"OWN\")'}}"
    setup = f"""
secrets: [{{key: OWN, per: person}}]
capabilities: [{{name: tracker, mcp: {server}}}]
people: [{{id: reviewer, name: Reviewer, role: member}}]
approvalRules: [{{path: tracker, approvers: [reviewer], selfApproval: false}}]
"""
    applied(local_world, write(tmp_path / "s", setup))
    assert local_world.ok("GET", "/approval-rules")["rules"][0]["selfApproval"] is False
