import pytest
from playwright.sync_api import expect

from tests.support.served import Served
from tests.support.world import ADMIN_TOKEN

pytestmark = pytest.mark.browser


def sign_in(page, token):
    page.get_by_label("Token").fill(token)
    page.keyboard.press("Enter")


def sections(page):
    return page.get_by_role("navigation").get_by_role("link")


def test_signing_in_leads_to_the_thread_that_was_asked_for(project, open_page):
    project.send("helper", "Remember the milk")
    page = open_page()
    page.goto(project.address("agents/helper"))

    sign_in(page, "wrong")
    expect(page.get_by_role("alert")).to_contain_text("token")
    sign_in(page, "itx_…")
    expect(page.get_by_role("alert")).to_contain_text("a character that no token has")
    sign_in(page, f" {ADMIN_TOKEN} ")
    expect(page.get_by_role("log")).to_contain_text("Remember the milk")

    page.reload()
    page.get_by_role("button", name="Sign out").click()
    page.reload()
    expect(page.get_by_role("heading", name="Sign in")).to_be_visible()


def test_a_link_signs_in_and_leaves_no_token_in_the_address_or_a_cookie(project, visit):
    page = visit()
    assert page.url == f"{project.url}/#/default/agents"
    assert page.context.cookies() == []
    assert page.evaluate("localStorage.length") == 0


def test_a_sign_in_outlives_its_tab_if_asked_to(project, open_page):
    page = open_page()
    page.goto(project.url)
    page.get_by_label("Stay signed in").check()
    sign_in(page, ADMIN_TOKEN)
    expect(page.get_by_role("navigation")).to_be_visible()

    other = page.context.new_page()
    other.goto(project.url)
    expect(other.get_by_role("navigation")).to_be_visible()


def test_the_admin_switches_and_creates_projects(project, visit):
    project.send("helper", "Only in this project")
    page = visit()
    page.get_by_label("Project").select_option(project.id)
    expect(page.get_by_text("Only in this project")).to_be_visible()

    page.get_by_label("Project").select_option(label="New project…")
    page.get_by_role("dialog").get_by_role("textbox").fill(f"{project.id}-b")
    page.get_by_role("button", name="Create").click()
    expect(page.get_by_label("Project", exact=True)).to_have_value(f"{project.id}-b")
    expect(page.get_by_text("No agents yet")).to_be_visible()


def test_an_agents_token_opens_on_its_thread_and_is_offered_only_what_it_may_do(project, visit):
    project.hold("state.set")
    project.send("helper", "Mine")
    project.ok("POST", "/executions", {"code": "ctx.state.set('k', 1)", "agent": "helper"})
    page = visit(token=project.ok("POST", "/tokens", {"agent": "helper"})["token"])

    expect(page.get_by_role("log")).to_contain_text("An operator decides")
    expect(page.get_by_role("button", name="Approve")).to_have_count(0)
    expect(sections(page)).to_have_text(
        ["Agents", "Questions", "Run a script", "Capabilities", "Executions"]
    )
    page.goto(project.address("secrets"))
    expect(page.get_by_text("this token may not see it")).to_be_visible()


def test_a_revoked_token_is_signed_out(project, visit):
    minted = project.ok("POST", "/tokens", {})
    page = visit(token=minted["token"])
    expect(page.get_by_text("No agents yet")).to_be_visible()
    expect(page.get_by_role("combobox", name="Project")).to_have_count(0)

    project.ok("DELETE", f"/tokens/{minted['tokenId']}")
    page.goto(project.address("usage"))
    expect(page.get_by_role("heading", name="Sign in")).to_be_visible()


def test_a_new_server_says_what_is_missing_and_a_restart_loses_no_message(tmp_path, open_page):
    with Served(tmp_path) as served:
        page = open_page()
        page.goto(f"{served.url}/#token={ADMIN_TOKEN}")
        expect(page.get_by_text("No agents yet")).to_be_visible()
        expect(page.get_by_text("No model is set.")).to_be_visible()
        served.api.post("/executions", json={"code": "1", "agent": "helper"})
        page.goto(f"{served.url}/#/default/agents/helper")
        expect(page.get_by_role("log")).to_contain_text("Succeeded")

        served.kill()
        page.get_by_label("Message").fill("Still there?")
        page.keyboard.press("Enter")
        expect(page.get_by_role("status")).to_contain_text("can't be reached")
        expect(page.get_by_label("Message")).to_have_value("Still there?")

        served.start()
        page.keyboard.press("Enter")
        expect(page.get_by_role("log")).to_contain_text("Still there?")
        expect(page.get_by_role("region", name="Thread").get_by_role("alert")).to_have_count(0)


def leave_drafts(project, page):
    page.goto(project.address("run"))
    page.get_by_label("Script", exact=True).fill("'private'")
    page.goto(project.address("agents/helper"))
    page.get_by_label("Message").fill("private")


def expect_no_drafts(project, page):
    expect(page.get_by_role("navigation")).to_be_visible()
    page.goto(project.address("agents/helper"))
    expect(page.get_by_label("Message")).to_have_value("")
    page.goto(project.address("run"))
    assert "private" not in page.get_by_label("Script", exact=True).input_value()


def test_signing_out_ends_every_tab_and_leaves_no_draft(project, visit):
    page = visit()
    other, away = page.context.new_page(), page.context.new_page()
    for tab in (page, other, away):
        tab.goto(f"{project.url}/#token={ADMIN_TOKEN}")
        expect(tab.get_by_role("navigation")).to_be_visible()
        leave_drafts(project, tab)
    away.goto(f"{project.url}/healthz")

    page.get_by_role("button", name="Sign out").click()

    away.go_back()
    for tab in (page, other, away):
        expect(tab.get_by_role("heading", name="Sign in")).to_be_visible()
        assert tab.evaluate("sessionStorage.length") == 0
    for tab in (page, other, away):
        sign_in(tab, ADMIN_TOKEN)
        expect_no_drafts(project, tab)


def test_drafts_outlive_a_reload_but_not_a_link_with_another_token(project, visit):
    page = visit()
    leave_drafts(project, page)
    page.reload()
    expect(page.get_by_label("Message")).to_have_value("private")

    page.goto(f"{project.url}/#token={project.ok('POST', '/tokens', {})['token']}")

    expect(page.get_by_text("Project token")).to_be_visible()
    expect_no_drafts(project, page)
