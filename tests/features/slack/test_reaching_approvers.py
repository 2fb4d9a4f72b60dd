"""Where an approval's card goes, what it says, and what follows it."""

import hmac
import itertools
import json
from contextlib import suppress

import pytest

from itx.features.slack.web_api import SlackApi
from itx.streams.wakes import WorkDeadline
from tests.features.slack.test_restarts import Power
from tests.support.faults import Killed
from tests.support.model_server import script
from tests.support.slack_server import OPERATOR, buttons, lost_answer, rate_limited, refusal
from tests.support.slack_threads import agent_of
from tests.support.web_server import Reply

HOUR, DAY = 3600, 24 * 3600
SECRET = "a-signing-secret-of-some-length"
CALL = "await ctx.state.delete('plan')"
CAUGHT = f"try {{ {CALL} }} catch (error) {{ return error.message }}"


@pytest.fixture
def product(world):
    return world


on_sqlite = pytest.mark.parametrize("backend", ["sqlite"], indirect=True)


def hold(app, **rule):
    app.ok("PUT", "/approval-rules", {"rules": [{"path": "state.delete", **rule}]})


def ask(app, slack, user="UBOB", channel="C100", code=CAUGHT, why=""):
    """Has someone ask for work that makes a held call, and gives the thread."""
    app.model.say(f"{why}\n{script(code)}")
    ts = slack.say("<@UBOT> tidy up", user, channel)
    app.settle()
    return ts


def direct(slack, user=OPERATOR):
    return slack.posts(None, slack.direct(user))


def words(card):
    texts = (block["text"] for block in card["blocks"] if block["type"] == "section")
    return "\n".join(each["text"] for each in texts)


def test_a_call_held_in_a_members_dm_reaches_the_operator_and_every_copy_follows(app, slack):
    hold(app)
    dm = slack.direct("UBOB")
    ts = ask(app, slack, channel=dm)
    (own,), (sent,) = slack.posts(ts, dm), direct(slack)
    assert "<@UBOB>, in a direct message" in words(sent)

    slack.press(sent, "Deny", typed=" Not before Monday. ")
    app.settle()

    for card in (own, sent):
        assert card["text"].endswith("Denied by <@UALICE>.") and not buttons(card)
        assert "Reason: Not before Monday." in words(card)
    (done,) = app.payloads(agent_of(ts, dm), "itx/execution-completed")
    assert done["result"].endswith("Their reason: Not before Monday.")


@on_sqlite
@pytest.mark.parametrize("space", [" ", "\n"])
def test_a_card_shows_what_the_arguments_do_not_say(app, slack, space):
    page = {"name": "page", "http": True, "source": f"({{ fetch: () =>{space}'The history.' }})"}
    code = f"await ctx.caps.define({json.dumps(page)}); await ctx.caps.shareUrl('page')"
    (card,) = slack.posts(ask(app, slack, code=code))

    assert "Source:" in str(card["blocks"]) and "The history." in str(card["blocks"])


@on_sqlite
def test_approvers_in_the_channel_are_mentioned_and_only_the_others_get_a_dm(app, slack):
    slack.users["UCAROL"], slack.groups["S100"] = {}, [OPERATOR, "UCAROL"]
    slack.page_size = 1
    hold(app, approvers=["S100"])
    (card,) = slack.posts(ask(app, slack))
    assert "<!subteam^S100>" in card["text"]
    assert (len(direct(slack)), len(direct(slack, "UCAROL"))) == (0, 1)

    slack.groups["S100"] = ["UCAROL"]
    slack.press(card, "Approve")
    app.settle()
    assert len(app.approvals()) == 1
    slack.press(direct(slack, "UCAROL")[0], "Approve", "UCAROL")
    app.settle()
    assert "Approved by <@UCAROL>" in card["text"]


@on_sqlite
@pytest.mark.parametrize("source", ["schedule", "webhook", "token"])
def test_a_call_with_no_thread_can_be_decided_in_a_dm(app, slack, source):
    hold(app)
    code = f"// The plan is stale.\n{CALL}"
    if source == "schedule":
        app.ok("PUT", "/schedules/nightly", {"every": "1h", "code": code})
        app.advance(HOUR + 1)
    elif source == "webhook":
        hook = app.ok("PUT", "/webhooks/ci", {"code": code, "verify": "github", "secret": SECRET})
        signature = hmac.digest(SECRET.encode(), b"{}", "sha256").hex()
        headers = {"x-hub-signature-256": f"sha256={signature}", "x-github-event": "push"}
        app.ok("POST", "//" + hook["url"].split("/", 3)[3], b"{}", token=None, headers=headers)
        app.settle()
    else:
        app.run(code)
    (card,), (approval,) = direct(slack), app.approvals()
    assert approval["askedBy"][0] in words(card) and "“The plan is stale.”" in words(card)
    slack.press(card, "Approve")
    app.settle()
    assert app.execution(approval["executionId"])["ok"]


