"""The reply so far, as clients and channels get it."""

import itertools
from types import SimpleNamespace

import pytest

from itx.agents import reply_drafts
from itx.agents.channel import ReplyDraft
from itx.agents.reply_drafts import DraftWriter, Pace
from itx.features.slack.channel import SlackChannel
from itx.platform.table import Put
from itx.streams.events import Draft
from itx.streams.heads import StreamId
from itx.streams.wakes import Wake, WorkDeadline
from tests.support.model_server import Stream, script
from tests.support.world import eventually

STREAM = StreamId.of_agent("default", "a")


def draft(world, **query):
    return world.ok("GET", "/agents/a/draft", **query)


def until_draft(world, text):
    return eventually(lambda: (found := draft(world))["text"] == text and found)


def has_row(world):
    return any("writtenAt" in row.data for row in world.backend.table.query(STREAM.snapshot_key[0]))


@pytest.fixture
def shown(world, monkeypatch):
    """What the channel of the agent `a` is told: each draft, and each message that it delivers."""
    told = []
    methods = {
        "parse_address": lambda _, stored: stored,
        "briefing": lambda *_: "",
        "show": lambda *_: None,
        "has_room_for_progress": lambda *_: False,
        "show_draft": lambda _, __, draft: told.append(draft),
        "deliver": lambda _, __, event, *___: told.append(event.payload),
    }
    for name, method in methods.items():
        monkeypatch.setattr(SlackChannel, name, method, raising=False)
    world.ok("PUT", "/agents/a/settings", {"debounceMs": 0})
    world.kernel.streams.append(STREAM, [Draft("slack/thread-route-configured", {"channel": "C1"})])
    return told


def test_a_draft_grows_outside_the_log_and_goes_with_the_reply(world, shown):
    world.model.say(stream := Stream("<think>Hm.</think>One"))
    with world.working(1):
        world.send("a", "Count")
        first = until_draft(world, "One")
        assert draft(world, after=3, wait=0.1) == first
        assert draft(world, after=3, wait=25, head=first["head"] - 1) == first
        stream.send(", two 🎉")
        second = until_draft(world, "One, two 🎉")
        stream.send(".").end()

    request_id = world.payloads("a", "agent/llm-request-started")[0]["requestId"]
    assert second == first | {"requestId": request_id, "text": "One, two 🎉", "length": 10}
    assert (draft(world)["requestId"], draft(world)["text"], has_row(world)) == (None, "", False)
    assert [each.text for each in shown[:2]] == ["One", "One, two 🎉"]
    assert (shown[-1]["text"], shown[-1]["requestId"]) == ("One, two 🎉.", request_id)
    assert all(each.text for each in shown[:-1])


def test_a_draft_that_precedes_a_script_is_withdrawn(world, shown):
    world.model.say(stream := Stream("Let me look.\n"), "Found.")
    with world.working(1):
        world.send("a", "Look")
        until_draft(world, "Let me look.")
        stream.send(script("return 1")[:-8])
        until_draft(world, "")
        stream.send(script("return 1")[-8:]).end()
    assert [each.text for each in shown[:-1]] == ["Let me look.", ""]
    assert world.said("a") == ["Found."]


def test_the_half_of_a_broken_stream_is_withdrawn_and_never_recorded(world):
    world.model.say(broken := Stream("It is 1"), whole := Stream())
    with world.working(1):
        world.send("a", "Sum")
        until_draft(world, "It is 1")
        broken.break_off()
        until_draft(world, "")
        whole.send("The sum is 120.").end()
    assert world.said("a") == ["The sum is 120."]
    assert "It is 1" not in str(world.events("a"))


@pytest.mark.parametrize("provider", ["openai", "bedrock"])
def test_a_stop_ends_the_stream_and_its_draft_and_is_counted(world, shown, provider):
    prices = f'{{"{provider}:scripted": {{"input": 0, "output": 2}}}}'
    world.restart(**world.model.env_for(provider), ITX_MODEL_PRICES=prices)
    world.model.say(stream := Stream("x" * 300))
    with world.working(1):
        world.send("a", "Go")
        until_draft(world, "x" * 300)
        world.ok("POST", "/agents/a/stop")
        assert draft(world)["text"] == ""
        assert stream.abandoned.wait(30)

    usage = world.agent("a")["usage"]
    assert (usage["outputTokens"], usage["costMicros"]) == (100, 200)
    assert world.ok("GET", "/budget")["usedToday"] == usage["inputTokens"] + 100
    assert (world.said("a"), shown[-1].text, has_row(world)) == ([], "", False)


def test_a_draft_dies_with_its_worker_and_the_next_withdraws_it(world, shown):
    world.model.say(stream := Stream("Half"), "Whole.")
    with world.working(1):
        world.send("a", "Go")
        request_id = until_draft(world, "Half")["requestId"]
        with pytest.MonkeyPatch.context() as frozen:
            frozen.setattr("itx.streams.leases.Lease.needs_renewal", lambda *_: False)
            world.clock.advance(world.backend.timing.lease_seconds + 1)
            assert (draft(world)["text"], has_row(world)) == ("", True)
            world.workers["agent"](
                Wake(kind="agent", project="default", target="a"), WorkDeadline()
            )
        assert stream.abandoned.wait(30)
    assert shown[1] == ReplyDraft(request_id=request_id, text="")
    assert (world.said("a"), has_row(world)) == (["Whole."], False)


def test_a_draft_goes_with_its_agent(world):
    world.model.say(stream := Stream("Private"))
    with world.working(1):
        world.send("a", "Go")
        until_draft(world, "Private")
        world.kernel.lifecycle.delete("default", "a")
        assert world.http("GET", "/agents/a/draft").error == (404, "NOT_FOUND")
        assert stream.abandoned.wait(30)
    assert not has_row(world)


def test_writes_are_paced_and_a_quick_reply_has_none(backend, clock, monkeypatch):
    monkeypatch.setattr(reply_drafts, "time", SimpleNamespace(monotonic=clock.now))
    times, start, pace = [], clock.now(), Pace.of(backend)
    monkeypatch.setattr(backend.store, "write", lambda _: times.append(clock.now() - start))
    writer = DraftWriter(backend, STREAM, "req", None)
    for words in range(1, 201):
        writer.update("Word " * words)
        clock.advance(0.025)
    assert pace.quick_seconds <= times[0] <= pace.quick_seconds + 0.03
    assert len(times) >= 4
    assert all(later - earlier >= 0.4999 for earlier, later in itertools.pairwise(times))
    count, actions = len(times), writer.end(withdraw=False)
    clock.advance(5)
    writer.update("Late")
    assert len(times) == count and not any(isinstance(each, Put) for each in actions)
