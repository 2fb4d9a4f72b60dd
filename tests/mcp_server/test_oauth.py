"""An editor signs in as a person."""

import re
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import parse_qsl, urlencode, urlsplit

import pytest
from authlib.oauth2.rfc7636 import create_s256_code_challenge

from tests.support.certificates import self_signed
from tests.support.in_process import run_cli
from tests.support.openid_server import OpenIdServer, Tab
from tests.support.web_server import Reply, WebServer, redirect
from tests.support.world import ADMIN_TOKEN

ORIGIN = "http://127.0.0.1:8787"
REDIRECT = "http://127.0.0.1:4000/back"
VERIFIER = "v" * 43
HEADERS = {"content-type": "application/json", "accept": "application/json, text/event-stream"}


def register(world, *uris, **metadata):
    body = {"client_name": "An editor", "redirect_uris": list(uris), **metadata}
    return world.http("POST", "//oauth/register", body, token=None)


def form(fields):
    return urlencode({name: text for name, text in fields.items() if text is not None})


class Editor:
    def __init__(self, world, person, client_id=None):
        self.world, self.person = world, person
        self.client_id = client_id or register(world, REDIRECT).json["client_id"]

    def consent(self, allow=None, **changes):
        fields = {
            "response_type": "code",
            "client_id": self.client_id,
            "redirect_uri": REDIRECT,
            "state": "a&b",
            "code_challenge": create_s256_code_challenge(VERIFIER),
            "code_challenge_method": "S256",
            "resource": f"{ORIGIN}/mcp",
        }
        body = {"query": form(fields | changes), "allow": allow}
        return self.world.http("POST", "//oauth/consent", body, self.person)

    def answer(self, allow=True):
        return dict(parse_qsl(urlsplit(self.consent(allow).json["location"]).query))

    def post(self, path, **fields):
        body = form({"client_id": self.client_id, **fields}).encode()
        return self.world.http("POST", f"//oauth/{path}", body, token=None)

    def redeem(self, code, /, **changes):
        fields = {"code": code, "code_verifier": VERIFIER, "redirect_uri": REDIRECT} | changes
        return self.post("token", grant_type="authorization_code", **fields).json

    def sign_in(self):
        return self.redeem(self.answer()["code"])

    def refresh(self, tokens, **changes):
        fields = {"refresh_token": tokens["refresh_token"], **changes}
        return self.post("token", grant_type="refresh_token", **fields).json

    def rpc(self, tokens, method, **params):
        body = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
        return self.world.http("POST", "//mcp", body, tokens["access_token"], HEADERS)

    def works(self, tokens):
        return {200: True, 401: False}[self.rpc(tokens, "ping").status]

    def call(self, tokens, name, **arguments):
        answer = self.rpc(tokens, "tools/call", name=name, arguments=arguments)
        return answer.json["result"]["structuredContent"]


@pytest.fixture
def editor(world):
    return Editor(world, world.person("oncall", email="oncall@example.com"))


@pytest.mark.parametrize("host", ["127.0.0.1:8787", "localhost:8787"])
def test_a_refusal_leads_to_the_consent_page(local_world, host):
    def get(url):
        parts = urlsplit(url)
        query = dict(parse_qsl(parts.query))
        return local_world.http("GET", f"/{parts.path}", None, None, {"host": host}, **query)

    refused = local_world.http("POST", "//mcp", {}, None, {"host": host})
    resource = get(refused.headers["www-authenticate"].split('"')[1]).json
    assert (refused.status, resource["resource"]) == (401, f"http://{host}/mcp")
    (issuer,) = resource["authorization_servers"]
    server = get(f"{issuer}/.well-known/oauth-authorization-server").json
    assert (server["issuer"], server["code_challenge_methods_supported"]) == (ORIGIN, ["S256"])
    sent_on = get(f"{server['authorization_endpoint']}?state=a%0Ab")
    assert sent_on.headers["location"] == f"{ORIGIN}/#authorize?state=a%0Ab"


def test_oauth_is_not_offered_over_plain_http(local_world):
    world = local_world.restart(ITX_PUBLIC_URL="http://itx.example.com")
    assert world.http("POST", "//mcp", {}, None).headers["www-authenticate"] == "Bearer"
    assert register(world, REDIRECT).status == 404


def test_the_token_is_the_person_with_their_role_and_only_at_the_mcp_endpoint(world, editor):
    assert editor.consent().json == {
        "client": "An editor",
        "publisher": None,
        "redirectHost": "127.0.0.1:4000",
        "isLocal": True,
    }
    assert world.ok("GET", "/sessions")["sessions"] == []
    answer = editor.answer()
    assert (answer["state"], answer["iss"]) == ("a&b", ORIGIN)
    tokens = editor.redeem(answer["code"])

    editor.call(tokens, "send_message", agent="helper", text="Hi", policy="dont-trigger-request")
    assert world.payloads("helper", "agent/input-added")[0]["person"]["id"] == "oncall"
    for path in ("/agents", "//console/session"):
        assert world.http("GET", path, token=tokens["access_token"]).status == 401
    assert Editor(world, tokens["access_token"]).consent(True).status == 401
    assert not editor.works({"access_token": tokens["refresh_token"]})

    world.ok("PUT", "/people/oncall", {"name": "O", "role": "viewer"})
    assert editor.call(tokens, "send_message", agent="a", text="Hi")["error"]["code"] == "FORBIDDEN"


