from contextlib import suppress

import pytest

from itx.features.slack.web_api import SlackApi
from tests.support.faults import Killed
from tests.support.model_server import script
from tests.support.slack_server import CHANNEL, lost_answer, rate_limited, refusal
from tests.support.slack_threads import agent_of, open_thread
from tests.support.web_server import Reply

SEND = """async (ctx, message) => {
  await ctx.workspace.writeFile("out/a.csv", "A");
  await ctx.workspace.writeFile("b & c.txt", "B");
  await ctx.chat.sendMessage({ message, files: ["out/a.csv", "b & c.txt"] });
  await ctx.workspace.remove("/");
  await ctx.chat.sendMessage("After.");
}"""
BOTH = [("a.csv", b"A"), ("b & c.txt", b"B")]
SLOT, SHARE = "files.getUploadURLExternal", "files.completeUploadExternal"


def deliver(world, slack, message="Here."):
    ts = open_thread(world, slack)
    assert world.run(SEND, agent=agent_of(ts), vars=message)["ok"]
    for _ in range(8):
        world.restart().advance(60)
    return ts


@pytest.mark.parametrize(
    ("method", "answer"),
    [
        (SLOT, rate_limited(30)),
        (SLOT, lost_answer),
        (SHARE, lost_answer),
        (SHARE, Reply(503)),
        (SHARE, refusal("file_update_failed")),
    ],
)
def test_files_are_shared_once_whatever_became_of_a_try(app, slack, method, answer):
    slack.plan(method, answer)

    ts = deliver(app, slack)

    assert slack.shared(ts, CHANNEL) == BOTH
    assert slack.texts(ts) == ["Done.", "Here.", "After."]


def test_files_need_no_words(app, slack):
    ts = deliver(app, slack, message="")

    assert (slack.shared(ts), slack.texts(ts)) == (BOTH, ["Done.", "After."])


def test_a_file_that_slack_refuses_is_named_and_the_rest_arrive(app, slack):
    slack.plan(SLOT, lambda usual: usual(), refusal("missing_scope", needed="files:write"))

    ts = deliver(app, slack)

    *_, notice, after = slack.texts(ts)
    assert notice.startswith("I could not upload `b &amp; c.txt`")
    assert notice.endswith("The app needs the scope files:write.")
    assert (slack.shared(ts), after) == (BOTH[:1], "After.")


def test_an_upload_that_keeps_failing_does_not_hold_up_the_thread(app, slack):
    slack.plan(SHARE, *[Reply(503)] * 20)

    ts = deliver(app, slack)

    *_, notice, after = slack.texts(ts)
    assert (notice.count("I could not upload"), after, slack.shared(ts)) == (2, "After.", [])


def test_the_model_learns_of_a_file_that_did_not_arrive(app, slack):
    slack.plan(SLOT, refusal("missing_scope", needed="files:write"))
    ts = deliver(app, slack)

    slack.say("<@UBOT> where is it?", thread_ts=ts)
    app.settle()

    assert (
        "Not all the files that you sent reached the user. `a.csv`" in app.model.requests[-1].text
    )


@pytest.mark.filterwarnings("ignore::pytest.PytestUnhandledThreadExceptionWarning")
def test_after_a_crash_slack_is_given_time_to_show_what_it_shared(app, slack, monkeypatch):
    call, methods = SlackApi.call, []

    def dying(api, method, **arguments):
        methods.append(method)
        answer = call(api, method, **arguments)
        if method == SHARE and methods.count(SHARE) == 1:
            raise Killed
        return answer

    ts = open_thread(app, slack)
    monkeypatch.setattr(SlackApi, "call", dying)
    slack.plan("files.info", refusal("file_not_found"))
    with suppress(Killed):
        app.run(SEND, agent=agent_of(ts), vars="Here.")
    for _ in range(5):
        app.restart().advance(60)

    assert (methods.count(SHARE), slack.shared(ts)) == (1, BOTH)
    assert slack.texts(ts) == ["Done.", "Here.", "After."]


@pytest.mark.parametrize("by", ["code", "message"])
def test_a_scheduled_reports_files_reach_its_channel(app, slack, by):
    send = "await ctx.workspace.writeFile('r.csv', 'R');"
    send += "await ctx.chat.sendMessage({ message: 'Report.', files: ['r.csv'] })"
    app.model.respond = lambda _: script(send)
    task = {by: send if by == "code" else "Report."}
    app.ok("PUT", "/schedules/job", {"every": "1h", "channel": CHANNEL, **task})

    app.advance(3_601)

    assert (slack.texts(), slack.shared()) == (["Report."], [("r.csv", b"R")])
    assert app.ok("GET", "/schedules")["schedules"][0]["lastRun"]["ok"] is True
