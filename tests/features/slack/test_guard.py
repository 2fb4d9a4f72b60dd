"""What the guard holds in a Slack thread, and what its cards then offer."""

import json

import pytest

from tests.features.slack.test_reaching_approvers import direct, words
from tests.support.model_server import script
from tests.support.slack_server import OPERATOR, buttons, refusal
from tests.support.slack_threads import agent_of, open_thread
from tests.support.web_server import Reply

FILE = [{"name": "notes.png"}]
URL = "https://example.test/a.png?note=private"
DEFINE_CRM = "ctx.caps.define({ name: 'crm', source: '(ctx) => ({ owed: () => 7 })' })"
IMAGE = {"type": "image", "image_url": URL, "alt_text": "a"}


def ask(app, slack, code, user="UBOB", **fields):
    """Has the model answer someone's message with a script, and gives the message's `ts`."""
    app.model.say(script(code))
    ts = slack.say("<@UBOT> go", user, **fields)
    app.settle()
    return ts


def reasons(app):
    return [reason["code"] for each in app.approvals() for reason in each["reasons"]]


def press(app, slack, card, label, user=OPERATOR):
    slack.press(card, label, user)
    app.settle()


@pytest.fixture
def crm(app, web):
    """Code that reads with a secret."""
    web.route("/crm", Reply(body="Acme owes 7"))
    app.ok("PUT", "/secrets/crm", {"value": "s3cret-value", "hosts": [web.host]})
    headers = {"authorization": 'Bearer getSecret({ key: "crm" })'}
    return f"await fetch('{web.url('/crm')}', {{ headers: {json.dumps(headers)} }})"


@pytest.mark.parametrize(
    ("method", "args", "expected"),
    [
        ("conversations.history", {"channel": "C200"}, None),
        ("chat.postMessage", {"text": URL, "unfurl_links": True}, None),
        ("reactions.add", {"timestamp": "1.0", "name": "eyes"}, None),
        ("files.uploadV2", {"content": URL}, None),
        ("chat.postMessage", {"channel": "C200", "text": "hi"}, "tainted"),
        ("chat.postMessage", {"channel": "C100", "text": "hi"}, "tainted"),
        ("chat.delete", {"ts": "1800000000.000900"}, "tainted"),
        ("conversations.invite", {"users": "UGUEST"}, "tainted"),
        ("chat.postMessage", {"blocks": [IMAGE]}, "loads-url"),
        ("chat.postMessage", {"blocks": [json.dumps(IMAGE)]}, "loads-url"),
        ("chat.postMessage", {"text": "hi", "iconUrl": URL}, "loads-url"),
        ("chat.postMessage", {"attachments": [{"footer_icon": URL}]}, "loads-url"),
        ("chat.postMessage", {"markdown_text": f"![a]({URL})"}, "loads-url"),
        ("chat.postMessage", {"metadata": {"entities": [{"icon": {"url": URL}}]}}, "loads-url"),
        ("chat.scheduleMessage", {"text": json.dumps({URL: 1})}, "loads-url"),
        ("files.uploadV2", {"content": "a", "initial_comment": URL}, "loads-url"),
        ("files.remote.add", {"external_url": URL}, "loads-url"),
    ],
)
def test_what_a_tainted_script_is_asked_about(app, slack, method, args, expected):
    app.ok("PUT", "/presets/all", {"prefix": "", "grants": {"slackChannels": ["*"]}})
    code = f"await ctx.slack.{method}({json.dumps(args)})"
    ask(app, slack, code)
    assert reasons(app) == []
    ask(app, slack, code, files=FILE)
    assert reasons(app) == ([expected] if expected else [])


def test_a_tainted_script_edits_its_own_post_unasked(app, slack):
    post = "const { ts } = await ctx.slack.chat.postMessage({ text: '1 of 2' });"
    ts = ask(app, slack, f"{post} await ctx.slack.chat.update({{ ts, text: '2' }})", files=FILE)
    assert slack.texts(ts) == ["2"]


def test_a_tainted_thread_follows_a_typed_url_and_runs_an_operators_command(app, slack, web):
    web.route("/*", Reply(body="ok"))
    app.model.say(script(f"await fetch('{web.url('/typed')}')"))
    ts = slack.say(f"<@UBOT> read <{web.url('/typed')}>", "UBOB", files=FILE)
    app.settle()
    for user in ("UBOB", OPERATOR):
        slack.say(f"!fetch('{web.url('/' + user)}')", user, thread_ts=ts)
        app.settle()
    assert [each.path for each in web.requests] == ["/typed", f"/{OPERATOR}"]
    assert not app.approvals()


def test_whoever_asked_may_approve_a_read_for_the_thread_but_not_for_good(app, slack, web):
    web.route("/page", Reply(body="ok"))
    fetch = f"await fetch('{web.url('/page')}')"
    (card,) = slack.posts(ask(app, slack, f"{fetch}; {fetch}", files=FILE))
    assert "*May approve:* <@UBOB>, <@UALICE>" in words(card) and not direct(slack)
    assert "Goes to: 127.0.0.1" in words(card) and "Credential: none" in words(card)

    press(app, slack, card, "Always approve", "UBOB")
    assert "Only an operator" in slack.called("chat.postEphemeral")[0]["text"]
    press(app, slack, card, "Approve for this thread", "UBOB")
    assert len(web.requests) == 2 and "calls like it in the thread" in card["text"]