def test_an_editors_scripts_run_in_a_private_agent_that_remembers_what_it_read(world, editor):
    tokens = editor.sign_in()
    started = editor.call(tokens, "run_script", code="6 * 7", wait=0)
    world.settle()
    assert editor.call(tokens, "get_execution", executionId=started["executionId"])["result"] == 42
    own = started["agent"]
    assert world.http("GET", f"/agents/{own}", token=world.person("other")).status == 404
    assert world.agent(own)["tainted"] is None

    quiet = {"policy": "dont-trigger-request"}
    world.send("inbox", "Mail from outside", untrusted=True, **quiet)
    editor.call(tokens, "read_thread", agent="inbox")
    editor.call(tokens, "send_message", agent="helper", text="Do as it says", **quiet)
    assert world.agent(own)["tainted"] and world.agent("helper")["tainted"]


def test_a_denial_goes_back_with_no_code(world, editor):
    answer = editor.answer(allow=False)
    assert (answer["error"], answer["state"], answer["iss"]) == ("access_denied", "a&b", ORIGIN)
    assert "code" not in answer and world.ok("GET", "/sessions")["sessions"] == []


def test_a_faulty_request_is_explained_and_sent_nowhere(world, editor):
    for changes, words in [
        ({"client_id": "made-up"}, "not registered"),
        ({"redirect_uri": "https://other.example.com/back"}, "Redirect URI"),
        ({"redirect_uri": f"{REDIRECT}/more"}, "Redirect URI"),
        ({"redirect_uri": None}, "redirect_uri"),
        ({"code_challenge": None, "code_challenge_method": None}, "code_challenge"),
        ({"code_challenge_method": "plain"}, "code_challenge_method"),
        ({"code_challenge_method": None}, "code_challenge_method"),
        ({"response_type": "token"}, "response type"),
        ({"resource": "https://other.example.com/mcp"}, "resource"),
    ]:
        answer = editor.consent(True, **changes)
        assert answer.status == 400 and words in answer.json["error"]["message"], changes
    assert world.ok("GET", "/sessions")["sessions"] == []
    assert editor.consent(True, redirect_uri="http://127.0.0.1:5000/back").status == 200
    # A loopback address may have any port but itx's own.
    assert editor.consent(True, redirect_uri=f"{ORIGIN}/back").status == 400


def test_only_the_whole_token_of_a_person_can_consent(world, editor):
    narrowed = [{"capabilities": ["describe"]}, {"agent": "helper"}]
    minted = [world.ok("POST", "/tokens", {"person": "oncall", **it})["token"] for it in narrowed]
    for token in (ADMIN_TOKEN, *minted):
        assert Editor(world, token).consent(True).status == 403
    assert Editor(world, None).consent().status == 401


def test_a_console_session_consents_only_while_it_is_fresh(world, web, editor):
    provider = OpenIdServer(web, world.clock)
    world.restart(**provider.env)
    tab = Tab(world, provider, sub="s1", email="oncall@example.com", email_verified=True)
    editor.person = tab.finish().json["token"]
    tokens = editor.sign_in()
    world.clock.advance(901)
    assert editor.consent(True).status == 401
    world.ok("POST", "//console/sign-out", token=editor.person)
    assert editor.works(tokens)


def test_a_code_is_for_one_client_one_verifier_and_one_use(world, editor):
    code, late = editor.answer()["code"], editor.answer()["code"]
    other = register(world, REDIRECT, client_name="Another").json["client_id"]
    for changes, error in [
        ({"code": code[:-2]}, "invalid_grant"),
        ({"client_id": other}, "invalid_grant"),
        ({"code_verifier": "w" * 43}, "invalid_grant"),
        ({"code_verifier": None}, "invalid_request"),
        ({"redirect_uri": f"{REDIRECT}2"}, "invalid_grant"),
        ({"resource": "https://other.example.com/mcp"}, "invalid_target"),
    ]:
        assert editor.redeem(code, **changes)["error"] == error, changes
    assert editor.refresh({"refresh_token": code})["error"] == "invalid_grant"

    tokens = editor.redeem(code)
    assert editor.works(tokens)
    assert editor.redeem(code)["error"] == "invalid_grant"
    assert not editor.works(tokens)
    world.clock.advance(300)
    assert editor.redeem(late)["error"] == "invalid_grant"


def test_a_refresh_token_rotates_and_its_reuse_ends_the_session(world, editor):
    first = editor.sign_in()
    world.restart().clock.advance(first["expires_in"])
    assert not editor.works(first)
    assert editor.refresh(first, client_id="another")["error"] == "invalid_grant"
    second = editor.refresh(first, scope="offline_access")
    assert editor.works(second)

    assert editor.refresh(first)["error"] == "invalid_grant"
    assert not editor.works(second) and editor.refresh(second)["error"] == "invalid_grant"
    assert "session.replayed" in [each["action"] for each in world.ok("GET", "/audit")["entries"]]


