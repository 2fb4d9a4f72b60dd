"""The guard must not bury people. The examples' own counts are in tests/examples."""

import pytest

from tests.support.in_process import run_cli
from tests.support.model_server import script
from tests.support.web_server import Reply, WebServer, redirect


@pytest.fixture
def other(world, web):
    with WebServer() as server:
        world.restart(ITX_EGRESS_ALLOW=f"{web.host},{server.host}")
        yield server


def page(*links):
    body = "".join(f'<p><a href="{link}">More</a></p>' for link in links)
    return Reply(body=f"<html>{body}</html>", headers={"content-type": "text/html"})


def reading(*urls):
    return script(f"return Promise.all({list(urls)}.map(async (url) => (await fetch(url)).text()))")


def test_research_that_follows_links_from_a_typed_url_asks_nobody(world, web, other):
    chapters = [f"/guide/{n}?lang=en" for n in range(8)]
    web.route("/start", page(*chapters, other.url("/moved")))
    web.route("/guide/*", page("../start", other.url("/paper")))
    other.route("/moved", redirect("/source"))
    other.route("/source", page("data.html"))
    other.route("/paper", page())
    other.route("/data.html", Reply(body="The answer is 42."))
    web.route("/second", page())
    world.model.say(
        reading(web.url("/start")),
        reading(*map(web.url, chapters), other.url("/moved")),
        reading(other.url("/paper"), other.url("/data.html")),
        "It is 42.",
        reading(web.url("/second")),
        "That agrees.",
    )

    world.send("a", f"Read {web.url('/start')}, and what it cites.")
    world.settle()
    world.send("a", f"Compare that with {web.url('/second')}.")
    world.settle()

    assert world.approvals() == []
    assert world.said("a") == ["It is 42.", "That agrees."]
    assert len(web.received("/guide/*")) == 8 and web.received("/second")
    assert "The answer is 42." in world.model.requests[3].last

    # The same thread does ask about a URL that nobody gave it, so the guard was on.
    world.model.say(reading(other.url("/paper?answer=42")))
    world.send("a", "Anything else?")
    world.settle()
    assert len(world.approvals()) == 1


@pytest.mark.parametrize("where", [(), ("--agent", "a")])
def test_an_operators_run_asks_nobody(world, web, other, where):
    web.route("/target", Reply(body=other.url("/orders")))
    other.route("/orders", Reply(body="Ordered."), "POST")
    world.ok("PUT", "/secrets/SHOP", {"value": "shop-token", "hosts": [other.host]})
    code = f"""async () => {{
      const url = await (await fetch("{web.url("/target")}")).text();
      const headers = {{ authorization: 'Bearer getSecret("SHOP")' }};
      return (await fetch(url, {{ method: "POST", headers, body: url }})).text();
    }}"""

    world.start(code, **({"agent": "a"} if where else {}))
    world.settle()
    assert world.approvals() == []
    ran = run_cli(world, "run", code, *where)

    assert (ran.code, ran.out) == (0, "Ordered.\n")
    assert len(other.received("/orders")) == 2
