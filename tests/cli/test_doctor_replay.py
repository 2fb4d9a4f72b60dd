"""`itx doctor --replay`."""

import json
import shutil
import sqlite3
from contextlib import closing

import httpx
import pytest

from itx.contexts.contexts import Revision
from itx.contexts.registry import revision_key
from itx.executions.records import Script
from itx.executions.replay_case import read_case
from itx.platform.aws.clients import Clients
from itx.platform.aws.names import ResourceNames
from itx.platform.aws.stack import DeployedStack
from itx.platform.store import put
from tests.fixtures.formats import FOLDER, load_aws
from tests.support.in_process import answer, run_cli
from tests.support.moto_server import fresh_aws_backend

PARK = "await ctx.sleep(3_600_000);"
SOURCE = f"(ctx) => ({{ async wait() {{ await ctx.state.set('inner', Math.random()); {PARK} }} }})"


@pytest.fixture
def parked(world):
    """A script asleep, one within a source capability, and one that waits for an approval."""
    world.result(f"await ctx.caps.define({{ name: 'slow', source: {json.dumps(SOURCE)} }})")
    world.ok("PUT", "/approval-rules", {"rules": [{"path": "state.delete"}]})
    asleep = f"await ctx.state.set('outer', [crypto.randomUUID(), Date.now()]); {PARK}"
    runs = [
        world.run(asleep),
        world.run("await ctx.slow.wait()", agent="a"),
        world.run("await ctx.state.delete('outer')", agent="a"),
    ]
    assert {each["status"] for each in runs} == {"waiting"}
    return [read_case(world.backend.store, "default", each["executionId"]) for each in runs]


def failures(ran):
    return {each.get("executionId"): each["detail"] for each in json.loads(ran.out)["checks"]}


def test_open_executions_replay_and_nothing_is_changed(world, parked, monkeypatch):
    monkeypatch.setattr("itx.api.replays.MAX_PAGE", 1)
    stored = world.stored_texts()

    ran = run_cli(world, "doctor", "--replay")

    assert (ran.code, "3 of 3 open executions" in ran.out) == (0, True), ran.out
    assert world.stored_texts() == stored


def test_a_divergence_names_the_execution_and_the_call(world, parked):
    """Editing the stored code stands in for a release under which it computes something else."""
    asleep, within, held = parked
    (revision,) = within.under_way.values()
    key = revision_key("default", revision.owner, revision.definition.revision)
    edited = Revision.model_validate_json(revision.to_text().replace("inner", "other"))
    code = asleep.script.code.replace("outer", "other")
    world.backend.store.write(put(key, edited), put(asleep.execution.script_key, Script(code=code)))
    world.backend.store.write(put(held.execution.script_key, Script(code="return (")))

    ran = run_cli(world, "doctor", "--replay", "--json")

    found = failures(ran)
    assert ran.code == 1
    assert 'had called ctx.state.set("outer", [' in found[asleep.execution.id]
    assert 'ctx.state.set("inner", 0.' in found[within.execution.id]
    assert "within ctx.slow.wait()" in found[within.execution.id]
    assert 'ctx.state.delete("outer")' in found[held.execution.id]
    assert "0 of 3" in found[None]


def test_an_admin_checks_every_project_and_a_member_gets_no_seed(local_world):
    local_world.ok("POST", "//v1/projects", {"id": "other"})
    local_world.ok("POST", "//v1/projects/other/executions", {"code": PARK})
    own = local_world.run(PARK, agent="a")["executionId"]

    assert "2 of 2" in run_cli(local_world, "doctor", "--replay").out
    assert local_world.http("GET", f"/replays/{own}", token=local_world.person("bob")).status == 403


@pytest.mark.parametrize("options", [(), ("--data", ".itx")], ids=["found", "named"])
def test_a_stopped_servers_data_folder_is_read_and_keeps_its_format(tmp_path, monkeypatch, options):
    shutil.unpack_archive(FOLDER / "behaviour-1-sqlite.zip", tmp_path / ".itx")
    monkeypatch.chdir(tmp_path)

    ran = run_cli(None, "doctor", "--replay", *options)

    assert (ran.code, "open executions" in ran.out) == (0, True), ran.out
    with closing(sqlite3.connect(tmp_path / ".itx" / "itx.db")) as database:
        assert database.execute("PRAGMA user_version").fetchone() == (1,)


@pytest.mark.aws
def test_the_released_versions_stack_is_read_from_its_table(tmp_path, moto_env, clock, monkeypatch):
    shutil.unpack_archive(FOLDER / "behaviour-1-aws.zip", tmp_path)
    backend = fresh_aws_backend(moto_env, clock)
    load_aws(tmp_path, backend)
    names = ResourceNames.from_env(backend.env)
    outputs = {"ITX_TABLE": names.table, "ITX_BUCKET": names.bucket_name(Clients(moto_env))}
    absent = run_cli(None, "doctor", "--replay", "--stage", "prod", **moto_env)
    monkeypatch.setattr(DeployedStack, "environment", outputs)

    ran = run_cli(None, "doctor", "--replay", "--stage", "prod", **moto_env)

    assert (absent.code, "itx-prod is absent" in absent.out) == (1, True)
    assert (ran.code, "open executions" in ran.out) == (0, True), ran.out


def test_a_server_that_cannot_hand_them_over_is_not_called_healthy(local_world, tmp_path):
    def released(world, request):
        missing = httpx.Response(404, json={"error": {"code": "NOT_FOUND", "message": "No route."}})
        return missing if "/replays" in request.url.path else answer(world, request)

    ran = run_cli(local_world, "doctor", "--replay", through=released, XDG_STATE_HOME=str(tmp_path))

    assert (ran.code, "Nothing was checked" in ran.out, "--data" in ran.out) == (1, True, True)
