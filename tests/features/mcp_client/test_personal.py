import json

import pytest

from itx.features.mcp_client.sign_in import SignIn
from itx.platform.table import Key, Put
from tests.features.mcp_client import test_oauth
from tests.support.in_process import run_cli
from tests.support.mcp_server import McpServer, text
from tests.support.model_server import script
from tests.support.oauth_server import OAuthServer
from tests.support.oauth_service import browse, link_of, run_as, sign_in, visit
from tests.support.refusals import refused

KEY, WRITE = "mcp:srv", "ctx.srv.write()"
PUBLIC_URL = "https://itx.example.com"
MODERN = {
    "client_id_metadata_document_supported": True,
    "authorization_response_iss_parameter_supported": True,
}


@pytest.fixture
def server(web):
    server = McpServer(web)
    server.tool("write", text("written"))
    return server


def offer(world, server, *options):
    done = run_cli(world, "connect", "mcp", "srv", server.url, "--per-person", *options)
    assert done.code == 0, done.err


def test_each_person_signs_in_with_one_registered_client(local_world, server, web):
    world, issuer = local_world, OAuthServer(web, server)
    offer(world, server)
    tokens = []
    for name in ("ann", "bob"):
        token = world.person(name, "admin")
        waiting = run_as(world, token, WRITE)
        sign_in(world, token, KEY)
        assert world.execution(waiting["executionId"])["result"] == "written"
        tokens.append(web.requests[-1].headers["authorization"])
        offer(world, server)
    assert (len({*tokens}), len(issuer.clients), len(server.calls)) == (2, 1, 2)
    assert len(world.ok("GET", f"/connections/{KEY}/accounts")["accounts"]) == 2
    assert "acts for no person" in world.error(WRITE)["message"]

    issuer.access_tokens.clear()
    issuer.refresh_tokens.clear()
    revoked = run_as(world, token, WRITE)
    sign_in(world, token, KEY)
    assert (world.execution(revoked["executionId"])["ok"], len(server.calls)) == (True, 3)

    world.ok("DELETE", "/caps/srv")
    assert [*world.kernel.connections.grants_under("default", KEY)] == []


@pytest.mark.parametrize("again", [["--scope", "read"], ["--client-id", "mine"]])
def test_offering_again_keeps_the_given_client_and_its_secret(
    local_world, server, web, monkeypatch, again
):
    world = local_world
    OAuthServer(web, server, registration=False).clients["mine"] = "its-secret"
    with monkeypatch.context() as patch:
        patch.setenv("ITX_OAUTH_CLIENT_SECRET", "its-secret")
        offer(world, server, "--client-id", "mine")
    offer(world, server, *again)

    token = world.person("ann", "admin")
    waiting = run_as(world, token, WRITE)
    sign_in(world, token, KEY)
    assert world.execution(waiting["executionId"])["result"] == "written"


def test_where_several_asked_whoever_lends_is_who_connects(local_world, server, web):
    world = local_world
    OAuthServer(web, server)
    offer(world, server)
    ann, bob = world.person("ann"), world.person("bob")
    world.model.say(script(f"return {WRITE}"), "Done.")
    for token in (ann, bob):
        world.ok("POST", "/agents/a/messages", {"text": "Write."}, token=token)
    world.settle()
    assert [link_of(world, each, KEY) for each in (ann, bob)] == [None, None]

    (approval,) = world.approvals()
    world.ok("POST", f"/approvals/{approval['approvalId']}", {"decision": "approve"}, token=bob)
    world.settle()
    assert link_of(world, ann, KEY) is None
    sign_in(world, bob, KEY)
    assert (world.said("a"), len(server.calls)) == (["Done."], 1)


def test_our_document_is_the_client_and_the_issuer_is_checked(local_world, server, web):
    world, issuer = (
        local_world.restart(ITX_PUBLIC_URL=PUBLIC_URL),
        OAuthServer(web, server, **MODERN),
    )
    offer(world, server)
    (connection,) = world.ok("GET", "/connections")["connections"]
    client_id = connection["oauth"]["clientId"]
    document = visit(world, client_id).json
    assert (document["client_id"], document["redirect_uris"]) == (
        client_id,
        [connection["redirectUri"]],
    )
    assert web.received("/register") == []

    issuer.clients[client_id], ann = None, world.person("ann", "admin")
    waiting = run_as(world, ann, WRITE)
    for issuer.says_issuer in (None, "https://another.example.com"):
        assert browse(world, link_of(world, ann, KEY)).status == 403
    assert web.received("/token") == []
    issuer.says_issuer = issuer.issuer
    sign_in(world, ann, KEY)
    assert world.execution(waiting["executionId"])["result"] == "written"

    offer(world, server, "--register")
    assert len(web.received("/register")) == 1


def test_the_command_has_a_document_of_its_own_and_checks_the_issuer(local_world, server, web):
    world, issuer = (
        local_world.restart(ITX_PUBLIC_URL=PUBLIC_URL),
        OAuthServer(web, server, **MODERN),
    )
    url = world.ok("POST", "/mcp-servers/srv/check", {"url": server.url})["clientDocumentUrl"]
    issuer.clients[url], issuer.says_issuer = None, "https://another.example.com"
    with refused("UPSTREAM", "iss"):
        test_oauth.connect(world, server, document_url=url)

    issuer.says_issuer = issuer.issuer
    test_oauth.connect(world, server, document_url=url)
    issuer.access_tokens.clear()
    assert world.result(WRITE) == "written"
    asked = web.received("/authorize")[-1].query["redirect_uri"]
    assert asked.endswith(
        visit(world, url).json["redirect_uris"][0].removeprefix("http://127.0.0.1")
    )


def test_a_grant_that_format_1_stored_is_renewed_with_its_client(world, server, web):
    issuer = OAuthServer(web, server, registration=False)
    issuer.clients["mine"] = "its-secret"
    options = {"client_id": "mine", "client_secret": "its-secret", "show_link": test_oauth.browse}
    grant = json.dumps(SignIn(server.url, **options).run().to_json())
    sealed = world.kernel.vault.seal("default", f"the grant of srv at {server.url}", grant)
    row = json.dumps({"url": server.url, "sealed": sealed})
    world.ok("PUT", "/caps/srv", {"mcp": {"url": server.url}})
    world.backend.table.write([Put(Key("mcp-grants#default", "srv"), row)])

    for _ in range(2):
        issuer.access_tokens.clear()
        assert world.restart().result(WRITE) == "written"
    world.ok("DELETE", "/mcp-servers/srv/grant")
    assert world.error(WRITE)["details"]["status"] == 401


def test_describing_and_rules_need_nobodys_account(local_world, server, web):
    OAuthServer(web, server)
    offer(local_world, server)
    local_world.ok("PUT", "/approval-rules", {"rules": [{"path": "srv.write"}]})

    described = json.dumps(local_world.run('ctx.describe("srv")'))
    assert "ctx.srv.listTools() gives its tools" in described
    assert local_world.run('[await ctx.describe(), await ctx.search("write")]')["ok"]
