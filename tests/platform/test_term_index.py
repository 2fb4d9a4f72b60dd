import random

from itx.platform import term_index
from itx.platform.term_index import AnyOf, TermIndex, search

COLOURS, SHAPES = TermIndex("colours"), TermIndex("shapes")


def matches(table, conditions, after=None, before=None):
    return [sort for sort, is_match in search(table, conditions, after, before) if is_match]


def test_a_search_agrees_with_a_scan(backend, monkeypatch):
    monkeypatch.setattr(term_index, "_PAGE", 3)
    chance, table = random.Random(2), backend.table
    things = {
        f"{n:03d}": (chance.choice(["red", "red#1", "ré d", "blue"]), chance.choice("xy"))
        for n in range(45)
    }
    table.write(
        [
            row
            for sort, (colour, shape) in things.items()
            for row in [*COLOURS.rows([colour], sort), *SHAPES.rows([shape], sort)]
        ]
    )

    def scan(test):
        return [sort for sort in reversed(things) if test(sort, *things[sort])]

    assert matches(table, [AnyOf(COLOURS, ["red"])]) == scan(lambda _, c, s: c == "red")
    both = [AnyOf(COLOURS, prefixes=["r"]), AnyOf(SHAPES, ["x"])]
    assert matches(table, both, "005", "040") == scan(
        lambda sort, c, s: c != "blue" and s == "x" and "005" < sort < "040"
    )


def test_too_many_terms_widen_a_search_and_lose_nothing(local_backend):
    table, terms = local_backend.table, [f"t{n}" for n in range(60)]
    table.write(COLOURS.rows(terms, "1", most=20))
    assert matches(table, [AnyOf(COLOURS, prefixes=["t59"])]) == ["1"]
    table.write(COLOURS.rows(terms, "2"))
    assert search(table, [AnyOf(COLOURS, prefixes=["t"])], None, None) is None
