"""The sandbox's isolation, and what happens at each limit."""

import json
import sys
import time
from pathlib import Path
from types import SimpleNamespace

import pytest

from itx.platform.errors import ItxError
from itx.platform.settings import Limits
from itx.sandbox import isolation
from itx.sandbox import process as process_module
from itx.sandbox.protocol import read_report

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="needs glibc and /proc")


def stopped(run, code, guest):
    with pytest.raises(ItxError) as raised:
        run(code, guest)
    return raised.value


def test_there_is_no_way_out_but_ctx(run):
    names = """Deno process require Buffer Worker WebSocket WebAssembly localStorage navigator
        caches WeakRef FinalizationRegistry SharedArrayBuffer Atomics MessageChannel setImmediate"""
    code = """
        const attempts = [() => import("node:fs"), () => import("data:text/javascript,1"),
          () => eval("1"), () => ctx.a().then.constructor("return 1")()];
        const outcomes = await Promise.allSettled(attempts.map(async (attempt) => attempt()));
        return [vars.filter((name) => name in globalThis), outcomes.map((o) => o.status)]"""
    assert run(code, vars=names.split()).result == [[], ["rejected"] * 4]


@linux_only
def test_the_process_inherits_nothing_and_can_open_nothing(guest_with, monkeypatch):
    monkeypatch.setenv("ITX_ADMIN_TOKEN", "secret")
    process = Path(f"/proc/{guest_with(max_calls=1).pid}")
    assert b"secret" not in (process / "environ").read_bytes()
    limits = " ".join((process / "limits").read_text().split())
    for limit in ("open files 0 0", "file size 0 0", "cpu time 13 13"):
        assert f"Max {limit}" in limits


def test_scripts_share_nothing(run):
    assert run("globalThis.left = 1").result == 1
    assert run("typeof left").result == "undefined"


def test_an_endless_loop_times_out_and_keeps_its_logs(run, guest_with):
    guest = guest_with(max_script_cpu_seconds=0.2)
    error = stopped(run, "console.log('before'); for (;;);", guest)
    assert (error.code, guest.logs) == ("TIMEOUT", ["before"])
    assert "ITX_MAX_SCRIPT_CPU_SECONDS" in error.message


def test_waiting_for_a_core_is_no_stall(run, guest_with, monkeypatch):
    monkeypatch.setattr(process_module, "_WALL_PER_CPU_SECOND", 0)
    monkeypatch.setattr(process_module, "_WALL_MARGIN_SECONDS", 0)
    monkeypatch.setattr(isolation, "seconds_without_core", lambda pid: 0, raising=False)
    assert "stalled" in stopped(run, "1", guest_with(max_calls=1)).message
    monkeypatch.setattr(isolation, "seconds_without_core", lambda pid: 3600)
    assert run("1", guest_with(max_calls=1)).result == 1


def test_cpu_is_summed_over_steps_and_waiting_is_free(run, guest_with):
    code = "for (;;) { await ctx.next(); for (let i = 0; i < 1e5; i++); }"
    script = run(code, guest_with(max_script_cpu_seconds=0.2))
    time.sleep(0.3)
    script.answer(script.calls[-1])
    with pytest.raises(ItxError, match="CPU"):
        for _ in range(10_000):
            script.answer(script.calls[-1])


@pytest.mark.parametrize(
    "growth",
    [
        "a.push(new Array(1e6).fill(1))",
        "a[0] += a[0]",
        pytest.param("a.push(new Uint8Array(1e7))", marks=linux_only),
        pytest.param("a.push(new Blob([new Uint8Array(1e6)]))", marks=linux_only),
    ],
)
def test_runaway_memory_is_stopped(run, guest_with, growth):
    guest = guest_with(max_script_memory_mb=48)
    error = stopped(run, f"console.log('before'); const a = ['x']; for (;;) {growth}", guest)
    assert (error.code, guest.logs) == ("LIMIT_EXCEEDED", ["before"])
    assert "48 MB of memory" in error.message