@pytest.mark.parametrize(("user", "method"), [("UBOB", "POST"), ("UGUEST", "GET")])
def test_nobody_approves_their_own_write_nor_a_guest_anything(app, slack, web, user, method):
    app.restart(ITX_SLACK_GUESTS="UGUEST")
    ts = ask(
        app, slack, f"await fetch('{web.url('/')}', {{ method: '{method}' }})", user, files=FILE
    )
    (card,) = filter(buttons, [*slack.posts(ts), *direct(slack)])
    press(app, slack, card, "Approve", user)
    assert len(app.approvals()) == 1 and not web.requests


@pytest.mark.parametrize(
    ("label", "asked_again"),
    [("Approve", ["C100", "C200"]), ("Allow this channel", ["C200"]), ("Allow every agent", [])],
)
def test_an_operator_chooses_a_credentials_audience(app, slack, web, crm, label, asked_again):
    (card,) = slack.posts(ask(app, slack, crm))
    assert "Credential: the secret crm" in words(card)
    press(app, slack, card, label)
    assert len(web.requests) == 1
    for channel in ("C100", "C200"):
        ask(app, slack, crm, channel=channel)
    assert sorted(each["thread"].split(".")[2].upper() for each in app.approvals()) == asked_again


@pytest.mark.parametrize("what", ["capability", "credential"])
@pytest.mark.parametrize("how", ["private", "shared", "shared later", "guest"])
def test_where_outsiders_read_the_projects_data_waits_for_a_private_card(
    app, slack, web, crm, what, how
):
    app.ok(
        "PUT", "/secrets/crm", {"value": "s3cret-value", "hosts": [web.host], "agents": ["slack."]}
    )
    app.result(DEFINE_CRM)
    slack.shared_outside = {"C100"} if how == "shared" else set()
    ts = open_thread(app, slack)
    if how == "shared later":
        slack.shared_outside = {"C100"}
    if how == "guest":
        slack.say("What does Acme owe?", "UGUEST", thread_ts=ts)
    ask(app, slack, crm if what == "credential" else "await ctx.crm.owed()", thread_ts=ts)
    if how == "private":
        assert all(each["ok"] for each in app.payloads(agent_of(ts), "itx/execution-completed"))
        assert not app.approvals()
    else:
        assert reasons(app) == ["outsiders"] and "crm" not in json.dumps(slack.posts(ts))
        assert "Approve" in buttons(direct(slack)[0])


def test_a_quiet_thread_learns_that_its_channel_is_shared_and_no_longer_is(app, slack):
    app.result(DEFINE_CRM)
    ts = ask(app, slack, "await ctx.sleep(3600_000); await ctx.crm.owed()")
    slack.shared_outside = {"C100"}
    slack.say("has joined", "UPARTNER", subtype="channel_join")
    app.advance(3601)
    assert reasons(app) == ["outsiders"] and "crm" not in json.dumps(slack.posts(ts))

    slack.shared_outside = set()
    ask(app, slack, "await ctx.crm.owed()")
    assert len(app.approvals()) == 1


def test_a_card_leaves_a_thread_that_outsiders_have_come_to_read(app, slack, crm):
    ts = ask(app, slack, crm)
    slack.shared_outside = {"C100"}
    app.advance(3700)
    assert "fetch" not in json.dumps(slack.posts(ts))
    card, reminder = direct(slack)
    assert "Approve" in buttons(card) and reminder["text"].startswith("Reminder")


def test_an_approvals_channel_that_slack_will_not_describe_is_not_used(app, slack, crm):
    app.ok("PUT", "/slack/channels/C200", {"approvals": True})
    slack.plan("conversations.info", *[refusal("missing_scope")] * 5)
    ask(app, slack, crm, channel=slack.direct("UBOB"))
    assert len(direct(slack)) == 1 and not slack.posts(None, "C200")


@pytest.mark.parametrize("slack_says", ["shared", "not shared", "nothing"])
def test_a_report_channel_is_looked_up_since_nobody_may_write_there(app, slack, slack_says):
    app.result(DEFINE_CRM)
    slack.shared_outside = {"C200"} if slack_says == "shared" else set()
    if slack_says == "nothing":
        slack.plan("conversations.info", refusal("missing_scope"))
    app.model.say(script("await ctx.crm.owed()"))
    app.ok("PUT", "/schedules/owed", {"every": "1h", "message": "Report.", "channel": "C200"})

    app.advance(3601)

    assert reasons(app) == ([] if slack_says == "not shared" else ["outsiders"])
    assert app.model.requests


def test_a_text_of_several_lines_is_shown_as_text_on_the_card(app, slack):
    app.ok("PUT", "/approval-rules", {"rules": [{"path": "state.set"}]})

    ts = ask(app, slack, r"""await ctx.state.set("k", { text: 'Dear "Acme",\n\nPaid.' })""")

    shown = json.dumps(slack.posts(ts), ensure_ascii=False)
    assert (
        json.dumps('  "text":\n    │ Dear "Acme",\n    │\n    │ Paid.', ensure_ascii=False)[1:-1]
        in shown
    )
