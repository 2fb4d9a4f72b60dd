"""The Memory and Skills pages."""

import pytest
from playwright.sync_api import expect

from tests.support.model_server import script
from tests.support.world import eventually

pytestmark = pytest.mark.browser


def test_a_note_is_confirmed_edited_and_shared_and_a_skill_is_read(project, visit):
    project.model.say(script("await ctx.memory.save({ text: '<b>Ask</b> the DBA.' })"), "Done.")
    project.ok("POST", "/agents/a/messages", {"text": "Remember.", "untrusted": True})
    eventually(lambda: project.ok("GET", "/memory")["notes"])
    eventually(lambda: project.ok("GET", "/agents/a")["status"] == "idle")
    main = "---\ndescription: For deploys.\n---\nGo slowly."
    project.ok("PUT", "/skills/deploy", {"files": {"SKILL.md": main, "more.md": "More."}})

    page = visit("memory")
    expect(page.get_by_role("row", name="<b>Ask</b>")).to_contain_text("Unconfirmed")
    page.get_by_role("button", name="Confirm").click()
    expect(page.get_by_role("row", name="<b>Ask</b>")).not_to_contain_text("Unconfirmed")
    page.get_by_role("button", name="Edit").click()
    page.locator("[name=text]").fill("Ask nobody.")
    page.get_by_role("button", name="Save").click()
    page.get_by_role("row", name="Ask nobody.").get_by_role("button", name="Share").click()
    page.get_by_role("dialog").get_by_role("button", name="Share").click()
    expect(page.get_by_role("row", name="Ask nobody.")).to_contain_text("project")

    page.get_by_role("link", name="Skills").click()
    page.get_by_role("link", name="deploy").click()
    expect(page.get_by_text("Go slowly.")).to_be_visible()
