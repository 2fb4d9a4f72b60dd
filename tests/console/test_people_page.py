"""The People page, and what the console offers each role."""

import pytest
from playwright.sync_api import expect

pytestmark = pytest.mark.browser


def token_of(project, role):
    project.ok("PUT", f"/people/{role}", {"name": f"The {role}", "role": role})
    return project.ok("POST", "/tokens", {"person": role})["token"]


def test_an_admin_adds_changes_and_deletes_a_person(project, visit):
    page = visit("people")
    page.get_by_role("button", name="Add a person").click()
    page.locator("[name=id]").fill("reviewer")
    page.locator("[name=name]").fill("<b>Reviewer</b>")
    page.get_by_role("button", name="Save").click()
    page.get_by_role("button", name="Change").click()
    page.locator("[name=role]").select_option("viewer")
    page.get_by_role("button", name="Save").click()
    expect(page.get_by_role("row", name="<b>Reviewer</b>")).to_contain_text("Viewer")

    page.get_by_role("button", name="Delete").click()
    page.get_by_role("button", name="Delete person").click()

    expect(page.get_by_text("No people yet")).to_be_visible()


def test_a_member_starts_threads_and_a_viewer_only_reads_the_shared_one(project, visit):
    member = visit("agents/mine", token_of(project, "member"))
    member.get_by_label("Who sees this thread").select_option("direct")
    for name in ("mine", "ours"):
        member.goto(project.address(f"agents/{name}"))
        expect(member.get_by_placeholder(f"Message {name}")).to_be_visible()
        member.get_by_label("Delivery").select_option("dont-trigger-request")
        member.get_by_label("Message", exact=True).fill(f"This is {name}.")
        member.get_by_role("button", name="Send").click()
        expect(member.get_by_role("article")).to_contain_text("The member")

    viewer = visit("agents/ours", token_of(project, "viewer"))

    expect(viewer.get_by_role("article")).to_contain_text("The member")
    expect(viewer.locator(".agent-row")).to_have_count(1)
    for name in ("Send", "New agent", "Archive"):
        expect(viewer.get_by_role("button", name=name)).to_have_count(0)
    for name in ("Run a script", "People", "Guard", "Audit trail"):
        expect(viewer.get_by_role("link", name=name)).to_have_count(0)