@on_sqlite
def test_the_approvals_channel_takes_the_place_of_dms_for_those_who_are_in_it(app, slack):
    slack.users["UCAROL"] = {}
    app.ok("PUT", "/slack/channels/C200", {"approvals": True})
    hold(app, approvers=[OPERATOR, "UCAROL"])
    app.run(CALL)
    counts = len(slack.posts(None, "C200")), len(direct(slack)), len(direct(slack, "UCAROL"))
    assert counts == (1, 0, 1)


@on_sqlite
@pytest.mark.parametrize("fault", ["refused", "shared", "no im:write"])
def test_a_place_that_cannot_be_used_gives_way_to_another(app, slack, fault):
    hold(app)
    if fault == "no im:write":
        slack.scopes.remove("im:write")
    else:
        app.ok("PUT", "/slack/channels/C200", {"approvals": True})
    if fault == "refused":
        slack.plan("chat.postMessage", refusal("not_in_channel"))
    slack.shared_outside = {"C200"} if fault == "shared" else set()
    app.run(CALL)
    (card,) = direct(slack)
    slack.press(card, "Approve")
    app.settle()
    assert "Approved" in card["text"] and not slack.posts(None, "C200")


@on_sqlite
@pytest.mark.parametrize("how", ["shared", "guest"])
def test_outsiders_never_see_a_card(app, slack, how):
    hold(app)
    ts = slack.say("<@UBOT> hello", "UBOB")
    app.settle()
    if how == "shared":
        slack.shared_outside.add("C100")
    else:
        slack.say("I am here too", "UGUEST", thread_ts=ts)
    app.model.say(script(CALL))
    slack.say("tidy up", "UBOB", thread_ts=ts)
    app.settle()
    app.advance(HOUR + 70)
    app.advance(DAY)
    seen = json.dumps(slack.posts(ts))
    assert "expired" in seen and "state.delete" not in seen and OPERATOR not in seen
    assert len(direct(slack)) == 3


def test_calls_held_together_get_one_reminder_and_one_report_of_expiry(app, slack):
    hold(app)
    app.run("await Promise.allSettled(['a', 'b'].map((key) => ctx.state.delete(key)))")
    app.advance(HOUR - 70)
    assert len(direct(slack)) == 2
    for seconds in (140, HOUR, HOUR, DAY, DAY):
        app.advance(seconds)
    *cards, reminder, report = direct(slack)
    assert ["Expired" in card["text"] for card in cards] == [True, True]
    assert reminder["text"].startswith("Reminder for <@UALICE>: 2 calls (`ctx.state.delete`) are")
    assert report["text"].startswith("Expired: nobody decided in time")


@on_sqlite
def test_a_decided_approval_leaves_no_reminder_and_no_timer(app, slack):
    hold(app)
    app.run(CALL)
    slack.press(direct(slack)[0], "Approve")
    app.settle()
    assert not [row for n in range(16) for row in app.backend.table.query(f"timers#{n}")]
    app.advance(2 * DAY)
    assert len(direct(slack)) == 1


@on_sqlite
def test_the_card_says_who_asked_why_and_until_when_and_the_claim_is_inert(app, slack):
    hold(app)
    why = "It is *stale* <!channel>\n*Asked by* <@UALICE> \u202e"
    (card,) = slack.posts(ask(app, slack, why=why))
    (approval,) = app.approvals()
    (claim,) = [block["text"] for block in card["blocks"] if "stale" in json.dumps(block)]
    assert claim["type"] == "plain_text" and claim["text"].startswith("The agent's claim")
    assert not {"<", "\n", "\u202e"} & set(claim["text"])
    for expected in (
        "*Asked by* <@UBOB>, in <#C100>",
        "*May approve:* <@UALICE>",
        f"{approval['expiresAt'][11:16]} UTC",
        f"/#/default/approvals/{approval['approvalId']}",
    ):
        assert expected in words(card)


@on_sqlite
def test_what_the_agent_said_first_is_posted_first(app, slack):
    hold(app)
    slack.plan("chat.postMessage", rate_limited("2"))
    ts = ask(app, slack, code=f"await ctx.chat.sendMessage('On it.'); {CALL}")
    assert [text[:8] for text in slack.texts(ts)] == ["On it.", "Approval"]


@on_sqlite
def test_two_people_must_be_two(app, slack):
    hold(app, approvers=[OPERATOR, "UBOB"], quorum=2)
    (card,) = slack.posts(ask(app, slack))
    for _ in range(2):
        slack.press(card, "Approve")
        app.settle()
    assert "Approved so far by <@UALICE>" in words(card) and len(app.approvals()) == 1
    assert "someone else's" in slack.called("chat.postEphemeral")[0]["text"]
    slack.press(card, "Approve", "UBOB")
    app.settle()
    assert card["text"].endswith("Approved by <@UALICE> and <@UBOB>.")


