"""Edits and deletions reach the model, and wake nobody."""

import pytest

from tests.support.slack_threads import agent_names, agent_of, open_thread, wakes

EDITED = {"user": "UALICE", "ts": "1900000000.000000"}


def edit(slack, event, text):
    """Deliver an edit as Slack does: as a change, and as a mention too if it has one."""
    after = {**event, "text": text, "edited": EDITED}
    change = {"subtype": "message_changed", "message": after, "previous_message": event}
    slack.deliver({"type": "message", "channel": event["channel"], "ts": EDITED["ts"], **change})
    if "<@UBOT>" in text:
        slack.deliver({**after, "type": "app_mention"})


def asides(world, ts):
    inputs = world.payloads(agent_of(ts), "agent/input-added")
    return [each for each in inputs if each["content"].startswith("[An earlier message")]


@pytest.mark.parametrize("overtakes", [False, True])
def test_an_edited_mention_is_told_once_and_after_the_original(app, slack, overtakes):
    event = slack.write("<@UBOT> refund 5000")
    if overtakes:
        after = {**event, "text": "<@UBOT> refund 50", "edited": EDITED}
        change = {"subtype": "message_changed", "message": after, "previous_message": event}
        slack.deliver({"type": "message", "channel": "C100", "ts": EDITED["ts"], **change})
    slack.deliver(event)
    app.settle()
    edit(slack, event, "<@UBOT> refund 50")
    app.settle()
    assert len(wakes(app)) == len(app.model.requests) == len(asides(app, event["ts"])) == 1

    slack.say("go ahead", thread_ts=event["ts"])
    app.settle()
    seen = app.model.requests[-1].text
    assert seen.index("refund 5000") < seen.index("It now reads:]\nAlice: @you refund 50\n")


def test_an_edit_that_comes_only_as_a_mention_is_told_too(app, slack):
    event = slack.write("<@UBOT> refund 5000")
    slack.deliver(event)
    slack.deliver({**event, "type": "app_mention", "text": "<@UBOT> refund 50", "edited": EDITED})
    app.settle()
    assert len(wakes(app)) == 1
    assert "refund 50\n" in app.model.requests[0].text


def test_an_edit_that_calls_the_agent_in_is_a_message_and_nothing_more(app, slack):
    event = slack.write("hello")
    slack.deliver(event)
    edit(slack, event, "<@UBOT> hello")
    app.settle()
    assert (len(wakes(app)), asides(app, event["ts"])) == (1, [])


@pytest.mark.parametrize(("user", "origin"), [("UALICE", "person"), ("UGUEST", "webhook")])
def test_an_edit_runs_no_command_and_unarchives_nothing(app, slack, user, origin):
    ts = open_thread(app, slack)
    event = slack.write("hm", user, thread_ts=ts)
    slack.deliver(event)
    app.settle()
    app.ok("POST", f"/agents/{agent_of(ts)}/archive")
    edit(slack, event, "<@UBOT> !debug")
    app.settle()

    assert [each["origin"] for each in asides(app, ts)] == [origin]
    assert app.agent(agent_of(ts))["archived"]
    assert app.events(agent_of(ts), "itx/execution-requested") == []


def test_a_deletion_is_told(app, slack):
    ts = open_thread(app, slack)
    event = slack.write("refund 5000", thread_ts=ts)
    slack.deliver(event)
    app.settle()
    gone = {"subtype": "message_deleted", "deleted_ts": event["ts"], "previous_message": event}
    slack.deliver({"type": "message", "channel": "C100", "ts": EDITED["ts"], **gone})
    app.settle()

    (told,) = asides(app, ts)
    assert "deleted" in told["content"] and "refund 5000" in told["content"]
    assert len(wakes(app)) == 2


def test_an_edit_of_chatter_is_not_kept(app, slack):
    edit(slack, slack.write("lunch?"), "dinner at mine?")
    app.settle()
    assert agent_names(app) == []
    assert not any("dinner at mine" in text for text in app.stored_texts())


def test_the_etiquette_does_not_depend_on_the_slack_capability(app, slack):
    app.ok("PUT", "/presets/narrow", {"prefix": "slack.", "capabilities": ["state"]})
    open_thread(app, slack)
    system = app.model.requests[0].system
    assert "Stay quiet unless" in system and "ctx.slack" not in system
