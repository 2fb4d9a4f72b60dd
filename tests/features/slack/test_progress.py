"""A thread's status and its turn's progress card, on both backends."""

import json
import threading

import pytest

from itx.features.slack.manifest import app_manifest
from itx.streams.timers import tick
from tests.support.model_server import script
from tests.support.slack_server import lost_answer, rate_limited, refusal
from tests.support.slack_threads import agent_of, open_thread
from tests.support.web_server import Reply
from tests.support.world import eventually


@pytest.fixture
def product(world):
    return world


def slow(purpose, then="return 1"):
    return f"{purpose}\n{script(f'await ctx.sleep(600_000); {then}')}"


def tasks(card):
    (plan,) = card["blocks"]
    return [(task["title"], task["status"]) for task in plan["tasks"]]


def test_a_turn_has_one_card_which_is_updated_in_place(app, slack):
    app.model.say(slow("Checking the logs"), slow("Counting", "throw new Error('secret')"))
    ts = open_thread(app, slack)
    app.advance(6)
    (card,) = slack.posts(ts)
    assert card["text"] == "Working…\n• Checking the logs: Sleeping"
    first_id = card["blocks"][0]["tasks"][0]["task_id"]

    app.restart()
    app.advance(600)
    app.advance(6)
    assert tasks(card) == [("Checking the logs", "complete"), ("Counting", "in_progress")]
    app.advance(600)
    assert slack.texts(ts) == ["Finished\n• Checking the logs: Done\n• Counting: Failed", "Done."]
    assert card["blocks"][0]["tasks"][0]["task_id"] == first_id

    app.model.say(slow("Again"))
    slack.say("more", thread_ts=ts)
    app.settle()
    app.advance(6)
    assert tasks(slack.posts(ts)[2]) == [("Again", "in_progress")]


def test_a_running_script_shows_its_calls_and_not_their_arguments(app, slack, web):
    reached, release = threading.Event(), threading.Event()
    web.route("/private", lambda _: reached.set() or (release.wait(30) and Reply()))
    request = f"fetch('{web.url('/private')}', {{ method: 'POST' }})"
    app.model.say(script(f"await {request}; return 1"))
    ts = slack.say("<@UBOT> go")
    with app.working():
        assert reached.wait(30)
        app.clock.advance(6)
        (text,) = eventually(lambda: (tick(app.backend), slack.texts(ts))[1])
        release.set()
        eventually(lambda: slack.texts(ts) == ["Finished\n• Script 1: Done", "Done."])
    assert text.replace("\u2060", "") == "Working…\n• Script 1: Running (ctx.fetch)"
    assert "private" not in json.dumps(slack.calls)


def test_a_quick_script_has_no_card(app, slack):
    app.model.say(script("return 1"))
    ts = open_thread(app, slack)
    app.advance(60)
    assert (slack.texts(ts), slack.sessions) == (["Done."], {ts: "active"})


@pytest.mark.parametrize("failure", [lost_answer, rate_limited("5"), refusal("invalid_blocks")])
def test_a_card_is_posted_once_whatever_became_of_the_first_try(app, slack, failure):
    slack.plan("chat.postMessage", failure)
    app.model.say(slow("Checking"))
    ts = open_thread(app, slack)
    app.advance(6)
    app.restart()
    app.advance(60)
    assert slack.texts(ts) == ["Working…\n• Checking: Sleeping"]


def test_a_card_pings_nobody_and_no_script_can_change_it(app, slack):
    app.model.say(slow("<!channel> see https://evil.example/x"))
    ts = open_thread(app, slack)
    app.advance(6)
    (card,) = slack.posts(ts)
    shown = json.dumps([card["text"], card["blocks"]])
    assert "<!" not in shown and "://" not in shown
    for method in ("update", "delete"):
        error = app.error(f"ctx.slack.chat.{method}({{channel:'C100',ts:'{card['ts']}',text:'x'}})")
        assert error["code"] == "FORBIDDEN"


def test_outsiders_see_nothing_that_the_model_wrote(app, slack):
    slack.shared_outside.add("C100")
    app.model.say(slow("Looking up the customer Acme"))
    ts = open_thread(app, slack)
    app.advance(6)
    assert slack.texts(ts) == ["Working…\n• Script 1: Sleeping"]
    assert "Acme" not in json.dumps(slack.calls)


def test_a_wait_for_approval_suspends_the_session_and_has_no_progress_card(app, slack):
    app.ok("PUT", "/approval-rules", {"rules": [{"path": "state.set"}]})
    app.model.say(script("await ctx.state.set('k', 1); return 1"))
    ts = open_thread(app, slack)
    app.advance(60)
    (question,) = slack.posts(ts)
    assert slack.sessions == {ts: "suspended"}

    slack.plan("users.info", rate_limited("3000"))
    slack.say("a remark", "UBOB", thread_ts=ts)
    app.settle()
    slack.press(question, "Approve")
    app.settle()
    assert app.kernel.agents.thread("default", agent_of(ts)).state.unread
    assert (slack.texts(ts)[1:], slack.sessions) == (["Done."], {ts: "active"})


def test_a_status_that_slack_put_off_is_cleared_later(app, slack):
    def answer(_):
        slack.sessions[ts] = "processing"
        return "Done."

    slack.plan("agents.sessions.setStatus", *[rate_limited("1")] * 20)
    app.model.respond = answer
    ts = slack.say("<@UBOT> hello")
    app.settle()
    assert slack.sessions == {ts: "processing"}
    for _ in range(20):
        app.advance(60)
    assert slack.sessions == {ts: "active"}


def test_the_manifest_declares_an_agent_with_a_stop_button():
    manifest = app_manifest("itx", None)
    assert manifest["features"]["agent_view"]["agent_description"]
    assert "assistant:write" in manifest["oauth_config"]["scopes"]["bot"]
    assert "agent_session_stopped" in manifest["settings"]["event_subscriptions"]["bot_events"]


def test_the_askers_stop_holds_when_anothers_message_is_unread(app, slack):
    app.model.say(slow("Checking"))
    ts = slack.say("<@UBOT> go", "UBOB")
    app.settle()
    slack.say("and this", thread_ts=ts)
    slack.stop(ts, "UBOB")
    app.settle()
    assert slack.texts(ts)[-1] == "Stopped."
    assert len(app.model.requests) == 1


def test_the_session_follows_a_sub_agent_that_is_being_waited_for(app, slack):
    app.ok("PUT", "/approval-rules", {"rules": [{"path": "state.set"}]})
    ask = script("return await ctx.agents.create({}).ask({ message: 'go' })")
    app.model.say(ask, slow("Waiting", "await ctx.state.set('k', 1); return 1"))
    ts = open_thread(app, slack)
    app.advance(60)
    assert slack.sessions == {ts: "processing"}
    app.advance(600)
    assert slack.sessions == {ts: "suspended"}
    slack.press(slack.posts(ts)[-1], "Approve")
    app.settle()
    assert (slack.texts(ts)[-1], slack.sessions) == ("Done.", {ts: "active"})


def test_deleting_the_agent_ends_its_card_and_its_status(app, slack):
    app.model.say(slow("Checking the logs"))
    ts = open_thread(app, slack)
    app.advance(6)
    assert slack.sessions == {ts: "processing"}

    app.ok("DELETE", f"/agents/{agent_of(ts)}")
    app.settle()

    assert slack.texts(ts) == ["Finished\n• Checking the logs: Stopped"]
    assert slack.sessions == {ts: "active"}
