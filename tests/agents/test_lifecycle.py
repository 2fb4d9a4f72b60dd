"""Archiving and deleting threads."""

import itertools
from unittest.mock import Mock

import pytest

from itx.contexts.registry import Registry
from itx.platform.errors import ItxError
from tests.support.model_server import Gate, script
from tests.support.world import eventually

NOW = {"archived": True, "alreadyArchived": False, "scheduled": False}
ALREADY = {"archived": True, "alreadyArchived": True, "scheduled": False}
SCHEDULED = {"archived": False, "alreadyArchived": False, "scheduled": True}
ARCHIVE_AND_WAIT = script("await ctx.thread.archive(); await ctx.sleep(600_000); return 1")


def thread_events(world, name="a"):
    found = (event["type"] for event in world.events(name))
    return [each.removeprefix("thread/") for each in found if each.startswith("thread/")]


def listed(world, **query):
    return [agent["name"] for agent in world.ok("GET", "/agents", **query)["agents"]]


def begin(world, *replies, name="a"):
    world.model.say(*replies)
    world.send(name, "hello")
    world.settle()


def test_an_idle_thread_is_archived_now_and_then_is_already_archived(world):
    assert world.result("ctx.thread.archive()", agent="a") == NOW
    assert world.result("ctx.thread.archive()", agent="a") == ALREADY
    assert (listed(world), listed(world, archived="true")) == ([], ["a"])

    world.ok("POST", "/agents/a/unarchive")
    assert listed(world) == ["a"]
    assert world.ok("POST", "/agents/a/archive", {"afterTurn": True}) == NOW


def test_a_missing_or_deleted_thread_is_not_found(world):
    assert world.http("POST", "/agents/a/archive").error == (404, "NOT_FOUND")
    world.result("ctx.thread.archive()", agent="a")
    world.ok("DELETE", "/agents/a")
    assert world.http("POST", "/agents/a/archive", {"afterTurn": True}).error == (404, "NOT_FOUND")


def test_during_a_turn_the_archive_waits_for_its_last_message(world):
    begin(world, script("return [await ctx.thread.archive(), await ctx.thread.archive()]"), "Bye.")

    assert world.payloads("a", "itx/execution-completed")[0]["result"] == [SCHEDULED, SCHEDULED]
    assert [e["type"] for e in world.events("a")[-2:]] == ["agent/message-sent", "thread/archived"]
    assert thread_events(world) == ["archive-scheduled", "archived"]
    assert (world.agent("a")["status"], world.agent("a")["archived"]) == ("idle", True)


def test_a_pending_archive_survives_a_restart(world):
    begin(world, ARCHIVE_AND_WAIT, "Bye.")
    world.restart().advance(601)

    assert thread_events(world) == ["archive-scheduled", "archived"]


@pytest.mark.parametrize("policy", ["after-current-request", "dont-trigger-request"])
def test_outside_input_cancels_a_pending_archive(world, policy):
    world.model.respond = lambda _: "Ok."
    begin(world, ARCHIVE_AND_WAIT)
    world.send("a", "one more thing", policy=policy)
    world.advance(601)

    assert thread_events(world) == ["archive-scheduled", "archive-cancelled"]


def test_a_pending_archive_is_given_up_after_an_hour(world):
    begin(world, script("await ctx.thread.archive(); await ctx.sleep(7_200_000)"))
    world.model.say("Bye.")
    world.advance(3_599)
    assert thread_events(world) == ["archive-scheduled"]

    world.advance(2)
    assert thread_events(world) == ["archive-scheduled", "archive-cancelled"]
    world.advance(3_600)
    assert (world.agent("a")["status"], world.agent("a")["archived"]) == ("idle", False)


def test_an_archived_thread_records_its_open_script_but_takes_no_turn_until_unarchived(world):
    begin(world, ARCHIVE_AND_WAIT)
    assert world.ok("POST", "/agents/a/archive") == NOW
    world.advance(601)
    assert thread_events(world) == ["archive-scheduled", "archive-cancelled", "archived"]
    assert world.payloads("a", "itx/execution-completed")[0]["ok"] is True
    assert len(world.model.requests) == 1

    world.model.say("Where were we?")
    world.ok("POST", "/agents/a/unarchive")
    world.settle()
    assert (world.said("a"), world.agent("a")["archived"]) == (["Where were we?"], False)


