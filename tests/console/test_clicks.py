"""A press of a button acts once, and only on what was on screen to be read."""

import pytest
from playwright.sync_api import expect

from tests.console.controls import button
from tests.support.world import eventually

pytestmark = pytest.mark.browser

# No plan foresees the second call. One that did would move the first call's buttons.
TWO_IN_A_ROW = """await ctx.state.set('first', 1);
if (await ctx.state.get('first') === 1) await ctx.state.set('second', 2)"""


def waiting(project):
    return [each["args"][0] for each in project.ok("GET", "/approvals")["approvals"]]


def executions(project):
    return project.ok("GET", "/executions")["executions"]


def centre(locator):
    expect(locator).to_be_enabled()
    box = locator.bounding_box()
    return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2


def second_half_of_a_double_click(page, spot):
    page.mouse.move(*spot)
    page.mouse.down(click_count=2)
    page.mouse.up(click_count=2)


def lose_the_answer(route):
    route.fetch()
    route.abort()


def writes_of(page):
    sent = []
    page.on("request", lambda r: r.method != "GET" and "/v1/" in r.url and sent.append(r.url))
    return sent


@pytest.fixture
def long_thread(project, visit):
    """Once a thread fills its pane, each new call appears where the last one stood."""
    project.hold("state.set")
    project.send("helper", "\n".join(["A line"] * 80))
    page = visit()
    page.clock.install()
    page.goto(project.address("agents/helper"))
    return page


def stop_the_clock(page):
    page.clock.pause_at(page.evaluate("Date.now()") / 1000 + 5)


def test_a_double_click_on_approve_leaves_the_next_call_waiting(project, long_thread):
    page, sent = long_thread, writes_of(long_thread)
    project.ok("POST", "/executions", {"code": TWO_IN_A_ROW, "agent": "helper"})
    button(page, "Approve").click()
    following = page.locator(".approval", has_text="second")

    second_half_of_a_double_click(page, centre(button(following, "Approve")))

    page.evaluate("fetch('/healthz')")
    assert (len(sent), waiting(project)) == (1, ["second"])


def test_a_call_that_takes_the_place_of_the_one_that_was_read_is_not_approved(project, long_thread):
    page, sent = long_thread, writes_of(long_thread)
    project.ok("POST", "/executions", {"code": TWO_IN_A_ROW, "agent": "helper"})
    spot = centre(button(page, "Approve"))
    stop_the_clock(page)
    [first] = project.ok("GET", "/approvals")["approvals"]
    project.ok("POST", f"/approvals/{first['approvalId']}", {"decision": "approve"})
    newcomer = button(page.locator(".approval", has_text="second"), "Approve")
    eventually(lambda: page.clock.run_for(5) or newcomer.count())

    page.mouse.click(*spot)

    expect(page.get_by_role("status")).to_contain_text("Nothing was decided")
    assert (sent, waiting(project)) == ([], ["second"])
    page.clock.resume()
    newcomer.click()
    eventually(lambda: waiting(project) == [])


def test_a_call_that_has_just_moved_takes_no_click(project, long_thread):
    page = long_thread
    project.ok("POST", "/executions", {"code": "ctx.state.set('k', 1)", "agent": "helper"})
    expect(button(page, "Approve")).to_be_enabled()
    stop_the_clock(page)
    project.ok(
        "POST", "/agents/helper/messages", {"text": "Wait", "policy": "dont-trigger-request"}
    )
    eventually(lambda: page.clock.run_for(5) or page.get_by_text("Wait", exact=True).count())

    button(page, "Approve").click(force=True)

    expect(page.get_by_role("status")).to_contain_text("Nothing was decided")
    assert waiting(project) == ["k"]


def test_approve_all_waits_until_every_call_is_shown(project, long_thread):
    page = long_thread
    page.route("**/approvals/*", lambda route: route.abort(), times=1)
    code = "Promise.all(['a', 'b', 'c'].map((key) => ctx.state.set(key, 1)))"
    project.ok("POST", "/executions", {"code": code, "agent": "helper"})
    expect(button(page, "Approve")).to_have_count(2)
    expect(button(page, "Try again")).to_be_visible()
    expect(button(page, "Approve all")).to_have_count(0)

    button(page, "Try again").click()
    expect(button(page, "Approve all")).to_be_visible()


