"""Which threads are private, and to whom."""

import io

import pytest

from itx.api import paging
from itx.api.caller import Caller
from itx.client.thread_files import export_lines, import_file
from itx.platform.actors import Actor
from itx.platform.local.backend import open_local_backend
from tests.fixtures.formats import unpack
from tests.support.in_process import client_of, run_cli
from tests.support.slack_server import BOT, SlackServer
from tests.support.web_server import Reply
from tests.support.world import World


@pytest.fixture
def slack(world):
    world.model.respond = lambda _: "Done."
    with SlackServer() as server:
        yield server.attach(world)


def seen_by(world, token):
    return [each["name"] for each in world.ok("GET", "/agents", token=token)["agents"]]


def say(world, slack, kind, text=f"<@{BOT}> hello", **fields):
    event = slack.write(text, "UBOB", "C200", **fields)
    slack.deliver({**event, "channel_type": kind})
    world.settle()
    return f"slack.t100.c200.{event['ts']}"


def test_a_private_channels_thread_is_for_those_who_spoke_even_if_linked_later(world, slack):
    thread = say(world, slack, "group")
    viewer, speaker = world.person("viewer", "viewer"), world.person("speaker", "viewer")
    assert seen_by(world, speaker) == []

    world.ok("PATCH", "/people/speaker", {"slack": "UBOB"})

    assert (seen_by(world, viewer), seen_by(world, speaker)) == ([], [thread])
    assert seen_by(world, world.person("operator", "admin")) == [thread]


def test_a_channel_that_turns_private_hides_its_threads_whatever_arrives_late(world, slack):
    viewer, late = world.person("viewer", "viewer"), slack.write("Early.", "UBOB", "C200")
    thread = say(world, slack, "channel")
    assert seen_by(world, viewer) == [thread]

    say(world, slack, "group", "Nobody is mentioned.")
    slack.deliver(late)

    assert seen_by(world, viewer) == []


@pytest.mark.parametrize(
    ("answer", "is_seen"),
    [
        ({"ok": True, "channel": {"is_private": False}}, True),
        ({"ok": True, "channel": {"is_private": True}}, False),
        ({"ok": False, "error": "missing_scope"}, False),
    ],
)
def test_slack_is_asked_about_a_channel_if_no_delivery_says(world, slack, answer, is_seen):
    slack.plan("conversations.info", Reply(json=answer))
    say(world, slack, None)

    assert bool(seen_by(world, world.person("viewer", "viewer"))) is is_seen


def test_a_thread_from_the_api_is_shared_unless_it_is_made_direct(world):
    world.model.respond = lambda _: "Done."
    author, other = world.person("author"), world.person("other")
    note = {"text": "Hello.", "policy": "dont-trigger-request"}
    world.ok("POST", "/agents/ours/messages", note, token=author)
    world.ok("POST", "/agents/mine/messages", note | {"direct": True}, token=author)
    run_cli(world, "agents", "send", "theirs", "Hello.", "--direct", "--person", "other")

    assert seen_by(world, author) == ["mine", "ours"]
    assert seen_by(world, other) == ["ours", "theirs"]
    assert world.agent("mine")["direct"] is True
    refused = world.http("POST", "/agents/ours/messages", note | {"direct": True}, token=author)
    assert refused.error == (409, "CONFLICT")

    world.ok("DELETE", "/people/author")
    assert seen_by(world, world.person("author")) == ["ours"]


def test_a_listing_stops_among_hidden_threads_with_a_cursor_that_names_none(world, monkeypatch):
    monkeypatch.setattr(paging, "MAX_HIDDEN", 2)
    viewer, _ = world.person("viewer", "viewer"), world.person("author")
    for name in ("hidden1", "hidden2", "hidden3", "shown"):
        world.send(name, "Hi.", policy="dont-trigger-request", person="author", direct=name < "s")

    first = world.ok("GET", "/agents", token=viewer)
    second = world.ok("GET", "/agents", token=viewer, after=first["next"])

    assert first["agents"] == []
    assert "hidden" not in first["next"]
    assert ([each["name"] for each in second["agents"]], second["next"]) == (["shown"], None)
    assert world.http("GET", "/agents", token=viewer, after="~x").error == (400, "BAD_REQUEST")


def test_a_slack_thread_of_format_1_is_private_until_its_channel_is_known(tmp_path, clock, model):
    unpack(1, "sqlite", tmp_path)
    with open_local_backend(tmp_path, {}, clock) as backend:
        world = World(backend, model)
        everything = seen_by(world, world.person("operator", "admin"))
        (thread,) = (name for name in everything if name.startswith("slack."))
        speaker = world.payloads(thread, "slack/webhook-received")[0]["user"]

        assert seen_by(world, world.person("speaker", slack=speaker)) == everything
        assert {*everything} - {*seen_by(world, world.person("viewer", "viewer"))} == {thread}


@pytest.mark.parametrize(
    ("path", "body", "rival_is_direct", "status"),
    [
        ("/agents/raced/messages", {"text": "Mine.", "direct": True}, False, 409),
        ("/agents/raced/messages", {"text": "Mine."}, True, 404),
        ("/executions", {"code": "async () => 'Mine.'", "agent": "raced"}, True, 404),
    ],
)
def test_nothing_lands_in_a_thread_that_someone_else_made_a_moment_before(
    world, monkeypatch, path, body, rival_is_direct, status
):
    author, _ = world.person("author"), world.person("rival")
    opening = Caller.opening

    def lose_the_race(*args):
        monkeypatch.undo()
        checked = opening(*args)
        world.send("raced", "Theirs.", person="rival", direct=rival_is_direct)
        return checked

    monkeypatch.setattr(Caller, "opening", lose_the_race)

    assert world.http("POST", path, body, author).status == status
    assert "Mine." not in str(world.events("raced"))


def test_a_direct_thread_follows_its_person_into_a_merger(local_world):
    world, token = local_world, local_world.person("author")
    stranger = world.kernel.people.meet("default", Actor("slack:UBOB"), "Bob")
    world.send("theirs", "Hello.", person=stranger.id, direct=True)

    world.ok("PATCH", "/people/author", {"slack": "UBOB"})

    assert seen_by(world, token) == ["theirs"]
    world.ok("POST", "/agents/theirs/messages", {"text": "Again.", "direct": True}, token=token)


def test_a_direct_thread_and_its_sub_agent_stay_private_when_imported(local_world):
    world, client = local_world, client_of(local_world)
    author, viewer = world.person("author"), world.person("viewer", "viewer")
    world.send("mine", "Hello.", policy="dont-trigger-request", person="author", direct=True)
    world.result("(ctx) => ctx.agents.create({ name: 'helper' })", agent="mine")

    for name in ("mine", "mine.helper"):
        text = "".join(export_lines(client, name))
        import_file(client, f"copy.{name}", io.BytesIO(text.encode()), "")

    assert seen_by(world, viewer) == []
    assert seen_by(world, author) == ["copy.mine", "mine", "mine.helper"]


def test_a_deleted_threads_usage_does_not_pass_to_a_new_one_of_its_name(world):
    world.model.respond = lambda _: "Done."
    other, _ = world.person("other"), world.person("author")
    world.send("a", "Hello.", person="author", direct=True)
    world.settle()
    world.kernel.lifecycle.delete("default", "a")
    world.settle()
    world.send("a", "Hello.", person="other")
    world.settle()

    def usage(field, **options):
        return [each[field] for each in world.ok("GET", "/usage", **options)["usage"]]

    assert (usage("requests"), usage("requests", token=other)) == ([2], [1])
    assert usage("person", token=other, by="person") == ["other"]
