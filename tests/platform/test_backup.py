import json
import sqlite3
import stat
from contextlib import closing
from pathlib import Path
from zipfile import ZipFile, ZipInfo

import pytest

from itx.access.rotation import Rotation
from itx.access.vault import Vault
from itx.app.cli import backup as commands
from itx.app.sealed import SEALED_PARTITIONS
from itx.platform.errors import ItxError
from itx.platform.local import backup
from itx.platform.local.backend import open_local_backend
from itx.platform.local.backup import MANIFEST, back_up
from itx.platform.local.held_blobs import FOLDER
from itx.platform.local.restore import restore
from tests.support.faults import Killed
from tests.support.served import Served
from tests.support.world import eventually


@pytest.fixture
def data(tmp_path, local_backend):
    local_backend.blobs.put("a/one", b"1" * 1000)
    local_backend.blobs.put("b/two", b"2")
    return tmp_path / "data"


@pytest.fixture
def file(tmp_path, data, clock):
    back_up(data, tmp_path / "backup.zip", clock, with_root_key=True)
    return tmp_path / "backup.zip"


def blobs_in(folder):
    with open_local_backend(folder, {}) as backend:
        return [backend.blobs.get(name) for name in ("a/one", "b/two")]


def test_a_running_server_is_restored_with_a_parked_script_a_secret_and_a_file(tmp_path, web):
    code = f"""await ctx.workspace.writeFile('big.txt', 'x'.repeat(400_000));
        await ctx.state.delete('held');
        await fetch('{web.url("/")}', {{ headers: {{ key: 'getSecret("KEY")' }} }});
        return (await ctx.workspace.readFile('big.txt')).length"""
    file, new = tmp_path / "backup.zip", Served(tmp_path / "new", ITX_EGRESS_ALLOW=web.host)
    with Served(tmp_path / "old", ITX_EGRESS_ALLOW=web.host) as old:
        old.api.put("/secrets/KEY", json={"value": "the-value", "hosts": [web.host]})
        old.api.put("/approval-rules", json={"rules": [{"path": "state.delete"}]})
        run = (
            f"/executions/{old.api.post('/executions', json={'code': code}).json()['executionId']}"
        )
        eventually(lambda: old.api.get(run).json()["status"] == "waiting")
        saved, in_use = old.itx("backup", str(file)), old.itx("restore", str(file), "--replace")

    key = old.folder / ".itx" / "root.key"
    assert "is not inside" in saved.stdout and "in use by another itx" in in_use.stderr
    assert stat.S_IMODE(file.stat().st_mode) == 0o600
    with ZipFile(file) as archive:
        contents = b"".join(map(archive.read, archive.namelist()))
    assert not any(secret in contents for secret in (key.read_bytes(), b"the-value"))

    assert "needs the root key" in new.itx("restore", str(file)).stderr
    assert new.itx("restore", str(file), "--root-key", str(key)).returncode == 0
    assert "Older keys" in new.itx("root-key", "rotate").stdout
    assert "that it seals: 1." in new.itx("root-key", "retire").stdout
    with new:
        assert new.api.get("/pause").json()["paused"] is True
        new.api.post("/resume")
        (held,) = new.api.get("/approvals").json()["approvals"]
        new.api.post(f"/approvals/{held['approvalId']}", json={"decision": "approve"})
        assert eventually(lambda: new.api.get(run).json().get("result")) == 400_000
    assert [request.headers["key"] for request in web.requests] == ["the-value"]


def test_blobs_that_are_deleted_during_a_backup_are_in_it(
    tmp_path, data, local_backend, clock, monkeypatch
):
    listed = backup._blob_files

    def overtaken(*arguments):
        local_backend.blobs.delete_under("a")
        for name, path in listed(*arguments):
            local_backend.blobs.delete("b/two")
            yield name, path

    monkeypatch.setattr(backup, "_blob_files", overtaken)
    back_up(data, tmp_path / "backup.zip", clock)
    restore(tmp_path / "backup.zip", tmp_path / "new", root_key=data / "root.key")

    assert blobs_in(tmp_path / "new") == [b"1" * 1000, b"2"]
    assert list(data.rglob("*.blob")) == []


def test_a_killed_backup_keeps_no_deleted_blob(data, local_backend):
    (data / FOLDER).mkdir()
    (data / FOLDER / "blobs-c-three.blob").touch()
    local_backend.blobs.delete("a/one")

    assert [path.name for path in data.rglob("*.blob")] == ["two.blob"]


def test_nothing_is_overwritten_unasked(tmp_path, data, file, clock):
    used = tmp_path / "used"
    with open_local_backend(used, {}) as backend:
        backend.blobs.put("a/one", b"own")

    with pytest.raises(ItxError, match="exists"):
        back_up(data, file, clock)
    with pytest.raises(ItxError, match="already holds data"):
        restore(file, used)
    assert blobs_in(used) == [b"own", None]
    key = (used / "root.key").read_bytes()
    _, aside = restore(file, used, replace=True)
    assert (blobs_in(used), blobs_in(aside)) == ([b"1" * 1000, b"2"], [b"own", None])
    assert (aside / "root.key").read_bytes() == key != (used / "root.key").read_bytes()