def test_a_persons_message_unarchives_and_a_scripts_does_not(world):
    world.result("ctx.thread.archive()", agent="a")
    world.result("ctx.os.agents.sendMessage({ agent: 'a', text: 'from a script' })")
    assert (world.agent("a")["archived"], world.model.requests) == (True, [])

    begin(world, "Back.")
    assert (world.agent("a")["archived"], world.said("a")) == (False, ["Back."])


def test_a_message_that_races_the_archive_at_any_point_is_answered_in_an_open_thread(world):
    """The message lands just before the nth write after the script has asked for the archive."""
    table, write = world.backend.table, world.backend.table.write
    world.model.respond = lambda r: "Answered." if "racing" in r.text else "Bye."
    for nth in itertools.count():
        name, writes = f"a{nth}", itertools.count()
        world.model.say(script("return ctx.thread.archive()"))
        world.send(name, "archive this")
        world.step(world.backend.turns)
        world.step(world.backend.executions)

        def racing(actions, name=name, writes=writes, nth=nth):
            if next(writes) == nth:
                world.send(name, "racing")
            write(actions)

        table.write = racing
        world.settle()
        table.write = write
        if next(writes) <= nth:
            break
        assert (world.agent(name)["archived"], world.said(name)[-1]) == (False, "Answered.")

    assert nth >= 3
    assert world.agent(name)["archived"] is True


def test_a_message_between_the_check_and_the_write_turns_an_archive_into_a_deferred_one(world):
    begin(world, "Hi.")
    table, write = world.backend.table, world.backend.table.write

    def racing(actions):
        table.write = write
        world.send("a", "racing")
        write(actions)

    table.write = racing
    assert world.ok("POST", "/agents/a/archive", {"afterTurn": True}) == SCHEDULED


def test_deleting_removes_events_journals_approvals_schedules_and_tokens(world, web):
    world.ok("PUT", "/approval-rules", {"rules": [{"path": "fetch"}]})
    token = world.ok("POST", "/tokens", {"agent": "a"})["token"]
    code = f"""
        await ctx.state.set('k', 'confidential'.repeat(50_000));
        await ctx.schedules.set({{ key: 'k', every: 3_600_000, message: 'confidential' }});
        await ctx.thread.archive();
        await fetch('{web.url("/confidential")}')"""
    begin(world, script(code))
    (approval,) = world.approvals()
    context = world.agent("a")["contextId"]

    world.ok("DELETE", "/agents/a")
    assert world.http("GET", "/agents/a").status == 404
    assert world.http("POST", "/agents/a/messages", {"text": "hi"}).error == (409, "CONFLICT")
    world.settle()

    assert world.http("GET", f"/executions/{approval['executionId']}").status == 404
    assert world.http("POST", "/executions", {"code": "1", "context": context}).status == 404
    assert world.http("GET", "/agents/a", token=token).status == 401
    assert (world.approvals(), world.ok("GET", "/schedules")["schedules"]) == ([], [])
    assert not [text for text in world.stored_texts() if "confidential" in text]
    assert "execution.ran" in [entry["action"] for entry in world.ok("GET", "/audit")["entries"]]

    begin(world, "A fresh start.")
    assert world.said("a") == ["A fresh start."]
    assert world.agent("a")["archived"] is False


def test_a_reply_that_arrives_after_the_deletion_does_not_land_in_a_new_thread_of_that_name(world):
    gate = Gate("For the old thread.")
    world.model.say(gate, "For the new thread.")
    with world.working():
        world.send("a", "old")
        gate.wait_until_reached()
        world.ok("DELETE", "/agents/a")
        eventually(lambda: world.http("POST", "/agents/a/messages", {"text": "new"}).status == 202)
        gate.release()
        eventually(lambda: world.said("a"))

    assert world.said("a") == ["For the new thread."]


def test_a_purge_that_is_throttled_is_finished_later(local_world, monkeypatch):
    world = local_world
    world.result("ctx.state.set('k', 'a private note')", agent="a")
    world.ok("DELETE", "/agents/a")
    with monkeypatch.context() as patch:
        patch.setattr(Registry, "delete", Mock(side_effect=ItxError("RATE_LIMITED", "Busy.")))
        with pytest.raises(ItxError):
            world.settle()
    world.advance(31)

    assert not [text for text in world.stored_texts() if "a private note" in text]
