"""A limit refuses a Slack message without failing its delivery."""

from tests.support.slack_threads import agent_names, open_thread, wakes


def mention(slack, text, **fields):
    return slack.write(f"<@UBOT> {text}", **fields)


def notices(slack, ts):
    return [text for text in slack.texts(ts) if "ITX_MAX_UNREAD_MESSAGES" in text]


def test_a_full_thread_is_told_once_that_messages_are_refused(app, slack):
    ts = open_thread(app, slack)
    app.restart(ITX_MAX_UNREAD_MESSAGES="2")
    answers = [slack.deliver(mention(slack, f"task {n}", thread_ts=ts)) for n in range(5)]
    assert {answer.status for answer in answers} == {200}
    app.settle()
    assert len(wakes(app)) == 3
    assert len(notices(slack, ts)) == 1


def test_a_full_thread_does_not_call_a_repeated_delivery_refused(app, slack):
    ts = open_thread(app, slack)
    app.restart(ITX_MAX_UNREAD_MESSAGES="1")
    event = mention(slack, "task", thread_ts=ts)
    assert [slack.deliver(event).status for _ in range(2)] == [200, 200]
    app.settle()
    assert len(wakes(app)) == 2
    assert notices(slack, ts) == []


def test_a_project_with_all_its_agents_logs_the_refusal(app, slack, caplog):
    open_thread(app, slack)
    app.restart(ITX_MAX_AGENTS="1")
    assert slack.deliver(mention(slack, "another thread")).status == 200
    assert len(agent_names(app)) == 1
    assert "ITX_MAX_AGENTS" in caplog.text
