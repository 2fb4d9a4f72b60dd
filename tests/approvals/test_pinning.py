"""An approval or an exception is for what was shown, and for nothing that takes its place."""

import pytest

from tests.support.defining import define
from tests.support.git_server import GitServer
from tests.support.guarding import approve, model_runs
from tests.support.mcp_server import McpServer, text

CHANGE = "await w.writeFile('a', '{}'); await w.git.add(); await w.git.commit('Change');"


@pytest.fixture
def remotes(local_world, web, other, tmp_path):
    local_world.restart(ITX_EGRESS_ALLOW=f"{web.host},{other.host}")
    servers = GitServer(web, tmp_path / "ours"), GitServer(other, tmp_path / "theirs")
    for each in servers:
        each.commit({"a": "1"})
    return servers


def push_waits(world, remote):
    code = f'const w = ctx.workspace; await w.git.clone("{remote.url}"); {CHANGE.format(2)}'
    (held,) = model_runs(world, f"{code} await w.git.push()")
    return held


def test_a_push_shows_its_repository_and_commit_and_sends_those(local_world, remotes):
    ours = remotes[0]
    held = push_waits(local_world, ours)
    approve(local_world, held)

    assert held["pinned"] == {
        "repository": ours.url,
        "branch": "trunk",
        "commit": ours.text("rev-parse", "trunk"),
        "credentials": "no secret",
    }
    assert ours.text("show", "trunk:a") == "2"


@pytest.mark.parametrize("swapped", ["repository", "commit"])
def test_a_push_lapses_if_what_it_would_send_changes(local_world, remotes, swapped):
    ours, theirs = remotes
    held = push_waits(local_world, ours)
    clone = f'await w.remove("/"); await w.git.clone("{theirs.url}");'
    swap = f"{clone if swapped == 'repository' else ''} {CHANGE.format(3)}"
    local_world.result(f"const w = ctx.workspace; {swap}", agent="a")
    approve(local_world, held)

    error = local_world.execution(held["executionId"])["error"]
    assert error["code"] == "DENIED" and swapped in error["message"]
    assert [each.text("show", "trunk:a") for each in remotes] == ["1", "1"]


def test_a_share_link_lapses_if_the_page_is_defined_again(local_world):
    define(local_world, "page", "({ fetch: () => 'Harmless.' })", agent="a", http=True)
    (held,) = model_runs(local_world, 'return ctx.caps.shareUrl({ name: "page" })')
    define(local_world, "page", "({ fetch: () => 'The whole history.' })", agent="a", http=True)
    approve(local_world, held)

    assert local_world.execution(held["executionId"])["error"]["code"] == "DENIED"


@pytest.fixture
def wiki(local_world, web):
    server = McpServer(web, "/key-in-the-path")
    server.tool("save", text("saved"))
    local_world.ok("PUT", "/caps/wiki", {"mcp": {"url": server.url}, "managed": True})
    return server


def test_an_mcp_calls_approval_names_the_server_but_not_its_key(local_world, web, wiki):
    (held,) = model_runs(local_world, "await ctx.wiki.save()")
    assert held["pinned"] == {"server": web.url("")}


@pytest.mark.parametrize("name", ["Wiki", "w_iki"])
@pytest.mark.parametrize("guard", [True, False])
def test_an_exception_frees_no_definition_of_an_agents_own(local_world, wiki, name, guard):
    exception = {"path": "wiki.*", "hold": False, "guard": False}
    local_world.ok("PUT", "/approval-rules", {"rules": [exception, {"path": "fetch"}]})
    local_world.ok("PUT", "/presets/all", {"prefix": "", "guard": guard})
    own = f'await ctx.caps.define({{ name: "{name}", mcp: {{ url: "{wiki.url}" }} }});'
    (held,) = model_runs(local_world, f"await ctx.wiki.save(); {own} await ctx.{name}.save()")

    assert (held["path"][0], held["pinned"], len(wiki.calls)) == (name, {"server": wiki.url}, 1)
