import threading
from dataclasses import dataclass

import httpx
import pytest

from itx.client.providing import provide
from itx.platform.errors import ItxError
from tests.support.connected import FlowingClock, client_of
from tests.support.defining import attempts, define
from tests.support.faults import Fault, Process
from tests.support.world import eventually


@pytest.fixture
def clock():
    return FlowingClock()


@dataclass
class Point:
    x: int
    y: int


class Desk:
    """Tools on a desk."""

    def __init__(self):
        self.drawer = threading.Event()

    def add_up(self, a: int, b: int = 1) -> int:
        """Add two numbers."""
        return a + b

    async def mirror(self, point: Point) -> Point:
        return Point(point.y, point.x)

    def fail(self):
        raise ValueError("out of ink")

    def leave(self):
        raise SystemExit(1)

    def opaque(self):
        return object()

    def _hidden(self):
        return "hidden"


def connect(world, **fields):
    body = {"name": "desk", "instructions": "A desk.", **fields}
    return f"/live/{world.ok('POST', '/live', body)['connectionId']}"


def offer_one_call(world, connection):
    """Start a script on a worker thread, and give its id and the ticket of its call."""
    execution = world.start("ctx.desk.print()")
    (ticket,) = eventually(lambda: world.ok("GET", f"{connection}/calls")["tickets"])
    return execution, f"{connection}/calls/{ticket}"


def outcome(world, execution):
    return world.ok("GET", f"/executions/{execution}", wait=25)


def test_a_live_capability_is_called_then_replaced_by_a_durable_one(world):
    with provide(client_of(world), "desk", Desk()) as provider:
        assert world.result("ctx.desk.add_up(2, 3)", agent="a") == 5
        define(world, "desk", "(ctx) => ({ add_up: () => 'durable' })")
        world.clock.advance(5)
        assert provider.wait(30)

    assert world.result("ctx.desk.add_up(2, 3)") == "durable"
    with pytest.raises(ItxError, match="Revoke it first"):
        provide(client_of(world), "desk", Desk())


def test_signatures_are_the_instructions_and_check_the_arguments(local_world):
    with provide(client_of(local_world), "desk", Desk()):
        described = local_world.ok("GET", "/caps/desk")
        results = attempts(
            local_world,
            "ctx.desk.addUp(2)",
            "ctx.desk.addUp({ a: 2, b: 5 })",
            "ctx.desk.mirror({ x: 1, y: 2 })",
            "ctx.desk.addUp('two')",
            "ctx.desk._hidden()",
            "ctx.desk.drawer.set()",
            "ctx.desk.opaque()",
            "ctx.desk.leave()",
            "ctx.desk.fail().catch((error) => [error.code, error.message])",
        )

    assert described["instructions"].splitlines()[:2] == [
        "Tools on a desk.",
        "ctx.desk.add_up(a: number, b?: number): Promise<number> Add two numbers.",
    ]
    assert results == [
        *(3, 7, {"x": 2, "y": 1}),
        *("BAD_REQUEST", "NOT_FOUND", "NOT_FOUND", "UPSTREAM", "UPSTREAM"),
        ["UPSTREAM", "ValueError: out of ink"],
    ]
    offline = local_world.error("ctx.desk.addUp(1)")
    assert offline["code"] == "OFFLINE"
    assert 'client.provide("desk"' in offline["message"]


def test_a_call_runs_once_although_the_network_loses_each_first_response(local_world):
    calls, lost = [], set()

    def lossy(request, forward):
        response = forward(request)
        if request.method == "PUT" and request.url.path not in lost:
            lost.add(request.url.path)
            raise httpx.ReadError("reset")
        return response

    tools = {"printer": {"print": lambda text: calls.append(text) or "printed"}}
    with provide(client_of(local_world, intercept=lossy), "desk", tools):
        assert local_world.result("ctx.desk.printer.print('once')") == "printed"

    assert calls == ["once"]
    assert len(lost) == 2


def test_closing_lets_a_call_in_progress_answer(local_world):
    begun, may_end = threading.Event(), threading.Event()
    provider = provide(client_of(local_world), "desk", lambda: begun.set() or may_end.wait(60))
    with local_world.working(1):
        execution = local_world.start("ctx.desk()")
        assert begun.wait(60)
        closing = threading.Thread(target=provider.close)
        closing.start()
        may_end.set()
        closing.join()
        assert outcome(local_world, execution)["result"] is True


def test_a_call_that_nobody_takes_is_offline_and_can_never_run(local_world):
    world, connection = local_world, connect(local_world)
    with world.working(1):
        execution, call = offer_one_call(world, connection)
        world.clock.advance(9)
        assert outcome(world, execution)["error"]["code"] == "OFFLINE"

    assert world.ok("PUT", call) == {"call": None}


def test_a_call_whose_provider_dies_has_an_unknown_outcome(local_world):
    world, connection = local_world, connect(local_world)
    with world.working(1):
        execution, call = offer_one_call(world, connection)
        assert world.ok("PUT", call) == {"call": {"path": ["print"], "args": []}}
        world.clock.advance(16)
        assert outcome(world, execution)["error"]["code"] == "OUTCOME_UNKNOWN"

    assert world.error("ctx.desk.print()")["code"] == "OFFLINE"


def test_only_the_connection_that_took_a_call_answers_it(local_world):
    world, connection = local_world, connect(local_world)
    other, token = (
        connect(world, name="other"),
        world.ok("POST", "/tokens", {"agent": "a"})["token"],
    )
    with world.working(1):
        execution, call = offer_one_call(world, connection)
        assert world.http("PUT", call, token=token).status == 404
        assert world.http("PUT", f"{call}/answer", {"value": "untaken"}).status == 404
        world.ok("PUT", call)
        forged = world.http("PUT", f"{call.replace(connection, other)}/answer", {"value": "forged"})
        world.ok("PUT", f"{call}/answer", {"value": "true"})
        assert (forged.status, outcome(world, execution)["result"]) == (404, "true")


@pytest.mark.filterwarnings(
    "ignore:(?s).*faults.Killed:pytest.PytestUnhandledThreadExceptionWarning"
)
def test_a_runner_that_dies_after_offering_a_call_does_not_offer_it_again(
    local_world, model, sandboxes
):
    world, connection = local_world, connect(local_world)
    execution = world.start("ctx.desk.print()")

    class OnceOffered(Fault):
        def strikes(self, side, act, possible):
            is_offered = side == "after" and world.ok("GET", f"{connection}/calls")["tickets"]
            return "kill" if is_offered else None

    dying = Process(world.backend, OnceOffered(), model, sandboxes)
    dying.start(lambda dying_world: dying_world.settle())
    (ticket,) = world.ok("GET", f"{connection}/calls")["tickets"]
    world.ok("PUT", f"{connection}/calls/{ticket}")
    world.ok("PUT", f"{connection}/calls/{ticket}/answer", {"value": "printed"})
    world.restart().advance(120)

    assert world.execution(execution)["result"] == "printed"
    assert world.ok("GET", f"{connection}/calls")["tickets"] == []
