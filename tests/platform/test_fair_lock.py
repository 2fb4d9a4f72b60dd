import threading
import time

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
