import pytest

from itx.features.workspace.paths import clean
from tests.support.refusals import refused

W = "const w = ctx.workspace, code = (call) => call.then(() => 'ok', (e) => e.code);"


def blobs(tmp_path):
    return [path for path in (tmp_path / "data" / "blobs").rglob("*") if path.is_file()]


def test_files_outlive_the_process_and_are_private_to_their_context(world):
    world.result(
        W + "await w.writeFile('/notes/é.txt', '\\ufeffa\\r\\n');"
        "await w.writeFile('big', 'x'.repeat(500_000));"
        "await w.writeFile('bin', new Uint8Array([0, 255])); return",
        agent="a",
    )

    found = world.restart().result(
        W + "return [await w.readFile('notes/./é.txt'), (await w.readFile('big')).length,"
        "await w.readFile('bin', { encoding: 'base64' }), await code(w.readFile('bin')),"
        "await w.list('notes')]",
        agent="a",
    )

    listed = [{"path": "notes/é.txt", "size": 6}]
    assert found == ["\ufeffa\r\n", 500_000, "AP8=", "BAD_REQUEST", listed]
    assert world.result("ctx.workspace.list()", agent="b") == []
    assert world.result("ctx.workspace.list()") == []


def test_numbers_that_are_not_bytes_are_refused_with_the_way_to_send_them(local_world):
    error = local_world.error("ctx.workspace.writeFile('f', Int8Array.of(1, -1))")
    assert error["code"] == "BAD_REQUEST" and "new Uint8Array(it.buffer" in error["message"]


def test_parallel_writes_all_land(local_world):
    listed = local_world.result(
        W + "await Promise.all([...Array(40).keys()].map((n) => w.writeFile(`f${n}`, 'x')));"
        "return w.list()"
    )

    assert len(listed) == 40


def test_a_path_is_a_file_or_a_folder_and_a_folder_is_removed_whole(local_world):
    found = local_world.result(
        W + "for (const path of ['a/b', 'a/c/d', 'ab']) await w.writeFile(path, '');"
        "return [await code(w.writeFile('a', '')), await code(w.writeFile('ab/c', '')),"
        "await code(w.readFile('a')), await code(w.remove('a')), await code(w.remove('a')),"
        "await w.list()]"
    )

    assert found[:5] == ["CONFLICT", "CONFLICT", "NOT_FOUND", "ok", "NOT_FOUND"]
    assert found[5] == [{"path": "ab", "size": 0}]


def test_a_write_past_a_limit_changes_nothing(local_world):
    world = local_world.restart(ITX_MAX_WORKSPACE_FILES="2", ITX_MAX_WORKSPACE_BYTES="10")
    world.result(W + "await w.writeFile('a', '12345'); await w.writeFile('b', '1'); return")

    assert "WORKSPACE_FILES" in world.error("ctx.workspace.writeFile('c', '')")["message"]
    assert "WORKSPACE_BYTES" in world.error("ctx.workspace.writeFile('b', '123456')")["message"]
    assert world.result("ctx.workspace.readFile('b')") == "1"


def test_no_bytes_stay_behind_a_replaced_file_or_a_deleted_thread(local_world, tmp_path):
    local_world.result(W + "for (const n of '123') await w.writeFile('a', n); return", agent="a")
    assert [path.read_text() for path in blobs(tmp_path)] == ["3"]

    local_world.ok("DELETE", "/agents/a")
    local_world.settle()

    assert blobs(tmp_path) == []


@pytest.mark.parametrize(
    "path", ["..", "/../a", "a/../../b", "..\\a", "a\0", ".git/config", "a/.GIT./x", "", "a" * 501]
)
def test_a_path_cannot_leave_the_workspace(path):
    with refused("BAD_REQUEST"):
        clean(path)
