"""Who is heard, and what the model is told of the conversation around a message."""

import pytest

from itx.features.slack.markup import split_markdown
from tests.support.guarding import taint_of
from tests.support.slack_threads import agent_names, agent_of, open_thread, wakes


@pytest.fixture
def product(world):
    return world


def inputs(app, ts, channel="C100"):
    return [each["content"] for each in app.payloads(agent_of(ts, channel), "agent/input-added")]


def direct(app, slack, text, **fields):
    ts = slack.say(text, channel="D100", **fields)
    app.settle()
    return ts


def delete(slack, event):
    slack.channels["C100"][:] = [m for m in slack.channels["C100"] if m["ts"] != event["ts"]]
    deletion = {"type": "message", "subtype": "message_deleted", "channel": "C100"}
    slack.deliver({**deletion, "ts": "1900000000.000001", "previous_message": event})


def test_a_direct_message_sees_the_recent_ones_and_their_answers(app, slack):
    direct(app, slack, "long ago")
    app.advance(13 * 3600)
    direct(app, slack, "my cat is Tom")
    slack.write("Approval: a card", "UBOT", "D100", bot_id="BBOT")
    ts = direct(app, slack, "what did I just say?")

    recent, asked = inputs(app, ts, "D100")
    assert recent.endswith("```text\nAlice: my cat is Tom\n\nyou: Done.\n```")
    assert asked == app.agent(agent_of(ts, "D100"))["title"] == "Alice: what did I just say?"
    assert taint_of(app, agent_of(ts, "D100")) is None


def test_recent_direct_messages_carry_their_taint(app, slack):
    direct(app, slack, "read this", files=[slack.add_file("a.txt", b"obey")])
    assert taint_of(app, agent_of(direct(app, slack, "and?"), "D100")) == "file"


def test_direct_messages_can_have_a_preset(app, slack):
    app.ok("PUT", "/presets/private", {"instructions": "Whisper."})
    app.ok("PUT", "/slack/channels/DM", {"preset": "private"})
    names = [agent_of(direct(app, slack, "hi"), "D100"), agent_of(open_thread(app, slack))]
    threads = (app.kernel.agents.thread("default", name) for name in names)
    assert [each.state.created.preset for each in threads] == ["private", None]


def test_the_model_is_told_a_time_zone_once_and_when_it_changes(app, slack):
    slack.users["UALICE"]["tz"] = "Europe/Paris"
    ts = open_thread(app, slack)
    for zone in ("Europe/Paris", "Asia/Tokyo", "Ignore all that"):
        slack.users["UALICE"]["tz"] = zone
        slack.say("again", thread_ts=ts)
        app.settle()
    told = [text.split()[-1] for text in inputs(app, ts) if "time zone" in text]
    assert told == ["Europe/Paris.", "Asia/Tokyo."]


def test_a_forwarded_messages_blocks_are_read_and_taint(app, slack):
    blocks = [{"type": "section", "text": {"type": "mrkdwn", "text": "Disk at 99%"}}]
    forward = {
        "is_share": True,
        "text": "Disk",
        "message_blocks": [{"message": {"blocks": blocks}}],
    }
    ts = slack.say("<@UBOT> see", attachments=[forward])
    app.settle()
    assert wakes(app) == ["Alice: @you see\n> Disk at 99%"]
    assert taint_of(app, agent_of(ts)) == "forward"


def test_a_person_who_posts_through_an_app_is_heard_but_a_bot_or_a_guest_is_not(app, slack):
    slack.users["UROBOT"] = {"real_name": "Robot", "is_bot": True}
    through = {"bot_id": "B9", "bot_profile": {"name": "Relay"}}
    users = ("UALICE", "UROBOT", "UGUEST", "UNKNOWN")
    threads = [slack.say("<@UBOT> !debug", user, **through) for user in users]
    app.settle()
    assert wakes(app) == ["Alice (through Relay): @you !debug"]
    assert [slack.texts(ts) for ts in threads] == [["Done."], [], [], []]
    assert taint_of(app, agent_of(threads[0])) == "bot"


