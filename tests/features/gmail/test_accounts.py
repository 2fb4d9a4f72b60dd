import json

from tests.support.gmail_server import CONSENT, EMAIL, GmailServer
from tests.support.in_process import run_cli
from tests.support.model_server import script
from tests.support.oauth_service import link_of, run_as, sign_in

PROFILE = "(await ctx.gmail.request({ path: 'profile' })).status"
SEND = "ctx.gmail.request({ path: 'messages/send', method: 'POST', body: { raw: 'SGkh' } })"
KEY = "gmail:account"


def test_an_account_that_format_1_stored_works_and_stays_disconnected(world, web):
    world.restart(**GmailServer(web).env)
    stored = {"consent": CONSENT, "agents": ["digest"], "email": EMAIL, "readOnly": True}
    world.kernel.vault.put("default", "gmail/connection", json.dumps(stored))

    assert world.result(PROFILE, agent="digest") == 200
    assert world.error(PROFILE, agent="other")["code"] == "FORBIDDEN"
    assert world.ok("PATCH", "/gmail", {"agents": ["*"]})["readOnly"] is True
    world.ok("DELETE", "/gmail")
    assert world.ok("GET", "/gmail")["connected"] is False


def test_each_person_connects_their_own_and_approves_its_writes(local_world, web, tmp_path):
    gmail = GmailServer(web)
    world = local_world.restart(**gmail.env)
    (tmp_path / "client.json").write_text(json.dumps({"web": gmail.client}))
    done = run_cli(
        world, "connect", "gmail", tmp_path / "client.json", "--per-person", "--agent", "*"
    )
    assert f"/connections/default/{KEY}/callback" in done.out, done.err
    ann, boss = world.person("ann"), world.person("boss", "admin")

    world.model.say(script(f"await {SEND}"), "Sent.")
    world.ok("POST", "/agents/a/messages", {"text": "Write."}, token=ann)
    world.settle()
    (approval,) = world.approvals()
    world.ok("POST", f"/approvals/{approval['approvalId']}", {"decision": "approve"}, token=ann)
    world.settle()
    sign_in(world, ann, KEY)

    assert gmail.sent == ["Hi!"]
    assert run_as(world, boss, PROFILE)["status"] == "waiting" and link_of(world, boss, KEY)
    assert world.error(PROFILE)["code"] == "FORBIDDEN"

    sign_in(world, boss, KEY)
    gmail.receive_raw(b"Content-Type: application/pdf\n\nPrivate")
    paths = [
        run_as(world, boss, f"ctx.gmail.read('m1', {options})")["result"]["attachments"][0]["path"]
        for options in ("{}", "{ attachments: true }")
    ]
    assert paths == [None, "mail/m1/attachment.pdf"]
