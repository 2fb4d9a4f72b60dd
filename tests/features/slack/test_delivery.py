import html

import pytest

from itx.agents.agents import Opening
from itx.agents.events import MessageSent
from itx.features.slack.records import ThreadRoute
from tests.support.model_server import Failure, script
from tests.support.slack_server import lost_answer, rate_limited, refusal
from tests.support.slack_threads import agent_of, open_thread
from tests.support.web_server import Reply

PARTS = [letter * 11_000 for letter in "abc"]


def test_a_scripts_messages_and_a_long_answer_arrive_in_order(app, slack):
    app.model.say(script("await ctx.chat.sendMessage({ message: 'On it, <!channel>.' }); return 1"))
    app.model.say("\n\n".join(PARTS))
    ts = open_thread(app, slack)
    assert slack.texts(ts) == ["On it, <\u2060!channel>.", *PARTS]
    marks = [post["metadata"]["event_payload"] for post in slack.posts(ts)]
    first, second = (e["offset"] for e in app.events(agent_of(ts), "agent/message-sent"))
    assert [(m["offset"], m["part"]) for m in marks] == [
        (first, 0),
        *((second, n) for n in range(3)),
    ]


@pytest.mark.parametrize(
    "trouble", [rate_limited("7"), Reply(503), refusal("fatal_error"), lost_answer]
)
def test_trouble_halfway_neither_loses_nor_repeats_a_part(app, slack, trouble):
    slack.page_size = 1
    slack.plan("chat.postMessage", lambda usual: usual(), trouble)
    slack.plan("conversations.replies", rate_limited("1"))
    app.model.say("\n\n".join(PARTS))
    assert slack.texts(open_thread(app, slack)) == PARTS


def test_a_rate_limit_is_waited_out(app, slack):
    slack.plan("chat.postMessage", rate_limited("300"))
    ts = open_thread(app, slack)
    app.advance(290)
    assert slack.texts(ts) == []
    app.advance(11)
    assert slack.texts(ts) == ["Done."]


def test_markdown_that_slack_cannot_draw_is_posted_as_text(app, slack):
    slack.plan("chat.postMessage", refusal("invalid_blocks"))
    app.model.say("# a < b")
    assert slack.texts(open_thread(app, slack)) == ["# a &lt; b"]


def test_a_long_fallback_keeps_its_code_whole_and_survives_a_lost_answer(app, slack):
    slack.plan("chat.postMessage", refusal("invalid_blocks"), lambda usual: usual(), lost_answer)
    code = [f"a < {n} && b" for n in range(700)]
    app.model.say("\n".join(["```", *code, "```", "", PARTS[0]]))
    *plain, last = slack.texts(open_thread(app, slack))
    assert all(len(text) <= 4_000 and text.count("```") == 2 for text in plain)
    lines = html.unescape("\n".join(plain)).splitlines()
    assert [line for line in lines if line != "```"] == code and last == PARTS[0]


@pytest.mark.parametrize(
    ("trouble", "is_in_doubt"), [(lost_answer, True), (rate_limited("1"), False)]
)
def test_if_slack_forbids_the_look_a_possible_repeat_says_so(app, slack, trouble, is_in_doubt):
    slack.plan("chat.postMessage", trouble)
    slack.plan("conversations.replies", refusal("missing_scope", needed="channels:history"))
    *before, last = slack.texts(open_thread(app, slack))
    assert last == "Done."
    if is_in_doubt:
        assert "may be a repeat" in before[-1] and "channels:history" in before[-1]
    else:
        assert before == []


def test_a_final_refusal_is_recorded_and_blocks_nothing(app, slack):
    slack.plan("chat.postMessage", refusal("not_in_channel"))
    ts = open_thread(app, slack)
    error = app.payloads(agent_of(ts), "agent/followed-up")[-1]["error"]
    assert "Invite the app" in error["message"]
    slack.say("again", thread_ts=ts)
    app.settle()
    assert slack.texts(ts) == ["Done."]


def test_a_failure_of_the_model_is_said_in_the_thread(app, slack):
    app.model.say(Failure(401, "bad key"))
    (said,) = slack.texts(open_thread(app, slack))
    assert "model" in said


def test_a_pause_is_said_in_the_thread(app, slack):
    app.restart(ITX_MAX_REQUESTS_IN_A_ROW="1")
    app.model.say(script("return 1"))
    ts = open_thread(app, slack)
    (paused,) = app.payloads(agent_of(ts), "agent/paused")
    assert paused["reason"] in "".join(slack.texts(ts))


def test_a_route_with_no_thread_posts_once_at_the_top_level(app, slack):
    slack.plan("chat.postMessage", lost_answer)
    drafts = [ThreadRoute(channel="C200").draft(), MessageSent(text="Digest").draft()]
    app.kernel.agents.append("default", "digest", lambda _: drafts, Opening.of("api"))
    app.settle()
    assert slack.texts(channel="C200") == ["Digest"]
    assert slack.called("agents.sessions.setStatus") == []
