"""Chromium signs in at `oidc-provider`, for the console and for the TypeScript MCP client."""

import json
import re
import subprocess
from contextlib import contextmanager
from urllib.parse import parse_qsl, urlencode, urlsplit

import httpx
import pytest
from playwright.sync_api import expect

from tests.support.served import Served

pytestmark = [pytest.mark.interop, pytest.mark.timeout(600)]


@contextmanager
def running(node, *arguments):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([node.program, *arguments], cwd=node.folder, env={}, **pipes) as process:
        try:
            yield process
        finally:
            process.kill()


@pytest.fixture(scope="module")
def served(node, tmp_path_factory):
    with running(node, "provider.mjs") as provider:
        env = {
            "ITX_OIDC_ISSUER": provider.stdout.readline().strip(),
            "ITX_OIDC_CLIENT_ID": "itx",
            "ITX_OIDC_CLIENT_SECRET": "the secret",
        }
        with Served(tmp_path_factory.mktemp("served"), **env) as served:
            print(f"{served.url}/console/callback", file=provider.stdin, flush=True)
            assert "ready\n" in provider.stdout
            for name in ("oncall", "reviewer"):
                person = {"name": name.title(), "email": f"{name}@example.com", "role": "member"}
                served.api.put(f"/people/{name}", json=person).raise_for_status()
            yield served


def log_in(page, login):
    page.get_by_role("button", name="Continue with").click()
    page.locator("[name=login]").fill(login)
    page.locator("[name=password]").fill("any")
    page.keyboard.press("Enter")
    page.get_by_role("button", name="Continue", exact=True).click()


def divert(page, change):
    """Have the console hand in what `change` makes of the provider's answer."""

    def hand_in(route):
        if route.request.method != "POST":
            return route.continue_()
        body = route.request.post_data_json
        changed = change(dict(parse_qsl(body["query"])))
        return route.continue_(post_data={**body, "query": urlencode(changed)})

    page.unroute("**/console/callback")
    page.route("**/console/callback", hand_in)


def is_signed_in(served, token):
    headers = {"authorization": f"Bearer {token}"}
    return httpx.get(f"{served.url}/console/session", headers=headers, trust_env=False).is_success


def test_a_person_signs_in_arrives_where_they_meant_to_and_signs_out(served, open_page):
    page = open_page()
    page.goto(f"{served.url}/#/default/sessions")
    log_in(page, "oncall")
    expect(page.get_by_role("row", name="The console, here")).to_contain_text("Oncall")
    assert page.url == f"{served.url}/#/default/sessions"

    other = page.context.new_page()
    other.goto(served.url)
    other.get_by_role("button", name="Continue with").click()
    expect(other.get_by_role("navigation")).to_be_visible()
    tokens = [tab.evaluate("sessionStorage['itx.token']") for tab in (page, other)]
    assert all(is_signed_in(served, token) for token in tokens)

    with page.expect_response("**/sign-out"), other.expect_response("**/sign-out"):
        page.get_by_role("button", name="Sign out").click()
    assert not any(is_signed_in(served, token) for token in tokens)


def test_a_stranger_is_told_what_to_ask_for(served, open_page):
    page = open_page()
    page.goto(served.url)
    log_in(page, "stranger")
    expect(page.get_by_role("alert")).to_contain_text("stranger@example.com has a role")


def test_a_wrong_a_reused_and_someone_elses_code_sign_nobody_in(served, open_page):
    mine, theirs, answers = open_page(), open_page(), {}

    def withhold(answer):
        answers["theirs"] = answer
        return answer | {"code": "wrong"}

    divert(theirs, withhold)
    theirs.goto(served.url)
    log_in(theirs, "reviewer")
    expect(theirs.get_by_role("alert")).to_contain_text("invalid_grant")

    mine.goto(f"{served.url}/console/callback?{urlencode(answers['theirs'])}")
    expect(mine.get_by_role("alert")).to_contain_text("not begun in this tab")
    divert(mine, lambda answer: answer | {"code": answers["theirs"]["code"]})
    log_in(mine, "oncall")
    expect(mine.get_by_role("alert")).to_contain_text("invalid_grant")

    divert(mine, lambda answer: answers.setdefault("used", answer))
    mine.get_by_role("button", name="Continue with").click()
    mine.get_by_role("button", name="Sign out").click()
    divert(mine, lambda answer: answer | {"code": answers["used"]["code"]})
    mine.get_by_role("button", name="Continue with").click()
    expect(mine.get_by_role("alert")).to_contain_text("invalid_grant")


@pytest.mark.parametrize(("generation", "way"), [("1", "token"), ("2", "provider")])
def test_the_typescript_client_signs_in_as_a_person(node, served, open_page, generation, way):
    with running(node, "oauth_client.mjs", generation, f"{served.url}/mcp") as client:
        page, address = open_page(), client.stdout.readline().strip()
        page.goto(address)
        if way == "provider":
            log_in(page, "reviewer")
        else:
            token = served.api.post("/tokens", json={"person": "reviewer"}).json()["token"]
            page.get_by_label("Token").fill(token)
            page.keyboard.press("Enter")

        expect(page.get_by_role("heading")).to_contain_text("An <b>editor</b>")
        back = urlsplit(dict(parse_qsl(urlsplit(address).query))["redirect_uri"])
        expect(page.get_by_text(back.netloc)).to_be_visible()
        page.get_by_role("button", name="Allow").click()
        expect(page).to_have_url(re.compile("/back"))
        seen = json.loads(client.stdout.readline())

    assert seen == {"person": "reviewer", "afterRefresh": 42, "rotated": True}
