"""Each setting is listed, added, changed and removed from its page, by keyboard and on a phone."""

import re

import httpx
import pytest
from playwright.sync_api import expect

from tests.console.controls import (
    PHONE,
    control,
    enter,
    fits,
    is_marked,
    is_stale,
    press,
    save,
)
from tests.support.model_server import Reply

pytestmark = pytest.mark.browser


def row(page, text):
    return page.locator("tbody tr", has_text=text)


def test_rules_are_added_ordered_changed_and_deleted(project, visit):
    def stored():
        return project.ok("GET", "/approval-rules")["rules"]

    first = {"path": "fetch", "methods": ["post"], "hosts": ["b.test", "a.test"], "ttlSeconds": 77}
    (first,) = project.ok("PUT", "/approval-rules", {"rules": [first]})["rules"]
    project.ok("PUT", "/applied/team", {"owns": ["approval rule fetch POST a.test b.test"]})
    page = visit("rules", **PHONE)
    expect(row(page, "fetch")).to_contain_text("Set by itx apply")

    press(page, "Add a rule")
    enter(page, {"Call": "state set"})
    is_marked(page, "Call", "such as fetch, ops.restart")
    enter(page, {"Call": "state.set", "Hosts": "a.test/path"})
    is_marked(page, "Hosts", "is not a host")
    enter(page, {"Hosts": "", "Then": "Go, past the guard too"})
    save(page)
    press(row(page, "state.set"), "Move up")
    expect(page.locator("tbody code strong")).to_have_text(["state.set", "fetch"])
    expect(row(page, "state.set").get_by_role("button", name="Move up")).to_be_focused()
    assert [(each["hold"], each["guard"]) for each in stored()] == [(False, False), (True, True)]

    press(row(page, "fetch"), "Change")
    expect(page.get_by_role("dialog")).to_contain_text("undoes a change made here")
    enter(page, {"How many must approve": "1", "Approvers": "U0123456789"})
    save(page)
    assert stored()[1] == {**first, "approvers": ["U0123456789"]}

    press(row(page, "fetch"), "Change")
    project.ok("PUT", "/approval-rules", {"rules": [*stored(), {"path": "state.get"}]})
    is_stale(page)
    press(row(page, "state.set"), "Delete")
    press(page, "Delete rule")
    expect(page.locator("tbody code strong")).to_have_text(["fetch", "state.get"])


def test_a_rule_is_tried_on_recent_calls_before_it_is_saved_or_deleted(project, visit):
    project.run("Promise.all([ctx.state.set('small', 1), ctx.state.set('large', 500)])")
    page = visit("rules", **PHONE)
    found = page.get_by_role("dialog").get_by_role("status")
    press(page, "Add a rule")
    enter(page, {"Call": "state.set", "Only if": "args[1] >"})
    is_marked(page, "Only if", "CEL", action="Preview")
    enter(page, {"Only if": "args[1] > 100"})

    press(page, "Preview")

    found.get_by_text("1 call would have waited").press("Enter")
    expect(found.get_by_role("link")).to_contain_text(["large"])
    fits(page)
    assert project.ok("GET", "/approval-rules")["rules"] == []
    enter(page, {"Only if": "args[1] > 0"})
    expect(found).to_have_count(0)
    save(page)
    assert project.ok("GET", "/approval-rules")["rules"][0]["if"] == "args[1] > 0"
    press(page, "Delete")
    press(page, "Preview")
    expect(found).to_contain_text("2 calls would not have waited")


def test_what_a_set_up_owns_says_so_and_no_form_undoes_a_colleagues_change(project, visit):
    github = {"provider": "github", "oauth": {"clientId": "i", "clientSecret": "s"}}
    things = [
        ("outgoing", "/outgoing-webhooks/crm", {"url": "https://a.test"}, {"agents": ["ops."]}),
        ("connections", "/connections/GITHUB", github, {"agents": ["ops."]}),
        ("people", "/people/dev", {"name": "Dev", "role": "admin"}, {"role": "viewer"}),
        ("retention", "/retention", {"days": 30}, {"days": 365}),
    ]
    owns = ["outgoing webhook crm", "connection GITHUB", "person dev", "retention", "skill deploy"]
    project.ok("PUT", "/applied/team", {"owns": owns})
    project.ok("PUT", "/skills/deploy", {"files": {"SKILL.md": "---\ndescription: D\n---\nGo."}})
    page = visit("skills", **PHONE)
    expect(row(page, "deploy")).to_contain_text("Set by itx apply")

    for section, path, first, theirs in things:
        project.ok("PUT", path, first)
        page.goto(project.address(section))
        expect(page.locator(f"nav [data-section={section}][aria-current]")).to_be_attached()
        expect(page.get_by_role("main")).to_contain_text("itx apply")
        press(page, "Change")
        page.get_by_role("dialog").wait_for()
        project.ok("PUT", path, first | theirs)
        is_stale(page)


