"""Someone known only from chat is merged into a person who exists already."""

import pytest

from itx.access.secrets import SecretInput, Secrets
from itx.platform.actors import Actor
from tests.support.model_server import script
from tests.support.oauth_service import link_of, visit
from tests.support.web_server import Reply

WITH_KEY = """fetch("%s", { headers: { authorization: 'getSecret("%s")' } })"""


@pytest.fixture
def stranger(world, web):
    """They have two secrets, and the person `author` has another value of one of them."""
    web.route("/keyed", Reply())
    world.person("author", "admin")
    stranger = world.kernel.people.meet("default", Actor("slack:U0AUTHOR"), "Author")
    for key in ("ONLY", "BOTH"):
        value = SecretInput(value=f"chat-{key}", hosts=[web.host])
        world.kernel.secrets.put("default", key, value, stranger.ref)
    world.ok("PUT", "/secrets/BOTH", {"value": "own-BOTH", "hosts": [web.host], "person": "author"})
    return stranger


def merge(world):
    world.ok("PATCH", "/people/author", {"slack": "U0AUTHOR"})


def run_as_author(world, code):
    token = world.ok("POST", "/tokens", {"person": "author"})["token"]
    execution_id = world.ok("POST", "/executions", {"code": code}, token=token)["executionId"]
    world.settle()
    return world.execution(execution_id)


def sent(web):
    return [each.headers["authorization"] for each in web.received("/keyed")]


def test_their_secrets_and_accounts_come_along(world, web, service, stranger):
    service.set_up(world)
    whose = {"person": stranger.id}
    link = world.ok("POST", "/connections/SVC/connect", whose)["url"]
    code = service.follow(world, link, "in-chat")
    world.ok("POST", "/connections/SVC/confirm", {"code": code, **whose})

    merge(world)

    reads = "".join(f"await {WITH_KEY % (web.url('/keyed'), key)};" for key in ("ONLY", "BOTH"))
    assert run_as_author(world, f"{reads} await {service.call('POST')}")["status"] == "completed"
    assert (sent(web), service.writes) == (["chat-ONLY", "own-BOTH"], ["in-chat"])
    assert world.kernel.secrets.list("default", stranger.ref) == []


def test_a_merger_that_is_cut_off_is_finished_later(world, web, stranger, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(Secrets, "hand_over", lambda *_: None)
        merge(world)

    world.advance(61)

    run_as_author(world, f"await {WITH_KEY % (web.url('/keyed'), 'ONLY')}")
    assert sent(web) == ["chat-ONLY"]


def test_a_script_that_was_parked_meanwhile_still_has_their_secret(world, web, stranger):
    code = f"await ctx.sleep(60_000); await {WITH_KEY % (web.url('/keyed'), 'ONLY')}"
    world.model.say(script(code), "Done.")
    world.send("a", "Go on.", person=stranger.id)
    world.settle()

    merge(world)
    world.advance(61)

    assert sent(web) == ["chat-ONLY"]


@pytest.mark.parametrize("others_spoke", [False, True])
def test_a_call_that_waited_for_their_approval_is_made(world, web, stranger, others_spoke):
    if others_spoke:
        world.send("a", "Hello.", policy="dont-trigger-request")
    write = WITH_KEY.replace("{ headers", "{ method: 'POST', headers") % (web.url("/keyed"), "ONLY")
    world.model.say(script(f"await {write}"), "Done.")
    world.send("a", "Go on.", person=stranger.id)
    world.settle()
    (held,) = world.approvals()

    merge(world)
    token = world.ok("POST", "/tokens", {"person": "author"})["token"]
    world.ok("POST", f"/approvals/{held['approvalId']}", {"decision": "approve"}, token=token)
    world.settle()

    assert sent(web) == ["chat-ONLY"]


def test_a_call_that_waited_for_their_account_gets_a_new_link(world, service, stranger):
    service.set_up(world, agents=["a"])
    world.model.say(script(f"return {service.call()}"), "Done.")
    world.send("a", "Go on.", person=stranger.id)
    world.settle()
    old_link = world.ok("POST", "/connections/SVC/connect", {"person": stranger.id})["url"]

    merge(world)
    world.settle()

    token = world.ok("POST", "/tokens", {"person": "author"})["token"]
    assert visit(world, old_link).status == 404
    code = service.follow(world, link_of(world, token), "their-account")
    world.ok("POST", "/connections/SVC/confirm", {"code": code}, token=token)
    world.settle()
    assert "their-account" in world.model.requests[-1].last
