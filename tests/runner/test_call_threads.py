"""The threads of an attempt's calls are used again, and end with it."""

import threading

import pytest

from itx.runner.call_threads import CallThreads


def test_calls_in_turn_share_a_thread_which_ends_with_the_attempt():
    threads = CallThreads()
    [thread] = {threads.start(threading.current_thread).result() for _ in range(3)}
    threads.close()
    thread.join(10)
    assert not thread.is_alive()


def test_a_call_that_hangs_or_fails_holds_up_no_other():
    threads, release = CallThreads(), threading.Event()
    hanging = threads.start(release.wait)
    with pytest.raises(ZeroDivisionError):
        threads.start(lambda: 1 / 0).result(10)
    assert threads.start(lambda: 42).result(10) == 42
    threads.close()
    release.set()
    assert hanging.result(10)