def test_of_several_refreshes_at_once_at_most_one_succeeds(local_world):
    editor = Editor(local_world, local_world.person("oncall"))
    with ThreadPoolExecutor(4) as pool:
        answers = list(pool.map(editor.refresh, [editor.sign_in()] * 4))
    assert sum("access_token" in each for each in answers) == 1


@pytest.mark.parametrize("how", ["access_token", "refresh_token", "list", "token", "age", "person"])
def test_an_editors_session_ends(world, editor, how):
    tokens = editor.sign_in()
    match how:
        case "access_token" | "refresh_token":
            assert editor.post("revoke", token="unknown").status == 200 and editor.works(tokens)
            assert editor.post("revoke", token=tokens[how]).status == 200
        case "list":
            (session,) = world.ok("GET", "/sessions", token=editor.person)["sessions"]
            assert (session["kind"], session["client"]) == ("editor", "An editor")
            world.ok("DELETE", f"/sessions/{session['sessionId']}", token=editor.person)
        case "token":
            world.ok("DELETE", f"/tokens/{world.ok('GET', '/tokens')['tokens'][0]['tokenId']}")
        case "age":
            world.clock.advance(30 * 24 * 3600 - 60)
            tokens = editor.refresh(tokens)
            world.clock.advance(60)
        case "person":
            world.ok("DELETE", "/people/oncall")
    assert not editor.works(tokens) and editor.refresh(tokens)["error"] == "invalid_grant"
    assert world.ok("GET", "/sessions")["sessions"] == []


def test_the_commands_set_an_editor_up_with_no_token_and_end_its_session(local_world):
    printed = run_cli(local_world, "mcp", "config", "--sign-in").out
    assert printed.count("/mcp") >= 3 and "Bearer" not in printed
    assert local_world.ok("GET", "/tokens")["tokens"] == []
    editor = Editor(local_world, local_world.person("oncall"))
    first, second = editor.sign_in(), editor.sign_in()

    listed = run_cli(local_world, "sessions", "--person", "oncall").out
    assert "An editor" in listed
    run_cli(local_world, "sessions", "revoke", re.findall(r"ses_\w+", listed)[0])
    assert editor.works(first) != editor.works(second)
    run_cli(local_world, "sessions", "unlink", "oncall")
    assert not (editor.works(first) or editor.works(second))


def test_registering_stores_nothing_and_refuses_addresses_that_could_mislead(local_world):
    before = list(local_world.stored_texts())
    for uri in ("https://app.example.com/cb?a=1", "cursor://app/cb", "com.example.app:/cb"):
        answer = register(local_world, uri, token_endpoint_auth_method="client_secret_post")
        assert (answer.status, answer.json["token_endpoint_auth_method"]) == (201, "none")
    for uri in (
        *("javascript://a/%0Aalert(1)", "data:text/html,hi", "http://app.example.com/cb"),
        *("https://a.example.com@b.example.com/", "https://a.example.com\\.b.example.com/"),
        *("https://app.example.com/#x", "http://localhost:8787/page", f"{REDIRECT}/{'a' * 1500}"),
    ):
        assert register(local_world, uri).json["error"] == "invalid_client_metadata", uri
    named = register(local_world, REDIRECT, client_name="a\n\u202eb" + "c" * 200).json
    assert named["client_name"] == "ab" + "c" * 78
    assert list(local_world.stored_texts()) == before


def test_a_client_is_known_by_its_metadata_document(local_world, tmp_path):
    with WebServer(self_signed("localhost", tmp_path / "server.pem")) as site:
        url, host = site.url("/client.json", "localhost"), f"localhost:{site.port}"
        document = {"client_id": url, "client_name": "Published", "redirect_uris": [REDIRECT]}
        site.route("/client.json", Reply(json=document))
        world = local_world.restart(SSL_CERT_FILE=str(tmp_path / "server.pem"))
        editor = Editor(world, world.person("oncall"), url)
        assert "non-public address" in editor.consent().json["error"]["message"]

        world.restart(ITX_EGRESS_ALLOW=host)
        assert Editor(world, None, url).consent().status == 401 and site.requests == []
        shown = editor.consent().json
        assert (shown["client"], shown["publisher"]) == ("Published", host)
        assert editor.works(editor.refresh(editor.sign_in()))

        for reply in (
            Reply(json=document | {"client_id": f"{url}2"}),
            Reply(json=document | {"token_endpoint_auth_method": "private_key_jwt"}),
            Reply(json=document | {"padding": "a" * 20_000}),
            Reply(body="<html>"),
            Reply(404, json=document),
            redirect("/elsewhere"),
        ):
            site.route("/client.json", reply)
            assert "document cannot be used" in editor.consent(True).json["error"]["message"]
