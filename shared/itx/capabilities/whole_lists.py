"""A script that asks for no page gets the whole list, or an error that says how to page."""

import time
from collections.abc import Callable, Iterable
from typing import TypeVar

from itx.platform.errors import ItxError
from itx.platform.jsontext import Json, dump_json
from itx.platform.records import Record
from itx.platform.settings import Limits, readable_size

R = TypeVar("R", bound=Record)
T = TypeVar("T")

Page = dict[str, Json]

_MAX_PAGES = 50
_PAGING_SECONDS = 45


def all_items(items: Iterable[R], limits: Limits, advice: str) -> list[R]:
    return all_values(items, limits, advice, lambda item: item.to_json())


def all_values(
    items: Iterable[T],
    limits: Limits,
    advice: str,
    to_json: Callable[[T], Json] = lambda item: item,
) -> list[T]:
    """Collect the items, and raise at the first one that exceeds the limit on a value's size."""
    taken: list[T] = []
    size = len("[")
    for item in items:
        size += _size(to_json(item)) + len(",")
        if size > limits.max_value_bytes:
            raise too_long(_size_limit(limits), f"The first {len(taken):,} fit. {advice}")
        taken.append(item)
    return taken


def all_pages(
    first: Page,
    cursor_of: Callable[[Page], Json],
    fetch: Callable[[Json], Page],
    limits: Limits,
    advice: str,
) -> Page:
    """Fetch every page and join their lists. `cursor_of` returns nothing for the last page."""
    pages, size, ends = [first], _size(first), time.monotonic() + _PAGING_SECONDS
    while cursor := cursor_of(pages[-1]):
        if len(pages) == _MAX_PAGES or time.monotonic() > ends:
            raise too_long(f"{_MAX_PAGES} pages or {_PAGING_SECONDS} s", advice)
        pages.append(fetch(cursor))
        if (size := size + _size(pages[-1])) > limits.max_value_bytes:
            raise too_long(_size_limit(limits), advice)
    return joined(pages)


def joined(pages: list[Page]) -> Page:
    lists: dict[str, list[Json]] = {}
    for page in pages:
        for name, items in page.items():
            if isinstance(items, list):
                lists.setdefault(name, []).extend(items)
    return {**pages[-1], **lists}


def too_long(limit: str, advice: str) -> ItxError:
    return ItxError("LIMIT_EXCEEDED", f"The whole list is over the limit of {limit}. {advice}")


def _size_limit(limits: Limits) -> str:
    return f"{readable_size(limits.max_value_bytes)} ({limits.variable('max_value_bytes')})"


def _size(value: Json) -> int:
    return len(dump_json(value).encode())