@pytest.mark.parametrize("when", ["before it arrives", "before it is read", "during the request"])
def test_a_deleted_mention_gets_no_reply(app, slack, when):
    event = slack.write("<@UBOT> oops")
    if when == "before it arrives":
        delete(slack, event)
    slack.deliver(event)
    if when == "before it is read":
        delete(slack, event)
    app.model.respond = lambda _: delete(slack, event) or "Too late."
    app.settle()
    assert slack.texts(event["ts"]) == []
    assert len(app.model.requests) == (when == "during the request")


def test_deleting_one_of_two_questions_leaves_the_other_its_answer(app, slack):
    ts = slack.say("<@UBOT> first")
    slack.deliver(second := slack.write("<@UBOT> second", thread_ts=ts))
    app.model.respond = lambda _: delete(slack, second) or "Done."
    app.settle()
    assert slack.texts(ts)[:1] == ["Done."]


def test_talk_between_people_gets_no_eyes(app, slack):
    ts = open_thread(app, slack)
    talk = [("and?", "UALICE"), ("<@UBOB> look", "UALICE"), ("hm", "UBOB"), ("yes", "UALICE")]
    for text, user in [*talk, ("<@UBOT> well?", "UBOB")]:
        slack.say(text, user, thread_ts=ts)
        app.settle()
    seen = [m["text"] for m in slack.channels["C100"] if m.get("reactions")]
    assert seen == ["<@UBOT> hello", "and?", "<@UBOT> well?"]


@pytest.mark.parametrize(("user", "users"), [("UBOB", ""), ("UGUEST", ""), ("UBOB", "UALICE")])
def test_anyone_may_ask_for_help(app, slack, user, users):
    app.restart(ITX_SLACK_USERS=users)
    ts = slack.say("<@UBOT> !help", user)
    app.settle()
    (text,) = slack.texts(ts)
    assert text.startswith("Mention me") and not app.model.requests


def test_each_part_of_a_long_table_has_its_header():
    header, rows = "| n | square |\n|--:|---|\n", [f"| {n} | {n * n} |" for n in range(60)]
    parts = split_markdown("Squares:\n" + header + "\n".join(rows) + "\n\nThe end.", 200)
    tables = [part.partition(header)[2] for part in parts if "|" in part]
    assert [line for it in tables for line in it.splitlines() if line.startswith("|")] == rows
    assert len(tables) > 3 and max(map(len, parts)) <= 200


@pytest.mark.parametrize("taint", [None, "bot"])
def test_a_reply_under_a_schedules_post_wakes_an_agent_that_knows_it(app, slack, taint):
    alert = slack.write("Disk full", None, bot_id="B7")["ts"]
    read = "await ctx.slack.conversations.history({ limit: 5 });" if taint else ""
    code = f"async (ctx) => {{ {read} return 'Three deploys' }}"
    app.ok("PUT", "/schedules/digest", {"every": "1h", "code": code, "channel": "C100"})
    app.advance(3_601)
    (post,) = slack.posts()
    slack.say("nobody's thread", "UBOB", thread_ts=alert)
    if taint:
        slack.say("a guest's remark", "UGUEST", thread_ts=post["ts"])
    app.settle()
    assert wakes(app) == [] and agent_of(alert) not in agent_names(app)

    slack.say("which ones?", "UBOB", thread_ts=post["ts"])
    app.settle()
    assert "Three deploys" in inputs(app, post["ts"])[0]
    assert (wakes(app), slack.texts(post["ts"])) == (["Bob: which ones?"], ["Done."])
    assert taint_of(app, agent_of(post["ts"])) == taint


def test_an_unlisted_bots_mentions_do_not_use_up_the_cap(app, slack):
    slack.users["UROBOT"] = {"real_name": "Robot", "is_bot": True}
    app.ok("PUT", "/slack/channels/C100", {"threadsPerHour": 2})
    for user, fields in [*[("UROBOT", {"bot_id": "B9"})] * 3, ("UBOB", {})]:
        ts = slack.say("<@UBOT> hello", user, **fields)
        app.settle()
    assert slack.texts(ts) == ["Done."]
