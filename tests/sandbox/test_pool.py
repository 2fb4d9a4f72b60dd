"""The life of a sandbox process."""

import os
import select
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from unittest.mock import Mock

import pytest

from itx.platform.errors import ItxError
from itx.platform.settings import Limits
from itx.sandbox import isolation
from itx.sandbox import pool as pool_module
from itx.sandbox.pool import SandboxPool
from itx.sandbox.process import Process


@pytest.fixture
def started(monkeypatch):
    processes = []

    def start(*arguments):
        processes.append(Process(*arguments))
        return processes[-1]

    monkeypatch.setattr(pool_module, "Process", start)
    # A refill that another test's pool has scheduled must not be counted here.
    return lambda limits: [process for process in processes if process.limits is limits]


def test_a_pool_starts_nothing_until_asked_and_hands_out_its_spare(started):
    pool = SandboxPool(limits := Limits())
    assert started(limits) == []
    pool.warm()
    [spare] = started(limits)
    with pool.open() as guest:
        pool.close()
        assert guest.pid == spare.pid


@pytest.mark.parametrize(("cores", "processes"), [(1, 2), (2, 3)])
def test_in_a_burst_the_next_process_starts_beside_the_awaited_one(
    started, monkeypatch, cores, processes
):
    monkeypatch.setattr(os, "cpu_count", lambda: cores)
    monkeypatch.setattr(pool_module, "_BURST_SECONDS", 600)
    with closing(SandboxPool(limits := Limits(), refiller=Mock())) as pool:
        pool.open().close()
        assert len(started(limits)) == 1
        pool.open().close()
        assert len(started(limits)) == processes


def test_a_dead_spare_is_replaced(started, run):
    pool = SandboxPool(limits := Limits())
    pool.warm()
    [spare] = started(limits)
    os.kill(spare.pid, signal.SIGKILL)
    while spare.is_alive():
        os.sched_yield()
    with pool.open() as guest:
        pool.close()
        assert run("1", guest).result == 1


def test_threads_each_get_their_own_process(run):
    with ThreadPoolExecutor(4) as threads:
        scripts = list(threads.map(lambda n: run("vars.n", vars={"n": n}), range(4)))
    assert [script.result for script in scripts] == [0, 1, 2, 3]
    assert len({script.guest.pid for script in scripts}) == 4


def test_kill_stops_a_busy_script_from_another_thread(run, guest_with):
    guest = guest_with()
    threading.Timer(0.05, guest.kill).start()
    with pytest.raises(ItxError) as raised:
        run("for (;;);", guest)
    assert raised.value.code == "CANCELLED"


def test_a_guest_that_cannot_start_is_an_error(monkeypatch, caplog):
    monkeypatch.setattr(isolation, "command", lambda _: ["/bin/sh", "-c", "echo no room >&2"])
    with pytest.raises(ItxError, match="did not start"):
        SandboxPool(Limits(), ahead=0).open()
    assert "no room" in caplog.text


HOST = """
import signal, threading, time
from itx.platform.settings import Limits
from itx.sandbox.pool import SandboxPool
from itx.sandbox.protocol import Program

signal.signal(signal.SIGINT, lambda *_: None)
guest = SandboxPool(Limits(max_script_cpu_seconds=60), ahead=0).open()
program = Program(code="console.log(); for (;;);", seed="", now=0)
threading.Thread(target=guest.start, args=[program]).start()
while not guest.logs:
    time.sleep(0.01)
print(guest.pid, flush=True)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere only the CPU limit ends it")
def test_a_busy_guest_ignores_ctrl_c_and_dies_with_its_host():
    command = [sys.executable, "-c", HOST]
    with subprocess.Popen(command, stdout=subprocess.PIPE, start_new_session=True) as host:
        try:
            guest = os.pidfd_open(int(host.stdout.readline()))
            os.killpg(host.pid, signal.SIGINT)
            assert select.select([guest], [], [], 0.1)[0] == []
        finally:
            host.kill()
    assert select.select([guest], [], [], 10)[0] == [guest]
    os.close(guest)
