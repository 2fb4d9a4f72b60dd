"""A reply that grows in Slack ends as one whole message, on both backends."""

import pytest

from itx.features.slack import drafts
from itx.features.slack.markup import inert
from itx.streams.wakes import Wake, WorkDeadline
from tests.support.model_server import Stream, script
from tests.support.slack_server import lost_answer, rate_limited, refusal
from tests.support.slack_threads import agent_of
from tests.support.world import eventually

HOSTILE = "<!channel> <@UBOB> @here ![a](https://evil.example/?q=1) x.evil.example/2 &#60;!here>"


@pytest.fixture
def product(world, monkeypatch):
    for name in ("QUICK_SECONDS", "APPEND_SECONDS", "EDIT_SECONDS"):
        monkeypatch.setattr(drafts, name, 0.05)
    return world


def until(slack, ts, *texts):
    eventually(lambda: slack.texts(ts) == list(texts))


def begin(app, slack, *then, text="One"):
    app.model.say(stream := Stream(text), *then)
    return stream, slack.say("<@UBOT> go")


def finished(app, slack, ts):
    eventually(lambda: app.agent(agent_of(ts))["status"] == "idle")
    assert all(m.get("streaming_state") != "in_progress" for m in slack.posts(ts))
    return slack.texts(ts)


@pytest.mark.parametrize("is_agent", [True, False])
def test_the_draft_grows_and_becomes_the_answer(app, slack, is_agent):
    slack.is_agent = is_agent
    stream, ts = begin(app, slack)
    with app.working(1):
        until(slack, ts, "One")
        first = slack.posts(ts)[0]["ts"]
        stream.send(" two")
        until(slack, ts, "One two")
        stream.send(" in a.csv.").end()
        assert finished(app, slack, ts) == ["One two in a.csv."]
    assert slack.posts(ts)[0]["ts"] == first
    assert len(slack.called("chat.postMessage")) == (0 if is_agent else 1)
    assert slack.sessions == ({ts: "active"} if is_agent else {})


@pytest.mark.parametrize("why", ["it is quick", "outsiders can read"])
def test_a_reply_is_one_post(app, slack, monkeypatch, why):
    monkeypatch.setattr(drafts, "QUICK_SECONDS", 600 if why == "it is quick" else 0)
    slack.shared_outside = {"C100"} if why == "outsiders can read" else set()
    stream, ts = begin(app, slack)
    with app.working(1):
        eventually(lambda: app.ok("GET", f"/agents/{agent_of(ts)}/draft")["text"])
        stream.end()
        assert finished(app, slack, ts) == ["One"]
    assert [name for name, _ in slack.calls if name.startswith("chat.")] == ["chat.postMessage"]


def test_no_cut_of_a_draft_pings_or_links():
    whole = inert(HOSTILE)
    assert whole.replace("\u2060", "") == HOSTILE
    assert all(whole.startswith(inert(HOSTILE[:end])) for end in range(len(HOSTILE)))
    active = ("<!", "<@", "@here", "![", "](", "://", ".example", "&#")
    assert [each for each in active if each in whole] == []


def test_an_answer_with_links_is_posted_without_previews_in_place_of_its_draft(app, slack):
    text = "See https://example.com/a"
    stream, ts = begin(app, slack, text=text)
    with app.working(1):
        until(slack, ts, inert(text))
        stream.end()
        assert finished(app, slack, ts) == [text]
    assert [args["unfurl_links"] for args in slack.called("chat.postMessage")] == [False]
    assert slack.called("chat.update") == []


@pytest.mark.parametrize("failures", [[], [rate_limited("1")]])
def test_words_before_a_script_are_withdrawn(app, slack, failures):
    slack.plan("chat.delete", *failures)
    stream, ts = begin(app, slack, "Two")
    with app.working(1):
        until(slack, ts, "One")
        stream.send("\n" + script("return 1")).end()
        until(slack, ts, "Two")


@pytest.mark.parametrize(
    ("method", "failure"),
    [
        ("chat.startStream", lost_answer),
        ("chat.appendStream", lost_answer),
        ("chat.appendStream", refusal("message_not_in_streaming_state")),
        ("chat.stopStream", lost_answer),
        ("chat.update", lost_answer),
        ("chat.update", refusal("edit_window_closed")),
    ],
)
@pytest.mark.parametrize("backend", ["sqlite"], indirect=True)
def test_whatever_slack_fails_at_there_is_one_whole_reply(app, slack, method, failure):
    slack.plan(method, failure)
    stream, ts = begin(app, slack)
    with app.working(1):
        until(slack, ts, "One")
        stream.send(" two")
        if method != "chat.startStream":
            until(slack, ts, "One two")
        stream.send(" three").end()
        assert finished(app, slack, ts) == ["One two three"]


@pytest.mark.parametrize("start", [[], [lost_answer]])
def test_a_crash_while_streaming_leaves_one_whole_reply(app, slack, monkeypatch, start):
    slack.plan("chat.startStream", *start)
    _, ts = begin(app, slack, "Whole.")
    with app.working(1):
        until(slack, ts, "One")
        monkeypatch.setattr("itx.streams.leases.Lease.needs_renewal", lambda *_: False)
        app.clock.advance(app.backend.timing.lease_seconds + 1)
        app.restart()
        wake = Wake(kind="agent", project="default", target=agent_of(ts))
        app.workers["agent"](wake, WorkDeadline())
    assert finished(app, slack, ts) == ["Whole."]


def test_the_stop_button_works_for_whoever_asked_and_not_for_others(app, slack):
    app.model.say(stream := Stream("One"))
    ts = slack.say("<@UBOT> go", "UBOB")
    with app.working(1):
        until(slack, ts, "One")
        slack.stop(ts, "UGUEST")
        refused = "Only whoever asked, an approver or an operator may stop this."
        until(slack, ts, "One", refused)
        assert not stream.abandoned.is_set()
        slack.stop(ts, "UBOB")
        assert stream.abandoned.wait(30)
        until(slack, ts, refused, "Stopped.")
    assert slack.sessions == {ts: "active"}


def test_the_stop_button_comes_back_after_a_withdrawn_draft(app, slack):
    stream, ts = begin(app, slack, second := Stream())
    with app.working(1):
        until(slack, ts, "One")
        stream.end("length")
        second.wait_until_reached()
        try:
            eventually(lambda: slack.sessions == {ts: "processing"}, seconds=20)
        finally:
            second.send("Two").end()
        assert finished(app, slack, ts) == ["Two"]


def test_a_draft_is_withdrawn_once_a_guest_has_spoken(app, slack):
    stream, ts = begin(app, slack)
    with app.working(1):
        until(slack, ts, "One")
        slack.say("What is this?", "UGUEST", thread_ts=ts)
        eventually(lambda: "What is this?" in repr(app.payloads(agent_of(ts), "agent/input-added")))
        stream.send(" two")
        until(slack, ts)
        stream.end()
        assert finished(app, slack, ts) == ["One two"]
    assert slack.called("chat.appendStream") == []


def test_deleting_the_agent_takes_its_draft_away(app, slack):
    _, ts = begin(app, slack)
    with app.working(1):
        until(slack, ts, "One")
        app.ok("DELETE", f"/agents/{agent_of(ts)}")
        until(slack, ts)