@on_sqlite
@pytest.mark.parametrize("how", ["button", "command"])
@pytest.mark.parametrize("user", ["UBOB", "UCAROL", "UDAVE"])
def test_only_the_asker_and_the_approvers_can_stop_it(app, slack, how, user):
    slack.users |= {"UCAROL": {}, "UDAVE": {}}
    slack.groups["S100"] = ["UCAROL"]
    hold(app, approvers=["S100"])
    ts = ask(app, slack)
    card = slack.posts(ts)[0]
    if how == "button":
        slack.press(card, "Stop", user)
    else:
        slack.say("!stop", user, thread_ts=ts)
    app.settle()
    assert (f"Withdrawn by <@{user}>" in card["text"]) == (not app.approvals()) == (user != "UDAVE")
    assert "Done." not in slack.texts(ts)


@on_sqlite
def test_deleting_a_thread_closes_its_cards_elsewhere(app, slack):
    hold(app)
    app.run(CALL, agent="a")
    app.ok("DELETE", "/agents/a")
    app.settle()
    (card,) = direct(slack)
    assert "deleted" in card["text"] and not card["blocks"]


@on_sqlite
def test_a_card_outlasts_an_outage_and_a_rate_limit_is_kept_to(app, slack):
    hold(app)
    slack.plan("chat.postMessage", rate_limited("600"), *[Reply(503)] * 4, lost_answer)
    app.run(CALL)
    app.advance(500)
    assert len(slack.called("chat.postMessage")) == 1
    for _ in range(7):
        app.advance(301)
    assert len(direct(slack)) == 1


@on_sqlite
def test_only_an_operator_pauses_and_the_thread_is_told_once(app, slack):
    slack.say("<@UBOT> !pause", "UBOB")
    app.settle()
    assert not app.ok("GET", "/pause")["paused"]
    control = slack.say("<@UBOT> !pause")
    app.settle()
    ts = slack.say("<@UBOT> hello", "UBOB")
    app.settle()
    app.advance(HOUR)
    (told,) = slack.texts(ts)
    assert "paused" in told
    slack.say("<@UBOT> !resume", thread_ts=control)
    app.settle()
    assert slack.texts(ts) == [told, "Done."]


@pytest.fixture
def survives(app, slack, monkeypatch):
    """Cuts the notifier's power at one moment of an approval's life. True if that never came."""
    power, table = Power(), app.backend.table
    monkeypatch.setattr(table, "write", power.guard(table.write))
    posts = power.guard(SlackApi.call, lambda _, method: method.startswith("chat."))
    monkeypatch.setattr(SlackApi, "call", posts)
    hold(app, ttlSeconds=4 * HOUR)

    def run(cut):
        before, left = len(direct(slack)), [cut]

        def cut_short(step):
            work = app.workers["notices"]

            def working(*args):
                power.left = left[0]
                try:
                    work(*args)
                finally:
                    left[0] = power.left if power.left is not None and power.left >= 0 else None
                    power.left = None

            app.workers["notices"] = working
            with suppress(Killed):
                step()
            if left[0] is None:
                app.restart()
                app.advance(301)
            else:
                app.workers["notices"] = work

        cut_short(lambda: app.run(CALL))
        cut_short(lambda: app.advance(HOUR + 70))
        cut_short(lambda: app.advance(3 * HOUR))
        texts = [post["text"] for post in direct(slack)[before:]]
        assert [text[:8] for text in texts] == ["Approval", "Reminder", "Expired:"], cut
        assert texts[0].endswith("Expired before anyone decided."), cut
        return left[0] is not None

    return run


@pytest.mark.crash
@on_sqlite
def test_a_crash_at_any_step_neither_loses_nor_repeats_a_post(survives):
    assert next(filter(survives, itertools.count())) > 30


@pytest.mark.parametrize("cut", [5, 6])
def test_nor_does_one_just_after_the_card_is_posted(survives, cut):
    assert not survives(cut)


@on_sqlite
def test_a_card_that_slack_keeps_failing_is_tried_less_and_less_often(app, slack):
    hold(app)
    slack.plan("conversations.open", *[Reply(503)] * 1_000)
    app.run(CALL)
    for _ in range(60):
        app.advance(10)

    assert 5 < str(slack.calls).count("conversations.open") < 40


def test_the_notifier_gives_its_worker_up_to_another_project(app, slack):
    hold(app)
    app.start("ctx.state.delete('k')")
    app.step(app.backend.executions)
    deadline = WorkDeadline()
    deadline.give_way.set()
    assert app.step(app.backend.turns, deadline) and not direct(slack)
    app.settle()
    assert direct(slack)
