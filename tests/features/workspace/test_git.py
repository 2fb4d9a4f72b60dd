import shutil

import pytest

from tests.support.git_server import GitServer
from tests.support.sample_files import attached
from tests.support.web_server import Reply, redirect

pytestmark = pytest.mark.skipif(not shutil.which("git"), reason="needs git")

TOKEN = 'getSecret("GIT")'
CLONE = "await git.clone(vars);"
SAVE = "await git.add(); await git.commit('Change');"


@pytest.fixture
def remote(web, tmp_path):
    return GitServer(web, tmp_path / "git")


def run(world, body, agent="a", **variables):
    code = f"async (ctx, vars) => {{ const w = ctx.workspace, git = w.git; {body} }}"
    return world.run(code, agent=agent, vars=variables)


def result(world, body, **options):
    execution = run(world, body, **options)
    assert execution["ok"], execution
    return execution["result"]


def protect(world, remote, web):
    remote.token = "s3cret-git-token"
    world.ok("PUT", "/secrets/GIT", {"value": remote.token, "hosts": [web.host]})


def test_a_clone_has_a_smaller_limit_than_the_workspace(local_world, remote):
    remote.commit({"big.txt": "x" * 50_000})
    world = local_world.restart(ITX_MAX_CLONE_BYTES="20000")
    error = world.error("(ctx, url) => ctx.workspace.git.clone({ url })", vars=remote.url)
    assert "ITX_MAX_CLONE_BYTES" in error["message"]


def test_clone_edit_commit_and_push(world, remote, web):
    remote.commit({"README.md": "Old"})
    tool = "100755", remote.object("blob", b"#!/bin/sh")
    base = remote.commit({"README.md": "Hello", "old": {"a": "A"}, "run": tool, "same": "S"})
    protect(world, remote, web)

    cloned = result(world, "return git.clone(vars)", url=remote.url, token=TOKEN)
    before = result(
        world.restart(),
        "await w.writeFile('README.md', await w.readFile('README.md') + ', world');"
        "await w.writeFile('run', 'exit'); await w.writeFile('src/é.txt', 'New');"
        "await w.remove('old'); await git.add('README.md'); return git.status()",
    )
    pushed, after = result(world.restart(), SAVE + "return [await git.push(), await git.status()]")

    assert cloned == {"dir": "/", "branch": "trunk", "commit": base}
    assert before["staged"] == [{"path": "README.md", "change": "modified"}]
    assert [each["change"] for each in before["unstaged"]] == ["deleted", "modified", "added"]
    assert (after["clean"], after["unpushed"]) == (True, 0)
    assert remote.text("log", "-1", "--format=%H %P %an") == f"{pushed['commit']} {base} a"
    assert remote.text("show", "trunk:README.md", "trunk:src/é.txt") == "Hello, worldNew"
    assert remote.text("ls-tree", "--name-only", "trunk").split() == [
        "README.md",
        "run",
        "same",
        "src",
    ]
    assert remote.text("ls-tree", "trunk", "run").startswith("100755")
    remote.git("fsck", "--strict")
    assert remote.token not in "".join(world.stored_texts())


def test_an_empty_repository_takes_commits_in_which_files_and_folders_swap(local_world, remote):
    result(
        local_world,
        f"{CLONE} await w.writeFile('r/x', '1'); await w.writeFile('r/y/z', '2'); {SAVE}"
        "await git.push(); await w.remove('r/x'); await w.remove('r/y');"
        "await w.writeFile('r/x/deep', '3'); await w.writeFile('r/y', '4');"
        "await git.add(['x/deep', 'y']); await git.commit('Swap');"
        "await git.push(); await git.push()",
        url=remote.url,
        dir="r",
        branch="trunk",
    )

    assert remote.text("ls-tree", "-r", "--name-only", "trunk").split() == ["x/deep", "y"]
    remote.git("fsck", "--strict")


def test_git_may_be_called_as_its_command_line_and_isomorphic_git_are(local_world, remote):
    remote.commit({"a": "A"})
    body = """
        await git.clone(vars.url, 'one');
        await git.clone(vars.url, { dir: 'two', ref: 'trunk', depth: 1, singleBranch: true });
        await w.remove('one');
        for (const name of 'bcd') await w.writeFile(`two/${name}`, name);
        await git.add('two/b');
        await git.add({ dir: '/two', filepath: 'c' });
        await git.commit('Change', { author: 'Build Bot <bot@example.com>' });
        await git.push({ dir: 'two', remote: 'origin', ref: 'first' });
        await git.push('origin', 'second');
        return git.status('two').unstaged;
    """

    assert result(local_world, body, url=remote.url) == [{"path": "d", "change": "added"}]
    assert remote.text("ls-tree", "--name-only", "first").split() == ["a", "b", "c"]
    assert remote.text("log", "-1", "--format=%an %ae", "second") == "Build Bot bot@example.com"


