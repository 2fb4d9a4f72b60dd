import pytest
from playwright.sync_api import expect

from tests.support.model_server import Reply

pytestmark = pytest.mark.browser


def fan_out(project, keys):
    project.hold("state.set")
    code = "(ctx, keys) => Promise.allSettled(keys.map((key) => ctx.state.set(key, 1)))"
    return project.ok("POST", "/executions", {"code": code, "vars": keys})["executionId"]


def test_a_fan_out_is_decided_one_call_at_a_time_or_all_at_once(project, visit):
    execution_id = fan_out(project, ["a", "b", "safe\u202eevil"])
    page = visit("approvals")
    expect(page.get_by_text("3 calls waiting for approval")).to_be_visible()
    badge = page.get_by_role("link", name="Approvals").locator(".badge")
    expect(badge).to_have_text("3")

    # A character that reverses the text after it is spelt out.
    hidden = page.locator(".approval", has_text=r'"safe\u202eevil"')
    hidden.get_by_role("button", name="Deny").click()
    expect(hidden).to_contain_text("Denied")
    page.get_by_role("button", name="Approve all").click()

    result = project.ok("GET", f"/executions/{execution_id}?wait=25")["result"]
    assert [each["status"] for each in result] == ["fulfilled", "fulfilled", "rejected"]
    expect(badge).to_be_empty()


def test_a_decision_made_elsewhere_shows(project, visit):
    execution_id = fan_out(project, ["a"])
    page = visit("approvals")
    expect(page.get_by_role("button", name="Approve")).to_be_visible()

    project.ok("POST", "/approvals", {"executionId": execution_id, "decision": "deny"})
    expect(page.locator(".approval")).to_contain_text("Denied")
    expect(page.get_by_role("button", name="Approve")).to_have_count(0)


def test_the_editor_runs_a_script_in_the_chosen_context(project, visit):
    project.send("helper", "Hello")
    page = visit("run")
    page.get_by_label("Script", exact=True).fill("async (ctx, vars) => {")
    page.keyboard.press("Enter")
    page.keyboard.type("return [vars.n, (await ctx.debug()).agent] }")
    expect(page.locator(".editor .lines > div").last).to_contain_text("return")
    assert "{\n  return" in page.get_by_label("Script", exact=True).input_value()

    for variables, context, outcome in [
        ("{n}", "helper", "The variables are not JSON"),
        ('{"n": 5}', "helpr", "no agent helpr"),
        ('{"n": 5}', "", "Failed"),
        ('{"n": 5}', "helper", '[ 5, "helper" ]'),
        ('{"n": 1234567890123456789}', "helper", '[ "1234567890123456789", "helper" ]'),
    ]:
        page.get_by_label("Variables").fill(variables)
        page.get_by_label("Context").fill(context)
        page.get_by_label("Script", exact=True).press("Control+Enter")
        expect(page.get_by_role("main")).to_contain_text(outcome)


def test_a_script_from_the_editor_can_be_approved_and_cancelled_there(project, visit):
    project.hold("state.set")
    page = visit("run")
    code = "await ctx.state.set('k', 1); await ctx.sleep(3_600_000)"
    page.get_by_label("Script", exact=True).fill(code)
    page.get_by_role("button", name="Run").click()

    approve = page.get_by_role("button", name="Approve")
    expect(approve).to_be_visible()
    # The card reads its calls again every few seconds, which must leave the buttons alone.
    with page.expect_response(lambda response: "/calls" in response.url):
        page.evaluate("dispatchEvent(new Event('approvals-changed'))")
    approve.click()
    expect(page.locator(".call").last).to_contain_text("ctx.sleep")
    page.get_by_role("button", name="Cancel").click()
    expect(page.locator(".script .status")).to_have_text("Cancelled")


def test_executions_and_the_audit_trail_are_searched_by_time_actor_and_call(project, visit):
    project.run("ctx.state.get('needle')")
    project.run("ctx.describe()")
    page = visit("executions")
    rows = page.locator("tbody tr")
    expect(rows).to_have_count(2)

    def search(**filters):
        for label, text in filters.items():
            page.get_by_label(label, exact=True).fill(text)
        page.keyboard.press("Enter")

    search(Since="soon")
    expect(page.get_by_role("alert")).to_contain_text("is not a time")
    search(Since="1h", Actor="slack")
    expect(page.get_by_text("No match")).to_be_visible()
    search(Actor="admin", Call="state")
    expect(rows).to_have_count(1)
    page.reload()
    rows.get_by_role("link").click()
    page.get_by_role("button", name="Open in the editor").click()
    expect(page.get_by_label("Script", exact=True)).to_have_value("ctx.state.get('needle')")

    page.goto(project.address("audit?call=describe"))
    expect(rows).to_have_count(1)
    expect(rows).to_contain_text("adminexecution.ran")