def test_a_preset_is_added_changed_and_deleted(project, visit):
    def stored():
        return project.ok("GET", "/presets")["presets"]

    page = visit("presets", **PHONE)
    press(page, "Add a preset")
    project.ok("PUT", "/presets/taken", {"capabilities": [], "instructions": "One.\r\nTwo."})
    enter(page, {"Name": "taken", "Applies to": "Every agent", "Capabilities": "fetch"})
    is_marked(page, "Name", "There is already a preset taken")
    enter(page, {"Name": "all"})
    save(page)
    everyone, taken = stored()
    assert (everyone["prefix"], everyone["capabilities"]) == ("", ["fetch"])

    press(row(page, "taken"), "Change")
    enter(page, {"Model": "openai:small"})
    save(page)
    assert stored()[1] == {**taken, "model": "openai:small"}
    expect(row(page, "taken").get_by_role("button", name="Change")).to_be_focused()

    press(row(page, "taken"), "Change")
    enter(page, {"Model": "openai:mine"})
    project.ok("PATCH", "/presets/taken", {"model": "openai:theirs"})
    is_stale(page)
    # The closing form gives the focus back to its row, which could take a key from this button.
    row(page, "openai:theirs").get_by_role("button", name="Delete").click()
    press(page, "Delete preset")
    expect(page.locator("tbody tr")).to_have_count(1)
    assert stored() == [everyone]


def test_a_token_is_shown_once_copied_and_revoked(project, visit):
    page = visit("tokens", **PHONE)
    press(page, "Add a token")
    enter(page, {"Label": "Nightly", "Agent": "helper", "Only for": "everything"})
    is_marked(page, "Only for", "cannot be narrowed to 'everything'", "Create")
    enter(page, {"Only for": "agents"})
    press(page, "Create")
    token = page.get_by_label("Token", exact=True).input_value()
    fits(page)
    press(page, "Close")

    def whoami():
        headers = {"authorization": f"Bearer {token}"}
        return httpx.get(f"{project.url}/v1/whoami", headers=headers, trust_env=False)

    assert [whoami().json()[name] for name in ("agent", "capabilities")] == ["helper", ["agents"]]
    press(page, "Make another")
    expect(control(page, "Only for")).to_have_value("agents")
    press(page, "Cancel")
    assert token not in page.content()
    press(page, "Revoke")
    press(page, "Revoke token")
    expect(page.get_by_text("No tokens yet")).to_be_visible()
    assert whoami().status_code == 401


def test_a_slack_channel_is_added_changed_and_deleted(project, visit):
    project.ok("PUT", "/presets/support", {})
    page = visit("slack", **PHONE)
    expect(page.get_by_text("No workspace is connected")).to_be_visible()
    press(page, "Add a channel")
    enter(page, {"Channel id": "#general", "Preset": "support", "New threads an hour": "5000"})
    is_marked(page, "Channel id", "such as C0123456789")
    enter(page, {"Channel id": "C0123456789"})
    is_marked(page, "New threads an hour", "from 1 to 1000")
    enter(page, {"New threads an hour": "50"})
    save(page)

    press(page, "Change")
    enter(page, {"Bots that wake an agent": "B0123456789"})
    save(page)
    (stored,) = project.ok("GET", "/slack/channels")["channels"]
    assert [stored[name] for name in ("preset", "bots", "threadsPerHour")] == [
        "support",
        ["B0123456789"],
        50,
    ]
    press(page, "Delete")
    press(page, "Delete settings")
    expect(page.get_by_text("No channel has settings yet")).to_be_visible()