def test_an_argument_that_was_cut_short_is_shown_whole_before_it_is_approved(project, visit):
    project.hold("state.set")
    project.ok("POST", "/executions", {"code": "ctx.state.set('k', 'x '.repeat(11_000) + 'END')"})
    page = visit("approvals")

    button(page, "Approve").click()

    expect(page.locator(".approval")).to_contain_text("END")
    assert waiting(project) == ["k"]


def test_a_double_click_or_a_held_key_runs_a_script_once(project, visit):
    page = visit("run")
    script = page.get_by_label("Script", exact=True)
    script.fill("1")
    spot = centre(button(page, "Run"))
    page.mouse.click(*spot)
    expect(page.locator(".script .status")).to_have_text("Succeeded")
    sent = writes_of(page)
    second_half_of_a_double_click(page, spot)
    page.evaluate("fetch('/healthz')")
    assert sent == []

    script.fill("'again'")
    page.keyboard.down("Control")
    page.keyboard.down("Enter")
    expect(page.get_by_label("Result")).to_contain_text("again")
    page.keyboard.down("Enter")
    page.evaluate("fetch('/healthz')")
    assert len(sent) == 1


def test_a_run_whose_answer_was_lost_is_not_made_twice_even_after_a_reload(project, visit):
    page = visit("run")
    page.route("**/executions", lose_the_answer, times=1)
    page.get_by_label("Script", exact=True).fill("1")
    button(page, "Run").click()
    expect(page.get_by_role("alert")).to_contain_text("can't be reached")

    page.reload()
    button(page, "Run").click()
    expect(page.locator(".script .status")).to_have_text("Succeeded")
    assert len(executions(project)) == 1

    button(page, "Run").press("Enter")
    eventually(lambda: len(executions(project)) == 2)


def test_run_now_whose_answer_was_lost_is_not_made_twice(project, visit):
    project.ok("PUT", "/schedules/tick", {"every": "2h", "code": "42"})
    page = visit("schedules")
    page.route("**/run", lose_the_answer, times=1)
    button(page, "Run now").click()
    expect(page.get_by_role("status")).to_contain_text("can't be reached")
    eventually(lambda: executions(project)[0]["status"] == "completed")

    button(page, "Run now").press("Enter")

    expect(page.get_by_label("Result")).to_contain_text("42")
    assert len(executions(project)) == 1


def test_the_editor_keeps_a_script_with_its_context_and_variables(project, visit):
    for name in ("helper", "other"):
        project.send(name, "Hello")
    on_the_project = project.run("'plain'")["executionId"]
    page = visit("run?agent=other")
    page.get_by_label("Context").fill("helper")
    page.get_by_label("Variables").fill("7")
    page.get_by_label("Script", exact=True).fill("[vars, (await ctx.debug()).agent]")

    for come_back in (page.go_back, page.get_by_role("link", name="Run a script").click):
        page.get_by_role("link", name="Secrets").click()
        expect(page.get_by_text("No secrets yet")).to_be_visible()
        come_back()
        expect(page.get_by_label("Context")).to_have_value("helper")
    button(page, "Run").click()
    expect(page.get_by_label("Result")).to_contain_text('[ 7, "helper" ]')

    page.goto(project.address(f"executions/{on_the_project}"))
    button(page, "Open in the editor").click()
    expect(page.get_by_label("Context")).to_have_value("")
    expect(page.get_by_label("Variables")).to_have_value("")


def test_revoke_says_who_loses_the_capability(project, visit):
    source = "() => ({ ping() {} })"
    project.send("helper", "Hello")
    project.ok("PUT", "/caps/shared", {"source": source})
    project.ok("PUT", "/caps/own", {"source": source, "agent": "helper"})
    page = visit("capabilities?agent=helper")
    dialog = page.get_by_role("dialog")

    def ask_to_revoke(name):
        row = page.locator(".capability", has=page.get_by_text(f"ctx.{name}", exact=True))
        row.locator("> summary").click()
        button(row, "Revoke…").click()

    ask_to_revoke("own")
    expect(dialog).to_contain_text("of the agent helper")
    expect(dialog).to_contain_text("The rest of the project is not affected")
    button(page, "Cancel").click()
    ask_to_revoke("shared")
    expect(dialog).to_contain_text("in the project will lose it, not only helper")
    button(page, "Revoke for the whole project").click()
    expect(page.get_by_text("ctx.shared", exact=True)).to_have_count(0)
