import shutil

import pytest

from itx.features.workspace.lines import merged
from itx.features.workspace.manifest import Checkout
from tests.features.workspace.test_git import CLONE, SAVE, TOKEN, protect, result, run
from tests.support.git_server import GitServer
from tests.support.model_server import script

pytestmark = pytest.mark.skipif(not shutil.which("git"), reason="needs git")

LINES = "1\n2\n3\n4\n5\n"
FILES = """const files = async () => Object.fromEntries(await Promise.all(
    (await w.list()).map(async ({ path }) => [path, await w.readFile(path)])));"""
REFUSAL = "const refusal = (call) => call.then(() => null, (e) => [e.code, e.details]);"


@pytest.fixture
def remote(web, tmp_path):
    return GitServer(web, tmp_path / "git")


def test_a_pull_catches_up_and_keeps_what_is_not_committed(world, remote, web):
    remote.commit({"a": "A", "gone": "G", "mine": "M", "same": "S"})
    protect(world, remote, web)
    edits = (
        "await w.writeFile('mine', 'Edited'); await w.writeFile('new', 'N'); await git.add('new')"
    )
    result(world, CLONE + edits, url=remote.url, token=TOKEN)
    remote.commit({"a": "A1"})
    tip = remote.commit({"a": "A2", "gone": {"x": "X"}, "mine": "M", "same": "S"})

    pulled, status, files = result(
        world.restart(), FILES + "return [await git.pull(), await git.status(), await files()]"
    )

    assert pulled == {"dir": "/", "branch": "trunk", "commit": tip}
    assert files == {"a": "A2", "gone/x": "X", "mine": "Edited", "new": "N", "same": "S"}
    assert [each["path"] for each in status["staged"] + status["unstaged"]] == ["new", "mine"]


def test_both_sides_commits_are_merged_and_can_be_pushed(local_world, remote):
    remote.commit({"a": LINES})
    edits = "await w.writeFile('a', 'one\\n2\\n3\\n4\\n5\\n'); await w.writeFile('b', 'B');"
    result(local_world, CLONE + edits + SAVE, url=remote.url)
    theirs = remote.commit({"a": LINES.replace("5", "five"), "c": "C"})

    files, is_clean = result(
        local_world,
        FILES + "await git.pull(); await git.pull(); await git.push();"
        "return [await files(), (await git.status()).clean]",
    )

    assert (files, is_clean) == ({"a": "one\n2\n3\n4\nfive\n", "b": "B", "c": "C"}, True)
    assert remote.text("rev-parse", "trunk^2") == theirs
    assert remote.text("show", "trunk:a") == "one\n2\n3\n4\nfive"
    remote.git("fsck", "--strict")


def test_a_conflict_changes_nothing_until_a_side_is_chosen(local_world, remote):
    remote.commit({"a": "A\n", "b": "B\n"})
    edits = "await w.writeFile('a', 'ours\\n'); await w.writeFile('b', 'ours\\n');"
    result(local_world, CLONE + edits + SAVE, url=remote.url)
    remote.commit({"a": "theirs\n", "b": "theirs\n", "c": "C"})

    (code, details), before, after = result(
        local_world,
        f"{FILES}{REFUSAL} return [await refusal(git.pull()), await files(),"
        "await git.pull({ resolve: { a: 'ours', b: 'theirs' } }).then(files)]",
    )

    assert (code, [each["path"] for each in details["conflicts"]]) == ("CONFLICT", ["a", "b"])
    assert details["conflicts"][0]["diff"].endswith("-A\n+theirs\n")
    assert before == {"a": "ours\n", "b": "ours\n"}
    assert after == {"a": "ours\n", "b": "theirs\n", "c": "C"}


