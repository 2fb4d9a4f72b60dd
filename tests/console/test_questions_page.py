"""Answering a script's questions in its thread and on their own page."""

import pytest
from playwright.sync_api import expect

pytestmark = pytest.mark.browser

TWO_QUESTIONS = """async (ctx) => [
  (await ctx.chat.ask({ question: "<b>Which</b> **one**?", options: ["<i>A</i>", "B"] })).answer,
  (await ctx.chat.ask("Why?")).answer,
]"""


def test_an_option_is_pressed_in_the_thread_and_a_text_is_typed_in_the_list(project, visit):
    project.ok("POST", "/agents/helper/messages", {"text": "Hi", "policy": "dont-trigger-request"})
    execution = project.ok("POST", "/executions", {"code": TWO_QUESTIONS, "agent": "helper"})

    page = visit("agents/helper")
    card = page.locator(".question").first
    expect(card).to_contain_text("<b>Which</b> **one**?")
    card.get_by_role("button", name="<i>A</i>").click()
    expect(card).to_contain_text("answered<i>A</i>")
    expect(page.locator(".question")).to_have_count(2)

    page.goto(project.address("questions"))
    expect(page.get_by_role("heading", name="Questions")).to_be_visible()
    page.get_by_label("Your answer").fill("It is cheaper")
    page.keyboard.press("Enter")

    done = project.ok("GET", f"/executions/{execution['executionId']}?wait=25")
    assert done["result"] == ["<i>A</i>", "It is cheaper"]
