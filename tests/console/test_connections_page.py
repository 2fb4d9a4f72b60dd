"""The Connections page, as an operator and as a member."""

from urllib.parse import urlencode

import pytest
from playwright.sync_api import expect

from tests.support.web_server import Reply, redirect

pytestmark = pytest.mark.browser


def test_an_operator_adds_one_and_a_member_connects_their_account(project, visit, site):
    def consent(request):
        answer = urlencode({"code": "granted", "state": request.query["state"]})
        return redirect(f"{request.query['redirect_uri']}?{answer}")

    site.route("/oauth/authorize", consent)
    site.route("/oauth/token", Reply(json={"access_token": "the-access-token"}))
    admin = visit("connections")
    admin.get_by_role("button", name="Add a connection").click()
    urls = {"authorizeUrl": site.url("/oauth/authorize"), "tokenUrl": site.url("/oauth/token")}
    for name, value in {"key": "GITHUB", "clientId": "id", "clientSecret": "s", **urls}.items():
        admin.locator(f"[name={name}]").fill(value)
    admin.get_by_role("button", name="Save").click()
    expect(admin.get_by_role("dialog")).to_contain_text(f"/{project.id}/GITHUB/callback")
    admin.get_by_role("button", name="Close").click()

    project.ok("PUT", "/people/dev", {"name": "<b>Dev</b>", "role": "member"})
    member = visit("connections", project.ok("POST", "/tokens", {"person": "dev"})["token"])
    member.get_by_role("button", name="Connect").click()
    with member.context.expect_page() as opened:
        member.get_by_role("link", name="Open the sign-in page").click()
    expect(opened.value.get_by_role("main")).to_contain_text("<b>Dev</b>'s own")
    member.locator("[name=code]").fill(opened.value.locator("#code").inner_text())
    member.get_by_role("dialog").get_by_role("button", name="Connect").click()
    expect(member.get_by_role("button", name="Disconnect")).to_be_visible()
    expect(member.get_by_role("button", name="Delete")).to_have_count(0)

    admin.get_by_role("button", name="Change").click()
    admin.get_by_role("button", name="Save").click()
    admin.get_by_role("button", name="People").click()
    expect(admin.get_by_role("dialog")).to_contain_text("<b>Dev</b>")
