import pytest
from playwright.sync_api import expect

pytestmark = pytest.mark.browser


def test_add_change_and_delete_a_webhook(project, visit):
    page = visit("webhooks")

    def press(name):
        page.get_by_role("button", name=name, exact=True).click()

    def control(name):
        return page.locator(f"dialog [name={name}]")

    def stored(*names):
        (webhook,) = project.ok("GET", "/webhooks")["webhooks"]
        return [webhook[name] for name in names]

    press("Add a webhook")
    control("name").fill("shop")
    control("agent").fill("orders")
    control("verify").select_option("stripe")
    expect(control("header")).to_be_hidden()
    press("Save")
    expect(page.get_by_role("dialog")).to_contain_text("the sender makes the secret")
    control("verify").select_option("hmac")
    control("header").fill("X-Shopify-Hmac-Sha256")
    control("encoding").select_option("base64")
    press("Save")
    expect(page.get_by_role("dialog", name="The address of shop")).to_contain_text("never shown")
    press("Close")
    assert stored("verify", "header", "encoding") == ["hmac", "X-Shopify-Hmac-Sha256", "base64"]

    press("Change")
    expect(control("encoding")).to_have_value("base64")
    control("verify").select_option("stripe")
    control("secret").fill("whsec_from-stripe")
    press("Save")
    expect(page.get_by_role("cell", name="Stripe")).to_be_visible()
    assert stored("verify", "header", "agent") == ["stripe", None, "orders"]

    press("Delete")
    press("Delete webhook")
    expect(page.get_by_text("No webhooks yet")).to_be_visible()
