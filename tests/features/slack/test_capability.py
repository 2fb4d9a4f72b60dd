import json

import pytest

from itx.features.slack.permissions import Permissions
from itx.features.slack.records import ThreadRoute
from itx.platform.errors import ItxError
from tests.support.model_server import script
from tests.support.slack_server import lost_answer, rate_limited, refusal
from tests.support.slack_threads import agent_of, open_thread

CONFINED = Permissions(ThreadRoute(channel="C100", thread_ts="1.0"), frozenset({"C100"}))
FORGED = [{"type": "actions", "elements": [{"action_id": "itx_approval_approve"}]}]


@pytest.mark.parametrize(
    ("method", "args"),
    [
        ("chat.postMessage", {"channel": "C200"}),
        ("chat.postMessage", {"channel": "#general"}),
        ("chat.postMessage", {"channel": "UBOB"}),
        ("chat.postMessage", {"channel": ["C100", "C200"]}),
        ("chat.postMessage", {"channel": "C100", "Channel": "C200"}),
        ("chat.postMessage", {"channel": "C100", "token": "xoxp-other"}),
        ("chat.postMessage", {"blocks": FORGED}),
        ("chat.update", {"blocks": json.dumps(FORGED).replace("itx", r"\u0069tx")}),
        ("chat.postMessage", {"metadata": {"event_type": "itx_delivery"}}),
        ("chat.PostMessage", {"channel": "C200"}),
        ("conversations.history", {"channel": "C100,C200"}),
        ("conversations.list", {"channel": "C100"}),
        ("conversations.open", {"users": "UBOB"}),
        ("users.conversations", {}),
        ("search.messages", {"query": "password"}),
        ("assistant.search.context", {"query": "password"}),
        ("reactions.get", {"file": "F1"}),
        ("reactions.list", {}),
        ("files.delete", {"file": "F1"}),
        ("files.sharedPublicURL", {"file": "F1"}),
        ("files.completeUploadExternal", {"channel_id": "C100", "channels": "C200"}),
        ("bookmarks.list", {"channel": "C100", "channel_id": "C200"}),
        ("admin.conversations.delete", {"channel_id": "C100"}),
        ("auth.revoke", {}),
    ],
)
def test_a_threads_agent_cannot_reach_past_its_channel(method, args):
    with pytest.raises(ItxError) as refused:
        CONFINED.checked(method, args)
    assert refused.value.code in ("FORBIDDEN", "BAD_REQUEST")


def test_a_list_that_names_no_channel_gets_the_agents_own():
    assert CONFINED.checked("files.list", {}) == {"channel": "C100"}


def test_an_agent_posts_in_its_thread_and_reads_its_channel(app, slack):
    ts = open_thread(app, slack)
    info, count = app.result(
        """await ctx.slack.chat.postMessage({ text: "hi" });
        const info = await ctx.slack.agent.threadInfo();
        await ctx.slack.chat.postMessage({ ...info, markdownText: "again" });
        const { messages } = await ctx.slack.conversations.replies({ ts: info.threadTs });
        return [info, messages.length]""",
        agent=agent_of(ts),
    )
    assert info == {"team": "T100", "channel": "C100", "threadTs": ts, "thread_ts": ts}
    assert count == 4 and slack.texts(ts) == ["Done.", "hi", "again"]


def test_the_project_can_ping_a_crowd_and_an_agent_cannot(app, slack):
    post = "ctx.slack.chat.postMessage({ channel: 'C100', text: '<!channel> <@UBOB>' })"
    app.result(post, agent=agent_of(open_thread(app, slack)))
    app.result(post)
    assert slack.texts() == ["<\u2060!channel> <@UBOB>", "<!channel> <@UBOB>"]


def test_reach_goes_by_route_and_grants(app, slack):
    agent = agent_of(open_thread(app, slack))
    post = "ctx.slack.chat.postMessage({ channel: 'C200', text: 'hi' })"
    secret = slack.add_file("secret.txt", b"x", channel="C200")["id"]
    for code, where in [
        (post, agent),
        (post.replace("ctx", "(await ctx.fork())"), agent),
        (f"ctx.slack.files.info({{ file: '{secret}' }})", agent),
        (post, "not-in-slack"),
    ]:
        assert app.error(code, agent=where)["code"] == "FORBIDDEN"
    assert slack.texts(channel="C200") == []
    app.ok("PUT", "/presets/wide", {"prefix": "", "grants": {"slackChannels": ["C200"]}})
    for where in (agent, "not-in-slack", None):
        app.result(post, agent=where)
    assert slack.texts(channel="C200") == ["hi"] * 3


def test_a_sub_agent_is_confined_as_its_parent_is(app, slack):
    posts = "['C100', 'C200'].map((channel) => ctx.slack.chat.postMessage({ channel, text: 'hi' }))"
    parent = agent_of(open_thread(app, slack))
    app.model.say(script(f"return (await Promise.allSettled({posts})).map((p) => p.reason?.code)"))
    app.result("ctx.agents.create({}).ask({ message: 'Post.' })", agent=parent)
    assert "FORBIDDEN" in app.model.requests[-1].last
    assert (slack.texts(), slack.texts(channel="C200")) == (["hi"], [])


