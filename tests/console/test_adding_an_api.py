import json

import pytest
from playwright.sync_api import expect

from tests.support.openapi import BEARER, shop

pytestmark = pytest.mark.browser


def test_an_api_is_added_from_a_file_and_its_operations_are_shown(project, visit):
    page = visit("capabilities")
    page.get_by_role("button", name="Add an API").click()
    dialog = page.get_by_role("dialog")
    add = dialog.get_by_role("button", name="Add", exact=True)
    dialog.locator("[name=name]").fill("shop")
    add.click()
    expect(dialog).to_contain_text("Give either the document's URL or its file.")

    content = json.dumps(shop("https://shop.example")).encode()
    file = {"name": "shop.json", "mimeType": "application/json", "buffer": content}
    dialog.get_by_label("Or its file").set_input_files(file)
    dialog.get_by_label("Headers").fill('Authorization: Bearer getSecret("KEY")\n')
    add.click()

    page.get_by_text("ctx.shop", exact=True).click()
    expect(page.locator(".capability[open]")).to_contain_text("ctx.shop.createOrder(args")
    assert project.ok("GET", "/caps/shop")["definition"]["openapi"]["headers"] == BEARER
