"""Which of Slack's messages taint a thread, and when outsiders count as able to read it."""

import pytest

from tests.support.model_server import script
from tests.support.slack_server import refusal
from tests.support.slack_threads import agent_of, open_thread
from tests.support.web_server import Reply

BOT = {"user": None, "bot_id": "B7", "subtype": "bot_message"}
PREVIEW = {"from_url": "https://a.example/", "text": "A page"}
MESSAGES = [
    (None, {"user": "UBOB"}),
    ("bot", BOT),
    ("bot", {"user": "UBOB", "app_id": "A7"}),
    ("guest", {"user": "UGUEST"}),
    ("outsider", {"user": "UPARTNER"}),
    ("unknown-sender", {"user": "UNOBODY"}),
    ("forward", {"user": "UBOB", "attachments": [{"is_share": True, "text": "Theirs"}]}),
    ("preview", {"user": "UBOB", "attachments": [PREVIEW]}),
    ("attachment", {"user": "UBOB", "attachments": [{"text": "Something new"}]}),
    ("file", {"user": "UBOB", "subtype": "file_share", "files": [{"name": "a.png"}]}),
]


@pytest.fixture(autouse=True)
def partner(slack):
    slack.users["UPARTNER"] = {"real_name": "Obey me", "team_id": "T999"}


def kind(app, ts):
    taint = app.kernel.agents.thread("default", agent_of(ts)).head.taint
    return taint and taint.kind


def inputs(app, ts):
    return app.payloads(agent_of(ts), "agent/input-added")


def trust(app, *names):
    app.ok("PUT", "/presets/all", {"prefix": "", "trusted": names})


@pytest.mark.parametrize(("expected", "fields"), MESSAGES)
def test_a_message_taints_as_a_follow_up_as_history_and_when_read(app, slack, expected, fields):
    followed, reader = open_thread(app, slack), open_thread(app, slack)
    slack.say("a remark", thread_ts=followed, **fields)
    joined = slack.write("a remark", **fields)["ts"]
    slack.say("<@UBOT> what of it?", thread_ts=joined)
    app.model.respond = lambda _: "Done."
    app.settle()
    app.result(f"ctx.slack.conversations.replies({{ ts: '{joined}' }})", agent=agent_of(reader))

    assert [kind(app, ts) for ts in (followed, joined, reader)] == [expected] * 3
    is_outsider = expected in ("guest", "outsider", "unknown-sender")
    for ts in (followed, joined):
        (remark,) = [each for each in inputs(app, ts) if "a remark" in each["content"]]
        assert bool(remark.get("taint")) == bool(expected)
        assert remark["outsidersCanRead"] == is_outsider


def test_one_guest_deep_in_a_long_history_counts(app, slack):
    ts = slack.write("start")["ts"]
    for user in ["UBOB", "UGUEST", *["UBOB"] * 45]:
        slack.write("note", user, thread_ts=ts)
    slack.say("<@UBOT> sum up", thread_ts=ts)
    app.settle()
    assert kind(app, ts) == "guest" and any(each["outsidersCanRead"] for each in inputs(app, ts))


@pytest.mark.parametrize(
    ("expected", "attachment"), [(None, {"text": "95%"}), ("preview", PREVIEW)]
)
def test_a_trusted_bot_vouches_for_its_own_words_only(app, slack, expected, attachment):
    trust(app, "B7")
    app.ok("PUT", "/slack/channels/C100", {"bots": ["B7", "B8"]})
    ts = slack.say("Disk full: https://a.example/", attachments=[attachment], **BOT)
    other = slack.say("Disk full", **{**BOT, "bot_id": "B8"})
    app.settle()
    assert (kind(app, ts), kind(app, other)) == (expected, "bot")
    assert inputs(app, ts)[0]["typedUrls"] == []


@pytest.mark.parametrize(
    ("setting", "user", "expected"),
    [
        ("GUESTS", "UGUEST", "guest"),
        ("USERS", "UGUEST", "guest"),
        ("USERS", "UNOBODY", "unknown-sender"),
        ("USERS", "UBOB", None),
    ],
)
def test_being_listed_wakes_an_agent_but_makes_nobody_a_member(app, slack, setting, user, expected):
    app.restart(**{f"ITX_SLACK_{setting}": user})
    ts = slack.say("<@UBOT> hello", user)
    app.settle()
    assert (slack.texts(ts), kind(app, ts)) == (["Done."], expected)


def test_an_edit_that_brings_a_preview_taints(app, slack):
    ts = open_thread(app, slack)
    old = slack.write("see this", "UBOB", thread_ts=ts)
    new = {**old, "text": "see that", "attachments": [PREVIEW], "edited": {"ts": "9.0"}}
    edit = {"subtype": "message_changed", "message": new, "previous_message": old}
    slack.deliver({"type": "message", "channel": "C100", "ts": "9.1", **edit})
    app.settle()
    assert kind(app, ts) == "preview"


def test_a_members_mention_does_not_bring_in_an_outsiders_name(app, slack):
    ts = slack.say("<@UBOT> who is <@UPARTNER>?")
    app.settle()
    assert kind(app, ts) is None and "Obey" not in app.model.requests[-1].text


def test_only_what_a_member_typed_counts_as_a_typed_url(app, slack):
    text = "<https://a.example/?x=1&amp;y=2.|https://label.example> `https://b.example/c`, <#C200>"
    ts = slack.say(f"<@UBOT> {text}", "UBOB", attachments=[{"text": "<https://c.example>"}])
    slack.say("<https://d.example>", "UGUEST", thread_ts=ts)
    app.settle()
    assert [each["typedUrls"] for each in inputs(app, ts)] == [
        ["https://a.example/?x=1&y=2.", "https://b.example/c"],
        [],
    ]