def test_a_push_never_overwrites_anothers_commit(local_world, remote):
    remote.commit({"a": "1"})
    result(local_world, f"{CLONE} await w.writeFile('a', 'mine'); {SAVE}", url=remote.url)
    theirs = remote.commit({"a": "theirs"})

    assert run(local_world, "await git.push()")["error"]["code"] == "CONFLICT"
    result(local_world, "await git.push({ branch: 'fix/a' })")

    assert (remote.text("rev-parse", "trunk"), remote.text("show", "fix/a:a")) == (theirs, "mine")


def test_a_hooks_refusal_is_an_error(local_world, remote):
    remote.commit({"a": "1"})
    hook = remote.bare / "hooks" / "pre-receive"
    hook.parent.mkdir(exist_ok=True)
    hook.write_text("#!/bin/sh\nexit 1\n")
    hook.chmod(0o755)

    body = f"{CLONE} await w.writeFile('a', '2'); {SAVE} await git.push()"

    assert "declined" in run(local_world, body, url=remote.url)["error"]["message"]


def test_a_rule_on_fetch_holds_a_push(local_world, remote):
    base = remote.commit({"a": "1"})
    local_world.ok("PUT", "/approval-rules", {"rules": [{"path": "fetch", "methods": ["POST"]}]})

    run(
        local_world, f"{CLONE} await w.writeFile('a', '2'); {SAVE} await git.push()", url=remote.url
    )

    assert [each["path"] for each in local_world.approvals()] == [["workspace", "git", "push"]]
    assert remote.text("rev-parse", "trunk") == base


def test_odd_names_and_submodules_are_hidden_and_a_link_is_only_text(local_world, remote):
    link = "120000", remote.object("blob", b"../elsewhere")
    odd = {"..": {"up": "x"}, ".git": {"config": "x"}, "a/b": "x", "sub": ("160000", "1" * 40)}
    remote.commit({**odd, "link": link, "plain": "ok"})

    listed, target, status = result(
        local_world,
        CLONE + "return [await w.list(), await w.readFile('r/link'), await git.status()]",
        url=remote.url,
        dir="r",
    )

    assert [each["path"] for each in listed] == ["r/link", "r/plain"]
    assert (target, status["clean"]) == ("../elsewhere", True)


def test_a_repository_that_unfolds_past_the_limits_is_refused(local_world, remote):
    world = local_world.restart(ITX_MAX_WORKSPACE_BYTES="100000", ITX_MAX_WORKSPACE_FILES="50")
    folders = {"leaf": "x"}
    for _ in range(4):
        folders = dict.fromkeys("abcdefghij", ("40000", remote.tree(folders)))

    for files, limit in ((folders, "FILES"), ({"big": "0" * 1_000_000}, "BYTES")):
        remote.commit(files)
        assert limit in run(world, CLONE, url=remote.url)["error"]["message"]
    assert result(world, "return w.list()") == []


def test_each_way_that_a_clone_fails_says_what_to_do(local_world, remote, web):
    remote.commit({"a": "1"})
    web.route("/page/*", Reply(body="<html>"))
    web.route("/moved/*", redirect(web.url("/git/repo.git/info/refs", name="localhost")))
    web.route("/short/*", redirect("/git/repo.git/info/refs?service=git-upload-pack"))

    def failure(**args):
        return run(local_world, CLONE, **args)["error"]["message"]

    assert "trunk" in failure(url=remote.url, branch="nope")
    assert "Check the URL" in failure(url=web.url("/git/nope.git"))
    assert "smart HTTP" in failure(url=web.url("/page"))
    assert "has moved" in failure(url=web.url("/moved"))
    assert "https://" in failure(url="file:///repo")
    result(local_world, CLONE, url=web.url("/short"))
    assert "not empty" in failure(url=remote.url)
    remote.token = "needed"
    assert "getSecret" in failure(url=remote.url, dir="other")


def test_the_projects_repository_is_cloned_once_on_first_use(local_world, remote, web):
    remote.commit({"runbook.md": "One"})
    protect(local_world, remote, web)
    setting = {"url": remote.url, "token": TOKEN, "agents": ["a"]}
    assert local_world.http("PUT", "/repository", {**setting, "token": "plain"}).status == 400
    local_world.ok("PUT", "/repository", setting)
    read = "w.readFile('runbook.md')"

    assert result(local_world, f"return Promise.all([{read}, {read}])") == ["One", "One"]
    assert len(web.received("/git/repo.git/info/refs")) == 1
    assert result(local_world, "return w.list()", agent="b") == []

    remote.commit({"runbook.md": "Two"})
    assert result(local_world, f"await w.remove('/'); return {read}") == "Two"


def test_attached_files_lie_outside_git_and_do_not_stop_the_clone(local_world, remote):
    remote.commit({"runbook.md": "One"})
    local_world.ok("PUT", "/repository", {"url": remote.url})
    local_world.send("a", "", files=[attached("a.txt", b"1")], policy="dont-trigger-request")
    listed, status = result(
        local_world, "await git.add(); return [await w.list(), await git.status()]"
    )
    assert [each["path"] for each in listed] == ["inbox/a.txt", "runbook.md"] and status["clean"]
