"""The guard as an operator meets it: why a call waits, how far to allow it, and taking it back."""

import pytest
from playwright.sync_api import expect

from tests.console.controls import button
from tests.support.model_server import script
from tests.support.world import eventually

pytestmark = pytest.mark.browser

KEY = """headers: { authorization: 'getSecret("KEY")' }"""
MARKUP = "<img src=x onerror=alert(1)>"


def fact(within, label):
    return within.locator(f"dt:text-is({label!r}) + dd")


def waiting(project):
    return project.ok("GET", "/approvals")["approvals"]


def model_asks(project, code, claim="", **message):
    project.model.say(f"{claim}\n{script(code)}", "Done.")
    project.ok("POST", "/agents/helper/messages", {"text": "Go on.", **message})
    return eventually(lambda: waiting(project))[0]


def turn_ends(project):
    eventually(lambda: project.ok("GET", "/agents/helper")["status"] == "idle")


def post(site, path, more=""):
    return f'fetch("{site.url(path)}", {{ method: "POST", {more} }})'


def test_an_approval_says_all_that_its_approver_needs(project, visit, site):
    project.ok("PUT", "/secrets/KEY", {"value": "s3cret-value", "hosts": [site.host]})
    held = model_asks(project, f"await {post(site, '/deploy', KEY)}", f"It is safe. {MARKUP}")
    page = visit(f"approvals/{held['approvalId']}")

    expect(fact(page, "Goes to")).to_have_text(f"POST {site.host}")
    expect(fact(page, "Credential")).to_have_text("the secret KEY")
    assert len(held["reasons"]) == 2
    reasons = fact(page, "Held because").get_by_role("listitem")
    expect(reasons).to_have_text([each["text"] for each in held["reasons"]])
    expect(fact(page, "Asked by")).to_have_text("admin")
    expect(fact(page, "Agent's claim")).to_have_text(
        f"It is safe. {MARKUP} Nothing has checked this."
    )
    expect(fact(page, "May approve")).to_have_text("An operator")
    page.get_by_text("How to stop being asked").click()
    expect(page.get_by_text("Wrap it in a capability")).to_be_visible()
    for name, offered in (("scope", held["scopes"]), ("audience", held["audiences"])):
        options = page.locator(f"select[name={name}] option")
        assert options.evaluate_all("(all) => all.map((each) => each.value)") == offered

    page.get_by_label("Allow the credential for").select_option(label="Every agent")
    button(page, "Approve").click()
    expect(page.locator(".approval")).to_contain_text("credential allowed for every agent")
    turn_ends(project)
    assert len(site.received("/deploy")) == 1
    page.get_by_role("link", name="Guard").click()
    expect(page.locator("tbody")).to_contain_text("Use of the secret KEYevery agent")


def test_what_an_approval_pins_is_shown_as_text(project, visit):
    def pin(route):
        pinned = {"Repository": f"https://git.test/a\u202e{MARKUP}", "Goes to": "main"}
        route.fulfill(json={**route.fetch().json(), "pinned": pinned})

    project.hold("state.set")
    project.ok("POST", "/executions", {"code": "ctx.state.set('k', 1)"})
    approval_id = eventually(lambda: waiting(project))[0]["approvalId"]
    page = visit()
    page.route(f"**/v1/**/{approval_id}*", pin, times=1)
    page.goto(project.address(f"approvals/{approval_id}"))

    expect(fact(page, "Applies to").locator("div")).to_have_text(
        [rf"Repository: https://git.test/a\u202e{MARKUP}", "Goes to: main"]
    )


@pytest.mark.parametrize(
    ("scope", "holder"),
    [("thread", "the thread helper"), ("always", "the agent helper")],
)
def test_a_wide_approval_leaves_a_permit_that_can_be_withdrawn(project, visit, site, scope, holder):
    code = f"await {post(site, '/one')}; await {post(site, '/two')}"
    model_asks(project, code, untrusted=True)
    page = visit("agents/helper")
    page.get_by_label("Scope").select_option(scope)
    button(page, "Approve").click()
    turn_ends(project)
    assert [each.path for each in site.requests] == ["/one", "/two"]

    page.get_by_role("link", name="Guard and permits").click()
    expect(page.locator("tbody")).to_contain_text(f"ctx.fetch (POST {site.host}){holder}")
    button(page, "Withdraw…").click()
    button(page, "Withdraw permit").click()
    expect(page.locator("tbody")).to_have_count(0)

    held = model_asks(project, code)
    project.ok("POST", f"/approvals/{held['approvalId']}", {"decision": "deny"})
    turn_ends(project)


