from urllib.parse import urlsplit

import pytest

from itx.agents.agents import Opening
from itx.contexts.contexts import Definition
from itx.platform.actors import RUNTIME
from itx.platform.gateway import Request
from tests.support.connected import FlowingClock
from tests.support.defining import attempts, define
from tests.support.own_address import serve_at
from tests.support.web_server import WebServer, redirect
from tests.support.world import ADMIN_TOKEN, Answer, eventually

HELLO = "(ctx) => ({ fetch: (request) => 'hello' })"


@pytest.fixture
def clock():
    return FlowingClock()


def visit(world, url, token=None, method="GET", body=b"", **headers):
    parts = urlsplit(url)
    headers |= {"authorization": f"Bearer {token}"} if token else {}
    response = world.gateway.answer(Request(method, parts.path, parts.query, headers, body))
    return Answer(response.status, response.body, dict(response.headers))


def share(world, name="site", **fields):
    return world.ok("POST", f"/caps/{name}/share", fields)["url"]


def test_a_private_capability_answers_its_project_and_an_unspoilt_link(world):
    url = define(world, "site", HELLO, http=True)["url"]
    define(world, "hidden", HELLO)
    link = world.result("ctx.caps.shareUrl({ name: 'site', ttlSeconds: 600 })")["url"]
    world.ok("POST", "//v1/projects", {"id": "other"})
    foreign = world.ok("POST", "//v1/projects/other/tokens", {})["token"]
    agents = world.ok("POST", "/tokens", {"agent": "a"})["token"]

    with world.working(1):
        assert visit(world, url, ADMIN_TOKEN).body == b"hello"
        assert visit(world, link).body == b"hello"

    assert [visit(world, url, token).status for token in (None, foreign, agents)] == [401] * 3
    assert visit(world, link[:-1] + ("B" if link.endswith("A") else "A")).status == 401
    assert visit(world, url.replace("site", "hidden"), ADMIN_TOKEN).status == 404
    assert visit(world, url.replace("default/site", "ctx_0/site")).status == 404
    world.clock.advance(600)
    assert visit(world, link).status == 401


def test_a_link_opens_one_capability_until_that_is_revoked(local_world):
    world = local_world
    for name in ("site", "admin"):
        define(world, name, HELLO, http={"expose": True})
    link, _ = share(world), share(world, "admin")

    assert visit(world, link.replace("/site/", "/admin/")).status == 401
    assert attempts(world, "ctx.caps.shareUrl({ name: 'site' })", agent="a") == ["NOT_FOUND"]
    world.ok("DELETE", "/caps/site")
    assert visit(world, link).status == 404
    define(world, "site", HELLO, http=True)
    assert visit(world, link).status == 401


def test_a_page_gets_the_request_without_credentials_and_cannot_leave_its_sandbox(local_world):
    source = """(ctx) => ({
        async fetch(request) {
            const { method, url, path, query } = request;
            const seen = { method, url, path, query, headers: [...request.headers.keys()] };
            return Response.json({ ...seen, body: await request.json() }, { status: 201, headers: {
                "set-cookie": "session=mine",
                "content-security-policy": "default-src *",
                "clear-site-data": '"*"',
                "x-own": "kept",
            } });
        },
    })"""
    world = local_world
    url = define(world, "site", source, agent="a", http="private")["url"]
    link = share(world, agent="a").replace("/?", "/a/b?q=%C3%A9&")
    headers = {"cookie": "session=theirs", "content-type": "application/json"}

    with world.working(1):
        answer = visit(world, link, ADMIN_TOKEN, "POST", b'{"n": 1}', **headers)

    assert answer.status == 201
    assert answer.json == {
        "method": "POST",
        "url": f"{url}a/b?q=%C3%A9",
        "path": "/a/b",
        "query": {"q": "é"},
        "headers": ["content-type"],
        "body": {"n": 1},
    }
    assert answer.headers == {
        "content-type": "application/json",
        "x-own": "kept",
        "content-security-policy": "sandbox allow-scripts allow-forms allow-popups allow-downloads",
        "x-content-type-options": "nosniff",
        "referrer-policy": "no-referrer",
        "cache-control": "no-store",
    }