def test_slacks_error_arrives_in_an_itx_error(app, slack):
    slack.plan("pins.add", refusal("missing_scope", needed="pins:write"))
    error = app.error("ctx.slack.pins.add({ channel: 'C100' })")
    assert (error["code"], error["details"]["error"]) == ("UPSTREAM", "missing_scope")
    assert "pins:write" in error["message"]


def test_a_write_is_sent_again_only_after_a_rate_limit(app, slack):
    post = "ctx.slack.chat.postMessage({ channel: 'C100', text: 'hi' })"
    slack.plan("chat.postMessage", rate_limited("3"), lost_answer, rate_limited("600"))
    start = app.clock.now()
    assert app.error(post)["code"] == "OUTCOME_UNKNOWN"
    assert app.clock.now() - start >= 3 and slack.texts() == ["hi"]
    for _ in range(2):
        assert app.error(post)["code"] == "RATE_LIMITED"
    assert len(slack.called("chat.postMessage")) == 3


def post_until_parked(app, slack, limits):
    slack.plan("chat.postMessage", *[rate_limited("60")] * limits)
    parked = app.start("ctx.slack.chat.postMessage({ channel: 'C100', text: 'hi' })")
    app.step(app.backend.executions)
    assert (app.execution(parked)["status"], slack.texts()) == ("waiting", [])
    return parked


def test_a_script_parks_for_a_long_rate_limit_and_then_posts_once(app, slack):
    parked = post_until_parked(app, slack, 1)
    app.restart().advance(61)
    assert app.execution(parked)["ok"] and slack.texts() == ["hi"]


def test_an_approved_write_that_is_put_off_is_approved_once_and_made_once(app, slack):
    app.ok("PUT", "/approval-rules", {"rules": [{"path": "slack.chat.postMessage"}]})
    parked = app.start("ctx.slack.chat.postMessage({ channel: 'C100', text: 'hi' })")
    app.settle()
    slack.plan("chat.postMessage", rate_limited("60"))
    (held,) = app.approvals()
    app.ok("POST", f"/approvals/{held['approvalId']}", {"decision": "approve"})
    app.step(app.backend.executions)
    assert (app.execution(parked)["status"], slack.texts()) == ("waiting", [])

    app.restart().advance(61)
    assert app.execution(parked)["ok"] and (slack.texts(), app.approvals()) == (["hi"], [])


def test_a_write_that_waits_for_a_rate_limit_is_known_not_to_have_been_made(app, slack):
    parked = post_until_parked(app, slack, 1)
    app.ok("POST", f"/executions/{parked}/cancel")
    app.advance(61)
    assert (app.execution(parked)["writes"]["calls"], slack.texts()) == ([], [])


def test_a_rate_limit_that_never_lifts_fails_the_call(app, slack):
    parked = post_until_parked(app, slack, 2)
    app.advance(600)
    assert app.execution(parked)["error"]["code"] == "RATE_LIMITED"


def test_a_rule_holds_a_method_however_it_is_spelt(app, slack):
    app.ok("PUT", "/approval-rules", {"rules": [{"path": "slack.files.uploadV2"}]})
    app.run("ctx.slack['files.upload']({ filename: 'a', content: 'b' })")
    assert [each["path"] for each in app.approvals()] == [["slack", "files", "uploadV2"]]


def test_files_are_uploaded_to_the_thread(app, slack):
    ts = open_thread(app, slack)
    app.result(
        """await ctx.slack.files.uploadV2({ filename: "a.csv", content: "café" });
        await ctx.slack.files.uploadV2({ filename: "b.bin", base64: "/wA=" });
        const here = await ctx.slack.agent.threadInfo();
        await ctx.slack.files.uploadV2({ ...here, file: new Uint8Array([255, 0]) });""",
        agent=agent_of(ts),
    )
    uploaded = [(f["content"], f["channels"], f["thread_ts"]) for f in slack.files.values()]
    assert uploaded == [("café".encode(), ["C100"], ts), *[(b"\xff\x00", ["C100"], ts)] * 2]


def test_the_prompt_holds_the_route_and_the_etiquette_once(app, slack):
    ts = open_thread(app, slack)
    slack.say("more", thread_ts=ts)
    app.settle()
    system = app.model.requests[-1].system
    assert [system.count(text) for text in (ts, "same thread", "Stay quiet")] == [1, 1, 1]


def test_with_no_workspace_it_says_how_to_connect(local_world):
    error = local_world.error("ctx.slack.auth.test()", agent="a")
    assert error["code"] == "OFFLINE" and "itx slack connect" in error["message"]
    assert "itx slack connect" in json.dumps(local_world.result("ctx.describe('slack')"))
