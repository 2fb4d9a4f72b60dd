import pytest

from itx.capabilities.whole_lists import all_pages
from itx.features.aws.paging import Paging
from itx.platform.settings import Limits
from itx.streams.events import Draft
from itx.streams.heads import StreamId
from tests.support.defining import attempts
from tests.support.refusals import refused

LOG = "ctx.streams.get('/log')"
PAGINATOR = {"input_token": "At", "output_token": "Next", "result_key": "Items", "limit_key": "Max"}


def fill(world, count, payload):
    for _ in range(count):
        world.ok("POST", "/streams/events", {"path": "/log", "type": "n", "payload": payload})


def numbers(total):
    """Gives a page for each number."""

    def fetch(params):
        at = params.get("At", 0)
        return {"Items": [at], **({"Next": at + 1} if at + 1 < total else {})}

    return fetch


def test_large_events_are_all_read_or_the_read_fails(local_world):
    fill(local_world, 30, "x" * 100_000)
    reads = [
        f"{LOG}.read().length",
        f"{LOG}.read({{ limit: 29 }}).length",
        "ctx.os.streams.read({ path: '/log' }).events.length",
        f"{LOG}.read({{ after: 20, limit: 5 }}).map((event) => event.offset)",
    ]

    assert attempts(local_world, *reads) == [30, 29, 30, [21, 22, 23, 24, 25]]

    local_world.restart(ITX_MAX_VALUE_BYTES="2500000")
    assert attempts(local_world, *reads) == [*["LIMIT_EXCEEDED"] * 3, [21, 22, 23, 24, 25]]
    assert "The first 24 fit. Pass { limit }" in local_world.error(f"{LOG}.read()")["message"]


def test_over_a_thousand_events_and_streams_are_all_read(local_world):
    fill(local_world, 1, None)
    (head,) = local_world.kernel.streams.heads("default", "/log")
    for number in range(1_001):
        for path in (head.key.sort, f"/more/{number}"):
            local_world.kernel.streams.append(StreamId("default", path), [Draft("n", None)])

    assert attempts(
        local_world,
        f"{LOG}.read().length",
        f"{LOG}.read({{ limit: 1001 }}).length",
        "ctx.streams.list('/more').length",
        "ctx.streams.list({ limit: 2 }).length",
        "ctx.os.streams.list({ prefix: '/more' }).then((all) => [all.streams.length, all.next])",
        "ctx.os.streams.list({ limit: 2 }).then((page) => [page.streams.length, !!page.next])",
    ) == [1_002, 1_001, 1_001, 2, [1_001, None], [2, True]]


def test_a_list_that_never_ends_is_an_error():
    page = {"items": [1], "next": "again"}
    with refused("LIMIT_EXCEEDED", "50 pages"):
        all_pages(page, lambda each: each["next"], lambda _: page, Limits(), "Ask for less.")


def test_an_aws_read_follows_all_its_pages():
    whole = Paging(PAGINATOR, {}, None).read(numbers(30), 10_000, lambda: True)

    assert whole == {"Items": list(range(30))}


@pytest.mark.parametrize(("room", "in_time"), [(100, True), (10_000, False)])
def test_an_aws_read_is_cut_short_only_if_it_asked_for_pages(room, in_time):
    def read(params, pages):
        return Paging(PAGINATOR, params, pages).read(numbers(30), room, lambda: in_time)

    with refused("LIMIT_EXCEEDED", "pages: N"):
        read({}, None)
    assert all(
        read(*asked)["truncated"] for asked in [({}, 9), ({"Max": 9}, None), ({"At": 2}, None)]
    )
