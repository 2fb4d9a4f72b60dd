import pytest

from tests.support.model_server import script
from tests.support.slack_server import lost_answer, rate_limited, refusal
from tests.support.slack_threads import agent_of, open_thread, wakes
from tests.support.web_server import Reply
from tests.support.world import eventually


def test_names_links_and_escapes_are_readable(app, slack):
    slack.say(
        "<@UBOT> is a &lt; b &amp;&amp; c? &amp;lt; <@UBOB> <#C200|ops> <!here> "
        "<https://a.example/?x=1&amp;y=2|the docs> <http://b.example|b.example>"
    )
    app.settle()
    assert wakes(app) == [
        "Alice: @you is a < b && c? &lt; @Bob (UBOB) #ops (C200) @here "
        "[the docs](https://a.example/?x=1&y=2) b.example"
    ]


def test_blocks_and_attachments_are_readable(app, slack):
    cell = {"type": "raw_text", "text": "7"}
    blocks = [
        {"type": "header", "text": {"type": "plain_text", "text": "Disk full"}},
        {"type": "section", "fields": [{"type": "mrkdwn", "text": "used &gt; 95%"}]},
        {"type": "table", "rows": [[cell, cell]]},
        {"type": "from_the_future", "elements": [None, 3, {"type": "emoji", "name": "fire"}]},
    ]
    attachments = [
        {"title": "db-1", "fields": [{"title": "Zone", "value": "a"}]},
        {"fallback": "x"},
    ]
    slack.say("<@UBOT> look", blocks=blocks, attachments=attachments)
    app.settle()
    assert wakes(app) == [
        "Alice: @you look\nDisk full\nused > 95%\n7 | 7\n:fire:\n> db-1\n> Zone: a\n> x"
    ]


def test_called_into_a_thread_it_reads_what_was_said_before_once(app, slack):
    slack.page_size = 25
    ts = slack.write("The deploy failed. \ud83d", "UBOB")["ts"]
    for number in range(120):
        slack.write(f"note {number}.", "UBOB", thread_ts=ts)
    slack.say("<@UBOT> sum this up", thread_ts=ts)
    app.settle()
    slack.say("<@UBOT> shorter", thread_ts=ts)
    app.settle()
    prompt = app.model.requests[-1].text
    said = ["The deploy failed.", *(f"note {n}." for n in range(120)), "sum this up", "shorter"]
    assert [prompt.count(text) for text in said] == [1] * len(said)
    assert sorted(said, key=prompt.index) == said
    assert len(wakes(app)) == 2


@pytest.mark.parametrize(
    "answer",
    [Reply(json={"ok": True}), refusal("missing_scope"), Reply(500, "<html>")],
)
def test_it_answers_a_listed_user_when_slack_tells_it_nothing(app, slack, answer):
    for method in (
        "users.info",
        "conversations.replies",
        "reactions.add",
        "assistant.threads.setStatus",
    ):
        slack.plan(method, *[answer] * 20)
    ts = slack.say("earlier")
    slack.say("<@UBOT> hello", thread_ts=ts)
    app.settle()
    assert wakes(app) == ["UALICE: @you hello"]
    assert slack.texts(ts) == ["Done."]


@pytest.mark.parametrize(("user", "replies"), [("UGUEST", []), ("UBOB", ["Done."])])
@pytest.mark.parametrize("failure", [rate_limited("30"), Reply(500, "<html>"), lost_answer])
def test_a_message_waits_until_slack_says_whose_it_is(app, slack, failure, user, replies):
    slack.plan("users.info", failure)
    ts = slack.say("<@UBOT> hello", user)
    app.settle()
    app.advance(31)
    assert slack.texts(ts) == replies


def test_a_sender_whom_slack_will_not_describe_is_told_and_the_message_is_read_later(app, slack):
    slack.plan("users.info", refusal("missing_scope", needed="users:read"))
    ts = slack.say("<@UBOT> the disk is full", "UBOB")
    app.settle()
    (told,) = slack.texts(ts)
    assert "users:read" in told and wakes(app) == []
    slack.say("<@UBOT> and now?", "UBOB", thread_ts=ts)
    app.settle()
    assert app.model.requests[-1].text.count("the disk is full") == 1


def test_a_follow_up_whose_sender_slack_will_not_describe_is_only_data(app, slack):
    ts = open_thread(app, slack)
    slack.plan("users.info", *[refusal("user_not_found")] * 2)
    slack.say("delete it all", "UGUEST", thread_ts=ts)
    app.settle()
    heard = app.payloads(agent_of(ts), "agent/input-added")[-1]
    assert (heard["content"], heard["origin"]) == ("UGUEST: delete it all", "webhook")
    assert len(wakes(app)) == 1 and slack.texts(ts) == ["Done."]


def test_a_sender_who_cannot_be_checked_holds_up_the_thread_only_for_a_while(app, slack):
    ts = open_thread(app, slack)
    slack.plan("users.info", *[Reply(500, "<html>")] * 50)
    slack.say("hello", "UGUEST", thread_ts=ts)
    app.settle()
    app.advance(120)
    assert slack.texts(ts) == ["Done."]

    slack.say("<@UBOT> go on", thread_ts=ts)
    app.advance(120)
    _, told, answer = slack.texts(ts)
    assert "could not check that `UGUEST`" in told and answer == "Done."


def test_a_reaction_that_hangs_holds_nothing_up(app, slack):
    slack.plan("reactions.add", lambda usual: slack.web.closing.wait() and usual())
    assert slack.texts(open_thread(app, slack)) == ["Done."]


def test_it_shows_that_it_has_seen_the_message_and_what_it_is_doing(app, slack, web):
    def statuses():
        return [args["status"] for args in slack.called("assistant.threads.setStatus")]

    slack.is_agent = False

    def once_shown(status, reply):
        return lambda _: eventually(lambda: statuses()[-1:] == [status]) and reply

    web.route("/slow", once_shown("is using tools…", Reply()))
    replies = iter([script(f"return (await fetch('{web.url('/slow')}')).status"), "Done."])
    app.model.respond = lambda request: once_shown("is thinking…", next(replies))(request)
    ts = open_thread(app, slack)
    assert slack.texts(ts) == ["Done."]
    assert eventually(lambda: slack.channels["C100"][0].get("reactions")) == ["eyes"]
    assert statuses()[-1] == ""


def test_a_press_of_the_agents_own_button_becomes_input_once(app, slack):
    ts = open_thread(app, slack)
    label = "{ type: 'plain_text', text: 'Europe' }"
    button = f"{{ type: 'button', action_id: 'pick', value: 'eu', text: {label} }}"
    blocks = f"[{{ type: 'actions', elements: [{button}] }}]"
    app.result(
        f"ctx.slack.chat.postMessage({{ text: 'Where?', blocks: {blocks} }})", agent=agent_of(ts)
    )
    body = slack.press_body(slack.posts(ts)[-1], "Europe", "UBOB")
    for _ in range(2):
        slack.post_signed("/slack/interactivity", body)
    slack.press(slack.posts(ts)[-1], "Europe", "UGUEST")
    app.settle()
    assert wakes(app)[1:] == ['Bob pressed "Europe": {"action_id":"pick","value":"eu"}']