def test_garbage_does_not_count_as_memory(run, guest_with):
    code = "for (let i = 0; i < 40; i++) new Uint8Array(1e7); return 1"
    assert run(code, guest_with(max_script_memory_mb=48)).result == 1


@pytest.mark.parametrize(
    ("code", "variable"),
    [
        ("'é'.repeat(500)", "ITX_MAX_VALUE_BYTES"),
        ("(function* () { for (;;) yield 1 })()", "ITX_MAX_VALUE_BYTES"),
        ("[[[[]]]]", "ITX_MAX_JSON_DEPTH"),
        ("for (;;) try { ctx.a() } catch {}", "ITX_MAX_CALLS"),
    ],
)
def test_too_much_output_names_its_limit(run, guest_with, code, variable):
    error = stopped(run, code, guest_with(max_value_bytes=1000, max_json_depth=3, max_calls=50))
    assert error.code == "LIMIT_EXCEEDED"
    assert variable in error.message


def test_a_flood_of_large_calls_is_stopped(run, guest_with):
    error = stopped(run, "for (;;) ctx.a('x'.repeat(9e5))", guest_with(max_value_bytes=10**6))
    assert (error.code, "at once" in error.message) == ("LIMIT_EXCEEDED", True)


def test_arguments_over_a_limit_reject_only_their_call(run, guest_with):
    code = """ctx.fits([[[]]]);
        const refused = [ctx.a("x".repeat(1000)), ctx.a([[[[]]]])];
        return [await Promise.all(refused.map((call) => call.catch((e) => e.code))), [[]]]"""
    script = run(code, guest_with(max_value_bytes=1000, max_json_depth=3))
    assert [call.path for call in script.calls] == [["fits"]]
    assert script.result == [["LIMIT_EXCEEDED"] * 2, [[]]]


def test_cuts_in_the_log_are_marked(run):
    script = run("console.log('x'.repeat(1e5)); for (let i = 1; i < 500; i++) console.log(i)")
    logs = script.guest.logs
    assert (len(logs), logs[-2]) == (200, "198")
    assert logs[0].endswith("more characters cut")
    assert logs[-1].startswith("… 301 more lines cut")


def test_a_script_that_breaks_its_guest_is_stopped(run, guest_with):
    error = stopped(run, "Array.prototype.join = () => '}'; ctx.a()", guest_with())
    assert error.code == "BAD_REQUEST"


@pytest.mark.parametrize(
    "line",
    [
        b"\xff",
        b"[]",
        b'{"type":"end","value":NaN}',
        b'{"type":"end","value":-Infinity}',
        b'{"type":"end","value":1e999}',
        b'{"type":"end","value":' + b"9" * 400 + b".5}",
        b'{"type":"end","value":"\xff"}',
        b'{"type":"end","value":' + b"[" * 102 + b"]" * 102 + b"}",
        b'{"type":"end","value":1,"handle":{"path":[]}}',
        b'{"type":"call","id":"1","path":["a"],"args":[]}',
        b'{"type":"call","id":1,"path":[],"args":[]}',
        b'{"type":"end","value":' + b"[" * 200 + b"]" * 200 + b"}",
        json.dumps({"type": "log", "text": "x" * 300_000}).encode(),
    ],
    ids=lambda line: repr(line[:50]),
)
def test_the_host_refuses_a_malformed_report(line):
    with pytest.raises(ItxError):
        read_report(line, Limits(max_value_bytes=1000))


def test_scripts_run_and_time_out_on_a_system_other_than_linux(run, guest_with, monkeypatch):
    monkeypatch.setattr(isolation, "sys", SimpleNamespace(platform="darwin"))
    guest = guest_with(max_script_cpu_seconds=0.5)
    assert stopped(run, "console.log(6 * 7); for (;;);", guest).code == "TIMEOUT"
    assert guest.logs == ["42"]
