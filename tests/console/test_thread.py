import json

import pytest
from playwright.sync_api import expect

from tests.console.controls import button
from tests.support.model_server import Gate, Stream, script

pytestmark = pytest.mark.browser

MARKUP = "<img src=x onerror=alert(1)><b>bold</b>"


def say(page, text):
    page.get_by_label("Message").fill(text)
    page.keyboard.press("Enter")


def import_thread(project, name, events, source="api"):
    lines = [{"name": name, "source": source}, *({"type": t, "payload": p} for t, p in events)]
    project.ok("POST", f"/agents/{name}/import", {"text": "\n".join(map(json.dumps, lines))})


def test_chat_watch_a_script_approve_its_call_and_archive(project, visit):
    project.hold("state.set")
    thinking = Gate(script("console.log('saving'); await ctx.state.set('n', 42); return 6 * 7"))
    project.model.say(thinking, "It is **42**.")
    page = visit("agents")
    button(page, "New agent").first.click()
    page.get_by_role("dialog").get_by_role("textbox").fill("helper")
    page.keyboard.press("Enter")
    say(page, "What is six times seven?")

    expect(page.get_by_text("Thinking")).to_be_visible()
    thinking.release()
    card, approval = page.locator(".script"), page.locator(".approval")
    expect(card.locator(".syntax-keyword").first).to_have_text("async")
    expect(card.locator(".status")).to_have_text("Waiting")
    expect(approval).to_contain_text('ctx.state.set"n"42')

    button(page, "Approve").click()
    expect(approval).to_contain_text("Approved")
    expect(card.locator(".status")).to_have_text("Succeeded")
    expect(card.get_by_label("Result")).to_contain_text("42")
    expect(card.get_by_label("Console")).to_contain_text("saving")
    expect(page.locator(".prose strong")).to_have_text("42")
    expect(card.locator(".bar")).to_have_attribute("data-state", "ok")
    card.locator(".call summary").click()
    expect(card.get_by_label("Approval")).to_contain_text("approved by admin")

    button(page, "Archive").click()
    expect(page.get_by_role("log")).to_contain_text("Archived this thread")
    expect(page.locator(".agent-row")).to_have_count(0)
    page.get_by_label("Threads shown").select_option(label="Archived")
    expect(page.locator(".agent-row")).to_contain_text("What is six times seven?")
    button(page, "Unarchive").click()
    expect(page.get_by_role("log")).to_contain_text("Unarchived this thread")
    assert project.ok("GET", "/agents/helper")["archived"] is False


def test_markup_in_a_title_a_message_a_log_and_a_result_stays_text(project, visit):
    answer = f"*Look*: {MARKUP} [link](javascript:alert(1)) ![chart]({project.url}/leak)"
    logging = script(f"console.log('{MARKUP}'); return '{MARKUP}'")
    project.send("helper", MARKUP, logging, answer)
    page = visit("agents/helper")

    expect(page.locator(".prose em")).to_have_text("Look")
    expect(page.locator(".prose")).to_contain_text(f"{MARKUP} [link](javascript:alert(1))")
    expect(page.locator(".prose a")).to_have_text(["Image: chart"])
    expect(page.locator(".thread > header h1")).to_have_text(MARKUP)
    for place in (".agent-row", ".plain", "[aria-label=Console]", "[aria-label=Result]"):
        expect(page.locator(place)).to_contain_text(MARKUP)
    expect(page.locator("main img, main b")).to_have_count(0)


def test_stop_ends_the_turn(project, visit):
    slow = Gate("Too late.")
    project.send("helper", "Take your time", slow, until="working")
    slow.wait_until_reached()
    page = visit("agents/helper")

    button(page, "Stop").click()
    expect(page.get_by_role("log")).to_contain_text("Stopped")
    expect(button(page, "Stop")).to_be_hidden()
    expect(page.get_by_text("Thinking")).to_be_hidden()
    assert slow.abandoned.wait(30)