def test_no_server_starts_on_half_a_restore(tmp_path, file, monkeypatch):
    used, move = tmp_path / "used", Path.replace
    blobs_in(used)

    def dying(path, target):
        if target == used / "blobs":
            raise Killed
        return move(path, target)

    with monkeypatch.context() as patched, pytest.raises(Killed):
        patched.setattr(Path, "replace", dying)
        restore(file, used, replace=True)

    with pytest.raises(ItxError, match="was cut short"):
        blobs_in(used)
    restore(file, used, replace=True)
    assert blobs_in(used) == [b"1" * 1000, b"2"]


def test_a_wrong_key_is_refused_and_a_lost_one_can_be_given_up(tmp_path, data, file):
    (tmp_path / "other.key").write_bytes(b"k" * 32)

    with pytest.raises(ItxError, match=r"other\.key does not have it"):
        restore(file, tmp_path / "new", root_key=tmp_path / "other.key")
    restore(file, tmp_path / "new", new_root_key=True)
    assert (tmp_path / "new/root.key").read_bytes() != (data / "root.key").read_bytes()


@pytest.mark.parametrize("is_cut_off", [False, True])
def test_a_retired_key_is_needed_only_if_it_seals_something(tmp_path, clock, is_cut_off):
    old, new, file = tmp_path / "old", tmp_path / "new", tmp_path / "backup.zip"
    with open_local_backend(old, {}, clock) as backend:
        Vault(backend).put("default", "k", "the-value")
        rotation, ring = Rotation(backend, SEALED_PARTITIONS), backend.keys.ring()
        if is_cut_off:
            backend.keys.replace(ring, ring.rotated(clock.now()))
        else:
            rotation.rotate()
        back_up(old, file, clock)
        rotation.retire()

    if is_cut_off:
        with pytest.raises(ItxError, match=f"needs the root key {ring.ids[0]}"):
            commands.restore(file, new, old / "root.key")
        assert not new.exists()
    else:
        commands.restore(file, new, old / "root.key")
        with open_local_backend(new, {}) as backend:
            assert Vault(backend).get("default", "k") == "the-value"


def with_sql(sql):
    def change(entries, scratch):
        scratch.write_bytes(entries["itx.db"])
        with closing(sqlite3.connect(scratch)) as database:
            database.executescript(sql)
        return {**entries, "itx.db": scratch.read_bytes()}

    return change


def with_manifest(**fields):
    return lambda it, _: {**it, MANIFEST: json.dumps({**json.loads(it[MANIFEST]), **fields})}


def without(name):
    return lambda entries, _: {key: value for key, value in entries.items() if key != name}


@pytest.mark.parametrize(
    ("change", "why"),
    [
        (lambda it, _: {**it, "../escaped": b""}, "it holds '../escaped'"),
        (lambda it, _: {**it, "blobs/../../escaped.blob": b""}, "it holds"),
        (lambda it, scratch: {**it, str(scratch.with_name("escaped")): b""}, "it holds"),
        (lambda it, _: {**it, "server.json": b"{}"}, "it holds 'server.json'"),
        (lambda it, _: {**it, "itx.db": b"text" * 100}, "not a database"),
        (lambda it, _: {**it, "itx.db": b""}, "not itx's"),
        (lambda it, _: {**it, "root.key": b"k" * 32}, "not the one that it lists"),
        (lambda it, _: {**it, MANIFEST: b" " * 100_000}, "no usable"),
        (lambda it, _: {**it, MANIFEST: b"[" * 50_000}, "is damaged"),
        (without("blobs/a/one.blob"), "not those that it lists"),
        (without(MANIFEST), "no usable"),
        (with_manifest(version=2), "newer itx"),
        (with_sql("PRAGMA user_version = 99"), "newer itx"),
        (with_sql("CREATE TRIGGER t AFTER INSERT ON rows BEGIN SELECT 1; END"), "not itx's"),
    ],
)
def test_an_altered_archive_is_refused(tmp_path, file, change, why):
    with ZipFile(file) as archive:
        entries = {name: archive.read(name) for name in archive.namelist()}
    with ZipFile(file, "w") as archive:
        for name, content in change(entries, tmp_path / "scratch").items():
            archive.writestr(ZipInfo(name), content)

    with pytest.raises(ItxError, match=why):
        restore(file, tmp_path / "new")
    assert not (tmp_path / "new").exists()
    assert list(tmp_path.rglob("escaped*")) == []


def test_an_archive_that_would_fill_the_disk_is_refused_unread(tmp_path, file):
    with ZipFile(file, "a") as archive:
        archive.getinfo("itx.db").file_size = 2**60
        archive.comment = b"rewritten"

    with pytest.raises(ItxError, match="has room for"):
        restore(file, tmp_path / "new")


def test_damage_anywhere_is_refused_or_harmless(tmp_path, file):
    whole, refused = file.read_bytes(), 0
    flipped = (
        whole[:at] + bytes([whole[at] ^ 0xFF]) + whole[at + 1 :] for at in range(0, len(whole), 41)
    )
    for number, damaged in enumerate([b"", whole[: len(whole) // 2], *flipped]):
        file.write_bytes(damaged)
        try:
            restore(file, tmp_path / str(number))
        except ItxError:
            refused += 1
        else:
            assert blobs_in(tmp_path / str(number)) == [b"1" * 1000, b"2"]

    assert refused > 10
