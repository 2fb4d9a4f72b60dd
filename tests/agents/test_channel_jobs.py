"""What the worker does about a channel that is busy or broken."""

from dataclasses import replace
from unittest.mock import Mock

import pytest

from itx.agents.agents import Opening
from itx.agents.channel import Channel, TryLater
from itx.platform.errors import ItxError
from itx.streams.events import Draft


@pytest.fixture
def channel(local_world):
    channel, worker = Mock(Channel), local_world.workers["agent"].__self__
    channel.deliver.return_value = None
    local_world.workers["agent"] = replace(worker, channels={"slack": lambda: channel}).work
    local_world.model.respond = lambda _: "Hi."
    append(local_world, "slack/thread-route-configured", {"channel": "C1"})
    return channel


def append(world, type, payload):
    draft = Draft(type=type, payload=payload)
    world.kernel.agents.append("default", "a", lambda _: [draft], Opening.of("slack"))


def test_new_input_does_not_cut_short_the_wait_that_a_channel_asked_for(local_world, channel):
    channel.deliver.side_effect = [TryLater(300), None, None]
    for text in ("one", "two"):
        local_world.send("a", text)
        local_world.settle()
    assert channel.deliver.call_count == 1

    local_world.advance(301)
    assert (channel.deliver.call_count, local_world.agent("a")["status"]) == (3, "idle")


def test_an_event_that_the_channel_cannot_read_does_not_block_the_thread(local_world, channel):
    channel.read.side_effect = KeyError
    append(local_world, "slack/webhook-received", {})
    local_world.send("a", "hello")
    local_world.settle()
    assert local_world.said("a") == ["Hi."]
    local_world.advance(600)

    assert local_world.payloads("a", "agent/followed-up")[-1]["error"]["code"] == "INTERNAL"


def test_a_users_event_that_is_named_like_a_channels_has_no_effect(local_world):
    append(local_world, "github/thread-route-configured", {"channel": "C1"})
    append(local_world, "github/webhook-received", {})

    state = local_world.kernel.agents.thread("default", "a").state
    assert (state.route, state.unread) == (None, [])


def test_throttled_storage_does_not_lose_a_delivery(local_world, channel):
    channel.deliver.side_effect = [ItxError("RATE_LIMITED", "DynamoDB is too busy."), None]
    local_world.send("a", "hello")
    local_world.settle()

    assert [each["error"] for each in local_world.payloads("a", "agent/followed-up")] == [None]