def test_whatever_fetch_returns_becomes_a_response(local_world):
    source = """(ctx) => ({
        fetch: (request) => ({
            "/data": () => ({ status: "ok" }),
            "/described": () =>
                ({ status: 404, headers: { "Content-Type": "text/html" }, body: "<p>" }),
            "/bytes": async () => new Response(await request.arrayBuffer()),
            "/nothing": () => {},
            "/broken": () => { throw new Error("a private detail") },
        })[request.path](),
    })"""
    world = local_world
    url = define(world, "site", source, http={"public": True})["url"]

    with world.working(1):
        data, described, binary, nothing, broken = (
            visit(world, url + path, method="POST", body=b"\xff\x00")
            for path in ("data", "described", "bytes", "nothing", "broken")
        )

    assert (data.status, data.json) == (200, {"status": "ok"})
    assert (described.status, described.body) == (404, b"<p>")
    assert described.headers["content-type"] == "text/html"
    assert (binary.body, nothing.status, broken.status) == (b"\xff\x00", 204, 500)
    assert b"private" not in broken.body
    failed = world.execution(broken.json["error"]["details"]["executionId"])
    assert (failed["actor"], failed["error"]["message"]) == ("http:public", "a private detail")


def test_strangers_are_limited_in_rate_and_size(local_world):
    world = local_world.restart(ITX_MAX_EXPOSED_REQUESTS_A_MINUTE="2")
    url = define(world, "site", HELLO, http="public")["url"]
    world.clock.advance(60 - world.clock.now() % 60)

    with world.working(1):
        assert visit(world, url, method="POST", body=b"x" * 2_000_000).status == 413
        assert [visit(world, url).status for _ in range(2)] == [200, 429]
        world.clock.advance(60)
        assert visit(world, url).status == 200


ASKING = """(ctx) => ({
    fetch: () => ctx.ai.run(null, { prompt: "Hi" }).then(() => "asked", (error) => error.code),
})"""


@pytest.mark.parametrize("way", ["directly", "with a header of its own", "by a redirect"])
def test_a_script_that_calls_a_page_gets_no_new_allowance(local_world, web, way):
    with WebServer() as other:
        allowed = f"{web.host},{other.host}"
        world = serve_at(local_world, web, ITX_MAX_REQUESTS_PER_INPUT="1", ITX_EGRESS_ALLOW=allowed)
        world.model.respond = lambda _: "Yes."
        page = define(world, "site", ASKING, http="public")["url"]
        other.route("/", redirect(page))
        url = other.url() if way == "by a redirect" else page
        headers = {"X-Itx-Cause": "new"} if way == "with a header of its own" else {}
        call = f"await (await fetch('{url}', {{ headers: {headers} }})).text()"

        with world.working(2):
            execution_id = world.start(f"return [{call}, {call}]")
            eventually(lambda: world.execution(execution_id)["status"] == "completed")
            assert [visit(world, page).body for _ in range(2)] == [b"asked"] * 2

    assert world.execution(execution_id)["result"] == ["asked", "LIMIT_EXCEEDED"]
    assert all("x-itx-cause" not in request.headers for request in other.requests)


def test_the_pages_of_guarded_code_share_an_allowance_each_hour(local_world):
    world = local_world.restart(ITX_MAX_REQUESTS_PER_INPUT="2")
    world.clock.advance(3_600 - world.clock.now() % 3_600)
    links = []
    for agent in ("a", "b"):
        context = world.kernel.agents.ready("default", agent, Opening.of("api")).scope
        definition = Definition(name="site", kind="source", guarded=True)
        world.kernel.registry.define(
            context, definition, {"source": ASKING, "http": "private"}, RUNTIME
        )
        links.append(share(world, agent=agent))
    world.model.respond = lambda _: "Yes."

    with world.working(1):
        answers = [visit(world, link).body for link in (*links, links[0])]
        assert answers == [b"asked", b"asked", b"LIMIT_EXCEEDED"]
        assert visit(world, links[0].partition("?")[0], ADMIN_TOKEN).body == b"asked"
        world.clock.advance(3_600)
        assert visit(world, share(world, agent="a")).body == b"asked"


def test_a_private_page_acts_for_its_visitor_and_by_a_link_for_nobody(local_world):
    world, token = local_world, local_world.person("ada", "admin")
    source = "(ctx) => ({ fetch: async () => (await ctx.person())?.id ?? 'nobody' })"
    url = define(world, "site", source, http=True)["url"]

    with world.working(1):
        pages = [visit(world, url, token).body, visit(world, share(world), token).body]
    assert pages == [b"ada", b"nobody"]
