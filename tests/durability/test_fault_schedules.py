"""Seeded schedules of several faults in one turn: kills, freezes, failed writes and a set clock.

A seed fixes the faults and the fates of the wake-ups, but not the order of a script's threads.
"""

import os
import shutil

import pytest

from itx.models import sdk_http
from itx.platform.local.backend import open_local_backend
from tests.support.clock import ManualClock
from tests.support.faults import Schedule
from tests.support.faults_turn import Turn

pytestmark = pytest.mark.filterwarnings(
    "ignore:(?s).*faults.Killed:pytest.PytestUnhandledThreadExceptionWarning"
)

SEEDS = range(*map(int, os.environ.get("FAULT_SEEDS", "0:60").split(":")))
BATCH = 10


@pytest.fixture
def play(tmp_path, model, web, sandboxes, monkeypatch):
    # Each new process would load the certificates again. The client keeps no connections.
    clients, make_client = [], sdk_http.http_client

    def shared_client(endpoint):
        if not clients:
            clients.append(make_client(endpoint))
        return clients[0]

    monkeypatch.setattr(sdk_http, "http_client", shared_client)

    def play(seed):
        schedule, folder = Schedule(seed), tmp_path / str(seed)
        with open_local_backend(folder, {}, ManualClock()) as backend:
            # No schedule cuts the power, so nothing depends on what has reached the disk.
            backend.table._writer.execute("PRAGMA synchronous = OFF")
            try:
                Turn(backend, model, web, sandboxes, schedule, seed).play().check()
            except Exception as error:
                error.add_note(f"make test-faults SEEDS={seed}:{seed + 1} dealt {schedule.landed}")
                raise
        shutil.rmtree(folder)
        model.requests.clear()
        return schedule

    return play


@pytest.mark.crash
@pytest.mark.timeout(900)
@pytest.mark.parametrize("first", SEEDS[::BATCH])
def test_a_turn_survives_schedules_of_faults(play, first):
    failures = []
    for seed in range(first, min(first + BATCH, SEEDS.stop)):
        try:
            play(seed)
        except Exception as failure:
            failures.append(failure)
    if failures:
        raise ExceptionGroup("Some schedules broke the turn.", failures)


def test_schedules_deal_several_faults_of_every_kind(play):
    landed = [play(seed).landed for seed in range(4)]
    assert min(map(len, landed)) >= 2
    assert {how for each in landed for how, _ in each} == {"kill", "freeze", "fail", "step"}