def test_a_secret_is_added_and_deleted_and_its_value_never_shown(project, visit):
    page = visit("secrets")
    page.get_by_role("button", name="Add a secret").click()
    for label, text in [
        ("Name", "API_KEY"),
        ("Value", "s3cr3t-value"),
        ("Hosts", "a.example, b.example"),
    ]:
        page.get_by_label(label).fill(text)
    page.get_by_role("button", name="Save").click()

    expect(page.locator("tbody")).to_contain_text("API_KEY")
    assert "s3cr3t-value" not in page.content()
    assert project.ok("GET", "/secrets")["secrets"][0]["hosts"] == ["a.example", "b.example"]
    page.get_by_role("button", name="Delete").click()
    page.get_by_role("button", name="Delete secret").click()
    expect(page.get_by_text("No secrets yet")).to_be_visible()


def test_an_agents_schedule_is_run_now_and_deleted(project, visit):
    project.run("ctx.schedules.set({ key: 'a/b c', every: '2h', code: '40 + 2' })", agent="helper")
    page = visit("schedules")
    expect(page.locator("tbody")).to_contain_text("a/b cEvery 2 hourshelperin 2hNever")

    page.get_by_role("button", name="Run now").click()
    expect(page.get_by_label("Result")).to_contain_text("42")
    page.go_back()
    expect(page.locator("tbody")).to_contain_text("Succeeded")
    page.get_by_role("button", name="Delete").click()
    page.get_by_role("button", name="Delete schedule").click()
    expect(page.get_by_text("No schedules yet")).to_be_visible()


def test_a_capability_is_found_read_and_revoked(project, visit):
    source = "() => ({ restartService(name) { return name } })"
    project.ok("PUT", "/caps/ops", {"source": source, "instructions": "Runs the *shop*."})
    page = visit("capabilities?words=restart")
    expect(page.locator("tbody tr").first).to_contain_text("ctx.ops.restartService")

    page.goto(project.address("capabilities"))
    page.get_by_text("ctx.ops", exact=True).click()
    expect(page.locator(".capability[open]")).to_contain_text("restartService(name)")
    page.get_by_role("button", name="Revoke…").click()
    page.get_by_role("button", name="Revoke capability").click()
    expect(page.get_by_text("ctx.ops", exact=True)).to_have_count(0)
    expect(page.get_by_text("ctx.fetch", exact=True)).to_be_visible()


def test_spend_is_in_dollars_where_the_price_is_known_and_otherwise_in_tokens(project, visit):
    project.send("priced", "Hi", Reply("Hello", input_tokens=50_000, output_tokens=150_000))
    dollars = f"${project.ok('GET', '/agents/priced')['usage']['costMicros'] / 1e6:.2f}"
    page = visit("usage")
    expect(page.get_by_role("figure")).to_contain_text("Spend a day")
    rows = page.get_by_role("table").first.locator("tbody tr")
    expect(rows).to_have_text([f"openai:gpt-51200,000{dollars}"])

    project.ok("PUT", "/agents/local/settings", {"model": "openai:homemade"})
    project.send("local", "Hi", Reply("Hello", input_tokens=1_000, output_tokens=500))
    page.get_by_label("Split by").select_option(label="Agent")
    expect(page.get_by_role("figure")).to_contain_text("Tokens a day")
    expect(rows).to_contain_text([dollars, "1,500No price"])
    page.goto(project.address("agents"))
    expect(page.locator(".agent-row")).to_contain_text(["1.5K tokens", dollars])


def test_usage_is_split_by_preset_and_a_budget_is_set_beside_it(project, visit):
    project.ok("PUT", "/presets/chat", {"prefix": "chat"})
    for agent in ("chat", "other"):
        project.send(agent, "Hi", Reply("Hello", input_tokens=900, output_tokens=100))
    page = visit("usage?by=preset")
    expect(page.get_by_role("row", name="No preset")).to_contain_text("1,000")

    page.get_by_role("button", name="Add a budget").click()
    page.get_by_role("combobox", name="For").select_option(label="A preset")
    page.get_by_label("Name").fill("chat")
    page.get_by_label("Tokens a day").last.fill("5000")
    page.get_by_role("button", name="Save").click()
    expect(page.get_by_role("row", name="preset:chat")).to_contain_text("5,0001,000")


def test_the_theme_follows_the_system_until_it_is_switched(visit):
    page = visit(color_scheme="dark")
    expect(page.locator("body")).to_have_css("background-color", "rgb(19, 20, 23)")

    page.get_by_role("button", name="Switch theme").click()
    page.reload()
    expect(page.locator("body")).to_have_css("background-color", "rgb(255, 255, 255)")


def test_an_approver_sees_every_digit_of_a_long_integer(project, visit):
    project.hold("state.set")
    code = "ctx.state.set('order', JSON.rawJSON(vars))"
    project.ok("POST", "/executions", {"code": code, "vars": 1234567890123456789})
    expect(visit("approvals").get_by_role("main")).to_contain_text("1234567890123456789")
