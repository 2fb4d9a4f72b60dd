"""Reading a whole list from Slack, whose methods page either by cursor or by number."""

from collections.abc import Callable

from pydantic import Field

from itx.capabilities.whole_lists import Page, all_pages
from itx.features.slack.events import Lenient
from itx.features.slack.web_api import next_cursor
from itx.platform.settings import Limits

_PAGE_ITEMS = 200
_SEARCH_RESULTS = ("messages", "files")
"""A search has its `matches` and its `paging` under one of these names, or under both."""
_ADVICE = "Narrow it, or read one page at a time, with `limit` and `cursor` or with `page`."


class _Numbers(Lenient):
    page: int = 1
    pages: int = 1


class _Numbered(Lenient):
    paging: _Numbers = Field(default_factory=_Numbers)


def asks_for_a_page(args: Page) -> bool:
    return any(args.get(name) for name in ("limit", "cursor", "count", "page"))


def whole_list(method: str, fetch: Callable[[Page], Page], limits: Limits) -> Page:
    """`fetch` is given the arguments that choose a page, and none for the first."""
    first = fetch({})
    matches = {name: [*result["matches"]] for name, result in _search_results(first).items()}

    def fetch_later(which: Page) -> Page:
        page = fetch(which)
        for name, result in _search_results(page).items():
            # With two results, the shorter one has no page of this number.
            if _Numbered.model_validate(result).paging.page == which.get("page"):
                matches.setdefault(name, []).extend(result["matches"])
        if method != "conversations.replies":
            return page
        # Each page repeats the thread's first message.
        parent = [each["ts"] for each in first["messages"][:1]]
        return {**page, "messages": [it for it in page["messages"] if it["ts"] not in parent]}

    following = _next_by_cursor if next_cursor(first) else _next_by_number
    whole = all_pages(first, following, fetch_later, limits, _ADVICE)
    return whole | {name: {**whole.get(name, {}), "matches": it} for name, it in matches.items()}


def _next_by_cursor(page: Page) -> Page | None:
    cursor = next_cursor(page)
    return {"cursor": cursor, "limit": _PAGE_ITEMS} if cursor else None


def _next_by_number(page: Page) -> Page | None:
    for holder in (page, *_search_results(page).values()):
        numbers = _Numbered.model_validate(holder).paging
        if numbers.page < numbers.pages:
            return {"page": numbers.page + 1}
    return None


def _search_results(page: Page) -> dict[str, Page]:
    results = {name: page.get(name) for name in _SEARCH_RESULTS}
    return {name: it for name, it in results.items() if isinstance(it, dict) and "matches" in it}
