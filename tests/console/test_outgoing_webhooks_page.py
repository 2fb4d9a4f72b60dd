import pytest
from playwright.sync_api import expect

from tests.support.world import eventually

pytestmark = pytest.mark.browser


def test_add_test_turn_off_and_delete_a_webhook(project, visit, site):
    page = visit("outgoing")

    def press(name):
        page.get_by_role("button", name=name, exact=True).click()

    press("Add a webhook")
    page.get_by_label("Name").fill("crm")
    page.get_by_label("URL").fill(site.url("/hook"))
    page.get_by_label("Only these events").fill("agent.answered, agent.failed")
    press("Save")
    expect(page.get_by_role("dialog", name="The secret of crm")).to_contain_text("whsec_")
    press("Close")
    press("Test")
    path = "/outgoing-webhooks/crm/deliveries"
    eventually(lambda: "delivered" in str(project.ok("GET", path)))
    press("Refresh")
    expect(page.get_by_text("Delivered", exact=True)).to_be_visible()
    assert len(site.received("/hook")) == 1

    press("Turn off")
    expect(page.get_by_role("button", name="Turn on")).to_be_visible()
    press("Delete")
    press("Delete webhook")
    expect(page.get_by_text("No outgoing webhooks yet")).to_be_visible()
