from dataclasses import replace

from itx.app.triggers import triggers
from itx.triggers.records import Destination
from itx.triggers.trigger import Trigger
from tests.support.refusals import refused


class Rooms:
    kind = "slack"

    def address(self, channel_id):
        return {"room": channel_id}

    def check_id(self, channel_id):
        pass

    def look_up_readers(self, project, address):
        pass

    def home_of(self, agent):
        return "a room" if agent.startswith("room.") else None


def test_the_channel_port_gives_the_address_and_knows_its_own_agents(local_world):
    in_rooms = replace(triggers(local_world.kernel), channel=Rooms())
    destination = Destination(channel="C1")
    trigger = Trigger("default", "webhook", "hook", destination, "exe_1", "cause_1")

    run = in_rooms.send_message(trigger, "Hello")

    route = local_world.kernel.agents.thread("default", run.agent).state.route
    assert route.address == {"room": "C1"}
    in_rooms.check(destination, "other")
    with refused("BAD_REQUEST", "room.1 lives in a room"):
        in_rooms.check(destination, "room.1")


def test_a_server_with_no_channels_refuses_only_a_channel(local_world):
    alone = replace(triggers(local_world.kernel), channel=None)

    alone.check(Destination(preset="p"), "slack.t1")
    with refused("BAD_REQUEST", "no channels"):
        alone.check(Destination(channel="C1"), None)


def test_a_failure_that_nobody_waits_for_is_logged(local_world, caplog):
    code = "async () => { throw new Error('no'); }"
    local_world.ok("PUT", "/schedules/job", {"every": "1h", "code": code})

    local_world.advance(3601)

    assert "of schedule:job failed" in caplog.text
