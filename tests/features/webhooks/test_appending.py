import pytest

from tests.features.webhooks.test_webhooks import github, put


def streams(world):
    return [each["path"] for each in world.ok("GET", "/streams")["streams"]]


def test_a_delivery_wakes_the_script_that_waits_for_its_key_once_and_tainted(world):
    put(world, stream="/paid", streamKey="data.0.id")
    mine, other = (
        world.run(f"ctx.streams.get('/paid/{key}').wait({{ type: 'issues' }})")["executionId"]
        for key in (7, 8)
    )
    body = {"data": [{"id": 7}]}
    answers = [github(world, body), github(world, body)]
    world.settle()

    assert [(it.status, it.json["stream"]) for it in answers] == [
        (202, "/paid/7"),
        (200, "/paid/7"),
    ]
    assert world.ok("GET", "/streams")["streams"] == [{"path": "/paid/7", "head": 1}]
    assert world.execution(mine)["result"]["payload"] == body
    assert world.kernel.executions.get("default", mine).value.taint.kind == "webhook"
    assert world.execution(other)["status"] == "waiting"


def test_no_key_leaves_the_prefix_and_no_type_is_the_systems(local_world):
    put(local_world, stream="/paid/", streamKey="id")
    for key in ("..", "../agents/a", "a/b", "a~2Fb", "é "):
        github(local_world, {"id": key}, id=str(key.encode()), event="agent/input-added")

    names = ("a~2Fb", "a~7E2Fb", "~2E.", "~2E.~2Fagents~2Fa", "~C3~A9~20")
    assert streams(local_world) == [f"/paid/{name}" for name in names]
    (event,) = local_world.ok("GET", "/streams/events", path="/paid/a~2Fb")["events"]
    assert event["type"] == "agent~2Finput-added"


def test_a_missing_or_long_key_and_a_stream_too_many_are_refused(local_world):
    world = local_world.restart(ITX_MAX_WEBHOOK_STREAMS="1")
    put(world, stream="/paid", streamKey="id")
    for body in ({}, {"id": None}, {"id": ""}, {"id": True}, {"id": {}}, b"text"):
        answer = github(world, body)
        assert (answer.status, "at id" in answer.json["error"]["message"]) == (400, True)
    assert github(world, {"id": "x" * 400}).status == 413

    assert github(world, {"id": 1}).status == 202
    assert github(world, {"id": 2}, id="d2").error[1] == "LIMIT_EXCEEDED"
    assert github(world, {"id": 1}, id="d3").status == 202
    assert streams(world) == ["/paid/1"]


@pytest.mark.parametrize(
    "fields",
    [
        {"stream": "/agents"},
        {"stream": "/private/ctx_1"},
        {"stream": "/"},
        {"stream": "/paid", "agent": "a"},
        {"stream": "/paid", "streamKey": "data..id"},
        {"streamKey": "id", "agent": "a"},
    ],
)
def test_a_stream_that_could_not_work_is_refused(local_world, fields):
    assert local_world.http("PUT", "/webhooks/gh", {"verify": "github", **fields}).status == 400


@pytest.mark.parametrize(("key", "path"), [("id", "/paid/7"), (None, "/paid")])
def test_an_agent_without_the_grant_is_told_and_not_left_waiting(local_world, key, path):
    world, wait = local_world, "(ctx, path) => ctx.streams.get(path).wait()"
    put(world, stream="/paid/", streamKey=key)

    refused = world.error(wait, agent="a", vars=path)
    assert (refused["code"], "grants.streams" in refused["message"]) == ("FORBIDDEN", True)
    own = refused["message"].split()[-1].removesuffix(".")
    for other in (own, "/paid-out", "/paid/7/notes"):
        assert world.run(wait, agent="a", vars=other)["status"] == "waiting"
    late = world.error("ctx.streams.wait('/orders', { timeoutMs: 0 })", agent="a")
    assert (late["code"], "own stream" in late["message"]) == ("TIMEOUT", True)

    world.ok("PUT", "/agents/a/settings", {"grants": {"streams": ["/paid"]}})
    granted = world.run(wait, agent="a", vars=path)["executionId"]
    github(world, {"id": 7})
    world.settle()
    assert world.execution(granted)["result"]["payload"] == {"id": 7}
