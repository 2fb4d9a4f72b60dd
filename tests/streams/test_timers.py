import dataclasses
import threading

import pytest

from itx.streams.events import Draft
from itx.streams.heads import Head, StreamId
from itx.streams.leases import Lease
from itx.streams.seats import Seat
from itx.streams.streams import Streams
from itx.streams.timers import move_timer, tick
from itx.streams.wakes import GRACE_SECONDS, Wake, WorkDeadline, send_wake

WAKE = Wake(kind="agent", project="default", target="a")


def move(backend, old, new, owner="owner", wake=WAKE):
    backend.store.write(*move_timer(owner, wake, old, new))


def received(queue):
    messages = []
    while message := queue.receive(0, 60):
        queue.delete(message.receipt)
        messages.append(message)
    return messages


def test_a_timer_wakes_its_own_queue_when_it_is_due_and_not_before(backend, clock):
    lane = WAKE.replace(kind="lane")
    move(backend, None, clock.now() + 10)
    move(backend, None, clock.now() + 10, "other", lane)
    clock.advance(9.75)
    assert tick(backend) == 0

    clock.advance(0.25)
    assert tick(backend) == 2
    for queue, wake in ((backend.turns, WAKE), (backend.executions, lane)):
        (message,) = received(queue)
        assert Wake.model_validate_json(message.body) == wake
        assert message.group.startswith("default/once_")


def test_only_its_owner_moves_or_ends_a_timer(backend, clock):
    start = clock.now()
    move(backend, None, start)
    move(backend, start, start + 100)
    assert tick(backend) == 0
    clock.advance(100)
    assert tick(backend) == 1
    move(backend, start + 100, None)
    clock.advance(1_000)
    assert tick(backend) == 0


def test_tick_backs_off_to_five_minutes_and_never_gives_up(local_backend, clock):
    move(local_backend, None, clock.now())
    assert tick(local_backend) == 1
    for delay in (2, 4, 8, 16, 32, 64, 128, 256, 300, 300):
        received(local_backend.turns)
        clock.advance(delay - 1)
        assert tick(local_backend) == 0
        clock.advance(1)
        assert tick(local_backend) == 1


def test_tick_does_not_bring_back_a_timer_that_ended_meanwhile(local_backend, clock):
    due = clock.now()

    class PromptWorker:
        def is_waiting(self, _):
            return False

        def send(self, *_):
            move(local_backend, due, None)

    move(local_backend, None, due)
    assert tick(dataclasses.replace(local_backend, turns=PromptWorker())) == 1
    clock.advance(1_000)
    assert tick(local_backend) == 0


def test_timers_that_want_the_same_worker_wake_it_once(local_backend, clock):
    for owner in range(40):
        move(local_backend, None, clock.now(), str(owner))
    assert tick(local_backend) == len(received(local_backend.turns)) == 1


def test_a_restart_wakes_at_once_what_was_leased_or_backed_off(local_backend, clock):
    move(local_backend, None, clock.now())
    tick(local_backend)
    move(local_backend, None, clock.now() + 20, "leased", WAKE.replace(target="b"))
    move(local_backend, None, clock.now() + 3_600, "asleep", WAKE.replace(target="c"))
    assert tick(local_backend, restarted=True) == 2


def test_a_wake_up_that_cannot_be_sent_is_made_good_by_the_timer(backend, clock):
    class Broken:
        def send(self, *_):
            raise ConnectionError

    stream, streams = StreamId.of_agent("default", "a"), Streams(backend)
    streams.commit(stream, None, Head(incarnation="inc_1"))
    Streams(dataclasses.replace(backend, turns=Broken())).append(stream, [Draft("note", 1)])

    clock.advance(GRACE_SECONDS)
    assert tick(backend) == 1


def test_a_lease_ends_with_its_time_or_with_the_only_process(local_backend, clock):
    lease = Lease.grant(local_backend, "worker")
    restarted = dataclasses.replace(local_backend, process_id="another")
    assert not lease.is_live(restarted)
    assert lease.is_live(dataclasses.replace(restarted, sole_owner=False))

    clock.advance(19)
    assert lease.is_live(local_backend) and lease.needs_renewal(local_backend)
    clock.advance(1)
    assert not lease.is_live(local_backend)


def test_a_wake_up_that_is_queued_is_not_sent_again_but_one_that_is_lost_is(local_backend, clock):
    for name in "ab":
        move(local_backend, None, clock.now(), name, WAKE.replace(target=name))
    send_wake(local_backend, WAKE)
    assert tick(local_backend) == 1
    for _ in range(5):
        clock.advance(400)
        assert tick(local_backend) == 0
    assert len(received(local_backend.turns)) == 2
    assert tick(local_backend) == 2


def test_on_sqs_a_project_with_every_seat_taken_is_not_woken_again_for_five_minutes(backend, clock):
    env = {**backend.env, "ITX_AGENT_CONCURRENCY": "2", "ITX_LEASE_SECONDS": "1000"}
    backend = dataclasses.replace(backend, env=env, sole_owner=False)
    Seat(backend, "turns", "default", threading.Event()).take()
    for name, project, woken in [
        ("queued", "default", True),
        ("slept", "default", False),
        ("lost", "quiet", True),
    ]:
        wake = WAKE.replace(project=project, target=name)
        backend.store.write(*move_timer(name, wake, None, clock.now(), woken=woken))

    def woken_after(seconds):
        clock.advance(seconds)
        tick(backend)
        return {Wake.model_validate_json(each.body).target for each in received(backend.turns)}

    assert woken_after(0) == {"slept", "lost"}
    assert woken_after(299) == {"lost"}
    assert woken_after(5) == {"queued", "slept", "lost"}


def test_a_tick_that_runs_out_of_time_has_served_every_project(local_backend, clock, monkeypatch):
    for number in range(100):
        move(local_backend, None, clock.now() - 1, str(number), WAKE.replace(target=str(number)))
    move(local_backend, None, clock.now(), wake=WAKE.replace(project="quiet"))
    send = local_backend.turns.send
    monkeypatch.setattr(local_backend.turns, "send", lambda *it: clock.advance(1) or send(*it))

    first = tick(local_backend, deadline=WorkDeadline(clock.monotonic() + 25))
    assert 20 <= first < 30
    assert local_backend.turns.is_waiting(WAKE.replace(project="quiet").body)
    assert tick(local_backend) == 101 - first


def test_a_partition_that_fails_holds_up_no_other(local_backend, clock, monkeypatch):
    for number in range(100):
        move(local_backend, None, clock.now(), str(number), WAKE.replace(target=str(number)))
    query = local_backend.table.query
    stuck = len(list(query("timers#0")))

    def failing(partition, **bounds):
        if partition == "timers#0":
            raise ConnectionError
        return query(partition, **bounds)

    monkeypatch.setattr(local_backend.table, "query", failing)
    with pytest.raises(ConnectionError):
        tick(local_backend)
    assert len(received(local_backend.turns)) == 100 - stuck
