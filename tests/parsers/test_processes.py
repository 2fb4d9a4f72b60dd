import threading
from concurrent.futures import ThreadPoolExecutor

from itx.parsers import processes


def test_one_projects_slow_files_leave_a_parser_for_the_others(monkeypatch):
    started, finish = threading.Semaphore(0), threading.Event()

    class Child:
        def is_alive(self):
            return True

        def ask(self, message, _):
            started.release()
            assert message == b"quick" or finish.wait(60)
            return message

    monkeypatch.setattr(processes, "_Child", Child)
    children = processes.ChildProcesses()
    with ThreadPoolExecutor(9) as pool:
        slow = [pool.submit(children.call, b"slow", 1, "busy") for _ in range(8)]
        assert all(started.acquire(timeout=60) for _ in range(3))
        try:
            assert pool.submit(children.call, b"quick", 1, "other").result(30) == b"quick"
        finally:
            finish.set()
    assert [each.result() for each in slow] == [b"slow"] * 8
