"""A write with `expected` never lands on top of a change that its sender has not read."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from itx.contexts.registry import Registry
from tests.support.web_server import Reply

CONFLICT = (409, "CONFLICT")
SECRET = {"value": "first-value", "hosts": ["a.test"], "agents": ["ops."]}
GITHUB = {"provider": "github", "oauth": {"clientId": "i", "clientSecret": "s"}}


def secrets(world):
    return world.ok("GET", "/secrets")["secrets"]


def test_if_absent_only_creates(world):
    created = world.ok("PUT", "/secrets/K", {**SECRET, "ifAbsent": True})
    again = {"value": "second-value", "hosts": ["b.test"], "ifAbsent": True}

    assert world.http("PUT", "/secrets/K", again).error == CONFLICT
    assert secrets(world) == [created]


@pytest.mark.parametrize(
    ("method", "path", "body"),
    [("PUT", "/secrets/K", {"value": "second-value"}), ("PATCH", "/secrets/K/binding", {})],
)
def test_a_secret_is_changed_only_from_what_was_read(world, method, path, body):
    stale = world.ok("PUT", "/secrets/K", SECRET)
    fresh = world.ok("PATCH", "/secrets/K/binding", {"agents": ["ops.eu."]})
    change = {**body, "agents": None}

    assert world.http(method, path, {**change, "expected": stale}).error == CONFLICT
    assert secrets(world) == [fresh]
    assert world.ok(method, path, {**change, "expected": fresh})["agents"] is None


def test_what_was_deleted_is_not_brought_back(world):
    read = world.ok("PUT", "/secrets/K", SECRET)
    world.ok("DELETE", "/secrets/K")
    settings = {"instructions": "Hi", "expected": {"instructions": None}}

    assert world.http("PUT", "/secrets/K", {**SECRET, "expected": read}).error == CONFLICT
    assert world.http("PATCH", "/agents/a/settings", settings).error == (404, "NOT_FOUND")
    assert (secrets(world), world.ok("GET", "/agents")["agents"]) == ([], [])


def test_settings_are_compared_as_they_are_in_force_and_only_where_named(world):
    world.ok("PUT", "/presets/team", {"prefix": "", "limits": {"dailyTokens": 9}})
    world.ok("PUT", "/agents/a/settings", {"limits": {"outputTokens": 5}})

    def save(read):
        body = {"limits": {"dailyTokens": 7}, "expected": {"limits": read}}
        return world.http("PATCH", "/agents/a/settings", body)

    assert save({"dailyTokens": None}).error == CONFLICT
    assert save({"dailyTokns": 9}).error == (400, "BAD_REQUEST")
    assert save({"dailyTokens": 9}).status == 200


def test_of_several_writers_who_read_the_same_one_wins(local_world):
    local_world.ok("PUT", "/agents/a/settings", {})

    def save(text):
        body = {"instructions": text, "expected": {"instructions": None}}
        return local_world.http("PATCH", "/agents/a/settings", body).status

    with ThreadPoolExecutor() as pool:
        assert sorted(pool.map(save, "abcd")) == [200, 409, 409, 409]


SETTINGS = [
    ("PATCH", "/presets/p", {"instructions": "a"}, {"instructions": "b"}),
    ("PATCH", "/slack/channels/C0123456789", {"threadsPerHour": 1}, {"threadsPerHour": 2}),
    ("PATCH", "/webhooks/w", {"verify": "github", "agent": "a"}, {"agent": "b"}),
    ("PATCH", "/schedules/s", {"every": "1h", "code": "1"}, {"every": "2h"}),
    ("PUT", "/budgets/person:*", {"dailyTokens": 1}, {"dailyTokens": 2}),
    ("PATCH", "/caps/c", {"mcp": "https://a.test", "instructions": "a"}, {"instructions": "b"}),
    ("PATCH", "/people/dev", {"name": "a", "role": "member"}, {"name": "b"}),
    ("PATCH", "/outgoing-webhooks/o", {"url": "https://a.test"}, {"url": "https://b.test"}),
    ("PUT", "/connections/C", {**GITHUB, "agents": ["a"]}, {"agents": ["b"]}),
]


@pytest.mark.parametrize(("method", "path", "first", "second"), SETTINGS)
def test_a_setting_is_neither_replaced_nor_brought_back_unread(world, method, path, first, second):
    def write(body, **condition):
        return world.http(method, path, {**(first if method == "PUT" else {}), **body, **condition})

    read = {name: first[name] for name in second}
    assert write(first, ifAbsent=True).status == 200
    assert write(first, ifAbsent=True).error == CONFLICT
    assert write(second, expected=read).status == 200
    assert write(first, expected=read).error == CONFLICT
    assert write(second, expected=second).status == 200
    world.ok("DELETE", path)
    assert write(first, expected=second).error == CONFLICT


@pytest.mark.parametrize(
    ("path", "field", "values"),
    [
        ("/approval-rules", "rules", [[{"path": "fetch"}], [{"path": "state"}]]),
        ("/budget", "dailyTokens", [1, 2]),
        ("/retention", "days", [1, 2]),
    ],
)
def test_of_two_changes_to_what_both_read_one_is_refused(world, path, field, values):
    expected = {field: world.ok("GET", path)[field]}
    with ThreadPoolExecutor(2) as pool:
        bodies = [{field: value, "expected": expected} for value in values]
        answers = list(pool.map(lambda body: world.http("PUT", path, body), bodies))

    assert sorted(each.status for each in answers) == [200, 409]
    assert world.ok("GET", path)[field] in [each.json.get(field) for each in answers]


@pytest.mark.parametrize(
    ("method", "path", "body"),
    [
        ("PATCH", "/caps/srv", {"instructions": "Later."}),
        ("PUT", "/caps/srv", {"instructions": "Later.", "mcp": {"url": "https://a.test/mcp"}}),
        ("PATCH", "/mcp-servers/srv", {"instructions": "Later."}),
        ("PUT", "/mcp-servers/srv", {"instructions": "Later.", "url": "https://a.test/mcp"}),
    ],
)
def test_a_merge_keeps_what_another_changed_in_the_capability_meanwhile(
    world, monkeypatch, method, path, body
):
    world.ok("PUT", "/caps/srv", {"mcp": {"url": "https://a.test/mcp"}})
    define = Registry.define

    def after_another(*arguments, **options):
        monkeypatch.setattr(Registry, "define", define)
        world.ok("PATCH", "/caps/srv", {"private": True})
        return define(*arguments, **options)

    monkeypatch.setattr(Registry, "define", after_another)
    world.ok(method, path, body)
    (saved,) = (each for each in world.ok("GET", "/caps")["caps"] if each["name"] == "srv")
    assert (saved["private"], saved["instructions"]) == (True, "Later.")


def test_a_merge_that_loses_a_race_does_not_fetch_its_document_again(world, web, monkeypatch):
    web.route("/api.json", Reply(json={"openapi": "3.0.0", "paths": {}}))
    define = Registry.define

    def after_another(*arguments, **options):
        monkeypatch.setattr(Registry, "define", define)
        world.ok("PUT", "/caps/shop", {"mcp": {"url": "https://a.test/mcp"}, "private": True})
        return define(*arguments, **options)

    monkeypatch.setattr(Registry, "define", after_another)
    world.ok("PUT", "/caps/shop", {"openapi": {"url": web.url("/api.json")}})

    (saved,) = (each for each in world.ok("GET", "/caps")["caps"] if each["name"] == "shop")
    assert (saved["kind"], saved["private"], len(web.requests)) == ("openapi", True, 1)
