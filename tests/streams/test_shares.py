import pytest

from itx.streams.shares import Shares


def fill(capacity, *projects):
    """What each project gets if it takes all that it may before the next one comes."""
    held = dict.fromkeys(projects, 0)
    for project in projects:
        while Shares(capacity, held).may_start(project):
            held[project] += 1
    return list(held.values())


@pytest.mark.parametrize(("capacity", "most"), [(1, 1), (2, 1), (32, 28), (50, 44), (256, 224)])
def test_a_lone_project_gets_all_but_an_eighth(capacity, most):
    assert fill(capacity, "a") == [most]


def test_the_reserve_is_not_used_up_by_the_next_greedy_project():
    assert fill(32, "a", "b", "c", "d") == [28, 2, 1, 1]


def test_a_project_gives_way_only_to_one_that_is_refused_and_holds_less():
    assert Shares(32, {"a": 28, "b": 2}).crowds_out("a", "b")
    assert not Shares(32, {"a": 28, "b": 1}).crowds_out("a", "b")
    assert not Shares(32, {"a": 15, "b": 14}).crowds_out("a", "b")
