"""Finding things, slow and lost connections, the editor's draft, and the keyboard's place."""

import re

import pytest
from playwright.sync_api import expect

from tests.console.controls import button
from tests.support.model_server import Gate
from tests.support.world import eventually

pytestmark = pytest.mark.browser


def type_messages(page, *texts):
    for text in texts:
        page.get_by_label("Delivery").select_option(label="Add without a reply")
        page.get_by_label("Message").press_sequentially(text)
        page.keyboard.press("Enter")


def received(project, agent):
    events = project.ok("GET", f"/agents/{agent}/events")["events"]
    return [each["payload"]["content"] for each in events if each["type"] == "agent/input-added"]


def test_executions_show_how_they_ended_and_are_filtered_in_local_time(project, visit):
    project.run("async () => {\n  throw new Error('No such order');\n}")
    sleeping = project.ok("POST", "/executions", {"code": "ctx.sleep(1e6)"})["executionId"]
    project.ok("POST", f"/executions/{sleeping}/cancel")
    project.ok("GET", f"/executions/{sleeping}?wait=25")
    page = visit("executions", timezone_id="Asia/Kolkata")
    rows = page.locator("tbody tr")
    expect(rows.locator(".status")).to_have_text(["Cancelled", "Failed"])

    page.get_by_label("Outcome").select_option("failed")
    page.get_by_label("Since").fill("yesterday")
    page.keyboard.press("Enter")
    expect(rows).to_have_text([re.compile(r"throw new Error.*Error: No such order[\d.]+ m?s")])

    page.get_by_label("Since").fill("2020-01-31 09:00")
    page.locator(".time [type=date]").last.evaluate(
        "(day) => { day.value = '2020-02-01'; day.dispatchEvent(new Event('change')); }"
    )
    with page.expect_request(re.compile("since=2020-01-31T03%3A30.*until=2020-02-01T18%3A30")):
        page.keyboard.press("Enter")
    expect(page.get_by_text("No match")).to_be_visible()
    expect(page.get_by_label("Since")).to_have_value("2020-01-31 09:00")


def test_back_returns_to_the_row_that_was_opened(project, visit):
    project.ok("POST", "/pause", {})
    for number in range(55):
        project.ok("POST", "/executions", {"code": f"'number {number}'"})
    page = visit("executions")
    button(page, "Show more").click()
    link = page.get_by_role("row", name="'number 1'").get_by_role("link")
    link.click()
    expect(button(page, "Open in the editor")).to_be_visible()
    project.ok("POST", "/executions", {"code": "'newer'"})

    page.go_back()

    expect(link).to_be_focused()
    expect(link).to_be_in_viewport()


def test_a_search_finds_an_archived_thread_by_its_title(project, visit):
    project.send("old", "Refund the café's order")
    project.send("other", "Something else")
    project.ok("POST", "/agents/old/archive")
    page = visit("agents")

    page.get_by_label("Find a thread").fill("cafe REF")

    expect(page.locator(".agent-row")).to_have_text([re.compile("Refund.*Archived")])


def test_the_audit_trail_shows_what_changed(project, visit):
    project.ok("PUT", "/budget", {"dailyTokens": 250_000})
    project.run("ctx.schedules.set({ key: 'nightly', every: '1d', code: '1' })")
    page = visit("audit")

    expect(page.get_by_role("row", name="budget.set")).to_contain_text("daily tokens: 250,000")
    page.get_by_role("row", name="nightly").get_by_role("link", name="By a script").click()
    expect(page.locator(".source")).to_contain_text("nightly")


def test_a_fan_out_longer_than_a_page_of_events_is_counted_whole_and_in_order(project, visit):
    project.hold("state.set")
    keys = [f"k{number}" for number in range(210)]
    code = "Promise.all(vars.map((key) => ctx.state.set(key, 1)))"
    run = project.ok("POST", "/executions", {"code": code, "vars": keys, "agent": "helper"})
    eventually(lambda: project.ok("GET", "/agents/helper")["status"] == "waiting")
    page = visit("agents/helper")

    for address in ("agents/helper", f"executions/{run['executionId']}"):
        page.goto(project.address(address))
        expect(page.get_by_text("210 calls waiting for approval")).to_be_visible()
        expect(page.get_by_text("more than are counted here")).to_have_count(0)
        firsts = page.locator(".arguments > :first-child")
        expect(firsts).to_have_text([f'"{key}"' for key in keys], timeout=120_000)
    expect(page.locator(".call .muted")).to_have_text(keys[:50])


def test_a_fan_out_that_is_too_long_to_read_says_that_its_count_is_short(project, visit):
    project.hold("state.set")
    code = "Promise.all([...Array(60).keys()].map((n) => ctx.state.set(`k${n}`, 1)))"
    run = project.ok("POST", "/executions", {"code": code, "agent": "helper"})
    eventually(lambda: project.ok("GET", "/agents/helper")["status"] == "waiting")
    page = visit()

    def with_small_limits(route):
        source = route.fetch().text()
        small = re.sub(r"\b(WINDOW|MAX_FOLLOWED|MAX_CALLS_READ) = \d+", r"\1 = 10", source)
        route.fulfill(body=small, content_type="text/javascript")

    page.route(re.compile(r"/(feed|execution_view)\.js"), with_small_limits)
    page.reload()
    for address in ("agents/helper", f"executions/{run['executionId']}"):
        page.goto(project.address(address))
        expect(page.locator(".approvals > header")).to_contain_text("more than are counted here")


