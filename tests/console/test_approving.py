"""What an approver is shown, and the ways to decide."""

import pytest
from playwright.sync_api import expect

from tests.console.controls import button
from tests.support.model_server import script
from tests.support.world import ADMIN_TOKEN, eventually

pytestmark = pytest.mark.browser


def held(project, code="ctx.state.set('k', 1)", rule=None, **fields):
    project.ok("PUT", "/approval-rules", {"rules": [{"path": "state.set", **(rule or {})}]})
    project.ok("POST", "/executions", {"code": code, **fields})
    return eventually(lambda: project.ok("GET", "/approvals")["approvals"])[-1]


def outcome(project, approval):
    return project.ok("GET", f"/executions/{approval['executionId']}?wait=25")


def test_a_link_opens_one_approval_even_for_someone_who_has_yet_to_sign_in(project, open_page):
    approval = held(project, "ctx.state.set('wanted', 1)", {"approvers": ["U123"]})
    project.ok("POST", "/executions", {"code": "ctx.state.set('other', 1)"})
    page = open_page()
    page.goto(project.address(f"approvals/{approval['approvalId']}"))
    page.get_by_label("Token").fill(ADMIN_TOKEN)
    page.keyboard.press("Enter")

    row = page.locator(".approval")
    expect(row).to_contain_text("wanted")
    expect(row).to_contain_text("Held becauseThe approval rule on state.set holds it.")
    expect(row).to_contain_text("Asked byadmin")
    expect(row).to_contain_text("May approveU123")
    expect(row.locator("time")).to_have_attribute("datetime", approval["expiresAt"])
    expect(page.get_by_label("Scope")).to_have_count(0)
    button(page, "Stop the script").click()
    expect(row).to_contain_text("Withdrawn")
    assert outcome(project, approval)["error"]["code"] == "CANCELLED"

    page.goto(project.address("approvals/apr_no_such"))
    expect(page.get_by_role("alert")).to_contain_text("There is no approval apr_no_such")


def test_a_denials_reason_reaches_the_script_and_stays_on_the_card(project, visit):
    project.send("helper", "Hello")
    approval = held(project, agent="helper")
    page, colleague = visit("agents/helper"), visit("agents/helper")
    expect(button(colleague, "Deny")).to_be_visible()

    button(page, "Say why not…").click()
    page.get_by_label("Reason").fill("Not <b>today</b>")
    button(page.get_by_role("dialog"), "Deny").click()

    assert "Not <b>today</b>" in outcome(project, approval)["error"]["message"]
    for each in (page, colleague):
        expect(each.locator(".approval")).to_contain_text("admin · “Not <b>today</b>”Denied")


def test_a_call_that_needs_two_people_shows_who_has_approved(project, visit):
    project.send("helper", "Hello")
    approval = held(project, rule={"quorum": 2}, agent="helper")
    page = visit("approvals")
    colleague = visit("agents/helper", project.ok("POST", "/tokens", {})["token"])
    expect(colleague.locator(".approval")).to_contain_text("It takes 2 different people")

    button(page, "Approve").click()

    for each in (page, colleague):
        expect(each.locator(".approval")).to_contain_text("1 of 2 approvals, by admin")
    expect(page.get_by_role("status")).not_to_contain_text("decided otherwise")
    expect(button(page, "Approve")).to_have_count(0)
    button(colleague, "Approve").click()
    expect(page.locator(".approval")).to_contain_text("admin and token:")
    assert outcome(project, approval)["ok"]


def test_a_paused_project_says_so_on_every_page_until_it_is_resumed(project, visit):
    page = visit("guard")
    button(page, "Pause project…").click()
    page.get_by_label("Reason").fill("Looking into a leak")
    button(page, "Pause").click()
    expect(page.get_by_role("region", name="Pause")).to_contain_text("By admin")
    expect(button(page, "Pause project…")).to_be_hidden()
    assert project.ok("GET", "/pause")["paused"]

    colleague = visit("secrets")
    banner = colleague.get_by_role("region", name="Pause")
    expect(banner).to_contain_text("Looking into a leak")
    button(banner, "Resume").click()
    expect(banner).to_be_hidden()
    expect(button(page, "Pause project…")).to_be_visible()
    assert not project.ok("GET", "/pause")["paused"]