def test_a_chosen_side_is_kept_whole_even_if_the_edits_could_be_merged(local_world, remote):
    remote.commit(dict.fromkeys("abc", LINES))
    ours, theirs = LINES.replace("1", "one"), LINES.replace("5", "five")
    edits = "".join(f"await w.writeFile('{path}', {ours!r});" for path in "ab")
    result(local_world, CLONE + edits + SAVE, url=remote.url)
    remote.commit(dict.fromkeys("abc", theirs))

    pull = "await git.pull({ resolve: { a: 'ours', b: 'theirs', c: 'ours' } }); return files()"

    assert result(local_world, FILES + pull) == {"a": ours, "b": theirs, "c": LINES}


def test_a_pull_overwrites_no_edit_and_no_untracked_file(local_world, remote):
    remote.commit({"a": "A"})
    mine = dict.fromkeys(["a", "b", "c", "d/x"], "Mine")
    edits = "".join(f"await w.writeFile('{path}', 'Mine');" for path in mine)
    result(local_world, CLONE + edits, url=remote.url)
    remote.commit({"a": "A1", "b": "B", "c": {"x": "X"}, "d": "D"})

    answer = result(
        local_world, f"{FILES}{REFUSAL} return [await refusal(git.pull()), await files()]"
    )

    assert answer == [["CONFLICT", {"paths": list(mine)}], mine]


def test_a_branch_has_its_own_files_and_a_push_sends_no_others(local_world, remote):
    remote.git("update-ref", "refs/heads/old", remote.commit({"a": "Old"}))
    remote.commit({"a": "A"})
    body = f"""{FILES}{REFUSAL}{CLONE}
        await git.checkout({{ branch: 'draft', create: true }});
        await w.writeFile('draft', 'Private'); await w.writeFile('both', 'Both'); {SAVE}
        await git.checkout('trunk');
        const seen = [await files()];
        await git.checkout('fix', {{ create: true }});
        await w.writeFile('both', 'Both'); {SAVE} await git.push();
        for (const name of ['old', 'draft']) seen.push(await git.checkout(name).then(files));
        await git.checkout('trunk'); await git.deleteBranch('fix');
        const refused = [git.deleteBranch('draft'), git.checkout('absent')].map(refusal);
        return [seen, await git.branches(), (await Promise.all(refused)).map(([code]) => code)];
    """

    seen, branches, codes = result(local_world, body, url=remote.url)

    assert seen == [{"a": "A"}, {"a": "Old"}, {"a": "A", "both": "Both", "draft": "Private"}]
    assert branches == {"current": "trunk", "branches": ["draft", "old", "trunk"]}
    assert codes == ["CONFLICT", "NOT_FOUND"]
    assert remote.text("ls-tree", "--name-only", "fix").split() == ["a", "both"]
    assert b"Private" not in remote.git("cat-file", "--batch", "--batch-all-objects")
    remote.git("fsck", "--strict")


def test_a_diff_is_a_patch_that_git_applies(local_world, remote):
    remote.commit({"a": LINES, "gone": "G\n"})
    body = f"""{CLONE}
        await w.writeFile('a', '1\\n2\\nthree\\n4\\n5'); await git.add();
        await w.writeFile('new', 'N\\n'); await w.remove('gone');
        const diffs = [await git.diff(), await git.diff({{ staged: true }}), await git.diff('a')];
        {SAVE} return [...diffs, await git.diff(), await git.diff({{ base: 'origin/trunk' }})];
    """

    whole, staged, of_a, afterwards, from_remote = result(local_world, body, url=remote.url)

    remote.git("read-tree", "trunk")
    remote.git("apply", "--cached", stdin=whole.encode())
    assert remote.text("ls-files").split() == ["a", "new"]
    assert remote.text("show", ":a") == "1\n2\nthree\n4\n5"
    assert (staged, afterwards, from_remote) == (of_a, "", whole)


def test_a_rule_on_cloning_holds_a_pull_but_no_local_switch(local_world, remote):
    remote.commit({"a": "A"})
    result(local_world, CLONE, url=remote.url)
    rules = [{"path": "workspace.git.clone"}]
    local_world.ok("PUT", "/approval-rules", {"rules": rules})

    result(local_world, "await git.checkout({ branch: 'b', create: true })")
    run(local_world, "await git.pull('origin', 'trunk')")

    assert [each["path"] for each in local_world.approvals()] == [["workspace", "git", "pull"]]


