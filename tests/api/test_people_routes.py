"""Managing people, and the names that stand for actors."""

import pytest

from itx.access.tokens import Tokens
from tests.support.applying import applied, write
from tests.support.in_process import run_cli


def ids(world):
    return [each["id"] for each in world.ok("GET", "/people")["people"]]


def test_people_are_listed_in_pages_and_a_new_role_applies_at_once(world):
    token = world.person("author", "admin", email="author@example.com")
    world.person("reviewer")
    first = world.ok("GET", "/people", token=token, limit=1)
    assert world.ok("GET", "/people", after=first["next"])["people"][0]["id"] == "reviewer"

    changed = world.ok("PATCH", "/people/author", {"role": "viewer"})

    assert changed == {**first["people"][0], "role": "viewer"}
    assert world.http("GET", "/people", token=token).error == (403, "FORBIDDEN")
    assert world.ok("GET", "//v1/whoami", token=token)["role"] == "viewer"


@pytest.mark.parametrize(
    "wrong", [{"role": "owner"}, {"name": " "}, {"name": "a\nb"}, {"slack": "@a"}, {"email": "a"}]
)
def test_a_wrong_field_is_named(local_world, wrong):
    answer = local_world.http("PUT", "/people/a", {"name": "A", "role": "member", **wrong})

    assert answer.status == 400
    assert next(iter(wrong)) in answer.json["error"]["message"]


def test_a_deletion_that_crashes_ends_access_at_once_and_is_finished_later(world, monkeypatch):
    token = world.person("author", "admin")
    world.ok("PUT", "/schedules/theirs", {"every": "1h", "code": "async () => 1"}, token=token)
    with monkeypatch.context() as patched:
        patched.setattr(Tokens, "forget_person", lambda *_: 1 / 0)
        assert world.http("DELETE", "/people/author").status == 500
    assert world.http("GET", "/agents", token=token).status == 401
    successor = world.person("author")

    world.advance(61)

    assert world.ok("GET", "/schedules")["schedules"] == []
    assert len(world.ok("GET", "/tokens")["tokens"]) == 1
    assert world.http("GET", "/agents", token=successor).status == 200


def test_records_show_the_name_at_the_time_and_a_revoked_tokens_label(local_world):
    world, note = local_world, {"text": "Hello.", "policy": "dont-trigger-request"}
    deploys = world.ok("POST", "/tokens", {"label": "deploys"})
    for token in (world.person("author"), deploys["token"]):
        world.ok("POST", "/agents/a/messages", note, token=token)
        world.ok("POST", "/executions", {"code": "async () => 1", "agent": "a"}, token=token)
    world.ok("PATCH", "/people/author", {"name": "Renamed"})
    world.ok("DELETE", f"/tokens/{deploys['tokenId']}")

    for command in (["tail", "a"], ["executions", "list"], ["audit", "--agent", "a"]):
        shown = run_cli(world, *command).out
        assert "Author" in shown and "deploys" in shown, shown
        assert "tok_" not in shown and "Renamed" not in shown, shown


def test_the_command_changes_only_what_it_is_given(local_world):
    assert "name" in run_cli(local_world, "people", "set", "author", "--role", "member").err
    run_cli(local_world, "people", "set", "author", "--role", "member", "--name", "Author")
    run_cli(local_world, "people", "set", "author", "--slack", "U1")
    token = run_cli(local_world, "tokens", "create", "--person", "author").out.strip()

    listed = run_cli(local_world, "people").out.split()
    assert listed[5:] == ["author", "Author", "member", "-", "U1"]
    assert "author" in run_cli(local_world, "whoami", ITX_TOKEN=token).out
    assert run_cli(local_world, "people", "delete", "author").code == 0
    assert ids(local_world) == []


def test_a_set_up_adds_people_and_prunes_only_its_own(local_world, tmp_path):
    world, folder = local_world, tmp_path / "setup"
    world.person("other")
    write(folder, "people:\n  - { id: author, name: Author, role: member, slack: U1 }")
    applied(world, folder)
    assert ids(world) == ["author", "other"]
    assert "person author" not in applied(world, folder)

    applied(world, write(folder, "people: []"), "--prune")

    assert ids(world) == ["other"]


@pytest.mark.parametrize(
    ("was", "now", "goes_on"),
    [
        ("admin", None, False),
        ("admin", "member", False),
        ("member", "viewer", False),
        ("member", "admin", True),
    ],
)
def test_a_parked_script_keeps_no_authority_that_its_person_has_lost(
    local_world, was, now, goes_on
):
    world, token = local_world, local_world.person("author", was)
    code = "async (ctx) => { await ctx.sleep(3_600_000); await ctx.state.set('went', 'on') }"
    started = world.ok("POST", "/executions", {"code": code, "agent": "a"}, token=token)
    world.settle()
    world.ok("PATCH" if now else "DELETE", "/people/author", now and {"role": now})

    world.advance(3601)

    error = world.execution(started["executionId"])["error"]
    assert (error and error["code"]) == (None if goes_on else "FORBIDDEN")
    assert world.result("(ctx) => ctx.state.list()", agent="a") == (["went"] if goes_on else [])


def test_a_new_person_with_an_old_id_does_not_share_its_idempotency_keys(local_world):
    world, note = local_world, {"text": "Hello.", "policy": "dont-trigger-request"}
    for _ in range(2):
        token = world.person("author")
        world.ok("POST", "/agents/a/messages", note, token=token, headers={"idempotency-key": "1"})
        world.ok("DELETE", "/people/author")

    assert len(world.events("a", "agent/input-added")) == 2
