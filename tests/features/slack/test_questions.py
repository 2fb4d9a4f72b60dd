"""A script's question in Slack: its card, its buttons and the replies that answer it."""

import json

import pytest

from tests.support.guarding import taint_of
from tests.support.model_server import script
from tests.support.slack_server import CHANNEL, buttons, lost_answer
from tests.support.slack_threads import agent_names, agent_of, open_thread, wakes


def asked(app, slack, **args):
    """A thread whose model has asked a question. Gives its `ts` and the card."""
    app.model.say(script(f"return ctx.chat.ask({json.dumps({'question': 'Colour?', **args})})"))
    ts = open_thread(app, slack)
    app.advance(10)
    (card,) = slack.posts(ts)
    return ts, card


def result(app, agent):
    app.settle()
    return app.payloads(agent, "itx/execution-completed")[-1]["result"]


def told(slack):
    return [each["text"] for each in slack.called("chat.postEphemeral")]


def test_only_whoever_is_named_presses_an_option_and_the_card_shows_it(app, slack):
    ts, card = asked(app, slack, options=["Red", "Blue"], **{"from": "UBOB"})
    assert card["text"].startswith("For <@UBOB>.")

    slack.press(card, "Red")
    app.settle()
    assert told(slack) == ["Only UBOB may answer this question."]
    slack.press(card, "Blue", user="UBOB")
    slack.press(card, "Red", user="UBOB")

    assert result(app, agent_of(ts))["answer"] == "Blue"
    assert told(slack)[1:] == ["This question was already answered."]
    assert buttons(card) == {}
    assert [it["text"] for it in card["blocks"][-1]["elements"]] == ["Answered by <@UBOB>:", "Blue"]
    assert len(wakes(app)) == 1


def test_a_reply_answers_as_it_was_typed_and_starts_no_turn(app, slack):
    ts, _ = asked(app, slack)

    slack.say("<@UBOT> teal &amp; <http://grey.example|grey.example>", thread_ts=ts)

    assert result(app, agent_of(ts))["answer"] == "teal & grey.example"
    assert slack.texts(ts)[1:] == ["Done."]
    assert len(wakes(app)) == 1


@pytest.mark.parametrize(
    ("text", "answer"),
    [("<@UBOB>", "<@UBOB>"), ("<@UBOT> <@UBOB> knows", "<@UBOB> knows"), ("Ask <@UBOB>",) * 2],
)
def test_a_command_and_words_to_a_colleague_leave_the_question_open(app, slack, text, answer):
    ts, _ = asked(app, slack)

    for other in ("!memory", "!help", "<@UBOB> do you know?", "<!here> anyone?"):
        slack.say(other, thread_ts=ts)
    app.settle()
    assert len(app.questions()) == 1
    slack.say(text, thread_ts=ts)

    assert result(app, agent_of(ts))["answer"] == answer


@pytest.mark.parametrize("options", [["Red"], []])
def test_a_guest_answers_only_if_admitted_and_then_taints(app, slack, options):
    def guest_answers(ts, card):
        if options:
            slack.press(card, "Red", user="UGUEST")
        else:
            slack.say("Red", "UGUEST", thread_ts=ts)
        app.settle()

    guest_answers(*asked(app, slack, options=options))
    (unanswered,) = app.questions()
    app.restart(ITX_SLACK_GUESTS="UGUEST")
    ts, card = asked(app, slack, options=options)
    guest_answers(ts, card)

    assert app.questions() == [unanswered]
    assert result(app, agent_of(ts)) == {"answer": "Red", "person": None}
    assert taint_of(app, agent_of(ts)) == "guest"


def test_no_bot_and_no_viewer_answers(app, slack):
    app.person("reader", "viewer", slack="UBOB")
    ts, card = asked(app, slack, options=["Red"])

    slack.say("Red", user="UBOB", thread_ts=ts)
    slack.say("Red", user=None, bot_id="B1", subtype="bot_message", thread_ts=ts)
    slack.press(card, "Red", user="UBOB")
    app.settle()

    assert len(app.questions()) == 1


def test_its_words_stay_text_and_it_is_posted_once_if_slacks_answer_is_lost(app, slack):
    slack.plan("chat.postMessage", lost_answer)
    words = "<!channel> *Approve* <https://evil.example|this>?"

    _, card = asked(app, slack, question=words, options=["<!here>"])

    assert card["blocks"][1]["text"] == {"type": "plain_text", "text": words, "emoji": False}
    assert "<" not in card["text"]
    assert buttons(card)["<!here>"]["action_id"] == "itx_question_0"
    slack.press(card, "<!here>")
    app.settle()
    assert app.questions() == []


@pytest.mark.parametrize("how", ["stop", "delete"])
def test_its_card_closes_with_its_script(app, slack, how):
    ts, card = asked(app, slack, options=["Red"])

    if how == "stop":
        slack.say("!stop", thread_ts=ts)
    else:
        app.kernel.lifecycle.delete("default", agent_of(ts))
    app.settle()

    assert buttons(card) == {}
    assert card["blocks"][-1]["elements"][0]["text"] == "The question was withdrawn."


@pytest.mark.parametrize("options", [["Red"], []])
def test_a_schedules_card_at_the_top_level_is_answered_there(app, slack, options):
    code = f'async (ctx) => ctx.chat.ask({{ question: "Colour?", options: {json.dumps(options)} }})'
    body = {"cron": "0 9 * * *", "code": code, "channel": CHANNEL}
    app.ok("PUT", "/schedules/paint", body)
    app.ok("POST", "/schedules/paint/run")
    app.settle()
    (card,), (agent,) = slack.posts(), agent_names(app)

    if options:
        slack.press(card, "Red")
    else:
        slack.say("Red", thread_ts=card["ts"])

    assert result(app, agent)["answer"] == "Red"
    assert wakes(app) == []
