"""A command that changes a thing keeps what it leaves out, and only `--unset` clears a field."""

import json
import shlex

import pytest

from tests.support.applying import applied, with_runner, write
from tests.support.in_process import client_of, run_cli

ROLE = "arn:aws:iam::123456789012:role/"


@pytest.fixture
def itx(world, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(command, stdin=b"a-long-value"):
        ran = run_cli(world, *shlex.split(command), "--json", stdin=stdin, through=with_runner)
        assert ran.code == 0, ran.err
        return json.loads(ran.out)

    return run


@pytest.mark.parametrize(
    ("command", "first", "second", "kept", "field"),
    [
        ("secrets set K", "--host a.test --capability ops", "", ["ops"], "capabilities"),
        ("secrets set K", "--host a.test --agent ops.", "--host b.test", ["ops."], "agents"),
        ("presets set p", "--capability fetch", "--instructions Hi", ["fetch"], "capabilities"),
        ("presets set p", "--prefix ops.", "--model openai:m", "ops.", "prefix"),
        ("slack channels set C1234", "--threads-per-hour 5", "--bot B12", 5, "threadsPerHour"),
        ("slack channels set C1234", "--bot B12", "--threads-per-hour 5", ["B12"], "bots"),
        ("schedules set s", "--every 1h --code 1 --preset base", "--every 2h", "base", "preset"),
        ("webhooks set w", "--verify github --code 1 --event push", "--code 2", ["push"], "events"),
    ],
)
def test_a_field_stays_until_it_is_unset(itx, command, first, second, kept, field):
    itx("presets set base")
    itx(f"{command} {first}")

    assert itx(f"{command} {second}")[field] == kept
    assert not itx(f"{command} --unset {field}")[field]


def test_a_channel_takes_approvals_until_that_is_turned_off(itx):
    itx("slack channels set C1234 --approvals")
    assert itx("slack channels set C1234 --bot B12")["approvals"]
    assert not itx("slack channels set C1234 --no-approvals")["approvals"]


def test_one_of_some_alternatives_replaces_the_others(itx):
    itx("schedules set s --agent a --every 1h --code 1")
    saved = itx("schedules set s --agent a --cron @daily --message Hi")
    assert (saved["every"], saved["code"]) == (None, None)

    itx("secrets set K --host a.test")
    itx("webhooks set w --verify github --agent a --message Hi --secret-name K")
    assert itx("webhooks set w --deduplicate-by body")["secretName"] == "K"
    saved = itx("webhooks set w --code 1 --secret-stdin")
    assert (saved["message"], saved["secretName"], saved["deduplicateBy"]) == (None, None, "body")


def test_one_limit_of_an_agents_changes_and_the_others_stay(itx):
    itx("""agents settings a --set '{"capabilities": [], "limits": {"dailyTokens": 9}}'""")
    own = itx("""agents settings a --set '{"limits": {"outputTokens": 5}}'""")["own"]
    assert (own["capabilities"], own["limits"]["dailyTokens"]) == ([], 9)

    assert not any(itx("agents settings a --unset limits")["own"]["limits"].values())


def test_a_capability_keeps_its_note_its_source_and_its_address(itx):
    source = b"() => ({ fetch: () => new Response('hi') })"
    itx("caps define site - --http private --instructions Old", source)

    assert itx("caps define site -", source)["url"]
    assert itx("caps get site")["instructions"] == "Old"
    assert itx("caps define site --instructions New --unset http")["url"] is None
    assert itx("caps get site")["definition"]["source"] == source.decode()


def test_headers_stay_with_their_server(itx):
    def headers_after(options):
        itx(f"caps define tools {options}")
        (tools,) = (each for each in itx("caps list") if each["name"] == "tools")
        return tools["definition"]["mcp"]["headers"]

    assert headers_after("--mcp https://127.0.0.1:1/a --header 'X-Key: 1'") == {"X-Key": "1"}
    assert headers_after("--mcp https://127.0.0.1:1/a --instructions Hi") == {"X-Key": "1"}
    assert headers_after("--mcp https://127.0.0.1:1/b") == {}


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("secrets set K", "hosts must name"),
        ("webhooks set w --code 1", "verify: required"),
        ("caps define c --instructions Hi", "Give either source"),
        ("presets set p --unset name", "Name one of"),
        ("presets set p --prefix a --unset prefix", "also being set"),
        (f"presets set p --instructions {__file__}", "is a file"),
        ("presets set p --instructions @/dev/null", "is empty"),
    ],
)
def test_what_cannot_be_meant_is_refused(world, command, cause):
    ran = run_cli(world, *command.split(), stdin=b"a-long-value")
    assert ran.code and cause in ran.err


def test_the_client_keeps_limits_too(world):
    client = client_of(world)
    client.secrets.put("K", "first-value", ["a.test"], capabilities=["ops"])
    assert client.secrets.put("K", "second-value", ["a.test"]).capabilities == ["ops"]

    client.aws.put(f"{ROLE}a", region="eu-west-1")
    assert client.aws.update(role_arn=f"{ROLE}b").region == "eu-west-1"

    client.repository.put("https://a.test/r", agents=["ops."], token='getSecret("K")')
    moved = client.repository.update(url="https://b.test/r").repository
    assert (moved.agents, moved.token) == (["ops."], None)


def test_apply_removes_what_has_left_the_files(world, tmp_path):
    fuller = """
        presets: [{name: p, capabilities: [fetch], limits: {dailyTokens: 9}}]
        schedules: [{key: s, every: 1h, code: "1", preset: p}]
        capabilities: [{name: c, source: "() => ({ fetch() {} })", http: public, instructions: Hi}]
    """
    barer = """
        presets: [{name: p}]
        schedules: [{key: s, every: 1h, code: "1"}]
        capabilities: [{name: c, source: "() => ({ fetch() {} })"}]
    """
    applied(world, write(tmp_path / "setup", fuller))

    assert "Made 3 changes" in applied(world, write(tmp_path / "setup", barer))
    assert applied(world, tmp_path / "setup") == "No changes.\n"


def test_null_clears_a_capabilitys_instructions(world, itx):
    itx("caps define docs --mcp https://docs.test/mcp --instructions Search-first")
    assert "Search-first" in json.dumps(itx("caps list"))

    world.ok("PATCH", "/caps/docs", {"instructions": None})
    assert "Search-first" not in json.dumps(itx("caps list"))


def test_a_limit_with_a_point_between_its_thousands_is_refused(local_world):
    limits = '{"limits": {"dailyTokens": 500.000}}'
    ran = run_cli(local_world, "presets", "set", "p", "--settings", limits)
    assert ran.code == 1 and "Write 500000 or 500." in ran.err