def test_messages_on_a_slow_link_stay_apart_and_leave_the_box(project, visit):
    for name in ("helper", "other"):
        project.send(name, "Hello")
    page, held = visit("agents/helper"), []
    page.route("**/messages", lambda route: held.append(route), times=1)

    type_messages(page, "One", "Two")
    for name in ("other", "helper"):
        page.locator(f"[data-name={name}]").click()
        expect(page.get_by_placeholder(f"Message {name}")).to_have_value("")
    expect(page.locator(".outbox li")).to_have_text(["OneSending…", "TwoSending…"])
    held[0].continue_()

    expect(page.locator(".outbox li")).to_have_count(0)
    assert received(project, "helper") == ["Hello", "One", "Two"]


def test_unsent_messages_outlast_a_reload_and_go_once(project, visit):
    page, held = visit("agents/helper"), []
    page.route("**/messages", lambda route: held.append(route), times=1)
    type_messages(page, "One", "Two")
    expect(page.locator(".outbox li")).to_have_count(2)
    held[0].fetch()
    held[0].abort()
    expect(page.locator(".outbox small")).to_have_text(["Not sent", "Not sent"])

    page.reload()
    button(page, "Send again").click()

    expect(page.locator(".outbox li")).to_have_count(0)
    assert received(project, "helper") == ["One", "Two"]


def test_a_lost_connection_is_shown_until_it_is_back(visit):
    page = visit("secrets")
    expect(page.get_by_text("No secrets yet")).to_be_visible()

    page.context.set_offline(True)
    expect(page.get_by_text("Connection lost")).to_be_visible()
    page.context.set_offline(False)
    expect(page.get_by_text("Connection lost")).to_be_hidden()


def test_opening_a_script_sets_the_draft_aside_and_a_result_comes_into_view(project, visit):
    old = project.run("'old'")["executionId"]
    page, draft = visit("run"), "ctx.state.list();\n" * 60 + "return 'the end'"
    editor = page.get_by_label("Script", exact=True)
    editor.fill(draft)
    for _ in range(2):
        page.goto(project.address(f"executions/{old}"))
        # A second click on the same spot could be taken for half of a double click.
        button(page, "Open in the editor").press("Enter")
        expect(editor).to_have_value("'old'")

    button(page, "Bring back").click()
    expect(editor).to_have_value(draft)
    expect(button(page, "Bring back")).to_have_count(0)
    editor.press("Control+Enter")
    expect(page.get_by_label("Result")).to_be_in_viewport(ratio=0.9)


def test_the_keyboard_keeps_its_place_in_a_thread(project, visit):
    project.hold("state.set")
    project.ok("POST", "/executions", {"code": "ctx.state.set('k', 1)", "agent": "helper"})
    page = visit("agents")
    message = page.get_by_label("Message")
    expect(page.locator(".agent-row")).to_have_count(1)
    for key in ("/", "ArrowDown", "Enter"):
        page.keyboard.press(key)
    expect(message).to_be_focused()

    expect(button(page, "Approve")).to_be_enabled()
    button(page, "Approve").press("Enter")
    expect(page.locator(".approval", has_text="Approved")).to_be_focused()

    slow = Gate("Too late.")
    project.send("helper", "Take your time", slow, until="working")
    slow.wait_until_reached()
    expect(page.get_by_text("Thinking")).to_be_visible()
    button(page, "Stop").press("Enter")
    expect(message).to_be_focused()

    button(page, "Archive").press("Enter")
    expect(button(page, "Unarchive")).to_be_focused()
    page.keyboard.press("Enter")
    expect(message).to_be_focused()


def test_the_project_switcher_waits_for_enter_and_keeps_the_page(project, visit):
    page = visit("secrets")
    switcher = page.get_by_role("combobox", name="Project")
    expect(switcher).to_have_value(project.id)

    switcher.press("Home")
    expect(switcher).to_have_value("default")
    assert page.url == project.address("secrets")
    page.keyboard.press("Enter")

    expect(page).to_have_url(f"{project.url}/#/default/secrets")


def test_a_link_to_another_project_says_so_and_offers_a_way_on(project, visit):
    page = visit(token=project.ok("POST", "/tokens", {})["token"])
    page.goto(f"{project.url}/#/default/secrets")

    expect(page.get_by_text(f"for default, and you are signed in to {project.id}")).to_be_visible()
    page.get_by_role("link", name=f"Stay in {project.id}").click()
    expect(page.get_by_text("No secrets yet")).to_be_visible()


def test_a_reply_reads_well_on_a_phone(project, visit):
    table = "|" + "Heading|" * 8 + "\n|" + "-|" * 8 + "\n|" + "unbreakable|" * 8
    project.send("helper", "See https://a.example/x_y.", f"{table}\n\n- [x] Done\n\nHi\n\n- שלום")
    page = visit("agents/helper", viewport={"width": 360, "height": 740})

    expect(page.locator(".plain a")).to_have_attribute("href", "https://a.example/x_y")
    expect(page.get_by_role("checkbox", name="Done")).to_be_checked()
    expect(page.locator(".prose > :dir(rtl)")).to_have_text(["שלום"])
    last = page.get_by_role("cell").last
    assert last.bounding_box()["height"] < 40
    expect(last).not_to_be_in_viewport()
    expect(page.locator(".wide")).to_have_attribute("tabindex", "0")
    last.scroll_into_view_if_needed()
    expect(last).to_be_in_viewport()
