import json
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

from itx.access.secrets import Requester
from itx.app.api_parts import API_PARTS
from itx.app.wiring import wire
from itx.features.mcp_client import session
from itx.features.mcp_client.accounts import ServerAccounts
from itx.features.mcp_client.remote import McpServers, Spec
from itx.features.mcp_client.requests import Request
from itx.features.mcp_client.sign_in import SignIn
from itx.features.mcp_client.tools import Tool
from tests.support.applying import with_runner
from tests.support.in_process import run_cli
from tests.support.interleaving import once_after
from tests.support.mcp_server import McpServer, text
from tests.support.oauth_server import OAuthServer
from tests.support.refusals import refused
from tests.support.web_server import Reply


@pytest.fixture
def server(web):
    server = McpServer(web)
    server.tool("write", text("written"))
    server.tool("whoami", lambda _: text(web.requests[-1].headers["authorization"]))
    return server


@pytest.fixture
def issuer(web, server):
    return OAuthServer(web, server)


def browse(link):
    options = {"follow_redirects": True, "trust_env": False}
    threading.Thread(target=httpx.get, args=[link], kwargs=options).start()


def connect(world, server, **options):
    grant = SignIn(server.url, show_link=browse, **options).run()
    return world.ok("PUT", "/mcp-servers/srv", {"url": server.url, "grant": grant.to_json()})


def test_tokens_work_for_every_agent_and_appear_nowhere(local_world, server, issuer):
    world = local_world
    assert connect(world, server) == {"name": "srv", "url": server.url, "oauth": True}
    issuer.access_tokens.clear()
    assert world.result("ctx.srv.whoami()", agent="a") == "[secret:credential]"
    assert len(issuer.issued) == 4
    stored = "".join(world.stored_texts())
    assert not [token for token in issuer.issued if token in stored]
    assert world.ok("GET", "/secrets")["secrets"] == []


def test_a_grant_serves_only_its_own_definition_and_url(local_world, server, issuer, web):
    world = local_world
    connect(world, server)
    world.result("1", agent="a")
    web.route("/other", Reply(401))
    web.requests.clear()
    for name, url, agent in [
        ("srv", server.url, "a"),
        ("twin", server.url, None),
        ("srv", web.url("/other"), None),
    ]:
        world.ok("PUT", f"/caps/{name}", {"mcp": {"url": url}, "agent": agent})
        assert world.error(f"ctx.{name}.write()", agent=agent)["details"]["status"] == 401
    assert web.requests and not [each for each in web.requests if "authorization" in each.headers]


def test_calls_in_many_processes_spend_a_rotating_refresh_token_once(world, server, issuer):
    connect(world, server)
    issuer.access_tokens.clear()
    together = threading.Barrier(5)

    def call(_):
        requester = Requester("default", capability="srv")
        kernel = wire(world.backend, API_PARTS)
        accounts = ServerAccounts(kernel.connections, kernel.grants)
        servers = McpServers(accounts, kernel.egress, kernel.clock, lambda: session)
        remote = servers.remote("srv", Spec(url=server.url), requester)
        together.wait()
        request = Request.of_tool(Tool(name="write"), {})
        return session.send(remote, request, threading.Event())["content"][0]["text"]

    with ThreadPoolExecutor(5) as pool:
        assert list(pool.map(call, range(5))) == ["written"] * 5
    assert (issuer.refreshes, issuer.refusals, len(server.calls)) == (1, 0, 5)

    issuer.access_tokens.clear()
    assert world.restart().result("ctx.srv.write()") == "written"
    assert (issuer.refreshes, issuer.refusals) == (2, 0)


def test_an_expired_token_is_refreshed_before_it_is_sent(local_world, server, issuer, web):
    grant = SignIn(server.url, show_link=browse).run()
    state = json.loads(grant.tokens)
    state["tokens"]["expires_at"] = time.time() - 1
    body = {"url": server.url, "grant": {"tokens": json.dumps(state)}}
    local_world.ok("PUT", "/mcp-servers/srv", body)
    web.requests.clear()
    assert local_world.result("ctx.srv.write()") == "written"
    assert web.requests[0].path == "/token"