def test_a_schedule_is_written_in_words_and_shows_its_next_runs(project, visit):
    def stored():
        return project.ok("GET", "/schedules")["schedules"][0]

    page = visit("schedules", timezone_id="Europe/Paris", locale="en-GB", **PHONE)
    press(page, "Add a schedule")
    enter(page, {"Name": "digest", "Runs": "Every week", "Day": "Friday", "Time of day": "17:30"})
    expect(page.locator(".preview")).to_contain_text("At 17:30 on Friday (Europe/Paris)")
    expect(page.locator(".preview li")).to_have_text([re.compile("Friday.*17:30")] * 5)
    enter(page, {"Message": "Sum up the week."})
    is_marked(page, "Agent", "A message needs a reader")
    enter(page, {"Agent": "digest", "Time zone": "Paris"})
    is_marked(page, "Time zone", "Europe/Paris")
    enter(page, {"Time zone": "Europe/Paris"})
    save(page)
    assert (stored()["cron"], stored()["agent"]) == ("30 17 * * 5", "digest")

    press(page, "Change")
    expect(control(page, "Day")).to_have_value("5")
    expect(page.locator(".preview li")).to_have_count(5)
    enter(page, {"Runs": "At an interval", "Interval": "often"})
    is_marked(page, "Interval", "is not an interval")
    enter(page, {"Interval": "90 minutes", "Does": "Run a script", "Script": "1 +* 2"})
    is_marked(page, "Script", "SyntaxError")
    enter(page, {"Script": "1 + 2"})
    save(page)
    expect(row(page, "digest")).to_contain_text("Every 90 minutes")
    assert [stored()[name] for name in ("cron", "message", "code")] == [None, None, "1 + 2"]


def test_moving_an_agents_schedule_does_not_vouch_for_its_script(project, visit):
    token = project.ok("POST", "/tokens", {"agent": "helper"})["token"]
    code = "ctx.schedules.set({ key: 'k', every: 7200000, code: '1 +\\r\\n2' })"
    url = f"{project.url}/v1/projects/{project.id}/executions?wait=25"
    headers = {"authorization": f"Bearer {token}"}
    assert httpx.post(url, json={"code": code}, headers=headers, trust_env=False).json()["ok"]
    page = visit("schedules")
    press(page, "Change")
    expect(control(page, "Interval")).to_have_value("2 hours")
    enter(page, {"Interval": "3 hours"})
    save(page)
    (stored,) = project.ok("GET", "/schedules")["schedules"]
    assert (stored["every"], stored["guarded"]) == ("3 hours", True)


def test_schedules_refresh_keep_the_focus_and_name_their_context(project, visit):
    project.ok("PUT", "/schedules/first", {"every": "2h", "code": "1"})
    page = visit()
    page.clock.install()
    page.goto(project.address("schedules"))
    page.get_by_role("button", name="Run now").focus()
    assert project.run("await ctx.fork({ name: 'staging' }); 1")["ok"]
    context = project.ok("GET", "/contexts")["contexts"][0]["id"]
    project.ok("PUT", "/schedules/second", {"every": "2h", "code": "1", "context": context})

    page.clock.fast_forward(5000)

    expect(row(page, "second")).to_contain_text("The context staging")
    expect(row(page, "first").get_by_role("button", name="Run now")).to_be_focused()


def test_a_capability_is_written_changed_and_marked_by_who_reaches_it(project, visit):
    page = visit("capabilities", **PHONE)
    press(page, "Add a capability")
    enter(page, {"Name": "shop", "Source": "() => ({ fetch( })"})
    is_marked(page, "Source", "SyntaxError")
    source = "() => ({ fetch: () => new Response('ok') })"
    enter(page, {"Source": source, "Serve its fetch(request) at a URL": "Yes, to anyone"})
    save(page)
    summary = page.locator("summary", has_text="ctx.shop")
    expect(summary).to_contain_text("Public URL")

    summary.press("Enter")
    press(page, "Change")
    page.get_by_label("Private").press("Space")
    save(page)
    expect(summary).to_contain_text("Private")
    stored = project.ok("GET", "/caps/shop")["definition"]
    assert [stored[name] for name in ("source", "http", "private")] == [source, "public", True]

    summary.press("Enter")
    press(page, "Change")
    enter(page, {"Instructions": "Mine"})
    project.ok("PATCH", "/caps/shop", {"instructions": "Theirs"})
    is_stale(page)
    expect(summary).to_contain_text("Theirs")