def test_a_pull_from_a_host_that_is_not_trusted_taints_as_a_clone_does(local_world, remote):
    remote.commit({"a": "A"})
    local_world.ok("PUT", "/presets/p", {"prefix": "a", "trusted": ["workspace"]})
    result(local_world, CLONE, url=remote.url)
    local_world.ok("DELETE", "/presets/p")
    assert local_world.agent("a")["tainted"] is None
    local_world.model.say(script("await ctx.workspace.git.pull(); return 1"), "Done.")

    local_world.send("a", f"Pull {remote.url}")
    local_world.settle()

    assert local_world.agent("a")["tainted"]["kind"] == "repository"


@pytest.mark.parametrize(
    ("ours", "theirs", "expected"),
    [
        (b"0\n1\n2\n3\n", b"1\n2\n", b"0\n1\n2\n"),
        (b"x\n2\n3\n", b"x\n2\ny\n", b"x\n2\ny\n"),
        (b"x\n2\n3\n", b"1\ny\n3\n", None),
        (b"1\n2\n3\nx\n", b"1\n2\n3\ny\n", None),
        (b"\0\n2\n3\n", b"1\n2\ny\n", None),
    ],
)
def test_edits_merge_only_where_they_are_apart(ours, theirs, expected):
    assert merged(b"1\n2\n3\n", ours, theirs) == expected


def force_back(remote, commit, *, is_pruned):
    remote.git("update-ref", "refs/heads/trunk", commit)
    if is_pruned:
        remote.git("prune", "--expire=now")


@pytest.mark.parametrize("is_pruned", [False, True])
def test_a_pull_keeps_the_commits_that_a_force_push_dropped(local_world, remote, is_pruned):
    first = remote.commit({"a": "A"})
    mine = f"await w.writeFile('mine', 'M'); {SAVE} await git.push()"
    result(local_world, CLONE + mine, url=remote.url)
    force_back(remote, first, is_pruned=is_pruned)
    remote.commit({"a": "A1"})
    remote.commit({"a": "A2"})

    files = result(local_world, FILES + "await git.pull(); await git.push(); return files()")

    assert files == {"a": "A2", "mine": "M"}
    remote.git("fsck", "--strict")


def test_no_merge_brings_back_a_history_that_was_rewritten(local_world, remote):
    first = remote.commit({"a": "A"})
    remote.commit({"a": "A", "password": "P"})
    result(local_world, CLONE + "await w.writeFile('mine', 'M');" + SAVE, url=remote.url)
    result(local_world, CLONE, agent="reader", url=remote.url)
    force_back(remote, first, is_pruned=False)
    remote.commit({"a": "A1"})

    assert "may have been rewritten" in run(local_world, "await git.pull()")["error"]["message"]
    assert result(local_world, FILES + "return git.pull().then(files)", agent="reader") == {
        "a": "A1"
    }


@pytest.mark.parametrize("where", ["trunk", "fix"])
def test_a_pull_starts_from_what_was_pushed(local_world, remote, monkeypatch, where):
    remote.commit({"a": "A"})
    with monkeypatch.context() as patch:
        if where == "trunk":  # Format 1 did not record where a push went.
            patch.setattr(Checkout, "having_seen", lambda self, *_: self)
        mine = f"await w.writeFile('mine', 'M'); {SAVE} return git.push({{ branch: '{where}' }})"
        pushed = result(local_world, CLONE + mine, url=remote.url)["commit"]
    remote.git("update-ref", "refs/heads/trunk", pushed)
    remote.commit({"a": "A"})
    tip = remote.commit({"a": "A1"})

    pulled, files = result(local_world, FILES + "return [await git.pull(), await files()]")

    assert (pulled["commit"], files) == (tip, {"a": "A1"})
