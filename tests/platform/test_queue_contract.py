from concurrent.futures import ThreadPoolExecutor

import pytest


@pytest.fixture
def queue(backend):
    return backend.turns


def drain(queue):
    taken = []
    while message := queue.receive(0, 60):
        taken.append((message.group, message.body))
        queue.delete(message.receipt)
    return taken


def test_a_group_keeps_its_order_and_equal_messages_all_arrive(backend, queue):
    for body in "1121":
        queue.send("g", body)
    assert backend.executions.receive(0, 60) is None
    assert drain(queue) == [("g", body) for body in "1121"]


def test_a_message_in_flight_holds_up_its_own_group_only(queue):
    queue.send("busy", "1")
    queue.send("busy", "2")
    first = queue.receive(0, 60)
    queue.send("other", "3")
    assert drain(queue) == [("other", "3")]
    queue.delete(first.receipt)
    assert drain(queue) == [("busy", "2")]


def test_a_released_message_comes_back_before_its_successor(queue):
    queue.send("g", "1")
    queue.send("g", "2")
    queue.extend(queue.receive(0, 60).receipt, 0)
    again = queue.receive(5, 60)
    queue.delete(again.receipt)
    assert (again.body, drain(queue)) == ("1", [("g", "2")])


def test_a_message_that_is_put_off_is_hidden(queue):
    queue.send("g", "1")
    message = queue.receive(0, 60)
    assert queue.put_off(message.receipt, 30.5)
    assert (queue.receive(0, 60), queue.is_waiting("1")) == (None, False)
    queue.delete(message.receipt)


def test_a_stale_receipt_is_ignored(queue):
    queue.send("g", "1")
    message = queue.receive(0, 60)
    queue.delete(message.receipt)
    queue.extend(message.receipt, 0)
    queue.delete(message.receipt)
    assert drain(queue) == []


def test_a_group_may_be_any_text(queue):
    groups = ["", "two words", "ünï\0", "x" * 200 + "a", "x" * 200 + "b"]
    for group in groups:
        queue.send(group, "wake")
    together = [queue.receive(0, 60) for _ in groups]
    for message in together:
        queue.delete(message.receipt)
    assert sorted(message.group for message in together) == sorted(groups)


def test_each_waiting_receiver_gets_a_message_sent_later(queue):
    with ThreadPoolExecutor(3) as pool:
        waiting = [pool.submit(queue.receive, 600, 60) for _ in "abc"]
        assert queue.receive(0.05, 60) is None
        for group in "abc":
            queue.send(group, "wake")
        messages = [receiver.result() for receiver in waiting]
    for message in messages:
        queue.delete(message.receipt)
    assert {message.group for message in messages} == set("abc")
