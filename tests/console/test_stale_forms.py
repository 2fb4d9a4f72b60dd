"""No form undoes what a colleague did after it was loaded."""

import pytest
from playwright.sync_api import expect

from tests.console.controls import button

pytestmark = pytest.mark.browser

SECRET = {"value": "first-value", "hosts": ["a.test"], "agents": ["ops."]}
GRANTS = {
    "agents": ["ops."],
    "streams": ["/alerts"],
    "slackChannels": [],
    "capabilities": [],
    "memberScripts": False,
}


def secrets(project):
    return project.ok("GET", "/secrets")["secrets"]


def settings(project):
    return project.ok("GET", "/agents/helper/settings")["effective"]


def save_is_refused(page, why="Someone else changed this"):
    button(page, "Save").click()
    expect(page.get_by_role("dialog").get_by_role("alert")).to_contain_text(why)


def save(page):
    button(page, "Save").click()
    expect(page.get_by_role("dialog")).to_have_count(0)


def test_adding_a_secret_never_replaces_one_even_if_the_page_has_not_listed_it(project, visit):
    page = visit("secrets")
    expect(page.get_by_text("No secrets yet")).to_be_visible()
    button(page, "Add a secret").click()
    for label, text in [("Name", "KEY"), ("Value", "second-value"), ("Hosts", "b.test")]:
        page.get_by_label(label).fill(text)
    theirs = project.ok("PUT", "/secrets/KEY", SECRET)

    save_is_refused(page, "There is already a secret KEY")

    assert secrets(project) == [theirs]
    page.get_by_label("Name").fill("OTHER")
    save(page)
    expect(page.locator("tbody tr")).to_have_count(2)


@pytest.mark.parametrize(
    "change", [{"value": "their-value"}, {"value": "first-value", "hosts": ["b.test"]}]
)
def test_replace_starts_again_from_a_colleagues_change(project, visit, change):
    project.ok("PUT", "/secrets/KEY", SECRET)
    page = visit("secrets")
    button(page, "Replace").click()
    page.get_by_label("Value").fill("my-value")
    theirs = project.ok("PUT", "/secrets/KEY", change)

    with page.expect_response("**/secrets?*"):
        save_is_refused(page)

    assert secrets(project) == [theirs]
    button(page, "Cancel").click()
    expect(page.locator("tbody time")).to_have_attribute("datetime", theirs["updatedAt"])
    button(page, "Replace").press("Enter")
    page.get_by_label("Value").fill("my-value")
    page.get_by_label("Only for agents").fill("")
    save(page)
    assert [(each["hosts"], each["agents"]) for each in secrets(project)] == [
        (theirs["hosts"], None)
    ]


def test_replace_does_not_bring_back_a_deleted_secret(project, visit):
    project.ok("PUT", "/secrets/KEY", SECRET)
    page = visit("secrets")
    button(page, "Replace").click()
    page.get_by_label("Value").fill("my-value")
    project.ok("DELETE", "/secrets/KEY")

    save_is_refused(page, "Someone has deleted the secret KEY")

    assert secrets(project) == []


def test_a_binding_is_not_widened_over_a_colleagues_narrowing(project, visit):
    project.ok("PUT", "/secrets/KEY", SECRET)
    page = visit("secrets")
    button(page, "Bind").click()
    page.get_by_label("Only for agents").fill("ops., support.")
    theirs = project.ok("PATCH", "/secrets/KEY/binding", {"agents": ["ops.eu."]})

    save_is_refused(page)

    assert secrets(project) == [theirs]


def test_settings_are_not_saved_over_a_change_to_the_same_field(project, visit):
    project.ok("PUT", "/agents/helper/settings", {"capabilities": ["fetch", "state"]})
    page = visit("agents/helper")
    button(page, "Settings").click()
    capabilities = page.locator("input[name=capabilities]")
    capabilities.fill("fetch, state, sleep")
    project.ok("PATCH", "/agents/helper/settings", {"capabilities": ["state"]})

    save_is_refused(page)

    assert settings(project)["capabilities"] == ["state"]
    expect(capabilities).to_have_value("fetch, state, sleep")


def edit_a_grant(visit):
    page = visit("agents/helper")
    button(page, "Settings").click()
    page.get_by_text("Grants", exact=True).click()
    page.get_by_label("Agents, by prefix").fill("ops., support.")
    return page


def test_editing_one_grant_keeps_the_inherited_ones(project, visit):
    project.ok("PUT", "/presets/team", {"prefix": "", "grants": GRANTS})
    project.send("helper", "Hello")

    save(edit_a_grant(visit))

    assert settings(project)["grants"] == {**GRANTS, "agents": ["ops.", "support."]}


def test_a_grant_that_its_preset_has_since_lost_is_not_written_back(project, visit):
    project.ok("PUT", "/presets/team", {"prefix": "", "grants": GRANTS})
    project.send("helper", "Hello")
    page = edit_a_grant(visit)
    project.ok("PATCH", "/presets/team", {"grants": {"streams": []}})

    save_is_refused(page)

    assert settings(project)["grants"] == {**GRANTS, "streams": []}


def test_grants_that_became_inherited_meanwhile_are_kept_too(project, visit):
    project.ok("PUT", "/presets/team", {"prefix": "", "grants": GRANTS})
    project.ok("PUT", "/agents/helper/settings", {"grants": GRANTS})
    page = edit_a_grant(visit)
    project.ok("PATCH", "/agents/helper/settings", {"grants": None})

    save(page)

    assert settings(project)["grants"] == {**GRANTS, "agents": ["ops.", "support."]}


def test_resume_does_not_lift_a_pause_that_was_not_read(project, visit):
    project.ok("POST", "/pause", {"reason": "A drill"})
    page = visit()
    page.clock.install()
    page.goto(project.address("secrets"))
    banner = page.get_by_role("region", name="Pause")
    expect(banner).to_contain_text("A drill")
    with page.expect_response(lambda response: "/pause" in response.url):
        page.clock.pause_at(page.evaluate("Date.now()") / 1000 + 60)
    project.ok("POST", "/resume", {})
    project.ok("POST", "/pause", {"reason": "A real leak"})

    button(banner, "Resume").click()

    expect(page.get_by_role("status")).to_contain_text("Nothing was resumed")
    expect(banner).to_contain_text("A real leak")
    assert project.ok("GET", "/pause")["paused"]