def test_a_revoked_grant_says_to_connect_again_and_that_mends_it(local_world, server, issuer):
    connect(local_world, server)
    issuer.access_tokens.clear()
    issuer.refresh_tokens.clear()
    error = local_world.error("ctx.srv.write()")
    assert error["code"] == "OFFLINE" and f"`itx connect mcp srv {server.url}`" in error["message"]
    connect(local_world, server)
    assert local_world.result("ctx.srv.write()") == "written"


def test_an_outage_of_the_issuer_is_not_taken_for_a_revocation(local_world, server, issuer, web):
    connect(local_world, server)
    issuer.access_tokens.clear()
    web.route("/token", Reply(503))
    error = local_world.error("ctx.srv.write()")
    assert error["code"] == "OFFLINE" and "Try again later" in error["message"]


def test_a_client_that_a_person_registered_can_refresh(local_world, server, web):
    issuer = OAuthServer(web, server, registration=False)
    with refused("UPSTREAM", "--client-id", "http://127.0.0.1:"):
        connect(local_world, server)
    issuer.clients["mine"] = "its-secret"
    connect(local_world, server, client_id="mine", client_secret="its-secret", scopes=["read"])
    assert web.received("/authorize")[0].query["scope"] == "read"
    issuer.access_tokens.clear()
    assert local_world.result("ctx.srv.write()") == "written"
    assert "its-secret" not in "".join(local_world.stored_texts())


def test_signing_in_reports_a_refusal_a_wrong_url_and_an_open_server(server, issuer, web):
    issuer.consents = False
    with refused("DENIED", "declined"):
        SignIn(server.url, show_link=browse).run()
    with refused("OFFLINE", "Check the URL"):
        SignIn(web.url("/nothing"), show_link=browse).run()
    assert SignIn(McpServer(web, "/open").url, show_link=browse).run() is None


def test_an_applied_definition_is_kept_and_gains_the_grant(local_world, server, issuer, web):
    world = local_world
    applied = {"mcp": {"url": server.url, "headers": {"X-Team": "a"}}, "managed": True}
    world.ok("PUT", "/caps/srv", applied)
    connect(world, server)
    assert world.result("ctx.srv.write()") == "written"
    assert web.requests[-1].headers["x-team"] == "a"
    elsewhere = world.http("POST", "/mcp-servers/srv/check", {"url": web.url("/other")})
    assert elsewhere.error == (403, "FORBIDDEN")


def test_revoking_the_definition_deletes_its_grant(local_world, server, issuer):
    connect(local_world, server)
    local_world.ok("DELETE", "/caps/srv")
    assert local_world.http("DELETE", "/mcp-servers/srv/grant").error == (404, "NOT_FOUND")


def test_a_grant_is_never_stored_without_its_definition(world, server, issuer, monkeypatch):
    connect(world, server)
    once_after(monkeypatch, ServerAccounts, "of_grant", lambda: world.ok("DELETE", "/caps/srv"))
    connect(world, server)

    assert world.ok("GET", "/applied")["defined"] == ["srv"]
    assert world.result("ctx.srv.write()") == "written"


def test_a_revoke_deletes_a_grant_that_came_while_it_ran(world, server, issuer, monkeypatch):
    world.ok("PUT", "/mcp-servers/srv", {"url": server.url})
    once_after(monkeypatch, ServerAccounts, "removal", lambda: connect(world, server))
    world.ok("DELETE", "/caps/srv")

    assert issuer.issued and not list(world.kernel.connections.grants_under("default", "mcp:srv"))


