"""More input than one prompt can hold is worked through in batches, and none is dropped."""

import json
import re

import pytest

from itx.features.history.importing import Import
from itx.platform.actors import Actor
from itx.platform.texts import packaged_text
from tests.support.model_server import script

PADDING = "Please look into this. " * 20


def numbers(request):
    return [int(number) for number in re.findall(r"ticket-(\d+)", request.text)]


def is_summary(request):
    return request.system == packaged_text("itx.agents", "prompts/compaction.md")


def first_seen(requests):
    return list(dict.fromkeys(number for request in requests for number in numbers(request)))


def replies(world):
    return [request for request in world.model.requests if not is_summary(request)]


def send_tickets(world, count, **fields):
    for number in range(count):
        world.send("a", f"ticket-{number} {PADDING}", **fields)


@pytest.fixture
def narrow(local_world):
    local_world.model.respond = lambda _: "Noted."
    return local_world.restart(ITX_MODEL_CONTEXT_TOKENS="8000")


def test_300_messages_during_one_request_are_all_answered_in_order(local_world):
    world = local_world.restart(ITX_MODEL_CONTEXT_TOKENS="32000", ITX_MAX_REQUESTS_IN_A_ROW="2")

    def respond(_):
        if len(world.model.requests) == 1:
            send_tickets(world, 300)
        return "Noted."

    world.model.respond = respond
    world.send("a", "Hello.")
    world.settle()
    assert first_seen(replies(world)) == list(range(300))
    assert not any("left out" in request.text for request in world.model.requests)
    assert "more messages are waiting" in replies(world)[1].text
    assert "more messages are waiting" not in replies(world)[-1].text
    assert set(world.said("a")) == {"Noted."}
    assert world.agent("a")["status"] == "idle"


def test_a_few_long_messages_are_batched_too(world):
    world.restart(ITX_MODEL_CONTEXT_TOKENS="32000").model.respond = lambda _: "Noted."
    for number in range(5):
        world.send("a", f"ticket-{number} {PADDING * 75}")
    assert world.kernel.agents.thread("default", "a").state.backlog.count == 3
    world.settle()
    assert first_seen(replies(world)) == list(range(5))


def test_an_interrupt_goes_ahead_of_a_backlog_and_drops_none_of_it(narrow):
    send_tickets(narrow, 60)
    narrow.send("a", "ticket-60 is urgent.", policy="interrupt-current-request")
    narrow.settle()
    assert first_seen(replies(narrow)) == [60, *range(60)]


def test_a_flood_of_interrupts_is_queued_in_order(narrow):
    send_tickets(narrow, 60, policy="interrupt-current-request")
    assert narrow.kernel.agents.thread("default", "a").state.backlog
    narrow.settle()
    assert first_seen(replies(narrow)) == list(range(60))


def test_a_burst_that_fits_is_one_request(local_world):
    local_world.model.say("Noted.")
    send_tickets(local_world, 60)
    local_world.settle()
    assert [numbers(request) for request in local_world.model.requests] == [list(range(60))]


def test_each_batch_draws_on_an_allowance_of_its_own(narrow):
    narrow.restart(ITX_MAX_REQUESTS_PER_INPUT="3")
    narrow.model.respond = lambda _: "Noted."
    for n in range(60):
        narrow.send("a", f"Message {n}. " + "word " * 90)
    narrow.settle()

    assert set(narrow.said("a")) == {"Noted."} and len(narrow.said("a")) > 3


def test_silence_answers_a_batch(narrow):
    narrow.model.respond = lambda request: "A summary." if is_summary(request) else ""
    send_tickets(narrow, 60)
    narrow.settle()
    assert first_seen(replies(narrow)) == list(range(60))


def test_a_scripts_result_does_not_wait_behind_the_backlog(narrow):
    narrow.model.respond = lambda _: (
        script("return 6 * 7;") if len(narrow.model.requests) == 1 else "Noted."
    )
    send_tickets(narrow, 120)
    with narrow.working():
        narrow.settle()
    assert first_seen(replies(narrow)) == list(range(120))
    assert any("result: 42" in request.text for request in replies(narrow))


def test_input_that_asks_for_no_reply_is_summarised_and_not_answered(narrow):
    send_tickets(narrow, 80, policy="dont-trigger-request")
    narrow.send("a", "What did I miss?")
    narrow.settle()
    assert first_seen(narrow.model.requests) == list(range(80))
    assert narrow.said("a") == ["Noted."]


def test_what_was_stopped_is_not_taken_up_by_the_next_message(narrow):
    send_tickets(narrow, 80)
    narrow.ok("POST", "/agents/a/stop")
    narrow.settle()
    assert narrow.model.requests == []
    narrow.send("a", "Something else.")
    narrow.settle()
    (reply,) = replies(narrow)
    assert "stopped you here" in reply.text


def test_an_import_keeps_queued_input_once(narrow):
    send_tickets(narrow, 40)
    narrow.settle()
    for number in range(40, 80):
        narrow.send("a", f"ticket-{number}", policy="dont-trigger-request")
    text = "".join(json.dumps(event) + "\n" for event in narrow.events("a"))
    Import(narrow.backend, narrow.kernel.streams, "default", "imp_1").receive(
        "b", 0, text, True, Actor("admin")
    )
    copy = narrow.kernel.agents.thread("default", "b").state
    kept = [int(n) for each in copy.transcript for n in re.findall(r"ticket-(\d+)", each.text)]
    assert kept == list(range(kept[0], 80)) and kept[0] < 40 and copy.backlog is None


def test_untrusted_text_in_the_backlog_taints_the_thread(narrow):
    send_tickets(narrow, 40)
    narrow.send("a", "From outside.", untrusted=True)
    assert narrow.agent("a")["tainted"]["kind"] == "message"


def test_a_full_thread_refuses_input_but_for_the_message_that_sets_it_going(narrow):
    narrow.restart(ITX_MAX_UNREAD_MESSAGES="40")
    send_tickets(narrow, 40, policy="dont-trigger-request")
    quiet = {"text": "More.", "policy": "dont-trigger-request"}
    refusal = narrow.http("POST", "/agents/a/messages", quiet)
    assert refusal.error[1] == "LIMIT_EXCEEDED" and b"ITX_MAX_UNREAD_MESSAGES" in refusal.body
    narrow.send("a", "Go.")
    assert narrow.http("POST", "/agents/a/messages", {"text": "And."}).status == refusal.status
    narrow.settle()
    narrow.send("a", "And.")