def test_a_member_stores_their_own_secret_and_alone_can_approve_its_write(project, visit, site):
    project.ok("PUT", "/people/author", {"name": "Author", "role": "member"})
    page = visit("secrets", project.ok("POST", "/tokens", {"person": "author"})["token"])
    button(page, "Add a secret").click()
    for label, text in {"Name": "KEY", "Value": "own-value", "Hosts": site.host}.items():
        page.get_by_role("dialog").get_by_label(label).first.fill(text)
    button(page, "Save").click()
    expect(page.get_by_role("table")).to_contain_text("KEY")

    options = """{ method: 'POST', headers: { key: 'getSecret("KEY")' } }"""
    project.model.say(script(f"await fetch('{site.url()}', {options})"), "Done.")
    project.ok("POST", "/agents/helper/messages", {"text": "Post it.", "person": "author"})
    admin = visit("approvals")
    expect(admin.locator(".approval")).to_contain_text("Must confirmAuthor")
    expect(button(admin, "Deny")).to_be_visible()
    expect(button(admin, "Approve")).to_have_count(0)
    page.goto(project.address("agents/helper"))
    button(page, "Approve").click()
    assert eventually(lambda: site.requests)[0].headers["key"] == "own-value"
    expect(page.get_by_text("Done.", exact=True)).to_be_visible()


def test_a_plan_is_read_whole_and_approved_less_what_is_unticked(project, visit):
    project.send("helper", "Hello")
    page = visit("agents/helper")
    code = "for (let n = 1; n <= 40; n++) await ctx.state.set(`<b>key${n}</b>`, n)"
    approval = held(project, code, agent="helper")

    expect(page.locator(".plan ol > li")).to_have_count(40)
    expect(page.locator(".plan")).to_contain_text('"<b>key40</b>", 40')
    expect(page.get_by_label("Approve call 1", exact=True)).to_be_disabled()
    page.get_by_label("Approve call 3", exact=True).uncheck()
    expect(page.locator(".plan")).to_contain_text("leaves out 37 later calls")
    page.get_by_label("Approve call 3", exact=True).check()
    page.get_by_label("Approve call 40").uncheck()
    button(page, "Approve plan (39 calls)").click()

    assert "struck out" in outcome(project, approval)["error"]["message"]
    assert project.run("return ctx.state.get('<b>key39</b>')", agent="helper")["result"] == 39
    expect(page.locator(".plan")).to_have_count(0)


def test_a_text_of_several_lines_is_shown_as_text(project, visit):
    letter = r"""{ to: "a@example.com", text: 'Dear "Acme",\n\nThe <b>invoice</b> is paid.' }"""
    held(project, f"ctx.state.set('k', {letter})")

    page = visit("approvals")

    shown = page.locator(".approval .arguments pre").last
    expect(shown).to_contain_text('"text": │ Dear "Acme", │ │ The <b>invoice</b> is paid.')


def test_a_plan_lays_out_texts_as_a_card_does_and_no_line_wraps_past_its_mark(project, visit):
    text = r"`Dear ${name},\n${'word '.repeat(80)}`"
    held(project, f"for (const name of ['Ann', 'Bo']) await ctx.state.set('k', {{ text: {text} }})")

    page = visit("approvals")

    planned = page.locator(".plan li code").last
    expect(planned).to_contain_text('{ "text": │ Dear Bo, │ word word')
    for shown in (planned, page.locator(".approval .arguments pre").last):
        first, *wrapped = shown.locator(".marked").last.evaluate("""(line) => {
          const range = new Range();
          range.selectNodeContents(line);
          return [...new Map([...range.getClientRects()].reverse().map((it) => [it.y, it.x]))]
            .sort(([a], [b]) => a - b).map(([, x]) => x);
        }""")
        assert wrapped and min(wrapped) > first + 30
