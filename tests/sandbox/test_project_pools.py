"""One project cannot use up the sandboxes that were started ahead for another."""

import os
from contextlib import closing

import pytest

from itx.platform.errors import ItxError
from itx.platform.settings import Limits
from itx.sandbox import pool as pool_module
from itx.sandbox import project_pools
from itx.sandbox.project_pools import ProjectPools
from itx.sandbox.protocol import Program


@pytest.fixture
def pools(clock):
    with closing(ProjectPools(Limits(), clock)) as pools:
        yield pools


def test_a_newcomer_gets_the_common_spare_and_then_a_pool_of_its_own(pools):
    assert pools.of("busy") is pools.of("quiet") is pools
    assert len({pools, pools.of("busy"), pools.of("quiet")}) == 3
    assert pools.of("quiet") is pools.of("quiet")


def test_pools_are_limited_and_an_idle_project_gives_its_own_up(pools, clock, monkeypatch):
    monkeypatch.setattr(project_pools, "_MOST_PROJECTS", 1)
    pools.of("first")
    assert pools.of("second") is pools.of("second") is pools
    clock.advance(61)
    pools.of("second")
    assert pools.of("second") is not pools
    assert pools.of("first") is pools


def test_a_script_that_computes_for_long_comes_to_stand_below_the_server(clock):
    limits, own = Limits(max_script_cpu_seconds=1), os.getpriority(os.PRIO_PROCESS, 0)
    with closing(ProjectPools(limits, clock)) as pools, pools.open() as guest:
        assert os.getpriority(os.PRIO_PROCESS, guest.pid) == own
        with pytest.raises(ItxError, match="CPU"):
            guest.start(Program(code="for (;;);", seed="a", now=0))
        assert os.getpriority(os.PRIO_PROCESS, guest.pid) == min(own + 5, 19)
        assert os.getpgid(guest.pid) == guest.pid


def test_a_burst_of_scripts_stands_lower_only_beside_another_project(pools, monkeypatch):
    monkeypatch.setattr(pool_module, "_FLOOD_SECONDS", 600)
    monkeypatch.setattr(pool_module, "_FLOOD_PROCESSES", 2)

    def niceness_once_the_spares_are_used():
        for _ in range(5):
            pools.of("busy").open().close()
        with pools.of("busy").open() as guest:
            return os.getpriority(os.PRIO_PROCESS, guest.pid)

    own = os.getpriority(os.PRIO_PROCESS, 0)
    assert niceness_once_the_spares_are_used() == min(own + 5, 19)
    pools.of("quiet")
    assert niceness_once_the_spares_are_used() == min(own + 15, 19)


def test_a_few_scripts_at_once_keep_their_priority(pools, monkeypatch):
    monkeypatch.setattr(pool_module, "_BURST_SECONDS", 600)
    pools.of("busy")
    own = os.getpriority(os.PRIO_PROCESS, 0)
    for _ in range(6):
        with pools.of("quiet").open() as guest:
            assert os.getpriority(os.PRIO_PROCESS, guest.pid) == own