def test_only_an_operator_connects_and_disconnects(local_world, server, issuer):
    world = local_world
    connect(world, server)
    token = world.ok("POST", "/tokens", {"agent": "a"})["token"]
    assert world.http("PUT", "/mcp-servers/x", {"url": server.url}, token).status == 403
    assert world.http("DELETE", "/mcp-servers/srv/grant", token=token).status == 403
    world.ok("DELETE", "/mcp-servers/srv/grant")
    assert world.error("ctx.srv.write()")["details"]["status"] == 401
    assert world.http("DELETE", "/mcp-servers/srv/grant").error == (404, "NOT_FOUND")


def test_connecting_again_asks_for_no_more_scopes_even_after_the_grant_has_ended(
    local_world, server, issuer, web, monkeypatch
):
    monkeypatch.setattr("itx.features.mcp_client.cli._show_link", browse)
    connect(local_world, server, scopes=["read"])
    issuer.access_tokens.clear()
    issuer.refresh_tokens.clear()
    assert local_world.error("ctx.srv.write()")["code"] == "OFFLINE"

    command = ["connect", "mcp", "srv", server.url, "--no-browser"]
    assert run_cli(local_world, *command, through=with_runner).code == 0
    assert [each.query.get("scope") for each in web.received("/authorize")] == ["read", "read"]


def test_connecting_again_uses_the_client_that_was_given_before(
    local_world, server, web, monkeypatch
):
    monkeypatch.setattr("itx.features.mcp_client.cli._show_link", browse)
    OAuthServer(web, server, registration=False).clients["mine"] = "its-secret"
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    connect(local_world, server, client_id="mine", client_secret="its-secret", port=port)
    command = ["connect", "mcp", "srv", server.url, "--no-browser"]

    assert "ITX_OAUTH_CLIENT_SECRET" in run_cli(local_world, *command).err
    monkeypatch.setenv("ITX_OAUTH_CLIENT_SECRET", "its-secret")
    assert run_cli(local_world, *command, through=with_runner).code == 0
    first, second = (each.query for each in web.received("/authorize"))
    assert (second["client_id"], second["redirect_uri"]) == ("mine", first["redirect_uri"])


def test_connecting_again_signs_in_to_a_server_that_lists_its_tools_to_anyone(
    local_world, server, issuer, monkeypatch
):
    monkeypatch.setattr("itx.features.mcp_client.cli._show_link", browse)
    guard = server.guard
    server.guard = lambda request: guard(request) if b"tools/call" in request.body else None
    connect(local_world, server, even_if_open=True)
    issuer.access_tokens.clear()
    issuer.refresh_tokens.clear()
    assert local_world.error("ctx.srv.write()")["code"] == "OFFLINE"

    command = ["connect", "mcp", "srv", server.url, "--no-browser"]
    assert run_cli(local_world, *command, through=with_runner).code == 0
    assert local_world.result("ctx.srv.write()") == "written"


@pytest.mark.parametrize("options", [[], ["--per-person"]])
def test_a_secret_left_in_the_environment_is_not_given_to_a_client_that_has_none(
    local_world, server, web, monkeypatch, options
):
    monkeypatch.setattr("itx.features.mcp_client.cli._show_link", browse)
    OAuthServer(web, server, registration=False).clients["mine"] = None
    command = ["connect", "mcp", "srv", server.url, "--no-browser", *options]
    assert run_cli(local_world, *command, "--client-id", "mine", through=with_runner).code == 0

    monkeypatch.setenv("ITX_OAUTH_CLIENT_SECRET", "another-services")
    assert run_cli(local_world, *command, through=with_runner).code == 0

    connections = wire(local_world.backend, API_PARTS).connections
    assert connections.secret_of("default", connections.require("default", "mcp:srv")) is None


def test_a_server_that_has_moved_keeps_its_instructions(local_world):
    path = "/mcp-servers/srv"
    local_world.ok("PUT", path, {"url": "https://old.test/mcp", "instructions": "Search first."})
    local_world.ok("PATCH", path, {"url": "https://new.test/mcp"})
    assert "Search first." in json.dumps(local_world.ok("GET", "/caps"))
