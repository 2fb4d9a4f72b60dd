"""A data folder with no room. Only this process's limits and readings change, never the disk."""

import errno
import os
import resource
import shutil
import subprocess
import sys
from types import SimpleNamespace

import pytest

from itx.platform.local import disk
from itx.platform.local.backend import open_local_backend
from itx.platform.local.disk import DiskFull
from itx.platform.room import StorageUnavailable
from itx.platform.settings import MB
from itx.platform.table import Delete, Key, Put
from tests.support.served import Served
from tests.support.world import eventually

NOTE = {"text": "x" * 100_000, "policy": "dont-trigger-request"}


def set_free(monkeypatch, free):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=free))


def health(world):
    answer = world.http("GET", "//healthz", token=None)
    return answer.status, answer.json["ok"]


@pytest.mark.parametrize("limit", [0, 4096])
@pytest.mark.parametrize("is_new", [True, False])
def test_a_start_without_room_names_the_cause(tmp_path, limit, is_new):
    if not is_new:
        with open_local_backend(tmp_path / ".itx", {}):
            pass
    ended = subprocess.run(
        # Without -B, Python would leave cut-off .pyc files, which break every later import.
        [sys.executable, "-B", "-m", "itx", "serve", "--port", "0"],
        cwd=tmp_path,
        capture_output=True,
        text=True,
        timeout=60,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit)),
    )
    assert ended.returncode == 1
    assert ended.stderr.startswith("itx: There is no room to write in .itx (File too large).")
    with open_local_backend(tmp_path / ".itx", {}):
        pass


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="It limits another process.")
def test_a_server_at_its_limit_says_so_and_recovers_by_deleting(tmp_path):
    with Served(tmp_path) as served:
        resource.prlimit(served.process.pid, resource.RLIMIT_FSIZE, (3 * MB, 3 * MB))
        answers = [served.api.post("/agents/a/messages", json=NOTE) for _ in range(40)]
        assert {answer.status_code for answer in answers} == {answers[0].status_code, 503}
        unwell = served.api.get(f"{served.url}/healthz")
        assert unwell.status_code == 503
        assert "no room to write" in unwell.json()["error"]["message"]

        assert served.api.delete("/agents/a").is_success
        eventually(lambda: served.api.get(f"{served.url}/healthz").is_success)
        assert served.api.post("/agents/b/messages", json=NOTE).is_success
        assert "Traceback" not in served.output


def test_a_database_at_its_last_page_can_still_delete(local_world):
    local_world.backend.table._writer.execute("PRAGMA max_page_count = 500")
    while local_world.http("POST", "/agents/a/messages", NOTE).status < 300:
        pass
    assert health(local_world) == (503, False)
    local_world.ok("DELETE", "/agents/a")
    local_world.settle()
    assert health(local_world) == (200, True)
    assert local_world.send("a", "Hello again.") == 2


def test_a_full_disk_takes_deletions_and_nothing_else(local_world, monkeypatch):
    local_world.ok("POST", "/agents/a/messages", NOTE)
    with monkeypatch.context() as patch:
        set_free(patch, MB)
        assert health(local_world) == (503, False)
        assert local_world.http("POST", "/agents/b/messages", NOTE).error == (503, "OFFLINE")
        with pytest.raises(DiskFull, match="No space left"):
            local_world.backend.blobs.put("a", b"large")
        assert local_world.ok("POST", "/pause")["paused"]
        local_world.ok("DELETE", "/agents/a")
        local_world.settle()
        assert not any(NOTE["text"] in text for text in local_world.stored_texts())
    assert health(local_world) == (200, True)


def test_an_agent_can_be_stopped_on_a_full_disk(local_world, monkeypatch):
    parked = local_world.run("ctx.sleep(864e5)", agent="a")["executionId"]
    set_free(monkeypatch, MB)
    assert local_world.http("POST", "/agents/b/messages", NOTE).status == 503
    local_world.ok("POST", "/agents/a/stop", headers={"idempotency-key": "stop"})
    local_world.settle()
    assert local_world.execution(parked)["error"]["code"] == "CANCELLED"
    assert local_world.agent("a")["status"] == "idle"


def test_a_script_can_be_stopped_from_its_approval_on_a_full_disk(local_world, monkeypatch):
    local_world.ok("PUT", "/approval-rules", {"rules": [{"path": "state.set"}]})
    held = local_world.run("ctx.state.set('k', 1)", agent="a")
    path = f"/approvals/{held['approvals'][0]['approvalId']}/stop"
    set_free(monkeypatch, MB)
    assert local_world.http("POST", "/agents/b/messages", NOTE).status == 503
    local_world.ok("POST", path, headers={"idempotency-key": "stop"})
    assert local_world.execution(held["executionId"])["error"]["code"] == "CANCELLED"


def test_agents_can_be_listed_for_the_first_time_on_a_full_disk(local_world, monkeypatch):
    local_world.ok("POST", "/agents/a/messages", NOTE)
    set_free(monkeypatch, MB)
    assert local_world.http("POST", "/agents/b/messages", NOTE).status == 503
    assert [agent["name"] for agent in local_world.ok("GET", "/agents")["agents"]] == ["a"]


def test_the_reserve_is_given_up_for_a_deletion_and_taken_again(tmp_path, clock, monkeypatch):
    reserve, key = tmp_path / "reserve", Key("p", "s")
    with open_local_backend(tmp_path, {}, clock, keep_reserve=True) as backend:
        table, transact = backend.table, backend.table._transact
        table.write([Put(key, "")])
        assert reserve.stat().st_size == disk.RESERVE_BYTES

        def only_without_the_reserve(change):
            if reserve.exists():
                raise DiskFull(disk.NO_SPACE)
            return transact(change)

        monkeypatch.setattr(table, "_transact", only_without_the_reserve)
        with pytest.raises(DiskFull):
            table.write([Put(key, "more")])
        table.write([Delete(key)])
        assert (table.get([key]), reserve.exists()) == ([None], False)
        clock.advance(2)
        backend.check_room()
        assert reserve.exists()


def test_a_quota_is_reported_until_it_is_raised(local_world, clock, monkeypatch):
    def over_quota(*_, **__):
        raise OSError(errno.EDQUOT, os.strerror(errno.EDQUOT))

    with monkeypatch.context() as patch:
        for name in ("mkstemp", "TemporaryFile"):
            patch.setattr(f"tempfile.{name}", over_quota)
        with pytest.raises(DiskFull, match="quota"):
            local_world.backend.blobs.put("a", b"large")
        clock.advance(2)
        assert health(local_world) == (503, False)
    clock.advance(2)
    assert health(local_world) == (200, True)


def test_a_call_that_finds_no_room_is_made_again_and_does_not_fail_its_script(local_world, probe):
    def no_room_at_first(_):
        if len(probe.runs) == 1:
            raise DiskFull(disk.NO_SPACE)

    probe.on_run = no_room_at_first
    execution_id = local_world.start("(ctx) => ctx.probe.keyed(7)")
    with pytest.raises(DiskFull):
        local_world.settle()
    local_world.advance(local_world.backend.timing.lease_seconds + 1)
    assert local_world.execution(execution_id)["result"] == 7


def test_a_closed_table_says_that_the_server_is_stopping(tmp_path):
    with open_local_backend(tmp_path, {}) as backend:
        pass
    with pytest.raises(StorageUnavailable, match="stopping"):
        backend.table.get([Key("p", "s")])