def test_approve_all_gives_each_call_the_scope_of_its_own_row(project, visit, site):
    put = f'fetch("{site.url()}", {{ method: "PUT" }})'
    model_asks(project, f"await Promise.all([{post(site, '/')}, {put}])", untrusted=True)
    page = visit("approvals")
    page.locator(".approval", has_text="PUT").get_by_label("Scope").select_option("thread")

    button(page, "Approve all").click()

    turn_ends(project)
    permits = project.ok("GET", "/permits?agent=helper")["permits"]
    assert ([each["method"] for each in permits], len(site.requests)) == (["PUT"], 2)


def test_a_thread_says_what_tainted_it_as_soon_as_it_happens(project, visit, site):
    project.send("helper", "Hello")
    page = visit("agents/helper")
    expect(button(page, "Settings")).to_be_visible()
    expect(page.locator(".taint")).to_have_count(0)

    project.send("helper", "Read it.", script(f'await fetch("{site.url()}")'), "Done.")

    expect(page.locator(".taint")).to_contain_text(f"Tainted by a result from {site.host}")
    at = project.ok("GET", "/agents/helper")["tainted"]["at"]
    expect(page.locator(".taint time")).to_have_attribute("datetime", at)
    page.get_by_role("link", name="Explain a call").click()
    expect(page.get_by_label("Agent", exact=True)).to_have_value("helper")


def test_a_call_is_explained_and_not_made(project, visit, site):
    page = visit("guard?agent=helper")
    answer = page.get_by_role("region", name="Explanation")

    def explain(call):
        page.get_by_label("Call", exact=True).fill(call)
        page.keyboard.press("Enter")

    explain(post(site, "/"))
    expect(answer).to_contain_text("It would go")
    expect(answer).to_contain_text("There is no agent helper")
    page.get_by_label("Suppose that").check()
    explain(post(site, "/"))
    expect(answer).to_contain_text("It would wait")
    expect(fact(answer, "Because")).to_contain_text("Untrusted text has been read")
    expect(fact(answer, "To change it")).to_contain_text("Start a new thread")
    explain(post(site, "/", KEY))
    expect(answer).to_contain_text("It would be refused")
    expect(fact(answer, "Because")).to_contain_text("There is no secret 'KEY'")
    explain("1 + 1")
    expect(answer.get_by_role("alert")).to_contain_text("That makes no call")
    assert site.requests == []


def test_a_secret_is_ungranted_until_it_is_bound(project, visit):
    project.ok("PUT", "/secrets/KEY", {"value": "s3cret-value", "hosts": ["a.test"]})
    page = visit("guard")
    expect(page.locator("tbody")).to_contain_text("The secret KEY is bound to nobody")

    page.get_by_role("link", name="Secrets").click()
    expect(page.locator("tbody")).to_contain_text("Not bound")
    button(page, "Bind").click()
    page.get_by_label("Only for agents").fill("ops.")
    button(page, "Save").click()
    expect(page.locator("tbody")).to_contain_text("ops.*")

    page.get_by_role("link", name="Guard").click()
    expect(page.get_by_text("Nothing needs granting")).to_be_visible()


def test_an_agents_guard_and_trusted_sources_are_set_from_those_of_its_preset(project, visit):
    project.ok("PUT", "/presets/team", {"prefix": "", "trusted": ["docs.test"]})
    project.send("helper", "Hello")
    page = visit("agents/helper")
    button(page, "Settings").click()
    dialog = page.get_by_role("dialog")
    expect(dialog.get_by_label("Trusted sources")).to_have_value("docs.test")
    dialog.get_by_label("Trusted sources").fill("docs.test, wiki.test")
    dialog.get_by_role("combobox", name="Guard").select_option("false")
    button(page, "Save").click()

    expect(dialog).to_have_count(0)
    own = project.ok("GET", "/agents/helper/settings")["own"]
    assert (own["guard"], own["trusted"]) == (False, ["docs.test", "wiki.test"])


def test_nothing_of_the_guard_overflows_a_phone(project, visit, site):
    key = "K" * 100
    project.ok("PUT", f"/secrets/{key}", {"value": "s3cret-value", "hosts": [site.host]})
    call = post(site, "/" + "w" * 200, KEY.replace("KEY", key))
    held = model_asks(project, f"await {call}", "w" * 200, untrusted=True)
    page = visit(viewport={"width": 360, "height": 700}, has_touch=True, is_mobile=True)
    overflowing = """[...document.querySelectorAll("html, main, .page, .feed, .card")]
        .filter((each) => each.scrollWidth > each.clientWidth).length"""

    for path, sign in [("agents/helper", ".offers select"), ("guard", "td"), ("secrets", "td")]:
        page.goto(project.address(path))
        expect(page.locator(sign).first).to_be_visible()
        assert page.evaluate(overflowing) == 0, path
    project.ok("POST", f"/approvals/{held['approvalId']}", {"decision": "deny"})
    turn_ends(project)