def test_a_message_whose_answer_was_lost_is_not_sent_twice(project, visit):
    def lose_the_answer(route):
        route.fetch()
        route.abort()

    page = visit("agents/helper")
    page.route("**/messages", lose_the_answer, times=1)
    page.get_by_label("Delivery").select_option(label="Add without a reply")
    say(page, "Once")
    expect(page.get_by_role("status")).to_contain_text("can't be reached")

    page.keyboard.press("Enter")
    expect(page.get_by_label("Message")).to_have_value("")
    events = project.ok("GET", "/agents/helper/events")["events"]
    assert [event["type"] for event in events].count("agent/input-added") == 1


def test_a_thread_of_20000_events_opens_at_its_end_and_reads_back_on_request(project, visit):
    import_thread(
        project, "old", [("agent/message-sent", {"text": f"n{n}"}) for n in range(20_000)]
    )
    page = visit("agents/old")
    messages = page.locator(".message .prose")

    expect(page.get_by_text("n19999", exact=True)).to_be_in_viewport()
    shown = messages.count()
    assert shown <= 200
    button(page, "Show earlier").click()
    expect(messages).to_have_text([f"n{n}" for n in range(20_000 - shown - 200, 20_000)])

    # Whoever is reading further up stays where they are.
    reading = messages.nth(100)
    reading.scroll_into_view_if_needed()
    project.send("old", "\n".join(["Something new"] * 60))
    expect(page.locator(".plain")).to_be_attached()
    expect(reading).to_be_in_viewport()


def test_a_script_that_failed_shows_what_it_had_written(project, visit):
    project.send("helper", "go", script("await ctx.state.set('n', 42); throw 1"), "It failed.")
    card = visit("agents/helper").locator(".script")

    expect(card).to_contain_text("Writes before it ended")
    expect(card).to_contain_text('made: ctx.state.set("n",42')


def test_a_script_is_whole_once_both_its_ends_have_been_loaded(project, visit):
    requested = ("itx/execution-requested", {"executionId": "exe_1", "code": "return 7"})
    completed = ("itx/execution-completed", {"executionId": "exe_1", "ok": True, "result": 7})
    between = [("agent/message-sent", {"text": "meanwhile"})] * 250
    import_thread(project, "old", [requested, *between, completed], source="coding_agent")
    page = visit("agents/old")

    expect(page.locator(".agent-row")).to_contain_text("Coding Agent")
    expect(page.locator(".script")).to_contain_text("Succeeded")
    button(page, "Show earlier").click()
    expect(page.locator(".script")).to_contain_text("return 7")
    expect(page.locator(".entries > :first-child")).to_contain_text("Succeeded")

    button(page, "Show every event").click()
    page.get_by_text("agent/imported").click()
    expect(page.locator(".raw[open]")).to_contain_text('"source"')


def test_a_thread_is_found_by_its_slack_permalink_or_its_title(project, visit):
    project.send("slack.t1.c0123456.1712345678.000100", "Disk is full")
    project.send("other", "Lunch?")
    page = visit("agents")
    expect(page.locator(".agent-row")).to_have_count(2)

    page.keyboard.press("/")
    page.keyboard.type("lunch")
    expect(page.locator(".agent-row")).to_have_count(1)
    link = "https://acme.slack.com/archives/C0123456/p1712345999000200?thread_ts=1712345678.000"
    page.get_by_label("Find a thread").fill(f"{link}999")
    expect(page.get_by_role("alert")).to_contain_text("No agent is in the thread")
    page.get_by_label("Find a thread").fill(f"{link}100")
    page.keyboard.press("Enter")
    expect(page.get_by_role("log")).to_contain_text("Disk is full")


def test_the_models_options_are_saved(project, visit):
    project.ok("PUT", "/agents/helper/settings", {})
    page = visit("agents/helper")
    button(page, "Settings").click()
    page.get_by_text("Model options").click()
    page.get_by_label("Fallbacks").fill("openai:b, anthropic:c")
    page.get_by_label("Reasoning effort").select_option("high")
    page.get_by_label("Temperature").fill("0.5")
    button(page, "Save").click()
    expect(page.get_by_role("dialog")).to_have_count(0)
    own = project.ok("GET", "/agents/helper/settings")["own"]
    assert own["fallbackModels"] == ["openai:b", "anthropic:c"]
    assert (own["reasoningEffort"], own["temperature"]) == ("high", 0.5)


