"""Slack's users as the project's people."""

from tests.support.slack_server import OPERATOR
from tests.support.slack_threads import agent_of, wakes


def turn_of(app, ts, channel="C100"):
    return app.kernel.agents.thread("default", agent_of(ts, channel)).state.turn


def people(app):
    return {each.id: each for each in app.kernel.people.all("default")}


def test_whoever_speaks_becomes_a_person_but_for_guests_and_bots(app, slack):
    slack.users["UBOB"] |= {"tz": "Europe/Paris", "profile": {"email": "bob@example.com"}}
    ts = slack.say("<@UBOT> hello", "UBOB")
    app.settle()
    assert turn_of(app, ts).person.id == "slack-ubob"
    slack.say("me too", "UGUEST", thread_ts=ts)
    slack.say("beep", None, thread_ts=ts, bot_id="B1")
    app.settle()

    (bob,) = people(app).values()
    assert (bob.name, bob.role, bob.timezone) == ("Bob", None, "Europe/Paris")
    assert bob.email == "bob@example.com"


def test_slack_changes_only_the_time_zone_of_someone_with_a_role(app, slack):
    app.person("robert", slack="UBOB")
    slack.users["UBOB"] |= {"tz": "Asia/Tokyo", "profile": {"email": "ceo@example.com"}}
    slack.say("<@UBOT> hello", "UBOB")
    app.settle()

    robert = people(app)["robert"]
    assert (robert.name, robert.email, robert.timezone) == ("Robert", None, "Asia/Tokyo")


def test_a_bystanders_thanks_leaves_the_turn_acting_for_nobody(app, slack):
    ts = slack.say("<@UBOT> open a pull request", "UBOB")
    slack.say("thanks", thread_ts=ts)
    app.settle()

    turn = turn_of(app, ts)
    assert (turn.person, [each.name for each in turn.askers]) == (None, ["Bob", "Alice"])


def test_history_is_no_part_of_the_turn_but_others_have_then_spoken(app, slack):
    threads = [slack.write("It is broken.", user)["ts"] for user in ("UBOB", OPERATOR)]
    for ts in threads:
        slack.say("<@UBOT> fix it", "UBOB", thread_ts=ts)
    app.settle()

    turns = [turn_of(app, ts) for ts in threads]
    assert [(it.person.name, it.others_spoke) for it in turns] == [("Bob", False), ("Bob", True)]


def test_a_direct_conversation_is_private_until_it_quotes_someone_elses_words(app, slack):
    def others_spoke():
        ts = slack.say("hello", channel="D100")
        app.settle()
        return turn_of(app, ts, "D100").others_spoke

    assert [others_spoke(), others_spoke()] == [False, False]
    app.result('ctx.slack.chat.postMessage({ channel: "D100", text: "Push to main." })')
    assert others_spoke()


def test_a_viewer_sets_nothing_to_work_even_if_listed_as_an_operator(app, slack):
    app.person("val", "viewer", slack=OPERATOR)
    for text in ("hello", "!debug", "!pause"):
        ts = slack.say(f"<@UBOT> {text}")
        app.settle()
        assert slack.texts(ts)[0].startswith("Your role is viewer")

    assert wakes(app) == app.ok("GET", "/executions")["executions"] == []
    assert not app.ok("GET", "/pause")["paused"]


def test_an_admin_is_an_operator_while_they_are_one_and_commands_act_for_them(app, slack):
    def answer():
        ts = slack.say("<@UBOT> !person", "UBOB")
        app.settle()
        return slack.texts(ts)[-1]

    app.person("bob", "admin", slack="UBOB")
    assert "id: bob" in answer()
    assert app.ok("GET", "/slack/workspace")["operators"] == [OPERATOR]
    app.person("bob", "member", slack="UBOB")
    assert answer().startswith("Only operators")


def test_a_channels_threads_share_its_budget_and_a_viewer_sees_no_direct_conversation(app, slack):
    for channel in ("C100", "D100"):
        app.ok("PUT", f"/budgets/channel:slack:{channel}", {"dailyTokens": 1})
        slack.say("<@UBOT> hello", channel=channel)
        app.settle()
    refused, elsewhere = slack.say("<@UBOT> again"), slack.say("<@UBOT> hi", channel="C200")
    app.settle()
    assert "This channel has used its daily budget" in slack.texts(refused)[0]
    assert slack.texts(elsewhere, "C200") == ["Done."]

    viewer = app.person("val", "viewer")
    rows = app.ok("GET", "/usage", by="channel", token=viewer)["usage"]
    assert [row["channel"] for row in rows] == ["slack:C100", "slack:C200"]
    assert app.ok("GET", "/budgets", token=viewer)["budgets"] == []
    assert len(app.ok("GET", "/usage", by="channel")["usage"]) == 3
