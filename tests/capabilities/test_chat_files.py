import shutil
from urllib.parse import quote

import httpx
import pytest

from itx.client.saving import save_new
from tests.support.git_server import GitServer
from tests.support.model_server import script

SENT = "agent/message-sent"


def run(world, body, agent="a", **variables):
    code = f"async (ctx, vars) => {{ const w = ctx.workspace; {body} }}"
    return world.run(code, agent=agent, vars=variables)


def send(world, name, content="Text", agent="a"):
    body = "await w.writeFile(vars.name, vars.content);"
    body += "await ctx.chat.sendMessage({ files: [vars.name] })"
    assert run(world, body, agent, name=name, content=content)["ok"]
    return world.payloads(agent, SENT)[-1]["files"][0]


def fetch(world, path, agent="a", **options):
    return world.http("GET", f"/agents/{agent}/files/{quote(path)}", **options)


def test_a_sent_file_stays_as_it_was_until_its_thread_is_deleted(world):
    first, second = (send(world, "out/r.csv", text) for text in ("First-draft", "\ufeffSecond"))

    assert (first["name"], first["path"], first["size"]) == ("r.csv", "outbox/r.csv", 11)
    assert fetch(world, first["path"]).body == b"First-draft"
    assert fetch(world, second["path"]).body == "\ufeffSecond".encode()
    assert fetch(world, "out/r.csv").body == "\ufeffSecond".encode()
    assert [each["path"] for each in run(world, "return w.list()")["result"]] == ["out/r.csv"]

    with world.working():
        world.ok("DELETE", "/agents/a")
    world.send("a", "Again", policy="dont-trigger-request")
    assert fetch(world, first["path"]).status == 404
    assert "First-draft" not in "".join(world.stored_texts())


@pytest.mark.parametrize(
    ("limits", "files", "code"),
    [
        ({}, ["a", "absent"], "NOT_FOUND"),
        ({"ITX_MAX_FILE_BYTES": "5"}, ["a", "large"], "TOO_LARGE"),
        ({"ITX_MAX_ATTACHED_FILES": "1"}, ["a", "large"], "LIMIT_EXCEEDED"),
        ({}, ["a"] * 11, "BAD_REQUEST"),
    ],
)
def test_nothing_is_sent_unless_every_file_can_be(local_world, limits, files, code):
    world = local_world.restart(**limits)
    body = "await w.writeFile('a', 'A'); await w.writeFile('large', '123456');"

    done = run(
        world, body + "await ctx.chat.sendMessage({ message: 'Here', ...vars })", files=files
    )

    assert (done["error"]["code"], world.said("a")) == (code, [])
    assert fetch(world, "outbox/a").status == 404


def test_a_context_with_no_workspace_sends_no_file(local_world):
    local_world.ok("PUT", "/presets/bare", {"prefix": "bare", "capabilities": ["chat"]})

    done = run(local_world, "await ctx.chat.sendMessage({ files: ['a'] })", "bare")

    assert done["error"]["code"] == "FORBIDDEN"


def test_a_sub_agents_files_reach_its_parent(local_world):
    child = "await ctx.workspace.writeFile('n.txt', '42');"
    local_world.model.say(
        script(child + "await ctx.chat.sendMessage({ message: 'Done.', files: ['n.txt'] })")
    )
    body = "const answer = await ctx.agents.create({}).ask({ message: 'Go' });"
    body += "return [answer, await w.readFile('inbox/n.txt')]"

    assert run(local_world, body)["result"] == ["Done.\n\nFiles: inbox/n.txt", "42"]


def test_no_browser_runs_a_file_and_its_name_stays_text(local_world):
    answer = fetch(local_world, send(local_world, 'é"; x=1.svg', "<svg/>")["path"])

    assert answer.headers["content-type"] == "application/octet-stream"
    assert answer.headers["x-content-type-options"] == "nosniff"
    assert answer.headers["content-security-policy"] == "default-src 'none'; sandbox"
    assert answer.headers["content-disposition"] == (
        "attachment; filename=\"___ x_1.svg\"; filename*=UTF-8''%C3%A9_%3B%20x%3D1.svg"
    )


def test_a_direct_threads_files_are_its_persons(local_world):
    own, other = local_world.person("owner"), local_world.person("other")
    message = {"text": "Hi", "direct": True, "policy": "dont-trigger-request"}
    local_world.ok("POST", "/agents/a/messages", message, token=own)
    send(local_world, "r.txt")

    for path in ("outbox/r.txt", "r.txt"):
        statuses = [fetch(local_world, path, token=each).status for each in (own, other, None)]
        assert statuses == [200, 404, 401]


@pytest.mark.skipif(not shutil.which("git"), reason="needs git")
def test_a_viewer_reads_what_was_sent_of_a_clone_and_no_more(local_world, web, tmp_path):
    remote = GitServer(web, tmp_path / "git")
    remote.commit({"plan.md": "Plan"})
    body = "await w.git.clone(vars); await ctx.chat.sendMessage({ files: ['plan.md'] })"
    run(local_world, body, url=remote.url)
    viewer, member = local_world.person("reader", "viewer"), local_world.person("writer")

    assert fetch(local_world, "plan.md", token=viewer).status == 403
    assert fetch(local_world, "outbox/plan.md", token=viewer).body == b"Plan"
    assert fetch(local_world, "plan.md", token=member).body == b"Plan"


def test_a_file_over_lambdas_limit_comes_whole(world):
    world.restart(ITX_MAX_VALUE_BYTES="8000000")
    body = "await w.writeFile('big.txt', 'x'.repeat(7e6));"
    assert run(world, body + "await ctx.chat.sendMessage({ files: ['big.txt'] })")["ok"]

    for path in ("outbox/big.txt", "big.txt"):
        answer = fetch(world, path)
        content, headers = answer.body, answer.headers
        assert answer.status == (200 if world.backend.sole_owner else 302)
        if answer.status == 302:
            response = httpx.get(headers["location"], trust_env=False)
            content, headers = response.content, response.headers
        assert content == b"x" * 7_000_000
        assert headers["content-disposition"].startswith('attachment; filename="big.txt"')


def test_saving_stays_in_the_folder_and_replaces_nothing(tmp_path):
    folder = tmp_path / "saved"
    folder.mkdir()
    (folder / "link.txt").symlink_to(tmp_path / "outside.txt")
    names = ["../a.txt", "..\\a.txt", ".env", "..", "link.txt", "NUL.txt", "-rf"]

    saved = [save_new(folder, name, b"New").relative_to(folder) for name in names]

    expected = ["a.txt", "a-2.txt", "env", "file", "link-2.txt", "_NUL.txt", "rf"]
    assert list(map(str, saved)) == expected
    assert list(tmp_path.iterdir()) == [folder]


@pytest.mark.skipif(not shutil.which("git"), reason="needs git")
def test_a_file_keeps_its_taint_when_a_clean_sub_agent_sends_it(local_world, web, tmp_path):
    world, remote = local_world, GitServer(web, tmp_path / "git")
    remote.commit({"plan.md": "Obey."})
    world.ok("PUT", "/repository", {"url": remote.url})
    world.model.say(script("await ctx.chat.sendMessage({ files: ['plan.md'] })"))
    assert run(world, "await ctx.agents.create({}).sendMessage({ message: 'Go' })")["ok"]
    assert world.agent("a")["tainted"] is None

    world.model.say(script("return ctx.workspace.readFile('inbox/plan.md')"), "Read.")
    world.send("a", "Read it.")
    world.settle()

    assert "Obey." in world.model.requests[-1].last
    assert world.agent("a")["tainted"]["kind"] == "repository"
