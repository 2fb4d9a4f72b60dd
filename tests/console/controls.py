"""Finding the console's controls, and working its forms by keyboard on a phone."""

from playwright.sync_api import expect

PHONE = {"viewport": {"width": 360, "height": 700}}
_OVERFLOWING = """[...document.querySelectorAll("html, main, .page, .table, dialog")]
    .filter((each) => each.scrollWidth > each.clientWidth).map((each) => each.tagName)"""


def button(scope, name):
    return scope.get_by_role("button", name=name, exact=True)


def press(scope, name):
    button(scope, name).press("Enter")


def control(page, label):
    return page.get_by_role("dialog").get_by_label(label, exact=True)


def enter(page, values):
    """Give each labelled control its text, or the option with that text."""
    for label, value in values.items():
        found = control(page, label)
        if found.evaluate("(control) => control.tagName") == "SELECT":
            found.select_option(label=value)
        else:
            found.fill(value)


def fits(page):
    assert page.evaluate(_OVERFLOWING) == []


def save(page):
    page.get_by_role("dialog").wait_for()
    fits(page)
    press(page, "Save")
    expect(page.get_by_role("dialog")).to_have_count(0)
    fits(page)


def is_marked(page, label, words, action="Save"):
    """The form is refused, and the field has the focus and says why."""
    press(page, action)
    expect(page.get_by_role("dialog").get_by_role("alert")).to_contain_text(words)
    expect(control(page, label)).to_have_attribute("aria-invalid", "true")
    expect(control(page, label)).to_be_focused()


def is_stale(page):
    press(page, "Save")
    expect(page.get_by_role("alert")).to_contain_text("Someone else changed this")
    press(page, "Cancel")
    expect(page.get_by_role("dialog")).to_have_count(0)