def test_a_webhooks_deliveries_are_listed_and_an_edit_keeps_the_rest(project, visit):
    given = {"verify": "bearer", "stream": "/orders", "events": ["paid"], "managed": True}
    before = project.ok("PUT", "/webhooks/shop", given)
    for event in ("paid", "viewed"):
        headers = {"authorization": f"Bearer {before['secret']}"}
        httpx.post(before["url"], json={"type": event}, headers=headers, trust_env=False)
    page = visit("webhooks", **PHONE)
    expect(row(page, "shop")).to_contain_text("Set by itx apply")

    press(page, "Change")
    enter(page, {"Only these events": "paid, refunded"})
    save(page)
    (after,) = project.ok("GET", "/webhooks")["webhooks"]
    assert {**after, "secret": before["secret"]} == {**before, "events": ["paid", "refunded"]}

    page.get_by_role("link", name="Deliveries").press("Enter")
    expect(page.locator("tbody tr")).to_contain_text(["viewedIgnored", "paidAccepted/orders"])
    fits(page)


def test_a_secret_of_two_lines_is_refused_and_deleting_one_names_what_needs_it(project, visit):
    project.ok("PUT", "/secrets/HOOK", {"value": "a-long-enough-secret", "hosts": ["a.test"]})
    project.ok("PUT", "/webhooks/gh", {"verify": "github", "secretName": "HOOK", "agent": "a"})
    for key, name in [("poll", "HOOK"), ("other", "HOOK_2")]:
        project.ok("PUT", f"/schedules/{key}", {"every": "2h", "code": f"'getSecret(\"{name}\")'"})
    project.ok("PUT", "/repository", {"url": "https://git.test/a", "token": 'getSecret("HOOK")'})
    page = visit("secrets", permissions=["clipboard-read", "clipboard-write"], **PHONE)

    press(page, "Replace")
    for text, value in [("one\ntwo", ""), ("one\n", "one")]:
        page.evaluate("(text) => navigator.clipboard.writeText(text)", text)
        control(page, "Value").press("Control+v")
        expect(control(page, "Value")).to_have_value(value)
        expect(page.get_by_text("That has several lines")).to_have_count(0 if value else 1)
    press(page, "Cancel")

    press(page, "Delete")
    users = re.compile("the webhook gh, the schedule poll,? and the repository")
    expect(page.get_by_role("dialog")).to_contain_text(users)


def test_the_budget_shows_before_any_spend_and_warns_when_it_is_gone(project, visit):
    page = visit("usage", **PHONE)
    press(page, "Change")
    enter(page, {"Tokens a day": "1.000"})
    is_marked(page, "Tokens a day", "digits alone, such as 500000")
    enter(page, {"Tokens a day": "100000"})
    save(page)
    expect(page.get_by_text("0 of 100K tokens")).to_be_visible()

    press(page, "Change")
    project.send("helper", "Hi", Reply("Hello", input_tokens=12_000, output_tokens=100))
    project.ok("PUT", "/budget", {"dailyTokens": 1000})
    is_stale(page)
    page.reload()
    expect(page.get_by_text("12.1K of 1K tokens")).to_be_visible()
    expect(page.get_by_role("alert")).to_contain_text("Today's budget is used up")
    fits(page)


def test_settings_are_there_before_the_first_message_and_mark_what_is_wrong(project, visit):
    project.ok("PUT", "/presets/team", {"prefix": "", "grants": {"agents": ["ops."]}})
    page = visit("agents/new", **PHONE)
    press(page, "Settings")
    enter(page, {"Model": "gpt-5", "Instructions": "Be brief."})
    for _ in range(3):
        page.keyboard.press("Escape")
    expect(page.get_by_role("dialog")).to_contain_text("not saved yet")
    is_marked(page, "Model", "as in openai:gpt-5")
    enter(page, {"Model": ""})

    for section, label, wrong, advice, right in [
        ("Limits", "Characters of a result", "7", "of 500 or more", "700"),
        ("Grants", "Slack channels", "#general", "such as C0123456789", "C0123456789"),
    ]:
        page.get_by_text(section, exact=True).press("Enter")
        enter(page, {label: wrong})
        page.get_by_text(section, exact=True).press("Enter")
        is_marked(page, label, advice)
        enter(page, {label: right})
    assert project.ok("GET", "/agents")["agents"] == []
    save(page)

    own = project.ok("GET", "/agents/new/settings")["own"]
    assert (own["instructions"], own["limits"]["resultChars"]) == ("Be brief.", 700)
    assert (own["grants"]["agents"], own["grants"]["slackChannels"]) == (["ops."], ["C0123456789"])


def test_a_new_projects_first_page_leads_to_an_answer(project, visit):
    project.model.say("I can run scripts.")
    page = visit("agents", **PHONE)
    expect(page.get_by_role("link", name="Add a secret")).to_be_visible()
    fits(page)
    press(page, "Ask")
    expect(page.get_by_role("log")).to_contain_text("I can run scripts.")
