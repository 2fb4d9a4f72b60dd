import pytest

from itx.features.slack import lookups
from tests.support.slack_server import rate_limited, refusal
from tests.support.web_server import Reply

REPLIES = "conversations.replies"


def as_usual(usual):
    return usual()


@pytest.fixture
def thread(app, slack):
    """Three pages of messages."""
    slack.page_size = 4
    ts = slack.write("The deploy failed.", "UBOB")["ts"]
    for number in range(9):
        slack.write(f"note {number}.", "UBOB", thread_ts=ts)
    return ts


def prompt_when_called_in(app, slack, thread):
    slack.say("<@UBOT> sum this up", thread_ts=thread)
    app.settle()
    return app.model.requests[-1].text


def has_first_page(app):
    return any("The deploy failed." in text for text in app.stored_texts())


def test_a_short_rate_limit_frees_the_worker_and_no_page_is_read_twice(app, slack, thread):
    slack.plan(REPLIES, as_usual, rate_limited("10"))
    slack.say("<@UBOT> sum this up", thread_ts=thread)

    app.step(app.backend.turns)
    assert (app.model.requests, len(slack.called(REPLIES))) == ([], 2)
    app.restart().advance(11)

    prompt = app.model.requests[-1].text
    assert [each.get("cursor") for each in slack.called(REPLIES)] == [None, "4", "4", "8"]
    assert all(prompt.count(f"note {number}.") == 1 for number in range(9))
    assert "history is incomplete" not in prompt


@pytest.mark.parametrize("failure", [rate_limited("60"), Reply(500, "<html>"), refusal("fatal")])
def test_the_model_is_told_where_the_history_breaks_off(app, slack, thread, failure):
    slack.plan(REPLIES, as_usual, failure)

    prompt = prompt_when_called_in(app, slack, thread)

    last_read = slack.channels["C100"][3]
    assert last_read["text"] in prompt and "note 3." not in prompt
    assert f"did not give the earlier messages after the one with ts {last_read['ts']}" in prompt


def test_the_model_is_told_how_many_old_replies_are_left_out(app, slack, thread, monkeypatch):
    monkeypatch.setattr(lookups, "_MAX_HISTORY", 6)

    prompt = prompt_when_called_in(app, slack, thread)

    assert "the 3 oldest replies are left out" in prompt
    assert "note 2." not in prompt and "note 3." in prompt and "The deploy failed." in prompt


def test_a_script_gets_a_whole_thread_or_an_error_unless_it_asks_for_a_page(app, slack, thread):
    def read(more=""):
        args = f"{{ channel: 'C100', ts: '{thread}', {more} }}"
        return f"ctx.slack.{REPLIES}({args}).messages.map((message) => message.text)"

    slack.plan(REPLIES, as_usual, rate_limited("30"))
    assert app.result(read()) == ["The deploy failed.", *(f"note {n}." for n in range(9))]
    assert len(app.result(read("limit: 2"))) == 2

    slack.plan(REPLIES, as_usual, rate_limited("600"))
    assert app.error(read())["code"] == "RATE_LIMITED"


def test_a_script_parks_between_pages_and_goes_on_where_it_was(app, slack, thread):
    slack.plan(REPLIES, as_usual, rate_limited("60"), as_usual, rate_limited("60"))
    parked = app.start(
        f"ctx.slack.{REPLIES}({{ channel: 'C100', ts: '{thread}' }}).messages.length"
    )

    app.step(app.backend.executions)
    assert app.execution(parked)["status"] == "waiting"
    app.restart().advance(61)
    app.advance(61)

    assert app.execution(parked)["result"] == 10
    assert not any("answers#" in text for text in app.stored_texts())
    assert [each.get("cursor") for each in slack.called(REPLIES)] == [None, "4", "4", "8", "8"]


@pytest.mark.parametrize(
    "then",
    [[refusal("fatal")], [rate_limited("60")] * 12],
    ids=["is refused", "is limited for too long"],
)
def test_the_pages_that_a_list_kept_are_deleted_if_it_fails(app, slack, thread, then):
    slack.plan(REPLIES, as_usual, rate_limited("60"), *then)
    parked = app.start(f"ctx.slack.{REPLIES}({{ channel: 'C100', ts: '{thread}' }}).ok")

    app.step(app.backend.executions)
    assert has_first_page(app)
    for _ in then:
        app.advance(61)

    assert app.execution(parked)["ok"] is False
    assert not has_first_page(app)


def test_the_pages_are_deleted_if_slack_is_disconnected_meanwhile(app, slack, thread):
    slack.plan(REPLIES, as_usual, rate_limited("60"))
    parked = app.start(f"ctx.slack.{REPLIES}({{ channel: 'C100', ts: '{thread}' }})")
    app.step(app.backend.executions)
    assert has_first_page(app)

    app.restart(**dict.fromkeys(slack.env, "")).advance(61)

    assert app.execution(parked)["error"]["code"] == "OFFLINE"
    assert not has_first_page(app)


def test_a_list_that_has_both_a_cursor_and_page_numbers_is_read_once(app, slack):
    def page(item, cursor):
        places = {"paging": {"page": 1, "pages": 2}, "response_metadata": {"next_cursor": cursor}}
        return Reply(json={"ok": True, "items": [item], **places})

    slack.plan("reactions.list", page("a", "next"), page("b", ""))

    assert app.result("ctx.slack.reactions.list().items") == ["a", "b"]


def test_lists_that_page_by_number_are_whole_too(app, slack):
    def numbered(name, page):
        return {name: [{"id": f"F{page}"}], "paging": {"page": page, "pages": 2}}

    slack.plan("files.list", *(Reply(json={"ok": True, **numbered("files", n)}) for n in (1, 2, 1)))
    slack.plan(
        "search.messages",
        *(Reply(json={"ok": True, "messages": numbered("matches", n)}) for n in (1, 2)),
    )

    assert app.result("""const lists = [
          (await ctx.slack.files.list()).files,
          (await ctx.slack.search.messages({ query: "x" })).messages.matches,
          (await ctx.slack.files.list({ page: 1 })).files,
        ];
        return lists.map((list) => list.map((each) => each.id).join())""") == [
        "F1,F2",
        "F1,F2",
        "F1",
    ]
    assert [each.get("page") for each in slack.called("files.list")] == [None, "2", "1"]