def test_saving_settings_changes_only_what_was_edited(project, visit):
    given = {"capabilities": [], "grants": {"agents": ["ops."]}, "limits": {"dailyTokens": 9}}
    before = project.ok("PUT", "/agents/helper/settings", {**given, "debounceMs": 0})["own"]
    page = visit("agents/helper")
    button(page, "Settings").click()
    page.get_by_label("Instructions").fill("Be brief.\nBe kind.")
    page.get_by_label("Model").fill("nonsense")
    button(page, "Save").click()
    expect(page.get_by_role("alert")).to_contain_text("model")

    page.get_by_label("Model").fill("")
    button(page, "Save").click()
    expect(page.get_by_role("log")).to_be_visible()
    expect(page.get_by_role("dialog")).to_have_count(0)
    after = project.ok("GET", "/agents/helper/settings")["own"]
    assert after == {**before, "instructions": "Be brief.\nBe kind."}

    button(page, "Settings").click()
    page.get_by_text("Limits", exact=True).click()
    tokens = page.get_by_label("Tokens a day")
    tokens.fill("500.000")
    assert not tokens.evaluate("(input) => input.checkValidity()")
    tokens.fill("9")
    page.get_by_label("Instructions").fill("")
    project.ok("PATCH", "/agents/helper/settings", {"capabilities": ["fetch"]})
    button(page, "Save").click()
    expect(page.get_by_role("dialog")).to_have_count(0)
    after = project.ok("GET", "/agents/helper/settings")["own"]
    assert after == {**before, "capabilities": ["fetch"]}

    button(page, "Settings").click()
    button(page, "Delete…").click()
    button(page, "Delete thread").click()
    expect(page.get_by_text("No agents yet")).to_be_visible()


def test_a_phone_shows_one_pane_at_a_time_and_nothing_overflows(project, visit):
    wide = "w" * 300
    project.send("helper", wide, script(f"return '{wide}'"), f"|{wide}|b|\n|-|-|\n\n`{wide}`")
    page = visit("agents", viewport={"width": 360, "height": 700}, has_touch=True, is_mobile=True)
    overflowing = """[...document.querySelectorAll("html, main, .page, .feed")]
        .filter((each) => each.scrollWidth > 360).length"""

    page.locator(".agent-row").tap()
    expect(page.locator(".prose table")).to_be_visible()
    expect(page.locator(".agent-row")).to_be_hidden()
    expect(button(page, "Send")).to_be_in_viewport(ratio=1)
    assert page.evaluate(overflowing) == 0
    for section, sign in [("Usage", ".chart"), ("Audit trail", "td"), ("Run a script", ".editor")]:
        button(page, "Menu").tap()
        page.get_by_role("navigation").get_by_role("link", name=section).tap()
        expect(page.locator(sign).first).to_be_visible()
        assert page.evaluate(overflowing) == 0


def test_a_draft_grows_is_withdrawn_before_a_script_and_becomes_the_answer(project, visit):
    first, second = Stream("Let me look."), Stream("It is **42**")
    project.model.say(first, second)
    page = visit("agents/writer")
    say(page, "Well?")
    draft = page.locator(".draft .prose")

    expect(draft).to_have_text("Let me look.")
    expect(page.get_by_text("Thinking")).to_be_hidden()
    first.send("\n```js\nasync (ctx) => {")
    expect(draft).to_be_hidden()
    first.send(" return 42 }\n```").end()
    expect(draft.locator("strong")).to_have_text("42")
    second.send(f", not {MARKUP}.")
    page.reload()
    expect(draft).to_have_text(f"It is 42, not {MARKUP}.")
    second.end()
    expect(draft).to_have_count(0)
    expect(page.locator(".message[data-side=agent] .prose")).to_have_text(
        [f"It is 42, not {MARKUP}."]
    )