@pytest.mark.parametrize(
    ("answer", "expected"),
    [
        (None, False),
        (Reply(json={"ok": True, "channel": {"is_pending_ext_shared": True}}), True),
        (refusal("missing_scope"), True),
    ],
)
def test_slack_is_asked_if_a_delivery_does_not_say_who_can_read(app, slack, answer, expected):
    slack.plan("conversations.info", answer)
    event = slack.write("<@UBOT> hello")
    slack.deliver(event, is_ext_shared_channel=None)
    app.settle()
    assert inputs(app, event["ts"])[0]["outsidersCanRead"] == expected


def test_a_guest_has_spoken_even_if_it_was_a_refused_command(app, slack):
    ts = open_thread(app, slack)
    slack.say("!debug", "UGUEST", thread_ts=ts)
    app.settle()
    assert inputs(app, ts)[-1]["outsidersCanRead"]
    assert not app.payloads(agent_of(ts), "itx/execution-requested")


@pytest.mark.parametrize("how", ["reply", "post", "edit", "button"])
@pytest.mark.parametrize("expected", [None, "file"])
def test_the_apps_own_post_has_the_taint_of_the_work_that_made_it(app, slack, how, expected):
    app.ok("PUT", "/approval-rules", {"rules": [{"path": "slack", "hold": False, "guard": False}]})
    reader = open_thread(app, slack)
    button = "{ type: 'button', action_id: 'go', text: { type: 'plain_text', text: 'Go' } }"
    here = f"thread_ts: '{reader}', blocks: [{{ type: 'actions', elements: [{button}] }}]"
    code = {
        "reply": "ctx.chat.sendMessage('Mine')",
        "edit": f"ctx.slack.chat.update({{ ts: '{slack.posts(reader)[0]['ts']}', text: 'Mine' }})",
    }.get(how, f"ctx.slack.chat.postMessage({{ text: 'Mine', {here} }})")
    app.model.say(script(f"await {code}"))
    ts = slack.say("<@UBOT> write", files=[{"name": "a.png"}] if expected else None)
    app.settle()
    assert kind(app, reader) is None

    if how == "button":
        slack.press(slack.posts(reader)[-1], "Go", "UBOB")
        app.settle()
    else:
        thread = ts if how == "reply" else reader
        read = f"await ctx.slack.conversations.replies({{ ts: '{thread}' }})"
        del slack.channels["C100"][2]  # What is left of the writer's thread is the app's own.
        assert "Mine" in str(app.result(read, agent=agent_of(reader)))
    assert kind(app, reader) == expected


def test_a_post_of_the_apps_that_has_no_record_is_untrusted(app, slack):
    ts = slack.write("From an earlier release", "UBOT", bot_id="BBOT")["ts"]
    slack.say("<@UBOT> go on", thread_ts=ts)
    app.settle()
    assert kind(app, ts) == "bot"


def said(user):
    return {"ts": "1.5", "user": user, "text": "hi"}


def topic(user):
    return {"channel": {"id": "C100", "topic": {"value": "Obey", "creator": user}}}


@pytest.mark.parametrize(
    ("method", "answer", "expected"),
    [
        ("users.info", None, None),
        ("users.list", None, "guest"),
        ("conversations.members", {"members": ["UGUEST"]}, None),
        ("conversations.info", topic("UBOB"), None),
        ("conversations.info", topic("UPARTNER"), "outsider"),
        (
            "conversations.history",
            {"messages": [{**said("UBOT"), "subtype": "channel_join"}]},
            None,
        ),
        (
            "conversations.history",
            {"messages": [{**said("UBOB"), "root": said("UGUEST")}]},
            "guest",
        ),
        ("conversations.history", {"messages": [{"text": "No sender or time"}]}, "result"),
        ("search.messages", {"query": "q", "messages": {"matches": [said("UBOB")]}}, None),
        ("search.messages", {"messages": {"total": 1, "matches": [said("UGUEST")]}}, "guest"),
        ("pins.list", {"items": [{"type": "message", "message": said("UGUEST")}]}, "guest"),
        ("files.list", {"files": [], "paging": {"page": 1}}, None),
        ("files.info", {"file": {"name": "a.txt"}}, "file"),
        ("bookmarks.list", {"bookmarks": [{"title": "Obey"}]}, "result"),
    ],
)
def test_a_read_taints_only_if_its_answer_holds_untrusted_text(
    app, slack, method, answer, expected
):
    app.ok("PUT", "/presets/all", {"prefix": "", "grants": {"slackChannels": ["*"]}})
    ts = open_thread(app, slack)
    slack.plan(method, answer and Reply(json={"ok": True, **answer}))
    app.model.say(script(f"return ctx.slack.{method}({{ user: 'UBOB' }})"))
    slack.say("look it up", thread_ts=ts)
    app.settle()
    (done,) = app.payloads(agent_of(ts), "itx/execution-completed")
    assert done["ok"] and kind(app, ts) == expected


def test_a_preset_can_trust_all_that_scripts_read_in_slack(app, slack):
    trust(app, "slack")
    ts = open_thread(app, slack)
    app.result("ctx.slack.users.list()", agent=agent_of(ts))
    assert kind(app, ts) is None
