"""The manual names what exists, and all of it."""

import re
from collections import Counter

import pytest

from benchmarks.table import BEGIN, END
from itx.agents.fold import PAYLOADS
from scripts import generate_routes
from scripts.stack import settings_classes
from tests.support.manual import PAGES, ROOT


def anchors(page):
    prose = re.sub(r"```.*?```", "", page.read_text(), flags=re.S)
    headings = re.findall(r"^#+ (.*)", prose, re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", [*PAGES.values(), ROOT / "CHANGELOG.md"], ids=lambda it: it.name)
def test_every_link_leads_somewhere(page):
    for link in re.findall(r"\]\((?!https?:)([^)\s]+)\)", page.read_text()):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        assert target.exists(), link
        assert not anchor or anchor in anchors(target), link


def test_the_readme_links_to_every_page():
    readme = (ROOT / "README.md").read_text()

    assert [name for name in PAGES if f"(docs/{name})" not in readme] == ["README.md"]


def test_every_setting_is_documented():
    variables = {kind.variable(field) for kind in settings_classes() for field in kind.model_fields}

    assert variables - set(re.findall(r"ITX_\w+", PAGES["settings.md"].read_text())) == set()


def test_no_variable_sets_two_things():
    declared = Counter(
        kind.variable(field) for kind in settings_classes() for field in kind.model_fields
    )

    assert [name for name, count in declared.items() if count > 1] == []


def test_every_event_type_is_documented():
    text = PAGES["agents.md"].read_text()

    def is_named(kind):
        stem, _, ending = kind.rpartition("-")
        return f"`{kind}`" in text or re.search(rf"`{stem}-\w+`.*`-{ending}`", text)

    assert [kind for kind in PAYLOADS if not is_named(kind)] == []


def test_the_table_of_routes_is_current():
    assert generate_routes.page() == PAGES["api.md"].read_text(), (
        "python -m scripts.generate_routes"
    )


def test_every_figure_in_the_readme_is_in_the_benchmarks_table():
    def figures(text):
        return set(re.findall(r"\d[\d,]*(?:\.\d+)?(?:×| ms)?", text.replace(", ", " ")))

    claimed = re.search(r"## Figures\n(.*?)\n## ", PAGES["README.md"].read_text(), re.S)[1]
    table = PAGES["benchmarks.md"].read_text().partition(BEGIN)[2].partition(END)[0]

    assert len(figures(claimed)) > 10
    assert figures(claimed) - figures(table) == set()
