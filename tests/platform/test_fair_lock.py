import threading
import time
from types import SimpleNamespace

import pytest

from itx.platform import fair_lock
from itx.platform.fair_lock import FairLock, current_owner


def test_an_owner_waits_for_one_turn_of_another_and_not_for_its_whole_queue():
    lock, order, threads = FairLock(), [], []

    def enter(owner, number):
        current_owner.set(owner)
        with lock:
            order.append(f"{owner}{number}")

    with lock:
        for number, owner in enumerate("aaabbc"):
            threads.append(threading.Thread(target=enter, args=(owner, number)))
            threads[-1].start()
            while sum(map(len, lock._waiting.values())) <= number:
                time.sleep(0)
    for thread in threads:
        thread.join()
    with lock:
        assert order == ["a0", "b3", "c5", "a1", "b4", "a2"]


def test_a_newcomer_waits_only_for_the_holder_and_not_for_its_owners_next_turn():
    lock, order, own = FairLock(), [], current_owner.get()

    def enter(owner):
        current_owner.set(owner)
        with lock:
            order.append(owner)

    threads = [threading.Thread(target=enter, args=(owner,)) for owner in (own, "quiet")]
    with lock:
        for number, thread in enumerate(threads):
            thread.start()
            while len(lock._waiting) <= number:
                time.sleep(0)
    for thread in threads:
        thread.join()
    assert order == ["quiet", own]


@pytest.mark.parametrize("was_handed_the_lock", [False, True])
def test_a_waiter_that_is_interrupted_leaves_the_lock_usable(monkeypatch, was_handed_the_lock):
    lock = FairLock()

    class InterruptedTurn:
        is_taken = False

        def acquire(self):
            if self.is_taken:
                if was_handed_the_lock:
                    lock.__exit__()
                raise KeyboardInterrupt
            self.is_taken = True

        def release(self):
            pass

    lock.__enter__()
    monkeypatch.setattr(fair_lock, "threading", SimpleNamespace(Lock=InterruptedTurn))
    with pytest.raises(KeyboardInterrupt):
        lock.__enter__()
    if not was_handed_the_lock:
        lock.__exit__()
    assert lock._holder is None and not lock._waiting


def test_an_agents_model_request_writes_in_its_projects_turn(local_world, monkeypatch):
    owners, enter = {}, FairLock.__enter__

    def note_owner(lock):
        owners[threading.current_thread().name] = current_owner.get()
        enter(lock)

    monkeypatch.setattr(FairLock, "__enter__", note_owner)
    local_world.model.say("Here.")
    local_world.send("a", "Go.")
    local_world.settle()
    assert owners["agent-job"] == "default"
